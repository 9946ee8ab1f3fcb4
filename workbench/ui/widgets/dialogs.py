"""Awaitable prompts and file dialogs. They avoid `exec`, whose nested event loop would stall every run."""

import asyncio
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QDialog, QFileDialog, QLineEdit, QWidget

from workbench.ui.theme import get_icon, theme
from workbench.ui.widgets.controls import create_button, create_label
from workbench.ui.widgets.layouts import STRETCH, create_column, create_row

# Without a native file dialog, Qt shows its own, whose black arrows are invisible in the dark theme.
_NAVIGATION_BUTTON_ICONS = {
    "backButton": "chevron-left",
    "forwardButton": "chevron-right",
    "toParentButton": "chevron-up",
}


async def run_dialog(dialog: QDialog) -> bool:
    """Show `dialog`, wait for it to close, and return whether it was accepted.

    The dialog is deleted when the caller next awaits, so read its state immediately.
    """
    result_future: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    dialog.finished.connect(lambda code: None if result_future.done() else result_future.set_result(code))
    dialog.show()
    try:
        return await result_future == QDialog.DialogCode.Accepted
    finally:
        dialog.close()
        dialog.deleteLater()


class PromptDialog(QDialog):
    """A dialog with a title, `content`, a dismiss button and one action button.

    If `danger` is true, the action is styled as destructive and is not the default button.
    """

    def __init__(
        self,
        parent: QWidget,
        title: str,
        action_label: str,
        *content: QWidget,
        danger: bool = False,
        dismiss_label: str = "Cancel",
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(theme.scale_px(440))
        self.action_button = create_button(
            action_label, self.accept, variant="danger" if danger else "primary"
        )
        self.action_button.setDefault(not danger)
        buttons = create_row(STRETCH, create_button(dismiss_label, self.reject), self.action_button)
        title_label = create_label(title, "title", wrap=True)
        self.setLayout(create_column(title_label, *content, 6, buttons, spacing=10, margins=20))


async def confirm_action(
    parent: QWidget, title: str, text: str, action_label: str = "OK", *, danger: bool = False
) -> bool:
    """Show a `PromptDialog` with `text`, and return whether the user chose the action."""
    return await run_dialog(
        PromptDialog(parent, title, action_label, create_label(text, "muted", wrap=True), danger=danger)
    )


async def prompt_for_text(parent: QWidget, title: str, action_label: str, text: str = "") -> str | None:
    """Show a line edit containing `text`. Return the stripped input, or None if it is blank or cancelled."""
    field = QLineEdit(text)
    field.setAccessibleName(title)
    field.selectAll()
    if not await run_dialog(PromptDialog(parent, title, action_label, field)):
        return None
    return field.text().strip() or None


async def pick_files(
    parent: QWidget, title: str, initial_directory: Path | None = None, name_filter: str = ""
) -> list[Path]:
    """Prompt for existing files that match the Qt `name_filter`. Return an empty list if cancelled."""
    return await _run_file_dialog(
        _create_file_dialog(parent, title, initial_directory, name_filter, QFileDialog.FileMode.ExistingFiles)
    )


async def pick_directory(parent: QWidget, title: str, initial_directory: Path | None = None) -> Path | None:
    """Prompt for an existing directory. Return None if cancelled."""
    dialog = _create_file_dialog(parent, title, initial_directory, "", QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return next(iter(await _run_file_dialog(dialog)), None)


async def pick_save_path(parent: QWidget, title: str, default_name: str) -> Path | None:
    """Prompt for a path to save to, suggesting `default_name` and its suffix. Return None if cancelled."""
    dialog = _create_file_dialog(parent, title, None, "", QFileDialog.FileMode.AnyFile)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(Path(default_name).suffix)
    dialog.selectFile(default_name)
    return next(iter(await _run_file_dialog(dialog)), None)


def _create_file_dialog(
    parent: QWidget, title: str, initial_directory: Path | None, name_filter: str, mode: QFileDialog.FileMode
) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(initial_directory or Path.home()), name_filter)
    dialog.setFileMode(mode)
    dialog.setWindowModality(Qt.WindowModality.WindowModal)  # some platforms support no other modality
    for button_name, icon_name in _NAVIGATION_BUTTON_ICONS.items():
        if navigation_button := dialog.findChild(QAbstractButton, button_name):
            navigation_button.setIcon(get_icon(icon_name))
    return dialog


async def _run_file_dialog(dialog: QFileDialog) -> list[Path]:
    return [Path(path) for path in dialog.selectedFiles()] if await run_dialog(dialog) else []
