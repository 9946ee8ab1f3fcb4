"""Runs the code examples in docs/extending.md and docs/python-api.md unmodified."""

import json
import os
import sys
from pathlib import Path

from tests.support.documentation import extract_code_blocks
from tests.support.server import emit_text, emit_tool_call
from workbench.settings.store import save_settings


async def test_tool_file_example_returns_expected_results_with_one_approval(extension_harness, tmp_path):
    [source] = extract_code_blocks("extending.md", "python")
    (tmp_path / "parts.py").write_text(source)
    save_settings(tool_files=[str(tmp_path / "parts.py")])
    stock_result, order_result = await extension_harness.run_turn(
        emit_tool_call("in_stock", part="nut"), emit_tool_call("order", part="nut", quantity=5)
    )
    assert (stock_result.text, json.loads(order_result.text)) == (
        "8",
        {"part": "nut", "quantity": 5, "speed": "post"},
    )
    assert len(extension_harness.questions) == 1


async def test_mcp_configuration_example_starts_server_and_reports_unset_variable(
    extension_harness, monkeypatch
):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("TRACKER_URL", raising=False)
    monkeypatch.delenv("TRACKER_TOKEN", raising=False)
    await extension_harness.mcp_manager.add_servers(*extract_code_blocks("extending.md", "json"))
    await extension_harness.get_mcp_server("time").wait_for_startup()
    assert (await extension_harness.call_tool("mcp__time__get_current_time", timezone="UTC")).outcome == "ok"
    assert "required variable TRACKER_" in extension_harness.get_mcp_server("tracker").error_message


def test_python_api_examples_print_expected_output(server, workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    first_script, second_script = extract_code_blocks("python-api.md", "python")
    write_call = emit_tool_call("write_file", path="sign.txt", content="9 to 17")
    server.queue_responses(emit_tool_call("opening_hours", day="Monday"), write_call, emit_text("Written."))
    exec(first_script, {})
    answer, saved_line = capsys.readouterr().out.splitlines()
    assert answer == "Written." and Path(saved_line.removeprefix("Saved as ")).is_file()
    assert server.requests[1].result_texts == ["9 to 17"]

    server.queue_responses(
        emit_tool_call("delete_file", path="sign.txt"),
        emit_text("I would delete the sign."),
        emit_text("No sign."),
    )
    exec(second_script, {})
    assert capsys.readouterr().out == "A call ended: rejected\nNo sign.\n"
    assert (workspace / "sign.txt").read_text() == "9 to 17"
