"""The base class of the code and diff views: rows of selectable text that are laid out on demand."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRect, QSize, Qt
from PySide6.QtGui import (
    QContextMenuEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QApplication, QMenu

from workbench.common.formatting import escape_control_characters
from workbench.ui.code.cells import LineFragment, TextCell, get_line_height
from workbench.ui.code.highlight import highlight_worker
from workbench.ui.code.scrolling import RowScrollArea
from workbench.ui.theme import theme
from workbench.ui.widgets import create_context_menu
from workbench.ui.widgets.qt_utils import slice_utf16

_MAX_CACHED_ROWS = 600
_ROW_END_POSITION = 1 << 30  # greater than any position in a row


class Caret(NamedTuple):
    """A row index and a position in the displayed text of that row's `TextCell`."""

    row: int
    position: int


class LineView(RowScrollArea):
    """A framed view of selectable rows. A selection is confined to one column.

    Subclasses implement `get_row_count`, `get_fragment`, `create_cells` and `paint_row`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._cells: dict[int, dict[int, TextCell]] = {}
        self._selection_column_index = 0
        self._anchor = self._cursor = Caret(0, 0)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setCursor(Qt.CursorShape.IBeamCursor)
        self._apply_frame_style()
        theme.style_changed.connect(self._apply_frame_style)
        theme.style_changed.connect(self.update_layout)
        highlight_worker.job_finished.connect(self.refresh_colors)

    def get_fragment(self, row_index: int, column_index: int) -> LineFragment | None:
        """Return the copyable text at `row_index` and `column_index`, or None if there is none."""
        raise NotImplementedError

    def create_cells(self, row_index: int) -> dict[int, TextCell]:
        """Lay out the row at `row_index` and return its cells, keyed by column index."""
        raise NotImplementedError

    def paint_row(self, painter: QPainter, row_index: int, rect: QRect) -> None:
        """Paint the background and decorations of the row at `row_index` in `rect`, behind its cells."""
        raise NotImplementedError

    def get_column_index(self, x: float) -> int:
        """Return the index of the column at the viewport coordinate `x`."""
        return 0

    def get_cells(self, row_index: int) -> dict[int, TextCell]:
        """Return the cells of the row at `row_index`, creating them if they are not cached."""
        if row_index not in self._cells:
            if len(self._cells) > _MAX_CACHED_ROWS:
                self._cells.clear()
            self._cells[row_index] = self.create_cells(row_index)
        return self._cells[row_index]

    def get_row_height(self, row_index: int) -> int:
        return max((cell.height for cell in self.get_cells(row_index).values()), default=get_line_height())

    def compute_size_hint(self, max_height: int) -> QSize:
        """Return a size hint that fits the content, up to `max_height` pixels plus the frame."""
        frame_height = self.height() - self.contentsRect().height()
        content_height = max(self.get_content_height(max_height), get_line_height())
        return QSize(theme.scale_px(400), content_height + frame_height)

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(120), get_line_height() + theme.scale_px(12))

    def update_layout(self) -> None:
        """Discard the cached cells and recompute the scroll range and size hint."""
        self._cells.clear()
        self.update_scroll_range()
        self.updateGeometry()

    def refresh_colors(self) -> None:
        """Discard the cached cells and repaint, so that new syntax colours are applied."""
        self._cells.clear()
        self.viewport().update()

    def set_selection(self, anchor: Caret, cursor: Caret) -> None:
        """Select the text between `anchor` and `cursor`, which may be in either order."""
        self._anchor, self._cursor = anchor, cursor
        self.viewport().update()

    def clear_selection(self) -> None:
        """Deselect all text."""
        self.set_selection(Caret(0, 0), Caret(0, 0))

    def select_all(self) -> None:
        """Select all rows in the current selection column."""
        if self.get_row_count():
            self.set_selection(Caret(0, 0), Caret(self.get_row_count() - 1, _ROW_END_POSITION))

    def get_selected_text(self) -> str:
        """Return the selection with control characters escaped, so that no invisible text is pasted."""
        start_caret, end_caret = sorted((self._anchor, self._cursor))
        parts = []
        for row_index in range(start_caret.row, end_caret.row + 1) if start_caret != end_caret else ():
            if fragment := self.get_fragment(row_index, self._selection_column_index):
                text = escape_control_characters(fragment.text)
                if row_index in (start_caret.row, end_caret.row):
                    text = slice_utf16(text, *self._get_selected_range(row_index))
                parts.append(text + "\n" if fragment.is_line_end and row_index < end_caret.row else text)
        return "".join(parts)

    def copy_selection(self) -> None:
        """Copy the selected text, if any, to the clipboard."""
        if text := self.get_selected_text():
            QApplication.clipboard().setText(text)

    def populate_context_menu(self, menu: QMenu) -> None:
        """Add the context menu actions to `menu`. Subclasses may add more."""
        menu.addAction("Copy", self.copy_selection).setEnabled(self._anchor != self._cursor)
        menu.addAction("Select all", self.select_all)

    def _get_selected_range(self, row_index: int) -> tuple[int, int]:
        start_caret, end_caret = sorted((self._anchor, self._cursor))
        if not start_caret.row <= row_index <= end_caret.row:
            return 0, 0
        return (
            start_caret.position if row_index == start_caret.row else 0,
            end_caret.position if row_index == end_caret.row else _ROW_END_POSITION,
        )

    def _get_caret(self, point: QPointF) -> Caret:
        row_index, top = self.find_nearest_row(point.y()) or (0, 0)
        cell = self.get_cells(row_index).get(self._selection_column_index) if self.get_row_count() else None
        return Caret(row_index, cell.get_position_at_point(point - QPointF(0, top)) if cell else 0)

    def _apply_frame_style(self) -> None:
        colors = theme.colors
        self.setStyleSheet(
            f"LineView {{ background: {colors.window.name()}; border: 1px solid {colors.border.name()};"
            f" border-radius: {theme.scale_px(8)}px; padding: {theme.scale_px(5)}px 0; }}"
            f"LineView:focus {{ border-color: {colors.accent.name()}; }}"
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self.update_layout()
        else:
            super().resizeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for row_index, top in self.iter_visible_rows():
                self.paint_row(
                    painter, row_index, QRect(0, top, self.viewport().width(), self.get_row_height(row_index))
                )
                start, end = self._get_selected_range(row_index)
                for column_index, cell in self.get_cells(row_index).items():
                    if column_index == self._selection_column_index and start < end:
                        cell.paint_highlight(painter, top, start, end, theme.colors.highlight)
                    cell.paint_text(painter, top)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.set_selection(self._anchor, self._get_caret(event.position()))
        else:
            self._selection_column_index = self.get_column_index(event.position().x())
            caret = self._get_caret(event.position())
            self.set_selection(caret, caret)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            y = event.position().y()
            self.scroll_by_pixels(min(y, 0) + max(y - self.viewport().height(), 0))
            self.set_selection(self._anchor, self._get_caret(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        row_index, position = self._get_caret(event.position())
        if self.get_row_count() and (cell := self.get_cells(row_index).get(self._selection_column_index)):
            start, end = cell.get_word_range(position)
            self.set_selection(Caret(row_index, start), Caret(row_index, end))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_selection()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.select_all()
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = create_context_menu(self)
        self.populate_context_menu(menu)
        menu.popup(event.globalPos())
