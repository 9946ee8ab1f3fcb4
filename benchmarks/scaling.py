"""Scaling benchmarks, each of which runs at a typical input size and at ten times that size."""

import shutil
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.datasets import SEARCH_TERM, create_file_tree, save_long_run
from benchmarks.harness import BenchmarkHarness
from benchmarks.sample import Sample
from benchmarks.text_generator import TextGenerator
from tests.support.server import emit_text, emit_tool_call
from workbench.history.exporters import EXPORT_FORMATS
from workbench.history.search import list_runs

Samples = dict[str, Sample]

DELTA_CHARS, DELTAS_PER_SECOND = 1000, 200


class ScalingBenchmark(NamedTuple):
    """A function that returns samples by row label, and its base input `size` in `unit`."""

    measure: Callable[[BenchmarkHarness, int], Samples]
    size: int
    unit: str


def measure_code_block(harness: BenchmarkHarness, line_count: int) -> Samples:
    """Measure streaming a code block of `line_count` lines."""
    code_block = TextGenerator().generate_code_block(line_count)
    return {"Stream a code block (CPU time)": _measure_stream(harness, code_block, DELTA_CHARS)}


def measure_table(harness: BenchmarkHarness, row_count: int) -> Samples:
    """Measure streaming a table of `row_count` rows."""
    table = TextGenerator().generate_table(row_count)
    return {"Stream a table (CPU time)": _measure_stream(harness, table, DELTA_CHARS // 5)}


def measure_long_line(harness: BenchmarkHarness, megabytes: int) -> Samples:
    """Measure streaming one line of `megabytes` MB, and showing a proposed edit to such a line."""
    line = TextGenerator().generate_line(megabytes * 1_000_000)
    stream_sample = _measure_stream(harness, line, 20 * DELTA_CHARS)
    harness.reset_state()
    (harness.workspace / "line.txt").write_text(f"{line}{SEARCH_TERM}\n")
    edit = emit_tool_call("edit_file", path="line.txt", old_text=SEARCH_TERM, new_text="changed")
    harness.server.queue_responses(
        emit_tool_call("read_file", path="line.txt"), emit_text("Read."), edit, emit_text("Done.")
    )
    return {
        "Stream one line (CPU time)": stream_sample,
        "Review an edit to one line": harness.run_scenario("approval")["propose"],
    }


def measure_browsing(harness: BenchmarkHarness, event_count: int) -> Samples:
    """Measure opening, resizing, restyling and replaying a run of `event_count` events."""
    samples = harness.run_scenario("browsing", save_long_run(harness.workspace, event_count))
    return {
        "Open a run": samples["open"],
        "Resize 20 times (CPU time)": _use_cpu_time(samples["resize"]),
        "Switch to the dark theme": samples["dark"],
        "Enter replay": samples["replay"],
    }


def measure_file_tree(harness: BenchmarkHarness, file_count: int) -> Samples:
    """Measure file search and `@` completion in a workspace of `file_count` files."""
    create_file_tree(harness.workspace, file_count)
    samples = {"`rg` by itself": _measure_ripgrep(harness)} if shutil.which("rg") else {}
    harness.server.queue_responses(
        emit_text("Hello."), emit_tool_call("search_files", pattern=SEARCH_TERM), emit_text("Done.")
    )
    samples["`search_files`"] = harness.run_scenario("second_reply")["reply"]
    assert str(harness.server.requests[-1].tool_results).count(SEARCH_TERM) == file_count // 1000
    mention_samples = harness.run_scenario("mention_completion")
    return samples | {
        "`@` offers files": mention_samples["first"],
        "`@` narrows them": mention_samples["narrow"],
    }


def measure_changes(harness: BenchmarkHarness, file_count: int) -> Samples:
    """Measure proposing, applying and undoing a command's changes to `file_count` files."""
    create_file_tree(harness.workspace, file_count)
    command = emit_tool_call("run_command", command="find . -name '*.py' -exec sed -i '1i # checked' {} +")
    harness.server.queue_responses(
        emit_text("Hello."), command, emit_text("Done."), command, emit_text("Done.")
    )
    samples = harness.run_scenario("approval")
    harness.run_command("run", "Go", "--approve=all")
    return {
        "Run a command and show its changes": samples["propose"],
        "Apply them": samples["apply"],
        "Preview their undo": samples["preview undo"],
        "Undo them": samples["undo"],
        "`workbench undo`": harness.run_command("undo", list_runs()[0].id),
    }


def measure_history(harness: BenchmarkHarness, event_count: int) -> Samples:
    """Measure exporting, replaying, comparing and importing runs of `event_count` events."""
    first_id, second_id = (save_long_run(harness.workspace, event_count, seed) for seed in (0, 1))
    samples = {
        f"`workbench export --format {name}`": harness.run_command(
            "export", first_id, "--format", name, "--output", name
        )
        for name in EXPORT_FORMATS
    }
    return samples | {
        "`workbench replay`": harness.run_command("replay", first_id),
        "`workbench compare`": harness.run_command("compare", first_id, second_id),
        "Compare in the window": harness.run_scenario("comparison", first_id, second_id)["compare"],
        "`workbench import`": harness.run_command("import", "json"),
    }


def measure_concurrent_runs(harness: BenchmarkHarness, run_count: int) -> Samples:
    """Measure `run_count` runs that stream concurrently."""
    harness.server.queue_responses(emit_text("Hello."))
    harness.server.set_default_response(
        emit_text(TextGenerator().generate_markdown(8000), chunk_size=20, chunk_interval=1 / 200)
    )
    sample = harness.run_scenario("concurrent_runs", run_count)["runs"]
    return {"Runs streaming 8 KB at once (CPU time)": _use_cpu_time(sample)}


def _measure_stream(harness: BenchmarkHarness, text: str, chunk_size: int) -> Sample:
    harness.server.queue_responses(
        emit_text("Hello."), emit_text(text, chunk_size=chunk_size, chunk_interval=1 / DELTAS_PER_SECOND)
    )
    return _use_cpu_time(harness.run_scenario("second_reply")["reply"])


def _use_cpu_time(sample: Sample) -> Sample:
    """Report CPU time as the duration, for work whose wall-clock time depends on the input rate."""
    return sample._replace(seconds=sample.cpu_seconds)


def _measure_ripgrep(harness: BenchmarkHarness) -> Sample:
    for _ in range(2):  # The first iteration only warms the page cache.
        start_time = time.perf_counter()
        subprocess.run(
            ["rg", "--line-number", SEARCH_TERM, harness.workspace], check=True, capture_output=True
        )
    return Sample(time.perf_counter() - start_time, cpu_seconds=0, peak_memory_mib=0)


SCALING_BENCHMARKS = {
    "code": ScalingBenchmark(measure_code_block, 5000, "lines"),
    "table": ScalingBenchmark(measure_table, 500, "rows"),
    "line": ScalingBenchmark(measure_long_line, 2, "MB"),
    "browse": ScalingBenchmark(measure_browsing, 10_000, "events"),
    "tree": ScalingBenchmark(measure_file_tree, 10_000, "files"),
    "changes": ScalingBenchmark(measure_changes, 500, "files"),
    "history": ScalingBenchmark(measure_history, 2000, "events"),
    "runs": ScalingBenchmark(measure_concurrent_runs, 8, "runs"),
}
