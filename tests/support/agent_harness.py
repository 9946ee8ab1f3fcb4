"""Runs the real agent loop, tools, log and SDK without a front end. The test answers approval requests."""

import asyncio
from collections import deque
from pathlib import Path

from workbench.agent.launcher import RunLauncher, RunOptions
from workbench.approval.requests import Answer
from workbench.history.run_store import RunStore
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.types import Proposal
from workbench.settings.rule_store import SettingsRuleStore
from workbench.settings.store import load_settings
from workbench.tools.base import Tool, ToolArguments, ToolResult

APPROVE = Answer(True)
REJECT = Answer(False)


async def block_forever(question):
    """Never answer `question`. Pass this to `AgentHarness.queue_answers` to keep a call pending."""
    await asyncio.Event().wait()


class AgentHarness:
    """Drives one run's agent. `questions` records the approval requests in order."""

    def __init__(self, services, workspace):
        self.services = services
        self.launcher = RunLauncher(services, SettingsRuleStore(), RunStore())
        self.workspace = workspace
        self.questions = []
        self._answers = deque()

    async def open_run(self, run=None, provider=None):
        """Create a run, or reload `run` from its log as a new process would. Return the harness."""
        self.run = Run(run.id) if run else Run.create_empty(self.workspace)
        await self.start_agent(provider)
        self.config.initial_backoff_seconds = 0.001
        return self

    async def start_agent(self, provider=None):
        """Create the agent for `self.run` from the saved settings. `provider` replaces the default one."""
        options = RunOptions(
            load_settings(),
            Path(self.run.state.workspace or self.workspace),
            self._answer_question,
            self.run,
            provider=provider,
        )
        self.agent = await self.launcher.start_run(options)
        self.config = self.agent.config

    def queue_answers(self, *answers):
        """Queue one answer per upcoming question.

        Each is an `Answer`, or a sync or async function that receives the question and returns an `Answer`.
        """
        self._answers.extend(answers)

    async def send_message(self, text="Go"):
        """Run a turn that starts with the message `text`, and return its `TurnEnded` event."""
        return await self.agent.send_message(text)

    def start_turn(self, text="Go"):
        """Send `text` in a background task, and return the task."""
        return asyncio.create_task(self.agent.send_message(text))

    @property
    def calls(self):
        """The run's `Call` rows."""
        return [row for row in self.run.rows if isinstance(row, Call)]

    @property
    def outcomes(self):
        """The `state` of each call."""
        return [call.state for call in self.calls]

    def get_events(self, event_type):
        """Return the run's events that are instances of `event_type`."""
        return [event for event in self.run.events if isinstance(event, event_type)]

    async def _answer_question(self, question):
        self.questions.append(question)
        answer = self._answers.popleft()
        answer = answer(question) if callable(answer) else answer
        return await answer if asyncio.iscoroutine(answer) else answer


class LabelArguments(ToolArguments, frozen=True):
    """The arguments of `StubTool`."""

    label: str = ""


class StubTool(Tool):
    """A tool whose result is `await handler(label)`. The label is editable during approval."""

    description = "For tests."
    arguments = LabelArguments

    def __init__(self, name, handler, *, read_only=True, effect="none"):
        self.name, self.handler, self.read_only, self.effect = name, handler, read_only, effect

    async def prepare(self, arguments, context):
        return Proposal(self.effect, fields={"Label": arguments.label}, editable=["Label"])

    async def apply(self, arguments, proposal, context):
        return ToolResult(await self.handler(proposal.fields["Label"]))
