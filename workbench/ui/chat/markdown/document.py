"""Parses growing Markdown incrementally, one section at a time.

Section boundaries depend only on the text, not on how it was delivered, so a streamed response produces the
same blocks as a complete one. Only the last section is parsed again when text is appended. A section that
begins inside a list, quote, code block or table is prefixed with synthetic lines that reopen those
containers.
"""

import re
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.ui.chat.items import (
    MAX_ITEM_CHARS,
    CodeBlock,
    ColorRole,
    MarkdownBlock,
    Paragraph,
    TableRow,
    find_chunk_end,
)
from workbench.ui.chat.markdown.blocks import LeafBlock, get_continuation_markers, parse_leaf_blocks

# The larger size is used only if the smaller one would split a block.
_SECTION_SIZES_CHARS = (800, MAX_ITEM_CHARS)
_CONTAINER_PREFIX_PATTERN = re.compile(r"(?:\s*(?:>|(?:[-+*]|\d{1,9}[.)])(?=\s)))*\s*")


@dataclass(slots=True)
class _ParseCheckpoint:
    """The state needed to resume parsing at `offset`, the start of a section."""

    offset: int = 0
    prefix_lines: list[str] = field(default_factory=list)
    list_counters: list[int | None] = field(default_factory=list)
    split_block: MarkdownBlock | None = None  # the block that spans the section boundary
    separator: str = "\n"  # the whitespace removed where a paragraph was split
    indent: str = ""  # keeps the remainder of a split line inside its quotes and list items


class MarkdownDocument:
    """The blocks of a Markdown text that may still be streaming."""

    def __init__(self, color_role: ColorRole = "text") -> None:
        self.blocks: list[MarkdownBlock] = []
        self.is_complete = True
        self._color_role = color_role
        self._source = ""
        self._stable_block_count = 0  # leading blocks that appended text cannot change
        self._checkpoint = _ParseCheckpoint()

    def parse_text(self, text: str, deadline: float) -> None:
        """Update `blocks` to match `text`, reusing finished sections if `text` extends the previous text.

        Parsing stops once `time.perf_counter()` passes `deadline`. Call again while `is_complete` is false.
        """
        source = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        if source == self._source and self.is_complete:
            return
        if not source.startswith(self._source):
            self._stable_block_count, self._checkpoint = 0, _ParseCheckpoint()
        self._source = source
        del self.blocks[self._stable_block_count :]
        self._parse_section()
        while not self.is_complete and time.perf_counter() < deadline:
            self._parse_section()

    def _parse_section(self) -> None:
        checkpoint = self._checkpoint
        prefix = "".join(f"{line}\n" for line in checkpoint.prefix_lines) + checkpoint.indent
        prefix_line_count = len(checkpoint.prefix_lines)
        for max_chars in _SECTION_SIZES_CHARS:
            end = find_chunk_end(self._source, checkpoint.offset, max_chars)
            source = prefix + self._source[checkpoint.offset : end]
            leaves = list(parse_leaf_blocks(source, prefix_line_count, checkpoint.list_counters))
            if end == len(self._source) or _can_split_before_last_leaf(leaves, prefix_line_count):
                break
        self.is_complete = end == len(self._source)
        if not self.is_complete:
            self._checkpoint = _split_section(leaves, source.split("\n"), prefix_line_count, end)
        for leaf in leaves:
            is_continuation = leaf.start_line < prefix_line_count
            blocks = _build_continuation_blocks(leaf, checkpoint) if is_continuation else leaf.blocks
            if self._color_role != "text":
                blocks = [replace(block, color_role=self._color_role) for block in blocks]
            self.blocks += blocks
        if not self.is_complete:
            self._stable_block_count = len(self.blocks)
            ends_with_continuation = bool(leaves) and leaves[-1].start_line < prefix_line_count
            if checkpoint.split_block and ends_with_continuation and self._checkpoint.split_block:
                # A table that spans several sections uses the column widths of the first one.
                self._checkpoint.split_block = checkpoint.split_block


def _can_split_before_last_leaf(leaves: list[LeafBlock], prefix_line_count: int) -> bool:
    return bool(leaves) and leaves[-1].start_line > prefix_line_count


def _split_section(
    leaves: list[LeafBlock], lines: list[str], prefix_line_count: int, end: int
) -> _ParseCheckpoint:
    """Return the checkpoint for the section after the one that ends at `end`.

    The last leaf is removed from `leaves` and deferred to the next section, unless it fills this one.
    """
    if _can_split_before_last_leaf(leaves, prefix_line_count):
        end -= len("\n".join(lines[leaves.pop().start_line :]))
    elif leaves and _is_leaf_unfinished(leaves[-1], lines):
        return _split_leaf(leaves[-1], lines, end)
    if not leaves:
        return _ParseCheckpoint(end)
    prefix_lines = _build_container_prefix_lines(leaves[-1].container_start_lines, lines)
    return _ParseCheckpoint(end, prefix_lines, leaves[-1].list_counters)


def _is_leaf_unfinished(leaf: LeafBlock, lines: list[str]) -> bool:
    """Return whether `leaf` may continue beyond the end of `lines`."""
    if leaf.end_line < len(lines) - (lines[-1] == ""):
        return False
    if leaf.kind == "fence" and isinstance(block := leaf.blocks[0], CodeBlock):
        code_line_count = len(block.code.removesuffix("\n").split("\n")) if block.code else 0
        # There is no closing fence if every line after the opening fence is code.
        return code_line_count == leaf.end_line - leaf.start_line - 1
    return leaf.kind in ("paragraph", "table")


def _split_leaf(leaf: LeafBlock, lines: list[str], end: int) -> _ParseCheckpoint:
    """Return a checkpoint that resumes inside `leaf`, and mark a code block as continued."""
    outer_start_lines = [
        line_index for line_index in leaf.container_start_lines if line_index < leaf.start_line
    ]
    prefix_lines = _build_container_prefix_lines(outer_start_lines, lines)
    prefix = _get_container_prefix(lines[leaf.start_line])
    match block := leaf.blocks[-1]:
        case CodeBlock():
            leaf.blocks[-1] = replace(block, is_last_chunk=False)
            prefix_lines.append(lines[leaf.start_line])
        case TableRow():
            prefix_lines += lines[leaf.start_line : leaf.start_line + 2]
        case _:
            prefix_lines.append(f"{prefix}…")
    if lines[-1] == "":
        return _ParseCheckpoint(end, prefix_lines, leaf.list_counters, block)
    separator = " " if lines[-1].endswith(" ") else ""
    indent = re.sub(r"[^>\s]", " ", prefix)
    return _ParseCheckpoint(end, prefix_lines, leaf.list_counters, block, separator, indent)


def _build_container_prefix_lines(container_start_lines: list[int], lines: list[str]) -> list[str]:
    """Return lines that reopen the containers. Each is an empty heading, which no later line can continue."""
    return [
        f"{_get_container_prefix(lines[line_index])}#" for line_index in dict.fromkeys(container_start_lines)
    ]


def _get_container_prefix(line: str) -> str:
    match = _CONTAINER_PREFIX_PATTERN.match(line)
    assert match is not None
    return match[0]


def _build_continuation_blocks(leaf: LeafBlock, checkpoint: _ParseCheckpoint) -> list[MarkdownBlock]:
    """Return the blocks that continue `checkpoint.split_block`, without the content of the prefix lines."""
    match leaf.blocks[0], checkpoint.split_block:
        case CodeBlock() as code_block, CodeBlock(container_markers=markers):
            markers = get_continuation_markers(markers)
            return [replace(code_block, is_first_chunk=False, separator="", container_markers=markers)]
        case TableRow(), TableRow(columns=columns):
            return [replace(row, columns=columns) for row in leaf.blocks[1:]]
        case Paragraph(source=source) as paragraph, Paragraph(container_markers=markers) if "\n" in source:
            source = source.partition("\n")[2].lstrip()
            markers, separator = get_continuation_markers(markers), checkpoint.separator
            return [replace(paragraph, source=source, separator=separator, container_markers=markers)]
        case _:
            return []
