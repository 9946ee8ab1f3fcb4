"""The time axis, which is fitted to the visible rows so that bars stay legible in a run of any length."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MAX_IDLE_SECONDS = 2.0
MAX_DRAWN_WAIT_SECONDS = 30.0  # otherwise a long approval wait would make all other bars too narrow
_MIN_AXIS_SECONDS = 0.1
_TICK_INTERVALS_SECONDS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600)
_AXIS_GROWTH_FACTOR = 1.2  # the axis grows in discrete steps, so a growing bar rarely moves the others


class TimelineBar(NamedTuple):
    """An interval, in Unix seconds, during which a row was running or waiting for approval."""

    start: float
    end: float
    is_waiting: bool


@dataclass(frozen=True)
class TimeAxis:
    """A mapping from timestamps to horizontal positions, in which idle intervals have zero width."""

    start: float
    collapsed_intervals: tuple[tuple[float, float], ...]  # (start, end) timestamps
    duration_seconds: float  # excludes the collapsed intervals

    @classmethod
    def from_bars(cls, bars: Iterable[TimelineBar]) -> "TimeAxis | None":
        """Fit an axis to `bars`, collapsing gaps over MAX_IDLE_SECONDS. Return None if `bars` is empty."""
        intervals = sorted((bar.start, get_drawn_end_time(bar)) for bar in bars)
        if not intervals:
            return None
        start = latest_end = intervals[0][0]
        collapsed_intervals = []
        for begin, end in intervals:
            if begin - latest_end > MAX_IDLE_SECONDS:
                collapsed_intervals.append((latest_end, begin))
            latest_end = max(latest_end, end)
        collapsed_seconds = sum(end - begin for begin, end in collapsed_intervals)
        active_seconds = max(latest_end - start - collapsed_seconds, _MIN_AXIS_SECONDS)
        duration_seconds = _AXIS_GROWTH_FACTOR ** math.ceil(math.log(active_seconds, _AXIS_GROWTH_FACTOR))
        return cls(start, tuple(collapsed_intervals), duration_seconds)

    def get_fraction(self, time: float) -> float:
        """Return the position of `time` as a fraction of the axis length, from 0 to 1."""
        collapsed_seconds = sum(
            min(time, end) - begin for begin, end in self.collapsed_intervals if time > begin
        )
        return min((time - self.start - collapsed_seconds) / self.duration_seconds, 1.0)

    def compute_ticks(self, max_tick_count: float) -> list[tuple[float, str]]:
        """Return (fraction, label) pairs at round intervals: zero, and at most `max_tick_count` more."""
        min_interval = self.duration_seconds / max(max_tick_count, 1)
        interval = next(
            (interval for interval in _TICK_INTERVALS_SECONDS if interval >= min_interval),
            math.ceil(min_interval / 3600) * 3600,
        )
        unit_seconds, unit_name = (
            (3600, "h") if interval >= 3600 else (60, "min") if interval >= 60 else (1, "s")
        )
        tick_count = int(self.duration_seconds / interval)
        tick_offsets = [tick_index * interval for tick_index in range(1, tick_count + 1)]
        return [(0.0, "0")] + [
            (offset / self.duration_seconds, f"{offset / unit_seconds:g} {unit_name}")
            for offset in tick_offsets
        ]


def get_drawn_end_time(bar: TimelineBar) -> float:
    """Return the time at which `bar` ends on screen. Waiting is capped at MAX_DRAWN_WAIT_SECONDS."""
    return min(bar.end, bar.start + MAX_DRAWN_WAIT_SECONDS) if bar.is_waiting else bar.end
