"""The `move_file` and `delete_file` tools, which operate on files, symlinks and directories."""

from typing import Annotated

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.file_versions import is_directory_version
from workbench.runs.types import Change, Proposal, Version
from workbench.security.secret_files import is_secret_path
from workbench.tools.base import ToolArguments
from workbench.tools.files.change_tool import FileChangeTool, PendingFileView
from workbench.tools.files.read_helpers import create_not_found_error


class MoveFileArguments(ToolArguments, frozen=True):
    source: str
    destination: Annotated[str, Meta(description="The whole new path, which must not exist")]


class MoveFileTool(FileChangeTool[MoveFileArguments]):
    """Proposes a move as a deletion and a creation of each path in the source tree."""

    name = "move_file"
    description = "Move or rename a file, a link or a folder. Missing folders are made."
    arguments = MoveFileArguments

    def propose_changes(self, arguments: MoveFileArguments, file_view: PendingFileView) -> Proposal:
        source_path, version = _resolve_existing_path(arguments.source, file_view)
        destination_path = file_view.resolve_path(arguments.destination, follow_symlinks=False)
        if destination_path == source_path and arguments.source != arguments.destination:
            raise WorkbenchError("Both paths name the same file. To change only letter case, move it twice.")
        if file_view.get_version(destination_path):
            raise WorkbenchError(f"{destination_path} exists. Specify the full new path, or delete it first.")
        if destination_path.startswith(f"{source_path}/"):
            raise WorkbenchError(f"{source_path} cannot be moved into itself.")
        changes = file_view.get_parent_directory_changes(destination_path)
        for old_path, moved_version in file_view.get_tree_versions(source_path, version).items():
            new_path = destination_path + old_path.removeprefix(source_path)
            _reject_exposing_move(old_path, new_path, file_view)
            changes += [
                Change(old_path, moved_version, None),
                Change(new_path, None, moved_version, moved_from=old_path),
            ]
        return file_view.build_proposal(f"Move this {version.kind}?", changes, f"to {destination_path}")


class DeleteFileArguments(ToolArguments, frozen=True):
    path: str
    recursive: Annotated[bool, Meta(description="Needed for a folder that is not empty")] = False


class DeleteFileTool(FileChangeTool[DeleteFileArguments]):
    """Proposes the deletion of a path and, for a directory, of all its descendants."""

    name = "delete_file"
    description = "Delete a file, a link (not its target) or a folder."
    arguments = DeleteFileArguments

    def propose_changes(self, arguments: DeleteFileArguments, file_view: PendingFileView) -> Proposal:
        relative_path, version = _resolve_existing_path(arguments.path, file_view)
        if (
            is_directory_version(version)
            and not arguments.recursive
            and file_view.list_children(relative_path)
        ):
            raise WorkbenchError(
                f"{relative_path} is a folder that is not empty. Set recursive to delete all of it."
            )
        changes = [
            Change(path, before, None)
            for path, before in file_view.get_tree_versions(relative_path, version).items()
        ]
        file_count = sum(not is_directory_version(change.before) for change in changes)
        return file_view.build_proposal(
            f"Delete this {version.kind}?", changes, format_count(file_count, "file") if file_count else ""
        )


def _resolve_existing_path(path: str, file_view: PendingFileView) -> tuple[str, Version]:
    relative_path = file_view.resolve_path(path, follow_symlinks=False)
    workspace = file_view.context.workspace
    if workspace.root.is_relative_to(workspace.to_absolute_path(relative_path)):
        raise WorkbenchError("The workspace itself cannot be moved or deleted.")
    if (version := file_view.get_version(relative_path)) is None:
        raise create_not_found_error(relative_path, file_view.context)
    return relative_path, version


def _reject_exposing_move(old_path: str, new_path: str, file_view: PendingFileView) -> None:
    """Raise WorkbenchError if reading `old_path` is restricted but reading `new_path` would not be."""
    context = file_view.context
    if context.workspace.is_secret_file(old_path) and not is_secret_path(new_path):
        raise WorkbenchError(f"{old_path} may hold secrets, so its new name must also be a secret file name.")
    if not context.can_read(old_path) and context.can_read(new_path):
        raise WorkbenchError(
            f"A rule restricts reading {old_path}, so it cannot be moved to an unrestricted path."
        )
