"""Tests for sandbox isolation of the network, files and environment, and for git and toolchain access."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.conftest import ShellHarness
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.system_requirements import require_program

pytestmark = pytest.mark.usefixtures("sandboxed_shell")


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(
        [require_program("git"), *identity, *arguments], cwd=directory, check=True, capture_output=True
    )


def create_repository(directory):
    run_git(directory, "init")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "Start")


def prepend_to_path(monkeypatch, *directories):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, directories), os.environ["PATH"]]))


async def test_sandbox_blocks_host_loopback_connection(sandboxed_shell, unsandboxed_shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not (await unsandboxed_shell(command)).failed
        assert "refused" in (await sandboxed_shell(command)).text


@pytest.mark.parametrize("socket_directory", [".", ".."])
async def test_sandbox_blocks_unix_socket_in_or_beside_workspace(
    sandboxed_shell, unsandboxed_shell, workspace, socket_directory, monkeypatch
):
    prepend_to_path(monkeypatch, Path(sys.executable).parent)
    monkeypatch.chdir(workspace)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{socket_directory}/s")
        server.listen()
        command = (
            f"python -c \"import socket; socket.socket(socket.AF_UNIX).connect('{socket_directory}/s')\""
        )
        assert not (await unsandboxed_shell(command)).failed
        assert "Traceback" in (await sandboxed_shell(command)).text


async def test_sandbox_hides_home_sibling_and_data_directories(user_home, home):
    create_files(user_home, {"diary": "private", "project/a": "", "other/b": "private"})
    create_files(home, {"settings.json": "private"})
    text = await ShellHarness(user_home / "project").get_output(
        f"ls -A ~ /run; grep -rl private {user_home.parent} || echo none"
    )
    assert text.split() == ["/run:", f"{user_home}:", "project", "none"]


async def test_writes_outside_workspace_are_discarded(sandboxed_shell, workspace, user_home):
    await sandboxed_shell.get_output("touch ~/a ../b /tmp/c && test -e ~/a")
    assert not (user_home / "a").exists()
    assert not (workspace.parent / "b").exists()


async def test_sandbox_hides_secret_and_denied_files_and_their_links(sandboxed_shell, workspace):
    paths = (".env", "keys/id_rsa", ".aws/config", "hr/pay", "denied.txt")
    create_files(workspace, dict.fromkeys(paths, "private") | {".env.example": "public"})
    (workspace / "hard").hardlink_to(workspace / ".env")
    (workspace / "soft").symlink_to(".env")
    command = "grep -Rs -e private -e public . || true"
    text = await sandboxed_shell.get_output(command, can_read=lambda path: path not in ("hr", "denied.txt"))
    assert text == "./.env.example:public"


async def test_sandbox_hides_secret_file_added_between_commands(sandboxed_shell, workspace, monkeypatch):
    monkeypatch.setattr("workbench.sandbox.workspace_scan.MIN_CACHEABLE_AGE_NS", 0)
    create_files(workspace, {"app/a": ""})
    assert await sandboxed_shell.get_output("ls -A app") == "a"
    create_files(workspace, {"app/.env": "private", "app/b": ""})
    assert await sandboxed_shell.get_output("ls -A app") == "a\nb"


async def test_sandbox_hides_data_directory_inside_workspace(sandboxed_shell, workspace, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(workspace / "data"))
    create_files(workspace, {"data/settings.json": "private", "a": ""})
    assert await sandboxed_shell.get_output("ls") == "a"


async def test_sandbox_removes_secret_environment_variables(sandboxed_shell, monkeypatch):
    variables = {"GH_TOKEN": "a", "DB": "pg://me:b@db", "AWS_ACCESS_KEY_ID": "c", "PLAIN": "d"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert await sandboxed_shell.get_output("echo $GH_TOKEN $DB $AWS_ACCESS_KEY_ID $PLAIN") == "d"


async def test_git_repository_is_read_only(sandboxed_shell, workspace):
    create_files(workspace, {"a": "1\n", "nested/b": "1\n"})
    create_repository(workspace / "nested")
    create_repository(workspace)
    create_files(workspace, {"a": "2\n"})
    original_tree = snapshot_tree(workspace)
    output = await sandboxed_shell.get_output("git status --short; git log --format=%s; git diff --name-only")
    assert output == " M a\nStart\na"
    for command in ("git add a", "touch nested/.git/x"):
        assert "Read-only file system" in (await sandboxed_shell(command)).text
    assert snapshot_tree(workspace) == original_tree


async def test_git_output_omits_committed_secrets(sandboxed_shell, workspace):
    secret_paths = (".env", "old.pem", "deploy/.aws/config", "My [keys]/.ENV")
    create_files(workspace, dict.fromkeys(secret_paths, "hunter2\n") | {".env.example": "sample\n"})
    create_repository(workspace)
    (workspace / "old.pem").unlink()
    output = await sandboxed_shell.get_output("git diff; git log -p; git grep hunter HEAD")
    assert "+sample" in output and "hunter2" not in output


async def test_git_reads_worktree_repository_but_not_target_of_copied_gitfile(workspace, tmp_path):
    create_files(tmp_path, {"main/a": ""})
    create_repository(tmp_path / "main")
    run_git(tmp_path / "main", "worktree", "add", "../linked")
    assert (
        await ShellHarness(tmp_path / "linked").get_output("git status --short; git log --format=%s")
        == "Start"
    )
    shutil.copy(tmp_path / "linked" / ".git", workspace)
    assert (await ShellHarness(workspace)("ls ../main/.git")).failed
    assert "give outside_sandbox" in (await ShellHarness(workspace)("git status")).text


async def test_git_reads_submodule_repository_without_exposing_superproject(tmp_path):
    create_files(tmp_path, {"library/a": "1\n", "app/b": ""})
    create_repository(tmp_path / "library")
    create_repository(tmp_path / "app")
    run_git(tmp_path / "app", "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    create_files(tmp_path, {"app/library/a": "2\n"})
    command = "git status --short; git log --format=%s; git diff --name-only; ls ../.git"
    assert await ShellHarness(tmp_path / "app/library").get_output(command) == " M a\nStart\na\nmodules"


@pytest.mark.parametrize("checkout", ["main", "linked"])
async def test_git_in_repository_subdirectory_suggests_outside_sandbox(tmp_path, checkout):
    create_files(tmp_path, {"main/app/check": "git describe", "main/payroll/a": "private"})
    create_repository(tmp_path / "main")
    run_git(tmp_path / "main", "worktree", "add", "../linked")
    shell = ShellHarness(tmp_path / checkout / "app")
    for command in ("git show HEAD:payroll/a", "git log 2>/dev/null | head", "sh check"):
        text = (await shell(command)).text
        assert "give outside_sandbox" in text and "private" not in text
    assert await shell.get_output("grep -r --exclude-dir=.git describe") == "check:git describe"
    assert (
        await ShellHarness(tmp_path / checkout / "app", "For git.").get_output("git log --format=%s")
        == "Start"
    )


async def test_home_toolchains_run_with_credentials_hidden(sandboxed_shell, user_home, monkeypatch):
    node_prefix, pipx_venv = ".nvm/versions/node/v22", ".local/share/pipx/venvs/tool"
    scripts = {
        ".pyenv/shims/snake": "exec ~/.pyenv/versions/3/bin/snake",
        ".pyenv/versions/3/bin/snake": "echo pyenv",
        ".cargo/bin/crab": "cat ~/.rustup/toolchains/stable/name",
        f"{node_prefix}/lib/node_modules/pack/bin/cli.js": f"cat ~/{node_prefix}/lib/node_modules/pack/name",
        f"{pipx_venv}/bin/tool": f"cat ~/{pipx_venv}/lib/name",
        "bin/own": "echo own",
    }
    create_files(user_home, {path: f"#!/bin/sh\n{command}\n" for path, command in scripts.items()})
    data_files = {
        ".rustup/toolchains/stable/name": "cargo\n",
        f"{node_prefix}/lib/node_modules/pack/name": "nvm\n",
    }
    create_files(user_home, data_files | {f"{pipx_venv}/lib/name": "pipx\n"})
    private_paths = (
        ".cargo/credentials.toml",
        f"{node_prefix}/etc/npmrc",
        ".local/share/keyrings/login",
        "bin/.env",
        "lib/a",
    )
    create_files(user_home, dict.fromkeys(private_paths, "private"))
    for link, target in {
        f"{node_prefix}/bin/pack": "../lib/node_modules/pack/bin/cli.js",
        ".local/bin/tool": user_home / pipx_venv / "bin/tool",
    }.items():
        (user_home / link).parent.mkdir()
        (user_home / link).symlink_to(target)
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    directories = (".pyenv/shims", ".cargo/bin", f"{node_prefix}/bin", ".local/bin", "bin", "")
    prepend_to_path(monkeypatch, *(user_home / directory for directory in directories))

    output = await sandboxed_shell.get_output("snake; crab; pack; tool; own")
    assert output.split() == ["pyenv", "cargo", "nvm", "pipx", "own"]
    assert await sandboxed_shell.get_output("grep -rls private ~ || echo none") == "none"
    assert "Read-only" in (await sandboxed_shell("touch ~/.cargo/bin/new")).text


@pytest.mark.parametrize("options", [[], ["--copies"]])
async def test_virtualenv_resolves_base_interpreter(sandboxed_shell, workspace, options, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", *options, workspace / ".venv"], check=True)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    text = await sandboxed_shell.get_output(
        ".venv/bin/python -c 'import ssl, sys; print(sys.prefix, sys.version)'"
    )
    assert text == f"{workspace / '.venv'} {sys.version}"


async def test_workspace_virtualenv_cannot_expose_other_directories(
    sandboxed_shell, workspace, user_home, monkeypatch
):
    create_files(user_home, {"work/bin/run": "#!/bin/sh\n", "work/lib/a": "private"})
    create_files(workspace, {".venv/pyvenv.cfg": f"home = {user_home}/work/bin\n", ".venv/bin/activate": ""})
    (workspace / ".venv/bin/python").symlink_to(user_home / "work/bin/run")
    (workspace / ".venv/lib").symlink_to(user_home / "work/lib")
    prepend_to_path(monkeypatch, workspace / ".venv/bin")
    assert await sandboxed_shell.get_output("ls -A ~") == "(no output)"


async def test_pytest_run_produces_no_changes(sandboxed_shell, workspace, monkeypatch):
    prepend_to_path(monkeypatch, Path(sys.executable).parent)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    create_files(workspace, {"test_a.py": "def test_a(tmp_path):\n    (tmp_path / 'a').touch()\n"})
    assert "1 passed" in await sandboxed_shell.get_output(
        "python -m pytest && test -d .pytest_cache -a -d __pycache__"
    )


async def test_npm_test_runs_in_sandbox(sandboxed_shell, workspace):
    require_program("npm")
    create_files(workspace, {"package.json": json.dumps({"scripts": {"test": "node -p 6*7"}})})
    assert "42" in await sandboxed_shell.get_output("npm test --no-update-notifier")


async def test_overlay_mount_failure_requests_approval_without_running_command(sandboxed_shell, workspace):
    """Deleting .git between the workspace scan and the mount makes the mount fail."""
    create_files(workspace, {".git/config": ""})

    def remove_repository(path):
        if path == ".git/config":
            shutil.rmtree(workspace / ".git")
        return True

    proposal = await sandboxed_shell("touch made", can_read=remove_repository)
    assert proposal.effect == "command"
    assert "bwrap" in proposal.fields["No sandbox"]
    assert snapshot_tree(workspace) == {}
