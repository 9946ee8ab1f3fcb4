"""The Calls tab of the comparison dialog."""

import textwrap
from typing import Any

import msgspec
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QSplitter, QTableView

from workbench.common.formatting import format_single_line
from workbench.evals.compare.comparison import CallPair, Comparison
from workbench.evals.compare.report import get_pair_symbol
from workbench.history import labels
from workbench.runs.rows import Call
from workbench.ui.code.view import CodeView
from workbench.ui.theme import theme
from workbench.ui.widgets import create_row, create_surface
from workbench.ui.widgets.qt_utils import ROOT_INDEX, ItemDataRole, ModelIndex

NUMBER_COLUMN, FIRST_RUN_COLUMN, SECOND_RUN_COLUMN, DIFFERENCE_COLUMN = range(4)
_HEADER_LABELS = ("", "First run", "Second run", "")


class CallPairsModel(QAbstractTableModel):
    """A read-only table with one row per aligned pair of calls. Pairs that differ are highlighted."""

    def __init__(self, pairs: list[CallPair], parent: QTableView) -> None:
        super().__init__(parent)
        self._pairs = pairs

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._pairs)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(_HEADER_LABELS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = ItemDataRole.DisplayRole
    ) -> Any:
        is_column_header = role == ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return _HEADER_LABELS[section] if is_column_header else None

    def data(self, index: ModelIndex, role: int = ItemDataRole.DisplayRole) -> Any:
        pair, column_index = self._pairs[index.row()], index.column()
        call = {FIRST_RUN_COLUMN: pair.first, SECOND_RUN_COLUMN: pair.second}.get(column_index)
        is_different = pair.kind != "same"
        if role == ItemDataRole.DisplayRole:
            text_by_column = {
                NUMBER_COLUMN: f"{index.row() + 1:,}",
                DIFFERENCE_COLUMN: f"{get_pair_symbol(pair)} {pair.kind}",
            }
            return _format_call_summary(call) if call else text_by_column.get(column_index)
        if role == ItemDataRole.ForegroundRole and call is None:
            is_highlighted = is_different and column_index == DIFFERENCE_COLUMN
            return theme.colors.warning if is_highlighted else theme.colors.muted
        if role == ItemDataRole.BackgroundRole and call and is_different:
            return theme.colors.removed if column_index == FIRST_RUN_COLUMN else theme.colors.added
        return None


class CallsPane(QSplitter):
    """A table of two runs' aligned calls, above the arguments and results of the selected pair.

    The first pair that differs is selected initially.
    """

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self._pairs = comparison.pairs
        self.table = _create_pairs_table(comparison.pairs)
        self.first_call_view, self.second_call_view = CodeView(), CodeView()
        self.first_call_view.setAccessibleName("The first run's call")
        self.second_call_view.setAccessibleName("The second run's call")
        self.addWidget(self.table)
        details_layout = create_row(
            self.first_call_view, self.second_call_view, spacing=12, margins=(0, 10, 0, 0)
        )
        self.addWidget(create_surface(details_layout))
        self.setChildrenCollapsible(False)
        self.setSizes([theme.scale_px(260), theme.scale_px(200)])
        self.table.selectionModel().currentRowChanged.connect(self._show_pair)
        self.table.selectRow(comparison.first_divergence_index or 0)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.table.scrollTo(self.table.currentIndex(), QTableView.ScrollHint.PositionAtCenter)

    def _show_pair(self, index: QModelIndex) -> None:
        pair = self._pairs[index.row()]
        self.first_call_view.set_text(_format_call_details(pair.first))
        self.second_call_view.set_text(_format_call_details(pair.second))


def _create_pairs_table(pairs: list[CallPair]) -> QTableView:
    table = QTableView()
    table.setAccessibleName("Aligned calls")
    table.setModel(CallPairsModel(pairs, table))
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(theme.scale_px(28))
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    header.setHighlightSections(False)
    for column_index in (FIRST_RUN_COLUMN, SECOND_RUN_COLUMN):
        header.setSectionResizeMode(column_index, QHeaderView.ResizeMode.Stretch)
    header.resizeSection(NUMBER_COLUMN, theme.scale_px(56))
    header.resizeSection(DIFFERENCE_COLUMN, theme.scale_px(150))
    return table


def _format_call_summary(call: Call) -> str:
    indent = "↳ " if call.agent else ""
    subject = format_single_line(labels.get_call_subject(call), 80)
    return f"{indent}{labels.format_call_verb(call)} {subject} · {labels.format_call_status(call)}"


def _format_call_details(call: Call | None) -> str:
    if call is None:
        return "This run made no call here."
    formatted_arguments = [_format_argument(name, value) for name, value in call.arguments.items()]
    return "\n".join(
        [call.name, *formatted_arguments, "", call.finished.text if call.finished else "No result yet."]
    )


def _format_argument(name: str, value: object) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    argument_text = f"{name}:\n{textwrap.indent(text, '  ')}" if "\n" in text else f"{name}: {text}"
    return textwrap.indent(argument_text, "  ")
