"""Tests that the mock API server rejects the requests that the real API rejects."""

import base64
import io

import anthropic
import pytest
from PIL import Image

from tests.support.server import emit_redacted_thinking, emit_text, emit_thinking

CACHE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
SUMMARIZED_THINKING = {"type": "adaptive", "display": "summarized"}


def build_user_message(*blocks):
    return {"role": "user", "content": list(blocks)}


def build_assistant_message(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def build_text(text="Hi", **fields):
    return {"type": "text", "text": text} | fields


def build_call(id="a", **fields):
    return {"type": "tool_use", "id": id, "name": "read", "input": {}} | fields


def build_result(id="a", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok"} | fields


def build_tool(name="read", **schema):
    return {"name": name, "input_schema": {"type": "object"} | schema}


def build_image(size=(1, 1), media_type="image/png"):
    buffer = io.BytesIO()
    Image.new("1", size).save(buffer, "PNG")
    data = base64.b64encode(buffer.getvalue()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


GREETING = build_user_message(build_text())
CALL_MESSAGE = build_assistant_message(build_call())
RESULT_MESSAGE = build_user_message(build_result())
FORGED_THINKING = {"type": "thinking", "thinking": "", "signature": "x"}
SERVER_TOOL_USE = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}


def send_request(client, messages=(GREETING,), betas="", **options):
    body = {"model": "claude-sonnet-5-6", "max_tokens": 2000, "messages": list(messages)} | options
    return client.post(
        "/v1/messages", cast_to=object, body=body, options={"headers": {"anthropic-beta": betas}}
    )


def assert_rejected(server, client, expected_error, *arguments, **options):
    server.allow_rejection(expected_error)
    with pytest.raises(anthropic.APIStatusError):
        send_request(client, *arguments, **options)
    assert expected_error in server.rejections[-1]


@pytest.mark.parametrize(
    ("messages", "expected_error"),
    [
        ([], "at least one message"),
        ([build_user_message()], "non-empty content"),
        ([build_user_message(build_text(""))], "must be non-empty"),
        ([build_user_message(build_text(" \n"))], "non-whitespace"),
        ([build_user_message(build_text(note=1))], "Extra inputs"),
        ([build_user_message(build_text(citations=[]))], "Extra inputs"),
        ([GREETING, CALL_MESSAGE, GREETING], "without `tool_result` blocks"),
        (
            [GREETING, CALL_MESSAGE, build_user_message(build_text(), build_result())],
            "without `tool_result` blocks",
        ),
        (
            [GREETING, build_assistant_message(build_call(), build_call("b")), RESULT_MESSAGE],
            "without `tool_result` blocks",
        ),
        ([RESULT_MESSAGE], "unexpected `tool_use_id`"),
        ([GREETING, CALL_MESSAGE, build_user_message(build_result(), build_result())], "a single result"),
        ([GREETING, *[CALL_MESSAGE, RESULT_MESSAGE] * 2], "ids must be unique"),
        ([GREETING, build_assistant_message(build_call(input="{")), RESULT_MESSAGE], "valid dictionary"),
        (
            [GREETING, build_assistant_message(build_call("a.b")), build_user_message(build_result("a.b"))],
            "match pattern",
        ),
        (
            [GREETING, CALL_MESSAGE, build_user_message(build_result(content="", is_error=True))],
            "cannot be empty",
        ),
        (
            [
                GREETING,
                CALL_MESSAGE,
                build_user_message(build_result(content=[build_image()], is_error=True)),
            ],
            "must be type `text`",
        ),
        (
            [
                GREETING,
                CALL_MESSAGE,
                build_user_message(build_result(content=[build_text(**CACHE_BREAKPOINT)])),
            ],
            "inside a tool result",
        ),
        (
            [GREETING, build_assistant_message(SERVER_TOOL_USE), GREETING],
            "corresponding `web_search_tool_result`",
        ),
        ([GREETING, build_assistant_message(FORGED_THINKING), GREETING], "final block"),
        (
            [GREETING, build_assistant_message({"type": "thinking", "thinking": ""}, build_text()), GREETING],
            "signature: Field required",
        ),
        ([GREETING, build_assistant_message(FORGED_THINKING, build_text()), GREETING], "Invalid `sig"),
        ([GREETING, build_assistant_message(build_image()), GREETING], "not permitted in assistant"),
        ([GREETING, build_assistant_message(build_text())], "prefill"),
        ([GREETING, build_assistant_message(SERVER_TOOL_USE, build_text("Hi "))], "trailing whitespace"),
        ([{"role": "system", "content": "Hi"}, GREETING], "must follow a user turn"),
        ([build_user_message(*[build_text(**CACHE_BREAKPOINT)] * 5)], "Found 5"),
        (
            [
                build_user_message(
                    build_text(**CACHE_BREAKPOINT),
                    build_text(cache_control={"type": "ephemeral", "ttl": "1h"}),
                )
            ],
            "must not come after",
        ),
        ([build_user_message(build_image(media_type="image/jpeg"))], "valid jpeg image"),
        ([build_user_message(build_image((9000, 100)))], "8000 pixels"),
        ([build_user_message(*[build_image((2001, 1))] * 21)], "2000 pixels"),
    ],
)
def test_server_rejects_invalid_history(server, client, messages, expected_error):
    assert_rejected(server, client, expected_error, messages)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"model": "claude-sonnet-4-20250514"}, "model: claude-sonnet-4-20250514"),
        ({"temperature": 1}, "temperature"),
        ({"max_tokens": 128_001}, "max_tokens"),
        (
            {"thinking": {"type": "enabled", "budget_tokens": 1024}},
            '"thinking.type.enabled" is not supported',
        ),
        ({"thinking": {"type": "disabled"}}, '"thinking.type.disabled" is not supported'),
        ({"thinking": {"type": "adaptive", "block_binding": {}}}, "Extra inputs"),
        (
            {"model": "claude-haiku-4-5", "thinking": SUMMARIZED_THINKING},
            "adaptive thinking is not supported",
        ),
        ({"model": "claude-haiku-4-5", "thinking": {"type": "enabled", "budget_tokens": 2000}}, "greater"),
        ({"model": "claude-sonnet-4-6", "output_config": {"effort": "xhigh"}}, "effort level 'xhigh'"),
        (
            {"model": "claude-opus-5", "thinking": {"type": "disabled"}, "output_config": {"effort": "max"}},
            "with thinking off",
        ),
        ({"tools": [build_tool()], "tool_choice": {"type": "any"}}, "not supported for this model"),
        ({"tools": [build_tool(), build_tool()]}, "names must be unique"),
        ({"tools": [build_tool("a.b")]}, "match pattern"),
        ({"tools": [build_tool(anyOf=[{}])]}, "at the top level"),
        ({"tools": [build_tool(required="path")]}, "JSON schema is invalid"),
        ({"system": "word " * 900_000}, "prompt is too long"),
    ],
)
def test_server_rejects_invalid_options(server, client, options, expected_error):
    assert_rejected(server, client, expected_error, **options)


def test_server_rejects_wrong_api_key(server, client):
    assert_rejected(server, client.with_options(api_key="another"), "invalid bearer token")


@pytest.mark.parametrize(
    "messages",
    [
        [
            GREETING,
            build_assistant_message(build_text("\n\n"), build_call(), build_call("b")),
            build_user_message(build_result("b")),
            build_user_message(build_result(), build_text(), build_image()),
        ],
        [GREETING, build_assistant_message(SERVER_TOOL_USE)],
        [GREETING, build_assistant_message(SERVER_TOOL_USE, build_call()), RESULT_MESSAGE],
        [GREETING, {"role": "system", "content": "Be brief."}],
    ],
)
def test_server_accepts_valid_history(server, client, messages):
    server.queue_responses(emit_text("Fine."))
    assert send_request(client, messages)["stop_reason"] == "end_turn"


class TestThinkingBinding:
    @pytest.fixture
    def history(self, server, client):
        """A conversation with three thinking responses, each followed by a user message."""
        server.set_default_response(emit_text("Fine."))
        server.queue_responses(
            emit_thinking("One") + emit_text("1"),
            emit_redacted_thinking() + emit_text("2"),
            emit_thinking("Three") + emit_text("3"),
        )
        history = [GREETING]
        for _ in range(3):
            response = send_request(client, history, thinking=SUMMARIZED_THINKING)
            history += [build_assistant_message(*response["content"]), GREETING]
        return history

    @staticmethod
    def remove_thinking(history, *response_indexes):
        stripped_history = list(history)
        for index in response_indexes:
            stripped_history[2 * index + 1] = build_assistant_message(history[2 * index + 1]["content"][-1])
        return stripped_history

    @pytest.mark.parametrize("removed_indexes", [(), (0,), (0, 1), (2,), (0, 2), (0, 1, 2)])
    def test_binding_allows_removing_oldest_and_newest_blocks(self, client, history, removed_indexes):
        assert send_request(client, self.remove_thinking(history, *removed_indexes))["content"]

    def test_binding_allows_fork_and_moved_cache_breakpoint(self, client, history):
        cached_greeting = build_user_message(build_text(**CACHE_BREAKPOINT))
        messages = [cached_greeting, *history[1:4], build_user_message(build_text("Another way"))]
        assert send_request(client, messages)["content"]

    def test_binding_rejects_modified_prefix(self, server, client, history):
        expected_error = "bound to a different conversation"
        assert_rejected(server, client, expected_error, history, system="New")
        assert_rejected(server, client, expected_error, history, tools=[build_tool()])
        assert_rejected(
            server, client, expected_error, [build_user_message(build_text("Summary")), *history[3:]]
        )
        assert_rejected(server, client, expected_error, self.remove_thinking(history, 1))

    def test_binding_rejects_restored_block(self, server, client, history):
        server.queue_responses(emit_thinking("Four") + emit_text("4"))
        response = send_request(client, self.remove_thinking(history, 0))
        messages = [*history, build_assistant_message(*response["content"]), GREETING]
        assert_rejected(server, client, "bound to a different conversation", messages)

    def test_signature_check_rejects_edited_thinking(self, server, client, history):
        history[1]["content"][0]["thinking"] = "Other"
        assert_rejected(server, client, "Invalid `signature`", history)

    def test_binding_is_not_enforced_for_older_model(self, client, history):
        assert send_request(client, history, system="New", model="claude-sonnet-5")["content"]

    def test_binding_beta_drops_and_reports_mismatched_blocks(self, client, history):
        thinking = SUMMARIZED_THINKING | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        message = send_request(
            client, history, "thinking-binding-controls-2026-08-01", system="New", thinking=thinking
        )
        paths = [transformation["path"] for transformation in message["input_transformations"]]
        assert paths == ["messages.1.content.0", "messages.3.content.0", "messages.5.content.0"]
