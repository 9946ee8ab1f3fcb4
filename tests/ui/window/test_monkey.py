"""Monkey test: random mouse, keyboard and menu input with random model responses must raise no exception.

The seed determines the actions but not their timing, so pytest collects this file only when given its path.
"""

import asyncio
import os
import tempfile
from random import Random

import pytest
import shiboken6
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QApplication,
    QDialog,
    QFileDialog,
    QMenu,
    QSlider,
    QTabBar,
)

from tests.support.server import build_http_error, drop_connection, emit_text, emit_thinking, emit_tool_call
from workbench.ui.settings.dialog import SettingsDialog
from workbench.ui.tasks import error_signals
from workbench.ui.widgets.quick_pick import QuickPickDialog

ACTION_COUNT = 400
LEFT_BUTTON = Qt.MouseButton.LeftButton
KEY_SEQUENCES = (
    "Up Down Left Right Home End PgUp PgDown Space Tab Shift+Tab Return Esc Ctrl+A Ctrl+C Delete a e n"
)
MARKDOWN_RESPONSE = (
    "## Plan\n\n- one **two** `three`\n\n```python\nprint(1)\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n" * 3
)
# Rejected immediately: these dialogs can access paths outside tmp_path, change the endpoint, or quit.
EXCLUDED_DIALOG_TYPES = QFileDialog | SettingsDialog | QuickPickDialog


def build_random_response(rng):
    path = f"{rng.choice('abc')}.txt"
    tool_calls = [
        emit_tool_call("read_file", path=path),
        emit_tool_call("write_file", path=f"new{rng.randrange(10_000)}.py", content="print(1)\n" * 20),
        emit_tool_call("edit_file", path="a.txt", old_text="two", new_text="two!", replace_all=True),
        emit_tool_call("delete_file", path=path),
        emit_tool_call("run_command", command=f"echo more | tee -a {path}"),
        emit_tool_call("delegate", task="Look around"),
        emit_tool_call("remember", note="A note"),
        emit_tool_call("list_files"),
    ]
    tool_response = sum(
        rng.sample(tool_calls, rng.randint(1, 3)), emit_thinking("Hm.") + emit_text("First this.")
    )
    error_response = build_http_error(rng.choice([400, 429, 529]), retry_after=0)
    responses = [
        tool_response,
        emit_text(MARKDOWN_RESPONSE, chunk_size=20, chunk_interval=0.004),
        error_response,
        emit_text("Half", drop_connection()),
    ]
    return rng.choices(responses, weights=[12, 6, 1, 1])[0]


def find_enabled_widgets(parent, *widget_types):
    children = (child for widget_type in widget_types for child in parent.findChildren(widget_type))
    return [child for child in children if child.isVisible() and child.isEnabled()]


class RandomUser:
    def __init__(self, app, rng):
        self.app = app
        self.rng = rng

    async def perform_action(self):
        await asyncio.sleep(self.rng.choice([0, 0, 0.005, 0.02, 0.06, 0.15]))
        open_dialogs = find_enabled_widgets(self.app.window, QDialog)
        dialog = QApplication.activeModalWidget() or next(iter(open_dialogs), None)
        if popup := QApplication.activePopupWidget():
            self.activate_popup_action(popup)
        elif dialog and (isinstance(dialog, EXCLUDED_DIALOG_TYPES) or self.rng.random() < 0.15):
            dialog.reject()
        elif not dialog and self.rng.random() < 0.01:
            await self.app.restart_application()
        else:
            top_level_widget = dialog or self.app.window
            top_level_widget.activateWindow()
            action_weights = {
                self.click_button: 23,
                self.perform_mouse_gesture: 25,
                self.press_key: 17,
                self.resize_window: 2,
            }
            action_weights |= {} if dialog else {self.send_message: 12, self.activate_menu_bar_action: 20}
            self.rng.choices(list(action_weights), list(action_weights.values()))[0](top_level_widget)

    def choose_item(self, choices, get_label=lambda choice: choice.text()):
        """Print the label of a random item of `choices` other than Quit and return the item, or None."""
        choices = [choice for choice in choices if not get_label(choice).startswith("Quit")]
        if choice := self.rng.choice(choices or [None]):
            print(get_label(choice))
        return choice

    def activate_popup_action(self, popup):
        actions = popup.actions() if isinstance(popup, QMenu) else []
        if action := self.choose_item([action for action in actions if action.isEnabled() and action.text()]):
            popup.setActiveAction(action)
            QTest.keyClick(popup, Qt.Key.Key_Return)
        if shiboken6.isValid(popup):
            popup.close()

    def send_message(self, window):
        if window.composer.isVisible():
            print("Send")
            QTest.keyClicks(window.composer.editor, "Go on\r")

    def activate_menu_bar_action(self, window):
        menu = self.choose_item(window.menuBar().actions()).menu()
        menu.popup(window.pos())
        self.activate_popup_action(menu)

    def click_button(self, top_level_widget):
        buttons = find_enabled_widgets(top_level_widget, QAbstractButton)
        if button := self.choose_item(buttons, lambda button: button.text() or button.accessibleName()):
            QTest.mouseClick(button, LEFT_BUTTON)

    def perform_mouse_gesture(self, top_level_widget):
        views = find_enabled_widgets(top_level_widget, QAbstractScrollArea, QSlider, QTabBar)
        if not (view := self.choose_item(views, repr)):
            return
        view = view.viewport() if isinstance(view, QAbstractScrollArea) else view
        max_y = min(view.height(), self.rng.choice([150, 2000]))
        start_position = QPoint(self.rng.randint(1, view.width() + 1), self.rng.randint(1, max_y + 1))
        match self.choose_item(["click", "drag", "double_click", "menu"], str):
            case "menu":
                reason = self.rng.choice(list(QContextMenuEvent.Reason))
                QApplication.sendEvent(
                    view, QContextMenuEvent(reason, start_position, view.mapToGlobal(start_position))
                )
            case "double_click":
                QTest.mouseDClick(view, LEFT_BUTTON, pos=start_position)
            case gesture:
                end_position = start_position + QPoint(40, 60) * (gesture == "drag")
                QTest.mousePress(view, LEFT_BUTTON, pos=start_position)
                QTest.mouseMove(view, end_position)
                QTest.mouseRelease(view, LEFT_BUTTON, pos=end_position)

    def press_key(self, top_level_widget):
        self.app.press_keys(self.choose_item(KEY_SEQUENCES.split(), str))

    def resize_window(self, top_level_widget):
        top_level_widget.resize(*self.choose_item([(800, 600), (1100, 700), (1400, 900)], str))


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROUNDS", "5"))))
async def test_random_input_raises_no_exception(app, server, workspace, seed, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # The demo creates temporary directories.
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: True)
    (workspace / "a.txt").write_text("one\ntwo\nthree\n" * 20)
    response_rng = Random(seed)
    server.set_default_response(lambda request: build_random_response(response_rng))
    server.allow_rejection("model: ")  # Typing in a model field produces an unknown model ID.
    user, tracebacks = RandomUser(app, Random(seed)), []
    connection = error_signals.error_reported.connect(
        lambda text, details: details and tracebacks.append(details)
    )
    for _ in range(ACTION_COUNT):
        await user.perform_action()
        if tracebacks:
            break
    error_signals.disconnect(connection)
    for dialog in find_enabled_widgets(app.window, QDialog, QMenu):
        dialog.close()
    assert not tracebacks, tracebacks[0]
