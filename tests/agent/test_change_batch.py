"""Tests for approving and applying the file changes of one model response as a batch."""

import pytest

from tests.support.agent_harness import APPROVE, REJECT
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.server import emit_text, emit_tool_call
from workbench.approval.requests import Answer
from workbench.diff.hunks import replace_proposed_text, select_hunks
from workbench.history.labels import format_call_status, format_call_verb
from workbench.settings.schema import Rule
from workbench.settings.store import load_settings, save_settings
from workbench.workspace.undo import apply_undo_plan, plan_run_undo

FILLER_LINES = "".join(f"line {number}\n" for number in range(20))


def emit_write_call(path, content="hi"):
    return emit_tool_call("write_file", path=path, content=content)


def emit_edit_call(old_text, new_text, path="a.txt"):
    return emit_tool_call("edit_file", path=path, old_text=old_text, new_text=new_text)


@pytest.fixture
def file_path(workspace):
    path = workspace / "a.txt"
    path.write_text(f"top\n{FILLER_LINES}bottom\n")
    return path


async def test_changes_are_not_written_before_approval(harness, server, workspace):
    harness.queue_answers(lambda question: Answer(not list(workspace.iterdir())))
    server.queue_responses(emit_write_call("new/a.txt"), emit_text("Done"))
    await harness.send_message()
    assert (workspace / "new/a.txt").read_text() == "hi"
    assert [change.path for change in harness.calls[0].finished.changes] == ["new", "new/a.txt"]
    assert harness.calls[0].verdict.by == "user"


async def test_move_is_not_reported_as_deletion(harness, server, file_path):
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_tool_call("move_file", source="a.txt", destination="b.txt"), emit_text("Done")
    )
    await harness.send_message()
    assert harness.calls[0].finished.text == "Moved a.txt to b.txt."


async def test_rejection_writes_nothing_and_forwards_feedback(harness, server, workspace):
    harness.queue_answers(Answer(False, "Call it b.txt"))
    server.queue_responses(emit_write_call("a.txt"), emit_text("Understood"))
    await harness.send_message()
    assert not list(workspace.iterdir())
    assert "Call it b.txt" in server.requests[1].result_texts[0]


async def test_file_calls_form_one_proposal_across_unrelated_reads(harness, server, file_path):
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_write_call("b.txt") + emit_tool_call("read_file", path="a.txt") + emit_write_call("c.txt"),
        emit_text("Done"),
    )
    await harness.send_message()
    assert [change.path for change in harness.questions[0].proposal.changes] == ["b.txt", "c.txt"]
    assert harness.outcomes == ["ok"] * 3


async def test_edits_to_same_file_apply_sequentially(harness, server, file_path):
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_edit_call("top", "TOP") + emit_edit_call("TOP", "PEAK"),
        emit_edit_call("bottom", "BASE"),
        emit_text("Done"),
    )
    harness.queue_answers(APPROVE)
    await harness.send_message()
    first_change, second_change = (call.finished.changes[0] for call in harness.calls[:2])
    assert first_change.after == second_change.before
    assert file_path.read_text() == f"PEAK\n{FILLER_LINES}BASE\n"


async def test_partial_approval_reports_applied_hunks_and_files(harness, server, file_path, workspace):
    harness.queue_answers(
        lambda question: Answer(
            True, changes=[select_hunks(question.proposal.changes[0], [1], question.blobs)]
        )
    )
    server.queue_responses(
        emit_edit_call("top", "TOP") + emit_edit_call("bottom", "BASE") + emit_write_call("b.txt"),
        emit_text("Done"),
    )
    await harness.send_message()
    assert file_path.read_text() == f"top\n{FILLER_LINES}BASE\n"
    assert not (workspace / "b.txt").exists()
    result_text = "\n".join(server.requests[1].result_texts)
    assert "+BASE" in result_text and "+TOP" not in result_text
    assert [call.verdict.decision for call in harness.calls] == ["amended", "amended", "rejected"]


async def test_user_edit_is_applied_without_changing_call_arguments(harness, server, workspace):
    harness.queue_answers(
        lambda question: Answer(
            True, changes=[replace_proposed_text(question.proposal.changes[0], "mine\n", question.blobs)]
        )
    )
    server.queue_responses(emit_write_call("a.txt", "theirs\n"), emit_text("Done"))
    await harness.send_message()
    assert (workspace / "a.txt").read_text() == "mine\n"
    assert server.requests[1].messages[1]["content"][0]["input"]["content"] == "theirs\n"
    assert "+mine" in server.requests[1].result_texts[0]


async def test_file_modified_during_approval_aborts_batch(harness, server, file_path, workspace):
    harness.queue_answers(lambda question: file_path.write_text("newer work") and APPROVE)
    server.queue_responses(
        emit_write_call("b.txt") + emit_edit_call("top", "TOP"), emit_text("I will read it again.")
    )
    await harness.send_message()
    assert file_path.read_text() == "newer work"
    assert not (workspace / "b.txt").exists()
    assert harness.outcomes == ["error", "error"]
    edit_call = harness.calls[1]
    assert "a.txt. Read the modified files" in edit_call.finished.text
    assert (format_call_verb(edit_call), format_call_status(edit_call)) == (
        "Edit",
        "file conflict",
    )


async def test_write_to_file_modified_since_read_fails_without_approval_request(harness, server, file_path):
    server.queue_responses(
        emit_tool_call("read_file", path="a.txt"),
        lambda _: file_path.write_text("newer") and emit_write_call("a.txt"),
        emit_text("Oh"),
    )
    await harness.send_message()
    assert (file_path.read_text(), harness.questions, harness.outcomes) == ("newer", [], ["ok", "error"])


async def test_invalid_edit_fails_without_approval_request(harness, server, file_path):
    server.queue_responses(emit_edit_call("absent", "x") + emit_edit_call("line", "x"), emit_text("Oh"))
    await harness.send_message()
    assert (harness.questions, harness.outcomes) == ([], ["error", "error"])


@pytest.mark.parametrize(
    ("mode", "expected_outcome"), [("read_only", "rejected"), ("edits", "ok"), ("all", "ok")]
)
async def test_mode_determines_write_outcome_and_is_recorded_as_verdict_source(
    harness, server, workspace, mode, expected_outcome
):
    harness.config.mode = mode
    server.queue_responses(emit_write_call("a.txt"), emit_text("Done"))
    await harness.send_message()
    assert (harness.outcomes, harness.calls[0].verdict.by) == ([expected_outcome], "mode")
    assert (workspace / "a.txt").exists() == (expected_outcome == "ok")


async def test_switch_to_read_only_overrides_pending_approval(harness, server, workspace):
    harness.queue_answers(lambda question: setattr(harness.config, "mode", "read_only") or APPROVE)
    server.queue_responses(emit_write_call("a.txt"), emit_text("Done"))
    await harness.send_message()
    assert not list(workspace.iterdir())


@pytest.mark.parametrize(("scope", "question_count"), [("run", 3), ("workspace", 2)])
async def test_always_allow_saves_path_rule_for_selected_scope(harness, server, scope, question_count):
    harness.queue_answers(Answer(True, always=scope), REJECT, REJECT)
    server.queue_responses(
        emit_write_call("a.txt", "1"),
        emit_write_call("a.txt", "2"),
        emit_write_call("b.txt"),
        emit_text("Done"),
    )
    await harness.send_message()
    assert [call.verdict.by for call in harness.calls] == ["user", "rule", "user"]
    server.queue_responses(emit_write_call("a.txt", "3"), emit_text("Done"))
    await (await harness.open_run()).send_message()
    assert (len(harness.questions), len(load_settings().rules)) == (question_count, 1)


async def test_denied_file_is_excluded_from_batch(harness, server, workspace):
    save_settings(rules=[Rule("deny", "write_file", "*.lock")])
    harness.queue_answers(APPROVE)
    server.queue_responses(emit_write_call("a.lock") + emit_write_call("b.txt"), emit_text("Done"))
    await harness.send_message()
    assert [path.name for path in workspace.iterdir()] == ["b.txt"]
    assert "*.lock" in server.requests[1].result_texts[0]


async def test_secret_file_is_not_read_without_approval(harness, server, workspace):
    (workspace / ".env").write_text("PASSWORD=hunter2")
    harness.config.mode = "edits"
    harness.queue_answers(REJECT)
    server.queue_responses(
        emit_tool_call("read_file", path=".env") + emit_tool_call("search_files", pattern="PASS"),
        emit_text("Done"),
    )
    await harness.send_message()
    assert b"hunter2" not in server.requests[1].raw_body + harness.run.path.read_bytes()


@pytest.mark.parametrize(
    "child_creation_call",
    [emit_write_call("a.txt/in"), emit_tool_call("move_file", source="b", destination="a.txt/deep/in")],
)
async def test_undo_restores_file_replaced_by_directory(
    harness, server, workspace, file_path, child_creation_call
):
    create_files(workspace, {"b": "b"})
    original_tree = snapshot_tree(workspace)
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_tool_call("delete_file", path="a.txt") + child_creation_call, emit_text("Done")
    )
    await harness.send_message()
    assert file_path.is_dir()
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    assert snapshot_tree(workspace) == original_tree


async def test_write_through_symlink_deleted_in_same_response_fails(harness, server, workspace):
    create_files(workspace, {"shared/f": "theirs"})
    (workspace / "link").symlink_to("shared")
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_tool_call("delete_file", path="link") + emit_write_call("link/f"), emit_text("Done")
    )
    await harness.send_message()
    assert (workspace / "shared/f").read_text() == "theirs"
    assert "next reply" in harness.calls[1].finished.text


async def test_edits_through_two_hard_links_preserve_link(harness, server, workspace, file_path):
    (workspace / "link").hardlink_to(file_path)
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_edit_call("top", "TOP") + emit_edit_call("bottom", "BOTTOM", path="link"), emit_text("Done")
    )
    await harness.send_message()
    assert file_path.samefile(workspace / "link") and file_path.read_text() == f"TOP\n{FILLER_LINES}BOTTOM\n"
    assert [change.path for change in harness.questions[0].proposal.changes] == ["a.txt", "link"]


MOVE_CALL = emit_tool_call("move_file", source="a.txt", destination="aside")


@pytest.mark.parametrize(
    ("responses", "expected_first_line"),
    [
        ([MOVE_CALL + emit_write_call("a.txt") + emit_write_call("a.txt", "again")], "top"),
        ([emit_edit_call("top", "TOP"), MOVE_CALL], "TOP"),
        (
            [
                emit_tool_call("delete_file", path="b"),
                emit_tool_call("move_file", source="a.txt", destination="b"),
            ],
            "top",
        ),
    ],
)
async def test_hard_link_reflects_only_edits_to_its_inode_and_undo_restores_tree(
    harness, server, file_path, responses, expected_first_line
):
    (hard_link := file_path.with_name("link")).hardlink_to(file_path)
    create_files(file_path.parent, {"b": "b"})
    original_tree = snapshot_tree(file_path.parent)
    harness.queue_answers(APPROVE, APPROVE)
    server.queue_responses(*responses, emit_text("Done"))
    await harness.send_message()
    assert hard_link.read_text().splitlines()[0] == expected_first_line
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    assert snapshot_tree(file_path.parent) == original_tree


async def test_write_to_directory_recreated_in_same_response_fails(harness, server, workspace):
    create_files(workspace, {"d/old": ""})
    harness.queue_answers(APPROVE)
    server.queue_responses(
        emit_tool_call("delete_file", path="d", recursive=True)
        + emit_write_call("d/new")
        + emit_write_call("d"),
        emit_text("Done"),
    )
    await harness.send_message()
    assert harness.outcomes == ["ok", "ok", "error"]
    assert list(snapshot_tree(workspace)) == ["d", "d/new"]
