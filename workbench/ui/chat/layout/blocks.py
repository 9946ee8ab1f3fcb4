"""Lays out Markdown blocks, including syntax colours for code that is still streaming."""

from collections import deque

from PySide6.QtCore import QRectF

from workbench.common import formatting
from workbench.ui.chat.items import (
    CHECKED_MARKER,
    QUOTE_MARKER,
    QUOTE_START_MARKER,
    UNCHECKED_MARKER,
    CodeBlock,
    MarkdownBlock,
    Paragraph,
    TableRow,
)
from workbench.ui.chat.layout.box import HitRegion, IconShape, LayoutBox, PositionedLabel, RectShape
from workbench.ui.chat.layout.label import ChatFontRole, LabelCache, is_right_to_left_text
from workbench.ui.chat.markdown.parser import RichText, StyleSpan, parse_inline_markdown
from workbench.ui.code.highlight import LazyHighlighter
from workbench.ui.theme import theme

_HEADING_FONT_ROLES: dict[int, ChatFontRole] = {0: "body", 1: "h1", 2: "h2"}
_CODE_LINES_PER_LABEL = 8


class HighlighterCache:
    """Reuses the highlighter of a growing code block, so that its existing lines keep their colours."""

    def __init__(self) -> None:
        self._entries: deque[tuple[str, list[str], LazyHighlighter]] = deque(maxlen=200)

    def get_highlighter(self, code_block: CodeBlock) -> LazyHighlighter:
        """Return a highlighter for `code_block`, excluding a last line that has no trailing newline."""
        lines = code_block.code.split("\n")[:-1]
        for language, cached_lines, highlighter in self._entries:
            if language == code_block.language and cached_lines[: len(lines)] == lines[: len(cached_lines)]:
                cached_lines += lines[len(cached_lines) :]
                return highlighter
        highlighter = LazyHighlighter(lines, code_block.language)
        self._entries.appendleft((code_block.language, lines, highlighter))
        return highlighter


class BlockLayout:
    """Lays out one Markdown block on construction. The result is in `box`."""

    def __init__(
        self, block: MarkdownBlock, width: int, label_cache: LabelCache, highlighter_cache: HighlighterCache
    ) -> None:
        self.box = LayoutBox()
        self._label_cache = label_cache
        self._width = width
        self._top = theme.scale_px(_get_top_margin(block))
        # A right-to-left paragraph has its markers on the right.
        self._is_right_to_left = isinstance(block, Paragraph) and is_right_to_left_text(block.source)
        self._left = min(sum(map(_get_marker_indent, block.container_markers)), width * 2 // 3)
        match block:
            case Paragraph():
                self._lay_out_paragraph(block)
            case CodeBlock():
                self._lay_out_code(block, highlighter_cache)
            case TableRow():
                self._lay_out_table_row(block)
            case _:
                self.box.height = self._top + theme.scale_px(13)
                self._add_horizontal_rule(self._top + theme.scale_px(6))
        self._add_container_markers(block)

    @property
    def _available_width(self) -> int:
        return self._width - self._left

    def _lay_out_paragraph(self, paragraph: Paragraph) -> None:
        font_role = _HEADING_FONT_ROLES.get(paragraph.heading_level, "strong")
        is_quoted = bool({QUOTE_MARKER, QUOTE_START_MARKER} & set(paragraph.container_markers))
        color_role = "muted" if is_quoted else paragraph.color_role
        label = self._label_cache.get_wrapped_label(
            parse_inline_markdown(paragraph.source), font_role, color_role, self._available_width
        )
        x = 0 if self._is_right_to_left else self._left
        self.box.labels.append(PositionedLabel(label, x, self._top, 0))
        self.box.height = self._top + label.height

    def _lay_out_code(self, code_block: CodeBlock, highlighter_cache: HighlighterCache) -> None:
        padding, radius = theme.scale_px(12), theme.scale_px(8)
        y = self._top + (self._lay_out_code_header(code_block, padding) if code_block.is_first_chunk else 0)
        offset = 0
        for rich_text in self._highlight_code(code_block, highlighter_cache):
            label = self._label_cache.get_wrapped_label(
                rich_text, "mono", code_block.color_role, self._available_width - 2 * padding
            )
            self.box.labels.append(PositionedLabel(label, self._left + padding, y, offset))
            y += label.height
            offset += len(rich_text.text) + 1
        self.box.height = y + (theme.scale_px(10) if code_block.is_last_chunk else 0)
        # Where another chunk adjoins, extend the frame beyond the box so that its corners are clipped.
        top = self._top if code_block.is_first_chunk else -radius
        bottom = self.box.height + (0 if code_block.is_last_chunk else radius)
        frame_rect = QRectF(self._left, top, self._available_width, bottom - top)
        self.box.shapes.insert(0, RectShape(frame_rect, theme.colors.pane, radius, theme.colors.border))

    def _lay_out_code_header(self, code_block: CodeBlock, padding: int) -> int:
        """Add the language label of `code_block` and the copy button, and return the header's height."""
        language = formatting.format_single_line(code_block.language, 40)
        label = self._label_cache.get_elided_label(language, "small", "muted", self._available_width / 2)
        self.box.labels.append(PositionedLabel(label, self._left + padding, self._top + theme.scale_px(6)))
        icon_size, icon_top = theme.scale_px(14), self._top + theme.scale_px(9)
        icon_rect = QRectF(self._width - padding - icon_size, icon_top, icon_size, icon_size)
        self.box.shapes.append(IconShape(icon_rect, "copy"))
        self.box.hit_regions.append(HitRegion(icon_rect.adjusted(-8, -8, 8, 8), "copy_code", "Copy code"))
        return theme.scale_px(30)

    def _highlight_code(self, code_block: CodeBlock, highlighter_cache: HighlighterCache) -> list[RichText]:
        """Return `code_block` as highlighted groups of lines, so that appending reuses the cached labels."""
        lines = code_block.code.removesuffix("\n").split("\n") if code_block.code else []
        highlighter, complete_line_count = (
            highlighter_cache.get_highlighter(code_block),
            code_block.code.count("\n"),
        )
        rich_texts = []
        for start in range(0, len(lines), _CODE_LINES_PER_LABEL):
            group_lines, spans, offset = lines[start : start + _CODE_LINES_PER_LABEL], list[StyleSpan](), 0
            for line_index, line in enumerate(group_lines, start):
                color_spans = highlighter.get_spans(line_index) if line_index < complete_line_count else []
                self.box.is_provisional |= color_spans is None
                for span in color_spans or ():
                    spans.append(StyleSpan(offset + span.start, offset + span.end, color=span.color_name))
                offset += len(line) + 1
            rich_texts.append(RichText("\n".join(group_lines), tuple(spans)))
        return rich_texts

    def _lay_out_table_row(self, row: TableRow) -> None:
        padding_x, padding_y = theme.scale_px(10), theme.scale_px(4)
        text_widths = (
            self._label_cache.get_wrapped_label(
                parse_inline_markdown(column.sizing_text), "strong", "text"
            ).width
            for column in row.columns
        )
        preferred_widths = [text_width + 2 * padding_x + 1 for text_width in text_widths]
        widths = _distribute_column_widths(preferred_widths, self._available_width)
        x, offset, max_cell_height = float(self._left), 0, 0
        for cell, column, width in zip(row.cells, row.columns, widths, strict=True):
            rich_text = parse_inline_markdown(cell)
            font_role: ChatFontRole = "strong" if row.is_header else "body"
            label = self._label_cache.get_wrapped_label(
                rich_text, font_role, row.color_role, width - 2 * padding_x, column.alignment
            )
            self.box.labels.append(
                PositionedLabel(label, round(x) + padding_x, self._top + padding_y, offset)
            )
            x += width
            offset += len(rich_text.text) + 1
            max_cell_height = max(max_cell_height, label.height)
        self.box.height = self._top + max_cell_height + 2 * padding_y + 1
        if row.is_header:
            header_rect = QRectF(self._left, self._top, self._available_width, self.box.height)
            self.box.shapes.append(RectShape(header_rect, theme.colors.raised, theme.scale_px(6)))
        self._add_horizontal_rule(self.box.height - 1)

    def _add_horizontal_rule(self, y: int) -> None:
        rect = QRectF(self._left, y, self._available_width, 1)
        self.box.shapes.append(RectShape(rect, theme.colors.border))

    def _add_container_markers(self, block: MarkdownBlock) -> None:
        x = 0
        for marker in block.container_markers:
            x += _get_marker_indent(marker)
            if x > self._left:
                return
            if marker in (QUOTE_MARKER, QUOTE_START_MARKER):
                top = self._top if marker == QUOTE_START_MARKER else 0
                height = self.box.height - top
                quote_bar_rect = self._get_marker_rect(x - theme.scale_px(12), top, theme.scale_px(3), height)
                self.box.shapes.append(RectShape(quote_bar_rect, theme.colors.border))
            elif marker in (CHECKED_MARKER, UNCHECKED_MARKER):
                top, size = self._top + theme.scale_px(4), theme.scale_px(15)
                self._add_checkbox(self._get_marker_rect(x - theme.scale_px(8), top, size, size), marker)
            elif marker:
                marker_text = "." + marker[:-1] if self._is_right_to_left and marker.endswith(".") else marker
                label = self._label_cache.get_elided_label(marker_text, "body", "muted")
                gap = theme.scale_px(7 if marker[0].isdigit() else 10)
                marker_rect = self._get_marker_rect(x - gap, self._top, label.width, 0)
                self.box.labels.append(PositionedLabel(label, marker_rect.x(), marker_rect.y()))

    def _add_checkbox(self, checkbox_rect: QRectF, marker: str) -> None:
        colors = theme.colors
        self.box.shapes.append(RectShape(checkbox_rect, colors.window, theme.scale_px(4), colors.outline))
        if marker == CHECKED_MARKER:
            self.box.shapes.append(IconShape(checkbox_rect.adjusted(1, 1, -1, -1), "check", "success"))

    def _get_marker_rect(self, inner_edge: int, y: int, width: int, height: int) -> QRectF:
        """Return a marker's rectangle. `inner_edge` is the indent of its side that faces the text."""
        x = self._width - inner_edge if self._is_right_to_left else inner_edge - width
        return QRectF(x, y, width, height)


def _get_top_margin(block: MarkdownBlock) -> int:
    if isinstance(block, Paragraph) and block.heading_level:
        return 16
    if block.separator == "\n\n":
        return 10
    return 4 if any(marker not in ("", QUOTE_MARKER) for marker in block.container_markers) else 0


def _get_marker_indent(marker: str) -> int:
    return theme.scale_px(16 if marker in (QUOTE_MARKER, QUOTE_START_MARKER) else 26)


def _distribute_column_widths(preferred_widths: list[int], available_width: int) -> list[float]:
    """Adjust `preferred_widths` to sum to `available_width`.

    Extra width is divided equally. If the sum is too large, all columns are capped at one maximum width.
    """
    if sum(preferred_widths) <= available_width:
        extra_width = (available_width - sum(preferred_widths)) / len(preferred_widths)
        return [width + extra_width for width in preferred_widths]
    remaining_width, max_width = float(available_width), 0.0
    for index, width in enumerate(sorted(preferred_widths)):
        max_width = remaining_width / (len(preferred_widths) - index)
        remaining_width -= min(width, max_width)
    return [min(width, max_width) for width in preferred_widths]
