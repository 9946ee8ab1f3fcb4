"""Runs the selected benchmarks and prints the results as Markdown tables, one row at a time."""

import shutil
import sys
from argparse import ArgumentParser, Namespace

from benchmarks import agent_loop, tables, targets
from benchmarks.harness import BenchmarkHarness, ProgramFailedError, open_harness
from benchmarks.scaling import SCALING_BENCHMARKS, Samples, ScalingBenchmark
from tests.support.server import emit_text

TARGET_BENCHMARKS = {
    "start": targets.measure_startup,
    "rest": targets.measure_idle,
    "stream": targets.measure_streaming,
    "open": targets.measure_long_run,
    "search": targets.measure_search,
    "diff": targets.measure_diff,
    "steps": agent_loop.measure_steps,
    "footprint": agent_loop.measure_footprint,
    "parallel": agent_loop.measure_parallel_calls,
}
GROUPS = {"targets": list(TARGET_BENCHMARKS), "wide": list(SCALING_BENCHMARKS)}


def main() -> None:
    """Run the benchmarks named on the command line, or all of them."""
    arguments = _parse_arguments()
    names = [name for argument in arguments.names or GROUPS for name in GROUPS.get(argument, [argument])]
    with open_harness(arguments.repeats) as harness:
        _warm_caches(harness)
        if target_benchmarks := [TARGET_BENCHMARKS[name] for name in names if name in TARGET_BENCHMARKS]:
            print(tables.TARGETS_HEADER)
            for run_benchmark in target_benchmarks:
                harness.reset_state()
                for measurement in run_benchmark(harness):
                    print(measurement, flush=True)
        if scaling_benchmarks := [SCALING_BENCHMARKS[name] for name in names if name in SCALING_BENCHMARKS]:
            print(f"\n{tables.SCALING_HEADER}")
            for benchmark in scaling_benchmarks:
                _print_scaling_results(harness, benchmark._replace(size=benchmark.size * arguments.scale))


def _parse_arguments() -> Namespace:
    known_names = [*GROUPS, *TARGET_BENCHMARKS, *SCALING_BENCHMARKS]
    parser = ArgumentParser(prog="python -m benchmarks", description="Time the installed Workbench.")
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"the benchmarks to run (default: all): {', '.join(known_names)}",
    )
    parser.add_argument("--repeats", type=int, default=3, help="the number of runs per median")
    parser.add_argument("--scale", type=int, default=1, help="the input size multiplier for the `wide` group")
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.names if name not in known_names]:
        parser.error(f"unknown benchmark {unknown_names[0]!r}; --help lists the names")
    if min(arguments.repeats, arguments.scale) < 1:
        parser.error(f"--repeats ({arguments.repeats}) and --scale ({arguments.scale}) must be at least 1")
    if not shutil.which("Xvfb"):
        parser.error("Xvfb is not on PATH; the benchmarks require Linux with Xvfb")
    return arguments


def _warm_caches(harness: BenchmarkHarness) -> None:
    """Run one untimed scenario to populate the bytecode and font caches."""
    harness.reset_state()
    harness.server.set_default_response(emit_text("Hello."))
    harness.run_scenario("second_reply")


def _print_scaling_results(harness: BenchmarkHarness, benchmark: ScalingBenchmark) -> None:
    def measure_size(size: int) -> Samples:
        harness.reset_state()
        return benchmark.measure(harness, size)

    base_samples, scaled_samples = measure_size(benchmark.size), measure_size(10 * benchmark.size)
    size_text = f"{benchmark.size:,} {benchmark.unit}"
    for label, base_sample in base_samples.items():
        print(tables.format_scaling_row(label, size_text, base_sample, scaled_samples[label]), flush=True)


if __name__ == "__main__":
    try:
        main()
    except ProgramFailedError as error:
        sys.exit(str(error))
