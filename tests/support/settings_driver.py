"""Test driver that operates the settings dialog and finds its controls by accessible name."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLabel, QPlainTextEdit, QWidget

from tests.support.polling import wait_until
from tests.support.window_driver import WindowDriver
from workbench.ui.settings.dialog import UNSAVED_CHANGES_MESSAGE, SettingsDialog


class SettingsDriver(WindowDriver):
    """Drives a SettingsDialog, which is stored in `window`."""

    def __init__(self, services, workspace):
        self.services = services
        self.workspace = workspace
        self.window = None

    async def show_page(self, page):
        """Create the dialog if necessary, show the page with the ID `page`, and activate the dialog."""
        if self.window is None:
            self.window = SettingsDialog(self.services, self.workspace)
            self.window.resize(800, 600)
        self.window.show_page(page)
        self.window.show()
        await self.activate_window()

    @property
    def visible_text(self):
        """The text of all visible labels and buttons, joined with newlines."""
        labels = [*self.window.findChildren(QLabel), *self.window.findChildren(QAbstractButton)]
        return "\n".join(label.text() for label in labels if label.isVisible())

    async def wait_for_text(self, text):
        """Wait until `visible_text` contains `text`."""
        try:
            await wait_until(lambda: text in self.visible_text)
        except AssertionError:
            raise AssertionError(f"Timed out waiting for {text!r} in:\n{self.visible_text}") from None

    def find_control(self, name):
        """Return the visible widget on the current page whose accessible name is `name`."""
        widgets = self.window.current_page.findChildren(QWidget)
        return next(widget for widget in widgets if widget.accessibleName() == name and widget.isVisible())

    def fill_field(self, name, text):
        """Focus the field `name` and replace its content with `text`."""
        field = self.find_control(name)
        field.setFocus()
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Backspace)
        if isinstance(field, QPlainTextEdit):
            field.insertPlainText(text)
        else:
            field.insert(text)

    async def submit_field(self, name, text):
        """Set the field `name` to `text`, press Return, and wait for pending actions."""
        self.fill_field(name, text)
        self.press_keys("Return")
        await self.wait_until_idle()

    async def select_option(self, name, option):
        """Select `option` in the combo box `name` once it is listed, and wait for pending actions."""
        combo_box = self.find_control(name)
        await wait_until(lambda: combo_box.findText(option) >= 0)
        combo_box.setCurrentText(option)
        combo_box.activated.emit(combo_box.currentIndex())
        await self.wait_until_idle()

    async def click_button(self, name, parent=None):
        """Press Space on the button `name`, because a mouse click can miss a check box's label."""
        QTest.keyClick(await wait_until(lambda: self.find_button(name, parent)), Qt.Key.Key_Space)

    async def run_action(self, name, dialog_button=None):
        """Click the button `name`, then `dialog_button` (if given) in its dialog, and wait until idle."""
        await self.click_button(name)
        if dialog_button:
            await self.click_dialog_button(dialog_button)
        await self.wait_until_idle()

    async def wait_until_idle(self):
        """Wait until the current page has no pending actions."""
        await wait_until(lambda: not self.window.current_page.pending_actions)

    async def close_dialog(self):
        """Close the dialog, and close it again if it warns about unsaved changes."""
        self.window.close()
        await wait_until(
            lambda: (
                self.window.isHidden()
                or (UNSAVED_CHANGES_MESSAGE in self.visible_text and self.window.close())
            )
        )
