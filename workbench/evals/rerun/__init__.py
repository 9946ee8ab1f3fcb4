"""Send the prompts of a saved run to the model again, without side effects."""

import asyncio
import re
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.agent.agent import Agent
from workbench.agent.config import WORKSPACE_PROMPT_TEMPLATE, AgentConfig
from workbench.common.errors import WorkbenchError
from workbench.evals.rerun.approver import RerunApprover
from workbench.evals.rerun.recorded_run import RecordedPrompt, RecordedRun
from workbench.evals.rerun.temp_workspace import TempWorkspace
from workbench.evals.rerun.tool_stubs import create_tool_stubs
from workbench.providers.demo import DEMO_MODEL
from workbench.runs.events import MAIN, Configured, Ending
from workbench.runs.rows import Step
from workbench.runs.run import Run
from workbench.runs.run_copy import copy_blobs
from workbench.runs.types import Origin

_WORKSPACE_PROMPT_PATTERN = re.compile("(.+)".join(map(re.escape, WORKSPACE_PROMPT_TEMPLATE.split("{}"))))


async def execute_rerun(
    original_run: Run, config: AgentConfig, on_start: Callable[[Agent], None] | None = None
) -> Run:
    """Rerun the prompts of `original_run` in a temporary workspace, and return the new run.

    `config` supplies the model, system prompt, limits and built-in tools; all other tools return recorded
    results. Its approver, mode and rules are ignored. `on_start` receives the agent before the first prompt
    is sent. The remaining prompts are skipped if a turn is stopped or fails. Raises `WorkbenchError` if
    `original_run` has no prompt.
    """
    recorded_run = await asyncio.to_thread(RecordedRun, original_run)
    if not recorded_run.prompts:
        raise WorkbenchError(f"Run {original_run.id} has no prompt to rerun.")
    with tempfile.TemporaryDirectory(prefix="workbench-rerun-", ignore_cleanup_errors=True) as temp_directory:
        run = config.run_store.create_run(Path(temp_directory).resolve(), Origin("rerun", original_run.id))
        await asyncio.to_thread(copy_blobs, original_run.events[:], original_run.blobs, run.blobs)
        configured_roots = _WORKSPACE_PROMPT_PATTERN.findall(config.system_prompt)
        temp_workspace = TempWorkspace(run, [*recorded_run.workspace_roots, *configured_roots])
        approver = RerunApprover(recorded_run)
        rerun_config = replace(
            config,
            tools=create_tool_stubs(config.tools, recorded_run, temp_workspace),
            server_tools=[],
            approver=approver,
            mode="ask",
            rule_store=approver.rule_store,
        )
        agent = Agent(run, rerun_config)
        if on_start:
            on_start(agent)
        with run.acquire_writer():
            await _send_prompts(agent, temp_workspace, deque(recorded_run.prompts))
    return run


def get_recorded_model(run: Run) -> str:
    """Return the model id of `run`, even if `run` is imported, or "" for an unknown or demo model."""
    return "" if run.metrics.model == DEMO_MODEL else run.metrics.model


def get_recorded_system_prompt(run: Run) -> str:
    """Return the last system prompt that the main agent of `run` sent, or "" if none is recorded."""
    configurations = (event for event in reversed(run.events) if isinstance(event, Configured))
    return next((event.system for event in configurations if event.agent == MAIN), "")


def get_recorded_base_prompt(run: Run) -> str:
    """Return the user-editable part of the system prompt of `run`, which precedes the workspace line."""
    return _WORKSPACE_PROMPT_PATTERN.split(get_recorded_system_prompt(run))[0].strip()


async def _send_prompts(agent: Agent, temp_workspace: TempWorkspace, prompts: deque[RecordedPrompt]) -> None:
    while prompts:
        prompt = prompts.popleft()
        await asyncio.to_thread(temp_workspace.apply_external_changes, prompt.external_changes)
        unsubscribe = agent.run.add_listener(_create_steering_listener(agent, prompts))
        try:
            ending = await _run_turn(agent, prompt)
        finally:
            unsubscribe()
        if ending in ("stopped", "failed"):
            return


async def _run_turn(agent: Agent, prompt: RecordedPrompt) -> Ending:
    turn_ended = await agent.send_message(prompt.message.text, prompt.message.attachments)
    for _ in range(prompt.resume_count):
        if turn_ended.ending == "limit":
            turn_ended = await agent.resume_turn()
    return turn_ended.ending


def _create_steering_listener(
    agent: Agent, prompts: deque[RecordedPrompt]
) -> Callable[[Sequence[int]], None]:
    """Return a row listener that sends each steering message in `prompts` at its recorded step count.

    If the turn ends before that step, the message stays in `prompts` and starts the next turn.
    """
    step_numbers: set[int] = set()

    def send_due_messages() -> None:
        while agent.is_busy and prompts and 0 < prompts[0].preceding_step_count <= len(step_numbers):
            message = prompts.popleft().message
            agent.send_steering_message(message.text, message.attachments)

    def count_steps(changed_indexes: Sequence[int]) -> None:
        for index in changed_indexes:
            row = agent.run.rows[index]
            if isinstance(row, Step) and row.agent == MAIN and row.number not in step_numbers:
                step_numbers.add(row.number)
                # Deferred because this listener runs while the step is being recorded.
                asyncio.get_running_loop().call_soon(send_due_messages)

    return count_steps
