"""Creates the window's state objects and controllers, and connects their signals."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication

from workbench.runs.log import get_log_path
from workbench.ui.controllers.approval import ApprovalController
from workbench.ui.controllers.draft import DraftController
from workbench.ui.controllers.endpoint import EndpointController
from workbench.ui.controllers.header import HeaderController
from workbench.ui.controllers.mcp import McpController
from workbench.ui.controllers.message import MessageController
from workbench.ui.controllers.recovery import RecoveryController
from workbench.ui.controllers.run_selection import RunSelectionController
from workbench.ui.controllers.run_view import VIEW_MODULES, RunViewController
from workbench.ui.controllers.settings import SettingsController
from workbench.ui.controllers.shutdown import ShutdownController
from workbench.ui.controllers.workspace import WorkspaceController
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.approval_queue import ApprovalQueue
from workbench.ui.state.open_run import OpenRun
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import error_signals, preload_modules, spawn_task
from workbench.ui.window.main_window import MainWindow

if TYPE_CHECKING:
    from workbench.ui.controllers.fork import ForkController
    from workbench.ui.controllers.run_management import RunManagementController

RUN_FILE_SUFFIXES = (".json", ".jsonl")


class CompositionRoot:
    """Owns the object graph of one window, and passes each controller the parts that it uses.

    The constructor requires a running event loop and does only the work that the first paint needs;
    `finish_startup` does the rest.
    """

    def __init__(self, application: QApplication, window: MainWindow, preferences: PreferenceStore) -> None:
        self.window = window
        self.preferences = preferences
        self.approval_queue = ApprovalQueue()
        self.agent_factory = AgentFactory(preferences, self.approval_queue)
        self.run_manager = RunManager(preferences)
        self._create_controllers(application)
        self._reparent_to_window()
        self._connect_window_signals()
        self._connect_controller_signals()

    @cached_property
    def run_management_controller(self) -> "RunManagementController":
        """The controller for saved runs, imported and created on first use."""
        from workbench.ui.controllers.run_management import RunManagementController

        return RunManagementController(
            self.run_manager,
            self.view_controller,
            runs_pane=self.window.runs_pane,
            banners=self.window.banners,
            status_bar=self.window.status_bar,
            dialog_parent=self.window,
        )

    @cached_property
    def fork_controller(self) -> "ForkController":
        """The controller for forks and reruns, imported and created on first use."""
        from workbench.ui.controllers.fork import ForkController

        return ForkController(
            self.run_manager,
            self.preferences,
            self.agent_factory,
            self.selection_controller,
            self.message_controller,
            self.run_management_controller,
            composer=self.window.composer,
            status_bar=self.window.status_bar,
            dialog_parent=self.window,
        )

    @property
    def current_run(self) -> OpenRun:
        """The current run. Raises AssertionError if there is no current run."""
        assert self.run_manager.current_run
        return self.run_manager.current_run

    async def finish_startup(self, target_path: Path | None, demo: bool, last_run_id: str) -> None:
        """Start the background work that follows the first paint, and open the initial content.

        In order of priority, opens the demo if `demo` is true, `target_path` (a workspace or a run file), or
        the run `last_run_id`. That run is not reopened if the composer holds a draft for a new run.
        """
        self.window.runs_pane.start_watching()
        # These imports are several times slower once a worker thread is importing the SDK.
        await preload_modules(*VIEW_MODULES)
        self._start_mcp_controller()
        self.endpoint_controller.refresh_key_status()
        spawn_task(self.settings_controller.probe_sandbox())
        spawn_task(self.message_controller.clean_up_unstarted_runs())
        if demo:
            await self.start_demo()
        elif target_path and target_path.is_dir():
            await self.workspace_controller.open_workspace(target_path)
        elif target_path:
            await self.run_management_controller.import_files([target_path])
        elif last_run_id and get_log_path(last_run_id).exists() and not self.window.composer.draft:
            await self.view_controller.open_run(last_run_id)
            self.window.composer.setFocus()  # The key page may have taken the focus during loading.

    async def start_demo(self) -> None:
        """Start the scripted demo in a new run, and wait for its turn to end."""
        await preload_modules("workbench.agent.demo")
        await self.message_controller.start_demo()

    def _create_controllers(self, application: QApplication) -> None:
        """Create the controllers. Their order here is the order in which they handle a shared signal."""
        run_manager, preferences, agent_factory = self.run_manager, self.preferences, self.agent_factory
        window = self.window
        center_pane, composer = window.center_pane, window.composer
        banners, status_bar = window.banners, window.status_bar

        def get_workspace() -> Path | None:
            return run_manager.workspace

        self.workspace_controller = WorkspaceController(run_manager, preferences, dialog_parent=window)
        self.settings_controller = SettingsController(
            application,
            preferences,
            agent_factory,
            get_workspace,
            banners=banners,
            sandbox_indicator=status_bar.sandbox_indicator,
            dialog_parent=window,
        )
        self.draft_controller = DraftController(run_manager, composer=composer, status_bar=status_bar)
        self.selection_controller = RunSelectionController(
            run_manager, preferences, agent_factory, composer=composer
        )
        self.view_controller = RunViewController(
            run_manager,
            center_pane=center_pane,
            composer=composer,
            runs_pane=window.runs_pane,
            inspector=window.inspector,
            status_bar=status_bar,
        )
        self.header_controller = HeaderController(
            run_manager,
            preferences,
            self.view_controller,
            header=window.header,
            start_page=window.start_page,
            set_window_title=window.setWindowTitle,
        )
        self.message_controller = MessageController(
            run_manager,
            agent_factory,
            self.draft_controller,
            self.workspace_controller,
            center_pane=center_pane,
            composer=composer,
        )
        self.approval_controller = ApprovalController(
            self.approval_queue,
            self.view_controller,
            center_pane=center_pane,
            composer=composer,
            banners=banners,
        )
        self.recovery_controller = RecoveryController(
            run_manager,
            self.view_controller,
            self.message_controller,
            self.workspace_controller,
            banners=banners,
        )
        self.endpoint_controller = EndpointController(
            preferences,
            self.selection_controller,
            center_pane=center_pane,
            composer=composer,
            banners=banners,
            key_indicator=status_bar.key_indicator,
        )
        self.mcp_controller = McpController(
            preferences,
            agent_factory,
            get_workspace,
            banners=banners,
            mcp_indicator=status_bar.mcp_indicator,
            dialog_parent=window,
        )
        self.shutdown_controller = ShutdownController(
            run_manager,
            preferences,
            agent_factory,
            self.draft_controller,
            window=window,
            runs_pane=window.runs_pane,
            get_layout_state=window.get_layout_state,
        )

    def _reparent_to_window(self) -> None:
        """Parent each QObject to the window, since the garbage collector could delete it in any thread."""
        controllers = (
            self.settings_controller,
            self.view_controller,
            self.message_controller,
            self.approval_controller,
            self.endpoint_controller,
        )
        for qobject in (self.run_manager, self.preferences, self.approval_queue, *controllers):
            qobject.setParent(self.window)

    def _connect_window_signals(self) -> None:
        window = self.window
        error_signals.error_reported.connect(window.banners.show_error_banner)
        window.files_dropped.connect(self._handle_files_dropped)
        window.close_requested.connect(self.shutdown_controller.request_shutdown)
        window.side_pane_requested.connect(self.approval_controller.restore_dialog_size)
        window.window_activated.connect(self.preferences.reload_settings)
        window.window_activated.connect(lambda: window.runs_pane.schedule_refresh())
        window.window_activated.connect(lambda: self.recovery_controller.schedule_check())
        # The run's workspace may have been deleted since the last check.
        window.composer.message_submitted.connect(lambda: self.recovery_controller.schedule_check())
        window.runs_pane.new_run_requested.connect(self.view_controller.show_new_run_page)
        window.runs_pane.run_selected.connect(
            lambda run_id, seq: spawn_task(self.view_controller.open_run(run_id, seq))
        )
        window.start_page.workspace_requested.connect(
            lambda: spawn_task(self.workspace_controller.open_workspace())
        )
        window.start_page.recent_workspace_selected.connect(
            lambda directory: spawn_task(self.workspace_controller.open_workspace(directory))
        )
        window.start_page.demo_requested.connect(lambda: spawn_task(self.start_demo()))
        window.status_bar.settings_requested.connect(self._open_settings)
        window.status_bar.compact_requested.connect(self.message_controller.compact_context)

    def _connect_controller_signals(self) -> None:
        view_controller, message_controller = self.view_controller, self.message_controller
        view_controller.continue_requested.connect(message_controller.resume_run)
        view_controller.exclude_requested.connect(message_controller.exclude_from_context)
        view_controller.fork_requested.connect(
            lambda seq: spawn_task(self.fork_controller.fork_at_event(self.current_run, seq))
        )
        view_controller.edit_requested.connect(
            lambda row_index: spawn_task(self.fork_controller.resend_message(self.current_run, row_index))
        )
        message_controller.job_started.connect(self.window.banners.remove_error_banner)
        message_controller.api_key_required.connect(
            lambda: self.endpoint_controller.show_missing_key_banner()
        )
        self.settings_controller.settings_edited.connect(
            lambda: self.endpoint_controller.refresh_key_status()
        )
        self.endpoint_controller.demo_requested.connect(lambda: spawn_task(self.start_demo()))
        self.endpoint_controller.settings_requested.connect(self._open_settings)

    def _start_mcp_controller(self) -> None:
        mcp_controller = self.mcp_controller
        self.preferences.settings_changed.connect(lambda: mcp_controller.refresh_servers())
        self.window.window_activated.connect(lambda: mcp_controller.refresh_servers())
        self.run_manager.state_changed.connect(lambda: mcp_controller.refresh_if_workspace_changed())
        mcp_controller.refresh_servers()

    def _open_settings(self, page_name: str) -> None:
        spawn_task(self.settings_controller.open_settings(page_name))

    def _handle_files_dropped(self, paths: list[Path]) -> None:
        """Open a single directory in `paths` as a workspace, import run files, or else attach `paths`.

        The composer handles its own drop events, and attaches every file.
        """
        if len(paths) == 1 and paths[0].is_dir():
            spawn_task(self.workspace_controller.open_workspace(paths[0]))
        elif all(path.suffix.lower() in RUN_FILE_SUFFIXES for path in paths):
            spawn_task(self.run_management_controller.import_files(paths))
        else:
            self.draft_controller.attach_files(paths)
