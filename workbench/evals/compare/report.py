"""Format a comparison as text, for both the window and the terminal."""

from collections.abc import Iterator

from workbench.common.formatting import format_count, format_duration, format_single_line
from workbench.evals.compare.comparison import CallPair, ComparedRun, Comparison
from workbench.history.labels import format_cost, get_call_subject
from workbench.runs.rows import Call
from workbench.runs.types import Change

PAIR_SYMBOLS = {"same": "=", "only first": "<", "only second": ">"}
COLUMN_WIDTH_CHARS = 44
_DIVERGENCE_MESSAGES = {
    "other result": "the same call returned different results",
    "other arguments": "the runs called the tool with different arguments",
    "other tool": "the runs called different tools",
    "only first": "only the first run made it",
    "only second": "only the second run made it",
}


def format_headline(comparison: Comparison) -> str:
    """Return one sentence that states in how many files and effects the runs in `comparison` differ."""
    if comparison.has_same_outcome:
        return "Same outcome: the runs wrote the same files and requested the same effects."
    counts = {
        "file": len(comparison.differing_files),
        "other effect": len(comparison.first_only_calls + comparison.second_only_calls),
    }
    differences = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    return f"Different outcomes: the runs differ in {differences}."


def format_divergence(comparison: Comparison) -> str:
    """Return one sentence that describes the first differing pair in `comparison`, or that none differs."""
    if (index := comparison.first_divergence_index) is None:
        return "The calls and their results are the same." if comparison.pairs else "Neither run made a call."
    return f"First divergence at call {index + 1}: {_DIVERGENCE_MESSAGES[comparison.pairs[index].kind]}."


def format_run_label(compared_run: ComparedRun, other_run: ComparedRun) -> str:
    """Return the id of `compared_run`, with its origin or with "(original)" if `other_run` derives from it.

    The suffix distinguishes related runs, which have the same title.
    """
    if compared_run.origin:
        return f"{compared_run.id} ({compared_run.origin.kind})"
    return (
        f"{compared_run.id} (original)"
        if other_run.origin and other_run.origin.source == compared_run.id
        else compared_run.id
    )


def format_metrics(compared_run: ComparedRun) -> dict[str, str]:
    """Return the formatted metrics of `compared_run` by label, in display order."""
    totals = compared_run.metrics.run_totals
    return {
        "Model": format_single_line(compared_run.metrics.model) or "unknown",
        "State": compared_run.metrics.status,
        "Steps": f"{totals.step_count:,}",
        "Calls": f"{len(compared_run.calls):,}",
        "Files written": f"{len(compared_run.written_files):,}",
        "Time": "unknown"
        if compared_run.duration_seconds is None
        else format_duration(compared_run.duration_seconds),
        "Tokens": f"{totals.usage.total:,}" if totals.usage.total or not totals.step_count else "unknown",
        "Cost": format_cost(totals).removeprefix("cost "),
    }


def get_pair_symbol(pair: CallPair) -> str:
    """Return the one-character symbol for the kind of `pair`."""
    return PAIR_SYMBOLS.get(pair.kind, "≠")


def format_report(comparison: Comparison) -> str:
    """Return `comparison` as plain text that is safe to print to a terminal."""
    return "\n".join(line.rstrip() for line in _iter_report_lines(comparison)) + "\n"


def _iter_report_lines(comparison: Comparison) -> Iterator[str]:
    first, second = comparison.first, comparison.second
    yield _format_columns("", format_run_label(first, second), format_run_label(second, first))
    yield _format_columns("Title", first.title, second.title)
    second_metrics = format_metrics(second)
    for metric_label, first_value in format_metrics(first).items():
        yield _format_columns(metric_label, first_value, second_metrics[metric_label])
    yield ""
    for pair_number, pair in enumerate(comparison.pairs, 1):
        label = f"{pair_number:>4} {get_pair_symbol(pair)}"
        annotation = "" if pair.kind == "same" else pair.kind
        yield _format_columns(label, _format_call(pair.first), _format_call(pair.second)) + annotation
    yield format_divergence(comparison)
    yield ""
    yield from (
        f"{format_single_line(change.path)}: {_describe_file_difference(comparison, change)}"
        for change in comparison.differing_files
    )
    for compared_run, calls in ((first, comparison.first_only_calls), (second, comparison.second_only_calls)):
        yield from (f"Only {compared_run.id} requested: {_format_call(call)}" for call in calls)
    yield format_headline(comparison)


def _format_columns(label: str, *cells: str) -> str:
    return f"{label:<15}" + "".join(
        f"{format_single_line(cell, COLUMN_WIDTH_CHARS - 2):<{COLUMN_WIDTH_CHARS}}" for cell in cells
    )


def _format_call(call: Call | None) -> str:
    return format_single_line(f"{call.name} {get_call_subject(call)[:1000]}") if call else ""


def _describe_file_difference(comparison: Comparison, change: Change) -> str:
    run_ids = [
        compared_run.id
        for compared_run in (comparison.first, comparison.second)
        if change.path in compared_run.written_files
    ]
    return f"changed only by {run_ids[0]}" if len(run_ids) == 1 else "differs between the runs"
