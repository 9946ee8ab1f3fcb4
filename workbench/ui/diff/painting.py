"""Painting functions for the elements of diff rows."""

from collections.abc import Sequence
from functools import lru_cache

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter

from workbench.diff.word_diff import diff_words
from workbench.ui.code.cells import TextCell, get_line_height
from workbench.ui.diff.rows import DiffSide, ImageRow
from workbench.ui.diff.selection import FileEntry
from workbench.ui.theme import get_icon, theme
from workbench.ui.widgets.text_rendering import ALIGN_CENTER, ALIGN_RIGHT, paint_text

MARGIN_PX = 12
ICON_SLOT_WIDTH_PX = 22  # reserved for a checkbox or a chevron
SIGN_WIDTH_PX = 28
IMAGE_ROW_HEIGHT_PX = 170

Tag = tuple[str, QColor]  # a short label and its text colour
_get_cached_word_diff = lru_cache(maxsize=512)(diff_words)


def build_file_tags(entry: FileEntry, *, include_line_counts: bool) -> list[Tag]:
    """Return the tags that follow the path of `entry`: its status and whether it is dropped.

    With `include_line_counts`, the tags include the added and removed line counts.
    """
    colors = theme.colors
    tags: list[Tag] = []
    if entry.status_label:
        tags.append((entry.status_label, colors.muted if entry.change.after else colors.danger))
    if include_line_counts and entry.diff and entry.diff.added_count:
        tags.append((f"+{entry.diff.added_count:,}", colors.success))
    if include_line_counts and entry.diff and entry.diff.removed_count:
        tags.append((f"−{entry.diff.removed_count:,}", colors.danger))
    return tags if entry.is_accepted else [*tags, ("dropped", colors.warning)]


def measure_tags_width(tags: Sequence[Tag]) -> int:
    """Return the width of `tags` in pixels, including the gap after each."""
    metrics = QFontMetrics(theme.get_font("small"))
    return sum(metrics.horizontalAdvance(text) + theme.scale_px(8) for text, _ in tags)


def paint_tags(painter: QPainter, rect: QRect, left: int, tags: Sequence[Tag]) -> None:
    """Paint `tags` in the row `rect`, starting at the x coordinate `left`."""
    for text, color in tags:
        width = measure_tags_width([(text, color)])
        tag_rect = QRect(left, rect.top(), width, rect.height())
        paint_text(painter, tag_rect, text, theme.get_font("small"), color)
        left += width


def paint_icon(painter: QPainter, rect: QRect, left: int, name: str, color: QColor | None = None) -> None:
    """Paint the icon `name` at the x coordinate `left`, centred vertically in the row `rect`."""
    get_icon(name, color).paint(painter, _get_icon_rect(rect, left).adjusted(1, 1, -1, -1))


def paint_checkbox(painter: QPainter, rect: QRect, state: Qt.CheckState) -> None:
    """Paint a checkbox with `state` at the left margin of the row `rect`."""
    colors, checkbox_rect = theme.colors, QRectF(_get_icon_rect(rect, theme.scale_px(MARGIN_PX)))
    is_unchecked = state == Qt.CheckState.Unchecked
    painter.setPen(colors.outline if is_unchecked else colors.accent)
    painter.setBrush(colors.window if is_unchecked else colors.accent)
    painter.drawRoundedRect(
        checkbox_rect.adjusted(0.5, 0.5, -0.5, -0.5), theme.scale_px(3), theme.scale_px(3)
    )
    if state == Qt.CheckState.Checked:
        paint_icon(painter, rect, theme.scale_px(MARGIN_PX), "check", colors.on_accent)
    elif not is_unchecked:
        dash_rect = QRectF(0, 0, theme.scale_px(8), theme.scale_px(2))
        dash_rect.moveCenter(checkbox_rect.center())
        painter.fillRect(dash_rect, colors.on_accent)


def paint_side(
    painter: QPainter, rect: QRect, side: DiffSide, cell: TextCell, line_number: int | None, is_accepted: bool
) -> None:
    """Paint the background, sign and `line_number` of `side`, in diff colours only if `is_accepted`."""
    colors, line = theme.colors, side.line
    gutter_width = int(cell.left) - rect.left() - theme.scale_px(SIGN_WIDTH_PX)
    gutter_rect = QRect(rect.left(), rect.top(), gutter_width, get_line_height())
    if line.kind != "context":
        is_added = line.kind == "added"
        if is_accepted:
            painter.fillRect(rect, colors.added if is_added else colors.removed)
            _highlight_changed_words(painter, rect.top(), side, cell)
        sign_rect = QRect(gutter_rect.right(), rect.top(), theme.scale_px(SIGN_WIDTH_PX), get_line_height())
        sign_color = (colors.success if is_added else colors.danger) if is_accepted else colors.muted
        paint_text(
            painter, sign_rect, "+" if is_added else "−", theme.get_font("mono"), sign_color, ALIGN_CENTER
        )
    if not side.start:
        paint_text(painter, gutter_rect, str(line_number), theme.get_font("mono"), align=ALIGN_RIGHT)


def paint_images(painter: QPainter, rect: QRect, row: ImageRow) -> None:
    """Paint the captioned images of `row` side by side, scaled down to fit `rect`."""
    margin = theme.scale_px(MARGIN_PX)
    width = (rect.width() - margin) // len(row.images) - margin
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    for index, (caption, image) in enumerate(row.images):
        left = margin + index * (width + margin)
        caption_rect = QRect(left, rect.top(), width, get_line_height())
        paint_text(painter, caption_rect, caption, theme.get_font("small"), elide=Qt.TextElideMode.ElideRight)
        max_size = QSize(width, rect.height() - get_line_height() - margin).boundedTo(image.size())
        size = image.size().scaled(max_size, Qt.AspectRatioMode.KeepAspectRatio)
        image_rect = QRect(left, rect.top() + get_line_height(), size.width(), size.height())
        painter.fillRect(image_rect, theme.colors.selected)
        painter.drawImage(image_rect, image)


def _highlight_changed_words(painter: QPainter, top: int, side: DiffSide, cell: TextCell) -> None:
    if side.paired_line is None:
        return
    if side.line.kind == "added":
        spans = _get_cached_word_diff(side.paired_line.text, side.line.text)[1]
        color = theme.colors.added_word
    else:
        spans = _get_cached_word_diff(side.line.text, side.paired_line.text)[0]
        color = theme.colors.removed_word
    for span in spans:
        start, end = (cell.get_display_position(max(index - side.start, 0)) for index in span)
        cell.paint_highlight(painter, top, start, end, color)


def _get_icon_rect(rect: QRect, left: int) -> QRect:
    icon_size = theme.scale_px(14)
    return QRect(left, rect.top() + (rect.height() - icon_size) // 2, icon_size, icon_size)
