"""Detects error states of the current run: a crash, another writer, a corrupt log or a missing workspace."""

import asyncio
from contextlib import suppress

from workbench.common.formatting import format_count
from workbench.runs.log import RunInUseError
from workbench.runs.run import Run
from workbench.ui.controllers.message import MessageController
from workbench.ui.controllers.run_view import RunViewController
from workbench.ui.controllers.workspace import WorkspaceController, has_workspace
from workbench.ui.state.open_run import OpenRun
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import CoalescingTask, spawn_task
from workbench.ui.window.banners import BannerArea

_CORRUPT_LOG_BANNER_TOPIC = "corrupt_log"
_RUN_STATE_BANNER_TOPIC = "run_state"


class RecoveryController:
    """Repairs an interrupted run, and displays a banner for an error that requires user action.

    Call `schedule_check()` to check the current run again in the background.
    """

    def __init__(
        self,
        run_manager: RunManager,
        view_controller: RunViewController,
        message_controller: MessageController,
        workspace_controller: WorkspaceController,
        *,
        banners: BannerArea,
    ) -> None:
        self._run_manager = run_manager
        self._view_controller = view_controller
        self._message_controller = message_controller
        self._workspace_controller = workspace_controller
        self._banners = banners
        self._has_attempted_resume = False
        self._recovered_event_count = 0  # the run's event count after the last repair
        self.schedule_check = CoalescingTask(self._check_current_run)
        view_controller.source_changed.connect(self._handle_source_changed)
        run_manager.state_changed.connect(lambda: self.schedule_check())

    def _handle_source_changed(self) -> None:
        self._has_attempted_resume, self._recovered_event_count = False, 0
        self._banners.remove_banner(_CORRUPT_LOG_BANNER_TOPIC)
        if (run := self._view_controller.run) and run.corrupt_line_count:
            line_count_text = format_count(run.corrupt_line_count, "line")
            text = (
                f"{line_count_text} of this run's log could not be read. "
                "The rest is shown, and the file is kept."
            )
            self._banners.show_banner(_CORRUPT_LOG_BANNER_TOPIC, text, severity="warning")
        self.schedule_check()

    async def _check_current_run(self) -> None:
        if (open_run := self._get_idle_live_run()) is None:
            self._banners.remove_banner(_RUN_STATE_BANNER_TOPIC)
        elif _is_run_interrupted(open_run.run):
            self._recover_interrupted_run(open_run)
        elif not has_workspace(open_run.run):
            self._show_missing_workspace_banner(open_run.run)
        else:
            self._banners.remove_banner(_RUN_STATE_BANNER_TOPIC)

    def _get_idle_live_run(self) -> OpenRun | None:
        """Return the current run, or None if it is busy or in replay. A replay must not modify the run."""
        open_run = self._run_manager.current_run
        return open_run if open_run and not open_run.is_busy and not self._view_controller.replay else None

    def _recover_interrupted_run(self, open_run: OpenRun) -> None:
        run = open_run.run
        if _is_run_locked(run):
            text = "This run is active in another Workbench process. Its progress is shown here."
            self._banners.show_banner(_RUN_STATE_BANNER_TOPIC, text, closable=False)
        elif len(run.events) != self._recovered_event_count:
            # When the task ends, `state_changed` schedules the next check.
            open_run.set_active_task(spawn_task(self._repair_run_log(run)), None)
        elif run.metrics.status != "waiting":
            self._banners.remove_banner(_RUN_STATE_BANNER_TOPIC)
        elif not has_workspace(run):
            self._show_missing_workspace_banner(run)
        elif self._has_attempted_resume:  # The attempt failed, for example because there is no API key.
            text = "This run is waiting for your approval."
            actions = {"Review": self._message_controller.resume_run}
            self._banners.show_banner(
                _RUN_STATE_BANNER_TOPIC, text, actions, severity="warning", closable=False
            )
        else:
            self._has_attempted_resume = True
            self._message_controller.resume_run()

    async def _repair_run_log(self, run: Run) -> None:
        try:
            await asyncio.to_thread(_recover_saved_run, run.id)
            run.load_new_events()
        finally:  # Record a failed attempt too, or it would be retried indefinitely.
            if run is self._view_controller.run:
                self._recovered_event_count = len(run.events)

    def _show_missing_workspace_banner(self, run: Run) -> None:
        workspace = run.state.workspace
        reason = f"The workspace {workspace} no longer exists." if workspace else "This run has no workspace."
        if run.state.has_origin("rerun"):
            reason = "A rerun's temporary workspace is deleted when it ends."
        actions = {
            "Choose a workspace…": lambda: spawn_task(self._workspace_controller.choose_run_workspace(run))
        }
        self._banners.show_banner(
            _RUN_STATE_BANNER_TOPIC, f"{reason} Choose a workspace to continue.", actions, closable=False
        )


def _is_run_locked(run: Run) -> bool:
    try:
        with run.acquire_writer():
            return False
    except RunInUseError:
        return True


def _recover_saved_run(run_id: str) -> None:
    """Recover the run `run_id` unless another process has locked it. Blocks on file I/O.

    Uses a separate `Run` instance, so that the worker thread never calls the views' listeners.
    """
    from workbench.agent.recovery import recover_run

    with suppress(RunInUseError):
        recover_run(Run(run_id))


def _is_run_interrupted(run: Run) -> bool:
    return run.metrics.is_busy or (run.state.open_undo is not None and not run.is_writing)
