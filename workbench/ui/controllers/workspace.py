"""Selects the workspace directory of a run."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_path
from workbench.runs.events import WorkspaceChosen
from workbench.runs.run import Run
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.widgets import confirm_action
from workbench.ui.widgets.dialogs import pick_directory

MAX_RECENT_WORKSPACES = 12
BROAD_WORKSPACE_WARNING_TEMPLATE = (
    "Claude could read nearly everything in {} without asking. A project folder is safer."
)


def has_workspace(run: Run) -> bool:
    """Return whether `run` has a workspace and that directory exists."""
    return run.state.workspace is not None and Path(run.state.workspace).is_dir()


class WorkspaceController:
    """Asks for and validates workspaces, and maintains the list of recent ones."""

    def __init__(
        self, run_manager: RunManager, preferences: PreferenceStore, *, dialog_parent: QWidget
    ) -> None:
        self._run_manager = run_manager
        self._preferences = preferences
        self._dialog_parent = dialog_parent

    @property
    def _recent_workspaces(self) -> list[Path]:
        return [Path(path) for path in self._preferences.settings.recent_workspaces]

    def reopen_last_workspace(self) -> None:
        """Use the most recent workspace for new runs, if it still exists."""
        if self._recent_workspaces and self._recent_workspaces[0].is_dir():
            self._run_manager.set_new_run_workspace(self._recent_workspaces[0])

    async def open_workspace(self, directory: Path | None = None) -> None:
        """Show the new-run page with `directory` as its workspace. If `directory` is None, ask for one.

        Raises WorkbenchError if `directory` does not exist.
        """
        if selected_directory := await self._select_directory(directory):
            self._run_manager.set_new_run_workspace(selected_directory)
            self._run_manager.set_current_run(None)

    async def open_recent_workspace(self) -> None:
        """Let the user pick a recent workspace, and open it."""
        from workbench.ui.widgets.quick_pick import QuickPickOption, pick_option

        recent_workspaces = self._recent_workspaces
        options = [
            QuickPickOption(directory.name or str(directory), format_path(directory))
            for directory in recent_workspaces
        ]
        if (index := await pick_option(self._dialog_parent, "Open a recent workspace", options)) is not None:
            await self.open_workspace(recent_workspaces[index])

    async def choose_run_workspace(self, run: Run) -> None:
        """Ask for a workspace and record it in `run`, which was imported or whose workspace was deleted."""
        if selected_directory := await self._select_directory(None):
            open_run = self._run_manager.add_run(run)
            open_run.run.record_event(WorkspaceChosen(str(selected_directory)))

    async def _select_directory(self, directory: Path | None) -> Path | None:
        """Return the resolved `directory`, asking for one if it is None, and add it to the recent workspaces.

        Returns None if the user cancels.
        """
        from workbench.workspace.paths import Workspace, should_confirm_workspace

        directory = directory or await pick_directory(
            self._dialog_parent, "Open a workspace", self._run_manager.new_run_workspace
        )
        if directory is None:
            return None
        directory = directory.resolve()
        other_paths = [str(other_path) for other_path in self._recent_workspaces if other_path != directory]
        if not directory.is_dir():
            self._preferences.update_settings(recent_workspaces=other_paths)
            raise WorkbenchError(f"The folder {directory} no longer exists. Choose another.")
        Workspace(directory).require_root()
        if should_confirm_workspace(directory):
            title, text = (
                "Use this entire folder as the workspace?",
                BROAD_WORKSPACE_WARNING_TEMPLATE.format(directory),
            )
            if not await confirm_action(self._dialog_parent, title, text, "Use folder", danger=True):
                return None
        self._preferences.update_settings(
            recent_workspaces=[str(directory), *other_paths][:MAX_RECENT_WORKSPACES]
        )
        return directory
