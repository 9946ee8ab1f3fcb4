"""Copying a run's log lines and blobs, for forks, imports and exports.

Lines are copied as bytes, which preserves event types and fields that this version does not recognise.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.events import (
    CallDecided,
    CallFinished,
    CallProposed,
    Event,
    MessageSent,
    StepFinished,
    TurnEnded,
    UndoAbandoned,
    Undone,
    UndoStarted,
)
from workbench.runs.log import decode_line, encode_line
from workbench.runs.run import Run, generate_run_id
from workbench.runs.state import RunState
from workbench.runs.types import Attachment, Change, Failure, Version


def read_log_lines(run: Run) -> list[tuple[Event, bytes]]:
    """Read the log of `run` from disk and return an (event, line) pair for each valid line."""
    try:
        lines = run.path.read_bytes().split(b"\n")
    except OSError as error:
        raise WorkbenchError(f"The run could not be read: {error}") from error
    return [(event, line + b"\n") for line in lines if (event := decode_line(line))]


def iter_closing_events(state: RunState, reason: str) -> Iterator[Event]:
    """Yield events that end the open undo, steps, calls and turn of `state`, citing `reason`.

    Appending them to a copied log that stops during a turn allows the copy to be continued.
    """
    if state.open_undo:
        yield UndoAbandoned()
    for agent in state.open_step_row_indexes:
        yield StepFinished([], kept="none", failure=Failure("stopped", reason), agent=agent)
    for call in reversed(state.get_open_calls()):  # a subagent's calls must end before its parent call
        if call.has_started:
            text = f"{reason} This call had started, and its outcome is unknown."
            yield CallFinished(call.id, "unknown", text, agent=call.agent)
        else:
            yield CallFinished(call.id, "cancelled", f"{reason} This call did not run.", agent=call.agent)
    if state.metrics.is_busy or state.open_call_row_indexes:
        yield TurnEnded("stopped", reason)


def encode_events_after(last_event: Event, events: Iterable[Event], time: float | None) -> list[bytes]:
    """Encode `events` as log lines with the timestamp `time` and the seqs that follow `last_event`."""
    return [
        encode_line(replace(event, seq=seq, time=time))
        for seq, event in enumerate(events, last_event.seq + 1)
    ]


def get_event_changes(event: Event) -> list[Change]:
    """Return the proposed, amended or applied changes in `event`, if it has any."""
    match event:
        case CallProposed():
            return event.proposal.changes
        case CallDecided():
            return event.verdict.changes or []
        case CallFinished() | UndoStarted() | Undone():
            return event.changes
    return []


def get_event_attachments(event: Event) -> list[Attachment]:
    """Return the attachments of `event`, if it has any."""
    return event.attachments if isinstance(event, MessageSent | CallFinished) else []


def collect_digests(events: Iterable[Event]) -> set[str]:
    """Return the digests of all blobs that `events` reference."""
    blob_references: list[Version | Attachment | None] = []
    output_digests = set()
    for event in events:
        blob_references += get_event_attachments(event)
        blob_references += [
            version for change in get_event_changes(event) for version in (change.before, change.after)
        ]
        if isinstance(event, CallFinished):
            blob_references += event.seen.values()
            output_digests.add(event.full_text)
    return (output_digests | {reference.digest for reference in blob_references if reference}) - {""}


def copy_blobs(events: Iterable[Event], source: BlobStore, target: BlobStore) -> None:
    """Copy the blobs that `events` reference from `source` to `target`, skipping missing ones."""
    for digest in collect_digests(events):
        with suppress(BlobNotFoundError):
            target.put_masked_bytes(digest, source.get_masked_bytes(digest))


@contextmanager
def create_run_storage() -> Iterator[tuple[str, BlobStore]]:
    """Yield the id and blob store for a new run, and delete its blobs if the `with` block raises.

    An OSError is re-raised as WorkbenchError.
    """
    run_id = generate_run_id()
    blobs = BlobStore(run_id)
    try:
        yield run_id, blobs
    except BaseException as error:
        blobs.delete_all_blobs()
        if isinstance(error, OSError):
            raise WorkbenchError(f"The new run could not be saved: {error}") from error
        raise
