"""Keeps the header, the window title and the start page in sync with the current run and workspace."""

from collections.abc import Callable
from pathlib import Path

from workbench.common.formatting import format_single_line
from workbench.ui.controllers.run_view import RunViewController
from workbench.ui.controllers.workspace import has_workspace
from workbench.ui.formatting import UNTITLED_RUN_LABEL
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.welcome.start_page import StartPage
from workbench.ui.window.header import RunHeader

_ORIGIN_BADGE_LABELS = {"fork": "Fork", "rerun": "Rerun", "import": "Imported"}


class HeaderController:
    """Displays the title, workspace and origin of the current run."""

    def __init__(
        self,
        run_manager: RunManager,
        preferences: PreferenceStore,
        view_controller: RunViewController,
        *,
        header: RunHeader,
        start_page: StartPage,
        set_window_title: Callable[[str], None],
    ) -> None:
        self._run_manager = run_manager
        self._preferences = preferences
        self._view_controller = view_controller
        self._header = header
        self._start_page = start_page
        self._set_window_title = set_window_title
        run_manager.state_changed.connect(self._update_widgets)
        preferences.settings_changed.connect(self._update_widgets)
        view_controller.source_changed.connect(self._update_widgets)
        self._update_widgets()

    def _update_widgets(self) -> None:
        run, settings = self._view_controller.run, self._preferences.settings
        title = (run.state.title if run else "") or UNTITLED_RUN_LABEL
        workspace = self._get_displayed_workspace()
        self._header.show_run(title, workspace, self._get_badge_text(), is_saved=run is not None)
        self._header.set_replay_button_checked(self._view_controller.replay is not None)
        # Qt treats a single "[*]" as the placeholder for its unsaved-changes marker.
        window_title = format_single_line(title).replace("[*]", "[*][*]")
        self._set_window_title(f"{window_title} – Workbench" if run else "Workbench")
        self._start_page.set_workspace(self._run_manager.new_run_workspace, settings.recent_workspaces)

    def _get_displayed_workspace(self) -> Path | None:
        """Return the current workspace, or None for a rerun whose temporary workspace has been deleted."""
        run = self._view_controller.run
        if run and run.state.has_origin("rerun") and not has_workspace(run):
            return None
        return self._run_manager.workspace

    def _get_badge_text(self) -> str:
        if (open_run := self._run_manager.current_run) is None:
            return ""
        if open_run.is_demo:
            return "Scripted demo"
        state = open_run.run.state
        return _ORIGIN_BADGE_LABELS.get(state.origin.kind, "") if state.origin else ""
