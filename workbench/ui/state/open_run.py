"""A run that is open in the window, with its active agent and task."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QFileSystemWatcher, QObject, Signal

from workbench.providers.demo import DEMO_MODEL
from workbench.runs.run import Run
from workbench.settings.schema import Effort, Mode, Settings
from workbench.ui.subscription import EventSubscription
from workbench.ui.tasks import spawn_task

if TYPE_CHECKING:
    from workbench.agent.agent import Agent

AgentJob = Callable[["Agent"], Awaitable[object]]


@dataclass
class RunSelection:
    """The model, effort, approval mode and system prompt that are selected for one run."""

    model: str
    effort: Effort | None
    mode: Mode
    system_prompt: str | None = None  # overrides the system prompt in the settings

    @classmethod
    def from_settings(cls, settings: Settings) -> "RunSelection":
        """Return the default selection that `settings` specifies."""
        return cls(settings.model, settings.effort, settings.mode)


class OpenRun(QObject):
    """Tracks the active task of `run`. While `run` is idle, loads the events that other processes log."""

    state_changed = Signal()  # the title, workspace, metrics, selected model or busy state changed

    def __init__(self, run: Run, selection: RunSelection, parent: QObject) -> None:
        super().__init__(parent)
        self.run = run
        self.selection = selection
        self.stop_count = 0  # the number of calls to `stop_agent`
        self._is_closed = False
        self._agent: Agent | None = None
        self._task: asyncio.Task[object] | None = None
        self._setup_finished = asyncio.Event()  # cleared while an agent is being created
        self._setup_finished.set()
        self._last_snapshot = self._build_snapshot()
        self._log_watcher = QFileSystemWatcher([str(run.path)], self)
        self._log_watcher.fileChanged.connect(self._handle_log_changed)
        self._subscription = EventSubscription(self, self._handle_rows_changed)
        self._subscription.set_event_source(run)

    @property
    def is_busy(self) -> bool:
        """Whether this window has an active task for the run. `run.metrics.is_busy` covers all processes."""
        return self._task is not None

    @property
    def is_demo(self) -> bool:
        return self.selection.model == DEMO_MODEL

    def start_job(
        self, create_agent: Callable[[], Awaitable["Agent | None"]], job: AgentJob
    ) -> asyncio.Task[object]:
        """Run `job` in the background on the agent from `create_agent`, and return the task.

        `job` is skipped if `create_agent` returns None.
        """

        async def run_job() -> object:
            if (agent := await create_agent()) is None:
                return None
            self._agent = agent
            agent.config.mode = self.selection.mode  # The user may have changed it during setup.
            self._setup_finished.set()
            return await job(agent)

        self._setup_finished.clear()
        return self.set_active_task(spawn_task(run_job()), self._agent)

    def set_active_task(self, task: asyncio.Task[object], agent: "Agent | None") -> asyncio.Task[object]:
        """Mark the run as busy until `task` ends, or cancel `task` if the run is closed. Return `task`."""
        if self._is_closed:
            task.cancel()
            return task
        self._task, self._agent = task, agent
        self._log_watcher.removePath(str(self.run.path))
        task.add_done_callback(self._handle_task_done)
        self.state_changed.emit()
        return task

    async def wait_for_steerable_agent(self) -> "Agent | None":
        """Wait for an agent with a turn in progress and return it, or return None once the run is idle."""
        while self._task:
            await self._setup_finished.wait()
            if self._agent and self._agent.is_busy:
                return self._agent
            await self.wait_until_idle()
        return None

    def set_mode(self, mode: Mode) -> None:
        """Set the approval mode to `mode`, including for a turn in progress."""
        self.selection.mode = mode
        if self._agent:
            self._agent.config.mode = mode

    def stop_agent(self) -> None:
        """Cancel the agent's setup or stop its turn, without waiting."""
        self.stop_count += 1
        if self._task and not self._setup_finished.is_set():
            self._task.cancel()
        elif self._agent:
            self._agent.stop_turn()

    def suspend_agent(self) -> None:
        """Stop the agent for shutdown, and prevent a queued message from starting another turn.

        A pending approval request stays in the log, to be asked again when the run is reopened.
        """
        self._is_closed = True
        if self._agent and self._agent.is_busy:
            self._agent.suspend_turn()
        else:
            self.stop_agent()

    async def wait_until_idle(self) -> None:
        """Wait for the active task, if any, to end. Does not raise the task's exception."""
        if self._task:
            await asyncio.wait([self._task])

    def close(self) -> None:
        """Stop the agent and schedule this object for deletion.

        Deletion is explicit because the garbage collector could destroy the file watcher in any thread.
        """
        self._is_closed = True
        self.stop_agent()
        self._subscription.set_event_source(None)
        self._log_watcher.blockSignals(True)
        self.deleteLater()

    def _handle_task_done(self, task: asyncio.Task[object]) -> None:
        self._task = None
        self._setup_finished.set()
        if not self._is_closed:
            self._log_watcher.addPath(str(self.run.path))
            self.state_changed.emit()

    def _handle_log_changed(self) -> None:
        if not self.run.is_writing and self.run.path.exists():
            self.run.load_new_events()

    def _build_snapshot(self) -> tuple[object, ...]:
        """Return the values whose change is reported by `state_changed`."""
        state, metrics = self.run.state, self.run.metrics
        idle_row_count = 0 if metrics.is_busy else len(self.run.rows)  # An undo adds a row.
        return (
            state.title,
            state.workspace,
            metrics.status,
            metrics.run_totals.step_count + metrics.is_response_pending,
            idle_row_count,
        )

    def _handle_rows_changed(self, changed_row_indexes: Sequence[int]) -> None:
        if (snapshot := self._build_snapshot()) != self._last_snapshot:
            self._last_snapshot = snapshot
            self.state_changed.emit()
