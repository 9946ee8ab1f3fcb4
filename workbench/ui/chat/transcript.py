"""Presents the rows of an event source as one sequence of lazily built chat items."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from workbench.runs.event_source import EventSource
from workbench.runs.events import MAIN
from workbench.runs.rows import Call, Message, Row, Step
from workbench.ui.chat.entry import ChatEntry
from workbench.ui.chat.items import ChatItem, estimate_line_count

PARSE_BUDGET_SECONDS = 0.015  # per row and frame


class ItemIndex(NamedTuple):
    """The index of a row and of an item within that row."""

    row: int
    item: int = 0


class Transcript:
    """The chat items of `source`, built on demand and cached per row.

    Line offsets are measured in estimated lines of body text, so they require no layout.
    """

    def __init__(self, source: EventSource | None) -> None:
        self.source = source
        self._entries: dict[int, ChatEntry] = {}
        self._up_to_date_row_indexes: set[int] = set()
        self._estimated_line_counts: list[float] = []  # one per row, used for the scroll bar

    @property
    def rows(self) -> Sequence[Row]:
        return self.source.rows if self.source else ()

    @property
    def is_parsing(self) -> bool:
        """Whether any row accessed since the last invalidation is only partially parsed."""
        return not all(self._entries[row_index].is_complete for row_index in self._up_to_date_row_indexes)

    def create_successor(self, source: EventSource | None) -> "Transcript":
        """Return a transcript for `source` that replaces this one.

        A replay of the current source shares its height estimates, so a long seek does not recompute them.
        """
        successor = Transcript(source)
        if source and source.is_replay_of(self.source):
            successor._estimated_line_counts = self._estimated_line_counts
        return successor

    def invalidate_entries(self) -> None:
        """Mark all entries as stale. Call this when the source changes or time advances."""
        self._up_to_date_row_indexes.clear()

    def get_entry(self, row_index: int) -> ChatEntry:
        """Return the entry at `row_index`, updating it within `PARSE_BUDGET_SECONDS` if it is stale."""
        assert self.source is not None
        if row_index not in self._entries:
            self._entries[row_index] = ChatEntry(self.source, row_index)
        entry = self._entries[row_index]
        if row_index not in self._up_to_date_row_indexes:
            entry.update_items(time.perf_counter() + PARSE_BUDGET_SECONDS)
            self._up_to_date_row_indexes.add(row_index)
        return entry

    def get_items(self, row_index: int) -> list[ChatItem]:
        """Return the parsed items of the row at `row_index`, or an empty list if it is not displayed."""
        return self.get_entry(row_index).items if self.is_row_displayed(row_index) else []

    def parse_row_incrementally(self, row_index: int) -> Iterator[None]:
        """Parse the row at `row_index`, yielding after each time slice so that the caller can pause."""
        while self.is_row_displayed(row_index) and not self.get_entry(row_index).is_complete:
            self._up_to_date_row_indexes.discard(row_index)
            yield

    def set_row_expanded(self, row_index: int, is_expanded: bool) -> None:
        """Expand the collapsible text of the row at `row_index` if `is_expanded`, or else collapse it."""
        self.get_entry(row_index).is_expanded = is_expanded
        self._up_to_date_row_indexes.discard(row_index)

    def iter_items_from(self, start_index: ItemIndex) -> Iterator[tuple[ItemIndex, ChatItem]]:
        """Yield `(item_index, item)` for each item at or after `start_index`."""
        for row_index in range(start_index.row, len(self.rows)):
            items = self.get_items(row_index)
            for index_in_row in range(start_index.item if row_index == start_index.row else 0, len(items)):
                yield ItemIndex(row_index, index_in_row), items[index_in_row]

    def iter_items_before(self, end_index: ItemIndex) -> Iterator[tuple[ItemIndex, ChatItem]]:
        """Yield `(item_index, item)` for each item before `end_index`, in reverse order."""
        for row_index in range(min(end_index.row, len(self.rows) - 1), -1, -1):
            items = self.get_items(row_index)
            item_count = min(end_index.item, len(items)) if row_index == end_index.row else len(items)
            for index_in_row in reversed(range(item_count)):
                yield ItemIndex(row_index, index_in_row), items[index_in_row]

    def find_displayed_row(self, row_index: int) -> int | None:
        """Return the index of the displayed row that represents the row at `row_index`, or None.

        A subagent's row maps to the call that started the subagent. A row without items maps to the next row
        that has items.
        """
        rows = self.rows
        if not 0 <= row_index < len(rows):
            return None
        for previous_row_index in range(row_index - 1, -1, -1):
            if rows[row_index].agent == MAIN:
                break
            if isinstance(call := rows[previous_row_index], Call) and call.id == rows[row_index].agent:
                row_index = previous_row_index
        return next((item_index.row for item_index, _ in self.iter_items_from(ItemIndex(row_index))), None)

    def estimate_total_lines(self) -> float:
        """Update the per-row height estimates and return their sum."""
        rows = self.rows
        self._estimated_line_counts += map(_estimate_row_line_count, rows[len(self._estimated_line_counts) :])
        for row_index in self._up_to_date_row_indexes:
            if row_index < len(rows) and isinstance(rows[row_index], Step):
                self._estimated_line_counts[row_index] = self._entries[row_index].line_offsets[-1]
        return sum(self._estimated_line_counts[: len(rows)])

    def get_line_offset(self, item_index: ItemIndex, height_fraction: float) -> float:
        """Return the line offset of the point at `height_fraction` of the item at `item_index`.

        Call `estimate_total_lines` first, so that every row has an estimate.
        """
        row_index, index_in_row = item_index
        line_offsets = self.get_entry(row_index).line_offsets
        offset_in_row = line_offsets[index_in_row] + height_fraction * (
            line_offsets[index_in_row + 1] - line_offsets[index_in_row]
        )
        row_offset = sum(self._estimated_line_counts[:row_index])
        return row_offset + self._estimated_line_counts[row_index] * offset_in_row / line_offsets[-1]

    def find_item_at_line(self, line_offset: float) -> tuple[ItemIndex, float]:
        """Return the item index and height fraction at `line_offset`. The inverse of `get_line_offset`."""
        row_end_offsets = list(accumulate(self._estimated_line_counts[: len(self.rows)]))
        row_index = bisect_right(row_end_offsets, line_offset)
        if row_index == len(row_end_offsets) or not self.get_items(row_index):
            return ItemIndex(row_index), 0.0
        line_offsets = self.get_entry(row_index).line_offsets
        row_fraction = 1 - (row_end_offsets[row_index] - line_offset) / self._estimated_line_counts[row_index]
        offset_in_row = line_offsets[-1] * row_fraction
        index_in_row = min(max(bisect_right(line_offsets, offset_in_row), 1), len(line_offsets) - 1) - 1
        item_line_count = line_offsets[index_in_row + 1] - line_offsets[index_in_row]
        return ItemIndex(row_index, index_in_row), (
            offset_in_row - line_offsets[index_in_row]
        ) / item_line_count

    def is_row_displayed(self, row_index: int) -> bool:
        """Return whether the row at `row_index` exists and belongs to the main agent."""
        return row_index < len(self.rows) and self.rows[row_index].agent == MAIN


def _estimate_row_line_count(row: Row) -> float:
    if row.agent != MAIN:
        return 0.0
    if isinstance(row, Message):
        return estimate_line_count(row.sent.text) + 1.5
    if isinstance(row, Step):
        return estimate_line_count(text) if (text := row.text) else 0.0
    return 1.2
