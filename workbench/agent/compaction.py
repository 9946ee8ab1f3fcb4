"""Free context space by replacing older conversation history with a summary. The log retains all events."""

from dataclasses import dataclass
from itertools import accumulate, takewhile

from msgspec.structs import replace

from workbench.agent.context_window import ContextWindow
from workbench.agent.recorder import EventRecorder
from workbench.agent.step_runner import ContextOverflowError, StepRunner
from workbench.agent.turn import TurnAbortedError
from workbench.providers.conversation import Conversation
from workbench.providers.entries import ConversationEntry, build_summary_entry
from workbench.runs.events import Compacted, LeftOut, Noted

# The fraction of `max_history_bytes` for user messages that are repeated verbatim next to the summary.
MAX_USER_MESSAGES_FRACTION = 0.2
# Summarising a smaller fraction of the history would save less than the request costs.
MIN_SUMMARIZED_FRACTION = 0.1
# Size estimates vary slightly between steps.
SIZE_TOLERANCE_FACTOR = 1.05
SUMMARY_PROMPT_TEMPLATE = (
    "This conversation is about to be replaced by a summary, from which you will carry on. Write it now: "
    "what the user asked for and every preference or correction of theirs, what is done, what was rejected "
    "and why, the files and facts that matter, with exact names and values, and what remains. "
    "Reply with the summary alone, in at most {max_words} words."
)
SUMMARY_RETRY_PROMPTS = (
    "",
    " Call no tool: write the summary as text.",
    " Your last reply held no summary. Write only that.",
)
RESULTS_TOO_LARGE_PROMPT = (
    "Your last calls ran, but they and their results do not fit in the context. Make fewer at once."
)


@dataclass
class Compactor:
    """Compacts one agent's conversation. Its methods raise TurnAbortedError if no summary can be obtained."""

    conversation: Conversation
    context_window: ContextWindow
    step_runner: StepRunner
    recorder: EventRecorder

    async def compact_history_if_full(self) -> None:
        """Summarise older entries until the context window is not full or summarising would not help."""
        while self.context_window.is_full:
            if not await self._summarize_older_entries():
                return

    async def recover_from_overflow(self, overflow_error: TurnAbortedError) -> None:
        """Shrink the conversation after `overflow_error`: summarise it, or else exclude its largest entry.

        Raises TurnAbortedError if the largest entry is not a response or a tool result, or is too small for
        its exclusion to help.
        """
        if await self._summarize_older_entries():
            return
        largest_entry = max(self.conversation.entries, key=lambda entry: entry.estimated_size)
        if (
            largest_entry.kind not in ("result", "response")
            or largest_entry.estimated_size <= 2 * largest_entry.to_placeholder().estimated_size
        ):
            hint = "Exclude the largest item, or pick a model with a larger context window."
            raise TurnAbortedError("failed", f"{overflow_error} {hint}", largest_entry.seq)
        self.recorder.record_event(LeftOut(largest_entry.seq))
        # Excluding a response also removes its tool results, which can leave the model nothing to answer.
        if not self.conversation.is_awaiting_response:
            self.recorder.record_event(Noted(RESULTS_TOO_LARGE_PROMPT, to_model=True))

    async def summarize_history(self) -> None:
        """Summarise the conversation at the user's request, however full the context window is.

        Raises TurnAbortedError with the ending "done" if the model has not responded yet.
        """
        if not any(entry.kind == "response" for entry in self.conversation.entries):
            raise TurnAbortedError("done", "There is nothing to summarise yet.")
        await self.compact_history_if_full()
        if self.conversation.is_awaiting_response:  # unanswered entries are retained verbatim
            await self._summarize_older_entries()
        else:
            await self._replace_with_summary([])

    async def _summarize_older_entries(self) -> bool:
        """Summarise the entries before the last response, and return whether a summary was recorded.

        Each time the summary request overflows the context window, the summarised range is halved.
        """
        entries = self.conversation.entries
        split_indexes = _find_split_indexes(entries)
        if not split_indexes or not _should_summarize_entries(entries, split_indexes[-1]):
            return False
        # The entries before a response once fitted in one request, but possibly in a larger context window.
        cumulative_sizes = list(accumulate(entry.estimated_size for entry in entries))
        max_bytes = self.context_window.max_history_bytes * SIZE_TOLERANCE_FACTOR
        fitting_indexes = [index for index in split_indexes if cumulative_sizes[index - 1] <= max_bytes]
        split_indexes = fitting_indexes or split_indexes[:1]
        while split_indexes:
            try:
                await self._replace_with_summary(entries[split_indexes[-1] :])
                return True
            except ContextOverflowError:
                split_indexes = split_indexes[: len(split_indexes) // 2]
        return False

    async def _replace_with_summary(self, retained_entries: list[ConversationEntry]) -> None:
        """Replace all entries before `retained_entries` with a summary."""
        until_seq = retained_entries[0].seq if retained_entries else None
        summary, seq = await self._request_summary(until_seq)
        older_entries = takewhile(lambda entry: entry.seq != until_seq, self.conversation.sent_entries)
        user_messages = [text for entry in older_entries for text in entry.user_messages if text.strip()]
        max_message_bytes = int(self.context_window.max_history_bytes * MAX_USER_MESSAGES_FRACTION)
        retained_messages = _select_messages_within_budget(user_messages, max_message_bytes)
        event = Compacted(summary, until_seq or seq, retained_messages)
        new_entries = [build_summary_entry(event), *(entry.strip_thinking() for entry in retained_entries)]
        self.recorder.record_event(
            replace(event, context=self.context_window.estimate_token_usage(new_entries))
        )

    async def _request_summary(self, until_seq: int | None) -> tuple[str, int]:
        """Return a summary of the entries before `until_seq` (None: all entries), and its response's seq."""
        max_words = min(max(self.context_window.max_history_bytes // 50, 100), 3000)
        prompt = SUMMARY_PROMPT_TEMPLATE.format(max_words=max_words)
        for retry_prompt in SUMMARY_RETRY_PROMPTS:
            step = await self.step_runner.run_step(prompt + retry_prompt, until_seq)
            if step.stop_reason == "refusal":
                break
            summary = "".join(block["text"] for block in step.blocks if block["type"] == "text").strip()
            # Some servers ignore tool_choice, and text that only introduces a tool call is not a summary.
            if summary and not any(block["type"] == "tool_use" for block in step.blocks):
                return summary, step.seq
        raise TurnAbortedError(
            "failed", "The model wrote no summary, so the run could not be compacted. Try again."
        )


def _find_split_indexes(entries: list[ConversationEntry]) -> list[int]:
    """Return the indexes at which `entries` can be split without separating calls from their results."""
    response_indexes = [
        index
        for index, entry in enumerate(entries)
        if index and entry.kind == "response" and entries[index - 1].role == "user"
    ]
    valid_indexes = [index for index in response_indexes if not entries[index].has_deferred_server_results]
    return [index for index in valid_indexes if index > 1 or entries[0].kind != "summary"]


def _should_summarize_entries(entries: list[ConversationEntry], split_index: int) -> bool:
    older_size = sum(entry.estimated_size for entry in entries[:split_index] if entry.kind != "summary")
    return older_size >= MIN_SUMMARIZED_FRACTION * sum(entry.estimated_size for entry in entries)


def _select_messages_within_budget(messages: list[str], max_bytes: int) -> list[str]:
    """Return the `messages` that fit in `max_bytes`, preferring the first (the task) and then the newest."""
    selected_indexes = []
    for index in [0, *range(len(messages) - 1, 0, -1)] if messages else []:
        if (message_bytes := len(messages[index].encode())) <= max_bytes:
            selected_indexes.append(index)
            max_bytes -= message_bytes
    return [messages[index] for index in sorted(selected_indexes)]
