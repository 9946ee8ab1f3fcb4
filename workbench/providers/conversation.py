"""Reduction of one agent's events to the conversation that is sent to the model.

The conversation is append-only wherever possible, so that requests hit the prompt cache.
"""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import dropwhile, takewhile

from workbench.common.errors import WorkbenchError
from workbench.providers.anthropic.request import MessageBuffer, encode_request
from workbench.providers.entries import (
    ConversationEntry,
    build_finished_call_entry,
    build_message_entry,
    build_note_entry,
    build_response_entry,
    build_result_entry,
    build_summary_entry,
    build_undo_entry,
    estimate_size,
)
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import (
    CallFinished,
    Compacted,
    Configured,
    Event,
    LeftOut,
    MessageSent,
    Noted,
    StepFinished,
    StepStarted,
    Undone,
)
from workbench.runs.log import encode_line
from workbench.runs.types import ContextUse, Json


class ConversationState:
    """The conversation that results from the events applied so far."""

    def __init__(self, blobs: BlobStore) -> None:
        self.configured = Configured("", [])
        self.prefix_sizes = (0, 0)  # bytes in the system prompt and in the tool definitions
        self.tokens_per_byte = 1 / 3  # a conservative estimate until a response reports its usage
        self.sent_messages = MessageBuffer()  # in the order in which they were first sent
        self.pending_results: dict[str, ConversationEntry] = {}  # by call ID, for the last response
        self.queued_entries: list[ConversationEntry] = []  # messages and notes, sent after those results
        self.is_paused = False  # the last response must be resent unchanged for the server to continue it
        self._is_summarizing = False
        self._blobs = blobs

    def apply_event(self, event: Event) -> None:
        """Apply `event`, the agent's next event. It is ignored if it does not affect the conversation."""
        match event:
            case StepStarted():
                self._is_summarizing = bool(event.summary_prompt)
                self._flush_pending_entries()
            case StepFinished():
                self._calibrate_token_ratio(event)
                self._add_response(event)
            case CallFinished() if event.call in self.pending_results:
                self.pending_results[event.call] = build_finished_call_entry(event, self._blobs)
            case MessageSent():
                self.queued_entries.append(build_message_entry(event, self._blobs))
            case Noted() if event.to_model:
                self.queued_entries.append(build_note_entry(event.seq, event.text))
            case Undone():
                self.queued_entries.append(build_undo_entry(event))
            case Configured():
                self.configured = event
                self.prefix_sizes = len(event.system.encode()), estimate_size(event.tools)
                self._rebuild_messages(self.sent_messages.entries)
            case Compacted():
                sent_entries = self.sent_messages.entries
                retained_entries = dropwhile(lambda entry: entry.seq != event.until, sent_entries)
                self._rebuild_messages([build_summary_entry(event), *retained_entries])
            case LeftOut():
                self._exclude_entry(event.item)

    def get_pending_entries(self) -> list[ConversationEntry]:
        """Return the entries that the next request appends.

        While a server tool call is open, the API accepts only tool results, so queued entries are withheld.
        """
        return [
            *self.pending_results.values(),
            *([] if self._has_open_server_calls() else self.queued_entries),
        ]

    def _has_open_server_calls(self) -> bool:
        return bool(_get_open_server_call_ids(self.sent_messages.entries))

    def _flush_pending_entries(self) -> None:
        self.sent_messages.extend(self.get_pending_entries())
        self.pending_results = {}
        if not self._has_open_server_calls():
            self.queued_entries = []

    def _calibrate_token_ratio(self, event: StepFinished) -> None:
        # With server tools, usage is the sum of several passes and does not equal the prompt size.
        used_server_tools = any(block["type"] == "server_tool_use" for block in event.blocks)
        is_representative = not (self._is_summarizing or used_server_tools)
        if event.usage.prompt and self.sent_messages.entries and is_representative:
            total_size = sum(self.prefix_sizes) + self.sent_messages.size_by_kind.total()
            self.tokens_per_byte = min(max(event.usage.prompt / total_size, 0.1), 1.0)

    def _add_response(self, event: StepFinished) -> None:
        open_call_ids = _get_open_server_call_ids(self.sent_messages.entries)
        if response_entry := build_response_entry(event):
            self.sent_messages.extend([*self.pending_results.values(), response_entry])
            self.is_paused = event.stop_reason == "pause_turn" or self._has_open_server_calls()
            # Real results replace these placeholders, which keep the request valid if the log is corrupt.
            self.pending_results = {
                call_id: build_result_entry(0, call_id, "The result was lost.", is_error=True)
                for call_id in response_entry.call_ids
            }
        # Drop open server calls if the response that should contain their results was truncated or refused.
        if (
            open_call_ids
            and event.kept != "all"
            and (response_entry or not (event.failure or self._is_summarizing))
        ):
            self._rebuild_messages(self.sent_messages.entries, open_call_ids)
            self.is_paused = False

    def _exclude_entry(self, seq: int) -> None:
        excluded_entries = [entry for entry in self.sent_messages.entries if entry.seq == seq]
        orphaned_call_ids = {call_id for entry in excluded_entries for call_id in entry.call_ids}
        server_call_ids = {
            call_id
            for entry in excluded_entries
            for call_id in entry.server_call_ids | entry.server_result_call_ids
        }

        def apply_exclusion(entries: list[ConversationEntry]) -> list[ConversationEntry]:
            retained_entries = [
                entry
                for entry in entries
                if entry.kind != "result" or entry.result_call_id not in orphaned_call_ids
            ]
            return [entry.to_placeholder() if entry.seq == seq else entry for entry in retained_entries]

        self._rebuild_messages(apply_exclusion(self.sent_messages.entries), server_call_ids)
        self.is_paused = self._has_open_server_calls()
        self.queued_entries = apply_exclusion(self.queued_entries)
        self.pending_results = {
            entry.result_call_id: entry for entry in apply_exclusion([*self.pending_results.values()])
        }

    def _rebuild_messages(
        self, entries: list[ConversationEntry], dropped_call_ids: Set[str] = frozenset()
    ) -> None:
        """Rebuild `sent_messages` from `entries`, without thinking blocks.

        The server tool calls in `dropped_call_ids` are removed too. A thinking block is bound to everything
        before it, so any change to that prefix invalidates it.
        """
        self.sent_messages = MessageBuffer(
            entry.strip_thinking().strip_server_calls(dropped_call_ids) for entry in entries
        )


def _get_open_server_call_ids(entries: list[ConversationEntry]) -> set[str]:
    """Return the IDs of the server tool calls that have no result in the last response of `entries`."""
    last_response = next((entry for entry in reversed(entries) if entry.kind == "response"), None)
    return last_response.server_call_ids - last_response.server_result_call_ids if last_response else set()


class Conversation:
    """A live view of the conversation of the agent `agent_id`.

    `events` may keep growing: each property and method first applies any new events.
    """

    def __init__(self, agent_id: str, events: Sequence[Event], blobs: BlobStore) -> None:
        self.agent_id = agent_id
        self._events = events
        self._next_event_index = 0
        self._state = ConversationState(blobs)

    @property
    def configured(self) -> Configured:
        """The event that holds the current system prompt and tool definitions."""
        return self._sync_state().configured

    @property
    def tokens_per_byte(self) -> float:
        """The estimated token density, calibrated from the usage that responses report."""
        return self._sync_state().tokens_per_byte

    @property
    def sent_entries(self) -> list[ConversationEntry]:
        """The entries of previous requests and their responses, without pending entries."""
        return self._sync_state().sent_messages.entries

    @property
    def entries(self) -> list[ConversationEntry]:
        """The entries that a request would contain now."""
        state = self._sync_state()
        return [*state.sent_messages.entries, *state.get_pending_entries()]

    @property
    def is_awaiting_response(self) -> bool:
        """Whether the model has input to respond to, or a paused response to continue."""
        state = self._sync_state()
        is_unanswered = any(
            last_entry.role == "user" or state.is_paused for last_entry in state.sent_messages.entries[-1:]
        )
        return is_unanswered or bool(state.pending_results or state.queued_entries)

    def matches_configuration(self, system_prompt: str, tool_definitions: list[Json]) -> bool:
        """Return whether `system_prompt` and `tool_definitions` equal those in `configured`, once masked."""
        return encode_line((system_prompt, tool_definitions)) == encode_line(
            (self.configured.system, self.configured.tools)
        )

    def estimate_context_use(self, entries: list[ConversationEntry] | None = None) -> ContextUse:
        """Estimate the tokens in a request that contains `entries`, by default the current entries."""
        state = self._sync_state()
        size_by_kind = state.sent_messages.size_by_kind.copy() if entries is None else Counter()
        for entry in state.get_pending_entries() if entries is None else entries:
            size_by_kind[entry.kind] += entry.estimated_size
        section_sizes = (
            *state.prefix_sizes,
            size_by_kind.total() - size_by_kind["result"],
            size_by_kind["result"],
        )
        system_tokens, tool_tokens, message_tokens, result_tokens = (
            round(size * state.tokens_per_byte) for size in section_sizes
        )
        return ContextUse(
            system=system_tokens, tools=tool_tokens, messages=message_tokens, results=result_tokens
        )

    def build_request_body(self, step: StepStarted) -> bytes:
        """Return the JSON request body for `step`, which must be the step that has just started."""
        messages = self._sync_state().sent_messages
        if step.summary_prompt:
            summarized_entries = takewhile(lambda entry: entry.seq != step.summary_until, messages.entries)
            messages = MessageBuffer([*summarized_entries, build_note_entry(step.seq, step.summary_prompt)])
        return encode_request(step, self.configured, messages)

    def _sync_state(self) -> ConversationState:
        while self._next_event_index < len(self._events):
            if (event := self._events[self._next_event_index]).agent == self.agent_id:
                self._state.apply_event(event)
            self._next_event_index += 1
        return self._state


def rebuild_request_body(events: Sequence[Event], seq: int, blobs: BlobStore) -> bytes:
    """Return the exact request body of the step that event `seq` started.

    Raises WorkbenchError if `seq` is not a `StepStarted` event.
    """
    for index, event in enumerate(events):
        if event.seq == seq and isinstance(event, StepStarted):
            return Conversation(event.agent, events[: index + 1], blobs).build_request_body(event)
    raise WorkbenchError(f"No step starts at event {seq}.")
