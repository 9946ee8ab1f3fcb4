"""Tests for forking a run at an event, step or message."""

import json

from tests.support.agent_harness import APPROVE
from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.sample_runs import (
    EDITED_SOURCE,
    create_invoice_run,
    export_sample_run,
    format_run_rows,
    store_version,
)
from tests.support.server import emit_text, emit_thinking, emit_tool_call
from workbench.approval.requests import Answer
from workbench.history.importers import import_file
from workbench.history.search import delete_run
from workbench.runs import events as e
from workbench.runs.blob_store import BlobStore
from workbench.runs.fork import fork_before_message, fork_run, get_row_end_seq
from workbench.runs.rows import Step
from workbench.runs.run import Run
from workbench.runs.types import Change, Origin
from workbench.workspace.undo import plan_run_undo


async def test_fork_at_any_event_can_be_continued(harness, server):
    server.queue_responses(
        emit_thinking("Plan.")
        + emit_tool_call("write_file", path="a.txt", content="A")
        + emit_tool_call("delegate", task="Look"),
        emit_tool_call("list_files"),
        emit_text("Seen."),
        emit_text("Done."),
    )
    harness.queue_answers(APPROVE)
    await harness.send_message()
    original_run, original_log = harness.run, harness.run.path.read_bytes()
    server.set_default_response(emit_text("Going on."))
    for event in original_run.events:
        fork = fork_run(original_run, event.seq)
        assert not (fork.metrics.is_busy or fork.state.get_open_calls() or fork.state.open_step_row_indexes)
        await harness.open_run(fork)
        assert (await harness.send_message("And now?")).ending == "done"
    assert original_run.path.read_bytes() == original_log


def test_fork_preserves_unknown_events_and_fields():
    run = create_invoice_run()
    lines = [json.loads(line) | {"colour": "red"} for line in run.path.read_bytes().splitlines()]
    lines.append({"type": "from_the_future", "seq": len(lines) + 1, "time": None})
    run.path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    fork = fork_run(Run(run.id), len(lines))
    created_line, *inherited_lines = map(json.loads, fork.path.read_bytes().splitlines())
    assert (created_line["colour"], inherited_lines) == ("red", lines[1:])
    assert fork.state.origin == Origin("fork", run.id, len(lines))


def test_fork_retains_blobs_after_original_is_deleted():
    run = create_invoice_run()
    fork = fork_run(run, run.events[-1].seq)
    delete_run(run.id)
    assert fork.blobs.get_bytes(fork.state.get_call("edit").finished.changes[0].after.digest) == EDITED_SOURCE


def test_undo_plan_for_fork_of_imported_run_excludes_protected_files(workspace, tmp_path):
    blobs, builder = BlobStore("made"), RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("a", "delete_file", path=".mcp.json"))
    builder.finish_call("a", changes=[Change(".mcp.json", store_version(b"{}", blobs), None)])
    (path := tmp_path / "run.json").write_bytes(export_sample_run(builder.save_run("made"), "json"))
    imported_run = import_file(path).run
    workspace_event = imported_run.record_event(e.WorkspaceChosen(str(workspace)))
    fork = fork_run(imported_run, workspace_event.seq - 1)
    assert fork.state.workspace == str(workspace) and plan_run_undo(fork).changes == []


def test_fork_at_step_includes_calls_and_results():
    run = create_invoice_run()
    step_indexes = [index for index, row in enumerate(run.rows) if isinstance(row, Step) and not row.agent]
    assert format_run_rows(fork_run(run, get_row_end_seq(run.state, step_indexes[1])))[-2:] == [
        "write_file ok: Changed invoice.py.",
        "note: The run was forked here.",
    ]
    assert fork_run(run, get_row_end_seq(run.state, step_indexes[-1])).metrics.status == "done"


async def test_fork_before_message_allows_replacing_message(harness, server):
    server.set_default_response(emit_text("Fine."))
    await harness.send_message("First")
    await harness.send_message("Second")
    first_message, second_message = harness.get_events(e.MessageSent)
    assert format_run_rows(fork_before_message(harness.run, first_message.seq)) == []
    await harness.open_run(fork_before_message(harness.run, second_message.seq))
    await harness.send_message("Instead")
    assert format_run_rows(harness.run) == ["user: First", "model: Fine.", "user: Instead", "model: Fine."]


async def test_fork_does_not_inherit_run_scoped_rules(harness, server):
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="1"), emit_text("Done."))
    harness.queue_answers(Answer(True, always="run"), APPROVE)
    await harness.send_message()
    await harness.open_run(fork_run(harness.run, harness.run.events[-1].seq))
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="2"), emit_text("Done."))
    await harness.send_message()
    assert len(harness.questions) == 2
