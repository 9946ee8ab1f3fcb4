"""Test driver that operates the main window with keyboard and mouse events and reads its visible state."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QLineEdit

from tests.support.polling import wait_until
from workbench.ui.app import open_window
from workbench.ui.runs.model import RunEntry
from workbench.ui.widgets.quick_pick import QuickPickDialog


class WindowDriver:
    """Drives the main window. `composition_root` is None while no window is open."""

    composition_root = None

    async def open_window(self, target=None, demo=False):
        """Open and activate the window, wait for the sandbox indicator to appear, and return the driver."""
        self.composition_root = open_window(QApplication.instance(), target, demo)
        self.window = self.composition_root.window
        await self.activate_window()
        await wait_until(lambda: self.window.status_bar.sandbox_indicator.isVisible())
        return self

    async def quit_application(self):
        """Run the shutdown sequence without asking for confirmation."""
        composition_root, self.composition_root = self.composition_root, None
        await composition_root.shutdown_controller.perform_shutdown()

    async def restart_application(self):
        """Quit, then open a new window with the same data directory."""
        await self.quit_application()
        await self.open_window()

    async def activate_window(self):
        """Activate the window and wait until it is active."""
        self.window.activateWindow()
        await wait_until(self.window.isActiveWindow)

    @property
    def run(self):
        """The displayed run, or None on the new run page."""
        return self.composition_root.view_controller.run

    @property
    def chat_text(self):
        """The plain text of the chat view."""
        return self.composition_root.view_controller.chat_view.get_text()

    @property
    def draft_text(self):
        """The text in the composer."""
        return self.window.composer.draft.text

    @property
    def banner_text(self):
        """The text of all banners, joined with newlines."""
        return "\n".join(self.window.banners.texts)

    @property
    def status_texts(self):
        """The texts of the visible status bar indicators."""
        return [
            button.text()
            for button in self.window.status_bar.findChildren(QAbstractButton)
            if button.isVisible()
        ]

    @property
    def run_entries(self):
        """The entries in the run list, without the date headings."""
        return [item for item in self.window.runs_pane.model.items if isinstance(item, RunEntry)]

    def type_text(self, text):
        """Type `text` into the focused widget."""
        QTest.keyClicks(self._get_focus_widget(), text)

    def press_keys(self, *keys):
        """Send each key sequence in `keys`, such as "Ctrl+N", to the focused widget."""
        for key in keys:
            QTest.keySequence(self._get_focus_widget(), QKeySequence(key))

    async def send_message(self, text):
        """Submit `text` from the composer and wait until it appears in the chat."""
        await self.activate_window()
        self.window.composer.setFocus()
        self.type_text(text)
        self.press_keys("Return")
        await wait_until(lambda: self.run and text in self.chat_text)

    async def wait_until_idle(self):
        """Wait until the displayed run has at least one row and is not busy."""
        await wait_until(lambda: self.run and self.run.rows and not self.composition_root.current_run.is_busy)

    async def run_turn(self, text):
        """Send `text` and wait until the turn ends."""
        await self.send_message(text)
        await self.wait_until_idle()

    async def wait_for_approval_dialog(self):
        """Wait until the approval dialog accepts input, and return it."""
        return await wait_until(
            lambda: (
                (dialog := self.composition_root.approval_controller.dialog)
                and dialog.can_submit_answer
                and dialog
            )
        )

    def find_button(self, name, parent=None):
        """Return the visible, enabled button whose text or accessible name is `name`, or None."""
        buttons = (parent or self.window).findChildren(QAbstractButton)
        enabled_buttons = (button for button in buttons if button.isVisible() and button.isEnabled())
        return next(
            (button for button in enabled_buttons if name in (button.text(), button.accessibleName())), None
        )

    async def click_button(self, name, parent=None):
        """Wait for the button `name` in `parent` (default: the window), and click it."""
        QTest.mouseClick(await wait_until(lambda: self.find_button(name, parent)), Qt.MouseButton.LeftButton)

    async def wait_for_dialog(self, dialog_type=QDialog):
        """Wait for a visible dialog of `dialog_type`, and return it."""
        return await wait_until(
            lambda: next(
                (dialog for dialog in self.window.findChildren(dialog_type) if dialog.isVisible()), None
            )
        )

    async def click_dialog_button(self, name):
        """Wait for a dialog, click its button `name`, and reactivate the window."""
        await self.click_button(name, await self.wait_for_dialog())
        await self.activate_window()

    async def choose_item(self, text):
        """Filter the quick pick dialog by `text` and accept the first match."""
        field = (await self.wait_for_dialog(QuickPickDialog)).search_field
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)

    async def run_palette_command(self, title):
        """Run the first command palette entry that matches `title`."""
        await self.activate_window()
        self.press_keys("Ctrl+K")
        await self.choose_item(title)

    async def select_path(self, path):
        """Wait for a file dialog and accept it with `path`."""
        dialog = await self.wait_for_dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def select_option(self, picker, name):
        """Trigger the action `name` in the menu of `picker`."""
        picker.menu().aboutToShow.emit()
        next(action for action in picker.menu().actions() if action.text() == name).trigger()

    async def open_run(self, title):
        """Click the run list entry with `title` and wait until that run is displayed."""
        runs_pane = self.window.runs_pane
        entry = await wait_until(
            lambda: next((entry for entry in self.run_entries if entry.title == title), None)
        )
        position = runs_pane.list_view.visualRect(runs_pane.model.find_run_index(entry.run.id)).center()
        QTest.mouseClick(runs_pane.list_view.viewport(), Qt.MouseButton.LeftButton, pos=position)
        await wait_until(lambda: self.run and self.run.id == entry.run.id)

    def drop_file(self, path, target=None):
        """Send drag and drop events for `path` to `target` (default: the window)."""
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(path)])
        event_arguments = (
            Qt.DropAction.CopyAction,
            mime_data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
        QApplication.sendEvent(target or self.window, QDragEnterEvent(QPointF(5, 5), *event_arguments))
        QApplication.sendEvent(target or self.window, QDropEvent(QPointF(5, 5), *event_arguments))

    def _get_focus_widget(self):
        return QApplication.activePopupWidget() or QApplication.focusWidget() or self.window
