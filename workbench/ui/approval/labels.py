"""Format the title, warnings, explanation and button labels of the approval dialog."""

import re
from pathlib import Path
from typing import assert_never

from workbench.approval.policy import CAUTION_MESSAGES, EFFECT_MESSAGES
from workbench.approval.requests import Question
from workbench.common.formatting import format_count, format_path, format_single_line
from workbench.runs.file_versions import is_directory_change
from workbench.runs.types import Effect, Proposal
from workbench.security.protected_paths import is_in_git_directory
from workbench.tools.registry import get_tool_metadata
from workbench.ui.diff.selection import ChangeSelection
from workbench.ui.formatting import isolate_bidi_text

_EFFECT_MESSAGES: dict[Effect, str] = {
    "none": "This call changes nothing.",
    "read": "The content is sent to the model and saved with the run.",
    # Must equal the policy's reason, so that `format_explanation` shows the sentence only once.
    "change": EFFECT_MESSAGES["change"],
    "sandboxed": "The command has no network access, and its changes need separate approval.",
    "network": "The response is sent to the model and saved with the run.",
}


def format_title(proposal: Proposal, selection: ChangeSelection) -> str:
    """Return `proposal.title`, or a question derived from `proposal.effect` if the title is empty.

    `selection` supplies the file count for a proposal that changes files.
    """
    if proposal.title:
        return format_single_line(proposal.title)
    match proposal.effect:
        case "change":
            changes = [entry.change for entry in selection.entries]
            verb = "Change" if any(change.after for change in changes) else "Delete"
            return f"{verb} {_format_file_count(selection)}?"
        case "read":
            return f"Read {format_count(len(proposal.paths), 'path')}?"
        case "sandboxed":
            return "Run this command in the sandbox?"
        case "command":
            return "Run this command outside the sandbox?"
        case "network":
            return f"Contact {format_single_line(proposal.domain)}?"
        case "none" | "external":
            return "Allow this call?"
        case _:
            assert_never(proposal.effect)


def get_warnings(question: Question) -> list[str]:
    """Return the warnings for `question.proposal`: one for an irreversible effect, one per distinct caution.

    The list is empty if the tool of any of `question.calls` defines `approval_reason`, which replaces the
    warnings.
    """
    if any(get_tool_metadata(call.name).approval_reason for call in question.calls):
        return []
    proposal = question.proposal
    irreversible_warnings = (
        [EFFECT_MESSAGES[proposal.effect]] if proposal.effect in ("command", "external") else []
    )
    return irreversible_warnings + [CAUTION_MESSAGES[caution] for caution in dict.fromkeys(proposal.cautions)]


def format_explanation(question: Question) -> str:
    """Describe the effect of approving `question` and the reason that approval is required.

    Duplicate sentences, and sentences that `get_warnings` returns, are omitted.
    """
    proposal = question.proposal
    parts = (
        _EFFECT_MESSAGES.get(proposal.effect),
        _format_undo_note(proposal),
        format_single_line(question.reason, 600),
    )
    sentences = re.split(r"(?<=\.) ", " ".join(filter(None, parts)))
    warnings = get_warnings(question)
    return " ".join(sentence for sentence in dict.fromkeys(sentences) if sentence not in warnings)


def _format_undo_note(proposal: Proposal) -> str:
    if any(is_in_git_directory(change.path) for change in proposal.changes):
        return "Changes inside .git cannot be undone."
    return "You can undo the changes afterwards." if proposal.changes else ""


def format_origin(question: Question) -> str:
    """Describe the workspace and the run that `question` comes from.

    The run title comes last so that it is elided first in a narrow dialog.
    """
    subagent_prefix = "a subagent of " if any(call.agent for call in question.calls) else ""
    run_label = (
        f"“{isolate_bidi_text(format_single_line(question.run_title))}”" if question.run_title else "this run"
    )
    return f"In {format_path(Path(question.workspace))}, requested by {subagent_prefix}{run_label}"


def format_approve_label(proposal: Proposal, selection: ChangeSelection, *, is_edited: bool) -> str:
    """Return the label of the Approve button, such as "Approve 1 of 2 hunks".

    `is_edited` is whether there are edits that `selection` does not contain.
    """
    if proposal.changes:
        has_edits = is_edited or any(entry.is_edited for entry in selection.entries)
        return _format_approve_changes_label(selection, has_edits)
    if is_edited:
        return "Approve as edited"
    suffixes_by_effect = {"read": "read", "sandboxed": "and run", "command": "and run", "network": "request"}
    return f"Approve {suffixes_by_effect.get(proposal.effect, '')}".rstrip()


def _format_approve_changes_label(selection: ChangeSelection, is_edited: bool) -> str:
    entries = selection.entries
    accepted_entries = [entry for entry in entries if entry.is_accepted]
    if not accepted_entries:
        return "Nothing to approve"
    if len(entries) == 1:
        hunk_count = accepted_entries[0].hunk_count
        rejected_hunk_count = len(accepted_entries[0].dropped_hunk_indexes)
        if rejected_hunk_count:
            return f"Approve {hunk_count - rejected_hunk_count:,} of {hunk_count:,} hunks"
        if is_edited:
            return "Approve as edited"
        if hunk_count > 1:
            return f"Approve {hunk_count:,} hunks"
    count_prefix = "" if len(accepted_entries) == len(entries) else f"{len(accepted_entries):,} of "
    if partial_entry_count := sum(bool(entry.dropped_hunk_indexes) for entry in accepted_entries):
        return f"Approve {count_prefix}{_format_file_count(selection)}, {partial_entry_count:,} in part"
    return f"Approve {count_prefix}{_format_file_count(selection)}" + (" as edited" if is_edited else "")


def _format_file_count(selection: ChangeSelection) -> str:
    has_only_directories = all(is_directory_change(entry.change) for entry in selection.entries)
    return format_count(len(selection.entries), "folder" if has_only_directories else "file")
