"""The agent loop, which alternates between model requests and tool calls."""

from workbench.agent.approval_gate import ApprovalGate
from workbench.agent.compaction import Compactor
from workbench.agent.context_window import ContextWindow
from workbench.agent.loop_guards import RepetitionDetector, StopReasonHandler
from workbench.agent.recorder import EventRecorder
from workbench.agent.step_runner import ContextOverflowError, StepRunner
from workbench.agent.tool_executor import ToolExecutor
from workbench.agent.turn import Turn, TurnAbortedError
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_local_time, join_paragraphs
from workbench.providers.conversation import Conversation
from workbench.runs.events import Configured, MessageSent, Noted, StepFinished
from workbench.runs.rows import Call, get_last_answer
from workbench.tools.registry import get_tool_metadata

MAX_SUBAGENT_DEPTH = 2
MAX_SUBAGENTS_PER_TURN = 16
SUBAGENT_PROMPT = "You are a subagent. Another agent gave you this task, and reads only your last reply."


class AgentLoop:
    """Runs one agent's `conversation` during `turn`. `depth` is its nesting level; the main agent's is 0."""

    def __init__(self, turn: Turn, conversation: Conversation, depth: int = 0) -> None:
        self.turn, self.conversation, self.depth = turn, conversation, depth
        self.run, self.config = turn.run, turn.config
        self.recorder = EventRecorder(self.run, conversation.agent_id)
        self.tools = {
            tool.name: tool
            for tool in self.config.tools
            if depth < MAX_SUBAGENT_DEPTH or not get_tool_metadata(tool.name).starts_subagent
        }
        window_tokens = turn.model_info.context_window
        self.context_window = ContextWindow(
            conversation,
            size_tokens=window_tokens or self.config.assumed_context_tokens,
            is_size_assumed=not window_tokens,
            max_output_tokens=turn.model_info.max_output_tokens,
        )
        self.step_runner = StepRunner(
            run=self.run,
            conversation=conversation,
            context_window=self.context_window,
            recorder=self.recorder,
            provider=self.config.provider,
            model_id=self.config.model_id,
            model_info=turn.model_info,
            effort=self.config.effort,
            initial_backoff_seconds=self.config.initial_backoff_seconds,
            raise_if_cancelled=turn.raise_if_cancelled,
            check_limits=turn.check_limits,
        )
        self.compactor = Compactor(conversation, self.context_window, self.step_runner, self.recorder)
        self.approval_gate = ApprovalGate(
            run=self.run,
            workspace_root=str(turn.workspace.root),
            rule_store=self.config.rule_store,
            approver=self.config.approver,
            recorder=self.recorder,
            get_mode=lambda: turn.config.mode,
            raise_if_cancelled=turn.raise_if_cancelled,
        )

    async def run_steps(self) -> None:
        """Execute open calls and request responses until the conversation no longer awaits a response.

        Raises TurnAbortedError on a limit or an unrecoverable failure.
        """
        self._record_configuration()
        repetition_detector, stop_reason_handler = RepetitionDetector(), StopReasonHandler(self.conversation)
        while True:
            if calls := await self._execute_open_calls():
                self._notify_model(repetition_detector.detect_repetition(calls))
            if not self.conversation.is_awaiting_response:
                return
            self._notify_model(stop_reason_handler.handle_step(await self._run_step()))

    async def compact_history(self) -> None:
        """Execute any open calls, then summarise the conversation.

        Raises TurnAbortedError with the ending "stopped" if the conversation still awaits a response.
        """
        self._record_configuration()
        await self._execute_open_calls()
        is_unfinished = self.conversation.is_awaiting_response
        await self.compactor.summarize_history()
        if is_unfinished:
            raise TurnAbortedError("stopped", "The task is not finished yet.")

    def _record_configuration(self) -> None:
        """Record the system prompt and tool definitions if they differ from the last recorded ones."""
        system_prompt = join_paragraphs(self.config.system_prompt, SUBAGENT_PROMPT if self.depth else "")
        tool_definitions = [
            *(tool.get_definition() for tool in self.tools.values()),
            *self.config.server_tools,
        ]
        if not self.conversation.matches_configuration(system_prompt, tool_definitions):
            self.recorder.record_event(Configured(system_prompt, tool_definitions))

    async def _run_step(self) -> StepFinished:
        """Run one step, compacting the conversation as often as needed to fit the context window."""
        while True:
            await self.compactor.compact_history_if_full()
            reserved_tokens = self.context_window.max_response_tokens
            try:
                step = await self.step_runner.run_step()
            except ContextOverflowError as overflow_error:
                # Some servers count `max_tokens` towards the window. If the corrected window size lowered
                # `max_response_tokens`, a retry may succeed without compaction.
                if (
                    self.context_window.is_size_assumed
                    or self.context_window.is_full
                    or self.context_window.max_response_tokens >= reserved_tokens
                ):
                    await self.compactor.recover_from_overflow(overflow_error)
                continue
            if step.stop_reason == "model_context_window_exceeded":
                self.context_window.handle_overflow(step.usage.total)
            return step

    async def _execute_open_calls(self) -> list[Call]:
        """Execute this agent's calls that have no result, and return them with their results."""
        state = self.run.state
        if calls := state.get_open_calls(self.conversation.agent_id):
            executor = ToolExecutor(
                tools=self.tools,
                run=self.run,
                workspace=self.turn.workspace,
                run_store=self.config.run_store,
                approval_gate=self.approval_gate,
                recorder=self.recorder,
                max_result_bytes=self.context_window.get_max_result_bytes(len(calls)),
                run_subagent=self._run_subagent,
            )
            await executor.execute_calls(calls)
        return [state.get_call(call.id) for call in calls]

    async def _run_subagent(self, call: Call, task: str) -> str:
        """Run a subagent on `task` and return its answer. Raises WorkbenchError if it does not finish."""
        conversation = Conversation(call.id, self.run.events, self.run.blobs)
        subagent = AgentLoop(self.turn, conversation, self.depth + 1)
        # A subagent that is resumed at a pending approval already has its task in the conversation.
        if not conversation.entries:
            if self.turn.subagent_count >= MAX_SUBAGENTS_PER_TURN:
                raise WorkbenchError(
                    f"A turn can start at most {MAX_SUBAGENTS_PER_TURN} subagents. Do this task yourself."
                )
            self.turn.subagent_count += 1
            subagent.recorder.record_event(MessageSent(task, clock=format_local_time()))
        try:
            await subagent.run_steps()
        except TurnAbortedError as error:
            partial_answer = get_last_answer(self.run.rows, call.id)
            error_message = join_paragraphs(f"The subagent did not finish. {error}", partial_answer)
            raise WorkbenchError(error_message) from error
        return get_last_answer(self.run.rows, call.id)

    def _notify_model(self, text: str) -> None:
        if text:
            self.recorder.record_event(Noted(text, to_model=True))
