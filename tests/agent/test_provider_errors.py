"""Tests for retries and recovery after provider errors and incomplete responses."""

import pytest

from tests.support.server import (
    build_http_error,
    build_raw_response,
    build_response,
    drop_connection,
    emit_block,
    emit_error_event,
    emit_raw_tool_call,
    emit_text,
    emit_thinking,
    emit_tool_call,
    reach_max_tokens,
    stall_stream,
    truncate_stream,
)
from workbench.runs.events import LeftOut, StepFinished
from workbench.runs.rows import Step, get_last_answer
from workbench.settings.store import save_settings

PARTIAL_WRITE_CALL = ("write_file", '{"path": "a.txt", "content": "hal')


@pytest.mark.parametrize(
    "fault",
    [
        build_http_error(429, retry_after=0),
        build_http_error(529),
        build_http_error(500),
        emit_text("Hel", emit_error_event()),
        emit_text("Hel", drop_connection()),
        emit_text("Hel", truncate_stream()),
        emit_text("Hel", stall_stream()),
        build_response(truncate_stream()),
        emit_raw_tool_call(*PARTIAL_WRITE_CALL, drop_connection()),
        emit_tool_call("write_file", path="a.txt", content="whole") + truncate_stream(),
        build_raw_response(
            b'event: error\ndata: {"message": "The slot was lost", "type": "server_error"}\n\n'
        ),
        build_raw_response(b"event: content_block_delta\ndata: {nonsense\n\n"),
        build_raw_response(
            b'event: content_block_delta\ndata: {"type": "content_block_delta", "index": 3}\n\n'
        ),
    ],
)
async def test_transient_failure_is_retried_and_marked_without_duplicate_text(harness, server, fault):
    save_settings(silence_seconds=1)
    await harness.open_run()
    server.queue_responses(fault, emit_text("Hello"))
    assert (await harness.send_message()).ending == "done"
    steps = [row for row in harness.run.rows if isinstance(row, Step)]
    assert steps[0].is_retried and steps[0].number == steps[-1].number
    assert "".join(step.text for step in steps) == "Hello"
    assert server.requests[0].raw_body == server.requests[1].raw_body
    assert not harness.calls


async def test_turn_fails_after_max_retries_and_can_resume(harness, server):
    server.set_default_response(build_http_error(529, "Overloaded"))
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests)) == ("failed", 9)
    assert "Overloaded" in turn_ended.message
    server.queue_responses(emit_text("Hello"))
    assert (await harness.agent.resume_turn()).ending == "done"


@pytest.mark.parametrize(
    ("fault", "expected_hint"),
    [
        (build_http_error(401, "invalid key"), "workbench key set"),
        (build_http_error(400, "Your credit balance is too low"), "Add credit"),
        (build_http_error(429, details={"error_code": "enforced_spend_limit_reached"}), "spend limit"),
        (build_http_error(429, retry_after=86400), "Try again later"),
        (build_http_error(404, "model: claude-2"), "Choose another"),
        (build_http_error(307, headers={"location": "/elsewhere"}), "returned a redirect"),
        (
            emit_text("Well", stop_reason="refusal", stop_details={"category": "cyber"}),
            "declined to answer (cyber)",
        ),
        (build_response(emit_tool_call("list_files"), stop_reason="a_new_reason"), "no call in it ran"),
    ],
)
async def test_permanent_failure_is_not_retried_and_includes_hint(harness, server, fault, expected_hint):
    server.queue_responses(fault, emit_text("Hello"))
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests), harness.calls) == ("failed", 1, [])
    assert expected_hint in turn_ended.message
    assert (await harness.send_message("Again")).ending == "done"
    assert b"Well" not in server.requests[1].raw_body


async def test_call_truncated_by_max_tokens_is_not_proposed_and_retries_are_limited(
    harness, server, workspace
):
    server.set_default_response(
        emit_thinking("Big")
        + emit_text("Writing")
        + emit_raw_tool_call(*PARTIAL_WRITE_CALL, reach_max_tokens())
    )
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests)) == ("failed", 3)
    assert "smaller calls" in server.requests[1].last_text
    assert not harness.questions and not list(workspace.iterdir())


async def test_complete_call_in_truncated_response_is_not_executed(harness, server):
    server.queue_responses(
        emit_tool_call("list_files") + emit_raw_tool_call(*PARTIAL_WRITE_CALL, reach_max_tokens()),
        emit_text("Done"),
    )
    await harness.send_message()
    assert not harness.calls


@pytest.mark.parametrize("stop_reason", ["max_tokens", "server_timeout"])
async def test_truncated_text_is_retained_and_continued(harness, server, stop_reason):
    server.queue_responses(emit_text("One, two, ", stop_reason=stop_reason), emit_text("three."))
    await harness.send_message()
    assert get_last_answer(harness.run.rows) == "One, two, three."


@pytest.mark.parametrize(
    "unusable_response",
    [
        build_response(),
        emit_thinking("Only this"),
        build_response(emit_tool_call("list_files"), stop_reason="schema_enforcement_failed"),
    ],
)
async def test_empty_or_discarded_response_is_omitted_from_history(harness, server, unusable_response):
    server.queue_responses(unusable_response, emit_text("Hello"))
    assert (await harness.send_message()).ending == "done"
    assert [message["role"] for message in server.requests[1].messages] == ["user"]
    assert not harness.calls


async def test_message_refused_by_model_can_be_excluded(harness, server):
    server.queue_responses(emit_text("Hi"), build_response(stop_reason="refusal"), emit_text("Gladly."))
    await harness.send_message("Hello")
    harness.run.record_event(LeftOut((await harness.send_message("Something peculiar")).suspect))
    assert (await harness.send_message("Something plain")).ending == "done"
    assert b"Hello" in server.requests[2].raw_body and b"peculiar" not in server.requests[2].raw_body


async def test_thinking_rejected_by_server_is_omitted_on_retry(harness, server):
    error_response = build_http_error(
        400, "messages.1.content.0: The block is bound to a different conversation"
    )
    server.queue_responses(emit_thinking("Why") + emit_text("A"), error_response, emit_text("B"))
    await harness.send_message()
    assert (await harness.send_message("Again")).ending == "done"
    assert b'"signature"' not in server.requests[2].raw_body


@pytest.mark.parametrize(
    ("block_path", "excluded_content"),
    [("0.content.1", b"Peculiar"), ("1.content.1", b"a.txt"), ("2.content.0", b"apples")],
)
async def test_stored_item_rejected_by_server_can_be_excluded(
    harness, server, workspace, block_path, excluded_content
):
    (workspace / "a.txt").write_text("apples")
    server.queue_responses(
        emit_thinking("Why") + emit_tool_call("read_file", path="a.txt"),
        build_http_error(400, f"messages.{block_path}: no"),
        emit_text("OK"),
    )
    turn_ended = await harness.send_message("Peculiar")
    harness.run.record_event(LeftOut(turn_ended.suspect))
    assert (await harness.agent.resume_turn()).ending == "done"
    assert (
        excluded_content in server.requests[1].raw_body
        and excluded_content not in server.requests[2].raw_body
    )


async def test_duplicate_call_id_is_replaced_with_unique_id(harness, server):
    duplicate_call = emit_block(type="tool_use", id="call_0", name="list_files", input={})
    server.queue_responses(
        build_response(duplicate_call, stop_reason="tool_use"),
        build_response(duplicate_call, stop_reason="tool_use"),
        emit_text("OK"),
    )
    await harness.send_message()
    assert harness.outcomes == ["ok", "ok"]
    assert len({step.blocks[0]["id"] for step in harness.get_events(StepFinished)[:2]}) == 2
