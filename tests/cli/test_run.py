"""Tests for `workbench run`: output streams, approval modes, limits, resuming and signals."""

import json
import os
import shlex
import signal

import pytest

from tests.support.cli_runner import REPOSITORY_ROOT
from tests.support.run_builder import create_long_run_builder
from tests.support.server import StreamGate, build_http_error, emit_text, emit_thinking, emit_tool_call
from workbench.history.search import find_run, list_runs
from workbench.runs.run import Run

WRITE_CALL = emit_tool_call("write_file", path="new.txt", content="hello\n")


PRINTING_TOOL_SOURCE = """
import os
from workbench import tool

@tool
def build_project():
    print("from Python")
    os.system("echo from a child")
"""


def load_single_run():
    (summary,) = list_runs()
    return Run(summary.id)


def test_run_prints_answer_to_stdout_and_progress_to_stderr(workbench, server, workspace):
    (workspace / "a.txt").write_text(f"the key is {server.key}")
    server.queue_responses(
        build_http_error(529, retry_after=0),
        emit_thinking("Hm.") + emit_text("Looking.") + emit_tool_call("read_file", path="a.txt") + WRITE_CALL,
        emit_text("Done \x1b]0;title\x07 é\r\n\u200fשלום"),
    )
    result = workbench("run", "-", input="\ufeffRead it\r\nnow\r\n".encode(), env={"LC_ALL": "C"})

    assert (result.returncode, result.stdout) == (0, "Done ⟨U+001B⟩]0;title⟨U+0007⟩ é\n\u200fשלום\n")
    for expected_text in (
        "Trying again",
        "Looking.",
        "✓ Read a.txt",
        "no interactive terminal",
        load_single_run().id,
    ):
        assert expected_text in result.stderr
    assert "Done" not in result.stderr and "\x1b" not in result.stderr
    assert "Read it\nnow" in server.requests[0].first_text
    assert not (workspace / "new.txt").exists()
    assert server.key.encode() not in server.requests[-1].raw_body + load_single_run().path.read_bytes()


@pytest.mark.parametrize(
    ("approval_mode", "expected_files"),
    [("none", []), ("edits", ["new.txt"]), ("all", ["new.txt", "out.txt"])],
)
def test_approve_option_selects_automatically_applied_changes(
    workbench, server, tmp_path, approval_mode, expected_files
):
    server.queue_responses(
        WRITE_CALL, emit_tool_call("write_file", path="../out.txt", content="outside"), emit_text("Done.")
    )
    assert workbench("run", "Write", "--approve", approval_mode).returncode == 0
    assert sorted(path.name for path in tmp_path.rglob("*.txt")) == expected_files


def test_limit_exits_3_and_resume_retains_workspace_and_model(workbench, server, workspace, tmp_path):
    server.queue_responses(
        emit_thinking("First.") + emit_tool_call("list_files"), WRITE_CALL, emit_text("Done.")
    )
    paused_result = workbench(
        "run", "Go", "--max-steps", 1, "--max-cost", 2, "--model", "claude-opus-5-6", "--json"
    )
    run = load_single_run()
    assert (paused_result.returncode, paused_result.stdout) == (3, run.path.read_text())
    assert "limit of 1 step" in paused_result.stderr and f"--resume {run.id}" in paused_result.stderr
    assert (run.metrics.limits.cost, run.metrics.limits.tokens) == (2, None)

    resumed_result = workbench(
        "run", "Go on", "--resume", run.id[:4], "--approve", "edits", "--json", cwd=tmp_path
    )
    assert (resumed_result.returncode, paused_result.stdout + resumed_result.stdout) == (
        0,
        run.path.read_text(),
    )
    assert json.loads(resumed_result.stdout.splitlines()[-1])["type"] == "turn_ended"
    assert server.requests[-1].body["model"] == "claude-opus-5-6"
    assert (workspace / "new.txt").read_text() == "hello\n"


def test_tool_and_subprocess_output_is_redirected_to_stderr(workbench, server, workspace):
    (workspace / "tools.py").write_text(PRINTING_TOOL_SOURCE)
    server.queue_responses(emit_tool_call("build_project"), emit_text("Built."))
    result = workbench("run", "Go", "--tools", "tools.py", "--approve", "all")
    assert result.stdout == "Built.\n" and "from Python\nfrom a child\n" in result.stderr


def test_suggested_resume_command_retains_tools_and_approval_mode(workbench, server, workspace):
    (workspace / "my tools.py").write_text(PRINTING_TOOL_SOURCE)
    server.queue_responses(emit_tool_call("list_files"), WRITE_CALL, emit_text("Done."))
    paused_result = workbench("run", "Go", "--tools", "my tools.py", "--approve", "edits", "--max-steps", 1)
    resume_arguments = shlex.split(paused_result.stderr.partition("To continue it: workbench")[2])
    assert workbench(*resume_arguments).stdout == "Done.\n"
    assert "build_project" in server.requests[-1].tool_names and (workspace / "new.txt").exists()


def test_resuming_imported_run_exits_2_unless_workspace_option_is_set(workbench, server, workspace):
    imported_run = find_run(str(create_long_run_builder(0).save_run().path.rename(workspace / "other.jsonl")))
    result = workbench("run", "Go on", "--resume", imported_run.id)
    assert result.returncode == 2 and "--workspace" in result.stderr
    server.queue_responses(emit_text("Here."))
    assert workbench("run", "Go on", "--resume", imported_run.id, "--workspace", ".").stdout == "Here.\n"
    assert load_single_run().state.workspace == str(workspace)


def test_rejected_key_exits_1_without_retry(workbench, server):
    server.allow_rejection("invalid bearer token")
    result = workbench("run", "Hi", env={"ANTHROPIC_API_KEY": "another"})
    assert (result.returncode, result.stdout, len(server.requests)) == (1, "", 1)
    assert "key" in result.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_run_and_exits_130(workbench, server, signal_number):
    server.queue_responses(emit_text("Half", gate := StreamGate()))
    process = workbench.start_process("run", "Hi")
    gate.wait_until_reached_sync()
    process.send_signal(signal_number)
    result = workbench.wait_for_exit(process)
    assert (result.returncode, result.stdout, load_single_run().metrics.status) == (130, "", "stopped")


def test_sigint_during_startup_exits_130_without_output(workbench, tmp_path):
    (tmp_path / "argparse.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    result = workbench(
        "run", "Hi", env={"PYTHONPATH": os.pathsep.join([str(tmp_path), str(REPOSITORY_ROOT)])}
    )
    assert (result.returncode, result.stderr) == (130, "")


def test_closed_stdout_stops_json_run_and_exits_130(workbench, server, workspace):
    server.queue_responses(emit_text("Writing", gate := StreamGate()) + WRITE_CALL)
    process = workbench.start_process("run", "Hi", "--json", "--approve", "all")
    gate.wait_until_reached_sync()
    process.stdout.close()
    gate.release_stream()
    assert (process.wait(60), load_single_run().metrics.status) == (130, "stopped")
    assert not (workspace / "new.txt").exists()


def test_home_directory_workspace_requires_interactive_confirmation(workbench, server, workspace):
    environment = {"HOME": str(workspace)}
    result = workbench("run", "Hi", "--approve", "all", env=environment)
    assert result.returncode == 2 and "all your files" in result.stderr

    server.queue_responses(emit_text("Hello."))
    for input_text, exit_code in (("\n", 130), ("y\n", 0)):
        terminal = workbench.start_in_terminal("run", "Hi", env=environment)
        terminal.read_until("[y/N]")
        terminal.type_text(input_text)
        assert terminal.wait_for_exit().returncode == exit_code
    assert len(server.requests) == 1


def test_leave_out_option_excludes_rejected_item(workbench, server, workspace):
    (workspace / "a.txt").write_text("poison")
    server.queue_responses(
        emit_tool_call("read_file", path="a.txt"),
        build_http_error(400, "messages.2.content.0: no"),
        emit_text("Done."),
    )
    failed_result = workbench("run", "Go")
    resume_arguments = "--resume", load_single_run().id, "--leave-out"
    assert failed_result.returncode == 1 and " ".join(resume_arguments) in failed_result.stderr
    assert workbench("run", "Go on", *resume_arguments).returncode == 0
    assert b"poison" not in server.requests[-1].raw_body
    assert workbench("run", "Again", *resume_arguments).returncode == 2
