"""The reducer that derives a run's state, rows and metrics from its events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, assert_never

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.runs.events import (
    MAIN,
    CallDecided,
    CallEvent,
    CallFinished,
    CallProposed,
    CallStarted,
    Chosen,
    Compacted,
    Configured,
    Ending,
    Event,
    LeftOut,
    MessageSent,
    Noted,
    Renamed,
    RunCreated,
    StepFinished,
    StepStarted,
    TurnEnded,
    TurnStarted,
    UndoAbandoned,
    Undone,
    UndoStarted,
    Unknown,
    WorkspaceChosen,
)
from workbench.runs.rows import Call, Message, Note, Row, Step, get_content_seq
from workbench.runs.types import ContextUse, Origin, OriginKind, Usage, Version
from workbench.settings.schema import Limits

MAX_TITLE_CHARS = 80
RunStatus = Literal["new", "working", "waiting"] | Ending


class UsageTotals(Struct, frozen=True, gc=False):
    """The accumulated usage and cost of a sequence of steps."""

    step_count: int = 0
    usage: Usage = msgspec.field(default_factory=Usage)
    cost: float = 0.0  # US dollars, for the steps with a known price
    has_unknown_cost: bool = False  # at least one step has no known price, so `cost` is a lower bound

    def add_step(self, event: StepFinished) -> "UsageTotals":
        """Return new totals that include the usage in `event`. A failed step is not added to `step_count`."""
        return UsageTotals(
            self.step_count + (event.failure is None),
            self.usage + event.usage,
            self.cost + (event.cost or 0.0),
            self.has_unknown_cost
            or (event.cost is None and (event.usage.total > 0 or event.failure is None)),
        )


class RunMetrics(Struct, frozen=True, gc=False):
    """An immutable snapshot of a run's status, limits, usage and context size."""

    status: RunStatus = "new"
    limits: Limits = msgspec.field(default_factory=Limits)
    turn_totals: UsageTotals = UsageTotals()
    run_totals: UsageTotals = UsageTotals()
    context: ContextUse = msgspec.field(default_factory=ContextUse)
    model: str = ""
    # The main agent's last step is in progress or failed, so the totals' `step_count` does not include it.
    is_response_pending: bool = False

    @property
    def is_busy(self) -> bool:
        """Whether a turn is in progress, including one that is waiting for approval."""
        return self.status in ("working", "waiting")


@dataclass
class RunState:
    """The state derived from a run's events, updated in place by `apply_event`."""

    title: str = ""
    workspace: str | None = None
    origin: Origin | None = None
    system_prompt: str | None = None  # a fork's override of the system prompt
    rows: list[Row] = field(default_factory=list)
    metrics: RunMetrics = field(default_factory=RunMetrics)
    call_row_indexes: dict[str, int] = field(default_factory=dict)  # by call id
    open_call_row_indexes: dict[str, int] = field(default_factory=dict)  # by call id, until the result
    open_step_row_indexes: dict[str, int] = field(default_factory=dict)  # by agent, until the response
    open_undo: UndoStarted | None = None
    # The file versions known to the model, by agent and then by path.
    seen_versions: defaultdict[str, dict[str, Version | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _waiting_call_ids: set[str] = field(default_factory=set)
    _next_step_numbers: dict[str, int] = field(default_factory=dict)  # by agent
    _turn_has_steps: bool = False

    def has_origin(self, kind: OriginKind) -> bool:
        """Return whether the run has an origin of the given `kind`."""
        return self.origin is not None and self.origin.kind == kind

    def get_call(self, call_id: str) -> Call:
        """Return the row of `call_id`. Raise KeyError if there is no such call."""
        row = self.rows[self.call_row_indexes[call_id]]
        assert isinstance(row, Call)
        return row

    def get_open_calls(self, agent: str | None = None) -> list[Call]:
        """Return the calls of `agent` that have no result yet, or those of all agents if it is None."""
        calls = map(self.get_call, self.open_call_row_indexes)
        return [call for call in calls if agent is None or call.agent == agent]

    def apply_event(self, event: Event) -> Sequence[int]:
        """Update the state with `event` and return the indices of the added and replaced rows.

        An event for a step or call that is not open, as in a corrupt log, is ignored.
        """
        match event:
            case CallProposed() | CallDecided() | CallStarted() | CallFinished():
                return self._apply_call_event(event)
            case StepStarted():
                return self._start_step(event)
            case StepFinished():
                return self._finish_step(event)
            case MessageSent():
                return self._add_message(event)
            case TurnStarted():
                self._turn_has_steps = False
                self.metrics = replace(
                    self.metrics,
                    status="working",
                    limits=event.limits,
                    turn_totals=UsageTotals(),
                    is_response_pending=False,
                )
            case TurnEnded():
                self.metrics = replace(self.metrics, status=event.ending)
                if event.ending != "done" or event.message:
                    return self._add_note(event, event.suspect)
            case LeftOut():
                return () if event.quiet else self._add_note(event, event.item)
            case Noted() | Compacted():
                if isinstance(event, Compacted) and event.agent == MAIN:
                    self.metrics = replace(self.metrics, context=event.context)
                return self._add_row(Note(event.seq, event.time, event.agent, event))
            case UndoStarted():
                self.open_undo = event
            case UndoAbandoned():
                self.open_undo = None
            case Undone():
                self.open_undo = None
                return self._add_row(Note(event.seq, event.time, event.agent, event))
            case RunCreated():
                self.workspace, self.origin = event.workspace, event.origin
            case WorkspaceChosen():
                self.workspace = event.workspace
            case Chosen():
                is_imported = self.has_origin("import")
                self.system_prompt = None if is_imported else event.system_prompt
                self.metrics = replace(self.metrics, model=event.model)
            case Renamed():
                self.title = event.title
            case Configured() | Unknown():
                pass
            case _:
                assert_never(event)
        return ()

    def _add_row(self, row: Row) -> list[int]:
        self.rows.append(row)
        return [len(self.rows) - 1]

    def _add_note(self, event: TurnEnded | LeftOut, item_seq: int | None) -> list[int]:
        matching_rows = (
            row
            for row in reversed(self.rows)
            if not isinstance(row, Note) and get_content_seq(row) == item_seq
        )
        referenced_row = None if item_seq is None else next(matching_rows, None)
        return self._add_row(Note(event.seq, event.time, event.agent, event, referenced_row))

    def _add_message(self, event: MessageSent) -> list[int]:
        if not self.title:
            words = event.text[: MAX_TITLE_CHARS * 4].split() or [
                attachment.name for attachment in event.attachments
            ]
            self.title = " ".join(words)[:MAX_TITLE_CHARS]
        is_steering = event.agent == MAIN and self.metrics.is_busy and self._turn_has_steps
        return self._add_row(Message(event.seq, event.time, event.agent, event, is_steering))

    def _start_step(self, event: StepStarted) -> list[int]:
        self._turn_has_steps = True
        self.open_step_row_indexes[event.agent] = len(self.rows)
        if event.agent == MAIN:
            self.metrics = replace(
                self.metrics, context=event.context, model=event.model, is_response_pending=True
            )
        number = self._next_step_numbers.get(event.agent, 1)
        return self._add_row(Step(event.seq, event.time, event.agent, number, event))

    def _finish_step(self, event: StepFinished) -> list[int]:
        if (index := self.open_step_row_indexes.pop(event.agent, None)) is None:
            return []
        step = self.rows[index]
        assert isinstance(step, Step)
        step = self.rows[index] = replace(step, finished=event)
        self._next_step_numbers[event.agent] = step.number + (not step.is_retried)
        is_response_pending = (
            event.failure is not None if event.agent == MAIN else self.metrics.is_response_pending
        )
        self.metrics = replace(
            self.metrics,
            turn_totals=self.metrics.turn_totals.add_step(event),
            run_totals=self.metrics.run_totals.add_step(event),
            is_response_pending=is_response_pending,
        )
        changed_indexes = [index]
        for block in event.blocks if event.kept == "all" else ():
            # In a corrupt log, an empty or duplicate id would make a call its own subagent.
            if (
                block["type"] == "tool_use"
                and (call_id := block["id"])
                and call_id not in self.call_row_indexes
            ):
                self.call_row_indexes[call_id] = self.open_call_row_indexes[call_id] = len(self.rows)
                call = Call(event.seq, event.time, event.agent, call_id, block["name"], block["input"], index)
                changed_indexes += self._add_row(call)
        return changed_indexes

    def _apply_call_event(self, event: CallEvent) -> list[int]:
        if (index := self.open_call_row_indexes.get(event.call)) is None:
            return []
        call = self.get_call(event.call)
        self.rows[index] = replace(call, events=(*call.events, event))
        if isinstance(event, CallFinished):
            del self.open_call_row_indexes[event.call]
            self.seen_versions[event.agent].update(event.seen)
        if isinstance(event, CallProposed) and event.question:
            self._waiting_call_ids.add(event.call)
            self.metrics = replace(self.metrics, status="waiting")
        elif event.call in self._waiting_call_ids:
            self._waiting_call_ids.remove(event.call)
            self.metrics = replace(self.metrics, status="waiting" if self._waiting_call_ids else "working")
        return [index]


def reduce_events(events: Iterable[Event]) -> RunState:
    """Return the state that results from applying `events` in order."""
    state = RunState()
    for event in events:
        state.apply_event(event)
    return state
