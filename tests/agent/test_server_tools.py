"""Tests for server-side tool calls whose result arrives in the next model response."""

import pytest

from tests.support.server import (
    StreamGate,
    build_http_error,
    build_response,
    emit_block,
    emit_text,
    emit_thinking,
    emit_tool_call,
)
from workbench.runs.events import Compacted, LeftOut, StepFinished

SEARCH_CALL = emit_block(type="server_tool_use", id="srvtoolu_1", name="web_search", input={"query": "rain"})
SEARCH_RESULT = emit_block(type="web_search_tool_result", tool_use_id="srvtoolu_1", content=[])
PAUSED_RESPONSE = build_response(emit_thinking("Look it up."), SEARCH_CALL, stop_reason="pause_turn")

parametrize_search_response = pytest.mark.parametrize(
    "search_response", [PAUSED_RESPONSE, SEARCH_CALL + emit_tool_call("list_files")], ids=["paused", "mixed"]
)


async def test_paused_turn_is_resent_without_new_user_message(harness, server):
    server.queue_responses(PAUSED_RESPONSE, SEARCH_RESULT + emit_text("Rain."))
    assert (await harness.send_message()).ending == "done"
    assert server.requests[1].messages[-1]["role"] == "assistant"


@parametrize_search_response
@pytest.mark.parametrize("stop_reason", ["max_tokens", "refusal", "schema_enforcement_failed"])
async def test_run_continues_after_search_result_response_is_discarded(
    harness, server, search_response, stop_reason
):
    server.queue_responses(search_response, SEARCH_RESULT + emit_text("Ra", stop_reason=stop_reason))
    server.set_default_response(emit_text("Rain."))
    await harness.send_message()
    assert (await harness.send_message("And tomorrow?")).ending == "done"
    assert "And tomorrow?" in server.requests[-1].last_text


@parametrize_search_response
async def test_run_continues_after_stop_during_search_result_response(harness, server, search_response):
    server.queue_responses(search_response, SEARCH_RESULT + emit_text("Ra", StreamGate()), emit_text("Sun."))
    harness.run.add_listener(
        lambda rows: (
            any(block.text == "Ra" for blocks in harness.run.streaming_blocks.values() for block in blocks)
            and harness.agent.stop_turn()
        )
    )
    assert (await harness.send_message()).ending == "stopped"
    assert (await harness.send_message("And tomorrow?")).ending == "done"


@parametrize_search_response
@pytest.mark.parametrize("step_index", [0, 1])
async def test_run_continues_after_search_call_or_result_is_excluded(
    harness, server, search_response, step_index
):
    server.queue_responses(search_response, SEARCH_RESULT + emit_text("Rain."), emit_text("Sun."))
    await harness.send_message()
    harness.run.record_event(LeftOut(harness.get_events(StepFinished)[step_index].seq))
    assert (await harness.send_message("And tomorrow?")).ending == "done"


@parametrize_search_response
async def test_turn_resumes_after_search_call_rejected_by_server_is_excluded(
    harness, server, search_response
):
    server.queue_responses(
        search_response, build_http_error(400, "messages.1.content.1: no"), emit_text("Rain.")
    )
    harness.run.record_event(LeftOut((await harness.send_message()).suspect))
    assert (await harness.agent.resume_turn()).ending == "done"


async def test_compaction_does_not_separate_search_call_from_result(harness, server):
    server.queue_responses(
        emit_text("Hi"),
        SEARCH_CALL + emit_tool_call("list_files"),
        SEARCH_RESULT + emit_tool_call("list_files"),
        build_http_error(413),
    )
    server.set_default_response(emit_text("Rain."))
    await harness.send_message("Hello. " * 500)
    assert (await harness.send_message("Will it rain?")).ending == "done"
    assert harness.get_events(Compacted)
