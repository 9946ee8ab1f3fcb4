"""Tests for workspace notes and the remember and recall tools."""

import pytest

from tests.support.agent_harness import APPROVE, REJECT, AgentHarness
from tests.support.server import emit_text
from workbench.common.errors import WorkbenchError
from workbench.tools.memory.notes import add_note, delete_note, edit_note, get_notes_path, list_notes
from workbench.workspace.undo import apply_undo_plan, plan_run_undo


async def test_remember_requires_approval_in_edits_mode_and_is_undoable(harness, call_tool, workspace):
    harness.config.mode = "edits"
    harness.queue_answers(REJECT, APPROVE)
    await call_tool("remember", note="Uses spaces")
    assert list_notes(workspace) == []
    result = await call_tool("remember", note="Uses\n tabs")
    assert (result.summary, list_notes(workspace)) == ("saved", ["Uses tabs"])
    assert "Notes are saved" in harness.questions[1].reason
    assert not harness.questions[1].rules
    assert not list(workspace.iterdir())
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    assert list_notes(workspace) == []


async def test_remember_deduplicates_and_replaces_notes(harness, call_tool, workspace):
    add_note(workspace, "Uses tabs")
    assert (await call_tool("remember", note="Uses tabs")).summary == "already saved"
    assert (await call_tool("remember", note="Uses spaces", replaces="Uses pens")).outcome == "error"
    harness.queue_answers(APPROVE)
    await call_tool("remember", note="Uses spaces", replaces="Uses tabs")
    assert list_notes(workspace) == ["Uses spaces"]


async def test_remember_fails_and_preserves_note_added_during_approval(harness, call_tool, workspace):
    harness.queue_answers(lambda _: add_note(workspace, "Mine") or APPROVE)
    assert (await call_tool("remember", note="Theirs")).outcome == "error"
    assert list_notes(workspace) == ["Mine"]


def test_utf16_notes_can_be_edited_and_deleted_and_invalid_edits_raise(workspace):
    get_notes_path(workspace).write_bytes("- Café\r\n\r\n* Two\r\n-3 degrees\r\n".encode("utf-16"))
    edit_note(workspace, "Two", "Second")
    delete_note(workspace, "Café")
    assert list_notes(workspace) == ["Second", "-3 degrees"]
    for old_text, new_text in (("Two", "Again"), ("Second", " "), ("Second", "x" * 2001)):
        with pytest.raises(WorkbenchError):
            edit_note(workspace, old_text, new_text)


async def test_recall_ranks_notes_by_relevance(harness, call_tool, workspace):
    for note in ["The logo is green", "Invoices are sent on Fridays", *(f"The item {n}" for n in range(40))]:
        add_note(workspace, note)
    result = await call_tool("recall", query='When do we send the "invoice"?')
    assert result.text.startswith("Notes that match, best first:\n- Invoices are sent on Fridays\n")
    assert result.text.count("\n- ") == 20
    assert not harness.questions


async def test_recall_searches_only_current_workspace(harness, call_tool, server, workspace, tmp_path):
    other_workspace = tmp_path / "elsewhere" / workspace.name
    other_workspace.mkdir(parents=True)
    add_note(other_workspace, "The database there is Oracle")
    server.queue_responses(emit_text("Oracle."), emit_text("Postgres, for its JSON."), emit_text("Goodbye."))
    await (await AgentHarness(harness.services, other_workspace).open_run()).send_message(
        "Which database fits?"
    )
    await harness.send_message("Which database fits?")
    await harness.send_message("Thanks")
    await harness.open_run()
    result = await call_tool("recall", query="what databases did we choose, go")
    assert "Answer: Postgres, for its JSON." in result.text
    assert "Oracle" not in result.text
    assert result.summary == "0 notes, 1 run"
