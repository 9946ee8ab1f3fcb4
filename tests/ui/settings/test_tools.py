"""Tests for the tools, custom tools, email, memory and MCP settings pages."""

import json
import socket
import sys

import pytest

from tests.support.agent_harness import AgentHarness
from tests.support.polling import wait_until
from workbench.settings.schema import SmtpSettings
from workbench.settings.store import get_settings_path, load_settings
from workbench.tools.memory.notes import add_note, list_notes
from workbench.ui.code.view import CodeView

TOOL_SOURCE = '''from workbench import tool

@tool
def to_uppercase(text: str) -> str:
    """Convert text to uppercase."""
    return text.upper()
'''
TIME_SERVER_CONFIG = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
SECRET_TOKEN = "a-token-for-the-clock-server"


async def get_enabled_tool_names(dialog):
    config = (await AgentHarness(dialog.services, dialog.workspace).open_run()).config
    return [tool.name for tool in config.tools] + [tool["name"] for tool in config.server_tools]


async def test_checkboxes_toggle_tools_and_web_search(dialog):
    await dialog.show_page("tools")
    await dialog.run_action("run_command")
    await dialog.run_action("Web search")
    tool_names = await get_enabled_tool_names(dialog)
    assert "run_command" not in tool_names and "web_search" in tool_names
    await dialog.run_action("run_command")
    assert "run_command" in await get_enabled_tool_names(dialog)


async def test_custom_tool_file_shows_error_then_tools_after_reload(dialog, tmp_path):
    (file_path := tmp_path / "mine.py").write_text(TOOL_SOURCE + "1 / 0\n")
    await dialog.show_page("custom_tools")
    await dialog.click_button("Add file…")
    await dialog.select_path(file_path)
    await dialog.wait_for_text("ZeroDivisionError")
    assert "line 7" in dialog.visible_text
    file_path.write_text(TOOL_SOURCE)
    await dialog.run_action("Reload")
    await dialog.wait_for_text("Convert text to uppercase")
    assert "to_uppercase" in await get_enabled_tool_names(dialog)
    await dialog.run_action("Remove mine.py")
    assert not load_settings().tool_files and file_path.exists()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket.getsockname()[1]


async def test_smtp_password_is_stored_in_keyring_and_removed_with_account(
    dialog, system_keyring, closed_port
):
    await dialog.show_page("email")
    field_values = {"From": "Ann", "SMTP server": "127.0.0.1", "Port": str(closed_port), "User name": "ann"}
    for name, text in field_values.items():
        dialog.fill_field(name, text)
    await dialog.submit_field("Password", "hunter 2")
    assert "From" in dialog.window.current_page.message_label.text() and not system_keyring.passwords
    dialog.fill_field("From", "Ann <ann@example.com>")
    await dialog.run_action("Save and check")
    assert "Saved, but the account check failed" in dialog.visible_text
    assert load_settings().smtp == SmtpSettings("127.0.0.1", "Ann <ann@example.com>", closed_port, "ann")
    assert list(system_keyring.passwords.values()) == ["hunter 2"]
    assert "hunter" not in get_settings_path().read_text() and "send_email" in await get_enabled_tool_names(
        dialog
    )
    dialog.fill_field("User name", "bob")
    await dialog.run_action("Save and check")
    assert "Enter the password" in dialog.visible_text
    assert list(system_keyring.passwords.values()) == ["hunter 2"]
    await dialog.run_action("Remove account", dialog_button="Remove")
    assert load_settings().smtp is None and not system_keyring.passwords


async def test_notes_are_listed_edited_added_and_deleted(dialog, workspace):
    for note in ("Use tabs", "<b>Deploy</b> on Fridays"):
        add_note(workspace, note)
    await dialog.show_page("memory")
    await dialog.wait_for_text("2 notes")
    dialog.find_control("Notes").setCurrentRow(0)
    assert dialog.find_control("Note").toPlainText() == "<b>Deploy</b> on Fridays"
    dialog.fill_field("Note", "Never deploy on Fridays")
    await dialog.run_action("Save note")
    dialog.fill_field("Note", "Ann reviews")
    await dialog.run_action("Save note")
    dialog.find_control("Notes").setCurrentRow(2)
    await dialog.run_action("Delete", dialog_button="Delete")
    assert list_notes(workspace) == ["Never deploy on Fridays", "Ann reviews"]


async def test_note_edit_is_preserved_across_selection_change_and_list_refresh(dialog, workspace):
    for note in ("Use tabs", "Deploy on Fridays"):
        add_note(workspace, note)
    await dialog.show_page("memory")
    await dialog.wait_for_text("2 notes")
    dialog.find_control("Notes").setCurrentRow(0)
    dialog.fill_field("Note", "Never deploy")
    dialog.find_control("Notes").setCurrentRow(1)
    dialog.find_control("Notes").setCurrentRow(0)
    add_note(workspace, "Ann reviews")
    dialog.window.current_page.refresh_controls()
    await dialog.wait_for_text("3 notes")
    await dialog.run_action("Save note")
    assert list_notes(workspace) == ["Use tabs", "Never deploy", "Ann reviews"]
    dialog.press_keys("Escape")
    assert dialog.window.isHidden()


async def test_pasted_mcp_server_is_started_disabled_and_removed(dialog, system_keyring):
    await dialog.show_page("mcp")
    config_json = json.dumps({"mcpServers": {"time": TIME_SERVER_CONFIG | {"env": {"TOKEN": SECRET_TOKEN}}}})
    dialog.fill_field("Server configuration", config_json[:-1])
    await dialog.run_action("Add servers")
    assert "JSON" in dialog.window.current_page.message_label.text() and not load_settings().mcp_servers
    dialog.fill_field("Server configuration", config_json)
    await dialog.run_action("Add servers")
    assert (
        SECRET_TOKEN
        not in get_settings_path().read_text() + dialog.find_control("Server configuration").toPlainText()
    )
    assert SECRET_TOKEN in str(system_keyring.passwords)
    await dialog.run_action("Tools of time")
    await dialog.run_action("mcp__time__convert_time")
    assert [name for name in await get_enabled_tool_names(dialog) if "__" in name] == [
        "mcp__time__get_current_time"
    ]
    await dialog.run_action("time")
    await dialog.wait_for_text("Off")
    await dialog.run_action("Remove time", dialog_button="Remove")
    await dialog.wait_for_text("No servers yet")
    assert not load_settings().mcp_servers and not system_keyring.passwords


async def test_failed_mcp_server_shows_stderr_and_can_be_restarted(dialog, tmp_path):
    (script_path := tmp_path / "server.py").write_text("import sys; sys.exit('<i>no database</i>')")
    config = {"mcpServers": {"mine": {"command": sys.executable, "args": [str(script_path)]}}}
    (file_path := tmp_path / "servers.json").write_text(json.dumps(config), encoding="utf-16")
    await dialog.show_page("mcp")
    await dialog.click_button("Add from file…")
    await dialog.select_path(file_path)
    await dialog.wait_for_text("Failed")
    await dialog.run_action("Error output of mine")
    assert "<i>no database</i>" in dialog.window.current_page.findChild(CodeView).get_text()
    script_path.write_text("import runpy; runpy.run_module('mcp_server_time', run_name='__main__')")
    await dialog.run_action("Restart mine")
    await dialog.wait_for_text("Ready")


async def test_workspace_mcp_servers_run_only_while_trusted(dialog, workspace):
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"time": TIME_SERVER_CONFIG}}))
    await dialog.show_page("mcp")
    await dialog.wait_for_text("is not trusted")
    assert not dialog.services.mcp.list_servers(workspace)
    await dialog.run_action("Review…", dialog_button="Trust and start")
    await dialog.wait_for_text("time, from this workspace")
    await dialog.run_action("Revoke trust")
    await wait_until(lambda: not dialog.services.mcp.list_servers(workspace))
    assert not load_settings().trusted_mcp_files
