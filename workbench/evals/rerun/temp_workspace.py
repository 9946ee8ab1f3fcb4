"""The temporary workspace of a rerun, populated with the file contents that the original run recorded."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.file_versions import has_same_content, is_directory_version, snapshot_path
from workbench.runs.run import Run
from workbench.runs.types import Change, Json, Version
from workbench.workspace.paths import is_outside_workspace
from workbench.workspace.run_workspace import get_run_workspace

_PATH_ARGUMENTS = ("path", "source", "destination")


class TempWorkspace:
    """The workspace of the rerun `run`. Paths under `original_roots` are redirected into it."""

    def __init__(self, run: Run, original_roots: list[str]) -> None:
        self.run = run
        self._workspace = get_run_workspace(run)
        self._original_roots = original_roots

    def apply_external_changes(self, changes: list[Change]) -> None:
        """Apply `changes`, which were made outside tool calls, to this workspace. Blocks on disk I/O.

        A change is skipped if it fails, if its path is outside the workspace, or if the file no longer
        matches `change.before`.
        """
        for change in changes:
            # A change can fail, for example if its blob was omitted from an export.
            with suppress(WorkbenchError, OSError):
                if self._contains_path(change.path):
                    self._apply_change(change)

    def redirect_path_arguments(self, arguments: Json) -> Json | None:
        """Return a file tool's `arguments` with paths in this workspace, or None if any resolves outside."""
        path_arguments = {
            name: path for name in _PATH_ARGUMENTS if isinstance(path := arguments.get(name), str)
        }
        redirected_arguments = {name: self._make_path_relative(path) for name, path in path_arguments.items()}
        resolved_paths = (
            self._workspace.resolve_path(path, follow_symlinks=follow_symlinks)
            for path in redirected_arguments.values()
            for follow_symlinks in (True, False)
        )
        return None if any(map(is_outside_workspace, resolved_paths)) else arguments | redirected_arguments

    def rebase_changes(self, changes: list[Change]) -> list[Change]:
        """Return the `changes` inside this workspace, with `before` set to the current file. Blocking."""
        return [
            replace(change, before=self._snapshot_file(change.path))
            for change in changes
            if self._contains_path(change.path)
        ]

    def _snapshot_file(self, path: str) -> Version | None:
        return snapshot_path(self._workspace.to_absolute_path(path), self.run.blobs)

    def _make_path_relative(self, path: str) -> str:
        # Path.expanduser raises for an unknown "~name".
        expanded_path = Path(os.path.expanduser(path))  # noqa: PTH111
        root = next((root for root in self._original_roots if expanded_path.is_relative_to(root)), None)
        return expanded_path.relative_to(root).as_posix() if root else path

    def _contains_path(self, path: str) -> bool:
        return (
            not is_outside_workspace(path)
            and path != "."
            and self._workspace.resolve_path(path, follow_symlinks=False) == path
        )

    def _apply_change(self, change: Change) -> None:
        absolute_path, new_version = self._workspace.to_absolute_path(change.path), change.after
        current_version = self._snapshot_file(change.path)
        if is_directory_version(current_version) or not has_same_content(current_version, change.before):
            return
        data = (
            self.run.blobs.get_bytes(new_version.digest)
            if new_version and not is_directory_version(new_version)
            else b""
        )
        absolute_path.unlink(missing_ok=True)
        if new_version is None:
            return
        absolute_path.parent.mkdir(parents=True, exist_ok=True)
        if new_version.kind == "folder":
            absolute_path.mkdir()
        elif new_version.kind == "link":
            absolute_path.symlink_to(os.fsdecode(data))
        else:
            absolute_path.write_bytes(data)
            absolute_path.chmod(new_version.mode & 0o777)
