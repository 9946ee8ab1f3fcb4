"""The left pane of the main window: the New run button, the search field and the list of saved runs."""

import asyncio
from collections.abc import Callable
from datetime import date

from PySide6.QtCore import QEvent, QFileSystemWatcher, QModelIndex, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLabel, QLineEdit, QListView

from workbench.common.directories import ensure_data_directory
from workbench.runs.run import Run
from workbench.ui.runs.model import RunEntry, RunListItem, RunListModel, group_runs_by_day
from workbench.ui.tasks import CoalescingTask
from workbench.ui.widgets import create_button, create_column, create_label, hide_widget

MAX_SEARCH_RESULTS = 100


class RunsPane(QFrame):
    """Lists the saved runs, or the search results while there is a query. Empty until `start_watching`."""

    new_run_requested = Signal()
    run_selected = Signal(str, object)  # run id, `seq` of the event to reveal or None
    menu_requested = Signal(str, QPoint)  # run id, global position
    _indexing_progressed = Signal(int, int)  # indexed count, total count; emitted on a worker thread

    def __init__(self) -> None:
        super().__init__()
        self.model = RunListModel(self)
        self.schedule_refresh = CoalescingTask(self._load_runs)
        self._schedule_indexing = CoalescingTask(self._refresh_search_index)
        self.search_field = QLineEdit(placeholderText="Search all runs")
        self.search_field.setAccessibleName("Search all runs")
        self.list_view = self._create_list_view()
        self._current_run_id = ""
        self.indexing_label = _create_status_label()
        self._placeholder = _create_status_label()
        self._watcher = QFileSystemWatcher(self)
        header_layout = create_column(
            create_button("New run", self.new_run_requested.emit, icon_name="plus"),
            self.search_field,
            margins=(4, 4, 4, 0),
        )
        list_widgets = self.indexing_label, self._placeholder, self.list_view
        self.setLayout(create_column(header_layout, *list_widgets, spacing=4, margins=(8, 8, 8, 0)))
        self.setProperty("surface", "pane")
        self.setMinimumWidth(180)
        self.search_field.installEventFilter(self)
        self.search_field.textChanged.connect(lambda: self.schedule_refresh())
        self.search_field.returnPressed.connect(lambda: self._select_run(self._get_first_run_index()))
        self._indexing_progressed.connect(self._show_indexing_progress)

    def start_watching(self) -> None:
        """Load the runs, and reload them when any process adds or deletes a run."""
        # Deferred because the module imports QStyle, which would increase start-up time by a tenth.
        from workbench.ui.runs.delegate import RunListDelegate

        self.list_view.setItemDelegate(RunListDelegate(self.model))
        self.search_field.setClearButtonEnabled(True)  # deferred because its icon loads Qt's image plugins
        self.schedule_refresh()
        self._watcher.addPath(str(ensure_data_directory("runs")))
        self._watcher.directoryChanged.connect(lambda: self.schedule_refresh())

    def stop_watching(self) -> None:
        """Stop reloading in response to changes in the runs directory."""
        self._watcher.blockSignals(True)

    def set_current_run(self, run_id: str) -> None:
        """Highlight the run `run_id`, now and after each reload, without emitting `run_selected`."""
        self._current_run_id = run_id
        self.list_view.setCurrentIndex(self.model.find_run_index(run_id))

    def update_run_progress(self, run: Run) -> None:
        """Update the row of `run`, and reload the list unless its old and new status are both "working"."""
        entry = self.model.get_entry(self.model.find_run_index(run.id))
        self.model.update_run_progress(run)
        if not (entry and entry.run.status == run.metrics.status == "working"):
            self.schedule_refresh()

    def focus_search_field(self) -> None:
        """Focus the search field and select its text."""
        self.search_field.setFocus()
        self.search_field.selectAll()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Start updating the search index when the search field receives the focus."""
        if event.type() == QEvent.Type.FocusIn:
            self._schedule_indexing()
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.search_field.clear()
        elif event.key() == Qt.Key.Key_Down and self.search_field.hasFocus():
            self.list_view.setCurrentIndex(self._get_first_run_index())
            self.list_view.setFocus()
        else:
            super().keyPressEvent(event)

    def _create_list_view(self) -> QListView:
        view = QListView()
        view.setAccessibleName("Runs")
        view.setModel(self.model)
        view.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        view.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._request_context_menu)
        view.clicked.connect(self._select_run)
        view.activated.connect(self._select_run)
        return view

    async def _refresh_search_index(self) -> None:
        try:
            await asyncio.to_thread(_update_search_index, self._indexing_progressed.emit)
        finally:
            self.indexing_label.hide()

    def _show_indexing_progress(self, indexed_count: int, total_count: int) -> None:
        self.indexing_label.setText(f"Indexing: {indexed_count:,} of {total_count:,} runs")
        self.indexing_label.show()

    async def _load_runs(self) -> None:
        query = self.search_field.text().strip()
        items = await asyncio.to_thread(_load_list_items, query)
        self._placeholder.setText(
            "No run contains all of these words." if query else "Your runs will be listed here."
        )
        self._placeholder.setVisible(not items)
        if items != self.model.items:
            scroll_position = self.list_view.verticalScrollBar().value()
            self.model.set_items(items)
            self.set_current_run(self._current_run_id)
            self.list_view.doItemsLayout()
            self.list_view.verticalScrollBar().setValue(0 if query else scroll_position)

    def _get_first_run_index(self) -> QModelIndex:
        return self.model.index(1)  # row 0 is a heading

    def _select_run(self, index: QModelIndex) -> None:
        if entry := self.model.get_entry(index):
            self.run_selected.emit(entry.run.id, entry.seq)

    def _request_context_menu(self, point: QPoint) -> None:
        if entry := self.model.get_entry(self.list_view.indexAt(point)):
            self.menu_requested.emit(entry.run.id, self.list_view.viewport().mapToGlobal(point))


def _create_status_label() -> QLabel:
    status_label = hide_widget(create_label(role="small", wrap=True))
    status_label.setContentsMargins(8, 8, 8, 0)
    return status_label


def _update_search_index(on_progress: Callable[[int, int], None]) -> None:
    from workbench.history.search import update_search_index

    update_search_index(on_progress)


def _load_list_items(query: str) -> list[RunListItem]:
    """Return the search results for `query`, or all runs by day if it is empty. Blocks on database I/O."""
    from workbench.history.search import list_runs, search_runs

    if not query:
        return group_runs_by_day(list_runs(), date.today())
    entries = [
        RunEntry(hit.run_summary, seq=hit.seq, snippet=hit.snippet)
        for hit in search_runs(query, limit=MAX_SEARCH_RESULTS, is_typing=True)
    ]
    heading = f"The newest {MAX_SEARCH_RESULTS} matches" if len(entries) == MAX_SEARCH_RESULTS else "Matches"
    return [heading, *entries] if entries else []
