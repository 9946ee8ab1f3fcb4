"""The details pane's widget: a heading, a tab bar and a content viewer."""

import asyncio
from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSizePolicy, QTabBar, QWidget

from workbench.common.errors import WorkbenchError
from workbench.runs.event_source import EventSource
from workbench.runs.events import MAIN
from workbench.runs.rows import Call, Row, Step
from workbench.ui.details.content import (
    DetailsTab,
    ImageContent,
    PlaceholderContent,
    TabContent,
    TableContent,
    TextContent,
)
from workbench.ui.details.tabs import build_tabs, format_heading
from workbench.ui.details.viewer import ContentViewer
from workbench.ui.subscription import EventSubscription
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.widgets import (
    ElidedLabel,
    create_column,
    create_icon_button,
    create_placeholder,
    create_row,
    format_plain_tooltip,
    set_accessible_name,
    set_icon_button_name,
)

_REFRESH_INTERVAL_MS = 100


class DetailsPane(QWidget):
    """Shows the selected row or, if there is none, the active or most recent call."""

    selection_cleared = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._event_source: EventSource | None = None
        self._subscription = EventSubscription(self, self._handle_source_change)
        self._selected_index: int | None = None
        self._displayed_row: Row | None = None
        self._preferred_tab_name = ""  # the user's last choice, which persists across rows
        # Identifies the slow tab that is loading or loaded: its content's source, and its name.
        self._slow_tab_key: tuple[object, str] | None = None
        self._load_runner = LatestTaskRunner(self)
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_INTERVAL_MS)
        self._refresh_timer.timeout.connect(self._refresh_content)

        self._title_label, self._subtitle_label = ElidedLabel("", "strong"), ElidedLabel("", "small")
        self._tab_bar = set_accessible_name(
            QTabBar(usesScrollButtons=False, elideMode=Qt.TextElideMode.ElideRight), "Details"
        )
        self._tab_bar.currentChanged.connect(self._handle_tab_change)
        self._viewer = ContentViewer()
        self._copy_button = create_icon_button("copy", "Copy", self._viewer.copy_content)
        self._clear_selection_button = create_icon_button(
            "close", "Follow the latest call", self._clear_selection
        )
        self._placeholder = create_placeholder("Select a reply or a call to see its details.")
        self._body = QWidget()
        self._build_layout()
        self.setAccessibleName("Details")

    @property
    def content(self) -> TabContent:
        """The content of the current tab."""
        return self._viewer.content

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Show the rows of `event_source`, or nothing if it is None, and clear the selection."""
        self._subscription.set_event_source(event_source)
        self._event_source, self._slow_tab_key = event_source, None
        self.show_row(None)

    def show_row(self, index: int | None) -> None:
        """Show the row at `index`, or follow the latest call if it is None. Emits no signal."""
        self._selected_index = index
        self._refresh_content()

    def _build_layout(self) -> None:
        self._subtitle_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        header_row = create_row(
            self._title_label,
            self._subtitle_label,
            create_row(self._copy_button, self._clear_selection_button, spacing=0),
            spacing=10,
        )
        header_row.setStretch(1, 1)
        header_row.addStrut(self._copy_button.sizeHint().height())
        self._body.setLayout(create_column(header_row, self._tab_bar, 10, self._viewer, spacing=0))
        self._body.hide()
        self.setLayout(create_column(self._placeholder, self._body, margins=(16, 10, 12, 12)))

    def _handle_source_change(self, changed_indexes: Sequence[int]) -> None:
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _clear_selection(self) -> None:
        self.show_row(None)
        self.selection_cleared.emit()

    def _get_row_index(self) -> int | None:
        rows = self._event_source.rows if self._event_source else ()
        if self._selected_index is not None and self._selected_index < len(rows):
            return self._selected_index
        return _find_latest_call_index(rows)

    def _refresh_content(self) -> None:
        if not self.isVisible():
            return
        index = self._get_row_index()
        self._placeholder.setVisible(index is None)
        self._body.setVisible(index is not None)
        if self._event_source is None or index is None:
            return
        self._clear_selection_button.setVisible(index == self._selected_index)
        current_row = self._event_source.rows[index]
        # Streaming blocks and subagent usage change without replacing the unfinished row's object.
        if current_row is self._displayed_row and not _is_row_unfinished(current_row):
            return
        self._displayed_row = current_row
        tabs = build_tabs(self._event_source, index)
        title, subtitle = format_heading(self._event_source, index)
        self._title_label.setText(title)
        self._subtitle_label.setText(subtitle)
        self._subtitle_label.setToolTip(format_plain_tooltip(subtitle))
        self._set_tab_names(list(tabs))
        self._show_current_tab(current_row, tabs)

    def _set_tab_names(self, names: list[str]) -> None:
        with QSignalBlocker(self._tab_bar):
            if names != [self._tab_bar.tabText(tab_index) for tab_index in range(self._tab_bar.count())]:
                while self._tab_bar.count():
                    self._tab_bar.removeTab(0)
                for name in names:
                    self._tab_bar.addTab(name)
            self._tab_bar.setCurrentIndex(
                names.index(self._preferred_tab_name) if self._preferred_tab_name in names else 0
            )

    def _handle_tab_change(self, tab_index: int) -> None:
        self._preferred_tab_name, self._displayed_row = self._tab_bar.tabText(tab_index), None
        self._refresh_content()

    def _show_current_tab(self, current_row: Row, tabs: dict[str, DetailsTab]) -> None:
        tab_name = self._tab_bar.tabText(self._tab_bar.currentIndex())
        tab = tabs[tab_name]
        # A step's slow tabs depend only on its request, so the response must not trigger a reload.
        content_source = current_row.started if isinstance(current_row, Step) else current_row
        if tab.is_slow and self._slow_tab_key == (content_source, tab_name):
            return
        if tab.is_slow:
            self._slow_tab_key = (content_source, tab_name)
            self._load_runner.start_task(self._load_tab_content(tab))
            self._show_content(PlaceholderContent("Loading…"))
        else:
            self._slow_tab_key = None
            self._load_runner.cancel_task()
            self._show_content(tab.build_content())

    async def _load_tab_content(self, tab: DetailsTab) -> None:
        try:
            self._show_content(await asyncio.to_thread(tab.build_content))
        except WorkbenchError as error:
            self._show_content(PlaceholderContent(str(error)))

    def _show_content(self, content: TabContent) -> None:
        self._viewer.show_content(content)
        button_name = (
            "Copy as JSON" if isinstance(content, TextContent) and content.language == "json" else "Copy"
        )
        set_icon_button_name(self._copy_button, button_name)
        self._copy_button.setVisible(isinstance(content, TextContent | TableContent | ImageContent))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_content()


def _is_row_unfinished(row: Row) -> bool:
    return isinstance(row, Call | Step) and row.finished is None


def _find_latest_call_index(rows: Sequence[Row]) -> int | None:
    """Return the index in `rows` of the last running or waiting call, or else of the last call, or None.

    The search stops at the main agent's step that precedes the last call.
    """
    latest_index = None
    for index in reversed(range(len(rows))):
        candidate = rows[index]
        if isinstance(candidate, Call):
            if candidate.state in ("running", "waiting"):
                return index
            latest_index = index if latest_index is None else latest_index
        elif latest_index is not None and isinstance(candidate, Step) and candidate.agent == MAIN:
            break
    return latest_index
