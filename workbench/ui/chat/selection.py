"""Text selection, text extraction and highlight state for the chat.

Positions refer to items instead of layout boxes, so a selection can extend beyond the laid-out items.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from PySide6.QtGui import QColor

from workbench.ui.chat.items import QUOTE_MARKER, QUOTE_START_MARKER, ChatItem, CodeBlock, MarkdownBlock
from workbench.ui.chat.layout.label import HighlightRange
from workbench.ui.chat.transcript import ItemIndex, Transcript
from workbench.ui.theme import theme

END_INDEX = sys.maxsize
_WORD_PATTERN = re.compile(r"\w+|\s+|[^\w\s]+")
_LINE_PATTERN = re.compile(r"[^\n]*\n?")

SelectionUnit = Literal["character", "word", "line"]


class TextPosition(NamedTuple):
    """A character offset in the text of an item. Positions compare in document order."""

    item_index: ItemIndex
    offset: int


class TextSelection(NamedTuple):
    """The text from `start` up to, but not including, `end`."""

    start: TextPosition
    end: TextPosition

    def get_item_range(self, item_index: ItemIndex) -> tuple[int, int] | None:
        """Return the selected `(start, end)` offsets in the item at `item_index`.

        Returns None if the item is outside the selection. `end` is `END_INDEX` if the selection continues
        beyond the item.
        """
        if not self.start.item_index <= item_index <= self.end.item_index:
            return None
        start = self.start.offset if item_index == self.start.item_index else 0
        return start, self.end.offset if item_index == self.end.item_index else END_INDEX

    def merge_selection(self, other: "TextSelection") -> "TextSelection":
        """Return the smallest selection that covers both this one and `other`."""
        return TextSelection(min(self.start, other.start), max(self.end, other.end))


FULL_SELECTION = TextSelection(TextPosition(ItemIndex(0), 0), TextPosition(ItemIndex(END_INDEX), 0))


def expand_position_to_unit(position: TextPosition, text: str, unit: SelectionUnit) -> TextSelection:
    """Return the word or line of the item's `text` at `position`, or an empty range for "character"."""
    start = end = position.offset
    if unit != "character":
        for match in (_WORD_PATTERN if unit == "word" else _LINE_PATTERN).finditer(text):
            if match[0] and match.start() <= position.offset:
                start, end = match.start(), match.start() + len(match[0].removesuffix("\n"))
    return TextSelection(TextPosition(position.item_index, start), TextPosition(position.item_index, end))


def iter_selected_text(transcript: Transcript, selection: TextSelection) -> Iterator[str]:
    """Yield the text of `selection` in `transcript` in chunks. Empty chunks let the caller pause."""
    previous_row_index = None
    end_row_index = min(selection.end.item_index.row + 1, len(transcript.rows))
    for row_index in range(selection.start.item_index.row, end_row_index):
        yield from ("" for _ in transcript.parse_row_incrementally(row_index))
        for index_in_row, item in enumerate(transcript.get_items(row_index)):
            selected_range = selection.get_item_range(ItemIndex(row_index, index_in_row))
            if selected_range and (text := item.text[selected_range[0] : selected_range[1]]):
                if previous_row_index is not None:
                    yield (
                        item.separator if row_index == previous_row_index else "\n\n"
                    ) + _format_list_marker(item)
                elif selected_range[0] == 0 and selection.end.item_index > (row_index, index_in_row):
                    yield _format_list_marker(item)
                previous_row_index = row_index
                yield text


def _format_list_marker(item: ChatItem) -> str:
    markers = item.container_markers if isinstance(item, MarkdownBlock) else ()
    list_markers = [marker for marker in markers if marker not in (QUOTE_MARKER, QUOTE_START_MARKER)]
    return "".join(f"{marker} " if marker else "  " for marker in list_markers) if any(list_markers) else ""


def iter_code_block_text(transcript: Transcript, start_index: ItemIndex) -> Iterator[str]:
    """Yield each chunk of the code block at `start_index`, preceded by empty strings during parsing."""
    yield from ("" for _ in transcript.parse_row_incrementally(start_index.row))
    for item in transcript.get_items(start_index.row)[start_index.item :]:
        if not isinstance(item, CodeBlock):
            return
        yield item.text
        if item.is_last_chunk:
            return


@dataclass
class HighlightState:
    """The selected row, the text selection and the search matches that the canvas highlights."""

    selected_row_index: int | None = None
    row_has_focus: bool = False
    selection: TextSelection | None = None
    search_pattern: re.Pattern[str] | None = None
    current_match: TextPosition | None = None

    def get_item_highlights(self, item_index: ItemIndex, item: ChatItem) -> list[HighlightRange]:
        """Return the search and selection highlights in `item`, in painting order."""
        highlights: list[HighlightRange] = []
        for match in self.search_pattern.finditer(item.text) if self.search_pattern else ():
            color = QColor(theme.colors.warning)
            color.setAlphaF(0.5 if self.current_match == (item_index, match.start()) else 0.2)
            highlights.append((*match.span(), color))
        if self.selection and (selected_range := self.selection.get_item_range(item_index)):
            highlights.append((*selected_range, theme.colors.highlight))
        return highlights
