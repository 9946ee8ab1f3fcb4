"""Export a run as OpenTelemetry traces that follow the GenAI semantic conventions."""

import hashlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from workbench import __version__
from workbench.history.exporters.export_data import ExportData, get_thinking_text
from workbench.runs.events import MAIN, StepFinished, TurnEnded, TurnStarted
from workbench.runs.rows import Call, Message, Row, Step
from workbench.runs.types import Json, Usage

SPAN_KIND_INTERNAL, SPAN_KIND_CLIENT = 1, 3
STATUS_CODE_ERROR = 2
AGENT_NAME = "workbench"

TimestampList = list[float | None]


def export_otlp(export_data: ExportData) -> bytes:
    """Return `export_data` as OTLP JSON, with one trace per turn."""
    turn_start_seqs = [event.seq for event in export_data.events if isinstance(event, TurnStarted)]
    rows_by_turn: defaultdict[int, list[Row]] = defaultdict(list)
    for row in export_data.rows_by_agent[MAIN]:
        rows_by_turn[max(bisect_right(turn_start_seqs, row.seq), 1)].append(row)
    error_messages_by_turn = {
        bisect_right(turn_start_seqs, event.seq): event.message or "The turn failed."
        for event in export_data.events
        if isinstance(event, TurnEnded) and event.ending == "failed"
    }
    spans: list[Json] = []
    for turn_number, rows in rows_by_turn.items():
        builder = _TraceBuilder(export_data, turn_number)
        spans += builder.iter_agent_spans(
            MAIN, rows, parent_key="", error_message=error_messages_by_turn.get(turn_number, "")
        )
    resource: Json = {
        "service.name": AGENT_NAME,
        "service.version": __version__,
        "workbench.notice": export_data.notice,
    }
    scope = {"scope": {"name": AGENT_NAME, "version": __version__}, "spans": spans}
    document = {
        "resourceSpans": [{"resource": {"attributes": _encode_attributes(resource)}, "scopeSpans": [scope]}]
    }
    # The OpenTelemetry Collector's file receiver requires each document to be on one line.
    return msgspec.json.encode(document) + b"\n"


class _TraceBuilder:
    """Builds the spans of one turn. Span ids are derived from keys, so repeated exports are identical."""

    def __init__(self, export_data: ExportData, turn_number: int) -> None:
        self._export_data = export_data
        self._trace_id = _derive_hex_id(f"{export_data.run_id} {turn_number}", 32)

    def iter_agent_spans(
        self, agent_id: str, rows: list[Row], parent_key: str, error_message: str = ""
    ) -> Iterator[Json]:
        """Yield the span of `agent_id`, and then the spans of the steps, calls and subagents in `rows`.

        `parent_key` is empty for the root span. A non-empty `error_message` marks the agent's span as failed.
        """
        key = f"agent {agent_id}"
        finished_events = [row.finished for row in rows if isinstance(row, Step) and row.finished]
        usage = sum((event.usage for event in finished_events), Usage())
        system_prompt = self._export_data.get_configuration(agent_id).system
        attributes: Json = {
            "gen_ai.provider.name": "anthropic",
            "gen_ai.agent.name": AGENT_NAME,
            "gen_ai.agent.id": agent_id,
            "gen_ai.system_instructions": system_prompt and _encode_json([_build_text_part(system_prompt)]),
            **_build_usage_attributes(usage),
            "error.type": error_message and "failed",
        }
        timestamps = [timestamp for row in rows for timestamp in _get_row_timestamps(row)]
        yield self._build_span(
            key, parent_key, f"invoke_agent {AGENT_NAME}", timestamps, attributes, error_message
        )
        # Each span has only the messages since the previous step; full histories would grow quadratically.
        new_messages: list[Json] = []
        for row in rows:
            if isinstance(row, Message):
                new_messages.append({"role": "user", "parts": [_build_text_part(row.sent.text)]})
            elif isinstance(row, Step):
                yield self._build_chat_span(row, new_messages, key)
                new_messages = new_messages if row.is_retried else []
            elif isinstance(row, Call):
                yield from self._iter_tool_spans(row, key)
                result_text = row.finished.text if row.finished else ""
                response_part = {"type": "tool_call_response", "id": row.id, "response": result_text}
                new_messages.append({"role": "tool", "parts": [response_part]})

    def _build_chat_span(self, step: Step, new_messages: list[Json], parent_key: str) -> Json:
        finish_event, model = step.finished or StepFinished([]), step.started.model
        parts: list[Json] = (
            [{"type": "reasoning", "content": thinking}] if (thinking := get_thinking_text(step)) else []
        )
        parts += [_build_text_part(step.text)] if step.text else []
        for call in self._export_data.get_step_calls(step):
            parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
        output_message = {
            "role": "assistant",
            "parts": parts,
            "finish_reason": finish_event.stop_reason or "unknown",
        }
        max_tokens = step.started.options.get("max_tokens")
        first_token_seconds = finish_event.first_token and step.time and finish_event.first_token - step.time
        attributes: Json = {
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": model,
            "gen_ai.request.max_tokens": max_tokens if isinstance(max_tokens, int) else None,
            "gen_ai.response.id": finish_event.message_id,
            "gen_ai.response.finish_reasons": finish_event.stop_reason and [finish_event.stop_reason],
            "gen_ai.response.time_to_first_chunk": first_token_seconds,
            "gen_ai.input.messages": _encode_json(new_messages),
            "gen_ai.output.messages": _encode_json([output_message]),
            **_build_usage_attributes(finish_event.usage),
            "workbench.cost_usd": finish_event.cost,
            "error.type": finish_event.failure and finish_event.failure.kind,
        }
        error_message = finish_event.failure.message if finish_event.failure else ""
        key, span_name = f"step {step.seq}", f"chat {model}".strip()
        span = self._build_span(
            key, parent_key, span_name, _get_row_timestamps(step), attributes, error_message
        )
        return span | {"kind": SPAN_KIND_CLIENT}

    def _iter_tool_spans(self, call: Call, parent_key: str) -> Iterator[Json]:
        key, has_failed = f"call {call.id}", call.finished is not None and call.state != "ok"
        wait_durations = [span.end - span.start for span in call.spans if span.kind == "waiting" and span.end]
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": _encode_json(call.arguments),
            "gen_ai.tool.call.result": call.finished and call.finished.text,
            "workbench.verdict": call.verdict and call.verdict.decision,
            "workbench.verdict.by": call.verdict and call.verdict.by,
            "workbench.waiting_seconds": sum(wait_durations) or None,
            "error.type": call.state if has_failed else None,
        }
        error_message = call.finished.text[:200] if has_failed and call.finished else ""
        yield self._build_span(
            key, parent_key, f"execute_tool {call.name}", _get_row_timestamps(call), attributes, error_message
        )
        if rows := self._export_data.rows_by_agent.get(call.id):
            yield from self.iter_agent_spans(call.id, rows, key)

    def _build_span(
        self,
        key: str,
        parent_key: str,
        name: str,
        timestamps: TimestampList,
        attributes: Json,
        error_message: str,
    ) -> Json:
        common_attributes = {
            "gen_ai.operation.name": name.split()[0],
            "gen_ai.conversation.id": self._export_data.run_id,
        }
        span: Json = {
            "traceId": self._trace_id,
            "spanId": _derive_hex_id(self._trace_id + key, 16),
            "name": name,
            "kind": SPAN_KIND_INTERNAL,
        }
        if parent_key:
            span["parentSpanId"] = _derive_hex_id(self._trace_id + parent_key, 16)
        if known_timestamps := [timestamp for timestamp in timestamps if timestamp is not None]:
            span |= {
                "startTimeUnixNano": _format_nanoseconds(min(known_timestamps)),
                "endTimeUnixNano": _format_nanoseconds(max(known_timestamps)),
            }
        if error_message:
            span["status"] = {"code": STATUS_CODE_ERROR, "message": error_message}
        return span | {"attributes": _encode_attributes(common_attributes | attributes)}


def _get_row_timestamps(row: Row) -> TimestampList:
    if isinstance(row, Call):
        return [event.time for event in row.events] or [row.time]
    return [row.time, row.finished.time] if isinstance(row, Step) and row.finished else [row.time]


def _build_usage_attributes(usage: Usage) -> Json:
    counts = {
        "gen_ai.usage.input_tokens": usage.prompt,  # includes cached tokens, unlike the API's field
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
    }
    return counts if usage.total else {}


def _encode_attributes(attributes: Json) -> list[Json]:
    return [
        {"key": key, "value": _encode_value(value)}
        for key, value in attributes.items()
        if value not in (None, "")
    ]


def _encode_value(value: Any) -> Json:
    match value:
        case int():
            return {"intValue": str(int(value))}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_encode_value(item) for item in value]}}
    return {"stringValue": value}


def _build_text_part(text: str) -> Json:
    return {"type": "text", "content": text}


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _derive_hex_id(key: str, digit_count: int) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:digit_count]


def _format_nanoseconds(timestamp: float) -> str:
    return str(round(timestamp * 1_000_000) * 1000)
