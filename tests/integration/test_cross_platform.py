"""Tests Windows and macOS behaviour by simulating it on any platform."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.file_trees import create_files, snapshot_tree
from workbench.common import files
from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import store_file_version
from workbench.runs.types import Change
from workbench.settings import keys
from workbench.settings.store import load_settings, save_settings
from workbench.tools import run_command
from workbench.workspace.apply import FileConflictError, apply_changes
from workbench.workspace.paths import Workspace, get_windows_path_error


def apply_new_files(workspace, *paths):
    blobs = BlobStore("run")
    changes = [Change(path, None, store_file_version(b"new", blobs)) for path in paths]
    return apply_changes(Workspace(workspace), changes, blobs)


def test_file_replacement_retries_after_transient_permission_error(workspace, monkeypatch):
    denied_targets = set()

    def replace_after_one_denial(source, target, original_replace=Path.replace):
        if target not in denied_targets:
            denied_targets.add(target)
            raise PermissionError(13, "Access is denied")
        return original_replace(source, target)

    monkeypatch.setattr(files, "RENAME_RETRY_DELAYS_SECONDS", (0,))
    monkeypatch.setattr(Path, "replace", replace_after_one_denial)
    save_settings(theme="dark")
    apply_new_files(workspace, "a.txt")
    assert (load_settings().theme, (workspace / "a.txt").read_text()) == ("dark", "new")


def test_new_paths_differing_only_in_case_raise_conflict(workspace, monkeypatch):
    for method_name in ("lstat", "unlink"):
        original_method = getattr(Path, method_name)
        monkeypatch.setattr(
            Path,
            method_name,
            lambda path, original_method=original_method: original_method(path.with_name(path.name.lower())),
        )
    monkeypatch.setattr(
        Path, "replace", lambda source, target: source.rename(target.with_name(target.name.lower()))
    )
    with pytest.raises(FileConflictError):
        apply_new_files(workspace, "a.txt", "A.txt")
    assert not snapshot_tree(workspace)


def test_non_utf8_file_name_raises_error_before_writing(workspace):
    with pytest.raises(WorkbenchError, match="not UTF-8"):
        apply_new_files(workspace, "a.txt", "caf\udce9")
    assert not snapshot_tree(workspace)


@pytest.mark.parametrize(
    "path",
    [
        r"\\host\share\a",
        "//host/share/a",
        r"\\.\pipe\a",
        r"\??\UNC\host\a",
        "NUL",
        "a/com1.txt",
        "a.txt:stream",
    ],
)
def test_windows_path_check_rejects_unc_device_and_stream_paths(path):
    assert get_windows_path_error(path, r"C:\project")


@pytest.mark.parametrize("root", [r"C:\project", r"\\Host\Share\project"])
def test_windows_path_check_accepts_regular_paths(root):
    for path in ("a.txt", "console.py", "../b", r"D:\c", f"{root.lower()}\\d"):
        assert not get_windows_path_error(path, root)


async def test_secret_over_windows_limit_is_stored_in_memory_and_limit_is_reported(
    system_keyring, monkeypatch
):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        assert (await keys.save_secret("token", "x" * 1281)).source == "memory"
    assert "at most 1,280 characters" in keys.get_keyring_error()


def test_find_bash_ignores_working_directory_on_windows(workspace, tmp_path, monkeypatch):
    for directory in (workspace, tmp_path / "Git"):
        create_files(directory, {"cmd/git.exe": "#!", "bin/bash.exe": "#!"})
    monkeypatch.chdir(workspace / "cmd")
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(tmp_path / "Git" / "cmd")]))
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        assert run_command.find_bash() == str(tmp_path / "Git" / "bin" / "bash.exe")
