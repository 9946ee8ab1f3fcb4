"""Displays the current run in the panes, live or in replay."""

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QMenu

from workbench.runs.event_source import EventSource
from workbench.runs.run import Run
from workbench.ui.composer.view import Composer
from workbench.ui.runs.pane import RunsPane
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.window.center_pane import CenterPane
from workbench.ui.window.inspector import InspectorPane
from workbench.ui.window.status_bar import StatusBar

if TYPE_CHECKING:
    from workbench.history.replay import Replay
    from workbench.ui.chat.view import ChatView
    from workbench.ui.replay.bar import ReplayBar

# The chat is imported in three steps so that no single import stalls the window.
VIEW_MODULES = (
    "workbench.ui.chat.transcript",
    "workbench.ui.chat.layout.engine",
    "workbench.ui.chat.view",
    "workbench.ui.timeline.view",
    "workbench.ui.details.pane",
)
_MAX_SYNCHRONOUS_REPLAY_EVENTS = 2000  # The replay of a longer run is built in a worker thread.


class RunViewController(QObject):
    """Connects the chat, inspector and status bar to one event source: the current run or its replay."""

    source_changed = Signal()  # the panes switched to another event source, or to none
    fork_requested = Signal(int)  # the sequence number to fork at
    edit_requested = Signal(int)  # the row index of the message
    continue_requested = Signal()
    exclude_requested = Signal(int)  # the sequence number of the event to exclude from the context

    def __init__(
        self,
        run_manager: RunManager,
        *,
        center_pane: CenterPane,
        composer: Composer,
        runs_pane: RunsPane,
        inspector: InspectorPane,
        status_bar: StatusBar,
    ) -> None:
        super().__init__()
        self.replay: Replay | None = None
        self._replay_task_runner = LatestTaskRunner(self)
        self._run_manager = run_manager
        self._center_pane = center_pane
        self._composer = composer
        self._runs_pane = runs_pane
        self._inspector = inspector
        self._status_bar = status_bar
        run_manager.run_switched.connect(self._show_live_run)
        run_manager.run_changed.connect(runs_pane.update_run_progress)

    @property
    def run(self) -> Run | None:
        """The current run, including while it is being replayed, or None if there is no current run."""
        open_run = self._run_manager.current_run
        return open_run.run if open_run else None

    @property
    def last_visible_seq(self) -> int:
        """The sequence number of the last displayed event, or 0 if there is none."""
        if self.replay:
            return self.replay.seq
        return self.run.events[-1].seq if self.run else 0

    @cached_property
    def chat_view(self) -> "ChatView":
        """The chat view, built and connected to the inspector on first use."""
        from workbench.ui.chat.view import ChatView

        chat_view, inspector = ChatView(), self._inspector
        self._center_pane.add_page(chat_view)
        timeline, details = inspector.timeline, inspector.details
        chat_view.row_selected.connect(timeline.select_row)
        chat_view.edit_requested.connect(self.edit_requested)
        chat_view.continue_requested.connect(self.continue_requested)
        chat_view.exclude_requested.connect(self.exclude_requested)
        timeline.row_selected.connect(chat_view.select_row)
        timeline.selection_cleared.connect(self._clear_selection)
        details.selection_cleared.connect(self._clear_selection)
        timeline.undo_after_requested.connect(self._undo_after_row)
        for view in (chat_view, timeline):
            view.row_selected.connect(details.show_row)
            view.fork_requested.connect(
                lambda row_index: self.fork_requested.emit(self._get_row_end_seq(row_index))
            )
            view.undo_requested.connect(lambda row_index: inspector.get_changes_pane().undo_call(row_index))
        return chat_view

    @cached_property
    def replay_bar(self) -> "ReplayBar":
        """The replay controls, built on first use."""
        from workbench.ui.replay.bar import ReplayBar

        replay_bar = ReplayBar()
        replay_bar.close_requested.connect(self.toggle_replay)
        replay_bar.fork_requested.connect(self.fork_requested)
        return replay_bar

    async def open_run(self, run_id: str, seq: int | None = None) -> None:
        """Load and display the run `run_id`, and scroll to the event `seq` if it is given."""
        with self._status_bar.show_progress("Opening the run…"):
            try:
                if await self._run_manager.open_run(run_id) and seq is not None:
                    if self.replay:
                        self.replay.seek_to_seq(seq)
                    self.chat_view.reveal_event(seq)
            finally:
                self._runs_pane.set_current_run(self._run_manager.current_run_id)

    def show_run(self, run: Run) -> None:
        """Make `run`, which is already loaded, the current run."""
        self._run_manager.set_current_run(self._run_manager.add_run(run))

    def show_new_run_page(self) -> None:
        """Deselect the current run and focus the composer."""
        self._run_manager.set_current_run(None)
        self._composer.setFocus()

    def toggle_replay(self) -> None:
        """Start a replay of the current run, or exit a replay that is displayed or being prepared."""
        if self.replay or self._replay_task_runner.is_running or self.run is None:
            self._show_live_run()
            return
        from workbench.history.replay import Replay

        if len(self.run.events) <= _MAX_SYNCHRONOUS_REPLAY_EVENTS:
            self._show_replay(Replay(self.run))
        else:
            self._replay_task_runner.start_task(self._prepare_replay(self.run))

    async def _prepare_replay(self, run: Run) -> None:
        from workbench.history.replay import Replay

        with self._status_bar.show_progress("Preparing the replay…"):
            replay = await asyncio.to_thread(Replay, run)
        self._show_replay(replay)

    def _show_replay(self, replay: "Replay") -> None:
        self.replay = replay
        self._show_event_source(replay)
        self.replay_bar.set_replay(replay)
        self._center_pane.set_input_widget(self.replay_bar)

    def _show_live_run(self) -> None:
        self._replay_task_runner.cancel_task()
        if self.replay:
            self.replay = None
            self.replay_bar.set_replay(None)
            self._center_pane.set_input_widget(self._composer)
        self._show_event_source(self.run)

    def _show_event_source(self, event_source: EventSource | None) -> None:
        if isinstance(menu := QApplication.activePopupWidget(), QMenu):
            menu.close()  # Its actions refer to rows of the previous event source.
        self.chat_view.set_event_source(event_source)
        self._center_pane.set_chat_view(self.chat_view if event_source else None)
        self._inspector.set_event_source(event_source)
        self._status_bar.set_event_source(event_source)
        self._runs_pane.set_current_run(self._run_manager.current_run_id)
        self.source_changed.emit()

    def _clear_selection(self) -> None:
        self.chat_view.select_row(None)
        self._inspector.clear_selection()

    def _get_row_end_seq(self, row_index: int) -> int:
        from workbench.runs.fork import get_row_end_seq

        assert self.run
        return get_row_end_seq(self.run.state, row_index)

    def _undo_after_row(self, row_index: int) -> None:
        changes_pane = self._inspector.get_changes_pane()
        changes_pane.undo_after_event(self._get_row_end_seq(row_index))
