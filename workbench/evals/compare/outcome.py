"""The outcome of a run: the files that its calls wrote and the other side effects that it requested."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

import msgspec

from workbench.runs.events import MAIN, CallProposed
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.rows import Call, Row
from workbench.runs.types import Change, Proposal, Version
from workbench.tools.registry import get_tool_metadata

CallKey = tuple[str, bytes]


def build_call_key(tool_name: str, arguments: object) -> CallKey:
    """Return a key that is equal for calls with the same `tool_name` and `arguments`, in any key order."""
    return tool_name, msgspec.json.encode(arguments, order="sorted")


def collect_calls(rows: Sequence[Row]) -> list[Call]:
    """Return the calls in `rows` depth first: a subagent's calls follow the call that started it.

    The order therefore does not depend on how concurrent subagents were interleaved.
    """
    calls_by_agent = defaultdict(list)
    for row in reversed(rows):
        if isinstance(row, Call):
            calls_by_agent[row.agent].append(row)
    calls, stack = [], calls_by_agent.pop(MAIN, [])
    while stack:
        calls.append(call := stack.pop())
        stack += calls_by_agent.pop(call.id, [])
    return calls


def collect_written_files(calls: Iterable[Call]) -> dict[str, Change]:
    """Return the net change that `calls` made to each workspace file, by path.

    Changes that the user undid later are included. New files that git ignores are excluded.
    """
    results = [call.finished for call in calls if call.finished and not _has_external_write_proposal(call)]
    results.sort(key=lambda result: result.seq)
    net_changes = compute_net_changes(change for result in results for change in result.changes)
    return {
        change.path: change
        for change in net_changes
        if not change.ignored and get_content_key(change.before) != get_content_key(change.after)
    }


def get_content_key(version: Version | None) -> tuple[str, str, bool] | None:
    """Return a key for comparing the content of `version`, or None if it is None or a directory.

    The key includes only the executable bit of the mode, because the other bits vary between machines.
    """
    if version is None or version.kind == "folder":
        return None
    return version.kind, version.digest, bool(version.mode & 0o100)


def find_unmatched_effects(calls: list[Call], other_calls: list[Call]) -> list[Call]:
    """Return the `calls` that requested a side effect and have no identical call in `other_calls`.

    Rejected calls count too, and each of `other_calls` matches only once.
    """
    # A call without a proposal is classified by its tool's metadata and other proposals in either run.
    tool_proposals = [(call.name, _get_proposals(call)) for call in (*calls, *other_calls)]
    effect_free_tool_names = {
        tool_name
        for tool_name, proposals in tool_proposals
        if proposals and not any(map(_has_side_effect, proposals))
    }
    effect_free_tool_names.update(
        tool_name
        for tool_name, _ in tool_proposals
        if get_tool_metadata(tool_name).side_effects != "external"
    )
    remaining_counts = Counter(build_call_key(call.name, call.arguments) for call in other_calls)
    unmatched_calls = []
    for call in calls:
        remaining_counts[key := build_call_key(call.name, call.arguments)] -= 1
        proposals = _get_proposals(call)
        has_side_effect = (
            any(map(_has_side_effect, proposals)) if proposals else call.name not in effect_free_tool_names
        )
        if remaining_counts[key] < 0 and has_side_effect:
            unmatched_calls.append(call)
    return unmatched_calls


def has_external_writes(proposal: Proposal) -> bool:
    """Return whether `proposal` changes a path outside the workspace."""
    # PureWindowsPath recognises both POSIX and Windows roots.
    return any(PureWindowsPath(change.path).anchor for change in proposal.changes)


def _get_proposals(call: Call) -> list[Proposal]:
    return [event.proposal for event in call.events if isinstance(event, CallProposed)]


def _has_side_effect(proposal: Proposal) -> bool:
    return proposal.effect not in ("none", "read", "change") or has_external_writes(proposal)


def _has_external_write_proposal(call: Call) -> bool:
    return any(map(has_external_writes, _get_proposals(call)))
