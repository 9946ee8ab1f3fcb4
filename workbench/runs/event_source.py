"""The observable interface that live runs and replays implement, so that the same views display both."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from workbench.runs.blob_store import BlobStore
from workbench.runs.events import Event
from workbench.runs.rows import Row
from workbench.runs.state import RunMetrics

RowListener = Callable[[Sequence[int]], None]


class StreamingBlock:
    """A content block that is still streaming, or a running command's output. It is never stored."""

    def __init__(self, kind: str, name: str = "", text: str = "") -> None:
        self.kind = kind  # a block type such as "text", "thinking" or "tool_use"; or "output"
        self.name = name  # for a call, the tool name; `text` is then the partial JSON of its arguments
        self._parts = [text]

    def append_text(self, text: str) -> None:
        """Append `text`, a streamed delta, to the block."""
        self._parts.append(text)

    @property
    def text(self) -> str:
        """The text received so far."""
        # The parts are joined on demand, because concatenating on every delta takes quadratic time.
        if len(self._parts) > 1:
            self._parts = ["".join(self._parts)]
        return self._parts[0]


class EventSource(ABC):
    """The events, rows and metrics of a run, with notification of row changes."""

    def __init__(self, events: list[Event], blobs: BlobStore) -> None:
        self.events = events  # the complete log, even if a replay displays only a prefix of it
        self.blobs = blobs
        self.streaming_blocks: dict[int, list[StreamingBlock]] = {}  # by the index of an unfinished row
        self._listeners: list[RowListener] = []

    @property
    @abstractmethod
    def rows(self) -> Sequence[Row]:
        """The rows, ordered by their first event. The sequence shrinks when a replay seeks backwards."""

    @property
    @abstractmethod
    def metrics(self) -> RunMetrics:
        """The status and usage that correspond to `rows`."""

    @abstractmethod
    def get_current_time(self) -> float:
        """Return the time, in Unix seconds, up to which unfinished rows extend."""

    def is_replay_of(self, other: "EventSource | None") -> bool:
        """Return whether this source replays `other`.

        If so, each row has the same index in both, and a view can retain its per-row state.
        """
        return False

    def add_listener(self, listener: RowListener) -> Callable[[], None]:
        """Register `listener` and return a function that removes it.

        `listener` is called after each change with the indices of the added and updated rows. That includes
        every streamed delta, so a view should only record the indices and repaint later.
        """
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def notify_listeners(self, changed_indexes: Sequence[int]) -> None:
        """Call each listener with `changed_indexes`, reporting its exceptions to `sys.excepthook`."""
        for listener in tuple(self._listeners):
            try:
                listener(changed_indexes)
            except Exception as error:  # a failing listener must not affect the run or its log
                sys.excepthook(type(error), error, error.__traceback__)
