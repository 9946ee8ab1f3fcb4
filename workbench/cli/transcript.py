"""Format the rows of a run as terminal text, for `workbench replay` and for live progress."""

from collections.abc import Iterator
from textwrap import indent
from typing import assert_never

from workbench.cli.terminal import Style, StyledSegment
from workbench.common.formatting import format_count, format_duration, format_single_line, format_token_count
from workbench.history.labels import (
    format_call_status,
    format_call_verb,
    format_cost,
    format_note,
    get_call_subject,
)
from workbench.runs.events import MAIN, Compacted, TurnEnded
from workbench.runs.rows import Call, Message, Note, Row, Step
from workbench.runs.state import RunState, UsageTotals

_CALL_STATE_SYMBOLS: dict[str, StyledSegment] = {
    "ok": ("✓", "green"),
    "error": ("✗", "red"),
    "rejected": ("✗", "yellow"),
}


def format_row(row: Row, state: RunState) -> Iterator[StyledSegment]:
    """Yield the styled paragraphs of `row`, indented by its subagent depth in `state`."""
    depth, agent_id = 0, row.agent
    while agent_id != MAIN and agent_id in state.call_row_indexes and depth < len(state.call_row_indexes):
        depth, agent_id = depth + 1, state.get_call(agent_id).agent
    for text, style in _format_row_paragraphs(row):
        yield indent(text, "    " * depth) + "\n", style


def format_usage_totals(usage_totals: UsageTotals) -> str:
    """Return the step count, token count and cost in `usage_totals` as one line."""
    step_text = format_count(usage_totals.step_count, "step")
    return f"{step_text}, {format_token_count(usage_totals.usage.total)} tokens, {format_cost(usage_totals)}"


def _format_row_paragraphs(row: Row) -> Iterator[StyledSegment]:
    match row:
        case Message():
            attachments_text = "".join(f"\n[{attachment.name}]" for attachment in row.sent.attachments)
            yield "\n" + indent(row.sent.text + attachments_text, "> ", lambda line: True) + "\n", "bold"
        case Step():
            yield from _format_step(row)
        case Call():
            yield from _format_call(row)
        case Note():
            style: Style = "yellow" if isinstance(row.event, TurnEnded) else "dim"
            yield format_note(row), style
            if isinstance(row.event, Compacted):
                yield indent(row.event.summary, "    "), "dim"
        case _:
            assert_never(row)


def _format_step(step: Step) -> Iterator[StyledSegment]:
    if step.text.strip() and not step.started.summary_prompt:
        yield step.text.strip(), ""
    if (finish_event := step.finished) and (failure := finish_event.failure) and failure.retry_at is not None:
        delay_seconds = failure.retry_at - (finish_event.time or failure.retry_at)
        delay_text = f" in {format_duration(delay_seconds)}" if delay_seconds > 0.1 else ""
        yield f"{failure.message} Trying again{delay_text}.", "yellow"


def _format_call(call: Call) -> Iterator[StyledSegment]:
    symbol, style = _CALL_STATE_SYMBOLS.get(call.state, ("·", "dim"))
    label = f"{symbol} {format_call_verb(call)} {format_single_line(get_call_subject(call), 120)}".rstrip()
    yield f"{label} ({format_call_status(call)})", style
    if call.finished and call.state == "error":
        yield f"    {format_single_line(call.finished.text, 300)}", "dim"
    verdict = call.verdict
    if verdict and (reason := verdict.feedback or (call.state == "rejected" and verdict.reason)):
        yield f"    {format_single_line(reason, 300)}", "dim"
