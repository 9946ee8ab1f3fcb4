"""The display order of the timeline's rows, and the layout of the visible ones."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRect
from PySide6.QtGui import QRegion

from workbench.runs.event_source import EventSource
from workbench.runs.rows import Call, Row, Step
from workbench.ui.theme import theme
from workbench.ui.timeline.axis import MAX_IDLE_SECONDS, TimeAxis
from workbench.ui.timeline.lines import build_timeline_line
from workbench.ui.timeline.painting import LINE_HEIGHT_PX, PositionedLine

SortKey = tuple[int, ...]  # the indices of the delegating calls, outermost first, then the row's index


class TimelineOrder:
    """The display order of one event source's steps and calls.

    A subagent's rows follow the call that started it. A position is an index into this order, whereas a row
    index refers to `EventSource.rows`.
    """

    def __init__(self) -> None:
        self.row_count = 0
        self._sorted_keys: list[SortKey] = []
        # Indexed by row, and retained when a replay seeks back. A row that is not shown has an empty key.
        self._keys_by_row: list[SortKey] = []
        self._keys_by_call_id: dict[str, SortKey] = {}

    def __len__(self) -> int:
        return len(self._sorted_keys)

    def sync_rows(self, rows: Sequence[Row]) -> None:
        """Update the order after `rows` grew or shrank. Positions before the first change are unaffected."""
        self._add_keys(rows)
        start_index, end_index = sorted((self.row_count, len(rows)))
        if changed_keys := [key for key in self._keys_by_row[start_index:end_index] if key]:
            position = bisect_left(self._sorted_keys, min(changed_keys))
            if len(rows) > self.row_count:
                self._sorted_keys[position:] = sorted(self._sorted_keys[position:] + changed_keys)
            else:
                self._sorted_keys[position:] = [
                    key for key in self._sorted_keys[position:] if key[-1] < start_index
                ]
        self.row_count = len(rows)

    def get_row_index(self, position: int) -> int:
        """Return the index of the row at `position`."""
        return self._sorted_keys[position][-1]

    def get_depth(self, position: int) -> int:
        """Return the subagent nesting depth at `position`, which is 0 for the main agent."""
        return len(self._sorted_keys[position]) - 1

    def find_position(self, row_index: int | None) -> int | None:
        """Return the position of `row_index`, or None if the timeline does not show that row."""
        if row_index is None or not 0 <= row_index < self.row_count or not self._keys_by_row[row_index]:
            return None
        return bisect_left(self._sorted_keys, self._keys_by_row[row_index])

    def _add_keys(self, rows: Sequence[Row]) -> None:
        for index in range(len(self._keys_by_row), len(rows)):
            row = rows[index]
            key = (*self._keys_by_call_id.get(row.agent, ()), index)
            if isinstance(row, Call):
                self._keys_by_call_id[row.id] = key
            elif not isinstance(row, Step):
                key = ()
            self._keys_by_row.append(key)


@dataclass(frozen=True)
class TimelineFrame:
    """The visible lines at the time `now`, and the axis fitted to them (None if they have no bars)."""

    now: float
    lines: dict[int, PositionedLine]  # by row index, from top to bottom
    axis: TimeAxis | None

    @classmethod
    def from_viewport(
        cls, event_source: EventSource, order: TimelineOrder, area: QRect, scroll_offset: int
    ) -> "TimelineFrame":
        """Lay out the lines that are visible in `area` when scrolled down by `scroll_offset` pixels."""
        now, line_height = event_source.get_current_time(), theme.scale_px(LINE_HEIGHT_PX)
        last_position = min((scroll_offset + area.height() - 1) // line_height, len(order) - 1)
        lines = {}
        latest_end: float | None = None
        for position in range(scroll_offset // line_height, last_position + 1):
            row_index = order.get_row_index(position)
            line = build_timeline_line(event_source, row_index, now)
            idle_seconds = line.bars[0].start - latest_end if line.bars and latest_end else 0.0
            rect = QRect(0, area.top() + position * line_height - scroll_offset, area.width(), line_height)
            collapsed_seconds = idle_seconds if idle_seconds > MAX_IDLE_SECONDS else 0.0
            lines[row_index] = PositionedLine(line, rect, order.get_depth(position), collapsed_seconds)
            if line.bars:
                latest_end = max(latest_end or 0.0, line.bars[-1].end)
        bars = (bar for positioned_line in lines.values() for bar in positioned_line.line.bars)
        return cls(now, lines, TimeAxis.from_bars(bars))

    @property
    def min_active_bar_age_seconds(self) -> float | None:
        """The age in seconds of the newest bar that is still growing, or None if there is none."""
        lines = (positioned_line.line for positioned_line in self.lines.values())
        return min((self.now - line.bars[-1].start for line in lines if line.is_active), default=None)

    def compute_dirty_region(self, other: "TimelineFrame", viewport_rect: QRect) -> QRegion:
        """Return the region that differs from `other`: all of `viewport_rect` if the axis or rows changed."""
        if self.axis != other.axis or self.lines.keys() != other.lines.keys():
            return QRegion(viewport_rect)
        region = QRegion()
        for row_index, positioned_line in self.lines.items():
            if positioned_line != other.lines[row_index]:
                region += positioned_line.rect
        return region
