"""Tests each installation of Workbench from outside the checkout."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from tests.support.system_requirements import require_program, skip_unless_ci
from workbench.history.search import list_runs
from workbench.sandbox.bubblewrap import get_sandbox_error

pytestmark = pytest.mark.timeout(1800)  # The first test includes the build.

# This tool runs inside the installed program, and exercises lazy imports and libraries that read data files.
PROBE_TOOL_SOURCE = '''
import pkgutil, statistics, wsgiref.util, zoneinfo
from importlib import import_module
import workbench

@workbench.tool
def probe_imports() -> str:
    """Import every module."""
    import icalendar, mammoth, yaml
    from pygments.lexers import get_lexer_for_filename
    from workbench.approval.shell_parser import parse_script

    modules = [module.name for module in pkgutil.walk_packages(workbench.__path__, "workbench.")]
    assert "workbench.ui.settings.dialog" in modules
    for name in modules:
        import_module(name)
    assert b"CEST" in icalendar.Timezone.from_tzinfo(zoneinfo.ZoneInfo("Europe/Paris")).to_ical()
    assert get_lexer_for_filename("main.rs").name == "Rust"
    assert len(parse_script("ls && pwd").commands) == 2
    return "all loaded"
'''


def run_tool_calls(workbench, server, response, *options, **environment):
    server.queue_responses(response, emit_text("Done."))
    result = workbench("run", "Go", "--approve", "all", *options, env=environment)
    assert (result.returncode, result.stdout) == (0, "Done.\n"), result.stderr
    return server.requests[-1].result_texts


def test_installed_app_runs_builtin_tools_records_cost_and_exports_run(workbench, server, workspace, home):
    with closing(sqlite3.connect(workspace / "people.db")) as database:
        database.executescript("create table people(name); insert into people values ('Alice');")
    workbook = openpyxl.Workbook()
    workbook.active.append(["turnover", 4711])
    workbook.save(workspace / "book.xlsx")
    for name in ("photo.jpg", "scan.pdf"):
        Image.new("RGB", (40, 40), "red").save(workspace / name)
    response = (
        emit_tool_call("write_file", path="a.txt", content="needle\n")
        + emit_tool_call("search_files", pattern="need.e")
        + emit_tool_call("get_exchange_rate", **{"from": "EUR", "to": "USD", "date": "2020-01-02"})
        + emit_tool_call("search_database", database="people.db", query="select name from people")
        + emit_tool_call("read_file", path="book.xlsx")
        + emit_tool_call("read_file", path="photo.jpg")
        + emit_tool_call("read_file", path="scan.pdf")
    )
    results = run_tool_calls(workbench, server, response)
    _, search_result, rate_result, query_result, sheet_result, *_ = results
    assert (workspace / "a.txt").read_text() == "needle\n"
    assert "a.txt:1" in search_result and "1.1193" in rate_result
    assert "Alice" in query_result and "4711" in sheet_result

    (log_path,) = (home / "runs").glob("*.jsonl")
    events = [json.loads(line) for line in log_path.read_text().splitlines()]
    assert [event["outcome"] for event in events if event["type"] == "call_finished"] == ["ok"] * 7
    assert all(event["cost"] > 0 for event in events if event["type"] == "step_finished")
    assert "needle" in workbench("export", log_path.stem, "--format", "html", "--output", "-").stdout


def test_sandboxed_command_applies_changes_without_bundle_environment(workbench, server, workspace):
    if error_message := get_sandbox_error():
        skip_unless_ci(error_message)
    response = emit_tool_call("run_command", command="echo made > made.txt; env; echo pid=$$")
    (output,) = run_tool_calls(workbench, server, response, LD_LIBRARY_PATH="/opt/mine")
    assert (workspace / "made.txt").read_text() == "made\n"
    assert "pid=2\n" in output  # The command has a separate PID namespace.
    assert "LD_LIBRARY_PATH=/opt/mine\n" in output
    assert "_internal" not in output and "_PYI" not in output


def test_installed_app_runs_extensions_and_imports_every_module(workbench, server, tmp_path):
    (tmp_path / "probe.py").write_text(PROBE_TOOL_SOURCE)
    time_server_config = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": time_server_config}}))
    options = "--tools", tmp_path / "probe.py", "--mcp-config", tmp_path / "mcp.json"
    time_call = emit_tool_call("mcp__time__get_current_time", timezone="Asia/Tokyo")
    response = emit_tool_call("probe_imports") + time_call
    probe_result, time_result = run_tool_calls(workbench, server, response, *options)
    assert probe_result == "all loaded" and "+09:00" in time_result


def test_key_set_stores_key_in_system_keyring_and_doctor_passes(
    workbench, server, secret_service, display, monkeypatch
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert workbench("key", "set", input=server.key.encode()).returncode == 0
    assert [item.get_secret().decode() for item in secret_service.get_all_items()] == [server.key]
    result = workbench("doctor")
    assert result.returncode == 0 and "accepts the key from the keyring" in result.stdout, result.stdout


async def test_demo_applies_change_approved_in_window(workbench, display, home, tmp_path):
    def is_event_logged(event_type):
        return any(f'"{event_type}"' in log_path.read_text() for log_path in home.glob("runs/*.jsonl"))

    def press_approve_shortcut():
        """Press Ctrl+Shift+A and return whether the turn has ended.

        The caller repeats the key press, because the approval dialog initially ignores input.
        """
        search_arguments = "search", "--onlyvisible", "--name", "Workbench"
        key_arguments = "windowfocus", "%@", "key", "ctrl+shift+a", "sleep", "0.3"
        subprocess.run([require_program("xdotool"), *search_arguments, *key_arguments])
        return is_event_logged("turn_ended")

    process = workbench.start_process("--demo", env={"TMPDIR": str(tmp_path)})
    await wait_until(lambda: is_event_logged("call_proposed") or process.poll() is not None)
    await wait_until(lambda: process.poll() is not None or press_approve_shortcut())
    process.terminate()
    result = workbench.wait_for_exit(process)
    assert (result.returncode, result.stderr) == (0, "")
    (demo_run,) = list_runs()
    assert "left_over" in Path(demo_run.workspace, "split.py").read_text()


def test_deb_installs_valid_desktop_entry_icon_and_appstream_data(deb_executable):
    (metainfo_path,) = Path("/usr/share/metainfo").glob("*.workbench.*")
    subprocess.run(
        [require_program("desktop-file-validate"), "/usr/share/applications/workbench.desktop"], check=True
    )
    subprocess.run([require_program("appstreamcli"), "validate", "--no-net", metainfo_path], check=True)
    assert Path("/usr/share/icons/hicolor/scalable/apps/workbench.svg").is_file()
