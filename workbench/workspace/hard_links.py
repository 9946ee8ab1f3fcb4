"""Extending changes to a file's other hard links, so that they are approved, logged and undone with it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from workbench.runs.types import Change
from workbench.workspace.paths import Workspace, is_utf8_encodable, walk_files


def iter_hard_link_changes(workspace: Workspace, changes: Iterable[Change]) -> Iterator[Change]:
    """Yield a copy of each file rewrite in `changes` for each other hard link to it in the workspace.

    `apply_changes` keeps such paths linked. Writing in place would also update every link, but not
    atomically, and it would modify unapproved paths such as a package cache outside the workspace or a
    protected file.
    """
    change_by_inode = {
        workspace.to_absolute_path(change.path).lstat().st_ino: change
        for change in changes
        if change.before and change.after and change.after.kind == "file"
        if workspace.has_hard_links(change.path)
    }
    for entry in walk_files(workspace.root) if change_by_inode else ():
        if not (change := change_by_inode.get(entry.inode())):
            continue
        link_path = workspace.to_relative_path(entry.path)
        if (
            link_path != change.path
            and workspace.to_absolute_path(change.path).samefile(entry.path)
            and is_utf8_encodable(link_path)
            and not workspace.is_protected_file(link_path)
        ):
            yield replace(change, path=link_path)
