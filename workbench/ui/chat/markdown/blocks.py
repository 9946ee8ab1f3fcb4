"""Flattens markdown-it tokens into blocks that record their enclosing quotes and list items."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.ui.chat.items import (
    CHECKED_MARKER,
    QUOTE_MARKER,
    QUOTE_START_MARKER,
    UNCHECKED_MARKER,
    CodeBlock,
    HorizontalRule,
    MarkdownBlock,
    Paragraph,
    TableColumn,
    TableRow,
)
from workbench.ui.chat.markdown.parser import get_parser

if TYPE_CHECKING:
    from markdown_it.token import Token

_LINK_TARGET_PATTERN = re.compile(r"\]\([^)\s]*\)")
_MAX_MEASURED_CELL_CHARS = 120


@dataclass(slots=True)
class LeafBlock:
    """A paragraph, heading, rule, code block or entire table. Line indices refer to the parsed source."""

    kind: str  # the markdown-it token type without "_open", or "empty" for an empty list item
    blocks: list[MarkdownBlock]
    start_line: int
    end_line: int
    container_start_lines: list[int]  # the first line of each enclosing quote and list item
    list_counters: list[int | None]  # the current number in each enclosing list; None for a bullet list


def get_continuation_markers(markers: Iterable[str]) -> tuple[str, ...]:
    """Return the markers for a later block in the same quotes and list items as `markers`."""
    return tuple(QUOTE_MARKER if marker in (QUOTE_MARKER, QUOTE_START_MARKER) else "" for marker in markers)


class _ContainerStack:
    """The quotes, lists and list items that are open at the current token."""

    def __init__(self) -> None:
        self.markers: list[str] = []
        self.start_lines: list[int] = []
        self.list_counters: list[int | None] = []

    @property
    def is_in_empty_item(self) -> bool:
        return self.markers[-1] != ""

    def apply_token(self, token: "Token") -> None:
        match token.type:
            case "bullet_list_open":
                self.list_counters.append(None)
            case "ordered_list_open":
                self.list_counters.append(int(token.attrs.get("start", 1)) - 1)
            case "bullet_list_close" | "ordered_list_close":
                self.list_counters.pop()
            case "list_item_open" | "blockquote_open":
                marker = self._advance_list_marker(token) if token.tag == "li" else QUOTE_START_MARKER
                self.markers.append(marker)
                self.start_lines.append(_get_line_range(token)[0])
            case "list_item_close" | "blockquote_close":
                self.markers.pop()
                self.start_lines.pop()

    def build_leaf(self, kind: str, blocks: list[MarkdownBlock], start_line: int, end_line: int) -> LeafBlock:
        nested_blocks: list[MarkdownBlock] = []
        for block in blocks:
            starts_item = any(marker not in ("", QUOTE_MARKER, QUOTE_START_MARKER) for marker in self.markers)
            separator = "\n" if starts_item or nested_blocks else "\n\n"
            nested_blocks.append(replace(block, container_markers=tuple(self.markers), separator=separator))
            self.markers = list(get_continuation_markers(self.markers))
        return LeafBlock(
            kind, nested_blocks, start_line, end_line, self.start_lines.copy(), self.list_counters.copy()
        )

    def _advance_list_marker(self, item_token: "Token") -> str:
        if (number := self.list_counters[-1]) is not None:
            number = self.list_counters[-1] = number + 1
        if "checked" in item_token.meta:
            return CHECKED_MARKER if item_token.meta["checked"] else UNCHECKED_MARKER
        return "•◦"[(len(self.list_counters) - 1) % 2] if number is None else f"{number}."


def parse_leaf_blocks(
    source: str, prefix_line_count: int, prefix_list_counters: list[int | None]
) -> Iterator[LeafBlock]:
    """Parse `source` and yield its leaf blocks in order.

    The first `prefix_line_count` lines only reopen the containers of the previous section. Their lists resume
    numbering from `prefix_list_counters`.
    """
    parsed_tokens: list[Token] = []
    get_parser().block.parse(source, get_parser(), {}, parsed_tokens)
    containers, tokens = _ContainerStack(), iter(parsed_tokens)
    for token in tokens:
        if blocks := _parse_blocks(token, tokens):
            start_line, end_line = _get_line_range(token)
            if start_line < prefix_line_count:
                depth = min(len(containers.list_counters), len(prefix_list_counters))
                containers.list_counters[:depth] = prefix_list_counters[:depth]
            yield containers.build_leaf(token.type.removesuffix("_open"), blocks, start_line, end_line)
        elif token.type == "list_item_close" and containers.is_in_empty_item:
            start_line = containers.start_lines[-1]
            yield containers.build_leaf("empty", [Paragraph("")], start_line, start_line + 1)
        containers.apply_token(token)


def _get_line_range(token: "Token") -> list[int]:
    assert token.map is not None
    return token.map


def _parse_blocks(token: "Token", remaining_tokens: "Iterator[Token]") -> list[MarkdownBlock]:
    """Return the blocks of the leaf that `token` opens, consuming its content from `remaining_tokens`."""
    match token.type:
        case "paragraph_open":
            return [Paragraph(next(remaining_tokens).content)]
        case "heading_open":
            return [Paragraph(next(remaining_tokens).content, heading_level=int(token.tag[1]))]
        case "fence" | "code_block":
            return [CodeBlock(token.content, language="".join(token.info.split()[:1]))]
        case "hr":
            return [HorizontalRule()]
        case "table_open":
            return _parse_table(remaining_tokens)
        case _:
            return []


def _parse_table(tokens: "Iterator[Token]") -> list[MarkdownBlock]:
    rows: list[list[str]] = []
    alignments = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "inline":
            rows[-1].append(token.content)
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "th_open":
            alignments.append(str(token.attrs.get("style", "")).removeprefix("text-align:"))
    columns = tuple(map(_build_column, alignments, zip(*rows, strict=True)))
    return [TableRow(tuple(cells), columns, is_header=index == 0) for index, cells in enumerate(rows)]


def _build_column(alignment: str, cells: tuple[str, ...]) -> TableColumn:
    sizing_text = max((_LINK_TARGET_PATTERN.sub("", cell) for cell in cells), key=len)
    return TableColumn(alignment, sizing_text[:_MAX_MEASURED_CELL_CHARS])
