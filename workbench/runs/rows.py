"""The rows that the chat and the timeline display. Rows are immutable: the reducer replaces them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from workbench.runs.events import (
    MAIN,
    TRUNCATED,
    CallDecided,
    CallEvent,
    CallFinished,
    CallProposed,
    CallStarted,
    Compacted,
    LeftOut,
    MessageSent,
    Noted,
    Outcome,
    StepFinished,
    StepStarted,
    TurnEnded,
    Undone,
)
from workbench.runs.types import Json, Proposal, Verdict


class BaseRow(Struct, frozen=True, gc=False):
    """The fields common to all rows."""

    seq: int  # the seq of the event that created the row
    time: float | None
    agent: str


class Message(BaseRow, frozen=True):
    """A user message."""

    sent: MessageSent
    is_steering: bool  # sent during a turn, after its first step started


class Step(BaseRow, frozen=True):
    """One model request. Retries of a step are separate rows with the same `number`."""

    number: int
    started: StepStarted
    finished: StepFinished | None = None

    @property
    def is_retried(self) -> bool:
        """Whether the request failed and a retry was scheduled."""
        failure = self.finished.failure if self.finished else None
        return failure is not None and failure.retry_at is not None

    @property
    def blocks(self) -> list[Json]:
        """The content blocks to display.

        Empty if the step is unfinished, was retried (the retry repeats the content) or was refused (its
        output must be discarded).
        """
        if self.finished is None or self.is_retried or self.finished.stop_reason == "refusal":
            return []
        return self.finished.blocks

    @property
    def text(self) -> str:
        """The concatenated text of `blocks`."""
        return _join_text_blocks(self.blocks)


class CallSpan(Struct, frozen=True, gc=False):
    """An interval, in Unix seconds, during which a call waited for approval or ran."""

    kind: Literal["waiting", "running"]
    start: float
    end: float | None  # None while the span is in progress


class Call(BaseRow, frozen=True):
    """A tool call and the events recorded for it so far."""

    id: str
    name: str
    arguments: Json
    step_index: int  # the index of its step's row
    events: tuple[CallEvent, ...] = ()

    @property
    def proposal(self) -> Proposal | None:
        """The latest proposal, or None if there is none yet."""
        proposals = (event.proposal for event in reversed(self.events) if isinstance(event, CallProposed))
        return next(proposals, None)

    @property
    def verdict(self) -> Verdict | None:
        """The latest verdict, or None if there is none yet."""
        verdicts = (event.verdict for event in reversed(self.events) if isinstance(event, CallDecided))
        return next(verdicts, None)

    @property
    def has_started(self) -> bool:
        return any(isinstance(event, CallStarted) for event in self.events)

    @property
    def finished(self) -> CallFinished | None:
        """The event with the call's result, or None while the call is open."""
        return self.events[-1] if self.events and isinstance(self.events[-1], CallFinished) else None

    @property
    def state(self) -> Literal["queued", "waiting", "running"] | Outcome:
        """The outcome of a finished call, or the current phase of an open one."""
        match self.events[-1] if self.events else None:
            case CallFinished(outcome=outcome):
                return outcome
            case CallProposed(question=question) if question:
                return "waiting"
            case CallStarted():
                return "running"
            case _:
                return "queued"

    @property
    def spans(self) -> list[CallSpan]:
        """The intervals spent waiting for approval or running, omitting those without timestamps."""
        spans = []
        for event, next_event in zip(self.events, (*self.events[1:], None), strict=False):
            end = next_event.time if next_event else None
            if event.time is None or (next_event and end is None):
                continue
            if isinstance(event, CallStarted):
                spans.append(CallSpan("running", event.time, end))
            elif isinstance(event, CallProposed) and event.question:
                spans.append(CallSpan("waiting", event.time, end))
        return spans


class Note(BaseRow, frozen=True):
    """A notice of an action by Workbench or the user. A turn that ends normally has none."""

    event: Noted | Compacted | LeftOut | Undone | TurnEnded
    item: Message | Step | Call | None = None  # the row that was excluded, or that the server rejected


Row = Message | Step | Call | Note


def get_content_seq(row: Row) -> int | None:
    """Return the seq of the event with the content sent to the model for `row`, or None if there is none."""
    if isinstance(row, Step | Call):
        return row.finished.seq if row.finished else None
    return row.seq if isinstance(row, Message) else None


def get_last_answer(rows: Sequence[Row], agent: str = MAIN) -> str:
    """Return the text of the latest response of `agent`, including continuations over several steps.

    The result is empty if the latest message has no response with text.
    """
    blocks: list[Json] = []
    for row in reversed(rows):
        if row.agent != agent:
            continue
        if isinstance(row, Message) or (blocks and isinstance(row, Call)):
            break
        if isinstance(row, Step) and row.text and row.finished and not row.started.summary_prompt:
            if blocks and not _has_continuation(row.finished):
                break
            blocks[:0] = row.blocks
    return _join_text_blocks(blocks)


def _has_continuation(event: StepFinished) -> bool:
    """Return whether the response in `event` was truncated or paused before any tool call began."""
    has_calls = any(block.get("type") == "tool_use" for block in event.blocks)
    return event.stop_reason in (*TRUNCATED, "pause_turn") and not has_calls


def _join_text_blocks(blocks: list[Json]) -> str:
    """Concatenate the text of `blocks`, inserting a paragraph break where a server-side tool was used.

    Adjacent blocks get no separator, because citations split a sentence into several blocks.
    """
    text = separator = ""
    for block in blocks:
        if block.get("type") == "server_tool_use":
            separator = "\n\n" if text else ""
        elif block.get("type") == "text" and (block_text := block.get("text")):
            text, separator = text + separator + block_text, ""
    return text
