"""Extract the inputs of a rerun from a saved run: prompts, initial file contents, tools and calls."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from workbench.evals.compare.outcome import CallKey, build_call_key, collect_calls
from workbench.runs.events import (
    MAIN,
    CallFinished,
    Configured,
    Event,
    LeftOut,
    MessageSent,
    StepStarted,
    TurnEnded,
    Undone,
)
from workbench.runs.rows import Call, Message, Step
from workbench.runs.run import Run
from workbench.runs.run_copy import get_event_changes
from workbench.runs.types import Change, Json, Version
from workbench.workspace.paths import is_outside_workspace


@dataclass
class RecordedPrompt:
    """A user message of the original run, with the context needed to send it again."""

    message: MessageSent
    preceding_step_count: int = 0  # for a steering message, the number of steps that its turn had started
    resume_count: int = 0  # how many times the user resumed the turn after it reached a limit
    # Changes that no call made: initial file contents, manual edits and undos. Applied before the prompt.
    external_changes: list[Change] = field(default_factory=list)


class RecordedRun:
    """A snapshot of the prompts, calls, tool definitions and workspace paths of a saved run."""

    def __init__(self, run: Run) -> None:
        events, rows = run.events[:], list(run.rows)
        self.calls = collect_calls(rows)
        self.workspace_roots = _find_workspace_roots(run.state.workspace, self.calls)
        self.tool_definitions: dict[str, Json] = {
            definition["name"]: definition
            for event in events
            if isinstance(event, Configured)
            for definition in event.tools
            if isinstance(definition.get("name"), str) and "input_schema" in definition
        }
        excluded_seqs = {event.item for event in events if isinstance(event, LeftOut)}
        self.prompts = _extract_prompts(
            [row for row in rows if isinstance(row, Message | Step) and row.seq not in excluded_seqs]
        )
        if self.prompts:
            _annotate_prompts(self.prompts, events)
        self._unmatched_calls: defaultdict[CallKey, deque[Call]] = defaultdict(deque)
        for call in self.calls:
            self._unmatched_calls[build_call_key(call.name, call.arguments)].append(call)
        self._matches_by_call_id: dict[str, Call | None] = {}

    def match_call(self, call: Call) -> Call | None:
        """Return the recorded call with the same tool and arguments as `call`, or None.

        Identical calls are matched in order, and the last recorded one is reused for any further repeats. The
        result for a given `call` never changes.
        """
        if call.id not in self._matches_by_call_id:
            candidates = self._unmatched_calls[build_call_key(call.name, call.arguments)]
            self._matches_by_call_id[call.id] = (
                candidates.popleft() if len(candidates) > 1 else next(iter(candidates), None)
            )
        return self._matches_by_call_id[call.id]


def _find_workspace_roots(workspace: str | None, calls: list[Call]) -> list[str]:
    """Return the absolute paths of the original run's workspace root.

    An imported run has no `workspace`, so roots are also inferred from absolute path arguments in `calls`.
    """
    roots = [workspace] if workspace else []
    for call in calls:
        argument_path = str(call.arguments.get("path")).replace("\\", "/")
        if call.proposal and is_outside_workspace(argument_path):
            relative_paths = [*call.proposal.paths, *(change.path for change in call.proposal.changes)]
            roots += [
                argument_path.removesuffix(f"/{relative_path}")
                for relative_path in relative_paths
                if argument_path.endswith(f"/{relative_path}")
            ]
    return list(dict.fromkeys(roots))


def _extract_prompts(rows: list[Message | Step]) -> list[RecordedPrompt]:
    prompts = []
    step_numbers: set[int] = set()
    for row in (row for row in rows if row.agent == MAIN):
        if isinstance(row, Step):
            step_numbers.add(row.number)
            continue
        if not row.is_steering:
            step_numbers.clear()
        prompts.append(RecordedPrompt(row.sent, len(step_numbers)))
    return prompts


def _annotate_prompts(prompts: list[RecordedPrompt], events: list[Event]) -> None:
    """Set `resume_count` and `external_changes` of each of `prompts` from `events`."""
    initial_prompts_by_seq = {
        prompt.message.seq: prompt for prompt in prompts if not prompt.preceding_step_count
    }
    current_prompt, is_paused = prompts[0], False
    known_versions: dict[str, Version | None] = {}
    undo_changes: list[Change] = []
    for event in events:
        if event.seq in initial_prompts_by_seq:
            current_prompt, is_paused = initial_prompts_by_seq[event.seq], False
            current_prompt.external_changes += undo_changes
            undo_changes = []
        elif isinstance(event, TurnEnded):
            is_paused = event.ending == "limit"
        elif isinstance(event, StepStarted) and is_paused:
            current_prompt.resume_count += 1
            is_paused = False
        for path, version in _get_observed_versions(event, known_versions).items():
            if path not in known_versions:
                # The log has no previous version, so assume that this one existed from the start.
                prompts[0].external_changes.append(Change(path, None, version))
            elif known_versions[path] != version:
                current_prompt.external_changes.append(Change(path, known_versions[path], version))
            known_versions[path] = version
        if isinstance(event, CallFinished | Undone):
            known_versions |= {change.path: change.after for change in event.changes}
            undo_changes += event.changes if isinstance(event, Undone) else []


def _get_observed_versions(
    event: Event, known_versions: dict[str, Version | None]
) -> dict[str, Version | None]:
    """Return the file versions that were on disk before `event`, by path."""
    observed_versions = {change.path: change.before for change in reversed(get_event_changes(event))}
    if isinstance(event, CallFinished):
        return event.seen | observed_versions
    if isinstance(event, Undone):
        return observed_versions
    # A proposal may be based on an unapplied proposal of the same response, so known paths are skipped.
    return {path: version for path, version in observed_versions.items() if path not in known_versions}
