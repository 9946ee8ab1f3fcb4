"""Close the steps and calls that a stop, failure or crash left open.

Every call receives exactly one result and none is executed again. File changes that were applied but not yet
logged are added to their call's result.
"""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from workbench.agent.recorder import EventRecorder, get_call_output
from workbench.common.formatting import join_paragraphs
from workbench.runs.events import CallFinished, StepFinished, TurnEnded
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.types import Change, Failure
from workbench.sandbox.overlay_directories import start_overlay_cleanup
from workbench.workspace.apply import resume_interrupted_apply
from workbench.workspace.run_workspace import find_event_workspace
from workbench.workspace.temp_files import remove_stale_temp_files
from workbench.workspace.undo import complete_interrupted_undo

MAX_OUTPUT_TAIL_CHARS = 2000
INTERRUPTED_MESSAGE = "Workbench closed in the middle of this turn."


def recover_run(run: Run) -> bool:
    """Close the undo, steps, calls and turn that an exit or crash left open in `run`.

    Returns True if an approval is pending. The turn then stays open, and resuming it requests the approval
    again. Blocks on disk I/O. Raises RunInUseError if another process is writing to the run.
    """
    with run.acquire_writer():
        complete_interrupted_undo(run)
        if not run.metrics.is_busy and not run.state.open_call_row_indexes:
            return False
        remove_stale_temp_files()
        start_overlay_cleanup()
        _close_open_steps(run, INTERRUPTED_MESSAGE)
        is_awaiting_approval = run.metrics.status == "waiting"
        resumable_call_ids = _find_resumable_call_ids(run) if is_awaiting_approval else set()
        interrupted_calls = [call for call in _get_open_calls(run) if call.id not in resumable_call_ids]
        _record_results(run, [_build_crash_result(call) for call in interrupted_calls])
        if not is_awaiting_approval:
            run.record_event(TurnEnded("interrupted", INTERRUPTED_MESSAGE))
        return is_awaiting_approval


def cancel_open_steps_and_calls(run: Run, reason: str) -> None:
    """Record every open step of `run` as stopped and every open call as cancelled, citing `reason`."""
    _close_open_steps(run, reason)
    _record_results(run, [_build_cancelled_result(run, call, reason) for call in _get_open_calls(run)])


def _get_open_calls(run: Run) -> list[Call]:
    """Return the open calls of `run`, latest step first, so a subagent's calls precede their parent."""
    return sorted(run.state.get_open_calls(), key=lambda call: -call.step_index)


def _record_results(run: Run, results: list[CallFinished]) -> None:
    changes_by_call_id = _complete_interrupted_changes(run)
    for result in results:
        if changes := changes_by_call_id.get(result.call):
            applied_message = f"These changes were applied: {', '.join(change.path for change in changes)}"
            result = replace(result, text=join_paragraphs(result.text, applied_message), changes=changes)
        EventRecorder(run, run.state.get_call(result.call).agent).record_event(result)


def _complete_interrupted_changes(run: Run) -> dict[str, list[Change]]:
    """Finish the partially applied batches of `run`, and return the applied changes by call id."""
    changes_by_call_id: dict[str, list[Change]] = {}
    for _, group in groupby(_iter_interrupted_changes(run), lambda entry: entry[0].agent):
        entries = list(group)
        approved_changes = compute_net_changes(change for _, changes in entries for change in changes)
        workspace = find_event_workspace(run, entries[0][0].seq)
        applied_paths, directory_changes = (
            resume_interrupted_apply(workspace, approved_changes, run.blobs) if workspace else (set(), [])
        )
        for call, changes in entries:
            applied_changes = [change for change in changes if change.path in applied_paths]
            changes_by_call_id[call.id] = [*directory_changes, *applied_changes]
            directory_changes = []  # created directories are attributed to the first call only
    return changes_by_call_id


def _iter_interrupted_changes(run: Run) -> Iterator[tuple[Call, list[Change]]]:
    for call in run.state.get_open_calls():
        if call.state == "running" and call.verdict and call.proposal and call.proposal.effect == "change":
            yield call, call.proposal.changes if call.verdict.changes is None else call.verdict.changes


def _close_open_steps(run: Run, reason: str) -> None:
    for agent_id in list(run.state.open_step_row_indexes):
        EventRecorder(run, agent_id).record_event(
            StepFinished([], "none", failure=Failure("stopped", reason))
        )


def _find_resumable_call_ids(run: Run) -> set[str]:
    """Return the ids of the calls in `run` that remain open during a pending approval.

    These are the calls awaiting approval, their ancestor calls, and the unstarted calls of the same agents.
    """
    calls = run.state.get_open_calls()
    resumable_call_ids, agent_ids = set(), set()
    for call in reversed(calls):
        if call.state == "waiting" or call.id in agent_ids:
            resumable_call_ids.add(call.id)
            agent_ids.add(call.agent)
    return resumable_call_ids | {
        call.id for call in calls if call.agent in agent_ids and not call.has_started
    }


def _build_cancelled_result(run: Run, call: Call, reason: str) -> CallFinished:
    if call.state == "running":
        output = "".join(
            block.text for block in run.streaming_blocks.get(run.state.call_row_indexes[call.id], [])
        )
        status_message = "The call was cancelled while it ran."
    else:
        output, status_message = get_call_output(call), "The call was cancelled and changed nothing."
    text = join_paragraphs(output[-MAX_OUTPUT_TAIL_CHARS:], f"{reason} {status_message}")
    return CallFinished(call.id, "cancelled", text)


def _build_crash_result(call: Call) -> CallFinished:
    if not call.has_started:
        return CallFinished(call.id, "cancelled", f"{INTERRUPTED_MESSAGE} The call never ran.")
    status_message = "The call had started, and its outcome is unknown. Check before you repeat it."
    return CallFinished(call.id, "unknown", f"{INTERRUPTED_MESSAGE} {status_message}")
