"""Tracks the runs that are open in the window."""

import asyncio
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from workbench.agent.model_selection import get_resume_model
from workbench.common.errors import WorkbenchError
from workbench.providers.demo import DEMO_MODEL
from workbench.runs.log import get_log_path
from workbench.runs.run import Run
from workbench.ui.state.open_run import OpenRun, RunSelection
from workbench.ui.state.preferences import PreferenceStore


class RunManager(QObject):
    """Holds the open runs and the current run, which is the one that the window displays."""

    run_switched = Signal()  # `current_run` changed
    state_changed = Signal()  # `current_run`, its state or `new_run_workspace` changed
    run_changed = Signal(object)  # the Run whose state changed, whether or not it is current

    def __init__(self, preferences: PreferenceStore) -> None:
        super().__init__()
        self.open_runs: dict[str, OpenRun] = {}
        self.current_run: OpenRun | None = None
        self.new_run_workspace: Path | None = None
        self._preferences = preferences
        self._requested_run_id = ""
        self._deleting_run_ids: set[str] = set()
        self.run_switched.connect(self.state_changed)

    @property
    def current_run_id(self) -> str:
        """The id of the current run, or an empty string if there is none."""
        return self.current_run.run.id if self.current_run else ""

    @property
    def workspace(self) -> Path | None:
        """The workspace of the current run or, if there is no current run, of the next new run."""
        if self.current_run is None:
            return self.new_run_workspace
        workspace_path = self.current_run.run.state.workspace
        return Path(workspace_path) if workspace_path else None

    @property
    def busy_runs(self) -> list[OpenRun]:
        """The open runs that have an active task in this window."""
        return [open_run for open_run in self.open_runs.values() if open_run.is_busy]

    def add_run(self, run: Run) -> OpenRun:
        """Return the `OpenRun` for the id of `run`, creating it if necessary.

        Each log has one `Run`, so the result may wrap an instance that was opened before. Raises
        WorkbenchError if the run has been deleted.
        """
        if run.id not in self.open_runs:
            if run.id in self._deleting_run_ids or not run.path.exists():
                raise WorkbenchError(f"Run {run.id} has been deleted.")
            open_run = self.open_runs[run.id] = OpenRun(run, self.get_initial_selection(run), self)
            open_run.state_changed.connect(partial(self._handle_run_changed, run.id))
        return self.open_runs[run.id]

    async def load_run(self, run_id: str) -> Run:
        """Return the run `run_id` if it is open, or else load it in a worker thread without opening it."""
        if run_id in self.open_runs:
            return self.open_runs[run_id].run
        return await asyncio.to_thread(Run, run_id)

    async def open_run(self, run_id: str) -> bool:
        """Make `run_id` the current run. Return False if another run was selected while it was loading."""
        self._requested_run_id = run_id
        run = await self.load_run(run_id)
        if self._requested_run_id == run_id:
            self.set_current_run(self.add_run(run))
        return self._requested_run_id == run_id

    def set_current_run(self, open_run: OpenRun | None) -> None:
        """Make `open_run` the current run. None selects the new-run page.

        The previous run is closed unless it is busy or its selection was modified.
        """
        self._requested_run_id = open_run.run.id if open_run else ""
        if open_run is self.current_run:
            return
        previous_run, self.current_run = self.current_run, open_run
        self.run_switched.emit()
        if (
            previous_run
            and not previous_run.is_busy
            and previous_run.selection == self.get_initial_selection(previous_run.run)
        ):
            # The run can be reloaded from its log, and a long run uses a lot of memory.
            self.close_run(previous_run.run.id)

    def close_run(self, run_id: str) -> None:
        """Stop and close the run `run_id`, if it is open."""
        if self.current_run and self.current_run.run.id == run_id:
            self.set_current_run(None)
        if open_run := self.open_runs.pop(run_id, None):
            open_run.close()

    async def delete_run(self, run_id: str) -> None:
        """Delete the run `run_id`, closing it first so that no task can start during the deletion."""
        from workbench.history.search import delete_run

        open_run = self.open_runs.get(run_id)
        self._deleting_run_ids.add(run_id)
        try:
            self.close_run(run_id)
            if open_run:
                await open_run.wait_until_idle()
            # The log is already deleted if the run's first message was restored as a draft.
            if get_log_path(run_id).exists():
                await asyncio.to_thread(delete_run, run_id)
        finally:
            self._deleting_run_ids.discard(run_id)

    def set_new_run_workspace(self, directory: Path) -> None:
        """Set `new_run_workspace` to `directory`, and emit `state_changed`."""
        self.new_run_workspace = directory
        self.state_changed.emit()

    def get_initial_selection(self, run: Run) -> RunSelection:
        """Return the default selection, overridden by the model and system prompt recorded in `run`."""
        selection = RunSelection.from_settings(self._preferences.settings)
        selection.system_prompt = run.state.system_prompt
        if run.state.has_origin("demo"):
            selection.model, selection.mode = DEMO_MODEL, "ask"
        selection.model = get_resume_model(run, allow_demo=True) or selection.model
        return selection

    async def suspend_runs(self) -> None:
        """Suspend and close every run for shutdown. This object emits no signals afterwards."""
        # Otherwise RecoveryController would find a proposal with no agent, and resume the run to ask again.
        self.blockSignals(True)
        initial_open_runs = list(self.open_runs.values())
        for open_run in initial_open_runs:
            open_run.suspend_agent()
        for open_run in initial_open_runs:
            await open_run.wait_until_idle()
        # `initial_open_runs` may be stale: a run is closed when its first message is restored as a draft.
        for open_run in self.open_runs.values():
            open_run.close()
        self.open_runs.clear()

    def _handle_run_changed(self, run_id: str) -> None:
        if open_run := self.open_runs.get(run_id):
            self.run_changed.emit(open_run.run)
            if open_run is self.current_run:
                self.state_changed.emit()
