"""Tests for workspace path resolution and the outside, secret and protected cautions."""

from pathlib import Path

import pytest

from tests.support.file_trees import create_files
from workbench.common.errors import WorkbenchError
from workbench.security.secret_files import is_secret_path
from workbench.workspace.paths import Workspace, should_confirm_workspace


def get_cautions(root, path, is_write=False):
    workspace = Workspace(root)
    return workspace.get_cautions(workspace.resolve_path(path), is_write=is_write, requested_path=path)


def test_equivalent_paths_resolve_to_same_relative_path(workspace):
    (workspace / "src").mkdir()
    (workspace / "alias").symlink_to("src")
    equivalent_paths = ["src/a.py", "./src//a.py", "src/../src/a.py", "alias/a.py", f"{workspace}/src/a.py"]
    assert {Workspace(workspace).resolve_path(path) for path in equivalent_paths} == {"src/a.py"}


def test_resolve_path_uses_on_disk_case_on_case_insensitive_filesystem(workspace, monkeypatch):
    create_files(workspace, {"Src/Café.txt": ""})
    monkeypatch.setattr(Path, "samefile", lambda a, b: str(a).casefold() == str(b).casefold())
    resolve_path = Workspace(workspace).resolve_path
    assert (
        resolve_path("src/CAFE\u0301.TXT")
        == resolve_path(f"{str(workspace).upper()}/SRC/café.txt")
        == "Src/Café.txt"
    )
    assert resolve_path("src/New.txt") == "Src/New.txt"


@pytest.mark.parametrize("path", ["../beside/x", "out/x", "dangling", "out/../project2/x"])
def test_path_escaping_workspace_has_outside_caution(workspace, path):
    (workspace.parent / "beside").mkdir()
    (workspace / "out").symlink_to("../beside")
    (workspace / "dangling").symlink_to("../nowhere/x")
    assert get_cautions(workspace, path, is_write=True) == ["outside"]
    assert Path(Workspace(workspace).resolve_path(path)).is_absolute()


@pytest.mark.parametrize(
    "path", [".env", "api/.ENV.local", "prod.env", "id_ed25519", "tls/a.pem", ".ssh/config"]
)
def test_is_secret_path_is_true_for_secret_names(path):
    assert is_secret_path(path)


@pytest.mark.parametrize(
    "path", [".env.example", "id_rsa.pub", "environment.py", ".env/lib/site.py", "keys.py"]
)
def test_is_secret_path_is_false_for_non_secret_names(path):
    assert not is_secret_path(path)


def test_links_to_secret_files_have_secret_caution(workspace):
    create_files(workspace, {"api/.env": "TOKEN=1", "prod.txt": "TOKEN=2", "plain.txt": ""})
    (workspace / "soft.txt").symlink_to("api/.env")
    (workspace / "hard.txt").hardlink_to(workspace / "api/.env")
    (workspace / ".env").symlink_to("prod.txt")
    (workspace / "twin.txt").hardlink_to(workspace / "plain.txt")
    assert [get_cautions(workspace, path) for path in ("soft.txt", "hard.txt", ".env")] == [["secret"]] * 3
    assert get_cautions(workspace, "twin.txt") == []


@pytest.mark.parametrize(
    "path",
    [
        ".git/config",
        "lib/.GIT/hooks/x",
        ".git./x",
        "sub/.git",
        ".mcp.json",
        ".vscode/tasks.json",
        ".claude/a",
    ],
)
def test_code_executing_config_files_have_protected_caution_only_on_write(workspace, path):
    assert get_cautions(workspace, path, is_write=True) == ["protected"]
    assert get_cautions(workspace, path) == []


def test_app_directory_is_protected_except_nested_workspace(home):
    assert get_cautions(home.parent, "home/settings.json", is_write=True) == ["secret", "protected"]
    assert get_cautions(home / "scratch" / "demo", "notes.md", is_write=True) == []


def test_resolve_path_rejects_null_byte(workspace):
    with pytest.raises(WorkbenchError, match="not a valid path"):
        Workspace(workspace).resolve_path("a\0b")


def test_home_and_root_workspaces_require_confirmation(workspace):
    assert should_confirm_workspace(Path.home())
    assert should_confirm_workspace(Path(workspace.anchor))
    assert not should_confirm_workspace(workspace)
