"""Tests for rerunning a recorded run in a temporary workspace with stubbed tools."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.agent_harness import APPROVE, StubTool
from tests.support.run_builder import build_tool_use
from tests.support.sample_runs import build_tool_result, export_sample_run, format_run_rows
from tests.support.server import StreamGate, build_http_error, emit_text, emit_tool_call
from workbench.approval.requests import Answer
from workbench.evals.compare import compare_runs
from workbench.evals.rerun import execute_rerun
from workbench.evals.rerun.tool_stubs import NOT_RECORDED_MESSAGE
from workbench.history.importers import import_file
from workbench.runs import events as e
from workbench.runs.file_versions import store_file_version
from workbench.runs.rows import Call
from workbench.runs.types import Change, Proposal, Verdict
from workbench.workspace.undo import apply_undo_plan, plan_run_undo

DONE_RESPONSE = emit_text("Done.")
EDIT_RESPONSES = [
    emit_tool_call("read_file", path="a.txt"),
    emit_tool_call("edit_file", path="a.txt", old_text="one", new_text="two"),
    DONE_RESPONSE,
]


@pytest.fixture
def rerun_original(harness, server, tmp_path):
    """A function that reruns `original` (default: `harness.run`) with `responses` and returns the new run.

    It asserts that the rerun requests no approval, consumes all of `responses`, deletes its temporary
    workspace, and changes no file in `tmp_path` outside the data directory.
    """

    def snapshot_files():
        paths = (
            path for path in tmp_path.rglob("*") if path.is_file() and tmp_path / "home" not in path.parents
        )
        return {path: path.read_bytes() for path in paths}

    async def execute_checked_rerun(*responses, original=None):
        initial_files, question_count = snapshot_files(), len(harness.questions)
        server.queue_responses(*responses)
        run = await execute_rerun(original or harness.run, harness.config)
        assert snapshot_files() == initial_files
        assert (len(harness.questions), server.pending_response_count) == (question_count, 0)
        assert not Path(run.state.workspace).exists()
        return run

    return execute_checked_rerun


@pytest.fixture
def record_turn(harness, server, workspace):
    """A function that runs one turn of the original run, in a workspace that contains a.txt."""
    (workspace / "a.txt").write_text("one\n")

    async def run_turn(*responses, answers=(APPROVE,)):
        server.queue_responses(*responses)
        harness.queue_answers(*answers)
        await harness.send_message()

    return run_turn


def get_result_texts(run):
    return [row.finished.text for row in run.rows if isinstance(row, Call)]


async def test_identical_responses_reproduce_outcome_without_original_workspace(
    harness, record_turn, rerun_original, workspace
):
    await record_turn(*EDIT_RESPONSES)
    shutil.rmtree(workspace)
    run = await rerun_original(*EDIT_RESPONSES)
    comparison = compare_runs(harness.run, run)
    assert comparison.has_same_outcome and comparison.first_divergence_index is None
    assert (run.state.origin.kind, run.state.origin.source) == ("rerun", harness.run.id)
    assert [call.verdict.by for call in comparison.second.calls] == ["default", "recording"]


async def test_unrecorded_write_requires_no_approval_and_later_read_returns_its_content(
    harness, record_turn, rerun_original, workspace
):
    await record_turn(*EDIT_RESPONSES)
    write_call = emit_tool_call("write_file", path=str(workspace / "a.txt"), content="three\n")
    run = await rerun_original(write_call, emit_tool_call("read_file", path="a.txt"), DONE_RESPONSE)
    assert "three" in get_result_texts(run)[1]
    assert [change.path for change in compare_runs(harness.run, run).differing_files] == ["a.txt"]


async def test_rerun_repeats_recorded_rejection_and_feedback(harness, record_turn, rerun_original):
    write_batch = emit_tool_call("write_file", path="b.txt", content="B")
    write_batch += emit_tool_call("write_file", path="c.txt", content="C")
    approve_first_change = lambda question: Answer(True, changes=question.proposal.changes[:1])  # noqa: E731
    await record_turn(
        *EDIT_RESPONSES[:2],
        write_batch,
        DONE_RESPONSE,
        answers=[Answer(False, "Not that."), approve_first_change],
    )
    run = await rerun_original(*EDIT_RESPONSES[:2], write_batch, DONE_RESPONSE)
    comparison = compare_runs(harness.run, run)
    assert [call.state for call in comparison.second.calls] == ["ok", "rejected", "ok", "rejected"]
    assert "Not that." in get_result_texts(run)[1] and comparison.has_same_outcome


async def test_rerun_applies_recorded_amendment(harness, record_turn, rerun_original):
    def amend_change(question):
        (change,) = question.proposal.changes
        return Answer(
            True, changes=[replace(change, after=store_file_version(b"mine\n", question.blobs, change.after))]
        )

    await record_turn(*EDIT_RESPONSES, answers=[amend_change])
    run = await rerun_original(*EDIT_RESPONSES)
    assert compare_runs(harness.run, run).has_same_outcome and "+mine" in get_result_texts(run)[1]


async def test_external_tools_are_stubbed_even_when_not_configured(harness, record_turn, rerun_original):
    sent_labels = []

    async def send_label(label):
        sent_labels.append(label)
        return f"Sent {label}."

    harness.config.tools.append(StubTool("post", send_label, read_only=False, effect="external"))
    await record_turn(emit_tool_call("post", label="a"), DONE_RESPONSE)
    run = await rerun_original(emit_tool_call("post", label="a"), DONE_RESPONSE)
    assert compare_runs(harness.run, run).has_same_outcome
    harness.config.tools.pop()
    run = await rerun_original(
        emit_tool_call("post", label="a") + emit_tool_call("post", label="b"), DONE_RESPONSE
    )
    assert (get_result_texts(run), sent_labels) == (["Sent a.", NOT_RECORDED_MESSAGE], ["a"])
    assert not compare_runs(harness.run, run).has_same_outcome


def record_make_command(run, *changes):
    """Record the events of a sandboxed `make` call that applies `changes`, without using the sandbox."""
    block = {"type": "tool_use", "id": "c", "name": "run_command", "input": {"command": "make"}}
    run.record_event(e.StepStarted("m"))
    run.record_event(e.StepFinished([block]))
    run.record_event(e.CallProposed("c", Proposal("sandboxed", command="make")))
    run.record_event(e.CallDecided("c", Verdict("approved", "default")))
    run.record_event(e.CallStarted("c"))
    change_proposal = Proposal("change", changes=list(changes), command="make", output="Compiled.")
    run.record_event(e.CallProposed("c", change_proposal, "Land?"))
    run.record_event(e.CallDecided("c", Verdict("approved", "user")))
    run.record_event(e.CallFinished("c", "ok", "", changes=list(changes)))


@pytest.mark.parametrize("paths", [["out/x"], ["../x", "out/../../x"], []])
async def test_recorded_symlinks_and_paths_cannot_escape_temp_workspace(
    harness, record_turn, rerun_original, tmp_path, paths
):
    await record_turn(DONE_RESPONSE)
    link = replace(store_file_version(bytes(tmp_path), harness.run.blobs), kind="link", mode=0o777)
    file_changes = [Change(path, None, store_file_version(b"x", harness.run.blobs)) for path in paths]
    record_make_command(harness.run, Change("out", None, link), *file_changes)
    symlink_calls = emit_tool_call("read_file", path="out/project/a.txt")
    symlink_calls += emit_tool_call("write_file", path="out/y", content="")
    run = await rerun_original(emit_tool_call("run_command", command="make"), symlink_calls, DONE_RESPONSE)
    assert "one" not in get_result_texts(run)[1].split()


async def test_recorded_command_applies_changes_and_new_command_is_not_executed(
    harness, record_turn, rerun_original, tmp_path
):
    await record_turn(DONE_RESPONSE)
    record_make_command(
        harness.run, Change("made/out.txt", None, store_file_version(b"built\n", harness.run.blobs))
    )
    responses = [
        emit_tool_call("run_command", command="make"),
        emit_tool_call("read_file", path="made/out.txt"),
    ]
    run = await rerun_original(
        *responses, emit_tool_call("run_command", command=f"touch {tmp_path}/ran"), DONE_RESPONSE
    )
    build_result, read_result, unrecorded_result = get_result_texts(run)
    assert build_result.startswith("Compiled.") and "built" in read_result
    assert unrecorded_result == NOT_RECORDED_MESSAGE
    assert compare_runs(harness.run, run).differing_files == []


async def test_rerun_accesses_no_files_outside_temp_workspace(
    harness, record_turn, rerun_original, tmp_path, workspace
):
    (outside_path := tmp_path / "outside.txt").write_text("as recorded")
    (workspace / "unread.txt").write_text("never recorded")
    recorded_responses = [
        emit_tool_call("read_file", path=str(outside_path)),
        emit_tool_call("write_file", path=str(outside_path), content="new"),
    ]
    await record_turn(*recorded_responses, DONE_RESPONSE, answers=[APPROVE, APPROVE])
    outside_path.write_text("changed since")
    run = await rerun_original(*recorded_responses, DONE_RESPONSE)
    assert "as recorded" in get_result_texts(run)[0] and compare_runs(harness.run, run).has_same_outcome
    unrecorded_calls = emit_tool_call("list_files", path="..")
    unrecorded_calls += emit_tool_call("read_file", path=str(workspace / "unread.txt"))
    unrecorded_calls += emit_tool_call("write_file", path=str(tmp_path / "x"), content="")
    run = await rerun_original(*recorded_responses, unrecorded_calls, DONE_RESPONSE)
    list_result, read_result, write_result = get_result_texts(run)[2:]
    assert (list_result, write_result) == (NOT_RECORDED_MESSAGE, NOT_RECORDED_MESSAGE)
    assert "does not exist" in read_result
    assert not compare_runs(harness.run, run).has_same_outcome


async def test_list_files_returns_recorded_result_until_new_write(record_turn, rerun_original):
    await record_turn(emit_tool_call("list_files"), DONE_RESPONSE)
    run = await rerun_original(
        emit_tool_call("list_files"),
        emit_tool_call("write_file", path="b.txt", content=""),
        emit_tool_call("list_files"),
        DONE_RESPONSE,
    )
    assert get_result_texts(run)[::2] == ["a.txt", "b.txt"]


async def test_rerun_reproduces_undo_and_manual_edits_between_turns(
    harness, record_turn, rerun_original, workspace
):
    read_responses = [emit_tool_call("read_file", path="a.txt"), DONE_RESPONSE]
    await record_turn(*EDIT_RESPONSES)
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    await record_turn(*read_responses)
    (workspace / "a.txt").write_text("by hand\n")
    await record_turn(*read_responses)
    run = await rerun_original(*EDIT_RESPONSES, *read_responses, *read_responses)
    assert get_result_texts(run) == get_result_texts(harness.run)


async def test_steering_message_is_sent_at_recorded_step(harness, server, rerun_original):
    server.queue_responses((gate := StreamGate()) + emit_tool_call("list_files"), DONE_RESPONSE)
    turn_task = harness.start_turn("First")
    await gate.wait_until_reached()
    harness.agent.send_steering_message("Also this")
    gate.release_stream()
    await turn_task
    run = await rerun_original(emit_tool_call("list_files"), DONE_RESPONSE)
    assert format_run_rows(run) == format_run_rows(harness.run)


async def test_rerun_of_exported_run_matches_original(
    record_turn, harness, rerun_original, tmp_path, workspace
):
    responses = [
        emit_tool_call("read_file", path=str(workspace / "a.txt")),
        emit_tool_call("delegate", task="Edit"),
        *EDIT_RESPONSES,
        DONE_RESPONSE,
    ]
    await record_turn(*responses)
    (path := tmp_path / "run.json").write_bytes(export_sample_run(harness.run, "json"))
    imported_run = import_file(path).run
    comparison = compare_runs(imported_run, await rerun_original(*responses, original=imported_run))
    assert comparison.has_same_outcome and comparison.first_divergence_index is None
    assert comparison.second.written_files


async def test_rerun_of_imported_request_offers_only_recorded_tools(rerun_original, server, tmp_path):
    tools = [{"name": "read_file", "input_schema": {"type": "object", "required": ["file"]}}]
    messages = [
        {"role": "user", "content": "Read it"},
        {"role": "assistant", "content": [build_tool_use("1", "read_file", file="a")]},
        {"role": "user", "content": [build_tool_result("1", "As recorded")]},
    ]
    (path := tmp_path / "loop.json").write_text(json.dumps({"tools": tools, "messages": messages}))
    run = await rerun_original(
        emit_tool_call("read_file", file="a"), DONE_RESPONSE, original=import_file(path).run
    )
    assert get_result_texts(run) == ["As recorded"] and server.requests[-1].body["tools"] == tools


async def test_failure_or_stop_ends_rerun(record_turn, harness, server, rerun_original):
    await record_turn(DONE_RESPONSE)
    await record_turn(DONE_RESPONSE)
    assert (await rerun_original(build_http_error(401))).metrics.status == "failed"
    server.queue_responses(gate := StreamGate())
    agents = []
    rerun_task = asyncio.create_task(execute_rerun(harness.run, harness.config, agents.append))
    await gate.wait_until_reached()
    agents[0].stop_turn()
    assert (await rerun_task).metrics.status == "stopped"
    gate.release_stream()
