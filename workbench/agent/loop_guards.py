"""Detect a loop that makes no progress: repeated tool calls, or responses without an answer or a call."""

from collections import deque
from itertools import takewhile

import msgspec

from workbench.agent.turn import TurnAbortedError
from workbench.providers.conversation import Conversation
from workbench.runs.events import TRUNCATED, StepFinished
from workbench.runs.rows import Call

MAX_RESPONSE_ATTEMPTS = 3
MAX_CONSECUTIVE_PAUSES = 10
MAX_CYCLE_STEPS = 4  # the detector stores three cycles of this length
REPETITION_WARNING_PROMPT = (
    "You are repeating the same calls and getting the same results. "
    "Try a different approach, or stop and tell the user what is blocking you."
)


class RepetitionDetector:
    """Detects cycles of up to MAX_CYCLE_STEPS steps that have identical calls and results."""

    def __init__(self) -> None:
        self._step_hashes: deque[int] = deque(maxlen=3 * MAX_CYCLE_STEPS)
        self._has_warned = False

    def detect_repetition(self, calls: list[Call]) -> str:
        """Add one step's finished `calls`, and return a warning for the model if a cycle began, else "".

        Raises TurnAbortedError if the cycle repeats after the warning.
        """
        outcomes = [(call.name, call.arguments, call.finished and call.finished.text) for call in calls]
        self._step_hashes.append(hash(msgspec.json.encode(outcomes, order="sorted")))
        cycle_count = max(
            self._count_repeated_steps(period) // max(period, 2) for period in range(1, MAX_CYCLE_STEPS + 1)
        )
        if cycle_count >= 2 and self._has_warned:
            raise TurnAbortedError(
                "limit", "Paused, because the model keeps making the same calls with the same results."
            )
        should_warn = cycle_count >= 1 and not self._has_warned
        self._has_warned = cycle_count >= 1
        return REPETITION_WARNING_PROMPT if should_warn else ""

    def _count_repeated_steps(self, period: int) -> int:
        """Return how many consecutive latest steps equal the step `period` steps before them."""
        step_hashes, repeat_count = self._step_hashes, 0
        while (
            repeat_count + period < len(step_hashes)
            and step_hashes[-1 - repeat_count] == step_hashes[-1 - repeat_count - period]
        ):
            repeat_count += 1
        return repeat_count


class StopReasonHandler:
    """Decides from each response's stop reason whether to continue, retry or abort the turn."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._attempt_count = 0

    def handle_step(self, step: StepFinished) -> str:
        """Return a retry prompt for the model if `step` needs one, else "".

        Raises TurnAbortedError on a refusal, an unexpected stop reason, or too many consecutive retries.
        """
        stop_reason = step.stop_reason
        has_calls = any(block["type"] == "tool_use" for block in step.blocks)
        has_text = any(block["type"] == "text" and block["text"].strip() for block in step.blocks)
        if stop_reason == "refusal":
            details = step.stop_details or {}
            explanation = ": ".join(
                str(details[key]) for key in ("category", "explanation") if details.get(key)
            )
            suffix = f" ({explanation})" if explanation else ""
            hint = "Rephrase the request, or pick another model."
            error_message = f"The model declined to answer{suffix}. {hint}"
            raise TurnAbortedError("failed", error_message, self._find_refused_entry_seq())
        if stop_reason == "pause_turn":
            return self._count_retry_attempt(
                "", "The server's tools paused the turn repeatedly.", max_attempts=MAX_CONSECUTIVE_PAUSES
            )
        if stop_reason in TRUNCATED and has_calls:
            return self._count_retry_attempt(
                "Your response was truncated inside a tool call, so no call ran. Use smaller calls.",
                "The model's tool calls repeatedly exceeded its output limit.",
            )
        if stop_reason in TRUNCATED:
            return self._count_retry_attempt(
                "Your response was truncated. Continue from exactly where it ended.",
                "The model's responses repeatedly exceeded its output limit.",
            )
        if stop_reason == "schema_enforcement_failed":
            return self._count_retry_attempt(
                "Your response violated a tool's schema and was discarded. Try again.",
                "The model's calls repeatedly violated a tool's schema.",
            )
        expected_reasons = ("tool_use",) if has_calls else ("tool_use", "end_turn", "stop_sequence")
        if stop_reason not in expected_reasons:
            raise TurnAbortedError(
                "failed", f"The response had an unexpected stop reason ({stop_reason}), so no call in it ran."
            )
        if not (has_text or has_calls):
            return self._count_retry_attempt(
                "Your response was empty. Continue, or say that you are done.",
                "The model's responses are empty.",
            )
        self._attempt_count = 0
        return ""

    def _find_refused_entry_seq(self) -> int | None:
        """Return the seq of the largest unanswered message or result, the most likely cause of a refusal.

        The model keeps refusing while that entry is in the history.
        """
        sent_entries = self._conversation.sent_entries
        unanswered_entries = takewhile(lambda entry: entry.role == "user", reversed(sent_entries))
        candidates = [entry for entry in unanswered_entries if entry.kind in ("message", "result")]
        return max(candidates, key=lambda entry: entry.estimated_size).seq if candidates else None

    def _count_retry_attempt(
        self, retry_prompt: str, error_message: str, max_attempts: int = MAX_RESPONSE_ATTEMPTS
    ) -> str:
        """Increment the attempt count and return `retry_prompt`.

        Raises TurnAbortedError with `error_message` when the count reaches `max_attempts`.
        """
        self._attempt_count += 1
        if self._attempt_count >= max_attempts:
            hint = "Ask for less at once, or pick another model."
            raise TurnAbortedError("failed", f"{error_message} Stopped after {max_attempts} attempts. {hint}")
        return retry_prompt
