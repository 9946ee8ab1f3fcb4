"""Tests for run_command: output capture, timeouts, process cleanup and proposals."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.file_trees import create_files
from tests.support.polling import wait_until
from tests.support.system_requirements import require_program
from workbench.common.errors import WorkbenchError
from workbench.common.processes import build_supervised_command
from workbench.sandbox.process import OutputBuffer
from workbench.security.masking import register_secret
from workbench.tools.base import ToolContext
from workbench.tools.run_command import RunCommandTool

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="These tests inspect processes through /proc."
)

API_KEY = "sk-ant-QZXJ0123456789QZXJ0123456789"
# Starts three processes: a plain child, a child that ignores SIGTERM, and a daemon in a new session.
PROCESS_TREE_COMMAND = "sleep 300 & (trap '' TERM; sleep 300) & setsid -f sleep 300; echo started"

APP_SOURCE = """
import asyncio, sys
from pathlib import Path
from tests.sandbox.conftest import ShellHarness

root, outside_sandbox_reason, command, loop_type = sys.argv[1:]
shell = ShellHarness(Path(root), outside_sandbox_reason)
coroutine = shell(command, report_output=lambda text: print(text.strip(), flush=True))
if loop_type == "qt":
    from workbench.ui.event_loop import EventLoop
    from PySide6.QtWidgets import QApplication
    with EventLoop(QApplication([])) as loop:
        print(loop.run_until_complete(coroutine).summary)
else:
    asyncio.run(coroutine)
"""


def list_descendant_pids(pid):
    child_pids = [
        int(child_pid)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child_pid in read_proc_file(path).split()
    ]
    return [
        descendant_pid
        for child_pid in child_pids
        for descendant_pid in (child_pid, *list_descendant_pids(child_pid))
    ]


async def wait_for_processes(program, expected_count, ancestor_pid):
    """Wait until `ancestor_pid` has `expected_count` descendants named `program`, and return their PIDs."""

    def find_matching_pids():
        return [
            pid
            for pid in list_descendant_pids(ancestor_pid)
            if read_proc_file(Path(f"/proc/{pid}/comm")).strip() == program
        ]

    await wait_until(lambda: len(find_matching_pids()) == expected_count)
    return find_matching_pids()


def read_proc_file(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def is_process_alive(pid):
    return re.search(r"State:\s[^ZX]", read_proc_file(Path(f"/proc/{pid}/status"))) is not None


def start_app(shell, command, loop_type):
    arguments = [
        sys.executable,
        "-c",
        APP_SOURCE,
        shell.workspace.root,
        shell.outside_sandbox_reason,
        command,
        loop_type,
    ]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2])


async def test_result_contains_stdout_stderr_and_exit_code(shell, workspace):
    result = await shell("pwd; echo oops >&2; exit 3")
    assert result.text == f"{workspace}\noops\n\nExit code 3."
    assert (result.failed, result.summary) == (True, "exit code 3")


async def test_command_has_no_stdin_or_terminal(shell):
    assert (
        await shell.get_output("cat; read line || echo end; (: </dev/tty) 2>/dev/null || echo none")
        == "end\nnone"
    )


async def test_closed_pipe_terminates_writer_without_error_output(shell):
    assert await shell.get_output("yes | head -1") == "y"


async def test_timeout_stops_command_and_preserves_output(shell):
    result = await shell("echo begun; sleep 300", timeout=1.5)
    assert result.text.startswith("begun\n\nStopped at its timeout of 1.5 s.")
    assert result.failed


@pytest.mark.parametrize("filler_command", ["yes", "tr '\\0' y </dev/zero"])
async def test_large_output_retains_head_and_tail_and_counts_omitted_bytes(unsandboxed_shell, filler_command):
    output_updates = []
    text = await unsandboxed_shell.get_output(
        f"echo first; {filler_command} | head -c 50000000; printf last", report_output=output_updates.append
    )
    head, omitted_bytes, tail = re.fullmatch(
        r"(?s)(first.*)\n\[… ([\d,]+) bytes omitted …\]\n(.*last)", text
    ).groups()
    assert len(head) + int(omitted_bytes.replace(",", "")) + len(tail) == 50_000_010
    assert max(map(len, [text, *output_updates])) < 31_000


async def test_output_is_truncated_to_max_result_chars(unsandboxed_shell):
    assert len((await unsandboxed_shell("seq 100000", max_result_chars=4000)).text) <= 4000


async def test_output_strips_control_sequences_and_replaces_invalid_utf8(unsandboxed_shell):
    command = r"printf '\e[31mred\e[0m\e]0;title\a\r\n10%%\r100%%\n\xff\0é'"
    assert await unsandboxed_shell.get_output(command) == "red\n100%\n\ufffdé"


async def test_api_key_is_not_inherited_and_is_masked_in_output(shell, workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    create_files(workspace, {"notes": API_KEY})
    text = await shell.get_output("echo ${ANTHROPIC_API_KEY-unset}; cat notes")
    assert text.startswith("unset\n[hidden key ")


@given(st.integers(0, 1400), st.integers(0, 1700), st.integers(5, 900))
def test_output_buffer_masks_secret_across_chunk_and_truncation_boundaries(
    prefix_count, suffix_count, chunk_size
):
    register_secret(API_KEY)
    data = (". " * prefix_count + f"{API_KEY} " * 40 + ". " * suffix_count).encode()
    output_buffer = OutputBuffer(1500)
    for start in range(0, len(data), chunk_size):
        output_buffer.append(data[start : start + chunk_size])
        assert not set("QZXJ") & set(output_buffer.get_text(is_finished=False))
    assert not set("QZXJ") & set(output_buffer.get_text())


async def test_cancellation_kills_process_tree(shell):
    started = asyncio.Event()
    task = asyncio.create_task(
        shell(f"{PROCESS_TREE_COMMAND}; wait", report_output=lambda text: started.set())
    )
    await started.wait()
    pids = await wait_for_processes("sleep", 3, os.getpid())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not any(map(is_process_alive, pids))


async def test_background_processes_exit_with_shell(shell):
    started = asyncio.Event()
    task = asyncio.create_task(
        shell(f"{PROCESS_TREE_COMMAND}; exec tail -f /dev/null", report_output=lambda text: started.set())
    )
    await started.wait()
    pids = await wait_for_processes("sleep", 3, os.getpid())
    [foreground_pid] = await wait_for_processes("tail", 1, os.getpid())
    os.kill(foreground_pid, signal.SIGKILL)
    assert (await task).summary == "exit code 137"
    assert not any(map(is_process_alive, pids))


async def test_process_tree_exits_when_app_is_killed(shell):
    with start_app(shell, f"{PROCESS_TREE_COMMAND}; wait", "asyncio") as app:
        assert app.stdout.readline() == "started\n"
        await wait_for_processes("sleep", 3, app.pid)
        pids = list_descendant_pids(app.pid)
        app.kill()
    await wait_until(lambda: not any(map(is_process_alive, pids)))


def test_command_runs_under_qt_event_loop(shell):
    with start_app(shell, "echo hello", "qt") as app:
        assert app.stdout.read() == "hello\nexit code 0\n"


def test_supervised_process_streams_remain_open_after_parent_thread_exits():
    processes = []
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def start_process():
        process = subprocess.Popen(build_supervised_command([require_program("cat")]), **options)
        processes.append(process)
        process.stdin.write(b"one\n")
        process.stdout.readline()

    thread = threading.Thread(target=start_process)
    thread.start()
    thread.join()
    assert processes[0].communicate(b"two\n")[0] == b"two\n"
    assert processes[0].returncode == 0


async def test_unsandboxed_command_proposal_includes_reason_and_apply_writes_directly(
    unsandboxed_shell, workspace
):
    tool, context = RunCommandTool(), ToolContext(unsandboxed_shell.workspace, unsandboxed_shell.blobs)
    arguments = tool.parse_arguments({"command": "touch made", "outside_sandbox": "It installs."})
    proposal = await tool.prepare(arguments, context)
    assert proposal.effect == "command"
    assert proposal.fields == {"Reason given": "It installs."}
    assert not (workspace / "made").exists()
    await tool.apply(arguments, proposal, context)
    assert (workspace / "made").exists()


async def test_command_requires_approval_when_sandbox_is_unavailable(unsandboxed_shell, monkeypatch):
    monkeypatch.setattr("workbench.tools.run_command.get_sandbox_error", lambda: "Only on Linux.")
    tool = RunCommandTool()
    proposal = await tool.prepare(
        tool.parse_arguments({"command": "ls"}),
        ToolContext(unsandboxed_shell.workspace, unsandboxed_shell.blobs),
    )
    assert (proposal.effect, proposal.fields) == ("command", {"No sandbox": "Only on Linux."})


@pytest.mark.parametrize("command", [" ", "a\0b", "a" * 200_000], ids=["blank", "nul", "huge"])
async def test_invalid_command_raises_before_approval(unsandboxed_shell, command):
    with pytest.raises(WorkbenchError, match="The command is"):
        await unsandboxed_shell(command)


def test_tool_definition_is_under_1000_chars_and_mentions_background_processes():
    assert len(json.dumps(RunCommandTool().get_definition())) < 1000
    assert "Background processes do not last" in RunCommandTool.description
