"""Run events. Each event is one line of a run's log.

The docstrings of the event classes are the descriptions in docs/run.schema.json.
"""

from typing import Literal

from msgspec import Struct, field

from workbench.runs.types import (
    Attachment,
    Change,
    ContextUse,
    Failure,
    Json,
    Origin,
    Proposal,
    Usage,
    Verdict,
    Version,
)
from workbench.runs.validation import Count, Time, is_valid_block
from workbench.settings.schema import Limits

FORMAT = 1  # the log format version
MAIN = ""  # the `agent` value of the main agent's events
# The stop reasons of a truncated response.
TRUNCATED = ("max_tokens", "server_timeout", "model_context_window_exceeded")


class Base(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """The fields common to all events."""

    seq: Count = 0  # the sequence number, starting at 1; assigned when the event is recorded
    time: Time | None = 0.0  # Unix seconds, assigned when recorded; None if an import has no timestamp
    agent: str = MAIN  # for a subagent's events, the id of the call that started the subagent


class RunCreated(Base, frozen=True, tag="run_created"):
    """The first event of every log."""

    format: int
    workspace: str | None
    origin: Origin | None = None


class Renamed(Base, frozen=True, tag="renamed"):
    """The run's title was set."""

    title: str


class WorkspaceChosen(Base, frozen=True, tag="workspace_chosen"):
    """The user selected the workspace directory that the run uses from this event on."""

    workspace: str


class Chosen(Base, frozen=True, tag="chosen"):
    """The model and system prompt that the user selected for a fork. They override the settings."""

    model: str
    system_prompt: str | None = None


class Configured(Base, frozen=True, tag="configured"):
    """The system prompt and tool definitions for later requests, which omit previous thinking blocks."""

    system: str
    tools: list[Json]


class TurnStarted(Base, frozen=True, tag="turn_started"):
    """A turn started with a new budget: for a message, or to resume after a limit, a failure or a stop."""

    limits: Limits


class MessageSent(Base, frozen=True, tag="message_sent"):
    """A user message. It is included in the next request, so one sent during a turn steers that turn."""

    text: str
    attachments: list[Attachment] = []
    clock: str = ""  # the local date, time and time zone, as sent to the model


class Noted(Base, frozen=True, tag="noted"):
    """A note from Workbench. It is also sent to the model if `to_model` is true."""

    text: str
    to_model: bool = False


class StepStarted(Base, frozen=True, tag="step_started"):
    """A model request is about to be sent. This event and the preceding ones determine its exact body."""

    model: str
    options: Json = {}  # the request's other fields: max_tokens, thinking and so on
    context: ContextUse = field(default_factory=ContextUse)
    summary_prompt: str = ""  # non-empty if the step requests a summary for compaction
    summary_until: int | None = None  # if set, only the history before this seq is summarised


class StepFinished(Base, frozen=True, tag="step_finished"):
    """The response's content blocks, verbatim. Its tool_use blocks become calls only if `kept` is "all"."""

    blocks: list[Json]
    kept: Literal["all", "text", "none"] = "all"  # which blocks later requests include
    stop_reason: str | None = None
    stop_details: Json | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # US dollars; None when the price is unknown
    first_token: Time | None = None  # when the first token arrived, in Unix seconds
    message_id: str = ""
    failure: Failure | None = None

    def __post_init__(self) -> None:
        if not all(map(is_valid_block, self.blocks)):
            raise ValueError("A content block in `blocks` has a missing or invalid field.")


class CallProposed(Base, frozen=True, tag="call_proposed"):
    """A call's proposal. Another may follow, such as for a command's file changes or a fetch's redirect."""

    call: str
    proposal: Proposal
    question: str = ""  # why the user's approval is required; empty if it is not


class CallDecided(Base, frozen=True, tag="call_decided"):
    """The verdict on a call's latest proposal."""

    call: str
    verdict: Verdict


class CallStarted(Base, frozen=True, tag="call_started"):
    """A call is about to take effect."""

    call: str


Outcome = Literal["ok", "error", "rejected", "cancelled", "unknown"]


class CallFinished(Base, frozen=True, tag="call_finished"):
    """The result of a call. Every call has exactly one."""

    call: str
    outcome: Outcome
    text: str  # the result text sent to the model
    summary: str = ""  # a short label for the call's row, such as "7 matches"
    attachments: list[Attachment] = []
    changes: list[Change] = []  # the changes that were applied
    seen: dict[str, Version | None] = {}  # by path, the file versions now known to the model
    full_text: str = ""  # if `text` was truncated, the digest of the complete text
    table: list[list[str]] = []  # for display only; the first row is the header


class Compacted(Base, frozen=True, tag="compacted"):
    """Later requests replace the history before the seq `until` with `summary`."""

    summary: str
    until: int
    instructions: list[str] = []  # the user's previous messages, retained verbatim
    context: ContextUse = field(default_factory=ContextUse)  # the context usage after compaction


class LeftOut(Base, frozen=True, tag="left_out"):
    """Later requests replace the message, response or result whose seq is `item` with a placeholder."""

    item: int
    quiet: bool = False  # part of a batch that a single note reports, so it gets no row


class UndoStarted(Base, frozen=True, tag="undo_started"):
    """`changes` are about to be applied. `Undone` or `UndoAbandoned` follows, even after a crash."""

    changes: list[Change]
    calls: list[str] = []
    redo: bool = False


class UndoAbandoned(Base, frozen=True, tag="undo_abandoned"):
    """The undo that was started ended without changing any file."""


class Undone(Base, frozen=True, tag="undone"):
    """The user reverted file changes or, if `redo` is true, reverted a previous undo."""

    changes: list[Change]  # as applied by the undo, so `before` is the version that it replaced
    calls: list[str] = []
    redo: bool = False


Ending = Literal["done", "stopped", "limit", "failed", "interrupted"]


class TurnEnded(Base, frozen=True, tag="turn_ended"):
    """A turn ended for the reason in `ending`."""

    ending: Ending
    message: str = ""  # the reason for the ending, and what the user can do next
    suspect: int | None = None  # the seq of a stored item that the server rejected


class Unknown(Base, frozen=True, tag="unknown"):
    """A placeholder for an event type that this version does not recognise. The log retains the line."""


CallEvent = CallProposed | CallDecided | CallStarted | CallFinished
Event = (
    RunCreated
    | Renamed
    | WorkspaceChosen
    | Chosen
    | Configured
    | TurnStarted
    | MessageSent
    | Noted
    | StepStarted
    | StepFinished
    | CallEvent
    | Compacted
    | LeftOut
    | UndoStarted
    | UndoAbandoned
    | Undone
    | TurnEnded
    | Unknown
)
