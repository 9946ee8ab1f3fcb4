"""The `read_file` tool."""

import asyncio
import stat
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.documents.convert import convert_document, detect_document_kind
from workbench.documents.text import REPLACEMENT_CHARACTER, DecodedText, normalize_text
from workbench.documents.types import Document
from workbench.runs.file_versions import read_version, try_lstat
from workbench.runs.types import Proposal, Version
from workbench.security.masking import mask_text
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.files.read_helpers import (
    RESERVED_FOOTER_CHARS,
    create_not_found_error,
    create_read_proposal,
    get_approved_path,
    truncate_lines,
)

T = TypeVar("T")
_MAX_INLINE_READ_BYTES = 32_000  # reading this much is faster than dispatching to a thread


class ReadFileArguments(ToolArguments, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=0, description="Most lines; 0 for all that fit")] = 0
    column: Annotated[int, Meta(ge=0, description="Where to start in a very long first line")] = 1
    page: Annotated[int, Meta(ge=0, description="See this page of a PDF as a picture")] = 0


class ReadFileTool(Tool[ReadFileArguments]):
    """Reads a text file, document or image, and records the version that was returned to the model."""

    name = "read_file"
    description = (
        "Read a text file, image, PDF, Word or Excel file. Paths in all tools are relative to the workspace. "
        "Each line comes after its number and a tab, which are not part of the file. A long file is cut, and "
        "the result says how to read on."
    )
    arguments = ReadFileArguments
    read_only = True

    async def prepare(self, arguments: ReadFileArguments, context: ToolContext) -> Proposal:
        return await create_read_proposal(arguments.path, "Let the model read this file?", context)

    async def apply(
        self, arguments: ReadFileArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        relative_path = get_approved_path(arguments.path, proposal, context)
        if (stat_result := try_lstat(context.workspace.to_absolute_path(relative_path))) is None:
            raise create_not_found_error(relative_path, context)
        if stat.S_ISDIR(stat_result.st_mode):
            raise WorkbenchError(f"{relative_path} is a folder. Use list_files.")
        run_function = (
            _call_function_inline if stat_result.st_size <= _MAX_INLINE_READ_BYTES else asyncio.to_thread
        )
        version, data = await run_function(_load_file, relative_path, context)
        if kind := detect_document_kind(data):
            document = await convert_document(relative_path, kind, data, arguments.page)
            result = await asyncio.to_thread(
                _build_document_result, relative_path, document, arguments, context
            )
        else:
            result = await run_function(_build_text_result, relative_path, data, arguments, context)
        return replace(result, seen={relative_path: version})


async def _call_function_inline(function: Callable[..., T], /, *arguments: object) -> T:
    """Call `function` on the event loop, with the same signature as `asyncio.to_thread`."""
    return function(*arguments)


def _load_file(relative_path: str, context: ToolContext) -> tuple[Version, bytes]:
    version_and_data = read_version(context.workspace.to_absolute_path(relative_path))
    # The path is resolved, so it can be a symlink only if it is part of a symlink loop.
    if version_and_data is None or version_and_data[0].kind != "file":
        raise create_not_found_error(relative_path, context)
    version, data = version_and_data
    if version.digest not in context.blobs:
        context.blobs.put_bytes(data)
    return version_and_data


def _build_document_result(
    relative_path: str, document: Document, arguments: ReadFileArguments, context: ToolContext
) -> ToolResult:
    text = f"[{relative_path}: {document.summary}]"
    if document.text:
        max_chars = context.max_result_chars - len(text)
        body_result = _build_numbered_lines_result(
            relative_path, mask_text(document.text), arguments, max_chars
        )
        text += "\n" + body_result.text
    return ToolResult(text, document.summary, attachments=document.store_images(relative_path, context.blobs))


def _build_text_result(
    relative_path: str, data: bytes, arguments: ReadFileArguments, context: ToolContext
) -> ToolResult:
    if (text := DecodedText.from_bytes(data)) is None:
        return ToolResult(
            f"{relative_path} is binary ({format_count(len(data), 'byte')}), "
            "or UTF-16 without a byte order mark, so it cannot be read as text.",
            summary="binary",
            failed=True,
        )
    return _build_numbered_lines_result(
        relative_path, mask_text(normalize_text(text.content)), arguments, context.max_result_chars
    )


def _build_numbered_lines_result(
    relative_path: str, text: str, arguments: ReadFileArguments, max_chars: int
) -> ToolResult:
    """Return a result with the numbered lines of `text` that `arguments` selects, within `max_chars`.

    If more text follows, a footer specifies the `offset` to continue from. Raises WorkbenchError if
    `arguments.offset` or `arguments.column` is out of range.
    """
    if not text:
        return ToolResult(f"[{relative_path} is empty.]", summary="empty")
    line_count = text.count("\n") + (not text.endswith("\n"))
    first_line_number, column_offset = max(arguments.offset, 1), max(arguments.column, 1) - 1
    if first_line_number > line_count:
        raise WorkbenchError(f"{relative_path} has only {format_count(line_count, 'line')}.")
    max_chars = max(max_chars - RESERVED_FOOTER_CHARS, RESERVED_FOOTER_CHARS)
    remaining_text = text.split("\n", first_line_number - 1)[-1]
    if column_offset and column_offset >= (line_length := len(remaining_text.partition("\n")[0])):
        raise WorkbenchError(
            f"Line {first_line_number} of {relative_path} has only {format_count(line_length, 'character')}."
        )
    requested_line_count = min(arguments.limit or line_count, line_count - first_line_number + 1)
    lines = remaining_text[column_offset : column_offset + max_chars].split("\n")[:requested_line_count]
    numbered_lines = [f"{line_number}\t{line}" for line_number, line in enumerate(lines, first_line_number)]
    output_lines = truncate_lines(numbered_lines, max_chars)
    last_line_number = first_line_number + max(len(output_lines), 1) - 1
    if not output_lines:
        output_lines = [numbered_lines[0][:max_chars]]
        next_column = column_offset + len(output_lines[0].partition("\t")[2]) + 1
        output_lines.append(
            f"[Line {first_line_number} of {line_count} goes on. "
            f"Read on with offset={first_line_number}, column={next_column}.]"
        )
    elif last_line_number < line_count:
        output_lines.append(
            f"[Lines {first_line_number}-{last_line_number} of {line_count}. "
            f"Read on with offset={last_line_number + 1}.]"
        )
    if REPLACEMENT_CHARACTER in (body := "\n".join(output_lines)):
        body += f"\n[{REPLACEMENT_CHARACTER} stands for a byte that is not UTF-8. Edits keep such bytes.]"
    if (first_line_number, last_line_number) == (1, line_count):
        return ToolResult(body, summary=format_count(line_count, "line"))
    return ToolResult(body, summary=f"lines {first_line_number:,}–{last_line_number:,} of {line_count:,}")
