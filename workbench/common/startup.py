"""The start-up sequence, and the interpreter settings that make it fast.

`python -m benchmarks start rest` measures the steps below. `workbench.__main__` imports only the front end
that the arguments select.

The window starts in this order:

1. `suspend_garbage_collection`. Imports allocate many objects and produce little garbage.
2. `workbench.ui` imports Qt and calls `remove_pyside_import_hook`.
3. `ui.app` builds and paints the window from the modules that the first frame needs. The SDK, the agent,
   the Markdown parser, Pygments, the keyring and SQLite are not among them, so the code that uses those
   imports them inside a function.
4. After the first paint, `ui.preload` imports the rest in order of likely use and builds each pane once.
   `ui.tasks.preload_modules` imports `workbench.ui` modules on the main thread, one per event loop
   iteration, and all others on a worker thread. Code that may run earlier awaits the same function.
5. `resume_garbage_collection`.

A subcommand imports only its own handler (see `cli.dispatch`) and runs inside `reduce_garbage_collection`.

Any other import inside a function defers a library that is slow to load or specific to one platform.
"""

import builtins
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# At Python's default of 700, opening a long run spends a quarter of its time in the garbage collector.
_WINDOW_GC_THRESHOLD_ALLOCATIONS = 10_000
_COMMAND_GC_THRESHOLD_ALLOCATIONS = 100_000

# Hold this lock to import a library that uses pydantic. Its modules import each other, so two threads that
# import it concurrently can each see a partially initialised module and fail.
PYDANTIC_LOCK = threading.Lock()


def suspend_garbage_collection() -> None:
    """Disable automatic collection until `resume_garbage_collection`."""
    gc.disable()


def resume_garbage_collection() -> None:
    """Enable collection, excluding all existing objects: traversing every module would stall the window."""
    gc.freeze()
    gc.set_threshold(_WINDOW_GC_THRESHOLD_ALLOCATIONS)
    gc.enable()


@contextmanager
def reduce_garbage_collection() -> Iterator[None]:
    """Collect rarely during a subcommand, and exclude its objects from the collection at interpreter exit."""
    gc.set_threshold(_COMMAND_GC_THRESHOLD_ALLOCATIONS)
    try:
        yield
    finally:
        gc.freeze()


def remove_pyside_import_hook() -> None:
    """Restore the `__import__` that importing PySide6.QtCore replaces.

    To support `from __feature__ import`, the hook reads and retains the source of every module imported
    later. That costs time and memory, and occasionally fails on a partially initialised pydantic.
    """
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
