"""A read-only view of text such as a file, command output or a request body."""

import re
from itertools import islice

from PySide6.QtCore import QRect, QSize, QTimer
from PySide6.QtGui import QPainter

from workbench.ui.code.cells import (
    MAX_FRAGMENT_CHARS,
    LineFragment,
    TextCell,
    get_character_width,
    get_line_height,
)
from workbench.ui.code.highlight import LazyHighlighter
from workbench.ui.code.line_view import LineView
from workbench.ui.theme import theme
from workbench.ui.widgets.text_rendering import ALIGN_RIGHT, paint_text

_ROW_PATTERN = re.compile(rf"(?!\Z)([^\n]{{0,{MAX_FRAGMENT_CHARS}}})(\r?\n|)")
_ROWS_PER_BATCH = 4000
_MAX_HEIGHT_HINT_PX = 320


class CodeView(LineView):
    """Displays wrapped, selectable text with optional syntax highlighting and line numbers."""

    def __init__(self, *, show_line_numbers: bool = False) -> None:
        super().__init__()
        self._show_line_numbers = show_line_numbers
        self._text = self._language = ""
        self._row_texts: list[str] = []
        self._line_numbers: list[int] = []  # the line number of each row
        # The offset of each row in `_text`, followed by the offset of the text that is not yet split.
        self._row_offsets = [0]
        self._highlighter = LazyHighlighter(self._row_texts, "")
        self._is_following_end = self._is_highlight_pending = False
        self._split_timer = QTimer(self, singleShot=True, interval=0)
        self._split_timer.timeout.connect(self._handle_split_timeout)

    def get_text(self) -> str:
        """Return the text passed to `set_text`, without escaping."""
        return self._text

    def set_text(self, text: str, language: str = "") -> None:
        """Display `text`, highlighted as `language`: a lexer name, a file name, or empty for plain text.

        If `text` extends the current text, the scroll position and selection are preserved, and a view that
        was scrolled to the end follows the new text.
        """
        if (text, language) == (self._text, self._language):
            return
        is_appended = bool(self._text) and language == self._language and text.startswith(self._text)
        retained_row_count = max(len(self._row_texts) - 1, 0) if is_appended else 0
        self._text, self._language, self._is_following_end = text, language, is_appended and self.is_at_end
        del self._row_texts[retained_row_count:]
        del self._line_numbers[retained_row_count:]
        del self._row_offsets[retained_row_count + 1 :]
        self._highlighter = LazyHighlighter(self._row_texts, language)
        if not is_appended:
            self.clear_selection()
            self.scroll_to_position(0)
        self._split_next_batch()
        self._refresh_rows()

    def get_row_count(self) -> int:
        return len(self._row_texts)

    def get_fragment(self, row_index: int, column_index: int) -> LineFragment:
        return LineFragment(
            self._row_texts[row_index], self._text[self._row_offsets[row_index + 1] - 1] == "\n"
        )

    def create_cells(self, row_index: int) -> dict[int, TextCell]:
        left = self._get_gutter_width() + theme.scale_px(12)
        width = self.viewport().width() - left - theme.scale_px(12)
        spans = self._highlighter.get_spans(row_index)
        self._is_highlight_pending |= spans is None
        return {0: TextCell(self._row_texts[row_index], left, width, spans or ())}

    def refresh_colors(self) -> None:
        """Repaint only if highlighting is pending, since `highlight_worker` is shared by all views."""
        if self._is_highlight_pending:
            self._is_highlight_pending = False
            super().refresh_colors()

    def paint_row(self, painter: QPainter, row_index: int, rect: QRect) -> None:
        if self._show_line_numbers and (
            row_index == 0 or self._line_numbers[row_index] != self._line_numbers[row_index - 1]
        ):
            gutter_rect = QRect(0, rect.top(), self._get_gutter_width(), get_line_height())
            line_number = self._line_numbers[row_index]
            paint_text(painter, gutter_rect, str(line_number), theme.get_font("mono"), align=ALIGN_RIGHT)

    def sizeHint(self) -> QSize:
        return self.compute_size_hint(theme.scale_px(_MAX_HEIGHT_HINT_PX))

    def _get_gutter_width(self) -> int:
        digit_count = len(str(self._line_numbers[-1]))
        width = round(digit_count * get_character_width()) + theme.scale_px(12)
        return width if self._show_line_numbers else 0

    def _split_next_batch(self) -> None:
        """Split one batch of rows and schedule the next, so that large text does not block the UI."""
        start = self._row_offsets[-1]
        line_number = self._line_numbers[-1] + (self._text[start - 1] == "\n") if self._line_numbers else 1
        for match in islice(_ROW_PATTERN.finditer(self._text, start), _ROWS_PER_BATCH):
            row_text, line_ending = match.groups()
            self._row_texts.append(row_text.removesuffix("\r") if line_ending else row_text)
            self._line_numbers.append(line_number)
            self._row_offsets.append(match.end())
            line_number += bool(line_ending)
        if self._row_offsets[-1] < len(self._text):
            self._split_timer.start()

    def _handle_split_timeout(self) -> None:
        self._split_next_batch()
        if not self._split_timer.isActive():
            self._refresh_rows()

    def _refresh_rows(self) -> None:
        self.update_layout()
        if self._is_following_end:
            self.scroll_to_position(self.get_row_count())
