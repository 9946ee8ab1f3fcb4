"""Compute the line diff of a change, and amend a change by selecting hunks or editing its text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace as replace_fields
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.sequence_diff import DiffBlock, diff_sequences
from workbench.documents.text import DecodedText, normalize_text, split_lines
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.file_versions import (
    has_same_content,
    is_directory_change,
    is_directory_version,
    store_file_version,
)
from workbench.runs.types import Change, Version
from workbench.security.masking import mask_bytes, mask_text, unmask_bytes

CONTEXT_LINE_COUNT = 3
NO_NEWLINE_MESSAGE = "No newline at end of file"
MAX_DIFF_BYTES = 20_000_000
_SECTION_HEADING_PATTERN = re.compile(r"[^\W\d]|[$#]|\s+(?:async def|def|class|fn|pub fn|func|function) ")

NoDiffReason = Literal["binary", "too_large", "directory", "missing"]


class DiffLine(Struct, frozen=True, gc=False):
    """One line of a hunk."""

    kind: Literal["context", "removed", "added"]
    old_number: int | None  # 1-based; None for an added line
    new_number: int | None  # 1-based; None for a removed line
    text: str  # has no line ending; pass it through `escape_control_characters` for display
    annotation: str = ""  # the line ending, such as "CRLF", if it is part of the change


class Hunk(Struct, frozen=True):
    """A group of nearby changed lines with their context. The ranges follow the unified diff format."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int
    heading: str  # the nearest preceding definition or section heading
    lines: list[DiffLine]

    @property
    def header(self) -> str:
        """The `@@` line that precedes the hunk in a unified diff."""
        ranges = f"-{self.old_start},{self.old_count} +{self.new_start},{self.new_count}"
        return f"@@ {ranges} @@ {self.heading}".rstrip()


class FileDiff(Struct, frozen=True):
    """The differences between the two versions of one path."""

    hunks: list[Hunk] = []
    added_count: int = 0
    removed_count: int = 0
    notes: list[str] = []  # sentences on differences outside the lines: move, mode, size, encoding
    no_diff_reason: NoDiffReason | None = None  # set if the contents cannot be compared line by line


def compute_file_diff(change: Change, blobs: BlobStore) -> FileDiff:
    """Return the diff of `change`, with secrets masked. A symbolic link is compared by its target."""
    notes = list(_iter_metadata_notes(change))
    if is_directory_change(change):
        return FileDiff(notes=notes, no_diff_reason="directory")
    if has_same_content(change.before, change.after):
        return FileDiff(notes=notes)
    if any(version and version.size > MAX_DIFF_BYTES for version in (change.before, change.after)):
        notes.append(f"Too large to compare: {_format_sizes(change)}.")
        return FileDiff(notes=notes, no_diff_reason="too_large")
    try:
        old_text, new_text = _load_masked_text(change.before, blobs), _load_masked_text(change.after, blobs)
    except BlobNotFoundError as error:
        return FileDiff(notes=[*notes, str(error)], no_diff_reason="missing")
    if old_text is None or new_text is None:
        return FileDiff(notes=[*notes, f"Binary file: {_format_sizes(change)}."], no_diff_reason="binary")
    old_lines, new_lines = split_lines(old_text.content), split_lines(new_text.content)
    blocks = diff_sequences(old_lines, new_lines)
    annotated_endings = _get_annotated_endings(change, old_text, new_text)
    return FileDiff(
        list(_iter_hunks(blocks, old_lines, new_lines, annotated_endings)),
        added_count=sum(block.new_end - block.new_start for block in blocks),
        removed_count=sum(block.old_end - block.old_start for block in blocks),
        notes=[*notes, *_iter_encoding_notes(change, old_text, new_text)],
    )


def select_hunks(change: Change, hunk_indexes: Collection[int], blobs: BlobStore) -> Change | None:
    """Return `change` reduced to the hunks at `hunk_indexes`, or None if `hunk_indexes` is empty.

    Any non-empty selection includes the change of mode and encoding. Unless both versions are regular files,
    `change` is returned unmodified. Raises `WorkbenchError` for a binary file.
    """
    if not hunk_indexes:
        return None
    if len(_get_file_versions(change)) < 2:
        return change
    old_text, new_text = _load_exact_text(change.before, blobs), _load_exact_text(change.after, blobs)
    old_lines, new_lines = split_lines(old_text.content), split_lines(new_text.content)
    groups = _group_blocks(diff_sequences(old_lines, new_lines))
    lines, old_index = [], 0
    for block in (block for index in sorted(set(hunk_indexes)) for block in groups[index]):
        lines += old_lines[old_index : block.old_start] + new_lines[block.new_start : block.new_end]
        old_index = block.old_end
    selected_text = replace_fields(new_text, content="".join(lines + old_lines[old_index:]))
    selected_version = store_file_version(selected_text.to_bytes(), blobs, mode_source=change.after)
    return replace(change, after=selected_version)


def get_proposed_text(change: Change, blobs: BlobStore) -> str:
    """Return the text of `change.after` for editing, with LF line endings and secrets masked."""
    return mask_text(normalize_text(_load_exact_text(change.after, blobs).content))


def replace_proposed_text(change: Change, text: str, blobs: BlobStore) -> Change:
    """Return `change` amended to write `text`, an edited result of `get_proposed_text`.

    Masked secrets are restored, and the file keeps its encoding and line endings. Raises `WorkbenchError` if
    `change.after` is not a text file.
    """
    if change.after is None or change.after.kind != "file":
        raise WorkbenchError(f"Cannot edit {change.path}: the change does not produce a regular file.")
    unmasked_text = unmask_bytes(text.encode(errors="replace")).decode()
    edited_text = _load_exact_text(change.after, blobs).replace_content(unmasked_text)
    return replace(change, after=store_file_version(edited_text.to_bytes(), blobs, mode_source=change.after))


def format_unified_diff(change: Change, blobs: BlobStore) -> str:
    """Return `change` as a unified diff, with secrets masked.

    Notes precede the file header as `#` comments. An annotation follows its line and starts with a backslash.
    """
    file_diff = compute_file_diff(change, blobs)
    lines = [f"# {note}" for note in file_diff.notes]
    lines.append(f"--- a/{change.path}" if change.before else "--- /dev/null")
    lines.append(f"+++ b/{change.path}" if change.after else "+++ /dev/null")
    prefixes = {"context": " ", "removed": "-", "added": "+"}
    for hunk in file_diff.hunks:
        lines.append(hunk.header)
        for line in hunk.lines:
            lines.append(prefixes[line.kind] + line.text)
            if line.annotation:
                lines.append(f"\\ {line.annotation}")
    return "\n".join(lines) + "\n"


def _get_file_versions(change: Change) -> list[Version]:
    return [version for version in (change.before, change.after) if version and version.kind == "file"]


def _load_masked_text(version: Version | None, blobs: BlobStore) -> DecodedText | None:
    if version is None or is_directory_version(version):
        return DecodedText()
    return DecodedText.from_bytes(mask_bytes(blobs.get_masked_bytes(version.digest)))


def _load_exact_text(version: Version | None, blobs: BlobStore) -> DecodedText:
    if (text := DecodedText.from_bytes(blobs.get_bytes(version.digest) if version else b"")) is None:
        raise WorkbenchError("A binary file cannot be edited or partially accepted.")
    return text


def _group_blocks(blocks: list[DiffBlock]) -> list[list[DiffBlock]]:
    """Group `blocks` into hunks: blocks whose context lines overlap or are adjacent form one hunk."""
    groups: list[list[DiffBlock]] = []
    for block in blocks:
        if groups and block.old_start - groups[-1][-1].old_end <= 2 * CONTEXT_LINE_COUNT:
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _iter_hunks(
    blocks: list[DiffBlock], old_lines: list[str], new_lines: list[str], annotated_endings: set[str]
) -> Iterator[Hunk]:
    heading, search_start = "", 0
    for group in _group_blocks(blocks):
        first_block, last_block = group[0], group[-1]
        heading = _find_section_heading(old_lines[search_start : first_block.old_start], default=heading)
        search_start = first_block.old_start

        leading_count = min(CONTEXT_LINE_COUNT, first_block.old_start)
        trailing_count = min(CONTEXT_LINE_COUNT, len(old_lines) - last_block.old_end)
        old_start, new_start = first_block.old_start - leading_count, first_block.new_start - leading_count
        lines = _build_context_lines(old_lines, old_start, first_block.old_start, new_start)
        context_ends = [block.old_start for block in group[1:]] + [last_block.old_end + trailing_count]
        for block, context_end in zip(group, context_ends, strict=True):
            lines += _build_changed_lines(block, old_lines, new_lines, annotated_endings)
            lines += _build_context_lines(old_lines, block.old_end, context_end, block.new_end)

        old_count = last_block.old_end + trailing_count - old_start
        new_count = last_block.new_end + trailing_count - new_start
        # Ranges in a unified diff are 1-based, but an empty range has the number of the preceding line.
        yield Hunk(
            old_start + bool(old_count), old_count, new_start + bool(new_count), new_count, heading, lines
        )


def _find_section_heading(preceding_lines: list[str], default: str) -> str:
    for line in reversed(preceding_lines):
        if _SECTION_HEADING_PATTERN.match(line):
            return normalize_text(line[:120]).strip()
    return default


def _build_context_lines(
    old_lines: list[str], old_start: int, old_end: int, new_start: int
) -> list[DiffLine]:
    return [
        DiffLine(
            "context", index + 1, new_start + index - old_start + 1, _strip_line_ending(old_lines[index])
        )
        for index in range(old_start, old_end)
    ]


def _build_changed_lines(
    block: DiffBlock, old_lines: list[str], new_lines: list[str], annotated_endings: set[str]
) -> list[DiffLine]:
    removed_texts, added_texts = (
        old_lines[block.old_start : block.old_end],
        new_lines[block.new_start : block.new_end],
    )
    line_endings = {_get_line_ending_label(line) for line in removed_texts + added_texts}
    visible_endings = (
        annotated_endings if {"LF", "CRLF"} <= line_endings else annotated_endings & {NO_NEWLINE_MESSAGE}
    )

    def get_annotation(line: str) -> str:
        return line_ending if (line_ending := _get_line_ending_label(line)) in visible_endings else ""

    removed_lines = [
        DiffLine("removed", line_number, None, _strip_line_ending(line), get_annotation(line))
        for line_number, line in enumerate(removed_texts, block.old_start + 1)
    ]
    added_lines = [
        DiffLine("added", None, line_number, _strip_line_ending(line), get_annotation(line))
        for line_number, line in enumerate(added_texts, block.new_start + 1)
    ]
    return removed_lines + added_lines


def _get_annotated_endings(change: Change, old_text: DecodedText, new_text: DecodedText) -> set[str]:
    """Return the line ending labels to show on individual lines.

    LF and CRLF are included only if `old_text` or `new_text` mixes them, because `_iter_encoding_notes`
    reports a conversion of the entire file. The set is empty if a version in `change` is not a regular file.
    """
    if any(version and version.kind != "file" for version in (change.before, change.after)):
        return set()
    has_mixed_endings = any(
        0 < text.content.count("\r\n") < text.content.count("\n") for text in (old_text, new_text)
    )
    return {"LF", "CRLF", NO_NEWLINE_MESSAGE} if has_mixed_endings else {NO_NEWLINE_MESSAGE}


def _strip_line_ending(line: str) -> str:
    return normalize_text(line).removesuffix("\n")


def _get_line_ending_label(line: str) -> str:
    return "CRLF" if line.endswith("\r\n") else "LF" if line.endswith("\n") else NO_NEWLINE_MESSAGE


def _format_sizes(change: Change) -> str:
    return " → ".join(f"{version.size:,}" for version in _get_file_versions(change)) + " bytes"


def _iter_metadata_notes(change: Change) -> Iterator[str]:
    before, after = change.before, change.after
    if change.moved_from:
        yield f"Moved from {change.moved_from}."
    if before and after and before.kind != after.kind:
        yield f"The {before.kind} becomes a {after.kind}."
    elif before and after and before.mode != after.mode:
        yield f"The mode changes from {before.mode:o} to {after.mode:o}."
    elif (version := after or before) and version.kind != "file":
        yield "A folder." if version.kind == "folder" else "A symbolic link: the text is its target."
    elif version and not (before and after) and not version.size:
        yield "An empty file."
    if after and not before and after.kind == "file" and after.mode & 0o111:
        yield f"Executable (mode {after.mode:o})."


def _iter_encoding_notes(change: Change, old_text: DecodedText, new_text: DecodedText) -> Iterator[str]:
    if len(_get_file_versions(change)) < 2:
        return
    if old_text.bom != new_text.bom:
        yield f"The encoding changes from {old_text.encoding_label} to {new_text.encoding_label}."
    old_ending, new_ending = (
        "CR" if text.uses_cr_newlines else _get_line_ending_label(text.newline)
        for text in (old_text, new_text)
    )
    if old_ending != new_ending and "\n" in old_text.content and "\n" in new_text.content:
        yield f"Line endings change from {old_ending} to {new_ending}."
    elif old_text.content != new_text.content and normalize_text(old_text.content) == normalize_text(
        new_text.content
    ):
        yield "Only line endings or invalid UTF-8 bytes change."
