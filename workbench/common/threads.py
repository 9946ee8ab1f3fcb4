"""Daemon threads for work that may hang, so that it cannot block the UI, cancellation or process exit."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def start_daemon_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Call `function` in a new daemon thread with a copy of the current context, and return its future.

    A thread pool is unsuitable: it could queue the call, and Python joins a pool's threads at exit.
    """

    def run_function() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    future: Future[T] = Future()
    # A running future cannot be cancelled, so setting its result succeeds even if the caller stopped waiting.
    future.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=(run_function,), daemon=True).start()
    return future


def run_in_daemon_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    """Call `function` in a new daemon thread, and return an awaitable for its result.

    Cancelling the awaitable does not stop the call; its result is discarded.
    """
    return asyncio.wrap_future(start_daemon_thread(function, *args, **kwargs))


def bind_to_running_loop(callback: Callable[[T], object]) -> Callable[[T], object]:
    """Return a thread-safe wrapper that schedules `callback` on the currently running event loop."""
    loop = asyncio.get_running_loop()
    return lambda value: loop.call_soon_threadsafe(callback, value)


class BackgroundEventLoop:
    """An event loop in a dedicated daemon thread, which runs from first use until the process exits."""

    def run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Schedule `coroutine` on the background loop, and return an awaitable for its result.

        Cancelling the awaitable cancels the coroutine, without waiting for it to finish.
        """
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_DaemonThreadExecutor())
        start_daemon_thread(_run_event_loop, loop)
        return loop


class _DaemonThreadExecutor(ThreadPoolExecutor):
    """Runs each call in a daemon thread. asyncio requires a default executor to be a ThreadPoolExecutor."""

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return start_daemon_thread(function, *args, **kwargs)


def _run_event_loop(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio propagates these from any task that raises them, which would stop the loop.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
