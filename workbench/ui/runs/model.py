"""The items of the run list, their grouping by day, and the Qt model that exposes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QAbstractListModel, QModelIndex, QObject, Qt

from workbench.common.formatting import format_count, format_single_line
from workbench.runs.run import Run
from workbench.ui.formatting import UNTITLED_RUN_LABEL
from workbench.ui.widgets import format_plain_tooltip
from workbench.ui.widgets.qt_utils import ROOT_INDEX, ItemDataRole, ModelIndex

if TYPE_CHECKING:
    from workbench.history.search import RunSummary

FETCH_BATCH_ROWS = 100
_STATUS_LABELS = {
    "new": "not started",
    "waiting": "waiting for you",
    "limit": "paused at a limit",
    "stopped": "stopped",
    "failed": "failed",
    "interrupted": "interrupted",
}
_ORIGIN_LABELS = {"fork": "fork", "rerun": "rerun", "import": "imported", "demo": "scripted demo"}


class RunEntry(NamedTuple):
    """One run in the list. `is_nested` marks a fork or rerun that is listed under its root run."""

    run: RunSummary
    is_nested: bool = False
    seq: int | None = None  # the event that matched the search, if any
    snippet: str = ""

    @property
    def title(self) -> str:
        """The run's title on one line, or a placeholder if it has none."""
        return format_single_line(self.run.title) or UNTITLED_RUN_LABEL

    @property
    def subtitle(self) -> str:
        """The search snippet if there is one; otherwise the origin or workspace name, and the status."""
        if self.snippet:
            return format_single_line(self.snippet)
        origin_label = _ORIGIN_LABELS[self.run.origin.kind] if self.run.origin else ""
        origin_or_workspace_name = origin_label or PurePath(self.run.workspace or "").name
        return " · ".join(
            filter(None, [format_single_line(origin_or_workspace_name, 24), _format_run_status(self.run)])
        )


RunListItem = RunEntry | str  # a string is a heading


def group_runs_by_day(runs: Sequence[RunSummary], today: date) -> list[RunListItem]:
    """Return day headings and entries for `runs`, which must be sorted newest first.

    Forks and reruns are nested under their root run. Each such group is listed under the day on which its
    most recent run was updated.
    """
    runs_by_id = {run.id: run for run in runs}
    runs_by_root_id: dict[str, list[RunSummary]] = {}
    for run in runs:
        *_, root_id = _iter_ancestor_ids(run, runs_by_id)
        runs_by_root_id.setdefault(root_id, []).append(run)
    items: list[RunListItem] = []
    last_day = None
    for root_id, related_runs in runs_by_root_id.items():
        if (day := date.fromtimestamp(related_runs[0].updated_at)) != last_day:
            items.append(_format_day(day, today))
            last_day = day
        items.append(RunEntry(runs_by_id[root_id]))
        items += [RunEntry(run, is_nested=True) for run in related_runs if run.id != root_id]
    return items


def _iter_ancestor_ids(run: RunSummary, runs_by_id: dict[str, RunSummary]) -> Iterator[str]:
    """Yield the id of `run`, then those of its fork or rerun sources that are in `runs_by_id`."""
    visited_ids = set()  # manually copied run files can form a cycle of origins
    while run.id not in visited_ids:
        visited_ids.add(run.id)
        yield run.id
        if run.origin and run.origin.kind in ("fork", "rerun"):
            run = runs_by_id.get(run.origin.source, run)


def _format_day(day: date, today: date) -> str:
    match (today - day).days:
        case 0:
            return "Today"
        case 1:
            return "Yesterday"
        case elapsed_days if 1 < elapsed_days < 7:
            return f"{day:%A}"
        case _:
            return f"{day.day} {day:%B}" + (f" {day.year}" if day.year != today.year else "")


def _format_run_status(run: RunSummary) -> str:
    if run.status == "working":
        return f"working, step {max(run.step_count + run.is_response_pending, 1)}"
    outcome_text = (
        f"{format_count(run.changed_file_count, 'file')} changed"
        if run.changed_file_count
        else format_count(run.step_count, "step")
    )
    return run.error_message or _STATUS_LABELS.get(run.status, outcome_text)


class RunListModel(QAbstractListModel):
    """A list model that exposes `items` to the view in batches of `FETCH_BATCH_ROWS`."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.items: list[RunListItem] = []
        self._fetched_row_count = FETCH_BATCH_ROWS

    def set_items(self, items: list[RunListItem]) -> None:
        """Replace all items and reset the model. The number of fetched rows is retained."""
        self.beginResetModel()
        self.items = items
        self.endResetModel()

    def get_entry(self, index: ModelIndex) -> RunEntry | None:
        """Return the entry at `index`, or None for a heading or an invalid index."""
        item = self.items[index.row()] if index.isValid() else None
        return item if isinstance(item, RunEntry) else None

    def find_run_index(self, run_id: str) -> QModelIndex:
        """Return the index of the run `run_id`, or an invalid index if it is not in a fetched row."""
        for row_index, item in enumerate(self.items[: self._fetched_row_count]):
            if isinstance(item, RunEntry) and item.run.id == run_id:
                return self.index(row_index)
        return ROOT_INDEX

    def update_run_progress(self, run: Run) -> None:
        """Update the row of `run` from its in-memory state, without querying the run index."""
        index = self.find_run_index(run.id)
        if entry := self.get_entry(index):
            metrics = run.metrics
            summary = replace(
                entry.run,
                title=run.state.title,
                status=metrics.status,
                step_count=metrics.run_totals.step_count,
                is_response_pending=metrics.is_response_pending,
            )
            self.items[index.row()] = entry._replace(run=summary)
            self.dataChanged.emit(index, index)

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else min(self._fetched_row_count, len(self.items))

    def canFetchMore(self, parent: ModelIndex) -> bool:
        return self._fetched_row_count < len(self.items)

    def fetchMore(self, parent: ModelIndex) -> None:
        last_row_index = min(self._fetched_row_count + FETCH_BATCH_ROWS, len(self.items)) - 1
        self.beginInsertRows(ROOT_INDEX, self._fetched_row_count, last_row_index)
        self._fetched_row_count += FETCH_BATCH_ROWS
        self.endInsertRows()

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        return super().flags(index) if self.get_entry(index) else Qt.ItemFlag.NoItemFlags

    def data(self, index: ModelIndex, role: int = ItemDataRole.DisplayRole) -> str | None:
        item = self.items[index.row()]
        if role == ItemDataRole.DisplayRole:
            return item if isinstance(item, str) else f"{item.title}, {item.subtitle}"
        if role == ItemDataRole.ToolTipRole and isinstance(item, RunEntry):
            return format_plain_tooltip(f"{item.title}\n{item.run.workspace or 'No workspace'}")
        return None
