"""Execute the tool calls of one response: consecutive read-only calls concurrently, all others in order."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from workbench.agent.approval_gate import ApprovalGate, format_feedback, format_rejection
from workbench.agent.change_batch import ChangeBatch, is_within_directory
from workbench.agent.recorder import EventRecorder
from workbench.approval.policy import can_read_path
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import join_paragraphs
from workbench.history.run_store import RunStore
from workbench.providers.anthropic.stream_parser import MAX_BLOCK_DEPTH
from workbench.runs.event_source import StreamingBlock
from workbench.runs.events import CallDecided, CallFinished, CallStarted
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.types import INVALID_JSON_KEY, Proposal
from workbench.security.masking import mask_text
from workbench.tools.base import Tool, ToolContext, ToolResult
from workbench.workspace.apply import FileConflictError, find_conflicts
from workbench.workspace.paths import Workspace

MAX_CONCURRENT_CALLS = 32


@dataclass
class ToolExecutor:
    """Prepares, approves and applies tool calls, and records their results."""

    tools: dict[str, Tool[Any]]
    run: Run
    workspace: Workspace
    run_store: RunStore
    approval_gate: ApprovalGate
    recorder: EventRecorder
    max_result_bytes: int
    run_subagent: Callable[[Call, str], Awaitable[str]]

    async def execute_calls(self, calls: list[Call]) -> None:
        """Execute `calls` and record exactly one result for each. Consecutive file edits form one batch.

        A tool's exception becomes its call's result. Only LogWriteError and cancellation propagate, and they
        can leave calls without a result.
        """
        batch = self._create_batch()
        for is_read_only, group in groupby(calls, self._is_read_only_call):
            if is_read_only:
                read_only_calls = list(group)
                if batch.proposed_calls and any(
                    [await self._has_batch_dependency(batch, call) for call in read_only_calls]
                ):
                    await batch.approve_and_apply_changes()
                await self._execute_calls_concurrently(read_only_calls)
                continue
            for call in group:
                if call.name in self.tools and self.tools[call.name].edits_files:
                    await self._add_call_to_batch(batch, call)
                else:
                    await batch.approve_and_apply_changes()
                    await self._execute_call(call)
        await batch.approve_and_apply_changes()

    def _is_read_only_call(self, call: Call) -> bool:
        return call.name in self.tools and self.tools[call.name].read_only

    async def _has_batch_dependency(self, batch: ChangeBatch, call: Call) -> bool:
        """Return whether `call` may read a path that `batch` changes, so the batch must be applied first."""
        try:
            proposal = await self._prepare_call(call)
        except Exception:
            # The batch may create the file. A persistent failure is reported when the call is executed.
            return True
        paths = proposal.paths if proposal.effect == "read" else []
        return not paths or any(
            is_within_directory(changed_path, path)
            for changed_path in batch.pending_versions
            for path in paths
        )

    async def _execute_calls_concurrently(self, calls: list[Call]) -> None:
        call_iterator = iter(calls)

        async def execute_queued_calls() -> None:
            for call in call_iterator:
                await self._execute_call(call)

        if len(calls) == 1:
            return await execute_queued_calls()
        try:
            async with asyncio.TaskGroup() as group:
                for _ in calls[:MAX_CONCURRENT_CALLS]:
                    group.create_task(execute_queued_calls())
        except ExceptionGroup as error_group:
            raise error_group.exceptions[0] from None
        return None

    async def _add_call_to_batch(self, batch: ChangeBatch, call: Call) -> None:
        """Add the proposal of `call` to `batch`, or handle it immediately if it is denied or not a change."""
        with self.recorder.record_errors([call], self.max_result_bytes):
            proposal = await self._prepare_call(call, batch)
            if (
                proposal.effect == "change"
                and self.approval_gate.evaluate_proposal(call, proposal).decision != "deny"
            ):
                batch.proposed_calls.append((call, proposal))
            else:
                await self._execute_proposal(call, proposal)

    async def _execute_call(self, call: Call) -> None:
        with self.recorder.record_errors([call], self.max_result_bytes):
            # A started call that is still open was awaiting a follow-up approval when the process exited.
            # Resume from its recorded proposal, so that the part that already ran does not run again.
            if call.has_started and call.proposal:
                if conflicting_paths := find_conflicts(self.workspace, call.proposal.changes):
                    raise FileConflictError(conflicting_paths)
                await self._execute_proposal(call, call.proposal)
            else:
                await self._execute_proposal(call, await self._prepare_call(call))

    async def _prepare_call(self, call: Call, batch: ChangeBatch | None = None) -> Proposal:
        """Return the proposal of `call`, computed as if the changes in `batch` were already applied."""
        if (tool := self.tools.get(call.name)) is None:
            raise WorkbenchError(
                f"There is no tool named {call.name}. The tools are: {', '.join(self.tools)}."
            )
        if INVALID_JSON_KEY in call.arguments:
            raise WorkbenchError(
                f"The arguments were not a valid JSON object nested at most {MAX_BLOCK_DEPTH} levels deep. "
                "Send the call again."
            )
        return await tool.prepare(tool.parse_arguments(call.arguments), self._create_context(call, batch))

    async def _execute_proposal(self, call: Call, proposal: Proposal) -> None:
        """Approve and apply `proposal` and each follow-up proposal of the tool, then record the result."""
        tool, annotations = self.tools[call.name], ""
        while proposal.effect != "change":
            verdict = await self.approval_gate.request_verdict([(call, proposal)], proposal)
            self.recorder.record_event(CallDecided(call.id, verdict))
            if verdict.decision == "rejected":
                text = join_paragraphs(proposal.output, format_rejection(verdict), format_feedback(verdict))
                self.recorder.record_result(CallFinished(call.id, "rejected", text), self.max_result_bytes)
                return
            annotations = join_paragraphs(
                annotations, _describe_edited_fields(proposal, verdict.fields), format_feedback(verdict)
            )
            self.recorder.record_event(CallStarted(call.id))
            if proposal.effect not in ("none", "read"):
                await asyncio.to_thread(self.run.sync_to_disk)
            approved_proposal = replace(proposal, fields=verdict.fields or proposal.fields)
            arguments = tool.parse_arguments(call.arguments)
            outcome = await tool.apply(arguments, approved_proposal, self._create_context(call))
            if isinstance(outcome, ToolResult):
                result = _build_call_finished(call, outcome, annotations)
                self.recorder.record_result(result, self.max_result_bytes)
                return
            proposal = outcome
        batch = self._create_batch()
        batch.proposed_calls.append((call, proposal))
        await batch.approve_and_apply_changes()

    def _create_batch(self) -> ChangeBatch:
        return ChangeBatch(self.run, self.workspace, self.approval_gate, self.recorder, self.max_result_bytes)

    def _create_context(self, call: Call, batch: ChangeBatch | None = None) -> ToolContext:
        row_index = self.run.state.call_row_indexes[call.id]
        get_cached_policy = cache(self.approval_gate.get_policy)
        return ToolContext(
            self.workspace,
            self.run.blobs,
            self.run.state.seen_versions[call.agent],
            batch.pending_versions if batch else {},
            self.max_result_bytes,
            report_output=lambda output: self.run.set_streaming_blocks(
                row_index, [StreamingBlock("output", text=mask_text(output))]
            ),
            can_read=lambda path: can_read_path(path, get_cached_policy()),
            run_subagent=partial(self.run_subagent, call),
            summarize_past_runs=self.run_store.summarize_past_runs,
            call_id=call.id,
        )


def _describe_edited_fields(proposal: Proposal, fields: dict[str, str] | None) -> str:
    edited_lines = [
        f"{name}: {text}" for name, text in (fields or {}).items() if text != proposal.fields[name]
    ]
    return (
        "\n".join(["The user edited these fields before approving:", *edited_lines]) if edited_lines else ""
    )


def _build_call_finished(call: Call, result: ToolResult, annotations: str) -> CallFinished:
    return CallFinished(
        call.id,
        "error" if result.failed else "ok",
        join_paragraphs(result.text, annotations),
        result.summary,
        result.attachments,
        seen=result.seen,
        table=result.table,
    )
