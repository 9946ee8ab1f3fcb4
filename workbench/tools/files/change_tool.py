"""The base class of the tools that change files, and their view of pending changes."""

import asyncio
from abc import abstractmethod
from pathlib import PurePath, PurePosixPath

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.file_versions import (
    NEW_DIRECTORY_VERSION,
    has_same_content,
    is_directory_version,
    snapshot_path,
)
from workbench.runs.types import Caution, Change, Proposal, Version
from workbench.security.protected_paths import is_in_git_directory
from workbench.tools.base import ArgumentsT, Tool, ToolContext
from workbench.workspace.hard_links import iter_hard_link_changes

MAX_TREE_FILES = 10_000


class PendingFileView:
    """A view of the workspace that includes the pending changes of preceding calls in the same batch.

    Its methods block on file I/O.
    """

    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self._requested_paths: dict[str, str] = {}

    def resolve_path(self, path: str, *, follow_symlinks: bool = True) -> str:
        """Return the canonical form of `path`, as used in `Change.path`.

        A symlink in the last component is followed only if `follow_symlinks` is set and it has no pending
        change.
        """
        self._reject_replaced_symlinks(path)
        relative_path = self.context.workspace.resolve_path(path, follow_symlinks=False)
        if follow_symlinks and relative_path not in self.context.pending_versions:
            relative_path = self.context.workspace.resolve_path(path)
        self._requested_paths[relative_path] = path
        return relative_path

    def get_version(self, relative_path: str) -> Version | None:
        """Return the pending or on-disk version of `relative_path`, or None if it does not exist.

        Raises WorkbenchError if the file on disk differs from its entry in `ToolContext.seen_versions`.
        """
        context = self.context
        if relative_path in context.pending_versions:
            return context.pending_versions[relative_path]
        version = snapshot_path(context.workspace.to_absolute_path(relative_path), context.blobs)
        if version is None:
            return NEW_DIRECTORY_VERSION if self._list_pending_descendants(relative_path) else None
        if version.kind == "file" and not has_same_content(
            version, context.seen_versions.get(relative_path, version)
        ):
            raise WorkbenchError(f"{relative_path} has changed since you last saw it. Read it again first.")
        return version

    def get_hard_link_changes(self, change: Change) -> list[Change]:
        """Return a copy of `change` for each other hard link to its file.

        A link is skipped if its pending or on-disk version differs from `change.before`.
        """
        workspace, pending_versions, blobs = (
            self.context.workspace,
            self.context.pending_versions,
            self.context.blobs,
        )
        link_changes = []
        for link_change in iter_hard_link_changes(workspace, [change]):
            disk_version = snapshot_path(workspace.to_absolute_path(link_change.path), blobs)
            if pending_versions.get(link_change.path, disk_version) == change.before:
                link_changes.append(link_change)
        return link_changes

    def get_tree_versions(self, relative_path: str, version: Version) -> dict[str, Version]:
        """Return the versions of `relative_path` and all its descendants by path, parents first.

        `version` is that of `relative_path`. Raises WorkbenchError if the tree exceeds MAX_TREE_FILES or
        contains a git repository.
        """
        versions, stack = {}, [(relative_path, version)]
        while stack:
            current_path, version = stack.pop()
            versions[current_path] = version
            if len(versions) > MAX_TREE_FILES:
                raise WorkbenchError(
                    f"{relative_path} contains more than {MAX_TREE_FILES:,} files. Use run_command for it."
                )
            for child_path in self.list_children(current_path) if is_directory_version(version) else ():
                if is_in_git_directory(child_path) and not is_in_git_directory(relative_path):
                    raise WorkbenchError(
                        f"{relative_path} contains a git repository, which could not be restored."
                    )
                if child_version := self.get_version(child_path):
                    stack.append((child_path, child_version))
        return versions

    def list_children(self, relative_path: str) -> list[str]:
        """Return the paths of the direct children of `relative_path`, in reverse sorted order."""
        directory = self.context.workspace.to_absolute_path(relative_path)
        pending_versions = self.context.pending_versions
        is_real_directory = directory.is_dir() and not directory.is_symlink()
        disk_names = [path.name for path in directory.iterdir()] if is_real_directory else []
        pending_names = [
            path.removeprefix(f"{relative_path}/").partition("/")[0]
            for path in self._list_pending_descendants(relative_path)
        ]
        child_paths = (
            f"{relative_path}/{child}" for child in sorted({*disk_names, *pending_names}, reverse=True)
        )
        return [child for child in child_paths if pending_versions.get(child, NEW_DIRECTORY_VERSION)]

    def get_parent_directory_changes(self, relative_path: str) -> list[Change]:
        """Return changes that recreate the parents of `relative_path` that a preceding call deleted.

        Other missing parents are created when the changes are applied. Raises WorkbenchError if a parent is
        not a directory.
        """
        directory_changes = []
        for parent_path in map(str, PurePosixPath(relative_path).parents):
            absolute_path = self.context.workspace.to_absolute_path(parent_path)
            if parent_path in self.context.pending_versions:
                version = self.context.pending_versions[parent_path]
                is_blocked = version is not None and not is_directory_version(version)
                if version is None:
                    directory_changes.append(Change(parent_path, None, NEW_DIRECTORY_VERSION))
            elif absolute_path.is_dir():
                break
            else:
                is_blocked = absolute_path.exists()
            if is_blocked:
                raise WorkbenchError(f"{parent_path} is not a folder, so {relative_path} cannot be created.")
        return directory_changes

    def get_cautions(self, relative_path: str) -> list[Caution]:
        """Return the cautions for writing `relative_path`, including those of the path as requested."""
        return self.context.workspace.get_cautions(
            relative_path, is_write=True, requested_path=self._requested_paths.get(relative_path, "")
        )

    def build_proposal(self, title: str, changes: list[Change], summary: str) -> Proposal:
        """Return a proposal for `changes` with their combined cautions, flagging changes to secret files."""
        cautions_by_change = [self.get_cautions(change.path) for change in changes]
        flagged_changes = [
            replace(change, secret="secret" in change_cautions)
            for change, change_cautions in zip(changes, cautions_by_change, strict=True)
        ]
        all_cautions = sorted(
            {caution for change_cautions in cautions_by_change for caution in change_cautions}
        )
        return Proposal("change", title, changes=flagged_changes, cautions=all_cautions, summary=summary)

    def _reject_replaced_symlinks(self, path: str) -> None:
        """Raise WorkbenchError if a parent of `path` is a symlink with a pending change.

        Otherwise `path` would resolve through the symlink's old target.
        """
        workspace, pending_versions = self.context.workspace, self.context.pending_versions
        for parent in PurePath(path).parents if pending_versions else ():
            relative_path = workspace.resolve_path(str(parent), follow_symlinks=False)
            if relative_path in pending_versions and workspace.to_absolute_path(relative_path).is_symlink():
                raise WorkbenchError(
                    f"An earlier call changes the link {relative_path}. Use {path} in your next reply."
                )

    def _list_pending_descendants(self, relative_path: str) -> list[str]:
        return [
            path
            for path, version in self.context.pending_versions.items()
            if version and path.startswith(f"{relative_path}/")
        ]


class FileChangeTool(Tool[ArgumentsT]):
    """Base class for tools that only propose file changes, which the agent loop then applies."""

    edits_files = True

    async def prepare(self, arguments: ArgumentsT, context: ToolContext) -> Proposal:
        context.workspace.require_root()
        return await asyncio.to_thread(self.propose_changes, arguments, PendingFileView(context))

    @abstractmethod
    def propose_changes(self, arguments: ArgumentsT, file_view: PendingFileView) -> Proposal:
        """Return the proposal for `arguments`, based on the files in `file_view`. Runs in a thread."""
