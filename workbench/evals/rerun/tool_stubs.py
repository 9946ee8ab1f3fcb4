"""The tools of a rerun: file tools operate on the temporary workspace, and stubs replay recorded results."""

import asyncio
from dataclasses import replace as replace_fields
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.evals.compare.outcome import (
    collect_calls,
    collect_written_files,
    get_content_key,
    has_external_writes,
)
from workbench.evals.rerun.recorded_run import RecordedRun
from workbench.evals.rerun.temp_workspace import TempWorkspace
from workbench.runs.events import CallDecided, CallProposed
from workbench.runs.rows import Call
from workbench.runs.types import Json, Proposal
from workbench.tools.base import Tool, ToolContext, ToolResult
from workbench.tools.delegate import DelegateTool
from workbench.tools.read_output import ReadOutputTool
from workbench.tools.registry import get_tool_metadata

NOT_RECORDED_MESSAGE = "This call was not recorded in the original run, and a rerun cannot execute it."


def create_tool_stubs(
    tools: list[Tool[Any]], recorded_run: RecordedRun, temp_workspace: TempWorkspace
) -> list[Tool[Any]]:
    """Return a tool for each definition in `recorded_run`, or for each of `tools` if it has none.

    A recorded tool need not be among `tools` or be configured. `DelegateTool` and `ReadOutputTool` are used
    unchanged.
    """
    tools_by_name = {tool.name: tool for tool in tools}
    rerun_tools: list[Tool[Any]] = []
    for definition in recorded_run.tool_definitions.values() or [tool.get_definition() for tool in tools]:
        tool = tools_by_name.get(definition["name"])
        required_arguments = _get_required_arguments(definition)
        # An imported run may use the name of a built-in tool for a tool with different arguments.
        if tool is None or required_arguments != _get_required_arguments(tool.get_definition()):
            rerun_tools.append(_RecordedToolStub(definition, recorded_run, temp_workspace))
        elif isinstance(tool, DelegateTool | ReadOutputTool):
            rerun_tools.append(tool)
        elif get_tool_metadata(tool.name).side_effects == "files":
            rerun_tools.append(_RedirectedFileTool(tool, recorded_run, temp_workspace))
        else:
            rerun_tools.append(
                _RecordedToolStub(definition, recorded_run, temp_workspace, read_only=tool.read_only)
            )
    return rerun_tools


def _get_required_arguments(definition: Json) -> object:
    schema = definition["input_schema"]
    return schema.get("required") if isinstance(schema, dict) else None


class _RecordedToolStub(Tool[Json]):
    """Replays the proposals of the matching recorded call, and then its result or its changes."""

    def __init__(
        self,
        definition: Json,
        recorded_run: RecordedRun,
        temp_workspace: TempWorkspace,
        *,
        read_only: bool = False,
    ) -> None:
        self.name, self.read_only = definition["name"], read_only
        self._definition = definition
        self._recorded_run = recorded_run
        self._temp_workspace = temp_workspace

    def get_definition(self) -> Json:
        return self._definition

    def parse_arguments(self, arguments: Json) -> Json:
        return arguments

    async def prepare(self, arguments: Json, context: ToolContext) -> Proposal:
        if (recorded_call := self._find_recorded_call(context)) is None:
            raise WorkbenchError(NOT_RECORDED_MESSAGE)
        if proposals := _get_recorded_proposals(recorded_call):
            return await self._confine_proposal(proposals[0])
        if recorded_call.state != "ok":
            raise WorkbenchError(_get_recorded_result(recorded_call).text)
        # An imported run has no proposals.
        return Proposal("external" if get_tool_metadata(self.name).side_effects == "external" else "none")

    async def apply(self, arguments: Json, proposal: Proposal, context: ToolContext) -> ToolResult | Proposal:
        if (recorded_call := self._find_recorded_call(context)) is None:
            return ToolResult(NOT_RECORDED_MESSAGE, "not recorded", failed=True)
        call_events = self._get_current_call(context).events
        proposal_count = sum(isinstance(event, CallProposed) for event in call_events)
        if remaining_proposals := _get_recorded_proposals(recorded_call)[proposal_count:]:
            return await self._confine_proposal(remaining_proposals[0])
        return _get_recorded_result(recorded_call)

    def _get_current_call(self, context: ToolContext) -> Call:
        return self._temp_workspace.run.state.get_call(context.call_id)

    def _find_recorded_call(self, context: ToolContext) -> Call | None:
        return self._recorded_run.match_call(self._get_current_call(context))

    async def _confine_proposal(self, proposal: Proposal) -> Proposal:
        """Rebase `proposal` onto the temporary workspace, dropping all changes if any is outside it."""
        if has_external_writes(proposal):
            return replace(proposal, effect="external", changes=[])
        changes = await asyncio.to_thread(self._temp_workspace.rebase_changes, proposal.changes)
        return replace(proposal, changes=changes)


class _RedirectedFileTool(_RecordedToolStub):
    """Runs a real file tool in the temporary workspace, and replays calls whose paths are outside it."""

    def __init__(self, tool: Tool[Any], recorded_run: RecordedRun, temp_workspace: TempWorkspace) -> None:
        super().__init__(tool.get_definition(), recorded_run, temp_workspace, read_only=tool.read_only)
        self.edits_files = tool.edits_files
        self._tool = tool

    async def prepare(self, arguments: Json, context: ToolContext) -> Proposal:
        if (redirected_arguments := self._temp_workspace.redirect_path_arguments(arguments)) is not None:
            parsed_arguments = self._tool.parse_arguments(redirected_arguments)
            return await self._tool.prepare(parsed_arguments, _remove_read_restrictions(context))
        if self._find_recorded_call(context) is None and self.edits_files:
            # The proposal is logged, so a comparison reports the attempted write as a side effect.
            return Proposal("external", cautions=["outside"])
        return await super().prepare(arguments, context)

    async def apply(self, arguments: Json, proposal: Proposal, context: ToolContext) -> ToolResult | Proposal:
        redirected_arguments = self._temp_workspace.redirect_path_arguments(arguments)
        recorded_call = self._find_recorded_call(context)
        if redirected_arguments is None or (
            recorded_call and self._should_use_recorded_result(recorded_call)
        ):
            return await super().apply(arguments, proposal, context)
        parsed_arguments = self._tool.parse_arguments(redirected_arguments)
        return await self._tool.apply(parsed_arguments, proposal, _remove_read_restrictions(context))

    def _should_use_recorded_result(self, recorded_call: Call) -> bool:
        """Return whether to replay the result of `recorded_call` instead of running the tool.

        A recorded listing or search covers files that the temporary workspace lacks. Its result is valid as
        long as the rerun has written the same contents as the original run had at that point.
        """
        if (result := recorded_call.finished) is None or result.outcome != "ok":
            return False
        run = self._temp_workspace.run
        if result.seen and all(version and version.digest in run.blobs for version in result.seen.values()):
            return False
        previous_calls = [
            call for call in self._recorded_run.calls if call.finished and call.finished.seq < result.seq
        ]
        recorded_content_keys, current_content_keys = (
            {path: get_content_key(change.after) for path, change in collect_written_files(calls).items()}
            for calls in (previous_calls, collect_calls(run.rows))
        )
        return recorded_content_keys == current_content_keys


def _get_recorded_proposals(call: Call) -> list[Proposal]:
    """Return the proposals of `call`, without the duplicates that resuming after a restart creates."""
    events = [event for event in call.events if isinstance(event, CallProposed | CallDecided)]
    return [
        event.proposal
        for event, next_event in pairwise([*events, None])
        if isinstance(event, CallProposed) and not isinstance(next_event, CallProposed)
    ]


def _get_recorded_result(recorded_call: Call) -> ToolResult:
    if (result := recorded_call.finished) is None:
        return ToolResult(NOT_RECORDED_MESSAGE, "not recorded", failed=True)
    return ToolResult(
        result.text, result.summary, result.outcome != "ok", result.attachments, table=result.table
    )


def _remove_read_restrictions(context: ToolContext) -> ToolContext:
    """Return a copy of `context` that allows reading every path.

    A rerun's rules only route calls to its approver, and must not hide files.
    """
    return replace_fields(context, can_read=lambda path: True)
