"""Export a run as one HTML page with its conversation, diffs and timeline.

The page has no scripts and makes no network requests. The timeline has one row per step and call on a common
axis, with idle intervals collapsed.
"""

import base64
from collections.abc import Iterator
from string import Template
from typing import NamedTuple, assert_never

import msgspec

from workbench.common.directories import get_resource_path
from workbench.common.formatting import format_duration, format_single_line, format_token_count
from workbench.history.exporters.export_data import (
    ExportData,
    format_sources,
    format_verdict,
    get_call_changes,
    get_thinking_text,
)
from workbench.history.exporters.html_rendering import escape_html, render_diff_table, render_markdown
from workbench.history.labels import format_call_status, format_call_verb, format_note, get_call_subject
from workbench.runs.events import MAIN, Compacted
from workbench.runs.rows import Call, Message, Note, Row, Step
from workbench.runs.types import Attachment, Change

MAX_IDLE_SECONDS = 0.2  # longer gaps on the timeline are shortened to this

_CALL_STATE_SYMBOLS = {"ok": "✓", "error": "✕", "rejected": "✕"}
_IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class _TimelineBar(NamedTuple):
    start: float
    end: float
    kind: str


def export_html(export_data: ExportData) -> bytes:
    """Return `export_data` as a self-contained HTML page, encoded as UTF-8."""
    template = Template(get_resource_path("export.html").read_text(encoding="utf-8"))
    return template.substitute(
        title=escape_html(export_data.title),
        metadata=escape_html(" · ".join(export_data.header_fields)),
        conversation=_render_conversation(export_data, MAIN),
        timeline=_render_timeline(export_data),
    ).encode()


def _render_conversation(export_data: ExportData, agent_id: str) -> str:
    return "\n".join(
        part for row in export_data.rows_by_agent[agent_id] for part in _render_row(export_data, row)
    )


def _render_row(export_data: ExportData, row: Row) -> Iterator[str]:
    match row:
        case Message(sent=sent):
            attachments_html = "".join(
                _render_attachment(export_data, attachment) for attachment in sent.attachments
            )
            yield f'<div class="message" dir="auto">{escape_html(sent.text)}{attachments_html}</div>'
        case Step():
            step_html = "".join(_render_step(row))
            yield f'<div class="step" id="{_get_anchor_id(export_data, row)}">{step_html}</div>'
        case Call():
            yield _render_call(export_data, row)
        case Note(event=Compacted(summary=summary)):
            yield _render_collapsible(format_note(row), render_markdown(summary))
        case Note():
            yield f'<p class="note" dir="auto">{escape_html(format_note(row))}</p>'
        case _:
            assert_never(row)


def _render_step(step: Step) -> Iterator[str]:
    if thinking := get_thinking_text(step):
        yield _render_collapsible("Thinking", render_markdown(thinking))
    if step.text.strip():
        yield f'<div class="prose" dir="auto">{render_markdown(step.text)}</div>'
    yield from (f'<p class="note" dir="auto">{escape_html(line)}</p>' for line in format_sources(step))
    if step.finished and step.finished.failure:
        yield f'<p class="note">{escape_html(step.finished.failure.message)}</p>'


def _render_collapsible(summary: str, content_html: str) -> str:
    return (
        f'<details class="collapsible prose"><summary>{escape_html(summary)}</summary>'
        f"{content_html}</details>"
    )


def _render_call(export_data: ExportData, call: Call) -> str:
    arguments_json = msgspec.json.format(msgspec.json.encode(call.arguments)).decode()
    details_html = f"<h3>Arguments</h3><pre>{escape_html(arguments_json)}</pre>"
    if verdict_text := format_verdict(call):
        details_html += f"<h3>Verdict</h3><p>{escape_html(verdict_text)}</p>"
    if call.finished:
        details_html += f"<h3>Result</h3><pre>{escape_html(call.finished.text)}</pre>"
        for attachment in call.finished.attachments:
            details_html += _render_attachment(export_data, attachment)
    summary_html = (
        f'<span class="status-icon">{_CALL_STATE_SYMBOLS.get(call.state, "•")}</span>'
        f"<span>{escape_html(format_call_verb(call))}</span>"
        f"<code>{escape_html(format_single_line(get_call_subject(call)))}</code>"
        f"<span>{escape_html(format_call_status(call))}</span>"
    )
    subagent_html = ""
    if call.id in export_data.rows_by_agent:
        subagent_html = f'<div class="subagent">{_render_conversation(export_data, call.id)}</div>'
    is_applied = bool(call.finished and call.finished.changes)
    changes_html = "".join(
        _render_change(export_data, change, is_applied=is_applied) for change in get_call_changes(call)
    )
    return (
        f'<details class="call {call.state}" id="{_get_anchor_id(export_data, call)}">'
        f"<summary>{summary_html}</summary><div>{details_html}</div></details>{subagent_html}{changes_html}"
    )


def _render_change(export_data: ExportData, change: Change, *, is_applied: bool) -> str:
    table_html = render_diff_table(export_data.format_diff(change))
    added_count, removed_count = (
        table_html.count('<tr class="added">'),
        table_html.count('<tr class="removed">'),
    )
    status_label = "" if is_applied else "proposed, not applied"
    return (
        f'<details class="change"{" open" * is_applied}><summary><code>{escape_html(change.path)}</code>'
        f"<ins>+{added_count}</ins><del>−{removed_count}</del><span>{status_label}</span>"
        f"</summary><div>{table_html}</div></details>"
    )


def _render_attachment(export_data: ExportData, attachment: Attachment) -> str:
    if attachment.media_type in _IMAGE_MEDIA_TYPES and (data := export_data.read_blob(attachment.digest)):
        data_url = f"data:{attachment.media_type};base64,{base64.b64encode(data).decode()}"
        return f'<img alt="{escape_html(attachment.name)}" src="{data_url}">'
    return f'<span class="attachment">{escape_html(attachment.name)}</span>'


def _get_anchor_id(export_data: ExportData, row: Step | Call) -> str:
    return (
        f"step-{row.seq}" if isinstance(row, Step) else f"call-{export_data.state.call_row_indexes[row.id]}"
    )


def _render_timeline(export_data: ExportData) -> str:
    timeline_entries = [
        (row, depth, _build_bars(row)) for row, depth in _iter_nested_rows(export_data, MAIN, 0)
    ]
    offsets, axis_seconds = _compute_axis([bar for *_, bars in timeline_entries for bar in bars])
    lines = []
    for row, depth, bars in timeline_entries:
        track_html = "".join(_render_bar(bar, offsets[bar], axis_seconds) for bar in bars)
        duration_label = format_duration(sum(bar.end - bar.start for bar in bars)) if bars else ""
        lines.append(
            f'<a href="#{_get_anchor_id(export_data, row)}">'
            f'<span style="padding-left:{depth * 12}px">{_render_timeline_label(row)}</span>'
            f'<span class="track">{track_html}</span><small>{duration_label}</small></a>'
        )
    return "\n".join(lines)


def _render_timeline_label(row: Step | Call) -> str:
    if isinstance(row, Call):
        subject = format_single_line(get_call_subject(row), 60)
        return f"{escape_html(row.name)} <small>{escape_html(subject)}</small>"
    token_count = row.finished.usage.total if row.finished else 0
    tokens_html = f" <small>{format_token_count(token_count)} tokens</small>" if token_count else ""
    return f"<b>Step {row.number}</b>{tokens_html}"


def _render_bar(bar: _TimelineBar, offset_seconds: float, axis_seconds: float) -> str:
    bar_seconds = bar.end - bar.start
    style = f"left:{offset_seconds / axis_seconds:.2%};width:{bar_seconds / axis_seconds:.2%}"
    return f'<i class="{bar.kind}" style="{style}" title="{bar.kind}: {format_duration(bar_seconds)}"></i>'


def _iter_nested_rows(
    export_data: ExportData, agent_id: str, depth: int
) -> Iterator[tuple[Step | Call, int]]:
    for row in export_data.rows_by_agent.get(agent_id, []):
        if isinstance(row, Step):
            yield row, depth
        elif isinstance(row, Call):
            yield row, depth + 1
            yield from _iter_nested_rows(export_data, row.id, depth + 2)


def _build_bars(row: Step | Call) -> list[_TimelineBar]:
    if isinstance(row, Call):
        running_kind = "failed" if row.state == "error" else "running"
        finished_spans = ((span.start, span.end, span.kind) for span in row.spans if span.end is not None)
        return [
            _TimelineBar(start, max(start, end), running_kind if kind == "running" else kind)
            for start, end, kind in finished_spans
        ]
    if row.time is None or row.finished is None or row.finished.time is None:
        return []
    kind = "failed" if row.finished.failure else "reply"
    return [_TimelineBar(row.time, max(row.time, row.finished.time), kind)]


def _compute_axis(bars: list[_TimelineBar]) -> tuple[dict[_TimelineBar, float], float]:
    """Return the offset of each of `bars` and the axis length, in seconds, with idle time collapsed."""
    offsets = {}
    collapsed_seconds = max_end_time = min(bars).start if bars else 0.0
    for bar in sorted(bars):
        collapsed_seconds += max(bar.start - max_end_time - MAX_IDLE_SECONDS, 0)
        offsets[bar] = bar.start - collapsed_seconds
        max_end_time = max(max_end_time, bar.end)
    return offsets, max_end_time - collapsed_seconds or 1.0
