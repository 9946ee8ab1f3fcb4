"""Tests for CLI usage errors, startup imports and standard stream handling."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.run_builder import create_long_run_builder
from workbench import __version__


def get_imported_modules(workbench, *arguments, **options):
    import_report = workbench(*arguments, python_flags=["-X", "importtime"], **options).stderr
    return set(re.findall(r"^import time:.*\| +([\w.]+)$", import_report, re.MULTILINE))


def test_version_and_help_print_to_stdout(workbench):
    assert workbench("--version").stdout == f"workbench {__version__}\n"
    help_text = workbench("--help").stdout
    assert all(word in help_text for word in ("--demo", "rerun", "130 interrupted"))


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["lsit"], "no command, folder or file is named 'lsit'"),
        (["--demo", "."], "not allowed with"),
        (["run"], "PROMPT"),
        (["run", " "], "The prompt is empty"),
        (["run", "Hi", "--max-steps", "0"], "not a positive integer"),
        (["run", "Hi", "--max-cost", "nan"], "not a positive dollar amount"),
        (["run", "Hi", "--workspace", "absent"], "not a folder"),
        (["run", "Hi", "--tools", "absent.py"], "not a file"),
        (["export", "abc", "--format", "pdf", "--output", "x"], "invalid choice"),
    ],
)
def test_usage_error_exits_2_and_reports_cause(workbench, home, arguments, expected_error):
    result = workbench(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_error in result.stderr
    assert not home.exists()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_non_utf8_prompt_exits_2_with_encoding_error(workbench, encoding):
    result = workbench("run", "-", input="Hi".encode(encoding))
    assert result.returncode == 2 and "not UTF-8" in result.stderr


def test_corrupt_settings_exit_1_with_file_name_in_error(workbench, home):
    home.mkdir()
    (home / "settings.json").write_text("{")
    result = workbench("run", "Hi")
    assert result.returncode == 1 and "settings.json" in result.stderr


@pytest.mark.parametrize("command", [["--version"], ["list"], ["replay", "abc"], ["undo", "abc"]])
def test_offline_commands_do_not_import_qt_or_sdk(workbench, command):
    create_long_run_builder(1).save_run("abc")
    assert get_imported_modules(workbench, *command) & {"workbench", "anthropic", "PySide6"} == {"workbench"}


def test_gui_startup_defers_slow_imports(workbench):
    headless_environment = dict.fromkeys(("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"), "")
    imported_modules = get_imported_modules(workbench, env=headless_environment)
    assert "workbench.diagnostics.qt_libraries" in imported_modules
    assert not imported_modules & {"asyncio", "msgspec", "keyring", "subprocess", "workbench.cli.dispatch"}


def test_broken_stdout_pipe_exits_0(workbench):
    create_long_run_builder(1).save_run("abc")
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    assert workbench("replay", "abc", stdout=write_fd).returncode == 0
    os.close(write_fd)


def test_unwritable_stdout_exits_1(workbench, tmp_path):
    create_long_run_builder(1).save_run("abc")
    (tmp_path / "out").touch()
    with (tmp_path / "out").open("rb") as read_only_file:
        result = workbench("replay", "abc", stdout=read_only_file)
    assert result.returncode == 1 and "could not be written" in result.stderr


def test_python_m_does_not_import_from_working_directory(workspace):
    (workspace / "msgspec.py").write_text("raise SystemExit('The workspace ran its code.')")
    result = subprocess.run([sys.executable, "-m", "workbench", "list"], cwd=workspace, capture_output=True)
    assert (result.returncode, result.stderr.strip()) == (0, b"There are no runs yet.")
