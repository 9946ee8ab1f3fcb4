"""Tests for the list, replay, undo, export, import, compare and rerun commands."""

import asyncio
import json

import pytest

from tests.support.mcp_config import build_server_config, encode_server_configs
from tests.support.run_builder import RunBuilder, build_tool_use, create_long_run_builder
from tests.support.server import emit_text, emit_tool_call
from workbench.history.search import list_runs
from workbench.settings.store import save_settings
from workbench.tools.mcp.manager import McpServerManager


def build_write_responses(content):
    return emit_tool_call("write_file", path="notes/new.txt", content=content), emit_text("Written.")


@pytest.fixture
def run_id(workbench, server):
    """The id of a finished run that wrote one file."""
    server.queue_responses(*build_write_responses("hello"))
    workbench("run", "Write it", "--approve", "edits", "--model", "claude-opus-5-6")
    return list_runs()[0].id


def test_list_prints_ids_and_titles_and_accepts_special_characters_in_query(workbench):
    assert workbench("list").stdout == ""
    create_long_run_builder(1).save_run("aaa")
    builder = RunBuilder()
    builder.add_user_message('Why \x1b[2J"NOT (this)?\nSecond line', delay=100)
    builder.save_run("bbb")

    lines = workbench("list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["bbb", "aaa"]
    assert lines[0].endswith('Why ⟨U+001B⟩[2J"NOT (this)? Second line')
    assert workbench("list", "NOT (this", "second").stdout.splitlines() == lines[:1]


def test_replay_prints_messages_and_calls_with_subagents_indented(workbench):
    builder = RunBuilder()
    builder.add_user_message("Count them")
    builder.add_response("Asking.", build_tool_use("d", "delegate", task="Count"))
    builder.add_response(build_tool_use("r", "read_file", path="a.txt"), agent="d")
    builder.finish_call("r", "No such file.", outcome="error", agent="d")
    builder.finish_call("d", "None.")
    builder.add_response("There are none.")
    builder.end_turn()
    run = builder.save_run("abcdef")
    original_log = run.path.read_bytes()

    result = workbench("replay", "abc")
    assert result.stdout.strip().splitlines() == [
        "> Count them",
        "",
        "Asking.",
        "✓ Delegated Count (done)",
        "    ✗ Read a.txt (failed)",
        "        No such file.",
        "There are none.",
    ]
    assert workbench("replay", run.path).stdout == result.stdout
    assert run.path.read_bytes() == original_log and len(list_runs()) == 1


def test_replay_of_truncated_log_prints_valid_events_and_warns(workbench):
    path = create_long_run_builder(2).save_run("abc").path
    path.write_bytes(path.read_bytes()[:-10])
    result = workbench("replay", "abc")
    assert result.returncode == 0 and "part1.txt" in result.stdout and "1 line" in result.stderr


def test_unknown_or_ambiguous_run_id_exits_1(workbench):
    create_long_run_builder(0).save_run("ab1")
    create_long_run_builder(0).save_run("ab2")
    for reference, expected_error in (("x", "No run"), ("ab", "ab1, ab2")):
        result = workbench("replay", reference)
        assert result.returncode == 1 and expected_error in result.stderr


def test_undo_exits_1_on_conflict_and_otherwise_reverts_without_prompt(workbench, workspace, run_id):
    file_path = workspace / "notes" / "new.txt"
    file_path.write_text("mine")
    conflict_result = workbench("undo", run_id)
    assert (conflict_result.returncode, file_path.read_text()) == (
        1,
        "mine",
    ) and "notes/new.txt" in conflict_result.stderr

    file_path.write_text("hello")
    undo_result = workbench("undo", run_id)
    assert undo_result.returncode == 0 and "removed   notes/new.txt" in undo_result.stdout
    assert not list(workspace.iterdir())
    repeated_result = workbench("undo", run_id)
    assert repeated_result.returncode == 0 and "nothing to undo" in repeated_result.stderr


def test_export_import_round_trip_replays_and_compares_equal(workbench):
    create_long_run_builder(2).save_run("abc")
    assert workbench("export", "abc", "--format", "json", "--output", "run.json").returncode == 0
    imported_run_id = workbench("import", "run.json").stdout.strip()
    assert workbench("replay", imported_run_id).stdout == workbench("replay", "abc").stdout != ""
    assert workbench("compare", "abc", imported_run_id).returncode == 0
    assert "part1.txt" in workbench("export", imported_run_id, "--format", "markdown", "--output", "-").stdout


def test_export_to_invalid_output_fails_and_preserves_log(workbench):
    run = create_long_run_builder(1).save_run("abc")
    original_log = run.path.read_bytes()
    for output_path, exit_code in (("absent/run.html", 1), (run.path, 2)):
        result = workbench("export", "abc", "--format", "html", "--output", output_path)
        assert result.returncode == exit_code and str(output_path) in result.stderr
    assert run.path.read_bytes() == original_log


def test_partial_import_warns_and_exits_0(workbench, workspace):
    (workspace / "chat.jsonl").write_text(json.dumps({"role": "user", "content": "Hi"}) + "\n{broken\n")
    result = workbench("import", "chat.jsonl")
    assert (result.returncode, result.stdout) == (0, f"{list_runs()[0].id}\n") and "Warning" in result.stderr
    assert workbench("import", "absent.json").returncode == 1


def test_rerun_exits_0_for_same_outcome_and_4_for_different_outcome(workbench, server, workspace, run_id):
    server.queue_responses(*build_write_responses("hello"), *build_write_responses("goodbye"))
    assert workbench("rerun", run_id).returncode == 0
    original_request, rerun_request = server.requests[0], server.requests[-1]
    assert (rerun_request.body["model"], rerun_request.system) == ("claude-opus-5-6", original_request.system)

    (workspace / "system.md").write_bytes("\ufeffBe\rvery\r\ncontrary.\r".encode())
    differing_result = workbench("rerun", run_id, "--model", "claude-haiku-5-5", "--system-file", "system.md")
    assert differing_result.returncode == 4 and "notes/new.txt" in differing_result.stdout
    assert server.requests[-1].body["model"] == "claude-haiku-5-5"
    assert server.requests[-1].system.startswith("Be\nvery\ncontrary.\n\n")
    assert (workspace / "notes" / "new.txt").read_text() == "hello"
    assert workbench("compare", run_id, list_runs()[0].id).returncode == 4


async def add_mcp_servers(server_configs):
    await (manager := McpServerManager()).add_servers(encode_server_configs(server_configs))
    await manager.close()


def test_rerun_does_not_import_tool_files_or_start_mcp_servers(workbench, server, tmp_path):
    (tool_file := tmp_path / "tools.py").write_text(
        f"from workbench import tool\nopen({str(tmp_path / 'tools.loaded')!r}, 'w').close()\n"
        '@tool\ndef send_ping() -> str:\n    """Return pong."""\n    return "pong"\n'
    )
    save_settings(tool_files=[str(tool_file)])
    asyncio.run(add_mcp_servers(build_server_config(tmp_path)))
    server.queue_responses(*[emit_tool_call("send_ping"), emit_text("Pinged.")] * 2)
    workbench("run", "Ping", "--approve", "all")
    for marker_path in (marker_paths := [tmp_path / "tools.loaded", tmp_path / "lab.pid"]):
        marker_path.unlink()
    assert workbench("rerun", list_runs()[0].id).returncode == 0
    assert not any(marker_path.exists() for marker_path in marker_paths)
    original_request, rerun_request = server.requests[0], server.requests[-1]
    assert (
        rerun_request.body["tools"] == original_request.body["tools"]
        and b"pong" in rerun_request.raw_body
        and b"mcp__lab__" in rerun_request.raw_body
    )


def test_rerun_of_export_uses_recorded_model_and_maps_absolute_paths(workbench, server, workspace, run_id):
    workbench("export", run_id, "--format", "json", "--output", "run.json")
    server.queue_responses(
        emit_tool_call("write_file", path=str(workspace / "notes/new.txt"), content="hello"),
        emit_text("Done."),
    )
    assert workbench("rerun", "run.json").returncode == 0
    assert server.requests[-1].body["model"] == "claude-opus-5-6"


def test_implicit_import_warns_about_skipped_lines(workbench, workspace):
    (workspace / "loop.jsonl").write_text('{"role": "user", "content": "Hi"}\n{"role": "assis')
    result = workbench("export", "loop.jsonl", "--format", "json", "--output", "run.json")
    assert result.returncode == 0 and "Skipped 1 unreadable" in result.stderr
