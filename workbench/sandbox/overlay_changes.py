"""Converting a sandboxed command's writes, in the overlay's upper directory, into changes for approval."""

import os
import stat
import time
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import MAX_FILE_BYTES, read_version
from workbench.runs.types import Caution, Change
from workbench.sandbox.overlay_directories import is_opaque_directory, is_whiteout
from workbench.sandbox.workspace_scan import WorkspaceScan
from workbench.workspace.apply import FileConflictError
from workbench.workspace.hard_links import iter_hard_link_changes
from workbench.workspace.paths import Workspace, is_utf8_encodable

MAX_CHANGED_PATHS = 100_000
MAX_CHANGED_BYTES = 1_000_000_000  # the sum of old and new contents, because both are stored for undo

_CACHE_PATH_SUFFIXES = (
    *("/__pycache__", "/.pytest_cache", "/.mypy_cache", "/.ruff_cache"),
    *("/.hypothesis", "/.import_linter_cache"),
    *("/.eslintcache", "/.stylelintcache", "/.parcel-cache", "/.sass-cache", "/.turbo", "/.nyc_output"),
    *("/node_modules/.cache", "/node_modules/.vite", "/node_modules/.vite-temp", "/node_modules/.vitest"),
)
_SUPPORTED_FILE_TYPES = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


@dataclass(frozen=True)
class OverlayWrite:
    """The stat results of a path in the workspace and after the command. None means that it is absent."""

    relative_path: str
    before: os.stat_result | None
    after: os.stat_result | None


@dataclass
class OverlayWriteSet:
    """The paths that a command wrote or removed: `entries`, and those that cannot become changes."""

    root: Path
    upper_directory: Path
    entries: list[OverlayWrite] = field(default_factory=list)  # a directory precedes its contents
    hidden_paths: list[str] = field(default_factory=list)  # writes to paths hidden from the command
    special_file_paths: list[str] = field(default_factory=list)  # FIFOs and sockets
    non_utf8_paths: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OverlayChanges:
    """A sandboxed command's unapplied changes, and the cautions for their paths."""

    changes: list[Change]
    cautions: list[Caution]
    notes: list[str]  # messages for the model about writes that cannot be applied


def find_overlay_writes(root: Path, upper_directory: Path, hidden_paths: Set[str]) -> OverlayWriteSet:
    """Return the paths under `root` that `upper_directory` records as written or removed.

    `hidden_paths` had whiteouts before the command started, so they do not count as removed.
    """
    writes = OverlayWriteSet(root, upper_directory)
    root_write = OverlayWrite("", root.lstat(), upper_directory.lstat())
    stack = [(root_write, False)]
    while stack:
        directory_write, is_emptied = stack.pop()
        _grant_owner_read_access(upper_directory / directory_write.relative_path, directory_write.after)
        is_emptied = (
            is_emptied
            or not _is_directory_stat(directory_write.after)
            or is_opaque_directory(upper_directory / directory_write.relative_path)
        )
        for write in _list_directory_writes(directory_write, writes, is_emptied=is_emptied):
            if write.relative_path in hidden_paths:
                writes.hidden_paths += [write.relative_path] if write.after else []
            elif not is_utf8_encodable(write.relative_path):
                writes.non_utf8_paths.append(write.relative_path)
            elif _is_special_file(write.before) or _is_special_file(write.after):
                writes.special_file_paths.append(write.relative_path)
            # Writes to tool caches are discarded, but deleting a cache is assumed to be intentional.
            elif not (write.after and f"/{write.relative_path}".endswith(_CACHE_PATH_SUFFIXES)):
                writes.entries.append(write)
                if _is_directory_stat(write.before) or _is_directory_stat(write.after):
                    stack.append((write, is_emptied))
                else:
                    _grant_owner_read_access(upper_directory / write.relative_path, write.after)
    writes.entries.sort(key=lambda write: write.relative_path.split("/"))
    return writes


def collect_overlay_changes(
    workspace: Workspace, writes: OverlayWriteSet, scan: WorkspaceScan, start_time_ns: int, blobs: BlobStore
) -> OverlayChanges:
    """Convert `writes` into changes, storing their old and new contents in `blobs`.

    `start_time_ns` is the command's start time on the clock used for file timestamps. Raise FileConflictError
    if a written file was modified in the workspace since then, and WorkbenchError if the changes exceed the
    count or size limits.
    """
    retained_directories = {
        str(parent) for relative_path in scan.hidden_paths for parent in PurePosixPath(relative_path).parents
    }
    entries = [
        write for write in writes.entries if write.after or write.relative_path not in retained_directories
    ]
    unremoved_directories = [
        write.relative_path
        for write in writes.entries
        if not write.after and write.relative_path in retained_directories
    ]
    notes = _build_skipped_path_notes(writes, unremoved_directories)
    ignored_paths = _find_new_ignored_paths(workspace, entries)
    if ignored_paths and _get_limit_error(entries):
        entries = [write for write in entries if write.relative_path not in ignored_paths]
        notes.append(
            f"Discarded {format_count(len(ignored_paths), 'new git-ignored path')} to stay within the limits."
        )
    if limit_error := _get_limit_error(entries):
        raise WorkbenchError(
            f"Nothing was written: {limit_error}. Make smaller changes, or run outside the sandbox."
        )
    change_by_write = {
        write: change for write in entries if (change := _build_change(workspace, writes, write, blobs))
    }
    if conflicting_paths := [
        write.relative_path
        for write in change_by_write
        if _is_path_modified_concurrently(writes, write, scan, start_time_ns)
    ]:
        raise FileConflictError(conflicting_paths)
    change_by_path = {write.relative_path: change for write, change in change_by_write.items()}
    written_paths = {change.path for change in change_by_path.values()}
    change_by_path |= {
        change.path: change
        for change in iter_hard_link_changes(workspace, change_by_path.values())
        if change.path not in written_paths
    }
    cautions_by_path = {
        relative_path: workspace.get_cautions(change.path, is_write=True)
        for relative_path, change in change_by_path.items()
    }
    changes = [
        replace(
            change,
            ignored=relative_path in ignored_paths and not cautions_by_path[relative_path],
            secret="secret" in cautions_by_path[relative_path],
        )
        for relative_path, change in change_by_path.items()
    ]
    cautions = sorted({caution for path_cautions in cautions_by_path.values() for caution in path_cautions})
    return OverlayChanges(_detect_moves(changes), cautions, notes)


def _list_directory_writes(
    directory_write: OverlayWrite, writes: OverlayWriteSet, *, is_emptied: bool
) -> list[OverlayWrite]:
    """Return the writes directly inside `directory_write`, without following any old or new symlink.

    `is_emptied` means that the directory or an ancestor was removed or replaced, so every lower entry is
    affected.
    """
    lower_path = writes.root / directory_write.relative_path
    upper_path = writes.upper_directory / directory_write.relative_path
    upper_stats = _stat_entries(upper_path) if _is_directory_stat(directory_write.after) else {}
    lower_stats = (
        _stat_entries(lower_path, None if is_emptied else upper_stats.keys())
        if _is_directory_stat(directory_write.before)
        else {}
    )
    remaining_stats = {
        basename: file_stat for basename, file_stat in upper_stats.items() if not is_whiteout(file_stat)
    }
    prefix = f"{directory_write.relative_path}/" if directory_write.relative_path else ""
    return [
        OverlayWrite(prefix + basename, lower_stats.get(basename), remaining_stats.get(basename))
        for basename in sorted({*remaining_stats, *lower_stats})
    ]


def _stat_entries(directory: Path, basenames: Set[str] | None = None) -> dict[str, os.stat_result]:
    with os.scandir(directory) as entries:
        return {
            entry.name: entry.stat(follow_symlinks=False)
            for entry in entries
            if basenames is None or entry.name in basenames
        }


def _grant_owner_read_access(path: Path, file_stat: os.stat_result | None) -> None:
    """Restore the owner's permission to read `path`, which the command may have removed."""
    required_mode = stat.S_IRUSR | (stat.S_IXUSR if _is_directory_stat(file_stat) else 0)
    if file_stat and file_stat.st_mode & required_mode != required_mode:
        path.chmod(stat.S_IMODE(file_stat.st_mode) | required_mode)


def _is_directory_stat(file_stat: os.stat_result | None) -> bool:
    return file_stat is not None and stat.S_ISDIR(file_stat.st_mode)


def _is_special_file(file_stat: os.stat_result | None) -> bool:
    return file_stat is not None and stat.S_IFMT(file_stat.st_mode) not in _SUPPORTED_FILE_TYPES


def _build_skipped_path_notes(writes: OverlayWriteSet, retained_directories: list[str]) -> list[str]:
    paths_by_reason = {
        "Discarded because a hidden file has the same path": writes.hidden_paths,
        "Discarded because pipes and sockets are not supported": writes.special_file_paths,
        "Discarded because the name is not UTF-8": writes.non_utf8_paths,
        "Not removed because hidden files inside were neither moved nor deleted": retained_directories,
    }
    return [f"{reason}: {', '.join(paths[:10])}" for reason, paths in paths_by_reason.items() if paths]


def _find_new_ignored_paths(workspace: Workspace, entries: list[OverlayWrite]) -> set[str]:
    """Return the paths created in `entries` that git ignores.

    The rules come from the workspace, not the overlay, so that a command cannot conceal its files by editing
    .gitignore.
    """
    suffix_by_path = {
        write.relative_path: "/" * stat.S_ISDIR(write.after.st_mode)
        for write in entries
        if write.after and not write.before
    }
    if not suffix_by_path:
        return set()
    from workbench.workspace.gitignore import GitignoreMatcher  # deferred, because it imports pathspec

    matcher = GitignoreMatcher(workspace.root)
    return {path for path, suffix in suffix_by_path.items() if matcher.is_path_ignored(path + suffix)}


def _get_limit_error(entries: list[OverlayWrite]) -> str:
    """Return a description of the count or size limit that `entries` exceed, or "" if there is none."""
    if len(entries) > MAX_CHANGED_PATHS:
        return f"the command changed more than {MAX_CHANGED_PATHS:,} paths"
    file_sizes = [
        (write.relative_path, file_stat.st_size)
        for write in entries
        for file_stat in (write.before, write.after)
        if file_stat and stat.S_ISREG(file_stat.st_mode)
    ]
    if oversized_path := next((path for path, size in file_sizes if size > MAX_FILE_BYTES), None):
        return f"{oversized_path} is over the limit of {MAX_FILE_BYTES // 10**6:,} MB for one file"
    if sum(size for _, size in file_sizes) > MAX_CHANGED_BYTES:
        return f"the changed files total more than {MAX_CHANGED_BYTES // 10**6:,} MB"
    return ""


def _build_change(
    workspace: Workspace, writes: OverlayWriteSet, write: OverlayWrite, blobs: BlobStore
) -> Change | None:
    lower_path, upper_path = writes.root / write.relative_path, writes.upper_directory / write.relative_path
    before, old_data = (write.before and read_version(lower_path)) or (None, b"")
    after, new_data = (write.after and read_version(upper_path)) or (None, b"")
    if after and write.after and after.kind != "link":
        # A file may not gain a setuid, setgid or sticky bit, because the diff would not show it.
        mode_mask = 0o7777 if after.kind == "folder" else 0o777 | (before.mode if before else 0)
        after = replace(after, mode=write.after.st_mode & mode_mask)
    if before == after:
        return None
    for version, data in ((before, old_data), (after, new_data)):
        if version:
            blobs.put_bytes(data)
    return Change(workspace.to_relative_path(str(lower_path)), before, after)


def _is_path_modified_concurrently(
    writes: OverlayWriteSet, write: OverlayWrite, scan: WorkspaceScan, start_time_ns: int
) -> bool:
    """Return whether the workspace file of `write` was modified, created or deleted since `start_time_ns`.

    Call this after reading the file, so that no modification can occur between the check and the read.
    """
    if write.before is None:
        return scan.contains_file(write.relative_path)
    if stat.S_ISDIR(write.before.st_mode):
        return False
    ctime_ns = (writes.root / write.relative_path).lstat().st_ctime_ns
    return not scan.contains_file(write.relative_path) or start_time_ns < ctime_ns <= time.time_ns()


def _detect_moves(changes: list[Change]) -> list[Change]:
    """Return `changes` with `moved_from` set on each creation whose version equals that of a deleted file.

    An overlay records a rename as a deletion and a creation.
    """
    deleted_path_by_version = {
        change.before: change.path
        for change in changes
        if change.before and change.before.size and not change.after
    }
    return [
        replace(change, moved_from=deleted_path_by_version.pop(change.after), ignored=False)
        if change.after in deleted_path_by_version and change.after and not change.before
        else change
        for change in changes
    ]
