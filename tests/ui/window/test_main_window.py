"""Tests for the main window's drafts, workspace selection, settings, actions and lifecycle."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
import shiboken6
from PySide6.QtCore import QObject, QPoint
from PySide6.QtGui import QContextMenuEvent, QKeySequence
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QLineEdit, QPlainTextEdit

from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from tests.support.system_requirements import require_program
from tests.support.widgets import has_active_timer
from workbench.settings.store import get_settings_path, load_settings, save_settings
from workbench.ui.actions.definitions import MENU_DEFINITIONS
from workbench.ui.theme import theme

REPOSITORY_ROOT = Path(__file__).parents[3]
ACTION_DEFINITIONS = [action for groups in MENU_DEFINITIONS.values() for group in groups for action in group]


async def test_drafts_persist_across_run_switch_and_restart(app, server):
    server.queue_responses(emit_text("Hello."))
    await app.run_turn("First")
    app.type_text("for the first run")
    app.press_keys("Ctrl+N")
    assert app.draft_text == ""
    app.type_text("for a new run")
    await app.restart_application()
    assert app.draft_text == "for a new run"
    await app.open_run("First")
    assert app.draft_text == "for the first run"


async def test_send_prompts_for_workspace_and_confirms_home_directory(driver, server, workspace, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: workspace.parent)
    await driver.open_window()
    driver.type_text("Tidy up")
    driver.press_keys("Return")
    await driver.select_path(workspace.parent)
    await driver.click_dialog_button("Cancel")
    run_manager = driver.composition_root.run_manager
    assert (driver.run, driver.draft_text, run_manager.workspace) == (None, "Tidy up", None)

    server.queue_responses(emit_text("Tidy."))
    driver.press_keys("Return")
    await driver.select_path(workspace)
    await driver.wait_until_idle()
    assert driver.run.state.workspace == str(workspace)
    await wait_until(lambda: load_settings().recent_workspaces == [str(workspace)])


async def test_corrupt_settings_are_reported_preserved_and_block_turns(app, server):
    valid_json = get_settings_path().read_text()
    get_settings_path().write_text(corrupt_json := valid_json[:-9])
    app.type_text("Go")
    app.press_keys("Return")
    await wait_until(lambda: "settings.json is not valid JSON" in app.banner_text and app.draft_text == "Go")
    app.press_keys("Ctrl+=")
    await app.composition_root.preferences.wait_for_pending_write()
    assert (get_settings_path().read_text(), server.requests) == (corrupt_json, [])
    get_settings_path().write_text(valid_json)
    await app.click_button("Reload")
    assert "settings.json" not in app.banner_text


async def test_layout_zoom_and_theme_persist_across_restart(app):
    app.window.resize(790, 640)
    app.press_keys("Ctrl+B", "Ctrl+=")
    await app.run_palette_command("dark")
    await wait_until(lambda: theme.is_dark)
    await app.quit_application()
    theme.apply_theme(QApplication.instance(), "light")
    await app.open_window()
    assert (theme.is_dark, theme.zoom, app.window.height()) == (True, 1.1, 640)
    assert (app.window.runs_pane.isVisible(), app.window.inspector.isVisible()) == (False, True)


async def test_settings_dialog_is_single_instance_and_updates_window(app):
    app.press_keys("Ctrl+,")
    dialog = await app.wait_for_dialog()
    await app.composition_root.settings_controller.open_settings("limits")
    assert app.window.findChildren(type(dialog)) == [dialog]
    save_settings(mode="read_only")
    dialog.settings_changed.emit()
    await wait_until(lambda: app.find_button("Read only", app.window.composer))
    dialog.close()


async def test_narrow_window_shows_last_requested_side_pane(app):
    app.window.resize(800, 600)
    await wait_until(lambda: not app.window.inspector.isVisible())
    app.press_keys("Ctrl+J")
    assert (app.window.runs_pane.isVisible(), app.window.inspector.isVisible()) == (False, True)


async def test_idle_window_has_named_controls_and_no_active_timer(app, server):
    server.queue_responses(emit_tool_call("list_files"), emit_text("Empty."))
    await app.run_turn("Look")
    control_types = (QAbstractButton, QAbstractItemView, QLineEdit, QPlainTextEdit)
    controls = [
        control
        for control_type in control_types
        for control in app.window.findChildren(control_type)
        if control.isVisible()
    ]
    assert [
        control
        for control in controls
        if not (control.accessibleName() or (isinstance(control, QAbstractButton) and control.text()))
    ] == []
    await wait_until(lambda: not has_active_timer(app.window))


async def test_shutdown_deletes_qt_objects_without_garbage_collection(app):
    owners = [app.composition_root, app.composition_root.run_manager, app.window.runs_pane]
    qt_objects = [
        qt_object for owner in owners for qt_object in vars(owner).values() if isinstance(qt_object, QObject)
    ]

    await app.quit_application()

    await wait_until(lambda: not shiboken6.isValid(app.window))
    assert [type(qt_object) for qt_object in qt_objects if shiboken6.isValid(qt_object)] == []


def test_manual_lists_exactly_declared_shortcuts():
    shortcuts_section = (
        (REPOSITORY_ROOT / "docs" / "window.md").read_text(encoding="utf-8").partition("## Shortcuts")[2]
    )
    declared_shortcuts = [
        (action.shortcut, action.title.rstrip("…")) for action in ACTION_DEFINITIONS if action.shortcut
    ]
    assert re.findall(r"^\| `(.+?)` \| (.+?) \|$", shortcuts_section, re.MULTILINE) == declared_shortcuts
    assert len({QKeySequence(keys).toString() for keys, _ in declared_shortcuts} - {""}) == len(
        declared_shortcuts
    )


async def test_proposal_sends_desktop_notification_only_in_background(app, server, monkeypatch):
    pytest.importorskip("jeepney", reason="D-Bus notifications are available only on Linux")
    from jeepney import new_method_return
    from jeepney.bus_messages import message_bus
    from jeepney.io.blocking import open_dbus_connection

    command = [require_program("dbus-daemon"), "--session", "--print-address", "--nofork"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", daemon.stdout.readline().strip())
            with open_dbus_connection() as bus_connection:
                bus_connection.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
                server.set_default_response(emit_tool_call("write_file", path="a", content="a"))
                await app.send_message("In front")
                await wait_until(lambda: app.composition_root.approval_controller.dialog)
                app.press_keys("Ctrl+N")
                app.type_text("Behind")
                app.press_keys("Return")
                app.window.hide()
                message = await asyncio.to_thread(bus_connection.receive, timeout=20)
                bus_connection.send(new_method_return(message, "u", (1,)))
        finally:
            daemon.terminate()
    assert message.body[3:5] == ("Behind", "This run is waiting for your approval.")


FAULT_INJECTION_SCRIPT = """
import os, sys
from PySide6.QtCore import QTimer
from workbench.settings import keys
from workbench.ui import app, composition_root

async def start_with_fault(self, *arguments):
    print(*{"anthropic", "markdown_it", "pygments", "keyring", "sqlite3"} & set(sys.modules))
    await keys.load_key(os.environ["ANTHROPIC_BASE_URL"])
    QTimer.singleShot(0, lambda: int(os.environ["ANTHROPIC_API_KEY"]))
    composition_root.error_signals.error_reported.connect(
        lambda: (print(self.window.banners.texts), self.window.close())
    )

composition_root.CompositionRoot.finish_startup = start_with_fault
sys.exit(app.main(None, False))
"""


def test_app_defers_slow_imports_and_reports_unexpected_error_without_key_leak(server, home):
    result = subprocess.run(
        [sys.executable, "-c", FAULT_INJECTION_SCRIPT], capture_output=True, text=True, cwd=REPOSITORY_ROOT
    )
    imported_modules, banner_text = result.stdout.splitlines()
    error_log = (home / "errors.log").read_text()
    assert (result.returncode, imported_modules) == (0, "")
    assert "Unexpected error: ValueError" in banner_text
    assert "Traceback" in error_log
    assert server.key not in banner_text + error_log + result.stderr


async def test_row_context_menu_closes_when_displayed_run_changes(app, server):
    server.queue_responses(emit_text("Hello."))
    await app.run_turn("First")
    await app.run_palette_command("Try the scripted demo")
    chat_view = app.composition_root.view_controller.chat_view
    QApplication.sendEvent(
        chat_view, QContextMenuEvent(QContextMenuEvent.Reason.Keyboard, QPoint(), QPoint())
    )
    assert QApplication.activePopupWidget() and app.run.state.title == "First"
    await wait_until(lambda: app.run.state.title != "First")
    assert QApplication.activePopupWidget() is None
