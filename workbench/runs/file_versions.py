"""Reading the state of a path as a `Version`, and pure functions of versions and changes."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobStore, compute_digest
from workbench.runs.types import Change, Version

MAX_FILE_BYTES = 100_000_000
SYMLINK_MODE = 0o777

# The umask can be read only by setting it, which is not safe once threads create files.
_UMASK = os.umask(0o077)
os.umask(_UMASK)
NEW_FILE_MODE = 0o666 & ~_UMASK
NEW_DIRECTORY_VERSION = Version(compute_digest(b""), 0, 0o777 & ~_UMASK, "folder")

if sys.platform == "win32":
    _READ_FLAGS = os.O_RDONLY | os.O_BINARY
else:  # the extra flags guard against a file that was just replaced by a FIFO or a symlink
    _READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW


def try_lstat(path: Path) -> os.stat_result | None:
    """Return the `lstat` result of `path`, or None if `path` does not exist."""
    try:
        return path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_regular_file(path: Path | str) -> bytes:
    """Return the content of the regular file `path`. On POSIX, raise OSError if it is a symlink.

    Raise WorkbenchError if the file exceeds MAX_FILE_BYTES or is not a regular file, because reading a device
    or FIFO might never finish.
    """
    descriptor = os.open(path, _READ_FLAGS)
    try:
        file_stat = os.fstat(descriptor)
        if not stat.S_ISREG(file_stat.st_mode):
            raise _create_special_file_error(path)
        if file_stat.st_size > MAX_FILE_BYTES:
            raise WorkbenchError(
                f"{path} has {file_stat.st_size:,} bytes, over the limit of {MAX_FILE_BYTES // 10**6} MB."
            )
        data = os.read(descriptor, file_stat.st_size + 1)
        if len(data) == file_stat.st_size:  # the common case, a third faster than using a file object
            return data
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return data + file.readall()
    finally:
        os.close(descriptor)


def read_version(path: Path) -> tuple[Version, bytes] | None:
    """Return the version of `path` and the bytes that its digest covers, or None if it does not exist.

    A symlink is not followed. Raise WorkbenchError for a special file or one that exceeds MAX_FILE_BYTES.
    """
    if (file_stat := try_lstat(path)) is None:
        return None
    mode = stat.S_IMODE(file_stat.st_mode)
    if stat.S_ISDIR(file_stat.st_mode):
        return replace(NEW_DIRECTORY_VERSION, mode=mode), b""
    if stat.S_ISLNK(file_stat.st_mode):
        target = os.fsencode(os.readlink(path))  # noqa: PTH115 (a Path would normalise the target)
        return Version(compute_digest(target), len(target), SYMLINK_MODE, "link"), target
    if not stat.S_ISREG(file_stat.st_mode):
        raise _create_special_file_error(path)
    data = read_regular_file(path)
    return Version(compute_digest(data), len(data), mode), data


def snapshot_path(path: Path, blobs: BlobStore) -> Version | None:
    """Return the version of `path` as `read_version` does, and store its content in `blobs`."""
    if (version_and_data := read_version(path)) is None:
        return None
    version, data = version_and_data
    blobs.put_bytes(data)
    return version


def store_file_version(data: bytes, blobs: BlobStore, mode_source: Version | None = None) -> Version:
    """Store `data` and return a file version with the mode of `mode_source`, or else NEW_FILE_MODE."""
    return Version(blobs.put_bytes(data), len(data), mode_source.mode if mode_source else NEW_FILE_MODE)


def has_same_content(a: Version | None, b: Version | None) -> bool:
    """Return whether `a` and `b` have the same kind and content, ignoring modes. None matches only None."""
    if a is None or b is None:
        return a is b
    return a.kind == b.kind and (a.kind == "folder" or a.digest == b.digest)


def is_directory_version(version: Version | None) -> bool:
    """Return whether `version` exists and is a directory."""
    return version is not None and version.kind == "folder"


def is_directory_change(change: Change) -> bool:
    """Return whether `change` only creates, removes or changes the mode of a directory."""
    return all(version is None or is_directory_version(version) for version in (change.before, change.after))


def invert_changes(changes: Iterable[Change]) -> list[Change]:
    """Return the changes that revert `changes`, in reverse order."""
    reversed_changes = list(changes)[::-1]
    moved_to = {change.moved_from: change.path for change in reversed_changes if change.moved_from}
    return [
        Change(
            change.path,
            change.after,
            change.before,
            moved_from=moved_to.get(change.path, "") if change.after is None else "",
            secret=change.secret,
        )
        for change in reversed_changes
    ]


def _create_special_file_error(path: Path | str) -> WorkbenchError:
    return WorkbenchError(
        f"{path} is not a regular file. Devices, pipes and sockets are not read or changed."
    )
