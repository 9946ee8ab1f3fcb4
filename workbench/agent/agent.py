"""The interface through which a front end starts, steers, stops and resumes the turns of one run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from workbench.agent.config import AgentConfig
from workbench.agent.loop import AgentLoop
from workbench.agent.recovery import cancel_open_steps_and_calls, recover_run
from workbench.agent.turn import Turn, TurnAbortedError
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_local_time
from workbench.providers.base import ProviderError
from workbench.providers.conversation import Conversation
from workbench.providers.model_info import ModelInfo, find_model_info
from workbench.runs.events import MAIN, MessageSent, Noted, TurnEnded, TurnStarted
from workbench.runs.run import Run
from workbench.runs.types import Attachment
from workbench.security.masking import mask_text
from workbench.workspace.run_workspace import get_run_workspace

logger = logging.getLogger(__name__)


class Agent:
    """Executes the turns of `run`, one at a time, on the caller's event loop.

    Each method that runs a turn returns its `TurnEnded` event, including when the turn fails or is stopped.
    It raises WorkbenchError only if the turn cannot start or the log cannot be written. Cancelling the
    calling task stops the turn, saves the run and raises CancelledError.
    """

    def __init__(self, run: Run, config: AgentConfig, conversation: Conversation | None = None) -> None:
        self.run = run
        self.config = config
        self._conversation = conversation or Conversation(MAIN, run.events, run.blobs)
        self._task: asyncio.Task[None] | None = None
        self._is_stopping = self._is_suspending = self._has_steering_message = False

    @property
    def is_busy(self) -> bool:
        """Whether a turn is in progress."""
        return self._task is not None

    async def send_message(self, text: str, attachments: Sequence[Attachment] = ()) -> TurnEnded:
        """Run a turn that starts with the user message `text` and its `attachments`."""
        return await self._run_turn(AgentLoop.run_steps, lambda: self._record_message(text, attachments))

    async def resume_turn(self) -> TurnEnded:
        """Run a turn without a new message: after a limit, failure or stop, or for a pending approval."""
        return await self._run_turn(AgentLoop.run_steps, self._record_continue_prompt)

    async def compact_history(self) -> TurnEnded:
        """Run a turn that replaces the conversation history with a summary."""
        return await self._run_turn(AgentLoop.compact_history, lambda: None)

    def send_steering_message(self, text: str, attachments: Sequence[Attachment] = ()) -> None:
        """Record `text` and `attachments` as a user message for the current turn's next request."""
        self._record_message(text, attachments)
        self._has_steering_message = True

    def stop_turn(self) -> None:
        """Cancel the turn in progress, if there is one, without waiting for it to end."""
        # A second cancellation would interrupt the cleanup that the first one started.
        if self._task and not self._is_stopping:
            self._is_stopping = True
            self._task.cancel()

    def suspend_turn(self) -> None:
        """Stop the turn before exiting. A pending approval stays open and is requested again on resume."""
        self._is_suspending = self.run.metrics.status == "waiting"
        self.stop_turn()

    async def _run_turn(
        self, loop_action: Callable[[AgentLoop], Awaitable[None]], record_input: Callable[[], None]
    ) -> TurnEnded:
        if self.is_busy:
            raise WorkbenchError(f"Run {self.run.id} already has a turn in progress.")
        with self.run.acquire_writer():
            get_run_workspace(self.run)  # raises before anything is recorded if the workspace is missing
            if not recover_run(self.run):
                self.run.record_event(TurnStarted(self.config.limits))
            self._record_notices()
            record_input()
            self._is_stopping = self._is_suspending = False
            end_event = self._end_turn(await self._run_turn_task(loop_action))
            if (caller_task := asyncio.current_task()) and caller_task.cancelling():
                self.run.sync_to_disk()
                raise asyncio.CancelledError
            await asyncio.to_thread(self.run.sync_to_disk)
            return end_event

    async def _run_turn_task(self, loop_action: Callable[[AgentLoop], Awaitable[None]]) -> TurnEnded:
        self._has_steering_message = False
        task = self._task = asyncio.create_task(self._run_agent_loop(loop_action))
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                self.stop_turn()
        self._task = None
        end_event = _build_turn_ended(task)
        if end_event.ending != "done":
            return end_event
        # A steering message can arrive during a compaction, or just after the final response.
        if not (self._has_steering_message and self._conversation.is_awaiting_response):
            return end_event
        return TurnEnded("stopped") if self._is_stopping else await self._run_turn_task(AgentLoop.run_steps)

    async def _run_agent_loop(self, loop_action: Callable[[AgentLoop], Awaitable[None]]) -> None:
        workspace = get_run_workspace(self.run)
        model_info = await self._fetch_model_info()
        turn = Turn(self.run, self.config, workspace, model_info, lambda: self._is_stopping)
        await loop_action(AgentLoop(turn, self._conversation))

    async def _fetch_model_info(self) -> ModelInfo:
        try:
            available_models = await self.config.provider.list_models()
        except ProviderError:
            # Not every server lists its models, and the first request reports any real failure.
            available_models = []
        return find_model_info(self.config.model_id, available_models)

    def _end_turn(self, end_event: TurnEnded) -> TurnEnded:
        if self._is_suspending and self.run.metrics.status == "waiting":
            return end_event
        reason = "The user stopped the run." if end_event.ending == "stopped" else "The run failed."
        cancel_open_steps_and_calls(self.run, reason)
        return self.run.record_event(end_event)

    def _record_notices(self) -> None:
        """Record each of `config.notices` once per run, even if its cause persists across turns."""
        recorded_notices = {event.text for event in self.run.events if isinstance(event, Noted)}
        for notice in self.config.notices:
            if mask_text(notice) not in recorded_notices:
                self.run.record_event(Noted(notice))

    def _record_message(self, text: str, attachments: Sequence[Attachment]) -> None:
        self.run.record_event(MessageSent(text, list(attachments), format_local_time()))

    def _record_continue_prompt(self) -> None:
        if not self._conversation.is_awaiting_response:
            self.run.record_event(Noted("The user asks you to continue.", to_model=True))


def _build_turn_ended(task: asyncio.Task[None]) -> TurnEnded:
    try:
        task.result()
    except asyncio.CancelledError:
        return TurnEnded("stopped")
    except TurnAbortedError as abort_error:
        return TurnEnded(abort_error.ending, str(abort_error), abort_error.suspect_seq)
    except WorkbenchError as error:
        return TurnEnded("failed", str(error))
    except Exception as error:
        logger.exception("A turn failed unexpectedly")
        return TurnEnded("failed", f"Workbench failed unexpectedly: {type(error).__name__}: {error}")
    return TurnEnded("done")
