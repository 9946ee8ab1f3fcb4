"""Convert an imported `Transcript` to run events."""

from typing import assert_never

from msgspec.structs import replace

from workbench.history.importers.transcript import (
    NoteItem,
    PromptItem,
    ResponseItem,
    SummaryItem,
    Transcript,
    TranscriptCall,
    TranscriptItem,
    allocate_call_id,
    sanitize_identifier,
)
from workbench.runs.events import (
    FORMAT,
    MAIN,
    CallFinished,
    CallProposed,
    CallStarted,
    Compacted,
    Event,
    LeftOut,
    MessageSent,
    Noted,
    RunCreated,
    StepFinished,
    StepStarted,
    TurnEnded,
    TurnStarted,
)
from workbench.runs.redaction import find_secret_paths
from workbench.runs.types import Proposal
from workbench.settings.schema import Limits

NO_LIMITS = Limits(None, None, None)


def build_events(transcript: Transcript, initial_events: list[Event]) -> list[Event]:
    """Return the events of a run with the content of `transcript`.

    `initial_events` describe the entire run, such as its title, and are inserted after `RunCreated`.
    """
    builder = _EventBuilder()
    for event in (RunCreated(FORMAT, None), *initial_events):
        builder.add_event(event, None)
    builder.add_transcript(transcript, MAIN)
    builder.end_turn()
    return builder.events


class _EventBuilder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._call_ids: set[str] = set()
        self._is_in_turn = False
        self._last_response: ResponseItem | None = None  # the latest response in the current turn

    def add_event(self, event: Event, time: float | None) -> int:
        """Append `event` with the next sequence number and `time`, and return that number."""
        self.events.append(replace(event, seq=len(self.events) + 1, time=time))
        return len(self.events)

    def add_transcript(self, transcript: Transcript, agent_id: str) -> None:
        """Append the events of `transcript` for `agent`, with `LeftOut` events for abandoned items."""
        abandoned_seqs: list[int] = []
        for item in transcript.items:
            if not item.is_abandoned:
                self._add_left_out_events(abandoned_seqs, agent_id)
            if agent_id == MAIN:
                self._update_turn_state(item)
            seq = self._add_item(item, agent_id)
            if item.is_abandoned and isinstance(item, PromptItem | ResponseItem):
                abandoned_seqs.append(seq)
        self._add_left_out_events(abandoned_seqs, agent_id)

    def end_turn(self) -> None:
        """End the open turn, if any: as "done" if its last response has no calls, or else "stopped"."""
        if self._is_in_turn:
            has_final_answer = self._last_response is not None and not self._last_response.calls
            self.add_event(TurnEnded("done" if has_final_answer else "stopped"), self.events[-1].time)
        self._is_in_turn, self._last_response = False, None

    def _update_turn_state(self, item: TranscriptItem) -> None:
        response = self._last_response
        if isinstance(item, PromptItem) and response and not (item.is_steering and response.calls):
            self.end_turn()
        if isinstance(item, PromptItem | ResponseItem) and not self._is_in_turn:
            self._is_in_turn = True
            self.add_event(TurnStarted(NO_LIMITS), item.time)
        if isinstance(item, ResponseItem):
            self._last_response = item

    def _add_left_out_events(self, seqs: list[int], agent_id: str) -> None:
        while seqs:
            self.add_event(LeftOut(seqs.pop(0), quiet=True, agent=agent_id), self.events[-1].time)

    def _add_item(self, item: TranscriptItem, agent_id: str) -> int:
        match item:
            case PromptItem(content=content):
                return self.add_event(
                    MessageSent(content.text, content.attachments, agent=agent_id), item.time
                )
            case ResponseItem():
                return self._add_response(item, agent_id)
            case NoteItem():
                to_model = item.to_model and not item.is_abandoned
                return self.add_event(Noted(item.text, to_model, agent=agent_id), item.time)
            case SummaryItem(is_abandoned=True):
                return self.add_event(Noted(item.text, agent=agent_id), item.time)
            case SummaryItem():
                return self.add_event(Compacted(item.text, len(self.events) + 1, agent=agent_id), item.time)
            case _:
                assert_never(item)

    def _add_response(self, response: ResponseItem, agent_id: str) -> int:
        for call in response.calls:
            call.block["id"] = allocate_call_id(call.block["id"], self._call_ids)
            call.block["name"] = sanitize_identifier(call.block["name"])
        # A step starts at the preceding message or call result. After any other event, the time is unknown.
        previous_event = self.events[-1]
        start_time = previous_event.time if isinstance(previous_event, MessageSent | CallFinished) else None
        self.add_event(
            StepStarted(response.model, agent=agent_id), _get_valid_start_time(start_time, response.time)
        )
        finish_event = StepFinished(
            response.blocks,
            stop_reason=response.stop_reason,
            usage=response.usage,
            cost=response.cost,
            message_id=response.message_id,
            agent=agent_id,
        )
        seq = self.add_event(finish_event, response.time)
        for call in response.calls:
            self._start_call(call, agent_id)
        for call in sorted(response.calls, key=lambda call: call.result_time or 0):
            self._finish_call(call, agent_id)
        return seq

    def _start_call(self, call: TranscriptCall, agent_id: str) -> None:
        if secret_paths := find_secret_paths(call.block["input"]):
            proposal = Proposal("external", paths=secret_paths, cautions=["secret"])
            self.add_event(CallProposed(call.block["id"], proposal, agent=agent_id), call.time)
        if call.result:
            start_time = _get_valid_start_time(call.time, call.result_time)
            self.add_event(CallStarted(call.block["id"], agent=agent_id), start_time)

    def _finish_call(self, call: TranscriptCall, agent_id: str) -> None:
        call_id = call.block["id"]
        if call.subagent:
            self.add_transcript(call.subagent, call_id)
        finish_event = CallFinished(
            call_id, "unknown", "The transcript contains no result for this call.", agent=agent_id
        )
        if call.result:
            finish_event = replace(
                finish_event,
                outcome="error" if call.is_error else "ok",
                text=call.result.text,
                attachments=call.result.attachments,
                full_text=call.full_text_digest,
                changes=call.changes,
            )
        self.add_event(finish_event, call.result_time)


def _get_valid_start_time(start_time: float | None, end_time: float | None) -> float | None:
    return start_time if start_time is not None and end_time is not None and start_time <= end_time else None
