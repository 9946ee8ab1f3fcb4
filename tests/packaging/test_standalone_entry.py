"""Tests packaging/entry.py in a simulated PyInstaller bundle."""

import shlex
import sys
from functools import partial

from tests.support.cli_runner import REPOSITORY_ROOT, CliRunner
from workbench import __version__
from workbench.security.isolated_call import run_in_subprocess

ENTRY_PATH = str(REPOSITORY_ROOT / "packaging/entry.py")
FROZEN_APP_SCRIPT = (
    f"import runpy, sys; sys._MEIPASS = '/bundle'; runpy.run_path({ENTRY_PATH!r}, run_name='__main__')"
)


def test_standalone_entry_runs_cli_and_isolated_worker(tmp_path, monkeypatch):
    executable_path = tmp_path / "app"
    executable_path.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", FROZEN_APP_SCRIPT])} "$@"\n'
    )
    executable_path.chmod(0o755)
    assert CliRunner(tmp_path, executable_path)("--version").stdout == f"workbench {__version__}\n"
    monkeypatch.setattr(sys, "executable", str(executable_path))
    assert run_in_subprocess(partial(pow, 2, 10), 60) == 1024
