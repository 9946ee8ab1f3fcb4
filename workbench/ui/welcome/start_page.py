"""The page shown for a new run before its first message."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from workbench.common.formatting import format_single_line
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_placeholder,
    create_row,
    escape_mnemonics,
    format_plain_tooltip,
)

MAX_VISIBLE_RECENT_WORKSPACES = 4


class StartPage(QWidget):
    """Names the current workspace, and offers to open a workspace or start the demo."""

    workspace_requested = Signal()
    recent_workspace_selected = Signal(Path)
    demo_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._heading_label = create_label(role="headline", wrap=True)
        self._description_label = create_placeholder()
        self._open_button = create_button(
            "Open a workspace…", self.workspace_requested.emit, icon_name="folder"
        )
        self._recent_buttons = [
            create_button("", partial(self._select_recent_workspace, index), variant="quiet")
            for index in range(MAX_VISIBLE_RECENT_WORKSPACES)
        ]
        self._recent_label = create_label("Recent", "small")
        self._recent_directories: list[Path] = []
        self._heading_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        demo_button = create_button("Try the scripted demo", self.demo_requested.emit, icon_name="play")
        actions_layout = create_row(STRETCH, self._open_button, demo_button, STRETCH)
        recent_layout = create_row(STRETCH, self._recent_label, 6, *self._recent_buttons, STRETCH, spacing=0)
        self.setLayout(
            create_column(
                STRETCH,
                self._heading_label,
                self._description_label,
                12,
                actions_layout,
                4,
                recent_layout,
                STRETCH,
                margins=24,
            )
        )
        self.setMinimumWidth(1)

    def set_workspace(self, workspace: Path | None, recent_paths: list[str]) -> None:
        """Show `workspace`, or a prompt to choose one if it is None.

        The first `MAX_VISIBLE_RECENT_WORKSPACES` entries of `recent_paths` other than `workspace` become
        buttons.
        """
        if workspace:
            workspace_name = format_single_line(workspace.name or str(workspace), 40)
            self._heading_label.setText(f"What do you want to do in {workspace_name}?")
            self._description_label.setText(
                "You see every step as it happens, and you decide which changes are applied."
            )
        else:
            self._heading_label.setText("Choose a folder to work in")
            self._description_label.setText(
                "Claude reads the files in it, and asks before reading anything outside."
            )
        other_directories = [Path(path) for path in recent_paths if Path(path) != workspace]
        self._recent_directories = other_directories[:MAX_VISIBLE_RECENT_WORKSPACES]
        self._recent_label.setVisible(bool(self._recent_directories))
        for index, recent_button in enumerate(self._recent_buttons):
            recent_button.setVisible(index < len(self._recent_directories))
        for recent_button, directory in zip(self._recent_buttons, self._recent_directories, strict=False):
            recent_button.setText(escape_mnemonics(format_single_line(directory.name or str(directory), 18)))
            recent_button.setToolTip(format_plain_tooltip(str(directory)))

    def _select_recent_workspace(self, index: int) -> None:
        self.recent_workspace_selected.emit(self._recent_directories[index])
