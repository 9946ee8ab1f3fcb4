"""Tests for recovering an undo whose process was killed."""

import subprocess
import sys

import pytest

from tests.support.file_trees import create_files, snapshot_tree
from tests.support.killed_undo import kill_undo
from workbench.agent.recovery import recover_run
from workbench.runs.events import Noted
from workbench.runs.fork import fork_run
from workbench.workspace.change_history import collect_net_changes
from workbench.workspace.undo import apply_undo_plan, plan_redo


def get_last_note_text(run):
    return [event.text for event in run.events if isinstance(event, Noted)][-1]


@pytest.fixture
def tree_snapshots(file_harness):
    """Snapshots of the workspace before and after a call whose undo requires four renames."""
    create_files(file_harness.root, {"a": "old a", "b": "old b", "gone": "old"})
    old_tree = snapshot_tree(file_harness.root)
    new_contents = {"a": b"new a", "b": b"new b", "gone": None, "made/c": b"new"}
    file_harness.apply_and_record(
        [file_harness.build_change(path, data) for path, data in new_contents.items()]
    )
    return old_tree, snapshot_tree(file_harness.root)


@pytest.mark.parametrize("rename_count", [1, 2, 3, 4])
async def test_interrupted_undo_is_completed_and_can_be_redone(file_harness, tree_snapshots, rename_count):
    kill_undo(file_harness.run, rename_count)
    recover_run(file_harness.run)
    assert snapshot_tree(file_harness.root) == tree_snapshots[0]
    assert collect_net_changes(file_harness.run.events) == []
    assert "have now been applied" in get_last_note_text(file_harness.run)
    await apply_undo_plan(file_harness.run, plan_redo(file_harness.run))
    assert snapshot_tree(file_harness.root) == tree_snapshots[1]


def test_undo_killed_before_first_rename_is_not_applied_by_recovery(file_harness, tree_snapshots):
    kill_undo(file_harness.run, 0)
    recover_run(file_harness.run)
    assert snapshot_tree(file_harness.root) == tree_snapshots[1]
    assert "No file" in get_last_note_text(file_harness.run)
    create_files(file_harness.root, {"a": "old a"})
    recover_run(file_harness.run)
    assert (file_harness.root / "b").read_text() == "new b"


def test_recovery_preserves_later_edit_and_logs_incomplete_paths(file_harness, tree_snapshots):
    kill_undo(file_harness.run, 1)
    create_files(file_harness.root, {"b": "mine"})
    recover_run(file_harness.run)
    assert [(file_harness.root / name).read_text() for name in "ab"] == ["old a", "mine"]
    changed_paths = {change.path for change in collect_net_changes(file_harness.run.events)}
    assert changed_paths == {"b", "gone", "made", "made/c"}
    assert "b, gone, made, made/c" in get_last_note_text(file_harness.run)


@pytest.mark.parametrize("rename_count", [1, 2, 3])
def test_recovery_restores_all_hard_links(file_harness, rename_count):
    create_files(file_harness.root, dict.fromkeys("abc", "old"))
    (file_harness.root / "twin").hardlink_to(file_harness.root / "b")
    old_tree = snapshot_tree(file_harness.root)
    file_harness.apply_and_record(
        [file_harness.build_change(name, b"new") for name in ("a", "b", "c", "twin")]
    )
    kill_undo(file_harness.run, rename_count)
    recover_run(file_harness.run)
    assert snapshot_tree(file_harness.root) == old_tree
    assert (file_harness.root / "twin").samefile(file_harness.root / "b")


@pytest.mark.parametrize("rename_count", [1, 2])
async def test_undo_killed_between_hard_link_renames_is_rolled_back(file_harness, rename_count):
    create_files(file_harness.root, {"a": "old"})
    for name in "bc":
        (file_harness.root / name).hardlink_to(file_harness.root / "a")
    await file_harness.edit_file("a", "old", "new")
    new_tree = snapshot_tree(file_harness.root)
    kill_undo(file_harness.run, rename_count)
    recover_run(file_harness.run)
    assert snapshot_tree(file_harness.root) == new_tree and (file_harness.root / "a").stat().st_nlink == 3
    assert "No file" in get_last_note_text(file_harness.run)


async def test_recovery_does_not_relink_path_modified_after_kill(file_harness):
    create_files(file_harness.root, {"a": "old"})
    (file_harness.root / "twin").hardlink_to(file_harness.root / "a")
    await file_harness.edit_file("a", "old", "new")
    kill_undo(file_harness.run, 1)
    create_files(file_harness.root, {"a": "mine"})
    recover_run(file_harness.run)
    assert (file_harness.root / "a").read_text() == "mine"


def test_undo_command_completes_and_reports_interrupted_undo(file_harness, tree_snapshots):
    kill_undo(file_harness.run, 1)
    command = [sys.executable, "-m", "workbench", "undo", file_harness.run.id]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert snapshot_tree(file_harness.root) == tree_snapshots[0]
    assert "restored  a" in result.stdout and "restored  b" in result.stdout
    assert "have now been applied" in result.stderr and "nothing to undo" not in result.stderr


def test_fork_does_not_complete_interrupted_undo_of_original(file_harness, tree_snapshots):
    kill_undo(file_harness.run, 1)
    recover_run(fork_run(file_harness.run, file_harness.run.events[-1].seq))
    assert (file_harness.root / "b").read_text() == "new b"
