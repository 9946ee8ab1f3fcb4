"""Atomic application of changes: exactly the approved bytes are written, to all paths or to none.

All new content is first written and synced to temporary files. The commit then only renames files, and each
rename has a rollback that needs no free space. File systems cannot rename several files atomically, so
`resume_interrupted_apply` completes a commit that a crash interrupted.
"""

import os
import shutil
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.files import fsync_directory, rename_with_retry
from workbench.common.parallel_io import run_in_parallel
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import has_same_content, is_directory_version, read_version, try_lstat
from workbench.runs.types import Change, Version
from workbench.workspace.paths import Workspace, is_utf8_encodable
from workbench.workspace.preflight import PreflightCheck, ResolvedEdit
from workbench.workspace.temp_files import HardLinkRecord, TempFileSet, create_temp_file_set, write_temp_files

MAX_LISTED_PATHS = 20
# Runs can use the same directories, so one must not write between another's preflight check and commit.
_apply_lock = threading.Lock()


class FileConflictError(WorkbenchError):
    """The files at `paths` no longer have the versions that a set of changes expects."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"Nothing was written, because of later changes to {format_path_list(paths)}.")
        self.paths = paths


def format_path_list(paths: list[str]) -> str:
    """Join the first MAX_LISTED_PATHS of `paths` with commas, followed by a count of any others."""
    omitted_count = len(paths) - MAX_LISTED_PATHS
    return ", ".join(paths[:MAX_LISTED_PATHS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def find_conflicts(workspace: Workspace, changes: Sequence[Change]) -> list[str]:
    """Return the paths whose state on disk prevents applying `changes`. Nothing is written."""
    workspace.require_root()
    return PreflightCheck(workspace, changes).conflicts


def apply_changes(
    workspace: Workspace, changes: Sequence[Change], blobs: BlobStore, *, is_restore: bool = False
) -> list[Change]:
    """Apply `changes` atomically, blocking until they are durable, and return the applied changes.

    The result includes parent directories that had to be created, and omits directories that were not removed
    because they are not empty. `is_restore` means that the files had these contents before, so masked secrets
    in them are allowed.

    Raise FileConflictError if a path has changed, or WorkbenchError for any other failure.
    """
    workspace.require_root()
    if invalid_path := next((change.path for change in changes if not is_utf8_encodable(change.path)), None):
        raise WorkbenchError(f"Nothing was changed, because the name {invalid_path!a} is not UTF-8.")
    try:
        with _apply_lock:
            preflight = PreflightCheck(workspace, changes)
            if preflight.conflicts:
                raise FileConflictError(preflight.conflicts)
            edits = preflight.edits
            _apply_edits(edits, blobs, is_restore)
    except OSError as error:
        raise _create_write_error(workspace, error) from error
    index_by_path = {change.path: index for index, change in enumerate(changes)}
    return sorted((edit.change for edit in edits), key=lambda change: index_by_path.get(change.path, -1))


def resume_interrupted_apply(
    workspace: Workspace, approved_changes: list[Change], blobs: BlobStore, *, is_restore: bool = False
) -> tuple[set[str], list[Change]]:
    """Complete an `apply_changes` call that was interrupted by a crash.

    If only some of `approved_changes` are on disk, apply the rest, unless one of their files has changed
    since. Return the paths that are now in their approved state, and the changes that created parent
    directories for them.
    """
    current_versions: dict[str, Version | None] = {}
    for change in approved_changes:
        with suppress(WorkbenchError, OSError):
            version_and_data = read_version(workspace.to_absolute_path(change.path))
            current_versions[change.path] = version_and_data[0] if version_and_data else None
    applied_paths = {
        change.path
        for change in approved_changes
        if change.path in current_versions and _is_change_applied(change, current_versions[change.path])
    }
    remaining_changes = [
        _adjust_interrupted_change(change, current_versions.get(change.path))
        for change in approved_changes
        if change.path not in applied_paths
    ]
    if applied_paths and remaining_changes:
        with suppress(WorkbenchError):
            applied_changes = apply_changes(workspace, remaining_changes, blobs, is_restore=is_restore)
            extra_changes = {change.path: change for change in applied_changes}
            applied_paths |= {
                change.path for change in remaining_changes if extra_changes.pop(change.path, None)
            }
            return applied_paths, list(extra_changes.values())
    return applied_paths, []


def _apply_edits(edits: list[ResolvedEdit], blobs: BlobStore, is_restore: bool) -> None:
    if any(is_directory_version(edit.change.after) for edit in edits):
        blobs.put_bytes(b"")  # a directory's digest is that of the empty blob
    with (
        _make_directories_writable(edits),
        create_temp_file_set({edit.stable_ancestor for edit in edits}) as temp_files,
    ):
        temp_paths = write_temp_files(edits, temp_files, blobs, is_restore=is_restore)
        if conflicting_paths := [edit.change.path for edit in edits if _is_path_modified_concurrently(edit)]:
            raise FileConflictError(conflicting_paths)
        _commit_edits(edits, temp_paths, temp_files)
    run_in_parallel(fsync_directory, {edit.path.parent for edit in edits})


@contextmanager
def _make_directories_writable(edits: list[ResolvedEdit]) -> Iterator[None]:
    """Make the directories in `edits` writable, and set their final modes only after the `with` block."""
    with ExitStack() as rollback:
        for edit in edits:
            if (before := edit.change.before) and is_directory_version(before):
                _set_directory_mode(edit.path, before.mode | stat.S_IRWXU)
                rollback.callback(_set_directory_mode, edit.path, before.mode)
        yield
        rollback.pop_all()
    for edit in reversed(edits):
        if (after := edit.change.after) and is_directory_version(after):
            _set_directory_mode(edit.path, after.mode)


def _create_write_error(workspace: Workspace, error: OSError) -> WorkbenchError:
    path = Path(os.fsdecode(error.filename2 or error.filename or workspace.root))
    reported_path = path.parent if path.name.startswith(".workbench-") else path
    return WorkbenchError(
        f"Nothing was changed, because {reported_path} could not be written: {error.strerror or error}."
    )


def _is_path_modified_concurrently(edit: ResolvedEdit) -> bool:
    """Return whether `edit.path` changed since the preflight check.

    Writing many temporary files takes long enough for an editor to save one of the targets.
    """
    previous_stat = edit.file_stat
    if previous_stat is None:
        return edit.path.parent == edit.stable_ancestor and try_lstat(edit.path) is not None
    if stat.S_ISDIR(previous_stat.st_mode):
        return False
    current_stat = try_lstat(edit.path)
    return current_stat is None or _get_file_signature(current_stat) != _get_file_signature(previous_stat)


def _get_file_signature(file_stat: os.stat_result) -> tuple[int, int, int]:
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns


def _commit_edits(edits: list[ResolvedEdit], temp_paths: dict[Path, Path], temp_files: TempFileSet) -> None:
    backup_paths = {
        edit.path: _create_backup(edit, temp_files)
        for edit in edits
        if edit.path in temp_paths and edit.change.before and not is_directory_version(edit.change.before)
    }
    temp_files.record_hard_links(_build_hard_link_records(edits, temp_paths, backup_paths))
    blocking_removals, deferred_removals = _partition_removals(
        [edit for edit in edits if edit.path not in backup_paths]
    )
    with ExitStack() as rollback:
        for edit in blocking_removals:
            _remove_path(edit, temp_files, rollback)
        for edit in edits:
            if edit.path in temp_paths:
                _commit_temp_file(edit, temp_paths[edit.path], backup_paths.get(edit.path), rollback)
            elif is_directory_version(edit.change.after) and not is_directory_version(edit.change.before):
                edit.path.mkdir()
                rollback.callback(edit.path.rmdir)
        # These removals come last, so that a moved file exists in at least one location after a crash.
        for edit in deferred_removals:
            _remove_path(edit, temp_files, rollback)
        rollback.pop_all()


def _build_hard_link_records(
    edits: list[ResolvedEdit], temp_paths: dict[Path, Path], backup_paths: dict[Path, Path]
) -> list[HardLinkRecord]:
    linked_edits = [edit for edit in edits if edit.shared_inode]
    last_temp_paths = {(edit.shared_inode, edit.change.after): temp_paths[edit.path] for edit in linked_edits}
    temp_path_by_target = {
        edit.path: last_temp_paths[edit.shared_inode, edit.change.after] for edit in linked_edits
    }
    return [
        HardLinkRecord(str(path), str(backup_paths[path]), str(temp_path), temp_path.stat().st_mtime_ns)
        for path, temp_path in temp_path_by_target.items()
    ]


def _commit_temp_file(
    edit: ResolvedEdit, temp_path: Path, backup_path: Path | None, rollback: ExitStack
) -> None:
    # On a case-insensitive file system, two new paths can refer to the same file.
    if backup_path is None and try_lstat(edit.path):
        raise FileConflictError([edit.change.path])
    rename_with_retry(temp_path, edit.path)
    rollback.callback(partial(rename_with_retry, backup_path, edit.path) if backup_path else edit.path.unlink)


def _partition_removals(edits: list[ResolvedEdit]) -> tuple[list[ResolvedEdit], list[ResolvedEdit]]:
    """Split the removals in `edits` into those at or below a path that is to be created, and the rest.

    In both lists, children precede their parents.
    """
    target_paths = {
        edit.change.path for edit in edits if edit.change.after and not _is_retained_directory(edit)
    }
    blocking_removals: list[ResolvedEdit] = []
    deferred_removals: list[ResolvedEdit] = []
    for edit in reversed(edits):
        if edit.change.before and not _is_retained_directory(edit):
            path_prefixes = accumulate(edit.change.path.split("/"), "{}/{}".format)
            (deferred_removals if target_paths.isdisjoint(path_prefixes) else blocking_removals).append(edit)
    return blocking_removals, deferred_removals


def _is_retained_directory(edit: ResolvedEdit) -> bool:
    return is_directory_version(edit.change.before) and is_directory_version(edit.change.after)


def _create_backup(edit: ResolvedEdit, temp_files: TempFileSet) -> Path:
    backup_path = temp_files.allocate_path(edit.stable_ancestor)
    try:
        os.link(edit.path, backup_path, follow_symlinks=False)
    except (OSError, NotImplementedError):  # hard links are not supported
        shutil.copy2(edit.path, backup_path, follow_symlinks=False)
    return backup_path


def _remove_path(edit: ResolvedEdit, temp_files: TempFileSet, rollback: ExitStack) -> None:
    if edit.change.before and is_directory_version(edit.change.before):
        edit.path.rmdir()
        rollback.callback(edit.path.chmod, edit.change.before.mode)
        rollback.callback(edit.path.mkdir)
    else:
        rename_with_retry(edit.path, backup_path := temp_files.allocate_path(edit.stable_ancestor))
        rollback.callback(rename_with_retry, backup_path, edit.path)


def _set_directory_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # another user owns the directory, or the file system has no modes
        if path.stat().st_mode & 0o777 != mode & 0o777:
            path.chmod(mode)


def _is_change_applied(change: Change, current_version: Version | None) -> bool:
    is_mode_change = has_same_content(change.before, change.after)
    return (
        current_version == change.after if is_mode_change else has_same_content(current_version, change.after)
    )


def _adjust_interrupted_change(change: Change, current_version: Version | None) -> Change:
    """Return `change` as a creation if it was interrupted while replacing a path with another kind.

    For example, a path does not exist between the removal of a file and the creation of a directory.
    """
    is_kind_change = change.before and change.after and change.before.kind != change.after.kind
    return replace(change, before=None) if is_kind_change and current_version is None else change
