"""Shuts the window down without losing state or leaving child processes running."""

import asyncio
from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from workbench.common.formatting import format_count
from workbench.ui.controllers.draft import DraftController
from workbench.ui.runs.pane import RunsPane
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.state.window_state import WindowLayout, WindowState, save_window_state
from workbench.ui.tasks import cancel_all_tasks, spawn_task
from workbench.ui.widgets import confirm_action

QUIT_CONFIRMATION_MESSAGE = "Active runs are stopped and can be continued later. Pending proposals are kept."


class ShutdownController:
    """Confirms and performs shutdown. Await `shutdown_requested`, then call `perform_shutdown`."""

    def __init__(
        self,
        run_manager: RunManager,
        preferences: PreferenceStore,
        agent_factory: AgentFactory,
        draft_controller: DraftController,
        *,
        window: QWidget,
        runs_pane: RunsPane,
        get_layout_state: Callable[[], WindowLayout],
    ) -> None:
        self.shutdown_requested = asyncio.Event()
        self._run_manager = run_manager
        self._preferences = preferences
        self._agent_factory = agent_factory
        self._draft_controller = draft_controller
        self._window = window
        self._runs_pane = runs_pane
        self._get_layout_state = get_layout_state
        self._confirmation_task: asyncio.Task[None] | None = None

    def request_shutdown(self) -> None:
        """Set `shutdown_requested`, after asking for confirmation if any run is busy."""
        if not self._run_manager.busy_runs:
            self.shutdown_requested.set()
        elif self._confirmation_task is None or self._confirmation_task.done():
            self._confirmation_task = spawn_task(self._confirm_shutdown())

    async def perform_shutdown(self) -> None:
        """Suspend all runs, save the layout, settings and draft, close the services and delete the window."""
        save_window_state(WindowState(self._get_layout_state(), self._run_manager.current_run_id))
        self._window.hide()
        self._runs_pane.stop_watching()
        try:
            await self._run_manager.suspend_runs()
            await self._preferences.wait_for_pending_write()
            await cancel_all_tasks()
            self._draft_controller.save_current_draft()
        finally:
            # Close the services first, because each MCP server that exits updates the status bar.
            await self._agent_factory.close_services()
            self._window.deleteLater()

    async def _confirm_shutdown(self) -> None:
        title = f"Quit with {format_count(len(self._run_manager.busy_runs), 'run')} in progress?"
        if await confirm_action(self._window, title, QUIT_CONFIRMATION_MESSAGE, "Quit", danger=True):
            self.shutdown_requested.set()
