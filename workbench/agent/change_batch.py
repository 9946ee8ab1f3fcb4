"""Request one approval for the file changes in a response, apply them atomically, and record the results."""

import asyncio
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.agent.approval_gate import ApprovalGate, ProposedCall, format_feedback, format_rejection
from workbench.agent.recorder import EventRecorder
from workbench.common.formatting import format_count, join_paragraphs
from workbench.diff.hunks import format_unified_diff
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import CallDecided, CallFinished, CallStarted
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.types import Change, Proposal, Verdict, Version
from workbench.workspace.apply import FileConflictError, apply_changes
from workbench.workspace.paths import Workspace


@dataclass
class ChangeBatch:
    """File changes from consecutive tool calls, which are approved and applied together."""

    run: Run
    workspace: Workspace
    approval_gate: ApprovalGate
    recorder: EventRecorder
    max_result_bytes: int
    proposed_calls: list[ProposedCall] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        """The changes of all `proposed_calls` in call order. A path can occur more than once."""
        return [change for _, proposal in self.proposed_calls for change in proposal.changes]

    @property
    def pending_versions(self) -> dict[str, Version | None]:
        """The version that each changed path will have once the batch is applied, or None if deleted."""
        return {change.path: change.after for change in self.changes}

    async def approve_and_apply_changes(self) -> None:
        """Request a verdict, apply the accepted changes, record one result per call, and empty the batch.

        Errors other than LogWriteError become the calls' results. If cancelled while applying, this finishes
        applying and recording before it raises CancelledError.
        """
        if not self.proposed_calls:
            return
        with self.recorder.record_errors([call for call, _ in self.proposed_calls], self.max_result_bytes):
            combined_proposal = self._combine_proposals()
            verdict = await self.approval_gate.request_verdict(self.proposed_calls, combined_proposal)
            call_verdicts = self._split_verdict(combined_proposal, verdict)
            for (call, _), call_verdict in zip(self.proposed_calls, call_verdicts, strict=True):
                self.recorder.record_event(CallDecided(call.id, call_verdict))
            accepted_changes = _get_accepted_changes(combined_proposal, verdict)
            write_task = asyncio.create_task(self._apply_and_record_changes(accepted_changes, call_verdicts))
            try:
                await asyncio.shield(write_task)
            except asyncio.CancelledError:
                # Finish the write before stopping, so that the log matches the files on disk.
                await write_task
                raise
        self.proposed_calls = []

    def _combine_proposals(self) -> Proposal:
        if len(self.proposed_calls) == 1:
            return self.proposed_calls[0][1]
        cautions = {caution for _, proposal in self.proposed_calls for caution in proposal.cautions}
        return Proposal("change", changes=compute_net_changes(self.changes), cautions=sorted(cautions))

    def _split_verdict(self, combined_proposal: Proposal, verdict: Verdict) -> list[Verdict]:
        """Split `verdict` on `combined_proposal` into one verdict per call.

        An amended file is attributed to the last call that changed it.
        """
        if verdict.changes is None:
            return [verdict] * len(self.proposed_calls)
        accepted_by_path = {change.path: change for change in verdict.changes}
        unamended_paths = {
            change.path for change in combined_proposal.changes if accepted_by_path.get(change.path) == change
        }
        last_change_by_path = {change.path: change for change in self.changes}
        call_verdicts = []
        for _, proposal in self.proposed_calls:
            call_changes = [
                change if change.path in unamended_paths else accepted_by_path[change.path]
                for change in proposal.changes
                if change.path in unamended_paths
                or (change.path in accepted_by_path and last_change_by_path[change.path] is change)
            ]
            if call_changes == proposal.changes:
                call_verdicts.append(replace(verdict, decision="approved", changes=None))
            elif any(change.path in accepted_by_path for change in proposal.changes):
                call_verdicts.append(replace(verdict, changes=call_changes))
            else:
                call_verdicts.append(replace(verdict, decision="rejected", changes=None))
        return call_verdicts

    async def _apply_and_record_changes(
        self, accepted_changes: list[Change], call_verdicts: list[Verdict]
    ) -> None:
        for (call, _), call_verdict in zip(self.proposed_calls, call_verdicts, strict=True):
            if call_verdict.decision != "rejected":
                self.recorder.record_event(CallStarted(call.id))
        for result in await asyncio.to_thread(self._apply_accepted_changes, accepted_changes, call_verdicts):
            self.recorder.record_result(result, self.max_result_bytes)

    def _apply_accepted_changes(
        self, accepted_changes: list[Change], call_verdicts: list[Verdict]
    ) -> list[CallFinished]:
        """Write `accepted_changes` to disk and return one result per call. Blocks, so run it in a thread."""
        applied_changes: list[Change] = []
        if accepted_changes:
            self.run.sync_to_disk(accepted_changes)
            try:
                applied_changes = apply_changes(self.workspace, accepted_changes, self.run.blobs)
            except FileConflictError as conflict:
                decided_calls = zip(self.proposed_calls, call_verdicts, strict=True)
                return [
                    _build_conflict_result(*proposed_call, call_verdict, conflict)
                    for proposed_call, call_verdict in decided_calls
                ]
        # `apply_changes` may create parent directories, and skip deleting a directory that is not empty.
        accepted_paths = {change.path for change in accepted_changes}
        implicit_changes = [change for change in applied_changes if change.path not in accepted_paths]
        skipped_paths = accepted_paths - {change.path for change in applied_changes}
        results = []
        for (call, proposal), call_verdict in zip(self.proposed_calls, call_verdicts, strict=True):
            call_changes = _get_accepted_changes(proposal, call_verdict)
            call_changes = [change for change in call_changes if change.path not in skipped_paths]
            created_parents = [
                parent_change
                for parent_change in implicit_changes
                if any(is_within_directory(change.path, parent_change.path) for change in call_changes)
            ]
            implicit_changes = [change for change in implicit_changes if change not in created_parents]
            result = _build_call_result(call, proposal, call_verdict, call_changes, self.run.blobs)
            results.append(replace(result, changes=[*created_parents, *call_changes]))
        return results


def is_within_directory(path: str, directory: str) -> bool:
    """Return whether `path` equals `directory` or is inside it, without accessing the file system.

    A `directory` of "." or "" contains every path.
    """
    directory_prefix = directory.replace("\\", "/") + "/"
    return directory in (".", "") or f"{path}/".replace("\\", "/").startswith(directory_prefix)


def _get_accepted_changes(proposal: Proposal, verdict: Verdict) -> list[Change]:
    if verdict.decision == "rejected":
        return []
    return proposal.changes if verdict.changes is None else verdict.changes


def _build_call_result(
    call: Call, proposal: Proposal, verdict: Verdict, applied_changes: list[Change], blobs: BlobStore
) -> CallFinished:
    if verdict.decision == "rejected":
        return _build_rejected_result(call, proposal, verdict)
    if verdict.decision == "approved":
        change_lines = map(_describe_change, _exclude_move_sources(applied_changes))
        description = "\n".join(change_lines) or "Nothing needed to change."
        summary = proposal.summary
    else:
        description = _describe_amendments(proposal.changes, applied_changes, blobs)
        summary = "amended by you"
    # The model did not write the content of files that a command changed, so it has not seen those versions.
    seen_versions = {} if proposal.command else {change.path: change.after for change in applied_changes}
    text = join_paragraphs(proposal.output, description, format_feedback(verdict))
    return CallFinished(call.id, "ok", text, summary, seen=seen_versions)


def _build_rejected_result(call: Call, proposal: Proposal, verdict: Verdict) -> CallFinished:
    text = join_paragraphs(
        proposal.output, f"{format_rejection(verdict)} No file was changed.", format_feedback(verdict)
    )
    return CallFinished(call.id, "rejected", text, "changes rejected" if proposal.command else "")


def _build_conflict_result(
    call: Call, proposal: Proposal, verdict: Verdict, conflict: FileConflictError
) -> CallFinished:
    if verdict.decision == "rejected":
        return _build_rejected_result(call, proposal, verdict)
    hint = "Read the modified files, then propose the changes again."
    text = join_paragraphs(proposal.output, f"{conflict} {hint}", format_feedback(verdict))
    return CallFinished(call.id, "error", text, "file conflict")


def _describe_amendments(
    proposed_changes: list[Change], applied_changes: list[Change], blobs: BlobStore
) -> str:
    proposed_by_path = {change.path: change for change in proposed_changes}
    lines = ["The user amended the changes before they were applied."]
    dropped_paths = sorted(proposed_by_path.keys() - {change.path for change in applied_changes})
    for change in _exclude_move_sources(applied_changes):
        if change == proposed_by_path.get(change.path):
            lines.append(_describe_change(change))
        elif change.secret:
            lines.append(f"{change.path} was changed with the user's edits, which are not shown.")
        else:
            diff_text = format_unified_diff(change, blobs)
            lines.append(f"Only this diff was applied to {change.path}:\n{diff_text}")
    if dropped_paths:
        count_text = format_count(len(dropped_paths), "path")
        lines.append(f"Not applied as you proposed, in {count_text}: {', '.join(dropped_paths)}")
    return "\n".join(lines)


def _exclude_move_sources(changes: list[Change]) -> list[Change]:
    """Return `changes` without the deletions of move sources, which are described as part of the move."""
    source_paths = {change.moved_from for change in changes}
    return [change for change in changes if change.after or change.path not in source_paths]


def _describe_change(change: Change) -> str:
    if change.moved_from:
        return f"Moved {change.moved_from} to {change.path}."
    verb = "Created" if change.before is None else "Changed" if change.after else "Deleted"
    return f"{verb} {change.path}."
