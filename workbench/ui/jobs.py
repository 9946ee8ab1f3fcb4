"""Runs slow work for views without stalling the window: in time slices, or in a worker thread."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

T = TypeVar("T")

TIME_SLICE_SECONDS = 0.008


class IncrementalJob(QObject):
    """Runs an iterator on the UI thread in time slices, returning to the event loop between them."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._steps: Iterator[None] = iter(())
        self._timer = QTimer(self, singleShot=True, interval=1)
        self._timer.timeout.connect(self._run_time_slice)

    @property
    def is_running(self) -> bool:
        return self._timer.isActive()

    def start(self, steps: Iterator[None]) -> None:
        """Run `steps`, replacing any unfinished job. The first time slice runs before this returns."""
        self.cancel()
        self._steps = steps
        self._run_time_slice()

    def cancel(self) -> None:
        """Stop the job without running its remaining steps."""
        self._timer.stop()

    def _run_time_slice(self) -> None:
        deadline = time.perf_counter() + TIME_SLICE_SECONDS
        for _ in self._steps:
            if time.perf_counter() > deadline:
                self._timer.start()
                return


class BackgroundWorker(QObject):
    """Runs one job at a time in a thread. It has no queue, so no stale jobs accumulate during scrolling."""

    job_finished = Signal()  # Callers should now resubmit any work that they still need.
    _future_completed = Signal()

    def __init__(self, thread_name: str) -> None:
        super().__init__()
        self._executor = ThreadPoolExecutor(1, thread_name)
        self._future: Future[Any] | None = None
        # With a direct connection, a fast job could be reported before `submit_if_idle` returns its future.
        self._future_completed.connect(self.job_finished, Qt.ConnectionType.QueuedConnection)

    def submit_if_idle(self, function: Callable[[], T]) -> Future[T] | None:
        """Run `function` in the worker thread and return its future, or return None if a job is running."""
        if self._future and not self._future.done():
            return None
        self._future = future = self._executor.submit(function)
        future.add_done_callback(lambda _: self._future_completed.emit())
        return future
