"""Forking: creating a run from a prefix of another run's log."""

import msgspec

from workbench.common.errors import WorkbenchError
from workbench.runs.events import Configured, RunCreated, TurnEnded, TurnStarted, WorkspaceChosen
from workbench.runs.log import encode_line
from workbench.runs.rows import Call, Step
from workbench.runs.run import Run
from workbench.runs.run_copy import (
    copy_blobs,
    create_run_storage,
    encode_events_after,
    iter_closing_events,
    read_log_lines,
)
from workbench.runs.state import RunState, reduce_events
from workbench.runs.types import Origin


def fork_run(run: Run, seq: int) -> Run:
    """Create a run with the events of `run` up to and including `seq`, ending any open turn.

    No workspace file is changed, and the fork does not inherit the approval rules of `run`. Raise
    WorkbenchError if the log does not start with `RunCreated` at or before `seq`.
    """
    event_line_pairs = read_log_lines(run)
    line_count = sum(event.seq <= seq for event, _ in event_line_pairs)
    if not line_count or not isinstance(event_line_pairs[0][0], RunCreated):
        raise WorkbenchError("The start of this run's log is missing, so it cannot be forked.")
    if (
        line_count < len(event_line_pairs)
        and isinstance(next_event := event_line_pairs[line_count][0], TurnEnded)
        and next_event.ending == "done"
    ):
        line_count += 1
    events = [event for event, _ in event_line_pairs[:line_count]]
    origin = Origin("fork", run.id, events[-1].seq)
    created_record = msgspec.json.decode(event_line_pairs[0][1]) | {"origin": origin}
    state = reduce_events(events)
    closing_events = list(iter_closing_events(state, "The run was forked here."))
    if run.state.workspace and run.state.workspace != state.workspace:
        # Recording the selection marks the inherited changes as not approved for this workspace.
        closing_events.append(WorkspaceChosen(run.state.workspace))
    with create_run_storage() as (run_id, blobs):
        copy_blobs(events, run.blobs, blobs)
        inherited_lines = (line for _, line in event_line_pairs[1:line_count])
        closing_lines = encode_events_after(events[-1], closing_events, events[-1].time)
        return Run.from_lines(run_id, [encode_line(created_record), *inherited_lines, *closing_lines])


def fork_before_message(run: Run, message_seq: int) -> Run:
    """Fork `run` before the message `message_seq` and the turn that it started, to send a replacement."""
    previous_events = [event for event in run.events if event.seq < message_seq]
    while len(previous_events) > 1 and isinstance(previous_events[-1], TurnStarted | Configured):
        previous_events.pop()
    return fork_run(run, previous_events[-1].seq if previous_events else 0)


def get_row_end_seq(state: RunState, index: int) -> int:
    """Return the last seq of the row at `index`, including a step's calls and a call's result.

    A fork at that seq contains the complete row.
    """
    row = state.rows[index]
    calls = [row] if isinstance(row, Call) else []
    seqs = [row.seq]
    if isinstance(row, Step) and row.finished:
        seqs.append(row.finished.seq)
        calls = [call for call in state.rows[index:] if isinstance(call, Call) and call.step_index == index]
    return max(seqs + [event.seq for call in calls for event in call.events])
