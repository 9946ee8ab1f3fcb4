"""Replay of a saved run, with seeking in both directions. It uses only events that are already loaded.

A position is the number of events applied, from 0 to `len(events)`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal

from workbench.history.replay_timing import compute_playback_times, interpolate_streaming_blocks
from workbench.runs.event_source import EventSource
from workbench.runs.events import CallFinished, CallProposed, Event, StepFinished, TurnEnded, Undone
from workbench.runs.rows import Row, Step
from workbench.runs.run import Run
from workbench.runs.state import RunMetrics, RunState

MarkerKind = Literal["approval", "change", "error"]
MARKER_KINDS: tuple[MarkerKind, ...] = ("approval", "change", "error")


class SeekIndex:
    """Every intermediate state of a run, recorded in one pass so that seeking never reapplies events."""

    def __init__(self, events: Sequence[Event]) -> None:
        state = RunState()
        self.final_rows = state.rows
        self.change_positions: list[int] = []  # positions whose last event changed a row
        self.marker_positions: dict[MarkerKind, list[int]] = {marker_kind: [] for marker_kind in MARKER_KINDS}
        # Indexed by position.
        self.metrics = [state.metrics]
        self.open_step_indexes: list[tuple[int, ...]] = [()]
        self._row_counts = [0]
        self._edit_counts = [0]
        # Indexed by edit: the row's index, its new version and its previous version (itself, if new).
        self._row_indexes: list[int] = []
        self._rows_after: list[Row] = []
        self._rows_before: list[Row] = []

        latest_rows: dict[int, Row] = {}
        for position, event in enumerate(events, 1):
            changed_indexes = state.apply_event(event)
            for index in changed_indexes:
                row = state.rows[index]
                self._row_indexes.append(index)
                self._rows_after.append(row)
                self._rows_before.append(latest_rows.get(index, row))
                latest_rows[index] = row
            if changed_indexes:
                self.change_positions.append(position)
                for marker_kind in _iter_marker_kinds(event):
                    self.marker_positions[marker_kind].append(position)
            self.metrics.append(state.metrics)
            self.open_step_indexes.append(tuple(state.open_step_row_indexes.values()))
            self._row_counts.append(len(state.rows))
            self._edit_counts.append(len(self._row_indexes))

    def seek_rows(self, rows: list[Row], start_position: int, end_position: int) -> set[int]:
        """Update `rows` in place from their state at `start_position` to their state at `end_position`.

        Return the indexes of the rows that were added or replaced.
        """
        row_count = self._row_counts[end_position]
        edit_range = slice(*sorted((self._edit_counts[start_position], self._edit_counts[end_position])))
        if end_position >= start_position:
            rows += self.final_rows[len(rows) : row_count]
            updated_rows = dict(zip(self._row_indexes[edit_range], self._rows_after[edit_range], strict=True))
        else:
            del rows[row_count:]
            reverted_edits = zip(
                reversed(self._row_indexes[edit_range]), reversed(self._rows_before[edit_range]), strict=True
            )
            updated_rows = {index: row for index, row in reverted_edits if index < row_count}
        for index, row in updated_rows.items():
            rows[index] = row
        return set(updated_rows)


def _iter_marker_kinds(event: Event) -> Iterator[MarkerKind]:
    match event:
        case CallProposed() if event.question:
            yield "approval"
        case CallFinished():
            if event.changes:
                yield "change"
            if event.outcome in ("error", "unknown"):
                yield "error"
        case Undone():
            yield "change"
        case StepFinished() if event.failure and event.failure.kind != "stopped":
            yield "error"
        case TurnEnded() if event.ending in ("failed", "interrupted"):
            yield "error"


class Replay(EventSource):
    """A seekable view of `run`, initially at its first row. Events recorded later are not included."""

    def __init__(self, run: Run) -> None:
        super().__init__(list(run.events), run.blobs)
        self.run = run
        self.position = 0  # the number of events applied
        self.elapsed_seconds = 0.0  # playback time, in which long waits are shortened
        self._rows: list[Row] = []
        self._seek_index = SeekIndex(self.events)
        self._playback_times = compute_playback_times(self.events, set(self._seek_index.change_positions))
        self._navigation_positions = [*self._seek_index.change_positions, len(self.events)]
        # Indexed by position: the latest known Unix time, or 0 if there is none yet.
        event_times = (event.time or 0.0 for event in self.events)
        self._timestamps = list(accumulate(event_times, _coalesce_timestamp, initial=0.0))
        self.seek_to_start()

    @property
    def rows(self) -> Sequence[Row]:
        return self._rows

    @property
    def metrics(self) -> RunMetrics:
        return self._seek_index.metrics[self.position]

    @property
    def seq(self) -> int:
        """The sequence number of the last applied event, or 0 if there is none."""
        return self.events[self.position - 1].seq if self.position else 0

    @property
    def duration_seconds(self) -> float:
        """The total playback time."""
        return self._playback_times[-1]

    @property
    def is_at_end(self) -> bool:
        return self.position == len(self.events)

    def get_current_time(self) -> float:
        position = self.position
        if self.is_at_end or not self._timestamps[position]:
            return self._timestamps[position]
        playback_start, playback_end = self._playback_times[position : position + 2]
        start_time, end_time = self._timestamps[position : position + 2]
        fraction = (self.elapsed_seconds - playback_start) / (playback_end - playback_start)
        return start_time + fraction * max(end_time - start_time, 0.0)

    def is_replay_of(self, other: EventSource | None) -> bool:
        return other is self.run

    def get_marker_times(self, marker_kind: MarkerKind) -> list[float]:
        """Return the playback time of each marker of `marker_kind`, for use with `seek_to_time`."""
        return [self._playback_times[position] for position in self._seek_index.marker_positions[marker_kind]]

    def seek_to_time(self, elapsed_seconds: float) -> None:
        """Seek to the playback time `elapsed_seconds`, clamped to the duration, and notify listeners."""
        self.elapsed_seconds = min(max(elapsed_seconds, 0.0), self.duration_seconds)
        position = bisect_right(self._playback_times, self.elapsed_seconds) - 1
        changed_indexes = self._seek_index.seek_rows(self._rows, self.position, position)
        self.position = position
        changed_indexes.update(index for index in self.streaming_blocks if index < len(self._rows))
        self._update_streaming_blocks()
        self.notify_listeners(sorted(changed_indexes.union(self.streaming_blocks)))

    def seek_to_seq(self, seq: int) -> None:
        """Seek to the position just after the event with sequence number `seq`."""
        self._seek_to_position(bisect_right(self.events, seq, key=lambda event: event.seq))

    def seek_to_start(self) -> None:
        """Seek to the first position that has a row."""
        self._seek_to_position(self._navigation_positions[0])

    def seek_to_end(self) -> None:
        """Seek to the position after the last event."""
        self._seek_to_position(len(self.events))

    def seek_adjacent_row_change(self, direction: int) -> None:
        """Seek to the next (`direction` 1) or previous (-1) row change, if there is one.

        The end of the replay counts as a row change.
        """
        self._seek_to_position(self._find_adjacent_position(self._navigation_positions, direction))

    def has_adjacent_change(self, direction: int) -> bool:
        """Return whether `seek_adjacent_row_change` would move in `direction`."""
        return self._find_adjacent_position(self._navigation_positions, direction) is not None

    def seek_adjacent_marker(self, marker_kind: MarkerKind, direction: int) -> None:
        """Seek to the next (`direction` 1) or previous (-1) marker of `marker_kind`, if any."""
        positions = self._seek_index.marker_positions[marker_kind]
        self._seek_to_position(self._find_adjacent_position(positions, direction))

    def has_adjacent_marker(self, marker_kind: MarkerKind, direction: int) -> bool:
        """Return whether there is a marker of `marker_kind` in `direction` from the current position."""
        positions = self._seek_index.marker_positions[marker_kind]
        return self._find_adjacent_position(positions, direction) is not None

    def _find_adjacent_position(self, positions: list[int], direction: int) -> int | None:
        if direction > 0:
            index = bisect_right(positions, self.position)
        else:
            index = bisect_left(positions, self.position) - 1
        return positions[index] if 0 <= index < len(positions) else None

    def _seek_to_position(self, position: int | None) -> None:
        if position is not None:
            self.seek_to_time(self._playback_times[position])

    def _update_streaming_blocks(self) -> None:
        self.streaming_blocks.clear()
        for index in self._seek_index.open_step_indexes[self.position]:
            step = self._seek_index.final_rows[index]
            assert isinstance(step, Step)
            if streaming_blocks := interpolate_streaming_blocks(step, self.get_current_time()):
                self.streaming_blocks[index] = streaming_blocks


def _coalesce_timestamp(previous_timestamp: float, timestamp: float) -> float:
    return timestamp or previous_timestamp
