"""The `list_files` tool."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import Annotated

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.types import Proposal
from workbench.security.secret_files import is_secret_path
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.files.read_helpers import (
    RESERVED_FOOTER_CHARS,
    build_glob_matcher,
    create_not_found_error,
    create_read_proposal,
    get_approved_path,
    run_with_timeout,
    truncate_lines,
)
from workbench.workspace.listing import list_paths

MAX_LIST_ENTRIES = 1_000


class ListFilesArguments(ToolArguments, frozen=True):
    path: str = "."
    glob: Annotated[str, Meta(description="Such as *.{ts,js} or src/**/test_*")] = ""
    depth: Annotated[int, Meta(ge=0, le=4096, description="Levels to descend; 0 for all")] = 0


class ListFilesTool(Tool[ListFilesArguments]):
    """Lists a directory tree. If the listing exceeds the limits, entries are truncated by depth."""

    name = "list_files"
    description = (
        "List all under a folder, without git-ignored and secret files. Folders end with /. "
        "In a large tree the upper levels are shown."
    )
    arguments = ListFilesArguments
    read_only = True

    async def prepare(self, arguments: ListFilesArguments, context: ToolContext) -> Proposal:
        return await create_read_proposal(arguments.path, "Let the model list this folder?", context)

    async def apply(
        self, arguments: ListFilesArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        base_path = get_approved_path(arguments.path, proposal, context)
        if not (directory := context.workspace.to_absolute_path(base_path)).exists():
            raise create_not_found_error(base_path, context)
        if not directory.is_dir():
            raise WorkbenchError(f"{base_path} is not a folder. Use read_file.")
        return await run_with_timeout(partial(_list_entries, base_path, arguments, context))


def _list_entries(
    base_path: str, arguments: ListFilesArguments, context: ToolContext, check_deadline: Callable[[], None]
) -> ToolResult:
    matches_glob = build_glob_matcher(arguments.glob, base_path)

    def iter_paths(max_depth: int | None) -> Iterator[str]:
        for relative_path in list_paths(context.workspace, base_path, max_depth=max_depth):
            check_deadline()
            stripped_path = relative_path.removesuffix("/")
            if (
                matches_glob(relative_path)
                and not is_secret_path(stripped_path)
                and context.can_read(stripped_path)
            ):
                yield relative_path

    entries = list(islice(iter_paths(arguments.depth or None), MAX_LIST_ENTRIES + 1))
    if len(entries) > MAX_LIST_ENTRIES and not arguments.glob:
        entries = _list_entries_breadth_first(iter_paths)
    entries_by_depth = sorted(entries, key=lambda entry: (entry.count("/", 0, -1), entry))
    max_chars = context.max_result_chars - RESERVED_FOOTER_CHARS
    visible_entries = sorted(truncate_lines(entries_by_depth[:MAX_LIST_ENTRIES], max_chars))
    summary = format_count(len(visible_entries), "entry", "entries")
    if len(visible_entries) < len(entries):
        footer = "[There is more. List a subfolder, or narrow it with glob.]"
        return ToolResult("\n".join([*visible_entries, footer]), summary=f"first {summary}")
    return ToolResult(
        "\n".join(visible_entries) or "[Nothing found. Git-ignored and secret files are left out.]", summary
    )


def _list_entries_breadth_first(iter_paths: Callable[[int], Iterator[str]]) -> list[str]:
    """Call `iter_paths` with increasing depth until it adds no path or MAX_LIST_ENTRIES is exceeded."""
    entries: set[str] = set()
    for depth in count(1):
        unseen_paths = (path for path in iter_paths(depth) if path not in entries)
        new_entries = list(islice(unseen_paths, MAX_LIST_ENTRIES + 1))
        entries.update(new_entries)
        if not new_entries or len(entries) > MAX_LIST_ENTRIES:
            break
    return list(entries)
