"""Terminal prompts for approving a proposal, with its diff, and for trusting a workspace's .mcp.json."""

import asyncio
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from textwrap import indent

from msgspec.structs import replace

from workbench.approval.policy import describe_rule
from workbench.approval.requests import Answer, Approver, Question
from workbench.cli.progress import ProgressReporter
from workbench.cli.stdin import is_interactive_terminal, prompt_for_confirmation, prompt_for_line
from workbench.cli.terminal import Style, StyledSegment, stderr
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import escape_control_characters, format_count, format_single_line
from workbench.diff.hunks import DiffLine, Hunk, compute_file_diff
from workbench.diff.word_diff import Span, diff_words
from workbench.history.labels import format_call_verb
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Change
from workbench.settings.store import load_settings
from workbench.tools.mcp.trust import TRUST_WARNING_MESSAGE, find_untrusted_config, trust_config_file

# For each line kind: the prefix, the style of the line, and the style of its changed words.
_DIFF_LINE_STYLES: dict[str, tuple[str, Style, Style]] = {
    "context": (" ", "", ""),
    "removed": ("-", "red", "red_inverse"),
    "added": ("+", "green", "green_inverse"),
}
_MAX_OUTPUT_LINES = 20
_MAX_IGNORED_PATHS = 5


async def prompt_for_mcp_trust(workspace: Path) -> None:
    """Ask whether to trust the .mcp.json in `workspace` if it is untrusted, and save a positive answer."""
    settings = load_settings()
    try:
        config_file = find_untrusted_config(settings, workspace)
    except WorkbenchError:  # the run records this error as a notice
        return
    if config_file:
        stderr.write_line(f"{config_file.path} has these MCP servers:\n\n{config_file.describe_servers()}\n")
        stderr.write_line(TRUST_WARNING_MESSAGE, "yellow")
        if await prompt_for_confirmation("Trust and start them?"):
            trust_config_file(config_file)


def create_approver(approval_mode: str, progress: ProgressReporter) -> Approver:
    """Return the approver for the --approve value `approval_mode`.

    If `approval_mode` is "ask" and the terminal is interactive, the approver prompts for one question at a
    time with `progress` paused. Otherwise it rejects every question.
    """
    if approval_mode != "ask":
        reason = f"The call needs approval, which --approve {approval_mode} does not grant."
        return create_rejecting_approver(reason)
    if not is_interactive_terminal():
        return create_rejecting_approver("The call needs approval, but there is no interactive terminal.")
    prompt_lock = asyncio.Lock()

    async def ask_user(question: Question) -> Answer:
        async with prompt_lock:
            with progress.pause_output():
                stderr.write_segments(await asyncio.to_thread(format_question, question))
                return await _prompt_for_answer(question)

    return ask_user


def create_rejecting_approver(reason: str) -> Approver:
    """Return an approver that rejects every question with `reason`."""

    async def reject_question(question: Question) -> Answer:
        return Answer(approved=False, by="mode", reason=reason)

    return reject_question


async def _prompt_for_answer(question: Question) -> Answer:
    """Prompt until the input is a valid choice; there is no default. End of input rejects `question`."""
    options_text = "y approve · n reject (n WHY tells the model why)"
    if question.rules:
        options_text += "\nr always in this run · a always in this workspace:"
        options_text += "".join(f"\n    {describe_rule(rule)}" for rule in question.rules)
    stderr.write_line(f"\n{options_text}", "dim")
    prompt = f"Approve? [y/n{'/r/a' if question.rules else ''}] "
    while (input_line := await prompt_for_line(prompt)) is not None:
        choice, _, feedback = input_line.partition(" ")
        match choice.lower().rstrip(",:"), feedback.strip():
            case "y" | "yes", "":
                return Answer(approved=True)
            case "n" | "no", feedback_text:
                return Answer(approved=False, feedback=feedback_text)
            case "r", "" if question.rules:
                return Answer(approved=True, always="run")
            case "a", "" if question.rules:
                return Answer(approved=True, always="workspace")
    return Answer(approved=False, by="mode", reason="The call needs approval, but standard input is closed.")


def format_question(question: Question) -> list[StyledSegment]:
    """Return the title, reason, details and diffs of `question`. Blocks while computing the diffs."""
    proposal, call = question.proposal, question.calls[0]
    title = proposal.title or ("Make these changes?" if proposal.changes else f"{format_call_verb(call)}?")
    segments: list[StyledSegment] = [
        (f"\n{format_single_line(title)}\n", "bold"),
        (f"{escape_control_characters(question.reason)}\n", "yellow"),
    ]
    output = "\n".join(proposal.output.splitlines()[-_MAX_OUTPUT_LINES:])
    details = {"Command": proposal.command, "Reads": "\n".join(proposal.paths), "Host": proposal.domain}
    for label, text in (details | proposal.fields | {"Output": output}).items():
        if text:
            # Indent multi-line text, so that none of its lines can be mistaken for Workbench's output.
            display_text = (
                "\n" + indent(escape_control_characters(text), "    │ ", lambda line: True)
                if "\n" in text
                else f" {escape_control_characters(text)}"
            )
            segments += [(f"{format_single_line(label)}:", "dim"), (f"{display_text}\n", "")]
    return [*segments, *_format_changes(proposal.changes, question.blobs)]


def _format_changes(changes: list[Change], blobs: BlobStore) -> Iterator[StyledSegment]:
    """Yield the diffs of `changes`. A move to a new path appears as one file, compared with its source."""
    deletions_by_path = {change.path: change for change in changes if change.after is None}
    deletions_by_destination = {
        change.path: deletions_by_path.pop(change.moved_from)
        for change in changes
        if change.moved_from in deletions_by_path and not change.before
    }
    for change in changes:
        if source_deletion := deletions_by_destination.get(change.path):
            yield from _format_file_diff(replace(change, before=source_deletion.before), "moved", blobs)
        elif change.path in deletions_by_path:
            yield from _format_file_diff(change, "deleted", blobs)
        elif change.after and not change.ignored:
            yield from _format_file_diff(change, "changed" if change.before else "new", blobs)
    if ignored_paths := [_format_change_path(change) for change in changes if change.ignored]:
        ellipsis = ", …" if len(ignored_paths) > _MAX_IGNORED_PATHS else ""
        paths_text = ", ".join(ignored_paths[:_MAX_IGNORED_PATHS]) + ellipsis
        yield f"\n{format_count(len(ignored_paths), 'new file')} that git ignores: {paths_text}\n", "bold"


def _format_change_path(change: Change) -> str:
    return escape_control_characters(change.path).replace("\n", "⟨U+000A⟩")


def _format_file_diff(change: Change, status: str, blobs: BlobStore) -> Iterator[StyledSegment]:
    file_diff = compute_file_diff(change, blobs)
    line_counts = f"+{file_diff.added_count} −{file_diff.removed_count}"
    yield f"\n{_format_change_path(change)}  {status}, {line_counts}\n", "bold"
    for note in file_diff.notes:
        yield f"{format_single_line(note, 5000)}\n", "dim"
    for hunk in file_diff.hunks:
        yield f"{escape_control_characters(hunk.header)}\n", "cyan"
        spans_by_line = _get_changed_spans(hunk)
        for line in hunk.lines:
            yield from _format_diff_line(line, spans_by_line.get(line, []))


def _get_changed_spans(hunk: Hunk) -> dict[DiffLine, list[Span]]:
    spans_by_line = {}
    for _, group in groupby(hunk.lines, lambda line: line.kind == "context"):
        lines = list(group)
        removed_lines = [line for line in lines if line.kind == "removed"]
        added_lines = [line for line in lines if line.kind == "added"]
        for old_line, new_line in zip(removed_lines, added_lines, strict=False):
            spans_by_line[old_line], spans_by_line[new_line] = diff_words(old_line.text, new_line.text)
    return spans_by_line


def _format_diff_line(line: DiffLine, changed_spans: list[Span]) -> Iterator[StyledSegment]:
    prefix, style, word_style = _DIFF_LINE_STYLES[line.kind]
    position = 0
    for start, end in changed_spans:
        yield prefix + escape_control_characters(line.text[position:start]), style
        yield escape_control_characters(line.text[start:end]), word_style
        prefix, position = "", end
    yield f"{prefix}{escape_control_characters(line.text[position:])}\n", style
    if line.annotation:
        yield f"\\ {line.annotation}\n", "dim"
