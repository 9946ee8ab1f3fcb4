"""Tests for MCP server trust, lifecycle and status in the main window."""

from tests.support.mcp_config import build_server_config, encode_server_configs, is_process_alive
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from workbench.settings.schema import McpServerSettings
from workbench.settings.store import load_settings, save_settings
from workbench.ui.code.view import CodeView


async def test_workspace_mcp_servers_start_when_trusted_and_stop_on_quit(driver, server, workspace, tmp_path):
    (workspace / ".mcp.json").write_text(encode_server_configs(build_server_config(tmp_path)))
    app = await driver.open_window(workspace)
    await app.click_button("Review…")
    assert "mcp_stdio_server.py" in (await app.wait_for_dialog()).findChild(CodeView).get_text()
    await app.click_dialog_button("Cancel")
    assert not load_settings().trusted_mcp_files and not (tmp_path / "lab.pid").exists()

    await app.click_button("Review…")
    await app.click_dialog_button("Trust and start")
    await wait_until(lambda: "1 MCP server" in app.status_texts and ".mcp.json" not in app.banner_text)

    server.queue_responses(emit_tool_call("mcp__lab__echo", word="hello"), emit_text("Echoed."))
    await app.send_message("Echo it")
    await app.click_button("Approve", await app.wait_for_approval_dialog())
    await app.wait_until_idle()
    assert "hello" in server.requests[-1].result_texts[0]
    await app.quit_application()
    assert not is_process_alive((tmp_path / "lab.pid").read_text())


async def test_status_bar_reports_failed_mcp_server(driver, tmp_path):
    valid_config = build_server_config(tmp_path)["lab"]
    servers = {
        "lab": McpServerSettings(valid_config["command"], valid_config["args"]),
        "bad": McpServerSettings("no-such-program"),
    }
    save_settings(mcp_servers=servers | {"off": McpServerSettings("other", disabled=True)})
    app = await driver.open_window()
    await wait_until(lambda: "lab: 8 tools" in app.window.status_bar.mcp_indicator.accessibleDescription())
    assert "2 MCP servers, 1 failed" in app.status_texts
    assert "no-such-program was not found" in app.window.status_bar.mcp_indicator.accessibleDescription()
