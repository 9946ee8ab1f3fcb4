"""Name-value content for the Verdict and Usage tabs."""

from collections.abc import Sequence

from workbench.common.formatting import format_duration, format_token_count
from workbench.history.labels import format_cost
from workbench.runs.events import CallDecided, CallProposed
from workbench.runs.rows import Call, Row, Step
from workbench.runs.state import UsageTotals
from workbench.runs.types import Verdict
from workbench.ui.details.content import PlaceholderContent, PropertiesContent, TabContent
from workbench.ui.formatting import format_timestamp

PropertyPairs = list[tuple[str, str]]

_DECISION_LABELS = {"approved": "Approved", "amended": "Approved with changes", "rejected": "Rejected"}
_DECISION_SOURCE_LABELS = {
    "user": "by you",
    "rule": "by a rule",
    "mode": "by the approval mode",
    "default": "by default",
    "recording": "as in the recording",
}


def build_verdict_content(call: Call) -> TabContent:
    """List each approval request and verdict of `call`, with the time spent waiting."""
    pairs: PropertyPairs = []
    request_time: float | None = None
    for event in call.events:
        if isinstance(event, CallProposed) and event.question:
            pairs.append(("Asked", event.question))
            request_time = event.time
        elif isinstance(event, CallDecided):
            pairs += _format_verdict_properties(event.verdict)
            pairs += _format_duration_property("Wait time", request_time, event.time)
            request_time = None
    if call.state == "waiting":
        pairs.append(("Verdict", "Waiting for you"))
    if pairs:
        return PropertiesContent(pairs)
    return PlaceholderContent("No verdict was recorded." if call.finished else "No verdict yet.")


def build_step_usage_content(step: Step) -> PropertiesContent:
    """List the model, timing, token usage, cost and context size of `step`."""
    pairs = [("Model", step.started.model)]
    if step.time is not None:
        pairs.append(("Started", format_timestamp(step.time)))
    if finished_event := step.finished:
        pairs += _format_duration_property("First token", step.time, finished_event.first_token)
        pairs += _format_duration_property("Duration", step.time, finished_event.time)
        pairs += [
            ("Stop reason", finished_event.stop_reason or ""),
            *_format_usage_properties(UsageTotals().add_step(finished_event)),
        ]
    if (context := step.started.context).window:
        used_label, window_label = format_token_count(context.used), format_token_count(context.window)
        pairs.append(("Context", f"about {used_label} of {window_label} tokens"))
    return PropertiesContent([(name, value) for name, value in pairs if value])


def build_subagent_usage_content(call: Call, rows: Sequence[Row]) -> PropertiesContent:
    """List the total usage of the subagent that `call` started, including nested subagents."""
    agent_ids, usage_totals = {call.id}, UsageTotals()
    for row in rows[call.step_index :]:
        if row.agent in agent_ids and isinstance(row, Call):
            agent_ids.add(row.id)
        elif row.agent in agent_ids and isinstance(row, Step) and row.finished:
            usage_totals = usage_totals.add_step(row.finished)
    return PropertiesContent(
        [("Steps", f"{usage_totals.step_count:,}"), *_format_usage_properties(usage_totals)],
        "Includes nested subagents.",
    )


def _format_verdict_properties(verdict: Verdict) -> PropertyPairs:
    pairs = [
        ("Verdict", f"{_DECISION_LABELS[verdict.decision]} {_DECISION_SOURCE_LABELS[verdict.by]}"),
        ("Rule" if verdict.by == "rule" else "Reason", verdict.reason),
        ("Feedback", verdict.feedback),
    ]
    return [(name, value) for name, value in pairs if value]


def _format_usage_properties(usage_totals: UsageTotals) -> PropertyPairs:
    usage = usage_totals.usage
    usage_counts = {
        "Input tokens": usage.input,
        "Read from cache": usage.cache_read,
        "Written to cache": usage.cache_write,
        "Output tokens": usage.output,
        "Web searches": usage.web_searches,
    }
    pairs = [(name, f"{usage_count:,}") for name, usage_count in usage_counts.items() if usage_count]
    return [*pairs, ("Cost", format_cost(usage_totals).removeprefix("cost "))]


def _format_duration_property(name: str, start: float | None, end: float | None) -> PropertyPairs:
    return [] if start is None or end is None else [(name, format_duration(end - start))]
