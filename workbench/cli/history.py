"""The `workbench list`, `replay` and `compare` subcommands, and run lookup for the other subcommands."""

import os
from argparse import Namespace
from datetime import datetime

from workbench.cli.exit_codes import ExitCode
from workbench.cli.terminal import StyledSegment, stderr, stdout
from workbench.cli.transcript import format_row, format_usage_totals
from workbench.common.formatting import format_count, format_single_line
from workbench.history.search import RunSummary, find_run, list_runs, search_runs
from workbench.runs.run import Run

_MAX_SEARCH_HITS = 1_000_000


def print_warning(warning: str) -> None:
    """Print `warning` to standard error."""
    stderr.write_line(f"Warning: {warning}", "yellow")


def register_key_blocking() -> None:
    """Register the active API key for masking. Blocks, and is safe to call inside an event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from workbench.settings import keys

    # Use another thread, because this one may already be running an event loop.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, keys.register_active_key()).result()


def open_run(reference: str) -> Run:
    """Open the run that `reference` names: an id, a unique id prefix, or a file, which may be imported.

    Prints a warning if the log has corrupt lines. Raises WorkbenchError unless exactly one run matches.
    """
    # The equivalent Path methods raise on invalid paths and on "~unknown".
    if os.path.isfile(os.path.expanduser(reference)):  # noqa: PTH111, PTH113
        register_key_blocking()
    run = find_run(reference, print_warning)
    if run.corrupt_line_count:
        count_text = format_count(run.corrupt_line_count, "line")
        stderr.write_line(f"{count_text} of this run's log could not be read.", "yellow")
    return run


def handle_list_command(arguments: Namespace) -> ExitCode:
    """Print one line per saved run, or per run that matches `arguments.query`."""
    query = " ".join(arguments.query).strip()
    summaries = (
        [hit.run_summary for hit in search_runs(query, limit=_MAX_SEARCH_HITS)] if query else list_runs()
    )
    stdout.write_segments(segment for summary in summaries for segment in _format_run_summary(summary))
    if not summaries:
        stderr.write_line("No runs match the query." if query else "There are no runs yet.")
    return ExitCode.DONE


def _format_run_summary(summary: RunSummary) -> list[StyledSegment]:
    updated_text = (
        f"{datetime.fromtimestamp(summary.updated_at):%Y-%m-%d %H:%M}" if summary.updated_at else "-"
    )
    return [
        (format_single_line(summary.id), "cyan"),
        (f"  {updated_text:16}  {summary.status:11}  ", "dim"),
        (format_single_line(summary.title), ""),
        (f" ({summary.error_message})\n" if summary.error_message else "\n", "yellow"),
    ]


def handle_replay_command(arguments: Namespace) -> ExitCode:
    """Print the transcript of `arguments.run` to standard output and its usage totals to standard error."""
    run = open_run(arguments.run)
    stdout.write_segments(segment for row in run.rows for segment in format_row(row, run.state))
    stderr.write_line(f"\nRun {run.id}: {format_usage_totals(run.metrics.run_totals)}", "dim")
    return ExitCode.DONE


def handle_compare_command(arguments: Namespace) -> ExitCode:
    """Print the comparison of the two runs in `arguments.runs`."""
    return print_comparison(*map(open_run, arguments.runs))


def print_comparison(first_run: Run, second_run: Run) -> ExitCode:
    """Print how `first_run` and `second_run` differ. Return DONE if the outcomes match, else DIFFERENT."""
    from workbench.evals.compare import compare_runs, format_report

    comparison = compare_runs(first_run, second_run)
    stdout.write_line(format_report(comparison).rstrip())
    return ExitCode.DONE if comparison.has_same_outcome else ExitCode.DIFFERENT
