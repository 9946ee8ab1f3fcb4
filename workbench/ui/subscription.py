"""Connects a pane to one event source at a time, and batches bursts of events."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, QTimer

from workbench.runs.event_source import EventSource, RowListener
from workbench.runs.run import Run

# This many events within this interval are a burst: they arrive too fast to read, and rendering each one
# would take longer than the agent's steps do.
_BURST_EVENT_COUNT = 20
_BURST_WINDOW_SECONDS = 0.25


class EventSubscription:
    """Forwards the changed row indices of an event source to `listener`.

    The subscription ends when `owner` is destroyed, so that a run never calls into a deleted widget. During a
    burst of events, changes are batched and forwarded once per `_BURST_WINDOW_SECONDS`.
    """

    def __init__(self, owner: QObject, listener: RowListener) -> None:
        self._listener = listener
        self._event_source: EventSource | None = None
        self._remove_listener: Callable[[], None] | None = None
        self._pending_row_indexes: set[int] = set()
        self._flush_timer = QTimer(owner, singleShot=True, interval=round(_BURST_WINDOW_SECONDS * 1000))
        self._flush_timer.timeout.connect(lambda: self._notify_listener(()))
        owner.destroyed.connect(lambda: self._unsubscribe_from_source())

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Subscribe to `event_source`, or to nothing if it is None, and discard any batched changes."""
        self._unsubscribe_from_source()
        self._flush_timer.stop()
        self._event_source, self._pending_row_indexes = event_source, set()
        self._remove_listener = event_source.add_listener(self._handle_rows_changed) if event_source else None

    def _unsubscribe_from_source(self) -> None:
        if self._remove_listener:
            self._remove_listener()
        self._event_source = self._remove_listener = None

    def _handle_rows_changed(self, changed_row_indexes: Sequence[int]) -> None:
        if isinstance(self._event_source, Run) and _is_in_event_burst(self._event_source):
            self._pending_row_indexes.update(changed_row_indexes)
            if not self._flush_timer.isActive():
                self._flush_timer.start()
        else:
            self._notify_listener(changed_row_indexes)

    def _notify_listener(self, changed_row_indexes: Sequence[int]) -> None:
        if self._pending_row_indexes:
            changed_row_indexes = sorted(self._pending_row_indexes.union(changed_row_indexes))
            self._pending_row_indexes = set()
            self._flush_timer.stop()
        self._listener(changed_row_indexes)


def _is_in_event_burst(run: Run) -> bool:
    """Return whether `run` logged `_BURST_EVENT_COUNT` events in the last `_BURST_WINDOW_SECONDS`.

    Returns False unless its status is "working", so that a final event or approval request is not delayed.
    """
    if run.metrics.status != "working" or len(run.events) < _BURST_EVENT_COUNT:
        return False
    return 0 <= run.get_current_time() - (run.events[-_BURST_EVENT_COUNT].time or 0) < _BURST_WINDOW_SECONDS
