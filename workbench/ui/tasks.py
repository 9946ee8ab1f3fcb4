"""Background asyncio tasks of the window, and the reporting of their errors."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from importlib import import_module
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from workbench.common.errors import WorkbenchError
from workbench.security.masking import mask_text

T = TypeVar("T")

YIELD_INTERVAL_SECONDS = 0.005  # long enough for the event loop to handle input and paint events

logger = logging.getLogger("workbench")
_running_tasks: set[asyncio.Task[Any]] = set()  # The event loop keeps only weak references to tasks.


class _ErrorSignals(QObject):
    error_reported = Signal(str, str)  # the message, and the traceback if the error was unexpected


error_signals = _ErrorSignals()


def spawn_task(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Run `coroutine` in a background task, and pass any exception that it raises to `report_error`."""
    task = asyncio.get_running_loop().create_task(coroutine)
    _running_tasks.add(task)
    task.add_done_callback(_handle_task_done)
    return task


class CoalescingTask:
    """A callable that schedules `callback` in the background, with at most one invocation running.

    Calls made while `callback` is running are coalesced into one further invocation.
    """

    def __init__(self, callback: Callable[[], Awaitable[None]]) -> None:
        self._callback = callback
        self._is_invocation_pending = False
        self._task: asyncio.Task[None] | None = None

    def __call__(self) -> None:
        self._is_invocation_pending = True
        if self._task is None or self._task.done():
            self._task = spawn_task(self._run_while_pending())

    async def wait_until_idle(self) -> None:
        """Wait until no invocation is running or pending. Does not raise the callback's exceptions."""
        if self._task:
            await asyncio.wait([self._task])

    async def _run_while_pending(self) -> None:
        while self._is_invocation_pending:
            self._is_invocation_pending = False
            await self._callback()


class LatestTaskRunner:
    """Runs only the most recently started task, so that a stale result is never displayed.

    The task is cancelled when `owner` is destroyed.
    """

    def __init__(self, owner: QObject) -> None:
        self._task: asyncio.Task[None] | None = None
        owner.destroyed.connect(lambda: self.cancel_task())

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Cancel the current task, and run `coroutine` in a new one."""
        self.cancel_task()
        self._task = spawn_task(coroutine)

    def cancel_task(self) -> None:
        """Cancel the current task, if there is one."""
        if self._task:
            self._task.cancel()
        self._task = None


async def preload_modules(*module_names: str) -> None:
    """Import `module_names` without stalling the window.

    `workbench.ui` modules are imported on the UI thread, yielding to the event loop before each, and all
    others in a worker thread. On Python 3.11, PySide reads its class table without a lock and crashes if
    another thread adds a class.
    """
    for module_name in module_names:
        if not module_name.startswith("workbench.ui."):
            await asyncio.to_thread(import_module, module_name)
        elif module_name not in sys.modules:
            await asyncio.sleep(YIELD_INTERVAL_SECONDS)
            import_module(module_name)


async def cancel_all_tasks() -> None:
    """Cancel every task from `spawn_task` except the calling one, and wait for them to finish."""
    while other_tasks := _running_tasks - {asyncio.current_task()}:
        for task in other_tasks:
            task.cancel()
        await asyncio.wait(other_tasks)


def report_error(error: BaseException) -> None:
    """Display `error` in a banner, with secrets masked. Thread-safe.

    If `error` is not a WorkbenchError or OSError, its traceback is also logged.
    """
    if isinstance(error, WorkbenchError | OSError):
        error_signals.error_reported.emit(mask_text(str(error)), "")
        return
    traceback_text = mask_text("".join(traceback.format_exception(error)))
    logger.error("%s", traceback_text)
    message = mask_text(f"Unexpected error: {type(error).__name__}: {error}")
    error_signals.error_reported.emit(message, traceback_text)


def _handle_task_done(task: asyncio.Task[Any]) -> None:
    _running_tasks.discard(task)
    if not task.cancelled() and (error := task.exception()):
        report_error(error)
