"""Tests for the ordering and concurrency of tool calls and subagents."""

import asyncio

from tests.support.agent_harness import APPROVE, REJECT, StubTool, block_forever
from tests.support.polling import wait_until
from tests.support.server import StreamGate, build_response, emit_text, emit_tool_call
from workbench.agent.loop import MAX_SUBAGENTS_PER_TURN


async def test_independent_calls_run_concurrently_and_return_in_one_message(harness, server):
    barrier = asyncio.Barrier(10)

    async def wait_at_barrier(label):
        await barrier.wait()
        return label

    harness.config.tools.append(StubTool("barrier", wait_at_barrier))
    server.queue_responses(
        build_response(*(emit_tool_call("barrier", label=str(n)) for n in range(10))), emit_text("Done")
    )
    await harness.send_message()
    assert server.requests[1].result_texts == [str(n) for n in range(10)]


async def test_non_read_only_calls_run_sequentially(harness, server):
    execution_order = []

    async def record_execution(label):
        execution_order.append(f"{label} starts")
        await asyncio.sleep(0)
        execution_order.append(f"{label} ends")
        return label

    harness.config.tools.append(StubTool("work", record_execution, read_only=False))
    server.queue_responses(
        emit_tool_call("work", label="a") + emit_tool_call("work", label="b"), emit_text("Done")
    )
    await harness.send_message()
    assert execution_order == ["a starts", "a ends", "b starts", "b ends"]


async def test_read_result_reflects_only_preceding_writes(harness, server, workspace):
    (workspace / "a.txt").write_text("old")
    harness.queue_answers(APPROVE, APPROVE)
    read_call = emit_tool_call("read_file", path="a.txt")
    write_calls = [emit_tool_call("write_file", path="a.txt", content=text) for text in ("new", "newer")]
    server.queue_responses(read_call + write_calls[0] + read_call + write_calls[1], emit_text("Done"))
    await harness.send_message()
    first_read, _, second_read, _ = server.requests[1].result_texts
    assert "old" in first_read and "new" in second_read and "newer" not in second_read


async def test_subagents_run_concurrently_with_isolated_contexts(harness, server):
    gates = {"Count A": StreamGate(), "Count B": StreamGate()}

    def respond_as_subagent(request):
        task = request.first_text.splitlines()[0]
        return emit_text(f"{task}: ", gates[task], "3")

    server.queue_responses(
        emit_tool_call("delegate", task="Count A") + emit_tool_call("delegate", task="Count B"),
        respond_as_subagent,
        respond_as_subagent,
        emit_text("6"),
    )
    turn_task = harness.start_turn("A private remark")
    for gate in gates.values():
        await gate.wait_until_reached()
    for gate in gates.values():
        gate.release_stream()
    await turn_task
    assert server.requests[3].result_texts == ["Count A: 3", "Count B: 3"]
    assert b"private remark" not in server.requests[1].raw_body
    assert harness.run.metrics.turn_totals.step_count == 4


async def test_subagent_write_requires_approval(harness, server, workspace):
    harness.queue_answers(REJECT)
    write_call = emit_tool_call("write_file", path="a.txt", content="hi")
    server.queue_responses(
        emit_tool_call("delegate", task="Write"), write_call, emit_text("Refused"), emit_text("Done")
    )
    await harness.send_message()
    assert harness.outcomes == ["ok", "rejected"]
    assert harness.calls[1].agent == harness.calls[0].id
    assert not list(workspace.iterdir())


async def test_stop_cancels_subagents(harness, server):
    harness.queue_answers(block_forever)
    server.queue_responses(
        emit_tool_call("delegate", task="Write"),
        emit_tool_call("write_file", path="a", content="hi"),
        emit_text("Hello"),
    )
    turn_task = harness.start_turn()
    await wait_until(lambda: harness.questions)
    harness.agent.stop_turn()
    await turn_task
    assert harness.outcomes == ["cancelled", "cancelled"]
    assert (await harness.send_message("hi")).ending == "done"


async def test_subagent_depth_is_limited(harness, server):
    def delegate_recursively(request):
        can_delegate = "delegate" in request.tool_names and not request.tool_results
        return emit_tool_call("delegate", task="You do it") if can_delegate else emit_text("Done")

    server.set_default_response(delegate_recursively)
    await harness.send_message()
    assert harness.outcomes == ["ok", "ok"]


async def test_subagent_count_is_limited(harness, server):
    server.queue_responses(
        build_response(
            *(emit_tool_call("delegate", task=f"Task {n}") for n in range(MAX_SUBAGENTS_PER_TURN + 2))
        )
    )
    server.set_default_response(emit_text("Done"))
    await harness.send_message()
    assert harness.outcomes == ["ok"] * MAX_SUBAGENTS_PER_TURN + ["error"] * 2
