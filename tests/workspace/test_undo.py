"""Tests for planning and applying undo and redo of calls, files and runs."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.file_harness import FileToolHarness
from tests.support.file_trees import create_files, snapshot_tree
from workbench.common.errors import WorkbenchError
from workbench.runs.events import CallFinished, TurnStarted, Undone, WorkspaceChosen
from workbench.runs.file_versions import snapshot_path, store_file_version
from workbench.runs.log import LogWriteError, LogWriter
from workbench.runs.run import Run
from workbench.runs.types import Change, Origin, Version
from workbench.settings.schema import Limits
from workbench.workspace.apply import FileConflictError
from workbench.workspace.change_history import collect_net_changes, compute_file_versions
from workbench.workspace.undo import (
    apply_undo_plan,
    plan_call_undo,
    plan_file_undo,
    plan_redo,
    plan_run_undo,
    plan_undo_after_event,
)

ORIGINAL_TEXT = "one\ntwo\nthree\nfour\nfive\n"
relative_paths = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f", "link", "empty"])
actions = st.one_of(
    st.tuples(st.just("write"), relative_paths, st.binary(max_size=4)),
    st.tuples(st.just("move"), relative_paths, relative_paths),
    st.tuples(st.just("delete"), relative_paths, st.none()),
    st.tuples(st.just("chmod"), relative_paths, st.sampled_from([0o700, 0o755])),
    st.tuples(st.just("link"), relative_paths, st.sampled_from([b"a", b"d", b"nowhere"])),
)


async def apply_action(harness, operation, path, value):
    if operation == "move":
        return await harness.call_write_tool("move_file", source=path, destination=value)
    if operation == "delete":
        return await harness.call_write_tool("delete_file", path=path, recursive=True)
    change = harness.build_change(path, value if operation != "chmod" else b"")
    if operation == "link":
        change = replace(change, after=replace(change.after, kind="link", mode=0o777))
    elif operation == "chmod" and change.before and change.before.kind != "link":
        change = replace(change, after=replace(change.before, mode=value))
    return harness.apply_and_record([change])


@settings(max_examples=60)
@given(st.lists(actions, min_size=1, max_size=10), st.data())
async def test_undo_and_redo_restore_tree_for_any_change_sequence(tmp_path, action_sequence, data):
    harness = FileToolHarness(Path(tempfile.mkdtemp(dir=tmp_path)).resolve())
    create_files(harness.root, {"a": "1\r\n", "d/a": b"\xff\0"})
    (harness.root / "empty").mkdir(0o700)
    (harness.root / "link").symlink_to("d")
    trees_by_seq = {1: snapshot_tree(harness.root)}
    for action in action_sequence:
        with suppress(WorkbenchError):
            event = await apply_action(harness, *action)
            trees_by_seq[event.seq] = snapshot_tree(harness.root)
    final_tree, seq = snapshot_tree(harness.root), data.draw(st.sampled_from(list(trees_by_seq)))

    await apply_undo_plan(harness.run, plan_undo_after_event(harness.run, seq))
    assert snapshot_tree(harness.root) == trees_by_seq[seq]
    await apply_undo_plan(harness.run, plan_redo(harness.run))
    assert snapshot_tree(harness.root) == final_tree
    await apply_undo_plan(harness.run, plan_run_undo(harness.run))
    assert snapshot_tree(harness.root) == trees_by_seq[1]
    assert collect_net_changes(harness.run.events) == []


async def test_call_undo_and_redo_preserve_later_changes(file_harness):
    create_files(file_harness.root, {"p": ORIGINAL_TEXT})
    first_edit = await file_harness.edit_file("p", "one", "1")
    await file_harness.edit_file("p", "five", "5")
    await apply_undo_plan(file_harness.run, plan_call_undo(file_harness.run, first_edit.call))
    assert (file_harness.root / "p").read_text() == ORIGINAL_TEXT.replace("five", "5")
    assert Run(file_harness.run.id).events[-1].calls == [first_edit.call]
    assert plan_call_undo(file_harness.run, first_edit.call).changes == []
    await apply_undo_plan(file_harness.run, plan_redo(file_harness.run))
    assert (file_harness.root / "p").read_text() == ORIGINAL_TEXT.replace("five", "5").replace("one", "1")
    assert plan_redo(file_harness.run).changes == []


async def test_call_undo_conflicts_with_later_change_to_same_line(file_harness):
    create_files(file_harness.root, {"p": ORIGINAL_TEXT})
    first_edit = await file_harness.edit_file("p", "one", "1")
    await file_harness.edit_file("p", "1", "uno")
    assert plan_call_undo(file_harness.run, first_edit.call).conflicts == ["p"]


async def test_run_undo_raises_on_conflict_unless_conflicts_are_ignored(file_harness):
    create_files(file_harness.root, {"p": ORIGINAL_TEXT})
    await file_harness.edit_file("p", "one", "1")
    await file_harness.call_write_tool("write_file", path="new", content="x")
    create_files(file_harness.root, {"p": ORIGINAL_TEXT.replace("one", "1") + "mine\n"})
    original_tree, plan = snapshot_tree(file_harness.root), plan_run_undo(file_harness.run)
    with pytest.raises(FileConflictError, match="later changes to p"):
        await apply_undo_plan(file_harness.run, plan)
    assert snapshot_tree(file_harness.root) == original_tree
    await apply_undo_plan(file_harness.run, plan.ignore_conflicts())
    assert snapshot_tree(file_harness.root) == {"p": original_tree["p"]}


async def test_file_undo_preserves_manual_edit_between_calls(file_harness):
    create_files(file_harness.root, {"p": ORIGINAL_TEXT})
    await file_harness.edit_file("p", "one", "1")
    create_files(file_harness.root, {"p": "1\ntwo\nmine\nfour\nfive\n"})
    await file_harness.call_read_tool("read_file", path="p")
    await file_harness.edit_file("p", "five", "5")
    assert plan_run_undo(file_harness.run).conflicts == ["p"]
    await apply_undo_plan(file_harness.run, plan_file_undo(file_harness.run, "p"))
    assert (file_harness.root / "p").read_text() == ORIGINAL_TEXT.replace("three", "mine")


async def test_undo_raises_conflict_for_file_modified_after_planning(file_harness):
    await file_harness.call_write_tool("write_file", path="a", content="x")
    plan = plan_run_undo(file_harness.run)
    create_files(file_harness.root, {"a": "mine"})
    with pytest.raises(FileConflictError):
        await apply_undo_plan(file_harness.run, plan)
    assert Run(file_harness.run.id).state.open_undo is None


async def test_file_undo_reverts_move_and_removes_only_unused_directories(file_harness):
    create_files(file_harness.root, {"a": "1"})
    await file_harness.call_write_tool("move_file", source="a", destination="new/deep/b")
    await file_harness.call_write_tool("write_file", path="new/other", content="x")
    await apply_undo_plan(file_harness.run, plan_file_undo(file_harness.run, "new/deep/b"))
    assert set(snapshot_tree(file_harness.root)) == {"a", "new", "new/other"}


async def test_move_undo_conflicts_when_source_path_exists(file_harness):
    create_files(file_harness.root, {"a": "1"})
    await file_harness.call_write_tool("move_file", source="a", destination="b")
    create_files(file_harness.root, {"a": "mine"})
    plan = plan_run_undo(file_harness.run)
    assert (plan.changes, plan.conflicts) == ([], ["a", "b"])


async def test_undo_changes_only_recorded_paths_and_skips_git_directory(file_harness):
    create_files(file_harness.root, {".gitignore": "data/", "lib/.git/config": "old"})
    await file_harness.call_write_tool("write_file", path="data/made", content="x")
    await file_harness.edit_file("lib/.git/config", "old", "new")
    create_files(file_harness.root, {"data/mine": "precious"})
    expected_tree, plan = snapshot_tree(file_harness.root), plan_run_undo(file_harness.run)
    del expected_tree["data/made"]
    await apply_undo_plan(file_harness.run, plan)
    assert (snapshot_tree(file_harness.root), plan.skipped_paths) == (expected_tree, ["lib/.git/config"])


async def test_undo_reverts_approved_write_outside_workspace(file_harness):
    await file_harness.call_write_tool("write_file", path="../beside/x", content="x")
    await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    assert not (file_harness.root.parent / "beside").exists()


async def test_undo_is_rejected_during_turn(file_harness):
    await file_harness.call_write_tool("write_file", path="a", content="x")
    file_harness.run.record_event(TurnStarted(Limits()))
    with pytest.raises(WorkbenchError, match="a turn is in progress"):
        await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    assert (file_harness.root / "a").exists()


async def test_undo_raises_and_changes_nothing_when_log_write_fails(file_harness, monkeypatch):
    def raise_log_write_error(writer, lines):
        raise LogWriteError(OSError("No space left on device"))

    await file_harness.call_write_tool("write_file", path="a", content="x")
    monkeypatch.setattr(LogWriter, "append", raise_log_write_error)
    with pytest.raises(LogWriteError):
        await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    assert (file_harness.root / "a").read_text() == "x"
    assert not isinstance(file_harness.run.events[-1], Undone)


async def test_unlogged_undo_completion_is_recorded_before_next_undo(file_harness, monkeypatch):
    def append_unless_undone(writer, lines, original_append=LogWriter.append):
        if b'"undone"' in lines:
            raise LogWriteError(OSError("No space left on device"))
        original_append(writer, lines)

    await file_harness.call_write_tool("write_file", path="a", content="x")
    with monkeypatch.context() as patch, pytest.raises(LogWriteError):
        patch.setattr(LogWriter, "append", append_unless_undone)
        await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    assert (snapshot_tree(file_harness.root), collect_net_changes(file_harness.run.events)) == ({}, [])


async def test_imported_run_undo_writes_only_unprotected_files_in_chosen_workspace(workspace):
    sibling_directory = workspace.parent / "beside"
    sibling_directory.mkdir()
    (workspace / "out").symlink_to(sibling_directory)
    run = Run.create_empty(workspace, Origin("import"))
    planted_version = store_file_version(b"planted", run.blobs)
    paths = ["fine", f"{sibling_directory}/a", "../beside/b", "out/c", ".mcp.json", ".git/hooks/d"]
    run.record_event(
        CallFinished("call", "ok", "", changes=[Change(path, planted_version, None) for path in paths])
    )
    with pytest.raises(WorkbenchError, match="Choose one"):
        plan_run_undo(run)
    run.record_event(WorkspaceChosen(str(workspace)))
    await apply_undo_plan(run, plan_run_undo(run).ignore_conflicts())
    assert (set(snapshot_tree(workspace)), snapshot_tree(sibling_directory)) == ({"fine", "out"}, {})


async def test_compute_file_versions_returns_contents_at_any_seq(file_harness):
    create_files(file_harness.root, {"a": "1", "read": "r"})
    first_edit = await file_harness.edit_file("a", "1", "2")
    await file_harness.call_write_tool("write_file", path="b", content="3")
    seen_versions = {"read": snapshot_path(file_harness.root / "read", file_harness.blobs)}
    read_event = file_harness.run.record_event(CallFinished("read", "ok", "", seen=seen_versions))

    def get_contents_at_seq(seq):
        return {
            path: version and file_harness.blobs.get_bytes(version.digest)
            for path, version in compute_file_versions(file_harness.run.events, seq).items()
        }

    assert get_contents_at_seq(1) == {"a": b"1", "b": None, "read": b"r"}
    assert get_contents_at_seq(first_edit.seq) == {"a": b"2", "b": None, "read": b"r"}
    assert get_contents_at_seq(read_event.seq) == {"a": b"2", "b": b"3", "read": b"r"}


async def test_undo_restores_directory_replaced_by_self_referencing_symlink(file_harness):
    create_files(file_harness.root, {"d/a": "mine"})
    original_tree = snapshot_tree(file_harness.root)
    await file_harness.call_write_tool("delete_file", path="d", recursive=True)
    file_harness.apply_and_record(
        [Change("d", None, Version(file_harness.blobs.put_bytes(b"d"), 1, 0o777, "link"))]
    )
    await apply_undo_plan(file_harness.run, plan_run_undo(file_harness.run))
    assert snapshot_tree(file_harness.root) == original_tree
