"""Benchmarks of the window, with their baselines and targets."""

import time
from collections.abc import Iterator
from statistics import median

import msgspec

from benchmarks.datasets import save_history, save_long_run
from benchmarks.harness import BenchmarkHarness
from benchmarks.sample import Sample
from benchmarks.tables import Measurement
from benchmarks.text_generator import RARE_WORD, TextGenerator
from tests.support.server import emit_text, emit_tool_call
from workbench.runs.log import get_log_path

MAX_STALL_SECONDS, MAX_P99_STALL_SECONDS = 0.050, 0.016
PYGPT_LABEL = "PyGPT 2.9.1 (quoted)"


def measure_startup(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time process start to the first typed character, alternating with an empty Qt window."""

    def time_launch(program: str) -> float:
        start_time = time.monotonic()
        return float(harness.run_program(program)) - start_time

    save_history(harness.workspace, 1000)
    harness.run_command("list")
    rounds = [(time_launch("empty_window"), time_launch("start")) for _ in range(5 * harness.repeat_count)]
    baseline_seconds, startup_seconds = map(median, zip(*rounds, strict=True))
    yield Measurement(
        "Start to a typed letter, 1,000 saved runs",
        startup_seconds,
        "ms",
        ("empty Qt window", baseline_seconds),
        2.5 * baseline_seconds,
    )


def measure_idle(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Measure memory and idle CPU after the first response, and the stalls up to that point."""
    harness.server.set_default_response(emit_text(TextGenerator().generate_section()))
    baseline_mib = harness.run_program("empty_window", "sdk")
    samples = harness.run_scenario("first_reply")
    idle = samples["idle"]
    yield Measurement(
        "Memory after a first reply",
        idle.peak_memory_mib,
        "MiB",
        ("empty window with the SDK", baseline_mib),
        1.25 * baseline_mib,
    )
    yield Measurement("Idle CPU", idle.cpu_seconds / idle.seconds, "%", (PYGPT_LABEL, 0.17), 0.001)
    yield Measurement(
        "Longest stall while libraries load", samples["preload"].max_stall, "ms", limit=MAX_STALL_SECONDS
    )
    yield Measurement(
        "Longest stall in the first reply", samples["reply"].max_stall, "ms", limit=MAX_STALL_SECONDS
    )


def measure_streaming(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Measure CPU time and stalls while a 40 KB response streams for 10 seconds."""

    def run_stream_scenario(scenario: str, *run_id: str) -> Sample:
        harness.server.queue_responses(
            emit_text("Hello."),
            emit_text(TextGenerator().generate_markdown(40_000), chunk_size=20, chunk_interval=1 / 200),
        )
        sample = harness.run_scenario(scenario, *run_id)["reply"]
        assert sample.seconds > 10, (
            f"The 10 s response ended after {sample.seconds:.1f} s: another request consumed it."
        )
        return sample

    new_run_cpu = run_stream_scenario("second_reply_no_heartbeat").cpu_seconds
    yield Measurement("CPU for a 40 KB reply over 10 s", new_run_cpu, "s", (PYGPT_LABEL, 18.1), 1.8)
    run_id = save_long_run(harness.workspace, 10_000)
    long_run_cpu = run_stream_scenario("second_reply_no_heartbeat", run_id).cpu_seconds
    yield Measurement("The same after 10,000 events", long_run_cpu, "s", ("in a new run", new_run_cpu), 1.8)
    yield from iter_stall_measurements("typing during that reply", run_stream_scenario("typing_during_reply"))


def measure_long_run(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time opening and seeking in runs of 10,000 and 100,000 events."""

    def measure_browsing(event_count: int) -> tuple[float, float, list[float]]:
        run_id = save_long_run(harness.workspace, event_count)
        harness.run_command("list")
        repetitions = [
            harness.run_scenario("browsing", run_id)
            for _ in range(harness.repeat_count if event_count == 10_000 else 1)
        ]
        seek_seconds = [
            median(repetition[name].seconds for repetition in repetitions)
            for name in repetitions[0]
            if name.startswith("seek")
        ]
        start_time = time.perf_counter()
        msgspec.json.Decoder().decode_lines(get_log_path(run_id).read_bytes())
        decode_seconds = time.perf_counter() - start_time
        return decode_seconds, median(repetition["open"].seconds for repetition in repetitions), seek_seconds

    decode_seconds, open_seconds, seek_seconds = measure_browsing(10_000)
    baseline = "reading and decoding it", decode_seconds
    yield Measurement("Open a run of 10,000 events, 25 MB", open_seconds, "ms", baseline, 0.25)
    yield Measurement("Seek in its replay, median of 50", median(seek_seconds), "ms", limit=0.016)
    yield Measurement("Seek in its replay, slowest", max(seek_seconds), "ms", limit=0.016)
    _, large_open_seconds, seek_seconds = measure_browsing(100_000)
    yield Measurement(
        "Open a run of 100,000 events", large_open_seconds, "ms", ("10,000 events", open_seconds), 2.5
    )
    yield Measurement("Seek in that replay, median of 50", median(seek_seconds), "ms")
    yield Measurement("Seek in that replay, slowest", max(seek_seconds), "ms")


def measure_search(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time indexing 10,000 runs, and each keystroke of a search in them."""
    save_history(harness.workspace, 10_000)
    harness.run_command("list")
    yield Measurement(
        "Index 10,000 runs for search, once", harness.run_command("list", RARE_WORD).seconds, "s"
    )
    samples = harness.run_scenario("search", RARE_WORD, "the file error")
    durations = [sample.seconds for name, sample in samples.items() if name.startswith("search")]
    yield Measurement("Search 10,000 runs, median keystroke", median(durations), "ms", limit=0.05)
    yield Measurement("Search 10,000 runs, slowest keystroke", max(durations), "ms", limit=0.05)


def measure_diff(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time showing a proposal of 200 hunks in a file of 20,000 lines."""
    lines = TextGenerator().generate_code(20_000).splitlines(keepends=True)
    lines[50::100] = ["# to do\n"] * 200
    (harness.workspace / "long.py").write_text("".join(lines))
    edit_call = emit_tool_call(
        "edit_file", path="long.py", old_text="# to do", new_text="# done", replace_all=True
    )
    repetitions = []
    for _ in range(harness.repeat_count):
        harness.server.queue_responses(
            emit_tool_call("read_file", path="long.py"), emit_text("Read."), edit_call, emit_text("Done.")
        )
        repetitions.append(harness.run_scenario("approval")["show"])
    seconds = median(repetition.seconds for repetition in repetitions)
    max_stall = median(repetition.max_stall for repetition in repetitions)
    yield Measurement("Show a proposal of 200 hunks in 20,000 lines", seconds, "ms", limit=0.2)
    yield Measurement("Longest stall from Send to that diff", max_stall, "ms", limit=MAX_STALL_SECONDS)


def iter_stall_measurements(phase: str, sample: Sample) -> Iterator[Measurement]:
    """Yield the 99th percentile and maximum stalls of `sample`. `phase` is part of the row labels."""
    yield Measurement(f"Stall {phase}, 99th percentile", sample.p99_stall, "ms", limit=MAX_P99_STALL_SECONDS)
    yield Measurement(f"Stall {phase}, longest", sample.max_stall, "ms", limit=MAX_STALL_SECONDS)
