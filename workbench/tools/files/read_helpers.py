"""Helpers shared by the tools that read files: proposals, timeouts, truncation and globs."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from workbench.common.errors import WorkbenchError
from workbench.runs.types import Proposal
from workbench.tools.base import ToolContext
from workbench.workspace.paths import normalize_nfc

T = TypeVar("T")
SCAN_TIMEOUT_SECONDS = 60
RESERVED_FOOTER_CHARS = 250  # for the notice that explains how to continue


class ToolTimeoutError(WorkbenchError):
    """A directory scan was cancelled or exceeded SCAN_TIMEOUT_SECONDS."""

    def __init__(self) -> None:
        super().__init__(f"Timed out after {SCAN_TIMEOUT_SECONDS} s. Narrow the path or the pattern.")


async def create_read_proposal(path: str, title: str, context: ToolContext) -> Proposal:
    """Return the proposal to read `path`, without revealing its content or whether it exists."""
    workspace = context.workspace
    relative_path = workspace.resolve_path(path)
    if workspace.has_hard_links(relative_path):  # finding the other links requires a directory walk
        cautions = await asyncio.to_thread(
            workspace.get_cautions, relative_path, is_write=False, requested_path=path
        )
    else:
        cautions = workspace.get_cautions(relative_path, is_write=False, requested_path=path)
    return Proposal("read", title, paths=[relative_path], cautions=cautions)


def get_approved_path(path: str, proposal: Proposal, context: ToolContext) -> str:
    """Resolve `path` again, raising WorkbenchError if the result is no longer the path in `proposal`."""
    if (relative_path := context.workspace.resolve_path(path)) != proposal.paths[0]:
        raise WorkbenchError(f"{path} no longer resolves to the approved path. Try again.")
    return relative_path


def create_not_found_error(relative_path: str, context: ToolContext) -> WorkbenchError:
    """Return the error for a missing `relative_path`. Raises WorkbenchError if the workspace is missing."""
    context.workspace.require_root()
    return WorkbenchError(f"{relative_path} does not exist. Find the right path with list_files.")


async def run_with_timeout(function: Callable[[Callable[[], None]], T]) -> T:
    """Run `function` in a thread and return its result.

    `function` must frequently call the callback that it receives, which raises ToolTimeoutError after
    cancellation or SCAN_TIMEOUT_SECONDS.
    """
    finished_event, deadline = threading.Event(), time.monotonic() + SCAN_TIMEOUT_SECONDS

    def check_deadline() -> None:
        if finished_event.is_set() or time.monotonic() > deadline:
            raise ToolTimeoutError

    try:
        return await asyncio.to_thread(function, check_deadline)
    finally:
        finished_event.set()


def truncate_lines(lines: Iterable[str], max_chars: int) -> list[str]:
    """Return the leading `lines` that fit in `max_chars` when joined with newlines."""
    retained_lines = []
    for line in lines:
        max_chars -= len(line) + 1
        if max_chars < -1:
            break
        retained_lines.append(line)
    return retained_lines


def build_glob_matcher(glob_pattern: str, base_path: str) -> Callable[[str], bool]:
    """Return a predicate that tests workspace-relative paths under `base_path` against `glob_pattern`.

    The pattern may be relative to `base_path` or to the workspace. A leading "!" negates it, and an empty
    pattern matches every path.
    """
    if not glob_pattern:
        return lambda relative_path: True
    if glob_pattern.startswith("!"):
        is_excluded = build_glob_matcher(glob_pattern.lstrip("!"), base_path)
        return lambda relative_path: not is_excluded(relative_path)
    import regex
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.FORCEUNIX
    try:
        regex_patterns, _ = glob.translate(normalize_nfc(glob_pattern).removeprefix("./"), flags=flags)
    except Exception as error:  # wcmatch does not export the exception for its pattern limit
        raise WorkbenchError("The glob has too many alternatives.") from error
    match_path = regex.compile("|".join(regex_patterns)).match
    prefix = base_path.rstrip("/") + "/"
    return lambda relative_path: any(
        match_path(normalize_nfc(candidate_path), timeout=1)
        for candidate_path in {relative_path, relative_path.removeprefix(prefix)}
    )
