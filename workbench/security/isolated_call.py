"""Running a function in a separate process.

Document parsers and SQLite process untrusted input. In a separate process, a crash or runaway computation
cannot affect the application, cancellation is immediate, and the window neither stalls nor retains those
libraries in memory.
"""

import asyncio
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar, cast

from workbench.common.errors import WorkbenchError
from workbench.common.processes import CREATION_FLAGS, build_supervised_command
from workbench.security import isolated_worker
from workbench.security.environment import build_child_environment

T = TypeVar("T")
# The pool is small because each worker may use a lot of memory. It is separate from the default executor so
# that workers cannot delay log syncs.
_executor = ThreadPoolExecutor(4, "isolation")


def run_in_subprocess(
    function: Callable[[], T], timeout_seconds: float, cancellation: Future[None] | None = None
) -> T:
    """Call `function` in a worker process, block until it finishes, and return its result.

    `function` and its result must be picklable. Completing or cancelling `cancellation` terminates the
    worker. Raise WorkbenchError if `function` raises, if `timeout_seconds` elapses, or if the worker crashes
    or is terminated.
    """
    with subprocess.Popen(
        build_supervised_command([sys.executable, *isolated_worker.PYTHON_ARGUMENTS]),
        env=build_child_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=CREATION_FLAGS,
    ) as process:
        if cancellation:
            cancellation.add_done_callback(lambda _: process.terminate())
        try:
            pickled_result, _ = process.communicate(pickle.dumps(function), timeout_seconds)
        except subprocess.TimeoutExpired:
            raise WorkbenchError(
                f"The worker process exceeded the time limit of {timeout_seconds:g} s."
            ) from None
        finally:
            process.terminate()
    if process.returncode:
        raise WorkbenchError(
            f"The worker process exited with code {process.returncode} "
            f"(memory limit: {isolated_worker.MAX_MEMORY_BYTES // 10**9} GB)."
        )
    if isinstance(result := pickle.loads(pickled_result), WorkbenchError):
        raise result
    return cast(T, result)


async def run_in_subprocess_async(function: Callable[[], T], timeout_seconds: float) -> T:
    """Await `run_in_subprocess` on a thread pool. Cancelling the caller terminates the worker process."""
    cancellation: Future[None] = Future()
    try:
        return await asyncio.wrap_future(
            _executor.submit(run_in_subprocess, function, timeout_seconds, cancellation)
        )
    finally:
        cancellation.cancel()
