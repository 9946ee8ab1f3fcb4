"""Tests the mock API server's responses through the official SDK."""

import anthropic
import pytest

from tests.support.server import (
    MockApiServer,
    StreamGate,
    build_http_error,
    build_raw_response,
    drop_connection,
    emit_error_event,
    emit_raw_tool_call,
    emit_text,
    emit_thinking,
    emit_tool_call,
    reach_max_tokens,
    stall_stream,
    truncate_stream,
)

REQUEST = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}
SUMMARIZED_THINKING = {"type": "adaptive", "display": "summarized"}


def get_event_types(client):
    return [event.type for event in client.messages.create(**REQUEST, stream=True)]


def test_multi_block_response_is_equal_with_and_without_streaming(server, client):
    server.set_default_response(
        emit_thinking("Two files.")
        + emit_text("Reading é.")
        + emit_tool_call("read", path="a" * 50)
        + emit_tool_call("list")
    )
    with client.messages.stream(**REQUEST, thinking=SUMMARIZED_THINKING) as stream:
        streamed_message = stream.get_final_message()
    for message in (streamed_message, client.messages.create(**REQUEST, thinking=SUMMARIZED_THINKING)):
        thinking_block, text_block, read_call, list_call = message.content
        assert (thinking_block.thinking, text_block.text) == ("Two files.", "Reading é.")
        assert (read_call.input, list_call.input, message.stop_reason) == ({"path": "a" * 50}, {}, "tool_use")
    assert server.connection_count == 1


def test_thinking_text_is_omitted_by_default(server, client):
    server.queue_responses(emit_thinking("Private.") + emit_text("Hi"))
    thinking_block = client.messages.create(**REQUEST).content[0]
    assert thinking_block.thinking == "" and thinking_block.signature


def test_response_callback_receives_request(server, client):
    server.queue_responses(lambda request: emit_text(request.last_text * 2, stop_reason="stop_sequence"))
    message = client.messages.create(**REQUEST)
    assert (message.content[0].text, message.stop_reason) == ("HiHi", "stop_sequence")


def test_empty_response_queue_records_unexpected_rejection():
    with MockApiServer() as server, pytest.raises(anthropic.BadRequestError):
        anthropic.Anthropic(api_key=server.key, base_url=server.url).messages.create(**REQUEST)
    assert server.unexpected_rejections == ["No response is queued for request 1."]


def test_stream_gate_pauses_stream_until_released(server, client):
    gate = StreamGate()
    server.queue_responses(emit_text("Hel", gate, "lo", chunk_interval=0.001))
    with client.messages.stream(**REQUEST) as stream:
        assert next(stream.text_stream) == "Hel"
        gate.wait_until_reached_sync()
        assert server.usage["output_tokens"] == 1
        gate.release_stream()
        assert list(stream.text_stream) == ["lo"]


def test_http_error_includes_retry_after_header(server, client):
    server.queue_responses(build_http_error(429, retry_after=7))
    with pytest.raises(anthropic.RateLimitError) as error_info:
        get_event_types(client)
    assert error_info.value.response.headers["retry-after"] == "7"


@pytest.mark.parametrize(
    ("response", "error_type"),
    [
        (emit_text("Hi", emit_error_event()), anthropic.APIStatusError),
        (emit_text("Hi", drop_connection()), anthropic.APIConnectionError),
        (drop_connection(), anthropic.APIConnectionError),
        (stall_stream(), anthropic.APITimeoutError),
    ],
)
def test_stream_fault_raises_sdk_error(server, client, response, error_type):
    server.queue_responses(response)
    with pytest.raises(error_type):
        get_event_types(client.with_options(timeout=0.2 if isinstance(response, StreamGate) else 30))


def test_truncated_stream_yields_partial_events_without_error(server, client):
    truncated_call = emit_raw_tool_call("write", '{"path": "a', reach_max_tokens())
    recorded_stream = b'event: message_stop\ndata: {"type": "message_stop"}\n\n'
    server.queue_responses(
        truncate_stream(),
        emit_text("Hi") + truncate_stream(),
        truncated_call,
        build_raw_response(recorded_stream),
    )
    assert get_event_types(client) == []
    assert get_event_types(client)[-1] == "content_block_stop"
    assert get_event_types(client)[-3:] == ["content_block_delta", "message_delta", "message_stop"]
    assert get_event_types(client) == ["message_stop"]


def test_prompt_cache_hits_only_for_matching_prefix(server, client):
    server.set_default_response(emit_text("Fine."))
    cached_request = REQUEST | {"system": "word " * 2000, "cache_control": {"type": "ephemeral"}}
    extended_messages = [
        *REQUEST["messages"],
        {"role": "assistant", "content": "Fine."},
        {"role": "user", "content": "More"},
    ]
    first_usage = client.messages.create(**cached_request).usage
    extended_usage = client.messages.create(**cached_request | {"messages": extended_messages}).usage
    changed_usage = client.messages.create(**cached_request | {"system": "other " * 2000}).usage
    assert extended_usage.cache_read_input_tokens == first_usage.cache_creation_input_tokens > 2000
    assert changed_usage.cache_read_input_tokens == 0
    assert server.usage["output_tokens"] == 3 * first_usage.output_tokens


def test_models_api_paginates_and_reports_limits(server, client):
    server.page_size, server.context_window = 5, 40_000
    assert [model.id for model in client.models.list()] == list(server.models)
    haiku = client.models.retrieve("claude-haiku-4-5")
    assert (haiku.max_input_tokens, haiku.capabilities.effort.supported) == (40_000, False)
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("claude-2")


def test_llama_emulation_overlaps_blocks_and_returns_context_size_error(server, client):
    server.emulate_llama(context_window=100)
    server.allow_rejection("context size")
    server.queue_responses(emit_tool_call("list") + emit_tool_call("list"))
    assert get_event_types(client)[-4:-2] == ["content_block_stop"] * 2
    assert client.models.list().data[0].to_dict()["meta"] == {"n_ctx": 100}
    with pytest.raises(anthropic.BadRequestError, match="exceed_context_size_error"):
        client.messages.create(**REQUEST, system="word " * 200)


def test_non_strict_server_accepts_invalid_request(server, client):
    server.strict = False
    server.queue_responses(emit_text("Hi"))
    assert client.messages.create(**REQUEST | {"messages": []}).content[0].text == "Hi"
