"""Tests for history compaction, context overflow recovery and truncated tool results."""

import random
import re

import pytest

from tests.support.agent_harness import StubTool
from tests.support.server import (
    build_http_error,
    build_response,
    drop_connection,
    emit_error_event,
    emit_text,
    emit_thinking,
    emit_tool_call,
    truncate_stream,
)
from workbench.runs.events import Compacted, LeftOut, StepFinished
from workbench.runs.rows import get_last_answer
from workbench.settings.schema import Limits


def add_page_tool(harness, page_chars):
    async def get_page(label):
        return f"Page {label}. " + "word " * (page_chars // 5)

    harness.config.tools.append(StubTool("page", get_page))


def create_page_responder(harness, page_count, calls_per_step=1):
    """Return a responder that emits `calls_per_step` `page` calls until the run has `page_count` calls.

    The responder answers summary requests with a fixed summary.
    """

    def respond_to_request(request):
        if request.is_summary_request:
            return emit_text("I have been reading pages.")
        call_count = len(harness.run.state.call_row_indexes)
        if call_count >= page_count:
            return emit_text("All read.")
        return build_response(
            emit_thinking("Next."),
            *(emit_tool_call("page", label=str(call_count + n)) for n in range(calls_per_step)),
        )

    return respond_to_request


@pytest.mark.parametrize(
    ("context_window", "page_chars", "calls_per_step"),
    [(8_192, 30_000, 1), (8_192, 2_000, 6), (40_000, 60_000, 3)],
)
async def test_long_run_fits_context_window_and_retains_user_messages(
    harness, server, context_window, page_chars, calls_per_step
):
    server.context_window = context_window
    harness.config.limits = Limits(None, None, None)
    add_page_tool(harness, page_chars)
    server.set_default_response(create_page_responder(harness, 36, calls_per_step))
    turn_ended = await harness.send_message("Read it all, and never use semicolons")
    assert (turn_ended.ending, get_last_answer(harness.run.rows)) == ("done", "All read.")
    assert harness.get_events(Compacted) and not harness.get_events(LeftOut)
    assert all(b"never use semicolons" in request.raw_body for request in server.requests)


async def test_summary_request_hits_prompt_cache(harness, server):
    server.context_window = 20_000
    add_page_tool(harness, 5_000)
    server.set_default_response(create_page_responder(harness, 20))
    await harness.send_message()
    previous_request, summary_request = next(
        pair for pair in zip(server.requests, server.requests[1:], strict=False) if pair[1].is_summary_request
    )
    assert summary_request.body["tools"] == previous_request.body["tools"]
    assert summary_request.usage["cache_read_input_tokens"] > 0


async def test_overflow_compacts_in_stages_when_summary_request_overflows(harness, server):
    add_page_tool(harness, 8_000)
    server.set_default_response(create_page_responder(harness, 30))
    await harness.send_message()
    original_log = harness.run.path.read_bytes()
    server.context_window = 15_000  # the client has already cached a window of 1,000,000 tokens
    server.allow_rejection("prompt is too long")
    assert (await harness.send_message("And now?")).ending == "done"
    assert len(harness.get_events(Compacted)) > 1
    assert "And now?" in server.requests[-1].last_text
    assert harness.run.path.read_bytes().startswith(original_log)


async def test_turn_completes_after_overflow_error_without_reported_size(harness, server):
    add_page_tool(harness, 8_000)
    page_responder = create_page_responder(harness, 30)
    server.set_default_response(
        lambda request: build_http_error(413) if len(request.raw_body) > 70_000 else page_responder(request)
    )
    assert (await harness.send_message()).ending == "done"


async def test_turn_completes_after_summary_request_exceeds_size_limit(harness, server):
    add_page_tool(harness, 8_000)
    server.set_default_response(page_responder := create_page_responder(harness, 30))
    await harness.send_message()
    server.set_default_response(
        lambda request: build_http_error(413) if len(request.raw_body) > 70_000 else page_responder(request)
    )
    assert (await harness.send_message("And now?")).ending == "done"
    assert any(request.is_summary_request and len(request.raw_body) > 70_000 for request in server.requests)


async def test_step_exceeding_context_window_is_omitted_with_notice(harness, server):
    server.context_window = 8_192
    server.allow_rejection("prompt is too long")
    add_page_tool(harness, 3_000)
    server.set_default_response(create_page_responder(harness, 60, calls_per_step=60))
    assert (await harness.send_message()).ending == "done"
    assert "fewer at once" in server.requests[-1].last_text


async def test_oversized_message_is_reported_as_suspect_and_can_be_excluded(harness, server):
    server.context_window = 10_000
    server.allow_rejection("prompt is too long")
    turn_ended = await harness.send_message("word " * 50_000)
    assert turn_ended.ending == "failed"
    harness.run.record_event(LeftOut(turn_ended.suspect))
    server.queue_responses(emit_text("Hello"))
    assert (await harness.send_message("hi")).ending == "done"


async def test_manual_compaction_reduces_context_usage_and_run_continues(harness, server):
    add_page_tool(harness, 8_000)
    server.set_default_response(create_page_responder(harness, 5))
    await harness.send_message("Read five")
    initial_context = harness.run.metrics.context
    await harness.agent.compact_history()
    assert (
        initial_context.results > initial_context.messages
        and initial_context.system
        and initial_context.tools
    )
    assert harness.run.metrics.context.results == 0
    await harness.send_message("Thanks")
    (message,) = server.requests[-1].messages
    assert all(text in str(message) for text in ("Read five", "I have been reading pages.", "Thanks"))


@pytest.mark.parametrize(
    "invalid_summary", [build_response(), emit_text("Let me look.") + emit_tool_call("list_files")]
)
async def test_invalid_summary_does_not_replace_history(harness, server, invalid_summary):
    server.queue_responses(emit_text("Hello"), invalid_summary, emit_text("We said hello."))
    await harness.send_message()
    assert (await harness.agent.compact_history()).ending == "done"
    assert server.requests[1].last_text != server.requests[2].last_text
    assert [event.summary for event in harness.get_events(Compacted)] == ["We said hello."]
    assert not harness.calls


async def test_read_output_pagination_returns_full_text_of_truncated_result(harness, server):
    text = "".join(f"{number} é😀\n" for number in range(12_000))

    async def get_long_output(label):
        return text

    def request_next_chunk(request):
        result_text = request.result_texts[0]
        if notice_match := re.search(r'\n\[.* read_output\(output="(\w+)", offset=(\d+)\)\]', result_text):
            output_ids.append(notice_match[1])
        else:
            notice_match = re.search(r"\n\[Continues at ()offset=(\d+)", result_text)
        chunks.append(result_text[: notice_match.start()] if notice_match else result_text)
        return (
            emit_tool_call("read_output", output=output_ids[0], offset=int(notice_match[2]))
            if notice_match
            else emit_text("Done")
        )

    output_ids, chunks = [], []
    harness.config.tools.append(StubTool("long", get_long_output))
    server.queue_responses(emit_tool_call("long"))
    server.set_default_response(request_next_chunk)
    await harness.send_message()
    assert len(chunks) > 2
    assert "".join(chunks) == text


async def test_thousand_steps_complete_in_40k_window_with_10_percent_fault_rate(harness, server):
    rng = random.Random(4)
    faults = [
        build_http_error(429, retry_after=0),
        build_http_error(529),
        emit_thinking("Hm") + emit_text("Half", emit_error_event()),
        emit_text("Half", drop_connection()),
        emit_tool_call("page", label="never") + truncate_stream(),
    ]
    page_responder = create_page_responder(harness, 1000)
    server.context_window = 40_000
    server.set_default_response(
        lambda request: rng.choice(faults) if rng.random() < 0.1 else page_responder(request)
    )
    harness.config.limits = Limits(None, None, None)
    add_page_tool(harness, 2_000)
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, get_last_answer(harness.run.rows)) == ("done", "All read.")
    assert [call.arguments["label"] for call in harness.calls] == [str(number) for number in range(1000)]
    assert sum(step.failure is not None for step in harness.get_events(StepFinished)) > 80
    usage = harness.run.metrics.run_totals.usage
    assert server.usage == {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    }


async def test_response_truncated_by_context_window_continues_after_compaction(harness, server):
    truncated_response = emit_text("One, two, ", stop_reason="model_context_window_exceeded")
    server.queue_responses(truncated_response, emit_text("They asked me to count."), emit_text("three."))
    await harness.send_message("Count. " * 5000)
    assert server.requests[1].is_summary_request
    assert get_last_answer(harness.run.rows) == "One, two, three."
