"""Tests for stopping a turn and for recovery after a crash, shutdown or storage failure."""

import asyncio
import errno
import shutil

import pytest

from tests.support.agent_harness import APPROVE, StubTool, block_forever
from tests.support.polling import wait_until
from tests.support.server import (
    StreamGate,
    build_http_error,
    build_response,
    emit_raw_tool_call,
    emit_text,
    emit_thinking,
    emit_tool_call,
)
from workbench.agent.recovery import recover_run
from workbench.runs.events import StepFinished
from workbench.runs.log import LogWriteError, LogWriter
from workbench.runs.rows import get_last_answer
from workbench.runs.run import Run
from workbench.workspace.change_history import collect_net_changes


@pytest.mark.parametrize(
    "build_gated_response",
    [
        lambda gate: build_response(gate, emit_text("Never")),
        lambda gate: emit_thinking("Half a", gate, " thought"),
        lambda gate: emit_thinking("A whole thought") + gate + emit_text("Never"),
        lambda gate: emit_text("Half a ", gate, "sentence"),
        lambda gate: emit_raw_tool_call("write_file", '{"path": "a", "content": "', gate, '"}'),
    ],
    ids=["connecting", "thinking", "after thinking", "text", "arguments"],
)
async def test_stop_during_response_ends_turn_and_allows_next_message(harness, server, build_gated_response):
    gate = StreamGate()
    server.queue_responses(build_gated_response(gate), emit_text("Hello"))
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    harness.agent.stop_turn()
    assert (await turn_task).ending == "stopped"
    assert len(server.requests) == 1 and not harness.calls
    assert (await harness.send_message("hi")).ending == "done"


async def test_stop_preserves_partial_text(harness, server):
    server.queue_responses(emit_text("Half a ", StreamGate(), "sentence"), emit_text("sentence"))
    turn_task = harness.start_turn()
    await wait_until(lambda: any(blocks[0].text for blocks in harness.run.streaming_blocks.values()))
    harness.agent.stop_turn()
    await turn_task
    assert get_last_answer(Run(harness.run.id).rows) == "Half a "
    assert (await harness.agent.resume_turn()).ending == "done"


async def test_stop_during_call_records_result_for_every_call(harness, server):
    async def run_stub(label):
        return await block_forever(label) if label == "2" else "finished"

    harness.config.tools.append(StubTool("work", run_stub, read_only=False))
    server.queue_responses(
        build_response(*(emit_tool_call("work", label=label) for label in "123")), emit_text("Hello")
    )
    turn_task = harness.start_turn()
    await wait_until(lambda: harness.outcomes == ["ok", "running", "queued"])
    harness.agent.stop_turn()
    await turn_task
    await harness.send_message("hi")
    assert ["cancelled" in text for text in server.requests[1].result_texts] == [False, True, True]


async def test_stop_during_backoff_sends_no_further_request(harness, server):
    server.queue_responses(build_http_error(429, retry_after=600))
    turn_task = harness.start_turn()
    await wait_until(lambda: harness.get_events(StepFinished))
    harness.agent.stop_turn()
    assert (await turn_task).ending == "stopped"
    assert len(server.requests) == 1


async def test_stop_during_approval_writes_nothing(harness, server, workspace):
    harness.queue_answers(block_forever)
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"))
    turn_task = harness.start_turn()
    await wait_until(lambda: harness.questions)
    harness.agent.stop_turn()
    await turn_task
    assert harness.outcomes == ["cancelled"]
    assert not list(workspace.iterdir())


async def test_stop_during_apply_still_records_changes(harness, server, workspace):
    harness.queue_answers(APPROVE)
    harness.run.add_listener(
        lambda row_indexes: harness.outcomes == ["running"] and harness.agent.stop_turn()
    )
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"))
    assert (await harness.send_message()).ending == "stopped"
    assert harness.outcomes == ["ok"]
    assert (workspace / "a.txt").read_text() == "hi"


async def test_task_cancellation_stops_turn_and_raises_cancelled_error(harness, server):
    gate = StreamGate()
    server.queue_responses(emit_text("Hel", gate))
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    turn_task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn_task
    assert harness.run.metrics.status == "stopped"


def truncate_log_after(run, event_type, occurrence_index=-1):
    """Simulate a crash by truncating the log after the `event_type` event at `occurrence_index`."""
    last_seq = [event.seq for event in run.events if event.__struct_config__.tag == event_type][
        occurrence_index
    ]
    run.path.write_bytes(b"".join(run.path.read_bytes().splitlines(keepends=True)[:last_seq]))


async def test_call_interrupted_by_crash_has_unknown_outcome_and_is_not_rerun(harness, server):
    executed_labels = []

    async def record_label(label):
        executed_labels.append(label)
        return "sent"

    tool = StubTool("send", record_label, read_only=False)
    harness.config.tools.append(tool)
    server.queue_responses(
        emit_tool_call("send", label="a") + emit_tool_call("send", label="b"),
        emit_text("Done"),
        emit_text("I will check."),
    )
    await harness.send_message()
    truncate_log_after(harness.run, "call_started", 0)
    await harness.open_run(harness.run)
    harness.config.tools.append(tool)
    await harness.agent.resume_turn()
    assert harness.outcomes == ["unknown", "cancelled"]
    assert "outcome is unknown" in server.requests[-1].result_texts[0]
    assert executed_labels == ["a", "b"]


async def test_recovery_records_changes_applied_before_crash(harness, server):
    harness.queue_answers(APPROVE)
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"), emit_text("Done"))
    await harness.send_message()
    truncate_log_after(harness.run, "call_started")
    await harness.open_run(harness.run)
    assert not recover_run(harness.run)
    assert [change.path for change in collect_net_changes(harness.run.events)] == ["a.txt"]


@pytest.mark.parametrize("is_delegated", [False, True])
async def test_pending_edit_resumes_after_shutdown_and_applies_to_current_content(
    harness, server, workspace, is_delegated
):
    (workspace / "a.txt").write_text("one\ntwo\n")
    edit_call = emit_tool_call("edit_file", path="a.txt", old_text="one", new_text="1")
    server.queue_responses(
        *([emit_tool_call("delegate", task="Edit")] if is_delegated else []),
        edit_call + emit_tool_call("read_file", path="a.txt"),
    )
    server.set_default_response(emit_text("Done"))
    harness.queue_answers(block_forever, APPROVE)
    turn_task = harness.start_turn()
    await wait_until(lambda: harness.questions)
    harness.agent.suspend_turn()
    await turn_task
    (workspace / "a.txt").write_text("one\ntwo\nthree\n")
    await harness.open_run(harness.run)
    assert recover_run(harness.run)
    assert (await harness.agent.resume_turn()).ending == "done"
    assert (workspace / "a.txt").read_text() == "1\ntwo\nthree\n"
    assert set(harness.outcomes) == {"ok"}


async def test_full_disk_raises_before_side_effects_and_allows_resume(
    harness, server, workspace, monkeypatch
):
    def raise_disk_full(writer, lines):
        raise LogWriteError(OSError(errno.ENOSPC, "No space left on device"))

    def approve_with_full_disk(question):
        monkeypatch.setattr(LogWriter, "append", raise_disk_full)
        return APPROVE

    original_append = LogWriter.append
    harness.queue_answers(approve_with_full_disk, APPROVE)
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"), emit_text("Done"))
    with pytest.raises(LogWriteError, match="No space left"):
        await harness.send_message()
    assert not list(workspace.iterdir())
    monkeypatch.setattr(LogWriter, "append", original_append)
    assert (await harness.agent.resume_turn()).ending == "done"
    assert (workspace / "a.txt").read_text() == "hi"


async def test_workspace_deleted_during_turn_is_not_recreated(harness, server, workspace):
    harness.queue_answers(lambda question: shutil.rmtree(workspace) or APPROVE)
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"), emit_text("It is gone."))
    await harness.send_message()
    assert harness.outcomes == ["error"]
    assert not workspace.exists()
