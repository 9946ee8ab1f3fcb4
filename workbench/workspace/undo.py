"""Undo and redo of a run's file changes: build an `UndoPlan` to preview, then call `apply_undo_plan`.

The `plan_*` functions read files and block, so call them from a worker thread. They do not modify the
workspace, and they raise WorkbenchError if the run has no usable workspace.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.common.errors import WorkbenchError
from workbench.runs.events import CallFinished, Noted, UndoAbandoned, Undone, UndoStarted
from workbench.runs.file_versions import invert_changes
from workbench.runs.run import Run
from workbench.runs.types import Change
from workbench.security.protected_paths import is_in_git_directory
from workbench.workspace.apply import (
    FileConflictError,
    apply_changes,
    find_conflicts,
    format_path_list,
    resume_interrupted_apply,
)
from workbench.workspace.change_history import (
    ChangeEvent,
    find_last_undo,
    find_undone_paths,
    iter_change_events,
)
from workbench.workspace.paths import Workspace, is_outside_workspace
from workbench.workspace.revert import compute_revert
from workbench.workspace.run_workspace import (
    find_event_workspace,
    get_run_workspace,
    get_workspace_selection_seq,
)
from workbench.workspace.temp_files import remove_stale_temp_files

_active_undo_run_ids: set[str] = set()  # runs with an undo in progress in this process


@dataclass(frozen=True)
class UndoPlan:
    """The changes that an undo or redo would apply, and the paths that it cannot revert."""

    workspace: Workspace
    changes: list[Change]  # `before` is the current version on disk; empty if there is nothing to revert
    conflicts: list[str]  # paths with conflicting later modifications, omitted from `changes`
    skipped_paths: list[str]  # paths that undo may not write, such as in .git, or whose blob is missing
    call_ids: list[str]
    is_redo: bool = False

    def ignore_conflicts(self) -> "UndoPlan":
        """Return a copy that can be applied, leaving the conflicting paths unchanged."""
        return replace(self, conflicts=[])


def plan_run_undo(run: Run) -> UndoPlan:
    """Return a plan that reverts all changes of `run`.

    The plan may be applied without a preview, so any later modification of a file is a conflict and is not
    merged.
    """
    return _build_undo_plan(run, list(iter_change_events(run.events)), allow_merge=False)


def plan_undo_after_event(run: Run, seq: int) -> UndoPlan:
    """Return a plan that reverts all changes made after the event `seq`."""
    return _build_undo_plan(run, [event for event in iter_change_events(run.events) if event.seq > seq])


def plan_call_undo(run: Run, call_id: str) -> UndoPlan:
    """Return a plan that reverts the changes of `call_id` that are not already undone."""
    events = [
        event
        for event in iter_change_events(run.events)
        if isinstance(event, CallFinished) and event.call == call_id
    ]
    undone_paths = find_undone_paths(run.events, call_id)
    inverse_changes = invert_changes(
        change for event in events for change in event.changes if change.path in undone_paths
    )
    # An undone path that has the call's version again, as after undoing to an event, can be undone again.
    excluded_paths = set(find_conflicts(get_run_workspace(run), inverse_changes))
    return _build_undo_plan(run, events, lambda change: change.path not in excluded_paths)


def plan_file_undo(run: Run, path: str) -> UndoPlan:
    """Return a plan that reverts all changes to `path`.

    The plan includes the paths connected to it by moves, and any parent directories that the run created and
    that would be left empty.
    """
    events = list(iter_change_events(run.events))
    move_pairs = [
        {change.path, change.moved_from} for event in events for change in event.changes if change.moved_from
    ]
    paths = {path}
    while linked_paths := {move_path for pair in move_pairs if pair & paths for move_path in pair} - paths:
        paths |= linked_paths
    directories = {parent.as_posix() for file_path in paths for parent in Path(file_path).parents}
    return _build_undo_plan(run, events, lambda change: change.path in paths or change.path in directories)


def plan_redo(run: Run) -> UndoPlan:
    """Return a plan that reverts the latest undo of `run` not yet redone, or an empty plan if none exists."""
    undo_event = find_last_undo(run.events)
    return replace(
        _build_undo_plan(run, [undo_event] if undo_event else []),
        call_ids=undo_event.calls if undo_event else [],
        is_redo=True,
    )


async def apply_undo_plan(run: Run, plan: UndoPlan) -> list[Change]:
    """Apply `plan` atomically and return the applied changes. The recorded event also informs the model.

    Raise FileConflictError if `plan` has conflicts or a file changed after planning, and WorkbenchError if a
    turn or another undo is in progress.
    """
    if plan.conflicts:
        raise FileConflictError(plan.conflicts)
    # Applied changes must be recorded even if the caller is cancelled.
    return await asyncio.shield(_run_exclusive_undo(run, plan))


def complete_interrupted_undo(run: Run) -> None:
    """Complete the undo of `run` that a crash interrupted, if there is one, and record the result.

    Files that were modified since are not overwritten. Blocks on file I/O.
    """
    with run.acquire_writer():
        if (start_event := run.state.open_undo) is None or run.id in _active_undo_run_ids:
            return
        remove_stale_temp_files()
        workspace = find_event_workspace(run, start_event.seq)
        applied_paths, directory_changes = (
            resume_interrupted_apply(workspace, start_event.changes, run.blobs, is_restore=True)
            if workspace
            else (set(), [])
        )
        applied_changes = [change for change in start_event.changes if change.path in applied_paths]
        _record_undo_result(run, start_event, [*directory_changes, *applied_changes])
        run.record_event(Noted(_describe_interrupted_undo(start_event, applied_paths)))
        run.sync_to_disk()


async def _run_exclusive_undo(run: Run, plan: UndoPlan) -> list[Change]:
    with run.acquire_writer():
        if run.metrics.is_busy:
            raise WorkbenchError("Cannot undo while a turn is in progress. Stop the run first.")
        if run.id in _active_undo_run_ids:
            raise WorkbenchError("Another undo is in progress in this run.")
        complete_interrupted_undo(run)
        if not plan.changes:
            return []
        _active_undo_run_ids.add(run.id)
        try:
            return await _apply_and_record_undo(run, plan)
        finally:
            _active_undo_run_ids.remove(run.id)


async def _apply_and_record_undo(run: Run, plan: UndoPlan) -> list[Change]:
    start_event = run.record_event(UndoStarted(plan.changes, plan.call_ids, plan.is_redo))
    try:
        await asyncio.to_thread(run.sync_to_disk, plan.changes)
        applied_changes = await asyncio.to_thread(
            apply_changes, plan.workspace, plan.changes, run.blobs, is_restore=True
        )
    except WorkbenchError:
        run.record_event(UndoAbandoned())
        raise
    _record_undo_result(run, start_event, applied_changes)
    await asyncio.to_thread(run.sync_to_disk)
    return applied_changes


def _record_undo_result(run: Run, start_event: UndoStarted, applied_changes: list[Change]) -> None:
    run.record_event(
        Undone(applied_changes, start_event.calls, start_event.redo) if applied_changes else UndoAbandoned()
    )


def _describe_interrupted_undo(start_event: UndoStarted, applied_paths: set[str]) -> str:
    remaining_paths = [change.path for change in start_event.changes if change.path not in applied_paths]
    if not applied_paths:
        outcome = "No files were changed."
    elif remaining_paths:
        outcome = f"Some changes were applied, but not those to {format_path_list(remaining_paths)}."
    else:
        outcome = "All of its changes have now been applied."
    return f"{'A redo' if start_event.redo else 'An undo'} was interrupted. {outcome}"


def _build_undo_plan(
    run: Run,
    events: Sequence[ChangeEvent],
    should_include: Callable[[Change], bool] = lambda change: True,
    *,
    allow_merge: bool = True,
) -> UndoPlan:
    workspace, trust_boundary_seq = get_run_workspace(run), _get_trust_boundary_seq(run)
    selected_changes = [
        (event, change) for event in events for change in event.changes if should_include(change)
    ]
    forbidden_paths = {
        change.path
        for event, change in selected_changes
        if not _can_write_path(workspace, change.path, is_trusted=event.seq > trust_boundary_seq)
    }
    applied_changes = [change for _, change in selected_changes if change.path not in forbidden_paths]
    revert_result = compute_revert(workspace, applied_changes, run.blobs, allow_merge=allow_merge)
    paths = {change.path for change in revert_result.changes}
    call_ids = {
        event.call: None
        for event, change in selected_changes
        if isinstance(event, CallFinished) and change.path in paths
    }
    return UndoPlan(
        workspace,
        revert_result.changes,
        revert_result.conflicts,
        sorted(forbidden_paths) + revert_result.missing_paths,
        list(call_ids),
    )


def _get_trust_boundary_seq(run: Run) -> int:
    """Return the last seq of `run` whose changes were not approved for the current workspace.

    Those changes are untrusted, because an imported log can contain arbitrary ones.
    """
    if run.state.has_origin("rerun"):
        return run.events[-1].seq
    return get_workspace_selection_seq(run)


def _can_write_path(workspace: Workspace, relative_path: str, *, is_trusted: bool) -> bool:
    if is_in_git_directory(relative_path):
        return False
    return is_trusted or not (
        is_outside_workspace(relative_path)
        or ".." in Path(relative_path).parts
        or workspace.is_protected_file(relative_path)
    )
