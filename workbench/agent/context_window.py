"""Divide a model's context window between the history, tool results and the response."""

from dataclasses import dataclass

from msgspec.structs import replace

from workbench.providers.conversation import Conversation
from workbench.providers.entries import ConversationEntry
from workbench.runs.types import ContextUse

MAX_RESPONSE_TOKENS = 64_000  # includes thinking tokens
MAX_RESPONSE_FRACTION = 0.2
# The rest of the window is reserved for the response, or for a summary and its prompt.
COMPACTION_THRESHOLD_FRACTION = 0.75
# The fraction of `max_history_bytes` that the tool results of one step may use.
MAX_RESULTS_FRACTION = 0.35
MIN_RESULT_BYTES = 400
MAX_RESULT_BYTES = 50_000


@dataclass
class ContextWindow:
    """The size of a model's context window, and the budgets that follow from it for `conversation`."""

    conversation: Conversation
    size_tokens: int
    is_size_assumed: bool  # True if the server did not report the size
    max_output_tokens: int

    @property
    def max_response_tokens(self) -> int:
        """The `max_tokens` value for the next request."""
        return min(MAX_RESPONSE_TOKENS, self.max_output_tokens, int(self.size_tokens * MAX_RESPONSE_FRACTION))

    @property
    def max_history_bytes(self) -> int:
        """The budget for messages and tool results, after the system prompt and tool definitions."""
        prefix_tokens = self.conversation.estimate_context_use([]).used
        history_tokens = self.size_tokens * COMPACTION_THRESHOLD_FRACTION - prefix_tokens
        return max(int(history_tokens / self.conversation.tokens_per_byte), 0)

    @property
    def is_full(self) -> bool:
        """Whether the estimated size of the next request exceeds the compaction threshold."""
        used_tokens = self.conversation.estimate_context_use().used
        return used_tokens > self.size_tokens * COMPACTION_THRESHOLD_FRACTION

    def estimate_token_usage(self, entries: list[ConversationEntry] | None = None) -> ContextUse:
        """Return the estimated token usage of a request with `entries` (None: the current conversation)."""
        context_usage = self.conversation.estimate_context_use(entries)
        return replace(context_usage, window=self.size_tokens, assumed=self.is_size_assumed)

    def get_max_result_bytes(self, call_count: int) -> int:
        """Return the size limit for each tool result of a step that has `call_count` calls."""
        bytes_per_result = int(self.max_history_bytes * MAX_RESULTS_FRACTION / call_count)
        return min(max(bytes_per_result, MIN_RESULT_BYTES), MAX_RESULT_BYTES)

    def handle_overflow(self, actual_size_tokens: int | None) -> None:
        """Correct `size_tokens` after the server reported a context overflow.

        `actual_size_tokens` is the window size according to the server. If it is None, `size_tokens` is
        lowered to the conversation's estimated size, but by at most a factor of 8.
        """
        if actual_size_tokens:
            self.size_tokens, self.is_size_assumed = actual_size_tokens, False
        elif (used_tokens := self.conversation.estimate_context_use().used) < self.size_tokens:
            self.size_tokens, self.is_size_assumed = max(used_tokens, self.size_tokens // 8), True
