"""Tests for step, token and cost limits and for loop detection."""

from itertools import count, cycle

import pytest

from tests.support.server import build_response, emit_text, emit_tool_call
from workbench.agent.loop_guards import REPETITION_WARNING_PROMPT
from workbench.runs.events import Noted
from workbench.settings.schema import Limits


def create_unique_call_responder():
    numbers = count()
    return lambda request: emit_tool_call("read_file", path=f"{next(numbers)}.txt")


async def test_default_step_limit_pauses_turn_after_50_steps_and_allows_resume(harness, server):
    server.set_default_response(create_unique_call_responder())
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests)) == ("limit", 50)
    server.queue_responses(emit_text("Done"))
    assert (await harness.agent.resume_turn()).ending == "done"
    assert harness.run.metrics.turn_totals.step_count == 1


@pytest.mark.parametrize(
    ("limits", "expected_text"), [(Limits(tokens=250_000), "250,000 tokens"), (Limits(cost=0.5), "$0.50")]
)
async def test_token_and_cost_limits_are_checked_before_each_request(harness, server, limits, expected_text):
    harness.config.limits = limits
    usage = {"input_tokens": 100_000, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    server.set_default_response(build_response(emit_tool_call("list_files"), usage=usage))
    turn_ended = await harness.send_message()
    assert (turn_ended.ending, len(server.requests)) == ("limit", 3)
    assert expected_text in turn_ended.message


async def test_subagent_steps_count_toward_turn_limit(harness, server):
    harness.config.limits = Limits(steps=6)
    server.queue_responses(emit_tool_call("delegate", task="A") + emit_tool_call("delegate", task="B"))
    server.set_default_response(create_unique_call_responder())
    assert (await harness.send_message()).ending == "limit"
    assert len(server.requests) == 6


@pytest.mark.parametrize("period", [1, 2, 3, 4])
async def test_call_cycle_warns_once_then_pauses_within_12_steps(harness, server, period):
    file_numbers = cycle(range(period))
    server.set_default_response(lambda request: emit_tool_call("read_file", path=f"{next(file_numbers)}.txt"))
    assert (await harness.send_message()).ending == "limit"
    assert len(server.requests) <= 12
    assert [note.text for note in harness.get_events(Noted)] == [REPETITION_WARNING_PROMPT]
    assert REPETITION_WARNING_PROMPT in server.requests[-1].raw_body.decode()


async def test_repeated_call_with_different_results_does_not_trigger_loop_detection(
    harness, server, workspace
):
    def poll_status_file(request):
        (workspace / "status.txt").write_text(f"{len(server.requests)}")
        return (
            emit_tool_call("read_file", path="status.txt") if len(server.requests) < 15 else emit_text("Done")
        )

    server.set_default_response(poll_status_file)
    assert (await harness.send_message()).ending == "done"
    assert not harness.get_events(Noted)
