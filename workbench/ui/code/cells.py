"""Lays out one fragment of a line, with wrapping and escaping so that every character is visible."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple
from unicodedata import bidirectional

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QPainter,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
    QTextOption,
)

from workbench.common.formatting import escape_control_characters
from workbench.ui.code.highlight import ColorSpan
from workbench.ui.theme import theme
from workbench.ui.theme.manager import FontRole
from workbench.ui.widgets.qt_utils import get_utf16_length
from workbench.ui.widgets.text_rendering import TAB_WIDTH_COLUMNS, break_lines, create_format_range

# A longer line is split across several rows, which bounds the layout time per row.
MAX_FRAGMENT_CHARS = 2000
_MIN_CELL_WIDTH_PX = 40
_ESCAPED_CHARACTERS_PATTERN = re.compile(r"(?:⟨U\+[0-9A-F]{4,6}⟩)+")


@dataclass(frozen=True)
class LineFragment:
    """The text in one column of one row. `is_line_end` is false if the line continues in the next row."""

    text: str
    is_line_end: bool = True


class _FontInfo(NamedTuple):
    font: QFont
    line_height: int
    baseline: int
    character_width: float


@cache
def _get_font_info(role: FontRole, zoom: float) -> _FontInfo:
    """Return the font and metrics for `role`. All roles use the line height of the monospaced font."""
    font = theme.get_font(role)
    metrics = QFontMetricsF(font)
    line_height = round(QFontMetricsF(theme.get_font("mono")).height() + 4 * zoom)
    baseline = round((line_height - metrics.height()) / 2 + metrics.ascent())
    return _FontInfo(font, line_height, baseline, metrics.horizontalAdvance("0"))


def get_line_height() -> int:
    """Return the line height in pixels at the current zoom."""
    return _get_font_info("mono", theme.zoom).line_height


def get_character_width() -> float:
    """Return the width of a monospaced character in pixels at the current zoom."""
    return _get_font_info("mono", theme.zoom).character_width


class TextCell:
    """Text with control characters escaped, wrapped to `width` so that none is clipped on the right.

    A position is a UTF-16 offset in the escaped text. An index refers to the original `text`.
    """

    def __init__(
        self,
        text: str,
        left: float,
        width: float,
        spans: Iterable[ColorSpan] = (),
        *,
        font_role: FontRole = "mono",
    ) -> None:
        self.left = left
        self.padding = 0  # pixels above and below the text
        self.color = theme.colors.text
        self._text = text
        self._display_text = escape_control_characters(text)
        font_info = _get_font_info(font_role, theme.zoom)
        self._line_height = font_info.line_height
        self._layout = QTextLayout(self._display_text, font_info.font)
        color_ranges = [
            (self.get_display_position(span.start), self.get_display_position(span.end), span.color)
            for span in spans
        ]
        for match in _ESCAPED_CHARACTERS_PATTERN.finditer(self._display_text):
            start = get_utf16_length(self._display_text[: match.start()])
            color_ranges.append((start, start + len(match[0]), theme.colors.warning))
        self._layout.setFormats([_build_color_format(*color_range) for color_range in color_ranges])
        self._layout.setTextOption(_build_text_options())
        width = max(width, theme.scale_px(_MIN_CELL_WIDTH_PX))
        text_width, self._text_height = break_lines(
            self._layout, width, font_info.line_height, font_info.baseline
        )
        self.right = left + text_width

    @property
    def height(self) -> int:
        """The height in pixels, including `padding`."""
        return self._text_height + 2 * self.padding

    def get_display_position(self, index: int) -> int:
        """Convert `index` in the original text to a position in the displayed text."""
        if self._display_text.isascii():
            return min(index, len(self._display_text))
        return get_utf16_length(escape_control_characters(self._text[:index]))

    def get_position_at_point(self, point: QPointF) -> int:
        """Return the position nearest to `point`, which is relative to the row's top left corner."""
        line_index = int((point.y() - self.padding) // self._line_height)
        line_index = min(max(line_index, 0), self._layout.lineCount() - 1)
        return self._layout.lineAt(line_index).xToCursor(point.x() - self.left)

    def get_word_range(self, position: int) -> tuple[int, int]:
        """Return the start and end positions of the word, or single other character, at `position`."""
        for match in re.finditer(r"\w+|\W", self._display_text):
            if (end := get_utf16_length(self._display_text[: match.end()])) > position:
                return end - get_utf16_length(match[0]), end
        return position, position

    def paint_highlight(self, painter: QPainter, top: float, start: int, end: int, color: QColor) -> None:
        """Fill the background between the positions `start` and `end`. `top` is the row's y coordinate."""
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        for line_index in range(self._layout.lineCount()):
            line = self._layout.lineAt(line_index)
            clipped_start, clipped_end = (
                max(start, line.textStart()),
                min(end, line.textStart() + line.textLength()),
            )
            for left, right in (
                self._get_horizontal_ranges(line, clipped_start, clipped_end)
                if clipped_start < clipped_end
                else ()
            ):
                y = top + self.padding + line_index * self._line_height
                rect = QRectF(self.left + left, y + 1, right - left, self._line_height - 2)
                painter.drawRoundedRect(rect.normalized(), 3, 3)

    def paint_text(self, painter: QPainter, top: float) -> None:
        """Paint the text in the row whose y coordinate is `top`."""
        painter.setPen(self.color)
        self._layout.draw(painter, QPointF(self.left, top + self.padding))

    def _get_horizontal_ranges(self, line: QTextLine, start: int, end: int) -> list[tuple[float, float]]:
        """Return the x ranges that the text from `start` to `end` covers in `line`.

        In bidirectional text they can be disjoint, so the cursor positions at both ends are not sufficient.
        """
        if self._display_text.isascii() or {"R", "AL"}.isdisjoint(map(bidirectional, self._display_text)):
            return [(line.cursorToX(start)[0], line.cursorToX(end)[0])]  # type: ignore[index]
        rects = (glyph_run.boundingRect() for glyph_run in line.glyphRuns(start, end - start))
        return [(rect.left(), rect.right()) for rect in rects]


def _build_text_options() -> QTextOption:
    options = QTextOption()
    options.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    options.setTextDirection(Qt.LayoutDirection.LeftToRight)
    options.setTabStopDistance(TAB_WIDTH_COLUMNS * get_character_width())
    return options


def _build_color_format(start: int, end: int, color: QColor) -> QTextLayout.FormatRange:
    char_format = QTextCharFormat()
    char_format.setForeground(color)
    return create_format_range(start, end, char_format)
