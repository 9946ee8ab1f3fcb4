"""Builds the status line that represents a tool call in the chat."""

import re
from collections.abc import Sequence

from workbench.common import formatting
from workbench.history import labels
from workbench.runs.event_source import EventSource, StreamingBlock
from workbench.runs.events import CallProposed
from workbench.runs.rows import Call, Row, Step
from workbench.runs.types import Json
from workbench.tools.registry import get_tool_metadata
from workbench.ui.chat.items import ColorRole, StatusLine

_CALL_STATE_STYLES: dict[str, tuple[str, ColorRole]] = {
    "queued": ("more", "muted"),
    "waiting": ("dot", "warning"),
    "running": ("dot", "accent"),
    "ok": ("check", "success"),
    "error": ("close", "danger"),
    "rejected": ("close", "muted"),
    "cancelled": ("stop", "muted"),
    "unknown": ("warning", "warning"),
}
_WAITING_LABEL = "waiting for you"
_SERVER_TOOL_LABELS = {"web_search": "Web search", "web_fetch": "Web fetch"}
_STRING_ARGUMENT_PATTERN = re.compile(r'"(\w+)"\s*:\s*"((?:[^"\\]|\\.)*)')


def format_running_duration(seconds: float) -> str:
    """Format `seconds`, a duration that is still increasing, without the fraction, which would flicker."""
    return f"{max(int(seconds), 0)} s" if seconds < 10 else formatting.format_duration(seconds)


def build_call_line(call: Call, row_index: int, source: EventSource) -> StatusLine:
    """Return the status line for `call`, which is the row at `row_index` in `source`."""
    icon_name, color_role = _CALL_STATE_STYLES[call.state]
    status_parts = [labels.format_call_status(call)]
    if call.state == "running" and get_tool_metadata(call.name).starts_subagent:
        status_parts = _describe_subagent_progress(call, row_index, source.rows) or status_parts
    if call.state in ("rejected", "cancelled") and call.state not in status_parts[0]:
        status_parts.insert(0, call.state)
    if call.verdict and call.verdict.decision == "amended" and "amended" not in status_parts[0]:
        status_parts.append("amended by you")
    if any(isinstance(event, CallProposed) and event.proposal.effect == "sandboxed" for event in call.events):
        status_parts.append("sandbox")
    status_parts += _format_call_timing(call, source.get_current_time())
    verb = labels.format_call_verb(call)
    return StatusLine(icon_name, verb, _format_call_subject(call), " · ".join(status_parts), color_role)


def _format_call_subject(call: Call) -> str:
    return formatting.format_single_line(labels.get_call_subject(call))


def _format_call_timing(call: Call, now: float) -> list[str]:
    spans = call.spans
    if spans and spans[-1].end is None:
        return [format_running_duration(now - spans[-1].start)]
    running_durations = [
        span.end - span.start for span in spans if span.kind == "running" and span.end is not None
    ]
    return [formatting.format_duration(sum(running_durations))] if running_durations and call.finished else []


def _describe_subagent_progress(
    delegate_call: Call, delegate_row_index: int, rows: Sequence[Row]
) -> list[str]:
    """Return labels for the step number and current activity of the subagent that `delegate_call` started.

    `delegate_row_index` is the index of `delegate_call` in `rows`. The list is empty before the subagent's
    first step.
    """
    activity_labels = []
    for row_index in range(len(rows) - 1, delegate_row_index, -1):
        match rows[row_index]:
            case Call(agent=delegate_call.id, state="waiting"):
                activity_labels = [_WAITING_LABEL]
            case Call(agent=delegate_call.id) as call if get_tool_metadata(call.name).starts_subagent and (
                _WAITING_LABEL in _describe_subagent_progress(call, row_index, rows)
            ):
                activity_labels = [_WAITING_LABEL]
            case Call(agent=delegate_call.id) as call if not activity_labels:
                description = f"{labels.format_call_verb(call)} {labels.get_call_subject(call)[:200]}"
                activity_labels = [formatting.format_single_line(description, 32)]
            case Step(agent=delegate_call.id, number=step_number):
                return [f"step {step_number}", *activity_labels]
    return []


def build_streaming_call_line(block: StreamingBlock) -> StatusLine:
    """Return the status line for `block`, a tool call whose arguments are still streaming."""
    arguments = dict(_STRING_ARGUMENT_PATTERN.findall(block.text[:1000]))
    call = _create_placeholder_call(block.name, arguments)
    verb = _SERVER_TOOL_LABELS.get(block.name) or labels.format_call_verb(call)
    char_count = len(block.text)
    size_suffix = f" · {formatting.format_token_count(char_count)} characters" if char_count >= 1000 else ""
    return StatusLine("dot", verb, _format_call_subject(call), f"preparing{size_suffix}", "accent")


def build_server_tool_line(tool_use: Json, blocks: list[Json]) -> StatusLine:
    """Return the status line for the server-side call `tool_use`, using its result in `blocks` if present."""
    name, arguments = str(tool_use.get("name", "")), tool_use.get("input")
    call = _create_placeholder_call(name, arguments if isinstance(arguments, dict) else {})
    result_contents = (
        block.get("content") for block in blocks if block.get("tool_use_id") == tool_use.get("id")
    )
    match next(result_contents, None):
        case None:
            state, status = "queued", "no result yet"
        case {"error_code": str(error_code)}:
            state, status = "error", formatting.format_single_line(error_code.replace("_", " "))
        case list(results):
            state, status = "ok", formatting.format_count(len(results), "result")
        case _:
            state, status = "ok", "done"
    icon_name, color_role = _CALL_STATE_STYLES[state]
    verb = _SERVER_TOOL_LABELS.get(call.name) or labels.format_call_verb(call)
    return StatusLine(icon_name, verb, _format_call_subject(call), f"{status} · on the server", color_role)


def _create_placeholder_call(name: str, arguments: Json) -> Call:
    """Return a `Call` with only `name` and `arguments` populated, for the `labels` functions to format."""
    return Call(seq=0, time=None, agent="", id="", name=name, arguments=arguments, step_index=0)
