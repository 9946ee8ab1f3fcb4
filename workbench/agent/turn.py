"""The state that the main agent and its subagents share during one turn."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from workbench.agent.config import AgentConfig
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count, format_dollars
from workbench.providers.model_info import ModelInfo
from workbench.runs.events import Ending
from workbench.runs.run import Run
from workbench.workspace.paths import Workspace


class TurnAbortedError(WorkbenchError):
    """The turn must end early with `ending`. `suspect_seq` is the event that probably caused it, if known."""

    def __init__(self, ending: Ending, message: str, suspect_seq: int | None = None) -> None:
        super().__init__(message)
        self.ending: Ending = ending
        self.suspect_seq = suspect_seq


@dataclass
class Turn:
    """A turn in progress. Its limits and `subagent_count` cover the main agent and all subagents."""

    run: Run
    config: AgentConfig
    workspace: Workspace
    model_info: ModelInfo
    is_stopping: Callable[[], bool]
    subagent_count: int = 0

    def raise_if_cancelled(self) -> None:
        """Raise CancelledError if the turn is stopping.

        Call it before starting new work: a tool may have suppressed the cancellation, or raised another
        exception while handling it.
        """
        if self.is_stopping():
            raise asyncio.CancelledError

    def check_limits(self) -> None:
        """Raise TurnAbortedError if the turn has reached its step, token or cost limit.

        Call it immediately before each request. Requests in progress count as steps.
        """
        limits, totals = self.run.metrics.limits, self.run.metrics.turn_totals
        step_count = totals.step_count + len(self.run.state.open_step_row_indexes)
        if limits.steps is not None and step_count >= limits.steps:
            limit_text = format_count(limits.steps, "step")
        elif limits.tokens is not None and totals.usage.total >= limits.tokens:
            limit_text = format_count(limits.tokens, "token")
        elif limits.cost is not None and totals.cost >= limits.cost:
            limit_text = format_dollars(limits.cost)
        else:
            return
        raise TurnAbortedError("limit", f"Paused at this turn's limit of {limit_text}.")
