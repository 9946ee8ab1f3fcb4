"""Paint the rows of the run list."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from workbench.ui.formatting import isolate_bidi_text
from workbench.ui.runs.model import RunEntry, RunListModel
from workbench.ui.theme import get_icon, theme
from workbench.ui.widgets.qt_utils import ModelIndex
from workbench.ui.widgets.text_rendering import paint_text

_RUN_ROW_HEIGHT_PX = 52
_HEADING_ROW_HEIGHT_PX = 34


class RunListDelegate(QStyledItemDelegate):
    """Paints headings, and runs with their title, subtitle and status indicator."""

    def __init__(self, model: RunListModel) -> None:
        super().__init__(model)
        self._model = model

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        height_px = _RUN_ROW_HEIGHT_PX if self._model.get_entry(index) else _HEADING_ROW_HEIGHT_PX
        return QSize(0, theme.scale_px(height_px))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        item = self._model.items[index.row()]
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if isinstance(item, RunEntry):
            _paint_background(painter, option)
            _paint_entry(painter, option.rect, item)
        else:
            font = theme.get_font("small")
            font.setWeight(QFont.Weight.DemiBold)
            text_rect = option.rect.adjusted(theme.scale_px(8), theme.scale_px(8), 0, 0)
            _paint_elided_text(painter, text_rect, item, font)
        painter.restore()


def _paint_background(painter: QPainter, option: QStyleOptionViewItem) -> None:
    state_flags, colors = QStyle.StateFlag, theme.colors
    if option.state & (state_flags.State_Selected | state_flags.State_MouseOver | state_flags.State_HasFocus):
        painter.setBrush(colors.selected if option.state & state_flags.State_Selected else colors.hover)
        has_focus = option.state & state_flags.State_HasFocus
        painter.setPen(colors.accent if has_focus else Qt.GlobalColor.transparent)
        radius = theme.scale_px(6)
        painter.drawRoundedRect(option.rect.toRectF().adjusted(0.5, 1.5, -0.5, -0.5), radius, radius)


def _paint_entry(painter: QPainter, rect: QRect, entry: RunEntry) -> None:
    scale_px = theme.scale_px
    title_rect = QRect(
        rect.left() + scale_px(10), rect.top() + scale_px(7), rect.width() - scale_px(18), scale_px(20)
    )
    if entry.is_nested:
        get_icon("fork").paint(
            painter, QRect(title_rect.left(), title_rect.top() + scale_px(3), scale_px(14), scale_px(14))
        )
        title_rect.setLeft(title_rect.left() + scale_px(20))
    _paint_elided_text(
        painter, title_rect.translated(0, scale_px(19)), entry.subtitle, theme.get_font("small")
    )
    if color := _get_status_color(entry):
        icon_rect = QRect(
            title_rect.right() - scale_px(14), title_rect.top() + scale_px(2), scale_px(16), scale_px(16)
        )
        get_icon("dot", color).paint(painter, icon_rect)
        title_rect.setRight(title_rect.right() - scale_px(18))
    title = isolate_bidi_text(entry.title)
    _paint_elided_text(painter, title_rect, title, theme.get_font(), theme.colors.text)


def _get_status_color(entry: RunEntry) -> QColor | None:
    colors = theme.colors
    if entry.run.error_message or entry.run.status in ("failed", "limit", "interrupted"):
        return colors.danger
    return {"working": colors.accent, "waiting": colors.warning}.get(entry.run.status)


def _paint_elided_text(
    painter: QPainter, rect: QRect, text: str, font: QFont, color: QColor | None = None
) -> None:
    paint_text(painter, rect, text, font, color, elide=Qt.TextElideMode.ElideRight)
