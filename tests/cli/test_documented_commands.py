"""Tests that run the documented command-line examples verbatim in bash."""

import os
import subprocess
import sys

import pytest

from tests.support.cli_runner import PROCESS_TIMEOUT_SECONDS, REPOSITORY_ROOT
from tests.support.documentation import extract_code_blocks
from tests.support.server import emit_text, emit_tool_call
from tests.support.system_requirements import require_program
from workbench.history.search import list_runs

SHELL_PRELUDE = 'set -eo pipefail; workbench() { "$PYTHON" -P -m workbench "$@"; }\n'


@pytest.fixture
def shell(workspace, server):
    """A function that runs `script` with bash in `workspace` and returns its standard output."""

    def run_script(script):
        environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(REPOSITORY_ROOT)}
        options = {"cwd": workspace, "env": environment, "input": "", "timeout": PROCESS_TIMEOUT_SECONDS}
        result = subprocess.run(
            [require_program("bash"), "-c", SHELL_PRELUDE + script], capture_output=True, text=True, **options
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run_script


def test_readme_commands_edit_file_and_list_run(shell, server, workspace):
    [readme_script] = [
        block for block in extract_code_blocks("../README.md", "sh") if block.startswith("workbench")
    ]
    (workspace / "app.py").write_text("load_config()\n")
    rename_call = emit_tool_call("edit_file", path="app.py", old_text="load_config", new_text="read_config")
    server.queue_responses(emit_tool_call("read_file", path="app.py"), rename_call, emit_text("Renamed."))

    answer, *list_lines = shell(readme_script).splitlines()

    assert (answer, (workspace / "app.py").read_text()) == ("Renamed.", "read_config()\n")
    assert "Rename load_config" in list_lines[-1]


def test_documented_task_pipe_and_resume_commands_succeed(shell, server, workspace):
    require_program("git")
    task_command, piped_command, resume_command = extract_code_blocks("command-line.md", "sh")[0].splitlines()
    changelog_call = emit_tool_call("write_file", path="CHANGELOG.md", content="Renamed.\n")
    server.queue_responses(
        emit_text("Renamed."), emit_text("Looks right."), changelog_call, emit_text("Updated.")
    )

    assert shell(task_command) == "Renamed.\n"
    [first_run] = list_runs()

    shell(f"git init -q; echo old > a; git add a; echo new > a; {piped_command}")
    assert "+new" in server.requests[1].first_text
    assert (workspace / "review.md").read_text() == "Looks right.\n"

    assert shell(resume_command.replace("3fa9", first_run.id[:4])) == "Updated.\n"
    assert "Rename parse_date" in server.requests[-1].first_text
    assert (workspace / "CHANGELOG.md").read_text() == "Renamed.\n"
