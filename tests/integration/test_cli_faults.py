"""Tests the CLI with full or read-only file systems, corrupt files and oversized input."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.integration.stored_home import install_stored_home
from tests.support.cli_runner import REPOSITORY_ROOT
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.server import StreamGate, emit_raw_tool_call, emit_text, emit_tool_call
from tests.support.system_requirements import skip_unless_ci
from workbench.runs.run import Run
from workbench.sandbox.bubblewrap import get_sandbox_error

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs mounts and resource limits")

MAX_ADDRESS_SPACE_BYTES = 1_500_000_000  # mostly reserved for unused per-thread heaps
EDIT_CALLS = emit_tool_call("edit_file", path="a.txt", old_text="a", new_text="b") + emit_tool_call(
    "write_file", path="b.txt", content="x" * 100_000
)


def build_rlimit_options(limit_name, value):
    import resource

    return {"preexec_fn": lambda: resource.setrlimit(getattr(resource, limit_name), (value, value))}


def run_with_mounts(mount_options, script, workspace):
    """Run `script` in `workspace` under bwrap with `mount_options`. `workbench` is defined as the CLI."""
    if sandbox_error := get_sandbox_error():
        skip_unless_ci(sandbox_error)
    script = f'workbench() {{ "{sys.executable}" -P -m workbench "$@"; }}; {script}'
    bwrap_options = ["--unshare-user", "--dev-bind", "/", "/", *mount_options, "--chdir", workspace]
    result = subprocess.run(
        ["bwrap", *bwrap_options, "sh", "-c", script],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def create_sparse_file(path, size_bytes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size_bytes)
    return path


def load_single_run(home):
    (path,) = home.glob("runs/*")
    return Run(path.stem)


def test_full_workspace_disk_applies_no_changes(server, workspace):
    server.queue_responses(EDIT_CALLS, emit_text("It is full."))
    script = "echo a > a.txt; workbench run Go --approve edits >&2; ls -A; cat a.txt"
    result = run_with_mounts(["--size", "65536", "--tmpfs", workspace], script, workspace)
    assert result.stdout == "a.txt\na\n"
    assert "Nothing was changed" in result.stderr and "No space left" in result.stderr


def test_read_only_workspace_reports_write_error_with_workspace_path(server, workspace):
    create_files(workspace, {"a.txt": "a"})
    server.queue_responses(EDIT_CALLS, emit_text("It is read-only."))
    result = run_with_mounts(
        ["--ro-bind", workspace, workspace], "workbench run Go --approve edits", workspace
    )
    assert f"{workspace} could not be written: Read-only file system" in result.stderr


def test_full_home_disk_stops_run_and_allows_resume(server, workspace, home):
    create_files(workspace, {"a.txt": "a"})
    server.queue_responses(EDIT_CALLS, emit_text("Done"))
    script = f"""
        head -c 400000 /dev/zero > {home}/filler
        workbench run Go --approve edits; echo $?; ls -A
        rm {home}/filler
        workbench run Go --resume {home}/runs/*"""
    result = run_with_mounts(["--size", "480000", "--tmpfs", home], script, workspace)
    assert result.stdout == "1\na.txt\nDone\n"
    assert "could not be saved" in result.stderr and "No space left" in result.stderr


def test_read_only_home_allows_reading_but_not_starting_runs(server, workspace, home):
    run_id = install_stored_home(home).stem
    (home / "settings.json").unlink()
    script = f"workbench list; workbench replay {run_id}; workbench run Go"
    result = run_with_mounts(["--ro-bind", home, home], script, workspace)
    assert "VAT change" in result.stdout and "Grüße" in result.stdout
    assert result.returncode == 1 and "Read-only file system" in result.stderr


def test_deleted_workspace_is_reported_and_not_recreated(workbench, server, workspace, home, tmp_path):
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="a"), emit_text("Done"))
    workbench("run", "Go", "--approve", "edits")
    shutil.rmtree(workspace)
    run = load_single_run(home)
    for command in (["run", "Go", "--resume", run.id], ["undo", run.id]):
        result = workbench(*command, cwd=tmp_path)
        assert result.returncode == 1 and f"The workspace {workspace} was not found" in result.stderr
    assert not workspace.exists() and Run(run.id).events == run.events


def test_list_succeeds_with_corrupt_index_and_reports_newer_log_format(workbench, home):
    install_stored_home(home)
    newer_log = '{"type":"run_created","format":2,"seq":1,"time":1}\n'
    create_files(home, {"runs/newer.jsonl": newer_log})
    workbench("list", "VAT")
    for index_path in home.rglob("*.sqlite"):
        index_path.write_bytes(index_path.read_bytes()[:4096] + b"damaged" * 1000)
    assert "saved by a newer Workbench" in workbench("list").stdout
    assert "VAT change" in workbench("list", "invoices").stdout
    for command in ("replay", "undo"):
        assert "Update Workbench" in workbench(command, "newer").stderr
    assert (home / "runs/newer.jsonl").read_text() == newer_log


def test_second_process_can_read_but_not_write_active_run(workbench, server, home):
    gate = StreamGate()
    server.queue_responses(emit_text("Hel", gate, "lo"), emit_text("Another"))
    first_process = workbench.start_process("run", "Greet")
    gate.wait_until_reached_sync()
    run = load_single_run(home)
    for command in (["run", "Go", "--resume", run.id], ["undo", run.id]):
        assert "Another Workbench is working on this run" in workbench(*command).stderr
    assert "Greet" in workbench("replay", run.id).stdout
    assert workbench("run", "Meanwhile").stdout == "Another\n"
    gate.release_stream()
    assert workbench.wait_for_exit(first_process).stdout == "Hello\n"


@pytest.mark.parametrize(
    ("relative_path", "arguments", "expected_error"),
    [
        ("home/runs/a.jsonl", ["replay", "a"], "limit of 1 GB"),
        ("home/settings.json", ["run", "Go"], "at most 5 MB"),
        ("project/a.json", ["import", "a.json"], "limit of 500 MB"),
        ("project/a.json", ["run", "Go", "--mcp-config", "a.json"], "limit of 1,000,000 bytes"),
    ],
    ids=["log", "settings", "import", "MCP"],
)
def test_oversized_or_deeply_nested_file_is_rejected_within_memory_limit(
    workbench, server, tmp_path, relative_path, arguments, expected_error
):
    path = create_sparse_file(tmp_path / relative_path, 50 * MAX_ADDRESS_SPACE_BYTES)
    assert (
        expected_error
        in workbench(*arguments, **build_rlimit_options("RLIMIT_AS", MAX_ADDRESS_SPACE_BYTES)).stderr
    )
    assert workbench("list", **build_rlimit_options("RLIMIT_AS", MAX_ADDRESS_SPACE_BYTES)).returncode == 0
    path.write_text('{"a":' * 150_000)
    result = workbench(*arguments, **build_rlimit_options("RLIMIT_AS", MAX_ADDRESS_SPACE_BYTES))
    assert "JSON" in result.stderr or "could not be read" in result.stderr


@pytest.mark.parametrize("relative_path", ["runs/a.jsonl", "settings.json"])
def test_fifo_at_stored_file_path_is_rejected_without_blocking(workbench, home, relative_path):
    (home / "runs").mkdir(parents=True)
    os.mkfifo(home / relative_path)
    assert workbench("list").returncode == 0
    assert (
        "regular file"
        in workbench("run", "Go", *(["--resume", "a"] if "runs" in relative_path else [])).stderr
    )


def test_pathological_files_and_arguments_fail_only_affected_calls(workbench, server, workspace):
    for name in ("huge.txt", "huge.pdf", "huge.docx", "huge.png"):
        create_sparse_file(workspace / name, 50 * MAX_ADDRESS_SPACE_BYTES)
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    (workspace / "zeros").symlink_to("/dev/zero")
    response = emit_raw_tool_call("read_file", '{"path": ' + "[" * 500 + "]" * 500 + "}")
    for name in sorted(path.name for path in workspace.iterdir()):
        response += emit_tool_call("read_file", path=name) + emit_tool_call(
            "edit_file", path=name, old_text="a", new_text="b"
        )
    server.queue_responses(
        response,
        emit_tool_call("list_files") + emit_tool_call("search_files", pattern="a"),
        emit_text("Done"),
    )
    assert (
        workbench(
            "run", "Go", "--approve", "all", **build_rlimit_options("RLIMIT_AS", MAX_ADDRESS_SPACE_BYTES)
        ).stdout
        == "Done\n"
    )
    assert all(result["is_error"] for result in server.requests[1].tool_results)
    assert not any(result.get("is_error") for result in server.requests[2].tool_results)
    assert "unexpectedly" not in server.requests[2].raw_body.decode()


def test_changes_to_unusual_file_names_are_applied_and_undone(workbench, server, workspace, home):
    if sandbox_error := get_sandbox_error():
        skip_unless_ci(sandbox_error)
    create_files(
        workspace, dict.fromkeys(["-rf", "new\nline", "back\\slash", "*", " ", os.fsdecode(b"caf\xe9")], "a")
    )
    original_tree = snapshot_tree(workspace)
    server.queue_responses(
        emit_tool_call("run_command", command='for name in *; do echo b > "./$name"; done'), emit_text("Done")
    )
    workbench("run", "Go", "--approve", "edits")
    assert sum(content == b"b\n" for _, content in snapshot_tree(workspace).values()) == 5
    assert "Discarded because the name is not UTF-8" in server.requests[1].result_texts[0]
    assert workbench("undo", load_single_run(home).id).returncode == 0
    assert snapshot_tree(workspace) == original_tree


def test_non_utf8_workspace_path_is_rejected(workbench, server, tmp_path):
    (directory := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    assert "is not UTF-8. Rename the folder" in workbench("run", "Go", cwd=directory).stderr
