"""Styled, word-wrapped text labels and their cache."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Literal
from unicodedata import bidirectional

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QTextCharFormat, QTextLayout, QTextOption

from workbench.ui.chat.items import LINE_HEIGHT_PX, ColorRole
from workbench.ui.chat.markdown.parser import RichText, StyleSpan
from workbench.ui.theme import theme
from workbench.ui.theme.manager import FontRole
from workbench.ui.widgets.qt_utils import get_utf16_length, slice_utf16
from workbench.ui.widgets.text_rendering import (
    ALIGN_CENTER,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    TAB_WIDTH_COLUMNS,
    break_lines,
    create_format_range,
    create_sized_font,
)

ChatFontRole = Literal["body", "strong", "compact", "small", "mono", "h1", "h2"]
HighlightRange = tuple[int, int, QColor]  # start offset, end offset, background colour

UNLIMITED_WIDTH_PX = 100_000

# Each value is (theme font role, font size, line height), with sizes in pixels before zoom.
_FONT_SPECS: dict[ChatFontRole, tuple[FontRole, int, int]] = {
    "body": ("body", 14, LINE_HEIGHT_PX),
    "strong": ("strong", 14, LINE_HEIGHT_PX),
    "compact": ("body", 13, 19),
    "small": ("small", 12, 19),
    "mono": ("mono", 13, 19),
    "h1": ("title", 20, 28),
    "h2": ("title", 17, 25),
}
_ALIGNMENT_FLAGS = {"left": ALIGN_LEFT, "center": ALIGN_CENTER, "right": ALIGN_RIGHT}
_LETTER_PATTERN = re.compile(r"[^\W\d_]")


def get_role_color(color_role: ColorRole) -> QColor:
    """Return the current theme's colour for `color_role`."""
    colors = theme.colors
    return {
        "text": colors.text,
        "muted": colors.muted,
        "accent": colors.accent,
        "success": colors.success,
        "warning": colors.warning,
        "danger": colors.danger,
    }[color_role]


def get_role_font(font_role: ChatFontRole) -> QFont:
    """Return the font for `font_role` at the current zoom."""
    theme_role, size, _ = _FONT_SPECS[font_role]
    return create_sized_font(theme_role, size)


def is_right_to_left_text(text: str) -> bool:
    """Return whether the first letter of `text` belongs to a right-to-left script."""
    letter_match = _LETTER_PATTERN.search(text)
    return letter_match is not None and bidirectional(letter_match[0]) in ("R", "AL")


class TextStyle:
    """The font, metrics and formats shared by the labels of one font role. Valid for one theme and zoom."""

    def __init__(self, font_role: ChatFontRole) -> None:
        self.font = get_role_font(font_role)
        self.line_height = theme.scale_px(_FONT_SPECS[font_role][2])
        self.is_code = font_role == "mono"
        metrics = QFontMetricsF(self.font)
        self.baseline = round((self.line_height + metrics.capHeight()) / 2)
        tab_width = TAB_WIDTH_COLUMNS * metrics.horizontalAdvance(" ")
        self.get_text_options = cache(partial(_build_text_options, tab_width))
        self.get_char_format = cache(_build_char_format)
        # Widens the spaces next to inline code, because its background extends beyond the text.
        self.wide_space_format = QTextCharFormat()
        self.wide_space_format.setFontWordSpacing(3)


class TextLabel:
    """Rich text wrapped to `width`. Offsets are Python string indices, not UTF-16 code units.

    An empty `alignment` follows the direction of the text.
    """

    def __init__(
        self, rich_text: RichText, style: TextStyle, color_role: ColorRole, width: float, alignment: str = ""
    ) -> None:
        self.rich_text = rich_text
        self._style = style
        self._color = get_role_color(color_role)
        self._layout = QTextLayout(rich_text.text.replace("\n", "\u2028").replace("\r", "\u200b"), style.font)
        right_to_left = not style.is_code and is_right_to_left_text(rich_text.text)
        self._layout.setTextOption(style.get_text_options(alignment, right_to_left))
        self._layout.setFormats(
            [span_format for span in rich_text.spans for span_format in self._iter_span_formats(span)]
        )
        self.width, self.height = break_lines(self._layout, width, style.line_height, style.baseline)
        self._code_backgrounds = [
            rect.adjusted(-3, 2, 3, -2)
            for span in rich_text.spans
            if "code" in span.styles
            for rect in self.iter_range_rects(span.start, span.end)
        ]

    def paint_text(self, painter: QPainter, origin: QPointF, highlights: Sequence[HighlightRange]) -> None:
        """Paint the text and `highlights` with the top left corner at `origin`."""
        if self._code_backgrounds:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colors.selected)
            for background_rect in self._code_backgrounds:
                painter.drawRoundedRect(background_rect.translated(origin), 4, 4)
        painter.setPen(self._color)
        highlight_formats = [self._build_highlight_format(*highlight) for highlight in highlights]
        self._layout.draw(painter, origin, highlight_formats)

    def get_text_offset(self, point: QPointF) -> int:
        """Return the text offset nearest to `point`."""
        if point.y() >= self.height:
            return len(self.rich_text.text)
        if point.y() < 0:
            return 0
        utf16_offset = self._layout.lineAt(int(point.y() // self._style.line_height)).xToCursor(point.x())
        return len(slice_utf16(self.rich_text.text, 0, utf16_offset))

    def find_link_url(self, point: QPointF) -> str:
        """Return the URL of the link at `point`, or an empty string."""
        for span in self.rich_text.spans:
            rects = self.iter_range_rects(span.start, span.end)
            if span.link and any(rect.contains(point) for rect in rects):
                return span.link
        return ""

    def iter_range_rects(self, start: int, end: int) -> Iterator[QRectF]:
        """Yield the bounding rectangle of the text from `start` to `end` on each line that it spans."""
        start, end = self._to_utf16_offset(start), self._to_utf16_offset(end)
        first_line_index = self._layout.lineForTextPosition(start).lineNumber()
        last_line_index = self._layout.lineForTextPosition(max(start, end - 1)).lineNumber()
        for line_index in range(first_line_index, last_line_index + 1):
            line = self._layout.lineAt(line_index)
            # Use glyph bounds, because cursor positions are ambiguous where the text direction changes.
            glyph_runs = line.glyphRuns(
                start, end - start, QTextLayout.GlyphRunRetrievalFlag.RetrieveGlyphPositions
            )
            glyph_rects = [glyph_run.boundingRect() for glyph_run in glyph_runs]
            edges = [x for rect in glyph_rects for x in (rect.left(), rect.right())] or [0.0]
            height = self._style.line_height
            yield QRectF(min(edges), line_index * height, max(edges) - min(edges), height)

    def _iter_span_formats(self, span: StyleSpan) -> Iterator[QTextLayout.FormatRange]:
        char_format = self._style.get_char_format(span.styles, bool(span.link), span.color)
        yield self._build_format_range(span.start, span.end, char_format)
        if "code" in span.styles:
            for index in (span.start - 1, span.end):
                if index >= 0 and self.rich_text.text.startswith(" ", index):
                    yield self._build_format_range(index, index + 1, self._style.wide_space_format)

    def _build_highlight_format(self, start: int, end: int, color: QColor) -> QTextLayout.FormatRange:
        char_format = QTextCharFormat()
        char_format.setBackground(color)
        return self._build_format_range(start, end, char_format)

    def _build_format_range(
        self, start: int, end: int, char_format: QTextCharFormat
    ) -> QTextLayout.FormatRange:
        return create_format_range(self._to_utf16_offset(start), self._to_utf16_offset(end), char_format)

    def _to_utf16_offset(self, offset: int) -> int:
        text = self.rich_text.text
        return min(offset, len(text)) if text.isascii() else get_utf16_length(text[:offset])


def _build_text_options(tab_width: float, alignment: str, right_to_left: bool) -> QTextOption:
    options = QTextOption(_ALIGNMENT_FLAGS[alignment or ("right" if right_to_left else "left")])
    direction = Qt.LayoutDirection.RightToLeft if right_to_left else Qt.LayoutDirection.LeftToRight
    options.setTextDirection(direction)
    options.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    options.setTabStopDistance(tab_width)
    return options


def _build_char_format(styles: frozenset[str], is_link: bool, color_name: str) -> QTextCharFormat:
    char_format = QTextCharFormat()
    if "code" in styles:
        char_format.setFont(get_role_font("mono"))
    if "strong" in styles:
        char_format.setFontWeight(QFont.Weight.DemiBold)
    if "em" in styles:
        char_format.setFontItalic(True)
    if "s" in styles:
        char_format.setFontStrikeOut(True)
    if is_link:
        char_format.setFontUnderline(True)
        char_format.setForeground(theme.colors.accent)
    if color_name:
        char_format.setForeground(QColor(color_name))
    return char_format


class LabelCache:
    """Caches recent labels, so that a growing block lays out only its new text.

    The cache is valid for one theme and zoom.
    """

    def __init__(self) -> None:
        self._get_style = cache(TextStyle)
        self._get_label = lru_cache(maxsize=400)(TextLabel)

    def get_wrapped_label(
        self,
        rich_text: RichText,
        font_role: ChatFontRole,
        color_role: ColorRole,
        width: float = UNLIMITED_WIDTH_PX,
        alignment: str = "",
    ) -> TextLabel:
        """Return a label for `rich_text` in `font_role` and `color_role`, wrapped to `width` pixels.

        `alignment` is a key of `_ALIGNMENT_FLAGS`, or empty to follow the direction of the text.
        """
        return self._get_label(rich_text, self._get_style(font_role), color_role, max(width, 1), alignment)

    def get_elided_label(
        self, text: str, font_role: ChatFontRole, color_role: ColorRole, width: float = UNLIMITED_WIDTH_PX
    ) -> TextLabel:
        """Return a single-line label for `text`, with an ellipsis if it exceeds `width`."""
        label = self.get_wrapped_label(RichText(text), font_role, color_role, alignment="left")
        if label.width <= width:
            return label
        metrics = QFontMetricsF(self._get_style(font_role).font)
        elided_text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)
        return self.get_wrapped_label(RichText(elided_text), font_role, color_role, alignment="left")
