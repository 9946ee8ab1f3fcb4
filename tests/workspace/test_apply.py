"""Tests for applying file changes atomically and computing net changes."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.support.file_trees import create_files, snapshot_tree
from workbench.common.errors import WorkbenchError
from workbench.runs.file_versions import store_file_version
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.types import Change
from workbench.security.masking import mask_text, register_secret
from workbench.workspace.apply import FileConflictError
from workbench.workspace.temp_files import remove_stale_temp_files


def test_apply_creates_and_reports_missing_directories(file_harness):
    applied_changes = file_harness.apply_changes(file_harness.build_change("a/b/c.txt", b"hi"))
    assert [(change.path, change.after.kind) for change in applied_changes] == [
        ("a", "folder"),
        ("a/b", "folder"),
        ("a/b/c.txt", "file"),
    ]
    assert (file_harness.root / "a/b/c.txt").read_bytes() == b"hi"


def test_conflict_raises_and_applies_no_changes(file_harness):
    create_files(file_harness.root, {"a": "1", "b": "1"})
    changes = [file_harness.build_change(name, b"2") for name in "abc"]
    create_files(file_harness.root, {"b": "mine", "c": "mine"})
    original_tree = snapshot_tree(file_harness.root)
    with pytest.raises(FileConflictError) as exception_info:
        file_harness.apply_changes(*changes)
    assert exception_info.value.paths == ["b", "c"]
    assert snapshot_tree(file_harness.root) == original_tree


def test_file_modified_during_temp_writes_raises_conflict_and_is_preserved(file_harness, monkeypatch):
    create_files(file_harness.root, {"a": "1"})
    change = file_harness.build_change("a", b"2")
    monkeypatch.setattr(os, "fsync", lambda descriptor: create_files(file_harness.root, {"a": "mine"}))
    with pytest.raises(FileConflictError):
        file_harness.apply_changes(change)
    assert (file_harness.root / "a").read_text() == "mine"


@pytest.mark.parametrize("target", ["beside", "nowhere"])
def test_symlink_created_in_path_after_preview_raises_conflict(file_harness, target):
    change = file_harness.build_change("out/x", b"hi")
    (file_harness.root.parent / "beside").mkdir()
    (file_harness.root / "out").symlink_to(f"../{target}")
    with pytest.raises(FileConflictError):
        file_harness.apply_changes(change)
    assert not (file_harness.root.parent / target / "x").exists()


def test_write_through_symlink_created_in_same_batch_raises_conflict(file_harness):
    link_change = Change("out", None, replace(store_file_version(b"..", file_harness.blobs), kind="link"))
    with pytest.raises(FileConflictError):
        file_harness.apply_changes(link_change, file_harness.build_change("out/x", b"hi"))
    assert snapshot_tree(file_harness.root) == {}


def test_relative_path_outside_workspace_raises_conflict(file_harness):
    with pytest.raises(FileConflictError):
        file_harness.apply_changes(file_harness.build_change("../x", b"hi"))


@pytest.mark.parametrize("function_name", ["fsync", "replace", "mkdir", "rmdir"])
@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS])
def test_os_error_at_any_call_raises_and_rolls_back_all_changes(
    file_harness, monkeypatch, function_name, error_number
):
    create_files(file_harness.root, {"a": "1", "b": "2", "old/c": "3"})
    new_contents = {"a": b"x", "b": b"y", "old/c": None, "old": None, "new/deep/d": b"z"}
    changes = [file_harness.build_change(path, data) for path, data in new_contents.items()]
    file_harness.blobs.put_bytes(b"")
    remove_stale_temp_files()
    original_tree, original_function = snapshot_tree(file_harness.root), getattr(os, function_name)
    for failure_index in itertools.count():
        call_counter = itertools.count()

        def inject_failure(*arguments, call_counter=call_counter, failure_index=failure_index):
            is_eligible = function_name == "fsync" or str(file_harness.root) in str(arguments[0])
            if is_eligible and next(call_counter) == failure_index:
                raise OSError(error_number, os.strerror(error_number))
            return original_function(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, function_name, inject_failure)
            try:
                file_harness.apply_changes(*changes)
                break
            except WorkbenchError as error:
                assert os.strerror(error_number) in str(error)
        assert snapshot_tree(file_harness.root) == original_tree
    assert failure_index > 0
    assert set(snapshot_tree(file_harness.root)) == {"a", "b", "new", "new/deep", "new/deep/d"}


def test_killed_write_preserves_old_file_and_stale_temp_files_are_removed(file_harness):
    create_files(file_harness.root, {"a": "old"})
    script = """
import os, sys
from pathlib import Path
from tests.support.file_harness import FileToolHarness
harness = FileToolHarness(Path(sys.argv[1]))
change = harness.build_change("a", b"new")
os.replace = lambda *paths: os._exit(9)
harness.apply_changes(change)
"""
    assert subprocess.run([sys.executable, "-c", script, file_harness.root]).returncode == 9
    assert len(snapshot_tree(file_harness.root)) > 1
    remove_stale_temp_files()
    assert {name: content for name, (_, content) in snapshot_tree(file_harness.root).items()} == {"a": b"old"}


def test_all_new_files_are_fsynced_before_first_replace(file_harness, monkeypatch):
    names = "abcde"
    create_files(file_harness.root, dict.fromkeys(names, "old"))
    (file_harness.root / "a").chmod(0o444)
    changes = [file_harness.build_change(name, b"longer") for name in names]
    synced_by_inode = {}

    def record_fsync(descriptor):
        if all((file_harness.root / name).read_text() == "old" for name in names):
            file_stat = os.fstat(descriptor)
            synced_by_inode[file_stat.st_ino] = file_stat.st_size, file_stat.st_mode

    monkeypatch.setattr(os, "fsync", record_fsync)
    file_harness.apply_changes(*changes)
    file_stats = [(file_harness.root / name).stat() for name in names]
    assert synced_by_inode == {file_stat.st_ino: (6, file_stat.st_mode) for file_stat in file_stats}


def test_deleted_workspace_raises_and_is_not_recreated(file_harness):
    change = file_harness.build_change("a", b"1")
    shutil.rmtree(file_harness.root)
    with pytest.raises(WorkbenchError, match="was not found"):
        file_harness.apply_changes(change)
    assert not file_harness.root.exists()


def test_mode_changed_after_preview_is_preserved(file_harness):
    create_files(file_harness.root, {"a": "1"})
    change = file_harness.build_change("a", b"2")
    (file_harness.root / "a").chmod(0o750)
    file_harness.apply_changes(change)
    assert snapshot_tree(file_harness.root) == {"a": ("-rwxr-x---", b"2")}


async def test_edit_updates_hard_links_only_at_writable_paths(file_harness):
    create_files(file_harness.root, {"a": "1", ".git/x": ""})
    link_paths = [
        file_harness.root / "twin",
        file_harness.root / ".git/hook",
        file_harness.root.parent / "cache",
    ]
    for path in link_paths:
        path.hardlink_to(file_harness.root / "a")
    await file_harness.edit_file("a", "1", "2")
    assert [path.read_text() for path in link_paths] == ["2", "1", "1"]
    assert link_paths[0].samefile(file_harness.root / "a")


def test_non_empty_directory_is_not_deleted(file_harness):
    create_files(file_harness.root, {"d/a": "1", "d/mine": "2"})
    applied_changes = file_harness.apply_changes(
        file_harness.build_change("d/a", None), file_harness.build_change("d", None)
    )
    assert [change.path for change in applied_changes] == ["d/a"]
    assert set(snapshot_tree(file_harness.root)) == {"d", "d/mine"}


def test_apply_rejects_mask_placeholder_replacing_secret(file_harness):
    key = "dummy-key-for-the-apply-test"
    register_secret(key)
    create_files(file_harness.root, {"config": key})
    with pytest.raises(WorkbenchError, match="placeholder"):
        file_harness.apply_changes(file_harness.build_change("config", mask_text(key).encode()))
    assert (file_harness.root / "config").read_text() == key


def test_net_changes_merge_consecutive_moves(file_harness):
    version = store_file_version(b"1", file_harness.blobs)

    def build_move(source, destination):
        return [Change(source, version, None), Change(destination, None, version, moved_from=source)]

    assert compute_net_changes(build_move("a", "b") + build_move("b", "c")) == build_move("a", "c")
    assert compute_net_changes(build_move("a", "b") + build_move("b", "a")) == []
