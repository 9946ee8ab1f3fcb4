"""Tests for `workbench doctor`."""

import re
import socket
import sys

import pytest

from workbench.common.directories import ensure_data_directory
from workbench.settings.schema import McpServerSettings
from workbench.settings.store import save_settings

pytestmark = pytest.mark.usefixtures("server")


def run_doctor(workbench, **environment):
    """Run `workbench doctor` and return its exit code and a map of component to "status: message"."""
    result = workbench("doctor", env=environment)
    check_matches = re.findall(
        r"^(ok|warning|broken) +(\w+(?: [a-z]+)?) +(.*(?:\n +.*)*)", result.stdout, re.MULTILINE
    )
    return result.returncode, {
        component: f"{status}: {message}" for status, component, message in check_matches
    }


def test_unavailable_optional_components_only_warn(workbench, server, workspace):
    (workspace / ".mcp.json").write_text('{"mcpServers": {"a": {"command": "touch", "args": ["started"]}}}')
    save_settings(model="claude-retired-1")
    exit_code, checks = run_doctor(
        workbench, QT_QPA_PLATFORM="", DISPLAY="", WAYLAND_DISPLAY="", PATH="/nowhere"
    )
    assert (
        exit_code == 0 and checks["Endpoint"] == f"ok: {server.url} accepts the key from ANTHROPIC_API_KEY."
    )
    assert checks["Qt"].startswith("warning: There is no display")
    assert checks["Sandbox"].startswith("warning: bubblewrap is not installed. Install")
    assert checks["Keyring"].startswith("warning: No system keyring")
    assert checks["Model"].startswith("warning: The endpoint does not list claude-retired-1")
    assert "until you trust" in checks["MCP"] and not (workspace / "started").exists()
    assert not server.requests


def test_missing_key_exits_1_without_sending_requests(workbench, server):
    exit_code, checks = run_doctor(workbench, ANTHROPIC_API_KEY="")
    assert exit_code == 1 and "workbench key set" in checks["Key"] and not server.other_requests


def test_rejected_key_is_reported_by_source_without_value(workbench):
    exit_code, checks = run_doctor(workbench, ANTHROPIC_API_KEY="sk-ant-not-the-right-key")
    assert exit_code == 1 and "rejected the key from ANTHROPIC_API_KEY" in checks["Key"]
    assert "not-the-right" not in str(checks)


def test_unreachable_endpoint_exits_1_with_hint_to_check_server(workbench):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        exit_code, checks = run_doctor(
            workbench, ANTHROPIC_BASE_URL=f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        )
    assert exit_code == 1 and "that the server is running" in checks["Endpoint"]


def test_invalid_settings_and_unusable_data_directory_are_both_reported(workbench):
    (ensure_data_directory() / "settings.json").write_text('{"zoom": "big"}')
    (ensure_data_directory() / "runs").write_text("in the way")
    exit_code, checks = run_doctor(workbench)
    assert exit_code == 1 and "$.zoom" in checks["Settings"] and "WORKBENCH_HOME" in checks["Storage"]


def test_doctor_reports_tool_file_error_and_status_of_each_mcp_server(workbench, tmp_path):
    (tmp_path / "tools.py").write_text("\nimport nothing_like_it\n")
    server_settings = {
        "time": McpServerSettings(sys.executable, ["-m", "mcp_server_time"]),
        "missing": McpServerSettings("no-such-program"),
        "disabled": McpServerSettings("no-such-program", disabled=True),
    }
    save_settings(tool_files=[str(tmp_path / "tools.py")], mcp_servers=server_settings)
    exit_code, checks = run_doctor(workbench)
    assert (
        exit_code == 1 and "line 2" in checks["Custom tools"] and "nothing_like_it" in checks["Custom tools"]
    )
    assert (checks["MCP time"], checks["MCP disabled"]) == ("ok: 2 tools", "ok: Off.")
    assert checks["MCP missing"].startswith("broken: The program no-such-program was not found. Install it")
