"""The dialog that compares two runs."""

from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QFrame, QGridLayout, QTabWidget, QWidget

from workbench.common.formatting import format_single_line
from workbench.evals.compare import Comparison
from workbench.evals.compare.comparison import ComparedRun
from workbench.evals.compare.report import (
    format_divergence,
    format_headline,
    format_metrics,
    format_run_label,
)
from workbench.history.labels import get_call_subject
from workbench.runs.blob_store import BlobStore
from workbench.runs.run import Run
from workbench.ui.code.view import CodeView
from workbench.ui.compare.calls_pane import CallsPane
from workbench.ui.diff.view import DiffView
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_label,
    create_placeholder,
    create_row,
    create_surface,
)

_METRICS_PER_ROW = 4


class CompareDialog(QDialog):
    """Shows the metrics of two runs, and tabs that compare their calls, files, effects and answers."""

    def __init__(
        self, first_run: Run, second_run: Run, comparison: Comparison, parent: QWidget | None = None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare runs")
        self._comparison, self._blobs = comparison, _CombinedBlobStore(first_run, second_run)
        file_count = len(comparison.differing_files)
        effect_count = len(comparison.first_only_calls + comparison.second_only_calls)
        self._tab_factories: list[Callable[[], QWidget]] = [
            self._create_calls_tab,
            self._create_files_tab,
            self._create_effects_tab,
            self._create_answers_tab,
        ]
        self.tabs = QTabWidget()
        self.tabs.setDocumentMode(True)
        self.tabs.tabBar().setDrawBase(False)
        for title in (
            "Calls",
            f"Files that differ ({file_count:,})",
            f"Effects that differ ({effect_count:,})",
            "Answers",
        ):
            self.tabs.addTab(create_surface(create_column(margins=(0, 10, 0, 0))), title)
        run_cards_layout = create_row(
            _create_run_card("First run", comparison.first, comparison.second),
            _create_run_card("Second run", comparison.second, comparison.first),
            spacing=12,
        )
        self.setLayout(
            create_column(
                create_label(format_headline(comparison), "title", wrap=True),
                create_label(format_divergence(comparison), "muted"),
                6,
                run_cards_layout,
                self.tabs,
                create_row(STRETCH, create_button("Close", self.reject)),
                margins=20,
            )
        )
        available_size = self.screen().availableSize() * 0.92
        self.resize(
            min(theme.scale_px(1120), available_size.width()),
            min(theme.scale_px(800), available_size.height()),
        )
        self.tabs.currentChanged.connect(self._populate_current_tab)
        QTimer.singleShot(0, self, self._populate_current_tab)

    def _populate_current_tab(self) -> None:
        """Create the current tab's content on first use. Creating all tabs at once would block the UI."""
        if (tab_layout := self.tabs.currentWidget().layout()) and not tab_layout.count():
            tab_layout.addWidget(self._tab_factories[self.tabs.currentIndex()]())

    def _create_calls_tab(self) -> QWidget:
        if not self._comparison.pairs:
            return create_placeholder("Neither run made a call.")
        return CallsPane(self._comparison)

    def _create_files_tab(self) -> QWidget:
        if not self._comparison.differing_files:
            return create_placeholder("Both runs produced identical files.")
        view = DiffView()
        view.set_side_by_side(True)
        view.set_changes(self._comparison.differing_files, self._blobs)
        return view

    def _create_effects_tab(self) -> QWidget:
        unmatched_calls = self._comparison.first_only_calls, self._comparison.second_only_calls
        if not any(unmatched_calls):
            return create_placeholder("Both runs requested the same commands, messages and other effects.")
        first_text, second_text = (
            "\n".join(
                format_single_line(f"{call.name} {get_call_subject(call)[:2000]}", 500) for call in calls
            )
            for calls in unmatched_calls
        )
        return _create_text_comparison("unmatched effects", first_text, second_text)

    def _create_answers_tab(self) -> QWidget:
        return _create_text_comparison(
            "last answer", self._comparison.first.answer, self._comparison.second.answer
        )


class _CombinedBlobStore(BlobStore):
    """Reads blobs from both runs, for a diff between their versions of a file."""

    def __init__(self, first_run: Run, second_run: Run) -> None:
        super().__init__(first_run.id)
        self._second_run_blobs = second_run.blobs

    def get_masked_bytes(self, digest: str) -> bytes:
        if digest in self._second_run_blobs:
            return self._second_run_blobs.get_masked_bytes(digest)
        return super().get_masked_bytes(digest)

    def __contains__(self, digest: str) -> bool:
        return digest in self._second_run_blobs or super().__contains__(digest)


def _create_run_card(heading: str, run: ComparedRun, other_run: ComparedRun) -> QFrame:
    grid = QGridLayout()
    grid.setVerticalSpacing(8)
    for index, (name, value) in enumerate(format_metrics(run).items()):
        row_index, column_index = divmod(index, _METRICS_PER_ROW)
        metric_layout = create_column(create_label(name, "small"), ElidedLabel(value), spacing=0)
        grid.addLayout(metric_layout, row_index, column_index)
        grid.setColumnStretch(column_index, 2 if column_index else 3)
    heading_label = create_label(f"{heading} · {format_run_label(run, other_run)}", "small")
    title_label = ElidedLabel(format_single_line(run.title) or "Untitled run", "strong")
    return create_surface(create_column(heading_label, title_label, 6, grid, spacing=2, margins=14), "card")


def _create_text_comparison(content_name: str, first_text: str, second_text: str) -> QWidget:
    views = CodeView(), CodeView()
    for view, ordinal, text in zip(views, ("first", "second"), (first_text, second_text), strict=True):
        view.setAccessibleName(f"The {ordinal} run's {content_name}")
        view.set_text(text or "(none)")
    return create_surface(create_row(*views, spacing=12))
