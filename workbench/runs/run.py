"""An open run, which keeps its log, its derived state and its blob store consistent."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from msgspec.structs import replace

from workbench.runs.blob_store import BlobStore
from workbench.runs.event_source import EventSource, StreamingBlock
from workbench.runs.events import FORMAT, Event, RunCreated
from workbench.runs.log import LogReader, LogWriteError, LogWriter, decode_line, encode_line, get_log_path
from workbench.runs.rows import Row
from workbench.runs.state import RunMetrics, reduce_events
from workbench.runs.types import Change, Origin

EventT = TypeVar("EventT", bound=Event)


def generate_run_id() -> str:
    """Return a new run id. Every character is random, so a short prefix is usually unique."""
    return os.urandom(6).hex()


class Run(EventSource):
    """A saved run, open for reading and for recording events."""

    def __init__(self, run_id: str) -> None:
        """Load the run `run_id` without locking or writing its log.

        Raise WorkbenchError if the log cannot be read.
        """
        self.id = run_id
        self.path = get_log_path(run_id)
        self._reader = LogReader(self.path)
        self._writer: LogWriter | None = None
        self._writer_reference_count = 0
        super().__init__(self._reader.read_new_events(), BlobStore(run_id))
        self.state = reduce_events(self.events)

    @classmethod
    def create_empty(cls, workspace: Path | None, origin: Origin | None = None) -> "Run":
        """Create and open a run whose log contains only `RunCreated`."""
        created_event = RunCreated(
            FORMAT, str(workspace) if workspace else None, origin, seq=1, time=time.time()
        )
        return cls.from_lines(generate_run_id(), [encode_line(created_event)])

    @classmethod
    def from_lines(cls, run_id: str, lines: Iterable[bytes]) -> "Run":
        """Create and open a run whose log consists of `lines` from `encode_line`."""
        data = b"".join(lines)
        writer = LogWriter(get_log_path(run_id), create=True)
        try:
            writer.append(data)
        finally:
            writer.close()
            if not writer.size:
                get_log_path(run_id).unlink()
        return cls(run_id)

    @property
    def rows(self) -> Sequence[Row]:
        return self.state.rows

    @property
    def metrics(self) -> RunMetrics:
        return self.state.metrics

    @property
    def corrupt_line_count(self) -> int:
        """The number of log lines that could not be decoded, including a partial last line."""
        return self._reader.corrupt_line_count + self._reader.has_partial_line

    @property
    def is_writing(self) -> bool:
        """Whether this object holds the run's writer lock."""
        return self._writer is not None

    def get_current_time(self) -> float:
        return time.time()

    def load_new_events(self) -> None:
        """Apply the events that another process has appended to the log."""
        for event in self._reader.read_new_events():
            self._apply_event(event)

    @contextmanager
    def acquire_writer(self) -> Iterator[LogWriter]:
        """Hold the run's writer lock, first loading any new events. The lock is reference-counted.

        Raise RunInUseError if another writer holds the lock.
        """
        writer = self._writer = self._writer or LogWriter(self.path)
        self._writer_reference_count += 1
        try:
            if self._writer_reference_count == 1:
                self.load_new_events()
            yield writer
        finally:
            self._writer_reference_count -= 1
            if not self._writer_reference_count:
                self._writer = None
                writer.close()

    def record_event(self, event: EventT) -> EventT:
        """Append `event` to the log, apply it to the state and notify the listeners, in that order.

        Return the event as stored: with `seq` and `time` set, invalid Unicode replaced and secrets masked.
        Raise LogWriteError or RunInUseError if it cannot be written, and ValueError if it is invalid.
        """
        if self._writer is None:
            with self.acquire_writer():
                return self.record_event(event)
        seq = self.events[-1].seq + 1 if self.events else 1
        line = encode_line(replace(event, seq=seq, time=round(time.time(), 4)))
        # Applying the decoded line guarantees that the live state equals the state reduced from the file.
        if (stored_event := decode_line(line)) is None:
            raise ValueError(f"Not a valid event: {line[:200]!r}")
        self._writer.append(line)
        self._reader.offset = self._writer.size
        self._apply_event(stored_event)
        return cast(EventT, stored_event)

    def sync_to_disk(self, changes: Iterable[Change] = ()) -> None:
        """Block until the log and the `before` blobs of `changes` are durable, or raise LogWriteError.

        The log is synced only inside `acquire_writer`, where a worker thread may call this method.
        """
        try:
            self.blobs.sync_to_disk(change.before.digest for change in changes if change.before)
            if writer := self._writer:
                writer.sync_to_disk()
        except OSError as error:
            raise LogWriteError(error) from error

    def set_streaming_blocks(self, row_index: int, streaming_blocks: list[StreamingBlock]) -> None:
        """Display `streaming_blocks` on the unfinished row at `row_index` until an event updates that row."""
        self.streaming_blocks[row_index] = streaming_blocks
        self.notify_listeners((row_index,))

    def _apply_event(self, event: Event) -> None:
        self.events.append(event)
        changed_indexes = self.state.apply_event(event)
        for row_index in changed_indexes:
            self.streaming_blocks.pop(row_index, None)
        self.notify_listeners(changed_indexes)
