"""Tests for gateways and local servers that deviate from the Messages API."""

import json

import pytest

from tests.support.http_server import StaticHttpServer
from tests.support.server import build_http_error, build_raw_response, emit_raw_tool_call, emit_text
from workbench.providers.factory import validate_api_key
from workbench.providers.model_info import infer_model_info
from workbench.runs.events import Compacted
from workbench.runs.rows import get_last_answer

JSON_CONTENT_TYPE = "application/json"
TEXT_BLOCK = {"type": "text", "text": "Hello"}
USAGE = {"input_tokens": 30, "output_tokens": 2}


def format_sse_event(event_type, **fields):
    return f"event: {event_type}\r\ndata: {json.dumps({'type': event_type} | fields)}\r\n\r\n"


def build_stream(*blocks, stop_reason="end_turn", usage=USAGE, before_stop="", after_stop=""):
    """Build an event stream in which every one of `blocks` has index 0."""
    events = [
        format_sse_event("message_start", message={"usage": usage}),
        *(format_sse_event("content_block_start", index=0, content_block=block) for block in blocks),
        format_sse_event("message_delta", delta={"stop_reason": stop_reason}),
        before_stop,
        format_sse_event("message_stop"),
        after_stop,
    ]
    return build_raw_response("".join(events).encode())


def build_list_files_block(call_id):
    return {"type": "tool_use", "id": call_id, "name": "list_files", "input": {}}


@pytest.mark.parametrize(
    "response",
    [
        build_stream(
            TEXT_BLOCK,
            before_stop=": still here\r\n\r\n" + format_sse_event("ping") + format_sse_event("novelty"),
        ),
        build_stream(
            TEXT_BLOCK,
            before_stop=format_sse_event("message_delta", delta={"stop_reason": None}, usage=USAGE),
        ),
        build_stream(TEXT_BLOCK, after_stop="event: data\ndata: [DONE]\n\n"),
        build_stream(
            TEXT_BLOCK, after_stop=format_sse_event("error", error={"type": "api_error", "message": "Closed"})
        ),
        build_raw_response(build_stream(TEXT_BLOCK).body, "text/html"),
        build_raw_response(
            json.dumps({"content": [TEXT_BLOCK], "stop_reason": "end_turn", "usage": USAGE}).encode(),
            JSON_CONTENT_TYPE,
        ),
    ],
)
async def test_complete_nonstandard_response_is_accepted_without_retry(harness, server, response):
    server.queue_responses(response)
    assert ((await harness.send_message()).ending, get_last_answer(harness.run.rows)) == ("done", "Hello")
    assert (len(server.requests), harness.run.metrics.run_totals.usage.total) == (1, 32)


async def test_connection_is_reused_across_steps(harness, server):
    server.queue_responses(
        emit_raw_tool_call("list_files"), emit_raw_tool_call("list_files"), emit_text("Empty")
    )
    await harness.send_message()
    assert server.connection_count == 1


async def test_blocks_with_duplicate_index_are_all_retained(harness, server):
    server.queue_responses(
        build_stream(
            TEXT_BLOCK, build_list_files_block("a"), build_list_files_block("b"), stop_reason="tool_use"
        ),
        emit_text("Empty"),
    )
    await harness.send_message()
    assert server.requests[1].messages[1]["content"] == [
        TEXT_BLOCK,
        build_list_files_block("a"),
        build_list_files_block("b"),
    ]


@pytest.mark.parametrize("arguments_json", ["", " ", "null", "{}"])
async def test_call_with_empty_arguments_succeeds(harness, server, arguments_json):
    server.queue_responses(emit_raw_tool_call("list_files", arguments_json), emit_text("Empty"))
    await harness.send_message()
    assert harness.outcomes == ["ok"]


async def test_response_without_usage_has_unknown_cost(harness, server):
    server.queue_responses(build_stream(TEXT_BLOCK, usage=None))
    assert (await harness.send_message()).ending == "done"
    assert harness.run.metrics.run_totals.has_unknown_cost


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (
            build_raw_response(b'{"error": "tiny does not support tools"}', JSON_CONTENT_TYPE, 400),
            ": tiny does not support tools.",
        ),
        (build_raw_response(b'{"detail": "No such field"}', JSON_CONTENT_TYPE, 422), ": No such field."),
        (build_raw_response(b"No such field\n", "text/plain", 400), ": No such field."),
        (build_raw_response(b"<html>Bad</html>", "text/html", 400), ": HTTP 400."),
        (
            build_raw_response(b'{"error": {"message": "No such route"}}', JSON_CONTENT_TYPE),
            ": No such route.",
        ),
        (build_raw_response(b"<html>Sign in</html>", "text/html"), "did not return a Messages API response"),
        (build_raw_response(b'{"choices": []}', JSON_CONTENT_TYPE), "did not return a Messages API response"),
    ],
)
async def test_nonstandard_permanent_error_is_reported_without_retry(
    harness, server, response, expected_error
):
    server.queue_responses(response)
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests)) == ("failed", 1)
    assert expected_error in turn_ended.message


@pytest.mark.parametrize(
    "overflow_response",
    [
        build_http_error(400, "Input is too long for requested model."),
        build_raw_response(
            b'event: error\ndata: {"message": "Context size has been exceeded.", "code": 500}\n\n'
        ),
    ],
)
async def test_nonstandard_overflow_error_triggers_compaction(harness, server, overflow_response):
    server.queue_responses(
        emit_text("Hi"), overflow_response, emit_text("We said hello."), emit_text("Fine.")
    )
    await harness.send_message("Hello. " * 500)
    assert (await harness.send_message("How are you?")).ending == "done"
    assert harness.get_events(Compacted)


@pytest.mark.parametrize(
    "error_message",
    [
        "This model's maximum context length is 16384 tokens. However, you requested more.",
        "input length and `max_tokens` exceed context limit: 3000 + 64000 > 16384, decrease one",
    ],
)
async def test_context_limit_error_reduces_max_tokens_and_updates_context_window(
    harness, server, error_message
):
    server.set_default_response(
        lambda request: (
            build_http_error(400, error_message) if request.body["max_tokens"] > 9000 else emit_text("Hi")
        )
    )
    assert (await harness.send_message()).ending == "done"
    assert harness.run.metrics.context.window == 16384


@pytest.mark.parametrize("status", [400, 404, 405])
async def test_key_validation_accepts_server_without_model_list(status):
    with StaticHttpServer() as gateway:
        gateway.add_page("/v1/models?limit=1000", "No such route", status=status)
        assert await validate_api_key(f"http://127.0.0.1:{gateway.server_port}", "dummy") is None


def test_infer_model_info_parses_gateway_model_id():
    model_info = infer_model_info("anthropic/claude-sonnet-4.6")
    assert (model_info.name, model_info.context_window, model_info.supports_thinking) == (
        "Sonnet 4.6",
        1_000_000,
        True,
    )
