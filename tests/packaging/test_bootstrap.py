"""Tests packaging/bootstrap.py against a virtual environment whose executables only echo their arguments."""

import shutil
import subprocess
import sys

import pytest

from tests.support.cli_runner import REPOSITORY_ROOT


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    (root / "packaging").mkdir(parents=True)
    shutil.copy(REPOSITORY_ROOT / "packaging" / "bootstrap.py", root / "packaging")
    (root / "pyproject.toml").write_text("")
    (root / ".venv" / "bin").mkdir(parents=True)
    for name, exit_code in (("python", "${PIP_EXIT:-0}"), ("workbench", "3")):
        program_path = root / ".venv" / "bin" / name
        program_path.write_text(
            f'#!/bin/sh\necho "{name} $* in $PWD"\n[ "$2" = ensurepip ] || exit {exit_code}\n'
        )
        program_path.chmod(0o755)
    return root


def run_bootstrap(checkout, *arguments):
    command = [sys.executable, checkout / "packaging" / "bootstrap.py", *arguments]
    return subprocess.run(command, cwd=checkout.parent, capture_output=True, text=True)


def test_run_forwards_arguments_working_directory_stdout_and_exit_code(checkout):
    result = run_bootstrap(checkout, "run", "list", "word")
    assert (result.returncode, result.stdout) == (3, f"workbench list word in {checkout.parent}\n")


def test_bootstrap_reinstalls_only_for_new_extra_or_changed_pyproject(checkout):
    def does_command_install(command):
        return "pip install" in run_bootstrap(checkout, command).stderr

    commands = ("run", "run", "test", "run")
    assert [does_command_install(command) for command in commands] == [True, False, True, False]
    (checkout / "pyproject.toml").write_text("# changed")
    assert does_command_install("run")


def test_bootstrap_retries_failed_installation(checkout, monkeypatch):
    monkeypatch.setenv("PIP_EXIT", "1")
    for _ in range(2):
        result = run_bootstrap(checkout, "run")
        assert (result.returncode, result.stdout) == (1, "") and "installation failed" in result.stderr
