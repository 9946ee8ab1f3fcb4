"""Align the calls of two runs and compare their outcomes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from workbench.evals.compare.outcome import (
    build_call_key,
    collect_calls,
    collect_written_files,
    find_unmatched_effects,
    get_content_key,
)
from workbench.history.labels import get_call_subject
from workbench.runs.events import Event, TurnEnded, TurnStarted
from workbench.runs.rows import Call, get_last_answer
from workbench.runs.run import Run
from workbench.runs.state import RunMetrics
from workbench.runs.types import Change, Origin

PairKind = Literal["same", "other result", "other arguments", "other tool", "only first", "only second"]

# Ordered from strictest to loosest. Each key aligns the calls that the previous keys left unmatched.
_MATCH_KEY_FUNCTIONS: list[Callable[[Call], Hashable]] = [
    lambda call: build_call_key(call.name, call.arguments),
    lambda call: (call.name, get_call_subject(call)),
    lambda call: call.name,
]


class CallPair(Struct, frozen=True, gc=False):
    """Two aligned calls. `first` or `second` is None if that run has no counterpart."""

    first: Call | None
    second: Call | None
    kind: PairKind


@dataclass(frozen=True)
class ComparedRun:
    """A snapshot of one of the two runs in a comparison."""

    id: str
    title: str
    origin: Origin | None
    metrics: RunMetrics
    duration_seconds: float | None  # total duration of the turns; None if the run has no timestamps
    calls: list[Call]
    written_files: dict[str, Change]
    answer: str


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_runs`."""

    first: ComparedRun
    second: ComparedRun
    pairs: list[CallPair]
    differing_files: list[Change]  # `before` is the first run's final version, `after` the second run's
    first_only_calls: list[Call]  # calls with side effects that only the first run requested
    second_only_calls: list[Call]

    @property
    def first_divergence_index(self) -> int | None:
        """The index in `pairs` of the first pair that differs, or None if none does."""
        return next((index for index, pair in enumerate(self.pairs) if pair.kind != "same"), None)

    @property
    def has_same_outcome(self) -> bool:
        """Whether the runs wrote the same files and requested the same side effects."""
        return not (self.differing_files or self.first_only_calls or self.second_only_calls)


def compare_runs(first_run: Run, second_run: Run) -> Comparison:
    """Compare the calls, written files and side effects of `first_run` and `second_run`.

    Either run may still be active.
    """
    first, second = _build_compared_run(first_run), _build_compared_run(second_run)
    differing_files = []
    for path in sorted(first.written_files.keys() | second.written_files.keys()):
        original_version = (first.written_files.get(path) or second.written_files[path]).before
        first_version, second_version = (
            compared_run.written_files[path].after if path in compared_run.written_files else original_version
            for compared_run in (first, second)
        )
        if get_content_key(first_version) != get_content_key(second_version):
            differing_files.append(Change(path, first_version, second_version))
    return Comparison(
        first,
        second,
        pairs=align_calls(first.calls, second.calls),
        differing_files=differing_files,
        first_only_calls=find_unmatched_effects(first.calls, second.calls),
        second_only_calls=find_unmatched_effects(second.calls, first.calls),
    )


def align_calls(first_calls: list[Call], second_calls: list[Call]) -> list[CallPair]:
    """Pair `first_calls` with their counterparts in `second_calls`, preserving the order of both lists."""
    return [
        CallPair(first_call, second_call, _classify_pair(first_call, second_call))
        for first_call, second_call in _match_calls(first_calls, second_calls, _MATCH_KEY_FUNCTIONS)
    ]


def _match_calls(
    first_calls: list[Call], second_calls: list[Call], key_functions: list[Callable[[Call], Hashable]]
) -> Iterator[tuple[Call | None, Call | None]]:
    """Pair `first_calls` and `second_calls` by the longest common subsequence under `key_functions[0]`.

    The gaps are matched recursively with the remaining functions. Calls that no key matches are paired by
    position.
    """
    from rapidfuzz.distance import Indel

    if not (first_calls and second_calls and key_functions):
        yield from zip_longest(first_calls, second_calls)
        return
    key_ids: dict[Hashable, int] = {}
    key_id_sequences = (
        [key_ids.setdefault(key_functions[0](call), len(key_ids)) for call in calls]
        for calls in (first_calls, second_calls)
    )
    first_index = second_index = 0
    for first_start, second_start, match_length in Indel.opcodes(*key_id_sequences).as_matching_blocks():
        yield from _match_calls(
            first_calls[first_index:first_start], second_calls[second_index:second_start], key_functions[1:]
        )
        first_index, second_index = first_start + match_length, second_start + match_length
        yield from zip(
            first_calls[first_start:first_index], second_calls[second_start:second_index], strict=True
        )


def _classify_pair(first_call: Call | None, second_call: Call | None) -> PairKind:
    if first_call is None or second_call is None:
        return "only first" if first_call else "only second"
    if first_call.name != second_call.name:
        return "other tool"
    if first_call.arguments != second_call.arguments:
        return "other arguments"
    return "same" if _get_result_key(first_call) == _get_result_key(second_call) else "other result"


def _get_result_key(call: Call) -> tuple[str, str]:
    """Return the state and result text of `call`.

    The text of a rejection is omitted, because it depends on who rejected the call.
    """
    return call.state, call.finished.text if call.finished and call.state != "rejected" else ""


def _build_compared_run(run: Run) -> ComparedRun:
    rows = list(run.rows)  # copied because an active run may append rows concurrently
    calls = collect_calls(rows)
    duration_seconds = _sum_turn_durations(run.events[:])
    return ComparedRun(
        run.id,
        run.state.title,
        run.state.origin,
        run.metrics,
        duration_seconds,
        calls,
        collect_written_files(calls),
        get_last_answer(rows),
    )


def _sum_turn_durations(events: Sequence[Event]) -> float | None:
    durations: list[float] = []
    start_time = None
    for event in events:
        if isinstance(event, TurnStarted):
            start_time = event.time
            durations += [0.0] * (start_time is not None)
        elif start_time is not None and event.time is not None:
            # After a crash, `TurnEnded` is written when the run is next opened, so its time is ignored.
            if not (isinstance(event, TurnEnded) and event.ending == "interrupted"):
                durations[-1] = max(durations[-1], event.time - start_time)
            start_time = None if isinstance(event, TurnEnded) else start_time
    return sum(durations) if durations else None
