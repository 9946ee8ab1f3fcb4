"""The pane that shows a run's net file changes as one diff, with undo and redo."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.history.replay import Replay
from workbench.runs.event_source import EventSource
from workbench.runs.events import Event
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.ui.changes.dialogs import ChangesDialog, FileViewerDialog
from workbench.ui.changes.undo_preview import confirm_and_apply_undo
from workbench.ui.diff.selection import FileEntry
from workbench.ui.diff.view import DiffView
from workbench.ui.formatting import EMPTY_CHANGES_MESSAGE
from workbench.ui.subscription import EventSubscription
from workbench.ui.tasks import LatestTaskRunner, spawn_task
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_icon_button,
    create_placeholder,
    create_row,
    run_dialog,
)
from workbench.workspace.change_history import (
    collect_net_changes,
    compute_file_versions,
    find_last_undo,
    has_file_access,
)
from workbench.workspace.undo import (
    UndoPlan,
    plan_call_undo,
    plan_file_undo,
    plan_redo,
    plan_undo_after_event,
)

VIEW_ACTION_LABEL = "View"
UNDO_ACTION_LABEL = "Undo"
_MIN_WIDTH_FOR_SPLIT_BUTTON_PX = 340
_MIN_WIDTH_FOR_SUMMARY_PX = 240
_REFRESH_INTERVAL_SECONDS = 0.1  # limits the refresh rate while events keep arriving


class ChangesPane(QWidget):
    """Shows the net changes of a run, or of a replay up to its position. Refreshes only while visible.

    The undo and redo methods return immediately and ask for confirmation in a preview dialog. They do nothing
    during a replay or while another undo is in progress.
    """

    def __init__(self) -> None:
        super().__init__()
        self._event_source: EventSource | None = None
        self._subscription = EventSubscription(self, self._handle_source_change)
        self._displayed_position: int | None = None
        self._refresh_runner = LatestTaskRunner(self)
        self._is_undoing = False
        self.summary_label = ElidedLabel(role="muted")
        self.diff_view = DiffView()
        self.diff_view.file_action_triggered.connect(self._handle_file_action)
        self.message_label = create_placeholder()
        self.files_button = create_icon_button("file", "View full files", self.view_files)
        self.redo_button = create_button(
            "Redo", self.redo_changes, variant="quiet", tooltip="Revert the last undo"
        )
        self.undo_button = create_button("Undo all", partial(self.undo_after_event, 0), variant="quiet")
        self._split_button = self.diff_view.create_side_by_side_button("Split")
        self._enlarge_button = create_icon_button(
            "enlarge", "Open in a larger window", self._open_changes_dialog
        )
        view_buttons = (self.files_button, self._enlarge_button, self._split_button)
        toolbar_layout = create_row(
            4, self.summary_label, STRETCH, *view_buttons, self.redo_button, self.undo_button, spacing=0
        )
        layout = create_column(toolbar_layout, margins=(12, 8, 12, 12))
        layout.addWidget(self.diff_view, 1)
        layout.addWidget(self.message_label, 1)
        self.setLayout(layout)
        self.set_event_source(None)

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Show and follow the changes of `event_source`, or show the empty state if it is None."""
        self._refresh_runner.cancel_task()
        self._event_source, self._displayed_position = event_source, None
        self._subscription.set_event_source(event_source)
        self.diff_view.set_file_actions(
            (VIEW_ACTION_LABEL, UNDO_ACTION_LABEL) if isinstance(event_source, Run) else (VIEW_ACTION_LABEL,)
        )
        self.redo_button.hide()
        self.files_button.hide()
        self._show_message("Loading changes…" if event_source else EMPTY_CHANGES_MESSAGE)
        self._handle_source_change()

    def undo_call(self, row_index: int) -> None:
        """Start an undo of the call at `row_index`. Do nothing if that row is not a call."""
        if self._event_source and isinstance(call := self._event_source.rows[row_index], Call):
            self._start_undo(lambda run: plan_call_undo(run, call.id))

    def undo_after_event(self, seq: int) -> None:
        """Start an undo of all changes after the event `seq`. A `seq` of 0 covers the entire run."""
        self._start_undo(lambda run: plan_undo_after_event(run, seq))

    def undo_file(self, path: str) -> None:
        """Start an undo of the run's changes to `path`."""
        self._start_undo(lambda run: plan_file_undo(run, path))

    def redo_changes(self) -> None:
        """Start a redo, which reverts the most recent undo."""
        self._start_undo(plan_redo)

    def view_files(self, path: str = "") -> None:
        """Open the file viewer at the last applied event, with `path` selected if it is not empty."""
        if self._event_source and (applied_events := _get_applied_events(self._event_source)):
            spawn_task(self._show_file_viewer(self._event_source, applied_events[-1].seq, path))

    async def _show_file_viewer(self, event_source: EventSource, seq: int, path: str) -> None:
        versions_by_path = await asyncio.to_thread(compute_file_versions, list(event_source.events), seq)
        await run_dialog(FileViewerDialog(self, versions_by_path, event_source.blobs, path))

    def _open_changes_dialog(self) -> None:
        if self._event_source:
            dialog = ChangesDialog(self, self.diff_view.selection.changes, self._event_source.blobs)
            spawn_task(run_dialog(dialog))

    def _handle_file_action(self, action_name: str, entry: FileEntry) -> None:
        if action_name == UNDO_ACTION_LABEL:
            self.undo_file(entry.change.path)
        else:
            self.view_files(entry.change.path)

    def _start_undo(self, build_plan: Callable[[Run], UndoPlan]) -> None:
        if isinstance(self._event_source, Run) and not self._is_undoing:
            self._set_undo_in_progress(True)
            task = spawn_task(self._plan_and_confirm_undo(self._event_source, build_plan))
            task.add_done_callback(lambda _: self._set_undo_in_progress(False))

    def _set_undo_in_progress(self, is_undoing: bool) -> None:
        self._is_undoing = is_undoing
        if self.undo_button.hasFocus() or self.redo_button.hasFocus():
            # Disabling the focused button would otherwise move the focus out of this pane.
            self.files_button.setFocus()
        self._update_undo_buttons()

    def _update_undo_buttons(self) -> None:
        is_busy = self._is_undoing or (self._event_source is not None and self._event_source.metrics.is_busy)
        self.undo_button.setEnabled(not is_busy)
        self.redo_button.setEnabled(not is_busy)

    async def _plan_and_confirm_undo(self, run: Run, build_plan: Callable[[Run], UndoPlan]) -> None:
        if run.metrics.is_busy:
            raise WorkbenchError("Cannot undo while a turn is in progress. Stop the run first.")
        self.setCursor(Qt.CursorShape.BusyCursor)
        try:
            plan = await asyncio.to_thread(build_plan, run)
        finally:
            self.unsetCursor()
        await confirm_and_apply_undo(self.window(), run, plan)

    def _handle_source_change(self, changed_row_indexes: Sequence[int] = ()) -> None:
        if (
            self._event_source
            and self._is_display_stale(self._event_source)
            and not self._refresh_runner.is_running
        ):
            self._refresh_runner.start_task(self._refresh_changes(self._event_source))

    def _is_display_stale(self, event_source: EventSource) -> bool:
        return self.isVisible() and _get_event_position(event_source) != self._displayed_position

    async def _refresh_changes(self, event_source: EventSource) -> None:
        while self._is_display_stale(event_source):
            self._displayed_position = _get_event_position(event_source)
            try:
                await self._show_changes(event_source, _get_applied_events(event_source))
            except Exception as error:
                self._show_message(f"Could not load the changes: {error}")
                raise
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)

    async def _show_changes(self, event_source: EventSource, events: list[Event]) -> None:
        changes, last_undo_event = await asyncio.to_thread(
            lambda: (collect_net_changes(events), find_last_undo(events))
        )
        self.files_button.setVisible(has_file_access(event_source.events))
        self.diff_view.set_changes(changes, event_source.blobs)
        is_live = isinstance(event_source, Run)
        self.redo_button.setVisible(is_live and last_undo_event is not None)
        self._update_undo_buttons()
        if not changes:
            empty_message = (
                "This run has changed no files." if is_live else "No files had changed by this point."
            )
            self._show_message("All of this run's changes are undone." if last_undo_event else empty_message)
            return
        self.summary_label.setText(f"{format_count(len(self.diff_view.selection.entries), 'file')} changed")
        self.message_label.hide()
        self.files_button.setText("")
        self.diff_view.show()
        self._enlarge_button.show()
        self._update_toolbar_layout()
        self.undo_button.setVisible(is_live)

    def _show_message(self, text: str) -> None:
        for widget in (self.diff_view, self._enlarge_button, self._split_button, self.undo_button):
            widget.hide()
        # Without the rest of the toolbar, the icon alone does not convey what the button does.
        self.files_button.setText(self.files_button.accessibleName())
        self.summary_label.clear()
        self.message_label.setText(text)
        self.message_label.show()

    def _update_toolbar_layout(self) -> None:
        is_wide = self.width() >= theme.scale_px(_MIN_WIDTH_FOR_SPLIT_BUTTON_PX)
        self.summary_label.setVisible(self.width() >= theme.scale_px(_MIN_WIDTH_FOR_SUMMARY_PX))
        self._split_button.setVisible(
            not self.diff_view.isHidden() and (is_wide or self._split_button.isChecked())
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Undo) and (entry := self.diff_view.current_entry):
            self.undo_file(entry.change.path)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_toolbar_layout()

    def showEvent(self, event: QShowEvent) -> None:
        self._handle_source_change()


def _get_event_position(event_source: EventSource) -> int:
    """Return the number of applied events in `event_source`: a replay's position, or a run's event count."""
    return event_source.position if isinstance(event_source, Replay) else len(event_source.events)


def _get_applied_events(event_source: EventSource) -> list[Event]:
    return event_source.events[: _get_event_position(event_source)]
