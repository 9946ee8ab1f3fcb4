"""Tests for the agent loop: requests, streaming, prompt caching, usage and steering messages."""

import asyncio
import itertools
import json
import re

import pytest

from tests.support.agent_harness import APPROVE, REJECT, StubTool
from tests.support.server import (
    StreamGate,
    build_response,
    emit_raw_tool_call,
    emit_redacted_thinking,
    emit_text,
    emit_thinking,
    emit_tool_call,
)
from workbench.agent.demo import DEMO_PROMPT, create_demo_run
from workbench.approval.requests import Answer
from workbench.common.errors import WorkbenchError
from workbench.providers.conversation import rebuild_request_body
from workbench.providers.demo import DemoProvider
from workbench.runs.events import Configured, StepStarted
from workbench.runs.log import RunInUseError
from workbench.runs.rows import get_last_answer
from workbench.runs.run import Run
from workbench.runs.types import Usage
from workbench.settings.store import save_settings


async def test_tool_result_is_sent_and_final_response_ends_turn(harness, server, workspace):
    (workspace / "a.txt").write_text("apples")
    server.queue_responses(
        emit_thinking("Look first.") + emit_tool_call("read_file", path="a.txt"), emit_text("It says apples.")
    )
    turn_ended = await harness.send_message("What is in a.txt?")
    assert (turn_ended.ending, get_last_answer(harness.run.rows)) == ("done", "It says apples.")
    assert "apples" in server.requests[1].result_texts[0]
    assert harness.run.state.title == "What is in a.txt?"


async def test_user_message_includes_local_date_time_and_zone(harness, server):
    server.queue_responses(emit_text("Hi"))
    await harness.send_message("Hello")
    expected_pattern = r"Hello\s+\(Sent on \w+ \d{4}-\d\d-\d\d \d\d:\d\d .*\(UTC[+-]\d{4}\)\)"
    assert re.fullmatch(expected_pattern, server.requests[0].first_text)


async def test_text_thinking_and_arguments_are_visible_while_streaming(harness, server):
    gate = StreamGate()
    server.queue_responses(
        emit_thinking("Hm") + emit_text("Hi") + emit_raw_tool_call("list_files", '{"pa', gate, 'th": "."}'),
        emit_text("."),
    )
    blocks_visible = asyncio.Event()
    expected_blocks = [("thinking", "Hm"), ("text", "Hi"), ("tool_use", '{"pa')]

    def check_streaming_blocks(row_indexes):
        if any(
            [(block.kind, block.text) for block in blocks] == expected_blocks
            for blocks in harness.run.streaming_blocks.values()
        ):
            blocks_visible.set()

    harness.run.add_listener(check_streaming_blocks)
    turn_task = harness.start_turn()
    await blocks_visible.wait()
    gate.release_stream()
    await turn_task
    assert not harness.run.streaming_blocks


@pytest.mark.parametrize(
    ("call", "expected_error"),
    [
        (emit_tool_call("levitate"), "no tool named levitate"),
        (emit_tool_call("read_file"), "missing required field `path`"),
        (emit_tool_call("read_file", path=7), "Expected `str`"),
        (emit_tool_call("read_file", path="absent.txt"), "absent.txt"),
        (emit_raw_tool_call("read_file", '{"path": '), "not a valid JSON object"),
        (emit_raw_tool_call("read_file", '{"path": NaN}'), "not a valid JSON object"),
        (emit_tool_call("buggy"), "ZeroDivisionError"),
    ],
)
async def test_invalid_call_returns_error_result(harness, server, call, expected_error):
    async def divide_by_zero(label):
        return 1 / 0

    harness.config.tools.append(StubTool("buggy", divide_by_zero))
    server.queue_responses(call, emit_text("Sorry."))
    assert (await harness.send_message()).ending == "done"
    assert server.requests[1].tool_results[0]["is_error"]
    assert expected_error in server.requests[1].result_texts[0]


async def test_request_extends_previous_request_and_hits_cache(harness, server, workspace):
    (workspace / "a.txt").write_text("apples")
    server.queue_responses(
        emit_thinking("One") + emit_tool_call("read_file", path="a.txt"),
        emit_text("Two"),
        emit_tool_call("list_files"),
        emit_text("Four"),
    )
    await harness.send_message()
    await harness.open_run(harness.run)
    await harness.send_message("More")
    bodies = [request.raw_body for request in server.requests]
    assert all(
        next_body.startswith(body.removesuffix(b"]}")) for body, next_body in itertools.pairwise(bodies)
    )
    assert all(request.usage["cache_read_input_tokens"] for request in server.requests[1:])


async def test_request_after_step_with_many_calls_hits_prompt_cache(harness, server):
    server.queue_responses(
        emit_text("Hi"), build_response(*(emit_tool_call("list_files") for _ in range(30))), emit_text("Done")
    )
    await harness.send_message()
    await harness.send_message("List a lot")
    previous_usage, next_usage = (request.usage for request in server.requests[1:])
    cached_tokens = previous_usage["cache_read_input_tokens"] + previous_usage["cache_creation_input_tokens"]
    assert next_usage["cache_read_input_tokens"] >= cached_tokens


async def test_request_bodies_are_rebuilt_exactly_from_log(harness, server):
    server.queue_responses(
        emit_tool_call("delegate", task="Look"),
        emit_tool_call("list_files"),
        emit_text("Empty"),
        emit_text("OK"),
        emit_text("Summary"),
    )
    await harness.send_message()
    await harness.agent.compact_history()
    saved_run = Run(harness.run.id)
    rebuilt_bodies = [
        rebuild_request_body(saved_run.events, step.seq, saved_run.blobs)
        for step in harness.get_events(StepStarted)
    ]
    assert rebuilt_bodies == [request.raw_body for request in server.requests]


async def test_thinking_blocks_are_resent_unchanged_after_reopening(harness, server):
    server.queue_responses(
        emit_text("\n\n")
        + emit_thinking("Why")
        + emit_redacted_thinking()
        + emit_text("")
        + emit_tool_call("list_files"),
        emit_text("A"),
        emit_text("B"),
    )
    await harness.send_message()
    await harness.open_run(harness.run)
    await harness.send_message("Again")
    blocks = server.requests[2].messages[1]["content"]
    assert [block["type"] for block in blocks] == ["text", "thinking", "redacted_thinking", "tool_use"]
    assert blocks[0]["text"] == "\n\n"


async def test_system_prompt_change_is_recorded_and_omits_previous_thinking(harness, server):
    server.queue_responses(emit_thinking("Why") + emit_text("A"), emit_text("B"))
    await harness.send_message()
    save_settings(system_prompt="Answer in French.")
    await harness.open_run(harness.run)
    await harness.send_message("Again")
    assert len(harness.get_events(Configured)) == 2
    assert server.requests[1].system.startswith("Answer in French.")
    assert b'"signature"' not in server.requests[1].raw_body


@pytest.mark.parametrize(
    "model", ["claude-sonnet-5-6", "claude-sonnet-4-6", "claude-haiku-4-5", "claude-opus-4-5"]
)
async def test_effort_is_sent_only_to_models_that_support_its_level(harness, server, model):
    harness.config.model_id, harness.config.effort = model, "xhigh"
    server.queue_responses(emit_text("Hi"))
    assert (await harness.send_message()).ending == "done"
    assert ("output_config" in server.requests[0].body) == (model == "claude-sonnet-5-6")


async def test_cost_counts_each_token_category_once(harness, server):
    input_usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    server.queue_responses(emit_text("Hi", usage=input_usage | {"output_tokens": 50}))
    await harness.send_message()
    totals = harness.run.metrics.run_totals
    assert totals.usage == Usage(input=10, output=50, cache_read=900, cache_write=90)
    assert totals.cost == pytest.approx((10 * 2 + 900 * 0.1 + 90 * 2.5 + 50 * 10) / 1e6)


async def test_local_server_reports_context_window_and_unknown_cost(harness, server):
    server.emulate_llama(context_window=8192)
    server.queue_responses(
        emit_tool_call("list_files") + emit_tool_call("list_files", path="."), emit_text("Empty")
    )
    await harness.send_message()
    assert harness.outcomes == ["ok", "ok"]
    assert (harness.run.metrics.context.window, harness.run.metrics.context.assumed) == (8192, False)
    assert harness.run.metrics.run_totals.has_unknown_cost


async def test_unknown_context_window_uses_configured_value_marked_assumed(harness, server):
    server.emulate_llama(context_window=None)
    server.strict = False
    harness.config.assumed_context_tokens = 30_000
    server.queue_responses(emit_text("Hi"))
    await harness.send_message()
    assert (harness.run.metrics.context.window, harness.run.metrics.context.assumed) == (30_000, True)


async def test_steering_message_is_delivered_at_next_step(harness, server):
    gate = StreamGate()
    server.queue_responses(
        emit_text("Looking", gate) + emit_tool_call("list_files"), emit_text("In French then.")
    )
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    harness.agent.send_steering_message("In French, please")
    gate.release_stream()
    await turn_task
    assert server.requests[1].tool_results
    assert "In French, please" in server.requests[1].last_text


async def test_steering_message_during_final_response_is_answered(harness, server):
    gate = StreamGate()
    server.queue_responses(emit_text("All done", gate), emit_text("And that too."))
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    harness.agent.send_steering_message("One more thing")
    gate.release_stream()
    await turn_task
    assert get_last_answer(harness.run.rows) == "And that too."


async def test_api_key_is_masked_in_log_blobs_and_requests(harness, server, workspace, home):
    (workspace / "notes.txt").write_text(f"key: {server.key}\n")
    server.queue_responses(emit_tool_call("read_file", path="notes.txt"), emit_text("Seen."))
    await harness.send_message(f"My key is {server.key}")
    digest = harness.calls[0].finished.seen["notes.txt"].digest
    payloads = [
        harness.run.path.read_bytes(),
        harness.run.blobs.get_masked_bytes(digest),
        server.requests[1].raw_body,
    ]
    assert all(b"[hidden key" in data and server.key.encode() not in data for data in payloads)


async def test_unpaired_surrogate_and_empty_output_produce_valid_requests(harness, server):
    async def get_output(label):
        return "broken \ud83d" if label else ""

    harness.config.tools.append(StubTool("echo", get_output))
    server.queue_responses(emit_tool_call("echo", label="x") + emit_tool_call("echo"), emit_text("Fine."))
    await harness.send_message()
    assert server.requests[1].result_texts == ["broken ?", "(no output)"]
    assert all(json.loads(line) for line in harness.run.path.read_text(encoding="utf-8").splitlines())


async def test_user_edited_fields_are_applied_and_reported(harness, server):
    async def convert_to_uppercase(label):
        return label.upper()

    harness.config.tools.append(StubTool("uppercase", convert_to_uppercase, effect="external"))
    harness.queue_answers(Answer(True, "Softer next time", fields={"Label": "hello"}))
    server.queue_responses(emit_thinking("Loud") + emit_tool_call("uppercase", label="oi"), emit_text("OK"))
    await harness.send_message()
    assert all(
        part in server.requests[1].result_texts[0] for part in ("HELLO", "Label: hello", "Softer next")
    )
    assert harness.calls[0].arguments == {"label": "oi"}


async def test_second_writer_raises_run_in_use_error(harness, server):
    gate = StreamGate()
    server.queue_responses(emit_text("Hel", gate, "lo"))
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    second_instance = Run(harness.run.id)
    with pytest.raises(RunInUseError), second_instance.acquire_writer():
        pass
    gate.release_stream()
    await turn_task
    second_instance.load_new_events()
    assert second_instance.state == harness.run.state


async def test_missing_workspace_raises_before_first_request(harness, server, workspace):
    workspace.rmdir()
    with pytest.raises(WorkbenchError, match="was not found"):
        await harness.send_message()
    assert not server.requests


async def test_system_prompt_and_builtin_tools_fit_in_12_kb(harness, server):
    server.queue_responses(emit_text("Hi"))
    await harness.send_message()
    assert len(server.requests[0].raw_body) < 12_000


@pytest.mark.parametrize(
    ("answers", "expected_answer", "is_fixed", "has_notes"),
    [
        ([APPROVE], "Both fixes", True, False),
        ([REJECT, APPROVE], "NOTES.md", False, True),
        ([REJECT, REJECT], "nothing was written", False, False),
    ],
)
async def test_demo_answer_and_written_files_depend_on_verdicts(
    harness, server, monkeypatch, answers, expected_answer, is_fixed, has_notes
):
    monkeypatch.setattr("tempfile.tempdir", str(harness.workspace))
    await harness.open_run(create_demo_run(), DemoProvider(0))
    harness.queue_answers(*answers)
    await harness.send_message(DEMO_PROMPT)
    (demo_directory,) = harness.workspace.iterdir()
    assert expected_answer in get_last_answer(harness.run.rows)
    assert (
        "divmod" in (demo_directory / "split.py").read_text(),
        (demo_directory / "NOTES.md").exists(),
    ) == (is_fixed, has_notes)
    assert not server.requests and not server.other_requests
