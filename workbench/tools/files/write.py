"""The `write_file` and `edit_file` tools."""

import re

from workbench.common.errors import WorkbenchError
from workbench.diff.hunks import compute_file_diff
from workbench.documents.text import DecodedText, normalize_text
from workbench.runs.file_versions import store_file_version
from workbench.runs.types import Change, Proposal, Version
from workbench.security.masking import contains_mask
from workbench.tools.base import ToolArguments
from workbench.tools.files.change_tool import FileChangeTool, PendingFileView
from workbench.tools.files.read_helpers import create_not_found_error
from workbench.workspace.paths import normalize_nfc
from workbench.workspace.temp_files import MaskedSecretWriteError

_LINE_NUMBER_PATTERN = re.compile(r"^\d+\t", re.MULTILINE)


class WriteFileArguments(ToolArguments, frozen=True):
    path: str
    content: str


class WriteFileTool(FileChangeTool[WriteFileArguments]):
    """Proposes creating or overwriting a text file, preserving an existing encoding and line endings."""

    name = "write_file"
    description = (
        "Create a text file, with any missing folders, or replace all of one. An existing file keeps its "
        "encoding and line ends. To change part of a file, use edit_file."
    )
    arguments = WriteFileArguments

    def propose_changes(self, arguments: WriteFileArguments, file_view: PendingFileView) -> Proposal:
        if arguments.path.endswith("/"):
            raise WorkbenchError(
                f"{arguments.path} is a folder path. Name a file; missing folders are created."
            )
        relative_path = file_view.resolve_path(arguments.path)
        if contains_mask(arguments.content):
            raise MaskedSecretWriteError(relative_path)
        if (before := file_view.get_version(relative_path)) is None:
            return _build_write_proposal(
                "Create this file?", relative_path, None, DecodedText(arguments.content), file_view
            )
        original_text = _load_text(relative_path, before, file_view)
        updated_text = (
            original_text.replace_content(arguments.content)
            if original_text
            else DecodedText(arguments.content)
        )
        return _build_write_proposal("Overwrite this file?", relative_path, before, updated_text, file_view)


class EditFileArguments(ToolArguments, frozen=True):
    path: str
    old_text: str
    new_text: str
    replace_all: bool = False


class EditFileTool(FileChangeTool[EditFileArguments]):
    """Proposes replacing one exact match, or all matches, of a string in a text file."""

    name = "edit_file"
    description = (
        "Replace old_text with new_text in a file. old_text must match exactly, indentation included, and "
        "only once unless replace_all is set. Write line ends as \\n; the file keeps its own. Edits in one "
        "reply apply in order and are reviewed together."
    )
    arguments = EditFileArguments

    def propose_changes(self, arguments: EditFileArguments, file_view: PendingFileView) -> Proposal:
        relative_path = file_view.resolve_path(arguments.path)
        if contains_mask(arguments.new_text) or contains_mask(arguments.old_text):
            raise MaskedSecretWriteError(relative_path)
        if arguments.old_text == arguments.new_text:
            raise WorkbenchError("old_text and new_text are the same, so there is nothing to change.")
        if not _can_match_content(relative_path, file_view):
            raise WorkbenchError(
                f"Reading {relative_path} needs approval. Read it with read_file before you edit it."
            )
        if (before := file_view.get_version(relative_path)) is None:
            raise create_not_found_error(relative_path, file_view.context)
        if (original_text := _load_text(relative_path, before, file_view)) is None:
            raise WorkbenchError(f"{relative_path} is binary, so it cannot be edited as text.")
        new_text = normalize_text(arguments.new_text) if "\r\n" in arguments.old_text else arguments.new_text
        updated_text = original_text.replace_spans(
            _find_match_spans(relative_path, original_text, arguments), new_text
        )
        return _build_write_proposal("Edit this file?", relative_path, before, updated_text, file_view)


def _can_match_content(relative_path: str, file_view: PendingFileView) -> bool:
    """Return whether reading `relative_path` is unrestricted, or the model has already read or written it.

    Otherwise, repeated `edit_file` calls with different `old_text` values could reveal the content of a
    restricted file.
    """
    context = file_view.context
    cautions = file_view.get_cautions(relative_path)
    is_restricted = "secret" in cautions or "outside" in cautions or not context.can_read(relative_path)
    return not is_restricted or context.seen_versions.get(relative_path) is not None


def _load_text(relative_path: str, version: Version, file_view: PendingFileView) -> DecodedText | None:
    """Return the decoded content of `version`, or None if it is binary."""
    if version.kind != "file":
        raise WorkbenchError(f"{relative_path} is a {version.kind}, not a file.")
    return DecodedText.from_bytes(file_view.context.blobs.get_bytes(version.digest))


def _find_match_spans(
    relative_path: str, text: DecodedText, arguments: EditFileArguments
) -> list[tuple[int, int]]:
    if not arguments.old_text and text.content:
        raise WorkbenchError("old_text is empty. Give the text to replace, or use write_file.")
    pattern = text.compile_search_pattern(arguments.old_text)
    spans = [match.span() for match in pattern.finditer(text.content)]
    if not spans:
        hint = _build_mismatch_hint(normalize_text(text.content), arguments.old_text)
        raise WorkbenchError(f"old_text is not in {relative_path}. {hint}")
    if arguments.replace_all or not text.content:
        return spans
    # `finditer` skips a second match that overlaps the first, so search for one explicitly.
    if second_match := pattern.search(text.content, spans[0][0] + 1):
        start_offsets = sorted({second_match.start(), *(start for start, _ in spans[:10])})
        line_numbers_text = ", ".join(str(text.content.count("\n", 0, start) + 1) for start in start_offsets)
        raise WorkbenchError(
            f"old_text is in {relative_path} {max(len(spans), 2):,} times, "
            f"first at lines {line_numbers_text}. "
            "Include more of the text around it, or set replace_all."
        )
    return spans


def _build_mismatch_hint(content: str, old_text: str) -> str:
    if _LINE_NUMBER_PATTERN.match(old_text) and _LINE_NUMBER_PATTERN.sub("", old_text) in content:
        return "Omit the line numbers that read_file adds."
    if old_text.strip() and "".join(old_text.split()) in "".join(content.split()):
        return "The file has it with different whitespace. Copy it exactly as read_file shows it."
    if normalize_nfc(old_text) in normalize_nfc(content):
        return (
            "The file has it with accents in a different Unicode normalization. Match adjacent text instead."
        )
    return "Read the file again and copy the text exactly."


def _build_write_proposal(
    title: str, relative_path: str, before: Version | None, text: DecodedText, file_view: PendingFileView
) -> Proposal:
    blobs = file_view.context.blobs
    change = Change(relative_path, before, store_file_version(text.to_bytes(), blobs, mode_source=before))
    file_diff = compute_file_diff(change, blobs)
    summary = "" if file_diff.no_diff_reason else f"+{file_diff.added_count:,} −{file_diff.removed_count:,}"
    related_changes = (
        file_view.get_hard_link_changes(change)
        if before
        else file_view.get_parent_directory_changes(relative_path)
    )
    return file_view.build_proposal(title, [change, *related_changes], summary)
