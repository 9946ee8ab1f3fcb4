"""A cache of the Python tool files that this process has loaded."""

import asyncio
import time
from pathlib import Path
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.common.startup import PYDANTIC_LOCK
from workbench.common.threads import run_in_daemon_thread
from workbench.security.protected_paths import register_protected_path
from workbench.tools.base import Tool


class ToolFileCache:
    """Executes each tool file once in a daemon thread, and again only if it changed or failed to load."""

    def __init__(self) -> None:
        self._entries: dict[Path, _CacheEntry] = {}

    async def get_tools(self, path: Path, timeout_seconds: float | None = None) -> list[Tool[Any]]:
        """Return the tools defined in `path`, and register the file as a protected path.

        Raises WorkbenchError if loading fails, or is unfinished `timeout_seconds` after it began, in which
        case it continues in the background. If `timeout_seconds` is None, there is no timeout.
        """
        path = path.expanduser().resolve()
        register_protected_path(path)
        entry = self._entries.get(path)
        if entry is None or entry.has_failed or entry.file_signature != _get_file_signature(path):
            entry = self._entries[path] = _CacheEntry(path)
        remaining_seconds = (
            None if timeout_seconds is None else entry.start_time + timeout_seconds - time.monotonic()
        )
        if not entry.future.done():
            await asyncio.wait([entry.future], timeout=remaining_seconds)
        if not entry.future.done():
            raise WorkbenchError(f"{path} is still loading.")
        if isinstance(result := entry.future.result(), WorkbenchError):
            raise result
        return result


class _CacheEntry:
    def __init__(self, path: Path) -> None:
        self.file_signature = _get_file_signature(path)
        self.start_time = time.monotonic()
        self.future = run_in_daemon_thread(_try_load_tools, path)

    @property
    def has_failed(self) -> bool:
        return self.future.done() and isinstance(self.future.result(), WorkbenchError)


def _get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the inode, size and modification time of `path`, or an empty tuple if `stat` fails."""
    try:
        stat_result = path.stat()
    except OSError:
        return ()
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns


def _try_load_tools(path: Path) -> list[Tool[Any]] | WorkbenchError:
    with PYDANTIC_LOCK:
        from workbench.tools.python.loader import load_tools

    try:
        return load_tools(path)
    except WorkbenchError as error:
        return error
