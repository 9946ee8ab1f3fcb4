"""Checking a set of changes against the current state of the disk, before anything is written."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.file_versions import (
    NEW_DIRECTORY_VERSION,
    has_same_content,
    is_directory_change,
    is_directory_version,
    read_version,
    try_lstat,
)
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.types import Change, Version
from workbench.workspace.paths import Workspace


@dataclass(frozen=True)
class ResolvedEdit:
    """A change whose `before` is exactly the version on disk, with its absolute path and stat result."""

    change: Change
    path: Path
    file_stat: os.stat_result | None
    stable_ancestor: Path  # the nearest ancestor directory that exists before and after the changes

    @property
    def is_rewrite(self) -> bool:
        """Whether the path is a regular file both before and after the change."""
        before, after = self.change.before, self.change.after
        return before is not None and after is not None and before.kind == after.kind == "file"

    @property
    def shared_inode(self) -> tuple[int, int] | None:
        """The device and inode of a rewritten file that has several hard links; otherwise None."""
        if self.file_stat and self.file_stat.st_nlink > 1 and self.is_rewrite:
            return self.file_stat.st_dev, self.file_stat.st_ino
        return None


class PreflightCheck:
    """Resolves `changes` into `edits` and lists the paths that cannot be changed in `conflicts`.

    The constructor reads the affected files and blocks.
    """

    def __init__(self, workspace: Workspace, changes: Sequence[Change]) -> None:
        self._workspace = workspace
        self._changes = {change.path: change for change in compute_net_changes(changes)}
        self._edits: dict[str, ResolvedEdit] = {}
        self._is_real_directory = cache(self._is_real_directory_uncached)
        self.conflicts: list[str] = []
        for relative_path in sorted(self._changes):
            if not self._try_add_change(self._changes[relative_path]):
                self.conflicts.append(relative_path)
        self._retain_nonempty_directories()

    @property
    def edits(self) -> list[ResolvedEdit]:
        """The edits to apply, including missing parent directories. Parents precede their children."""
        edits = (self._edits[relative_path] for relative_path in sorted(self._edits))
        return [edit for edit in edits if edit.change.before != edit.change.after]

    def _try_add_change(self, change: Change) -> bool:
        """Add the edit for `change` and for any missing parents. Return False on a conflict."""
        relative_path = change.path
        path = self._workspace.to_absolute_path(relative_path)
        if (
            self._workspace.to_relative_path(os.path.normpath(path)) != relative_path
            or relative_path == "."
            or "\0" in relative_path
        ):
            return False
        parents = list(_iter_parent_paths(relative_path))
        if change.after and not all(map(self._ensure_directory, reversed(parents))):
            return False
        file_stat, current_version = None, None
        if self._is_real_directory(parents[0]):
            try:
                file_stat, version_and_data = try_lstat(path), read_version(path)
            except (WorkbenchError, OSError):
                return False
            current_version = version_and_data[0] if version_and_data else None
        if (rebased_change := _rebase_change(change, current_version)) is None:
            return False
        stable_ancestor = next(parent for parent in parents if self._is_stable_directory(parent))
        self._edits[relative_path] = ResolvedEdit(
            rebased_change, path, file_stat, self._workspace.to_absolute_path(stable_ancestor)
        )
        return True

    def _is_real_directory_uncached(self, relative_path: str) -> bool:
        """Return whether `relative_path` is a directory with no symlink in any component.

        A directory that became a symlink after approval no longer refers to the approved location.
        """
        return (
            self._workspace.to_absolute_path(relative_path).is_dir()
            and self._workspace.resolve_path(relative_path) == relative_path
        )

    def _is_stable_directory(self, relative_path: str) -> bool:
        change = self._changes.get(relative_path)
        return self._is_real_directory(relative_path) and (
            change is None or is_directory_version(change.after)
        )

    def _ensure_directory(self, relative_path: str) -> bool:
        """Add or adjust an edit so that `relative_path` will be a directory. Return False on a conflict."""
        if (edit := self._edits.get(relative_path)) is None:
            return self._is_real_directory(relative_path) or self._try_add_change(
                Change(relative_path, None, NEW_DIRECTORY_VERSION)
            )
        if edit.change.after is None:
            after = edit.change.before if is_directory_version(edit.change.before) else NEW_DIRECTORY_VERSION
            self._edits[relative_path] = ResolvedEdit(
                replace(edit.change, after=after), edit.path, edit.file_stat, edit.stable_ancestor
            )
        return is_directory_version(self._edits[relative_path].change.after)

    def _retain_nonempty_directories(self) -> None:
        """Discard the removal of each directory that would not be empty. Replacing one is a conflict."""
        for relative_path in sorted(self._edits, reverse=True):
            edit = self._edits[relative_path]
            if not is_directory_version(edit.change.before) or is_directory_version(edit.change.after):
                continue
            child_edits = (self._edits.get(f"{relative_path}/{child.name}") for child in edit.path.iterdir())
            if not all(child_edit and child_edit.change.after is None for child_edit in child_edits):
                del self._edits[relative_path]
                if edit.change.after:
                    self.conflicts.append(relative_path)


def _iter_parent_paths(relative_path: str) -> Iterator[str]:
    """Yield the ancestors of `relative_path`, nearest first, up to the workspace or file system root."""
    while "/" in relative_path:
        relative_path = relative_path.rpartition("/")[0]
        if not relative_path or (relative_path.endswith(":") and "/" not in relative_path):
            yield relative_path + "/"
            return
        if relative_path != ".":
            yield relative_path
    yield "."


def _rebase_change(change: Change, current_version: Version | None) -> Change | None:
    """Return `change` with `current_version` as its `before`, or None on a conflict.

    If `change` does not alter the mode, the current mode is preserved.
    """
    before, after = change.before, change.after
    if is_directory_change(change) and has_same_content(current_version, after) and not (before and after):
        return replace(change, before=current_version, after=current_version)
    if not has_same_content(current_version, before):
        return None
    if (
        current_version
        and before
        and after
        and current_version.mode != before.mode
        and before.kind == after.kind
    ):
        if before.mode != after.mode:
            return None
        after = replace(after, mode=current_version.mode)
    return replace(change, before=current_version, after=after)
