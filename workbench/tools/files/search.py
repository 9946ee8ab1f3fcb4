"""The `search_files` tool."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.documents.text import DecodedText, normalize_text
from workbench.runs.file_versions import read_regular_file
from workbench.runs.types import Proposal
from workbench.security.masking import mask_text
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.files.read_helpers import (
    RESERVED_FOOTER_CHARS,
    ToolTimeoutError,
    build_glob_matcher,
    create_not_found_error,
    create_read_proposal,
    get_approved_path,
    run_with_timeout,
)
from workbench.workspace.listing import find_files_with_ripgrep, iter_unignored_paths

if TYPE_CHECKING:
    from regex import Pattern

MAX_SEARCH_MATCHES = 500
MAX_EXCERPT_CHARS = 300
MATCH_TIMEOUT_SECONDS = 2.0  # per regex search
_MAX_PATTERN_REPEATS = 1_000_000  # the regex module unrolls counted repeats, so nested ones exhaust memory
# A pattern with string anchors or negative lookaround can match a single line but not the file's full text.
_LINE_SENSITIVE_SYNTAX_PATTERN = re.compile(r"\\[AZz]|\(\?<?!")


class SearchFilesArguments(ToolArguments, frozen=True):
    pattern: Annotated[str, Meta(min_length=1, max_length=5_000)]
    path: Annotated[str, Meta(description="A folder or one file")] = "."
    glob: Annotated[str, Meta(description="Only files that match, such as *.py")] = ""
    ignore_case: bool = False


class SearchFilesTool(Tool[SearchFilesArguments]):
    """Finds the lines that match a regular expression, using ripgrep if available to preselect files."""

    name = "search_files"
    description = (
        "Find the lines that match a Python regular expression, as path:line:text. "
        "Skips git-ignored, secret and binary files."
    )
    arguments = SearchFilesArguments
    read_only = True

    async def prepare(self, arguments: SearchFilesArguments, context: ToolContext) -> Proposal:
        return await create_read_proposal(arguments.path, "Let the model search here?", context)

    async def apply(
        self, arguments: SearchFilesArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        base_path = get_approved_path(arguments.path, proposal, context)
        if not context.workspace.to_absolute_path(base_path).exists():
            raise create_not_found_error(base_path, context)
        return await run_with_timeout(partial(_search_files, base_path, arguments, context))


def _search_files(
    base_path: str, arguments: SearchFilesArguments, context: ToolContext, check_deadline: Callable[[], None]
) -> ToolResult:
    lines: list[str] = []
    remaining_chars, footer = context.max_result_chars - RESERVED_FOOTER_CHARS, ""
    try:
        for line in _iter_matches(base_path, arguments, context, check_deadline):
            remaining_chars -= len(line) + 1
            if remaining_chars < 0 or len(lines) == MAX_SEARCH_MATCHES:
                footer = "[There are more. Narrow the pattern, path or glob.]"
                break
            lines.append(line)
    except ToolTimeoutError as error:
        footer = f"[{error}]"
    summary = format_count(len(lines), "match", "matches")
    if footer:
        return ToolResult("\n".join([*lines, footer]), summary=f"first {summary}")
    return ToolResult(
        "\n".join(lines) or "[No matches. Git-ignored, secret and binary files are skipped.]", summary
    )


def _iter_matches(
    base_path: str, arguments: SearchFilesArguments, context: ToolContext, check_deadline: Callable[[], None]
) -> Iterator[str]:
    pattern = _compile_pattern(arguments)
    workspace = context.workspace
    absolute_base_path = workspace.to_absolute_path(base_path)
    if not absolute_base_path.is_dir():
        text = _read_plain_text(str(absolute_base_path))
        yield from _iter_matching_lines(pattern, base_path, text, check_deadline)
        return
    absolute_paths = find_files_with_ripgrep(
        workspace,
        base_path,
        arguments.pattern,
        ignore_case=arguments.ignore_case,
        raise_if_cancelled=check_deadline,
    )
    matches_glob = build_glob_matcher(arguments.glob, base_path)
    is_line_sensitive = _LINE_SENSITIVE_SYNTAX_PATTERN.search(arguments.pattern)
    if absolute_paths is None:
        absolute_paths = list(
            _iter_paths_with_deadline(iter_unignored_paths(workspace, base_path), check_deadline)
        )
    for absolute_path in sorted(absolute_paths):
        check_deadline()
        if arguments.glob and not matches_glob(workspace.to_relative_path(absolute_path)):
            continue
        try:
            text = _read_plain_text(absolute_path)
        except (OSError, WorkbenchError):  # a directory, symlink, special file or oversized file
            continue
        # Match first, because the permission check is slower than the search.
        if is_line_sensitive or _can_match_text(pattern, text):
            relative_path = workspace.to_relative_path(absolute_path)
            if not workspace.is_secret_file(relative_path) and context.can_read(relative_path):
                yield from _iter_matching_lines(pattern, relative_path, text, check_deadline)


def _iter_paths_with_deadline(paths: Iterator[str], check_deadline: Callable[[], None]) -> Iterator[str]:
    for path in paths:
        check_deadline()
        yield path


def _compile_pattern(arguments: SearchFilesArguments) -> "Pattern[str]":
    import regex

    group_repeat_counts = re.findall(r"\)\{(\d+)", arguments.pattern)
    max_repeat_count = max(map(float, re.findall(r"\{(\d+)", arguments.pattern)), default=1)
    total_repeat_count = math.prod(
        (max(float(count), 1) for count in group_repeat_counts), start=max_repeat_count
    )
    if total_repeat_count > _MAX_PATTERN_REPEATS:
        raise WorkbenchError("The pattern's counted repeats are too large. Use + or * instead.")
    try:
        return regex.compile(
            arguments.pattern, regex.MULTILINE | (regex.IGNORECASE if arguments.ignore_case else 0)
        )
    except (regex.error, RecursionError) as error:
        raise WorkbenchError(f"The pattern is not a valid regular expression: {error}") from error


def _read_plain_text(path: str) -> str:
    text = DecodedText.from_bytes(read_regular_file(path))
    return normalize_text(text.content) if text else ""


def _can_match_text(pattern: "Pattern[str]", text: str) -> bool:
    """Return whether `pattern` matches anywhere in `text`. A timeout counts as a possible match."""
    try:
        return pattern.search(text, timeout=MATCH_TIMEOUT_SECONDS, concurrent=True) is not None
    except TimeoutError:
        return True


def _iter_matching_lines(
    pattern: "Pattern[str]", relative_path: str, text: str, check_deadline: Callable[[], None]
) -> Iterator[str]:
    for line_number, line in enumerate(mask_text(text).removesuffix("\n").split("\n") if text else (), 1):
        check_deadline()
        try:
            match = pattern.search(line, timeout=MATCH_TIMEOUT_SECONDS, concurrent=True)
        except TimeoutError:
            raise WorkbenchError(
                f"The pattern takes too long on line {line_number} of {relative_path}. "
                "Simplify it: avoid nested repeats."
            ) from None
        if match:
            yield f"{relative_path}:{line_number}:{_build_excerpt(line, match.start())}"


def _build_excerpt(line: str, match_offset: int) -> str:
    start = max(min(match_offset - MAX_EXCERPT_CHARS // 3, len(line) - MAX_EXCERPT_CHARS), 0)
    end = start + MAX_EXCERPT_CHARS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
