"""Computing the changes that revert previously applied changes, given the current files on disk."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.diff.merge3 import merge_three_way
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import (
    has_same_content,
    invert_changes,
    is_directory_change,
    is_directory_version,
    read_version,
    store_file_version,
)
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.types import Change, Version
from workbench.workspace.apply import FileConflictError
from workbench.workspace.paths import Workspace
from workbench.workspace.preflight import PreflightCheck


class RevertResult(NamedTuple):
    """The reverting changes, and the paths that cannot be reverted."""

    changes: list[Change]
    conflicts: list[str]
    missing_paths: list[str]  # paths whose previous content is not in the blob store


def compute_revert(
    workspace: Workspace, applied_changes: Sequence[Change], blobs: BlobStore, *, allow_merge: bool
) -> RevertResult:
    """Return the changes that revert `applied_changes`, without modifying the workspace.

    If `allow_merge` is true, later edits to other lines of a file are preserved by a three-way merge instead
    of being a conflict. Current and merged contents are stored in `blobs`.
    """
    source_path_by_destination = {
        change.path: change.moved_from
        for change in invert_changes(compute_net_changes(applied_changes))
        if change.moved_from
    }
    changes, blocked_paths, missing_paths = [], set(), set()
    for relative_path, change_spans in _group_change_spans(applied_changes).items():
        if not all(_is_version_stored(change_span.before, blobs) for change_span in change_spans):
            missing_paths.add(relative_path)
            continue
        try:
            change = _revert_path(workspace, change_spans, blobs, allow_merge)
        except (WorkbenchError, OSError):
            blocked_paths.add(relative_path)
        else:
            changes.append(replace(change, moved_from=source_path_by_destination.get(relative_path, "")))
    while True:
        # If a move's source cannot be restored, its destination must not be deleted.
        blocked_paths |= {
            source_path_by_destination[relative_path]
            for relative_path in blocked_paths | missing_paths
            if relative_path in source_path_by_destination
        }
        preflight = PreflightCheck(
            workspace, [change for change in changes if change.path not in blocked_paths]
        )
        if not preflight.conflicts:
            return RevertResult(
                [edit.change for edit in preflight.edits], sorted(blocked_paths), sorted(missing_paths)
            )
        blocked_paths.update(preflight.conflicts)


def _group_change_spans(applied_changes: Sequence[Change]) -> dict[str, list[Change]]:
    """Return the net `applied_changes` by path, starting a new span after each external modification."""
    spans_by_path: defaultdict[str, list[Change]] = defaultdict(list)
    for change in applied_changes:
        path_spans = spans_by_path[change.path]
        is_contiguous = path_spans and has_same_content(path_spans[-1].after, change.before)
        path_spans += compute_net_changes([path_spans.pop(), change]) if is_contiguous else [change]
    return {relative_path: path_spans for relative_path, path_spans in spans_by_path.items() if path_spans}


def _is_version_stored(version: Version | None, blobs: BlobStore) -> bool:
    return version is None or is_directory_version(version) or version.digest in blobs


def _revert_path(
    workspace: Workspace, change_spans: list[Change], blobs: BlobStore, allow_merge: bool
) -> Change:
    relative_path = change_spans[0].path
    path = workspace.to_absolute_path(relative_path)
    # A path counts as absent if one of its parents is missing or has become a symlink.
    is_reachable = (
        path.parent.is_dir() and workspace.resolve_path(relative_path, follow_symlinks=False) == relative_path
    )
    version_and_data = read_version(path) if is_reachable else None
    if version_and_data and version_and_data[0].digest not in blobs:
        blobs.put_bytes(version_and_data[1])
    current_version = reverted_version = version_and_data[0] if version_and_data else None
    for change_span in reversed(change_spans):
        reverted_version = _revert_change(change_span, reverted_version, blobs, allow_merge)
    is_secret = any(change_span.secret for change_span in change_spans)
    return Change(relative_path, current_version, reverted_version, secret=is_secret)


def _revert_change(
    change: Change, current_version: Version | None, blobs: BlobStore, allow_merge: bool
) -> Version | None:
    """Return `current_version` with `change` reverted. Raise FileConflictError if that is not possible."""
    before, after = change.before, change.after
    if before and after and current_version and before.kind == after.kind == current_version.kind:
        mode = before.mode if current_version.mode == after.mode else current_version.mode
        if has_same_content(before, after) or has_same_content(current_version, before):
            return replace(current_version, mode=mode)
        if has_same_content(current_version, after):
            return replace(before, mode=mode)
        if allow_merge and current_version.kind == "file":
            merged_data = merge_three_way(
                *(blobs.get_bytes(version.digest) for version in (after, before, current_version))
            )
            if merged_data is not None:
                return replace(store_file_version(merged_data, blobs), mode=mode)
    elif has_same_content(current_version, after):
        return before
    elif has_same_content(current_version, before) or is_directory_change(change):
        return current_version
    raise FileConflictError([change.path])
