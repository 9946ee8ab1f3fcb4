"""Tests races between a turn and Stop, steering messages, write failures and crashes."""

import asyncio
import errno
import sys
from contextlib import suppress
from unittest.mock import patch

import pytest

from tests.support.agent_harness import APPROVE, StubTool, block_forever
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.polling import wait_until
from tests.support.server import StreamGate, build_http_error, emit_text, emit_tool_call
from workbench.agent.recovery import recover_run
from workbench.runs.events import CallStarted, Compacted, StepFinished, WorkspaceChosen
from workbench.runs.log import LogWriteError, LogWriter
from workbench.workspace.undo import apply_undo_plan, plan_run_undo

TWO_FILE_EDITS = (
    emit_tool_call("edit_file", path="a.txt", old_text="one", new_text="1")
    + emit_tool_call("edit_file", path="a.txt", old_text="two", new_text="2")
    + emit_tool_call("edit_file", path="b.txt", old_text="one", new_text="1")
)


@pytest.fixture
def original_tree(workspace):
    create_files(workspace, {"a.txt": "one two\n", "b.txt": "one\n"})
    return snapshot_tree(workspace)


async def undo_run(harness):
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    return snapshot_tree(harness.workspace)


async def test_stop_ends_turn_when_pending_write_fails(harness, server, workspace, original_tree):
    harness.queue_answers(lambda question: create_files(workspace, {"b.txt": "mine"}) or APPROVE)
    harness.run.add_listener(lambda row_indexes: "running" in harness.outcomes and harness.agent.stop_turn())
    server.queue_responses(TWO_FILE_EDITS)
    assert (await harness.send_message()).ending == "stopped"
    assert len(server.requests) == 1


async def test_stop_ends_turn_when_tool_suppresses_cancellation(harness, server):
    async def suppress_cancellation(label):
        with suppress(asyncio.CancelledError):
            await block_forever(label)
        return "finished"

    harness.config.tools.append(StubTool("work", suppress_cancellation, read_only=False))
    server.queue_responses(emit_tool_call("work") + emit_tool_call("work"))
    turn_task = harness.start_turn()
    await wait_until(lambda: "running" in harness.outcomes)
    harness.agent.stop_turn()
    assert (await turn_task).ending == "stopped"
    assert harness.outcomes == ["ok", "cancelled"]


async def test_stop_ends_turn_after_tool_leaves_task_cancelling(harness, server):
    async def raise_error():
        raise OSError("Failed.")

    async def run_failing_task_group(label):
        async with asyncio.TaskGroup() as group:
            group.create_task(raise_error())

    gate = StreamGate()
    harness.config.tools.append(StubTool("work", run_failing_task_group))
    server.queue_responses(emit_tool_call("work"), emit_text("Hel", gate))
    turn_task = harness.start_turn()
    await gate.wait_until_reached()
    harness.agent.stop_turn()
    await wait_until(turn_task.done)


async def test_quit_immediately_after_stop_records_applied_changes(harness, server, original_tree):
    def stop_and_cancel_turn(row_indexes):
        if harness.outcomes == ["running"] * 3:
            harness.agent.stop_turn()
            asyncio.get_running_loop().call_later(0, turn_task.cancel)

    harness.queue_answers(APPROVE)
    harness.run.add_listener(stop_and_cancel_turn)
    server.queue_responses(TWO_FILE_EDITS)
    await asyncio.wait([turn_task := harness.start_turn()])
    assert harness.outcomes == ["ok"] * 3


async def test_message_sent_immediately_after_final_response_is_answered(harness, server):
    def send_steering_message(row_indexes):
        if len(harness.get_events(StepFinished)) == 1:
            remove_listener()
            asyncio.get_running_loop().call_soon(harness.agent.send_steering_message, "One more thing")

    remove_listener = harness.run.add_listener(send_steering_message)
    server.queue_responses(emit_text("Done"), emit_text("That too"))
    await harness.send_message()
    assert "One more thing" in server.requests[1].last_text


async def test_message_sent_during_compaction_is_retained_verbatim_and_answered(harness, server):
    def send_steering_message(row_indexes):
        if harness.get_events(StepFinished)[-1].failure:
            remove_listener()
            harness.agent.send_steering_message("Use tabs")

    server.queue_responses(
        emit_text("Done"), build_http_error(529), emit_text("A summary"), emit_text("I will")
    )
    await harness.send_message()
    remove_listener = harness.run.add_listener(send_steering_message)
    await harness.agent.compact_history()
    assert harness.get_events(Compacted)[0].instructions == ["Go", "Use tabs"]
    assert "Use tabs" in server.requests[3].last_text


@pytest.mark.qt_no_exception_capture
async def test_listener_exception_is_reported_without_affecting_run(
    harness, server, original_tree, monkeypatch
):
    exception_types = []
    monkeypatch.setattr(
        sys, "excepthook", lambda error_type, error, traceback: exception_types.append(error_type)
    )
    harness.queue_answers(APPROVE)
    harness.run.add_listener(lambda row_indexes: 1 / ("ok" not in harness.outcomes))
    server.queue_responses(TWO_FILE_EDITS, emit_text("Done"))
    assert (await harness.send_message()).ending == "done"
    assert (harness.outcomes, set(exception_types)) == (["ok"] * 3, {ZeroDivisionError})


async def test_changes_can_be_undone_after_result_log_write_fails(harness, server, original_tree):
    def append_or_fail(writer, lines, original_append=LogWriter.append):
        if b'"outcome":"ok"' in lines:
            raise LogWriteError(OSError(errno.ENOSPC, "No space left on device"))
        original_append(writer, lines)

    harness.queue_answers(APPROVE)
    server.queue_responses(TWO_FILE_EDITS)
    with patch.object(LogWriter, "append", append_or_fail):
        assert "No space left" in (await harness.send_message()).message
    assert await undo_run(harness) == original_tree


@pytest.fixture
async def crashed_harness(harness, server, workspace, original_tree):
    """The harness in the state that a kill leaves after the first of two files was written."""
    harness.queue_answers(APPROVE)
    server.queue_responses(TWO_FILE_EDITS, emit_text("Done"))
    await harness.send_message()
    lines = harness.run.path.read_bytes().splitlines(keepends=True)
    harness.run.path.write_bytes(b"".join(lines[: harness.get_events(CallStarted)[-1].seq]))
    create_files(workspace, {"b.txt": "one\n"})
    return await harness.open_run(harness.run)


async def test_recovery_completes_partial_batch_and_undo_reverts_it(
    crashed_harness, workspace, original_tree
):
    recover_run(crashed_harness.run)
    assert [path.read_text() for path in sorted(workspace.iterdir())] == ["1 2\n", "1\n"]
    assert await undo_run(crashed_harness) == original_tree


async def test_recovery_does_not_overwrite_subsequent_edit(crashed_harness, workspace):
    create_files(workspace, {"b.txt": "mine\n"})
    recover_run(crashed_harness.run)
    assert (workspace / "b.txt").read_text() == "mine\n"
    assert [[change.path for change in call.finished.changes] for call in crashed_harness.calls] == [
        ["a.txt"],
        ["a.txt"],
        [],
    ]


async def test_recovery_does_not_apply_changes_to_different_workspace(crashed_harness, tmp_path):
    create_files(other_workspace := tmp_path / "copy", {"a.txt": "1 2\n", "b.txt": "one\n"})
    crashed_harness.run.record_event(WorkspaceChosen(str(other_workspace)))
    recover_run(crashed_harness.run)
    assert (other_workspace / "b.txt").read_text() == "one\n"
