"""Send one model request and stream its response, retrying transient failures."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from workbench.agent.context_window import ContextWindow
from workbench.agent.recorder import EventRecorder
from workbench.agent.turn import TurnAbortedError
from workbench.providers.anthropic.request import build_request_options, find_rejected_entry
from workbench.providers.anthropic.stream_parser import ResponseAccumulator
from workbench.providers.base import Provider, ProviderError
from workbench.providers.conversation import Conversation
from workbench.providers.model_info import ModelInfo
from workbench.runs.events import StepFinished, StepStarted
from workbench.runs.run import Run
from workbench.runs.types import Failure, Json
from workbench.settings.schema import Effort

MAX_RETRIES = 8
MAX_BACKOFF_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 15 * 60


class ContextOverflowError(TurnAbortedError):
    """The request exceeds the context window. A caller that can shrink it catches this and retries."""


@dataclass
class StepRunner:
    """Sends one agent's requests to `provider`, and records every attempt as a step."""

    run: Run
    conversation: Conversation
    context_window: ContextWindow
    recorder: EventRecorder
    provider: Provider
    model_id: str
    model_info: ModelInfo
    effort: Effort | None
    initial_backoff_seconds: float
    raise_if_cancelled: Callable[[], None]
    check_limits: Callable[[], None]

    async def run_step(self, summary_prompt: str = "", summary_until_seq: int | None = None) -> StepFinished:
        """Request a response to the conversation, with retries, and return the recorded `StepFinished`.

        A non-empty `summary_prompt` requests a summary of the entries before `summary_until_seq` (None: all
        entries); that response is not added to the conversation. Raises ContextOverflowError if the request
        is too large, and TurnAbortedError on a limit or any other failure that retries did not resolve.
        """
        retry_count = 0
        while True:
            start_event = self._start_step(summary_prompt, summary_until_seq)
            accumulator = ResponseAccumulator()
            try:
                await self._stream_response(start_event, accumulator)
                return self._finish_step(start_event, accumulator)
            except asyncio.CancelledError:
                self._finish_step(start_event, accumulator, Failure("stopped", "Stopped."))
                raise
            except ProviderError as error:
                delay_seconds = self._get_retry_delay(error, retry_count)
                retry_at = None if delay_seconds is None else time.time() + delay_seconds
                self._finish_step(start_event, accumulator, Failure(error.kind, str(error), retry_at))
                if delay_seconds is None:
                    raise self._build_abort_error(error, retry_count) from error
                if error.kind == "binding":
                    # Recording the configuration again strips earlier thinking blocks from later requests.
                    self.recorder.record_event(self.conversation.configured)
            await asyncio.sleep(delay_seconds)
            retry_count += 1

    def _start_step(self, summary_prompt: str, summary_until_seq: int | None) -> StepStarted:
        self.raise_if_cancelled()
        self.check_limits()
        options = build_request_options(self.model_info, self.effort, self.context_window.max_response_tokens)
        if summary_prompt and self.conversation.configured.tools:
            options["tool_choice"] = {"type": "none"}
        context_usage = self.context_window.estimate_token_usage()
        return self.recorder.record_event(
            StepStarted(self.model_id, options, context_usage, summary_prompt, summary_until_seq)
        )

    async def _stream_response(self, start_event: StepStarted, accumulator: ResponseAccumulator) -> None:
        row_index = self.run.state.open_step_row_indexes[start_event.agent]
        request_body = self.conversation.build_request_body(start_event)
        async with aclosing(self.provider.stream_response(request_body)) as events:
            async for event in events:
                accumulator.apply_event(event)
                if event.get("type") in ("content_block_start", "content_block_delta"):
                    self.run.set_streaming_blocks(row_index, accumulator.streaming_blocks)
        if accumulator.stop_reason is None:
            raise ProviderError("transient", "The response stream ended without a stop reason.")

    def _finish_step(
        self, start_event: StepStarted, accumulator: ResponseAccumulator, failure: Failure | None = None
    ) -> StepFinished:
        blocks, usage = (
            self._assign_unique_call_ids(accumulator.build_blocks(), start_event),
            accumulator.usage,
        )
        cost = self.provider.calculate_cost(accumulator.metadata.model or start_event.model, usage)
        retention_mode = _get_retention_mode(accumulator.stop_reason, blocks, failure)
        finish_event = StepFinished(
            blocks,
            "none" if start_event.summary_prompt else retention_mode,
            accumulator.stop_reason,
            accumulator.metadata.stop_details,
            usage,
            cost if usage.total or failure else None,  # without token counts the cost is unknown, not zero
            accumulator.first_token_time,
            accumulator.metadata.id or "",
        )
        return self.recorder.record_event(replace(finish_event, failure=failure))

    def _assign_unique_call_ids(self, blocks: list[Json], start_event: StepStarted) -> list[Json]:
        """Replace missing and duplicate call ids in `blocks`, in place.

        Some local servers number the calls of each response from zero, and the API rejects duplicate ids.
        """
        used_ids: set[str] = set()
        for index, block in enumerate(blocks):
            if block["type"] == "tool_use":
                if (
                    not block.get("id")
                    or block["id"] in used_ids
                    or block["id"] in self.run.state.call_row_indexes
                ):
                    block["id"] = f"call_{start_event.seq}_{index}"
                used_ids.add(block["id"])
        return blocks

    def _get_retry_delay(self, error: ProviderError, retry_count: int) -> float | None:
        """Return the seconds to wait before retrying after `error`, or None if it should not be retried."""
        if error.kind == "binding":
            return 0 if any(entry.has_thinking for entry in self.conversation.entries) else None
        if error.kind != "transient" or retry_count >= MAX_RETRIES:
            return None
        if error.retry_after_seconds is not None:
            return error.retry_after_seconds if error.retry_after_seconds <= MAX_RETRY_AFTER_SECONDS else None
        # The first retry is immediate: the usual cause is a keep-alive connection that the server closed.
        if not retry_count:
            return 0
        return min(self.initial_backoff_seconds * 2.0 ** (retry_count - 1), MAX_BACKOFF_SECONDS)

    def _build_abort_error(self, error: ProviderError, retry_count: int) -> TurnAbortedError:
        if error.kind == "overflow":
            self.context_window.handle_overflow(error.context_window)
            return ContextOverflowError("failed", str(error))
        if error.kind == "transient":
            attempt_message = f" The request failed {retry_count + 1} times." if retry_count else ""
            return TurnAbortedError("failed", f"{error}{attempt_message} Try again later.")
        invalid_entry = (
            find_rejected_entry(str(error), self.conversation.entries) if error.kind == "invalid" else None
        )
        return TurnAbortedError("failed", str(error), invalid_entry.seq if invalid_entry else None)


def _get_retention_mode(
    stop_reason: str | None, blocks: list[Json], failure: Failure | None
) -> Literal["all", "text", "none"]:
    """Return which of `blocks` are retained in the conversation.

    Tool calls are retained, and therefore executed, only if `failure` is None and `stop_reason` is
    "tool_use".
    """
    if failure:
        return "text" if failure.kind == "stopped" else "none"
    if stop_reason in ("refusal", "schema_enforcement_failed"):
        return "none"
    has_calls = any(block["type"] == "tool_use" for block in blocks)
    is_complete_text = stop_reason in ("end_turn", "stop_sequence", "pause_turn") and not has_calls
    return "all" if stop_reason == "tool_use" or is_complete_text else "text"
