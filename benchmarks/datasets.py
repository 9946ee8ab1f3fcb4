"""Generates the saved runs and file trees that the benchmarks use as input."""

import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from benchmarks.text_generator import TextGenerator
from workbench.runs.events import (
    FORMAT,
    CallDecided,
    CallFinished,
    CallStarted,
    Compacted,
    Configured,
    Event,
    MessageSent,
    RunCreated,
    StepFinished,
    StepStarted,
    TurnEnded,
    TurnStarted,
)
from workbench.runs.log import encode_line, get_log_path
from workbench.runs.run import generate_run_id
from workbench.runs.types import Usage, Verdict
from workbench.settings.schema import DEFAULT_MODEL, Limits

STEPS_PER_TURN = 19
EVENTS_PER_TURN = 5 * STEPS_PER_TURN + 5
SECONDS_PER_YEAR = 365 * 24 * 3600
FILES_PER_DIRECTORY = 50
SEARCH_TERM = "needle_in_the_tree"
_USAGE = Usage(input=3000, output=200, cache_read=20_000)


def save_long_run(workspace: Path, event_count: int, seed: int = 0) -> str:
    """Save a run of about `event_count` events of 2.5 KB each, and return its ID.

    Each turn ends with a compaction, so that the run fits the context window and can be continued.
    """
    generator = TextGenerator(seed)
    results = [generator.generate_code(228) for _ in range(50)]

    def iter_turns() -> Iterator[Event]:
        for turn in range(event_count // EVENTS_PER_TURN):
            turn_results = [results[(turn + offset) % 50] for offset in range(STEPS_PER_TURN)]
            yield from _iter_turn_events(generator, turn, turn_results)
            # With until=0, the summary replaces the entire history.
            yield Compacted(generator.generate_words(100), until=0)
            yield TurnEnded("done")

    return _save_run(workspace, iter_turns(), time.time() - event_count)


def save_history(workspace: Path, run_count: int) -> None:
    """Save `run_count` short runs with timestamps spread over the past year."""
    generator = TextGenerator()
    for number in range(run_count):
        events = _iter_turn_events(generator, 0, [generator.generate_words(150) for _ in range(3)])
        start_time = time.time() - SECONDS_PER_YEAR * (1 - number / run_count)
        _save_run(workspace, [*events, TurnEnded("done")], start_time)


def create_file_tree(root: Path, file_count: int) -> None:
    """Create `file_count` distinct source files of about 1 KB. One in a thousand contains SEARCH_TERM."""
    generator = TextGenerator()
    contents = [generator.generate_code(20) for _ in range(100)]
    for number in range(file_count):
        module_index = number // FILES_PER_DIRECTORY
        directory = root / f"package{module_index // 40}" / f"module{module_index}"
        if number % FILES_PER_DIRECTORY == 0:
            directory.mkdir(parents=True)
        last_line = f"{SEARCH_TERM} = {number}\n" if number % 1000 == 999 else f"# {number}\n"
        path = directory / f"{generator.generate_words(1)}_{number}.py"
        path.write_text(contents[number % 100] + last_line)


def _iter_turn_events(generator: TextGenerator, turn_index: int, results: list[str]) -> Iterator[Event]:
    yield MessageSent(generator.generate_words(20))
    for number, result in enumerate(results):
        call_id, path = f"toolu_{turn_index}_{number}", f"src/{generator.generate_words(1)}.py"
        tool_use = {"type": "tool_use", "id": call_id, "name": "read_file", "input": {"path": path}}
        yield StepStarted(DEFAULT_MODEL)
        text_block = _build_text_block(generator.generate_words(40))
        yield StepFinished([text_block, tool_use], stop_reason="tool_use", usage=_USAGE, cost=0.02)
        yield CallDecided(call_id, Verdict("approved", "default"))
        yield CallStarted(call_id)
        yield CallFinished(call_id, "ok", result, "228 lines")
    yield StepStarted(DEFAULT_MODEL)
    yield StepFinished(
        [_build_text_block(generator.generate_section())], stop_reason="end_turn", usage=_USAGE, cost=0.02
    )


def _build_text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _save_run(workspace: Path, events: Iterable[Event], start_time: float) -> str:
    initial_events = RunCreated(FORMAT, str(workspace)), Configured("Help.", []), TurnStarted(Limits())
    run_id = generate_run_id()
    with get_log_path(run_id).open("wb") as log:
        for seq, event in zip(count(1), [*initial_events, *events]):
            log.write(encode_line(replace(event, seq=seq, time=start_time + seq)))
    return run_id
