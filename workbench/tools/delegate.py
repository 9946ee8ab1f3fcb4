"""The `delegate` tool."""

from typing import Annotated

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.runs.types import Proposal
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult


class DelegateArguments(ToolArguments, frozen=True):
    task: Annotated[str, Meta(min_length=1)]


class DelegateTool(Tool[DelegateArguments]):
    """Runs a task in a subagent and returns its final answer."""

    name = "delegate"
    description = (
        "Give a self-contained task to a subagent with your tools and an empty context, and get its answer. "
        "It sees only `task`, so say all it needs and what to report. Use it for wide searches or reading "
        "that would fill your own context. Calls in one reply run at the same time."
    )
    arguments = DelegateArguments
    read_only = True  # the policy evaluates each of the subagent's calls separately

    async def prepare(self, arguments: DelegateArguments, context: ToolContext) -> Proposal:
        return Proposal("none", fields={"Task": arguments.task})

    async def apply(
        self, arguments: DelegateArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        if context.run_subagent is None:
            raise WorkbenchError("Subagents are not available here. Do the task yourself.")
        return ToolResult(await context.run_subagent(arguments.task), "answered")
