"""The temporary files that hold new contents and backups while changes are applied.

They are created near their targets, and are complete and synced before any target is modified. A manifest in
the data directory lists their directories, so that they can be removed after a crash.
"""

import itertools
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import fsync_on_exit, rename_with_retry
from workbench.common.parallel_io import run_in_parallel
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import is_directory_version
from workbench.runs.types import Change
from workbench.security.masking import unmask_bytes
from workbench.workspace.preflight import ResolvedEdit


class MaskedSecretWriteError(WorkbenchError):
    """A change would write a secret's mask to a file that did not contain one."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"The change would write the placeholder for a hidden key into {path}. "
            "Use edit_file on the text around the key, and leave the key itself unchanged."
        )


class HardLinkRecord(NamedTuple):
    """Crash recovery data for one hard link of a file whose links are replaced one at a time."""

    path: str
    backup_path: str
    last_temp_path: str  # the temporary file with the new content, until it is renamed to the last link
    mtime_ns: int  # the modification time of `last_temp_path`


class TempFileSet:
    """The temporary paths of one apply operation. Use `create_temp_file_set` to create one."""

    def __init__(self, manifest_path: Path) -> None:
        self._manifest_path = manifest_path
        self._counter = itertools.count()
        self._paths: list[Path] = []

    def allocate_path(self, parent: Path) -> Path:
        """Return a unique temporary path in the directory `parent`, without creating a file."""
        path = parent / f".workbench-{self._manifest_path.stem}-{next(self._counter)}.tmp"
        self._paths.append(path)
        return path

    def record_hard_links(self, records: list[HardLinkRecord]) -> None:
        """Save `records`, so that `remove_stale_temp_files` can restore the hard links after a crash."""
        if records:
            self._manifest_path.with_suffix(".links").write_text(json.dumps(records))

    def clear(self) -> None:
        """Delete the files that still exist at the allocated paths."""
        run_in_parallel(_remove_file, self._paths)


@contextmanager
def create_temp_file_set(directories: Iterable[Path]) -> Iterator[TempFileSet]:
    """Yield a `TempFileSet` for paths in `directories`, and delete its files on exit.

    `directories` are first written to a manifest, whose lock marks the set as in use for
    `remove_stale_temp_files`.
    """
    from filelock import FileLock

    remove_stale_temp_files()
    manifest_path = ensure_data_directory("staging") / f"{os.urandom(6).hex()}.folders"
    temp_files = TempFileSet(manifest_path)
    try:
        with FileLock(manifest_path.with_suffix(".lock")):
            manifest_path.write_bytes(b"\0".join(map(os.fsencode, directories)))
            try:
                yield temp_files
            finally:
                temp_files.clear()
    finally:
        _remove_manifest(manifest_path)


def remove_stale_temp_files() -> None:
    """Remove the temporary files of any process that was killed while it applied changes."""
    from filelock import FileLock

    manifest_paths = {path.with_suffix(".folders") for path in ensure_data_directory("staging").iterdir()}
    for manifest_path in manifest_paths:
        with suppress(OSError):  # includes filelock.Timeout, which means that the set is in use
            with FileLock(manifest_path.with_suffix(".lock"), timeout=0), suppress(FileNotFoundError):
                _restore_hard_links(manifest_path)
                for directory in manifest_path.read_bytes().split(b"\0"):
                    for path in Path(os.fsdecode(directory)).glob(f".workbench-{manifest_path.stem}-*.tmp"):
                        _remove_file(path)
            _remove_manifest(manifest_path)


def write_temp_files(
    edits: list[ResolvedEdit], temp_files: TempFileSet, blobs: BlobStore, *, is_restore: bool
) -> dict[Path, Path]:
    """Write and sync the new files and symlinks of `edits`, and return their temporary paths by target.

    Unless `is_restore` is true, raise MaskedSecretWriteError if new content introduces a secret's mask.
    """
    write_edits = [
        edit for edit in edits if edit.change.after and not is_directory_version(edit.change.after)
    ]
    temp_paths = {edit.path: temp_files.allocate_path(edit.stable_ancestor) for edit in write_edits}
    edit_by_path = {edit.change.path: edit for edit in edits}
    existing_digests = {edit.change.before.digest for edit in edits if edit.change.before}
    edits_by_file: defaultdict[object, list[ResolvedEdit]] = defaultdict(list)
    for edit in write_edits:
        if not _try_link_moved_file(edit, edit_by_path.get(edit.change.moved_from), temp_paths[edit.path]):
            edits_by_file[edit.shared_inode or edit.path, edit.change.after].append(edit)
    mode_by_temp_path: dict[Path, int] = {}
    for first_edit, *linked_edits in edits_by_file.values():
        after, temp_path = first_edit.change.after, temp_paths[first_edit.path]
        assert after
        data = blobs.get_bytes(after.digest)
        if not is_restore and after.digest not in existing_digests:
            _reject_masked_secrets(first_edit.change, data, blobs)
        if after.kind == "link":
            temp_path.symlink_to(os.fsdecode(data))
        else:
            _write_temp_file(first_edit, data, temp_path)
            mode_by_temp_path[temp_path] = after.mode
        for linked_edit in linked_edits:
            temp_paths[linked_edit.path].hardlink_to(temp_path)
    # Files are synced only after all are written, because interleaving writes and syncs is several times
    # slower.
    run_in_parallel(
        lambda temp_path: _finalize_temp_file(temp_path, mode_by_temp_path[temp_path]), mode_by_temp_path
    )
    return temp_paths


def _restore_hard_links(manifest_path: Path) -> None:
    """Roll back the partially replaced hard links recorded for `manifest_path`, unless modified since."""
    # The file is missing or incomplete if there are no hard links or the crash preceded every rename.
    with suppress(OSError, ValueError):
        raw_records = json.loads(manifest_path.with_suffix(".links").read_text())
        for record in itertools.starmap(HardLinkRecord, raw_records):
            with suppress(OSError):
                path = Path(record.path)
                if path.samefile(record.last_temp_path) and path.lstat().st_mtime_ns == record.mtime_ns:
                    rename_with_retry(Path(record.backup_path), path)


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32" and not os.access(path, os.W_OK):  # a read-only file cannot be deleted
            path.chmod(0o600)
        path.unlink()


def _remove_manifest(manifest_path: Path) -> None:
    _remove_file(manifest_path.with_suffix(".links"))
    _remove_file(manifest_path)
    _remove_file(manifest_path.with_suffix(".lock"))


def _try_link_moved_file(edit: ResolvedEdit, source_edit: ResolvedEdit | None, temp_path: Path) -> bool:
    """If `edit` moves a file unmodified, hard-link the file to `temp_path`. Return whether it was linked.

    This preserves its timestamps, owner and other hard links.
    """
    version = edit.change.after
    if not (source_edit and version and version.kind == "file" and source_edit.change.before == version):
        return False
    try:
        temp_path.hardlink_to(source_edit.path)
    except OSError:  # a different file system, or one without hard links
        return False
    return True


def _reject_masked_secrets(change: Change, data: bytes, blobs: BlobStore) -> None:
    if unmask_bytes(data) != data:
        previous_data = blobs.get_bytes(change.before.digest) if change.before else b""
        if unmask_bytes(previous_data) == previous_data:
            raise MaskedSecretWriteError(change.path)


def _write_temp_file(edit: ResolvedEdit, data: bytes, temp_path: Path) -> None:
    with open(temp_path, "xb", opener=partial(os.open, mode=0o600)) as file:
        if edit.file_stat and edit.is_rewrite:
            _copy_file_metadata(edit.path, edit.file_stat, temp_path)
        file.write(data)


def _finalize_temp_file(temp_path: Path, mode: int) -> None:
    """Set `mode` on `temp_path` and sync it. The file is opened first, because `mode` may forbid that."""
    with fsync_on_exit(temp_path), suppress(PermissionError):  # a file system without modes, such as FAT
        temp_path.chmod(mode)


def _copy_file_metadata(original_path: Path, file_stat: os.stat_result, temp_path: Path) -> None:
    """Copy the owner, group and extended attributes of `original_path` to `temp_path`, where permitted."""
    if sys.platform != "win32":
        for user_id, group_id in ((-1, file_stat.st_gid), (file_stat.st_uid, -1)):
            with suppress(OSError):
                os.chown(temp_path, user_id, group_id)
    if sys.platform == "linux":
        with suppress(OSError):
            for attribute_name in os.listxattr(original_path):
                os.setxattr(temp_path, attribute_name, os.getxattr(original_path, attribute_name))
