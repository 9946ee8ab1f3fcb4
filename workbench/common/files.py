"""JSON reading, atomic writes and fsync helpers for the application's small files."""

import json
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from workbench.common.errors import WorkbenchError

MAX_JSON_BYTES = 5_000_000
# Windows cannot rename an open file, and virus scanners, indexers and other instances open files briefly.
RENAME_RETRY_DELAYS_SECONDS: tuple[float, ...] = (
    (0.01, 0.05, 0.1, 0.3, 0.5) if sys.platform == "win32" else ()
)


def read_json(path: Path) -> Any:
    """Read and parse the JSON file at `path`.

    Raise WorkbenchError if it is not a regular file, exceeds MAX_JSON_BYTES or is not valid JSON, and
    OSError if it cannot be read.
    """
    if not stat.S_ISREG((file_stat := path.stat()).st_mode) or file_stat.st_size > MAX_JSON_BYTES:
        raise WorkbenchError(f"{path} is not a regular file of at most {MAX_JSON_BYTES // 10**6} MB.")
    return parse_json(path.read_bytes(), str(path))


def parse_json(content: bytes, origin: str) -> Any:
    """Parse `content`, or raise a WorkbenchError that names `origin` as the source.

    Given bytes, `json` detects a BOM and UTF-16, so the encoding that an editor chose does not matter.
    """
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise WorkbenchError(f"{origin} is not valid JSON: {error}") from error


def write_file_atomically(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Replace `path` with `data`, so that readers see either the old or the new content in full.

    Only the owner can read the new file. If `sync` is true, `data` is flushed to disk before the rename.
    """
    descriptor, raw_temp_path = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    temp_path = Path(raw_temp_path)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(descriptor)
        rename_with_retry(temp_path, path)
    except BaseException:
        temp_path.unlink(missing_ok=True)
        raise


def rename_with_retry(source: Path, target: Path) -> None:
    """Rename `source` to `target`, overwriting it. On Windows, block and retry after a PermissionError."""
    for delay_seconds in RENAME_RETRY_DELAYS_SECONDS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(delay_seconds)
    source.replace(target)


@contextmanager
def fsync_on_exit(path: Path) -> Iterator[None]:
    """Open `path` on entry, and flush it to disk if the block exits without an exception."""
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def fsync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk.

    Errors are ignored, because Windows and some network file systems do not support this.
    """
    with suppress(OSError), fsync_on_exit(directory):
        pass
