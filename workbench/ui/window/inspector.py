"""The right pane, with one tab for the timeline and details and one for the run's changes."""

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QSplitter, QTabBar

from workbench.runs.event_source import EventSource
from workbench.ui.formatting import EMPTY_CHANGES_MESSAGE, EMPTY_TIMELINE_MESSAGE
from workbench.ui.widgets import (
    STRETCH,
    create_column,
    create_placeholder,
    create_row,
    create_surface,
    set_accessible_name,
)
from workbench.ui.window.widget_container import WidgetContainer

if TYPE_CHECKING:
    from workbench.ui.changes.pane import ChangesPane
    from workbench.ui.details.pane import DetailsPane
    from workbench.ui.timeline.view import TimelineView

TIMELINE_TAB_INDEX, CHANGES_TAB_INDEX = range(2)
_EMPTY_TAB_MESSAGES = {TIMELINE_TAB_INDEX: EMPTY_TIMELINE_MESSAGE, CHANGES_TAB_INDEX: EMPTY_CHANGES_MESSAGE}


class InspectorPane(QFrame):
    """Switches between the two tabs. Their panes are built on first use, to keep start-up fast."""

    def __init__(self, splitter_state: bytes) -> None:
        super().__init__()
        self.tab_bar = set_accessible_name(QTabBar(), "Timeline or changes")
        self.tab_bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tab_bar.setProperty("variant", "header")
        self.tab_bar.addTab("Timeline")
        self.tab_bar.addTab("Changes")
        self.splitter_state = splitter_state  # the position of the divider between timeline and details
        self._event_source: EventSource | None = None
        self._changes_event_source: EventSource | None = None
        self._placeholder = create_placeholder(EMPTY_TIMELINE_MESSAGE)
        self._placeholder.setMargin(24)
        self._page_container = WidgetContainer(self._placeholder)
        header = create_surface(create_row(self.tab_bar, STRETCH, margins=(16, 0, 0, 0)))
        header.setProperty("edge", "bottom")
        header.setProperty("size_class", "header")
        self.setLayout(create_column(header, self._page_container, spacing=0))
        self.setProperty("surface", "pane")
        self.setMinimumWidth(280)
        self.tab_bar.currentChanged.connect(self._show_current_tab)

    @cached_property
    def timeline(self) -> "TimelineView":
        """The timeline view, built on first use."""
        from workbench.ui.timeline.view import TimelineView

        return TimelineView()

    @cached_property
    def details(self) -> "DetailsPane":
        """The details pane, built on first use."""
        from workbench.ui.details.pane import DetailsPane

        return DetailsPane()

    @cached_property
    def _splitter(self) -> QSplitter:
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._page_container.add_widget(splitter)
        splitter.addWidget(self.timeline)
        splitter.addWidget(self.details)
        if not splitter.restoreState(self.splitter_state):
            splitter.setSizes([1000, 1000])
        splitter.splitterMoved.connect(self._save_splitter_state)
        return splitter

    @cached_property
    def _changes_pane(self) -> "ChangesPane":
        from workbench.ui.changes.pane import ChangesPane

        pane = ChangesPane()
        self._page_container.add_widget(pane)
        return pane

    def get_changes_pane(self) -> "ChangesPane":
        """Return the changes pane, first connecting it to the current event source if necessary."""
        if self._changes_event_source is not self._event_source:
            self._changes_event_source = self._event_source
            self._changes_pane.set_event_source(self._event_source)
        return self._changes_pane

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Display `event_source`, or a placeholder if it is None."""
        if event_source is self._event_source:
            return
        self._event_source = event_source
        self.timeline.set_event_source(event_source)
        self.details.set_event_source(event_source)
        if self._changes_event_source:
            self._changes_event_source = None
            self._changes_pane.set_event_source(None)
        self._show_current_tab()

    def clear_selection(self) -> None:
        """Deselect the timeline row and clear the details."""
        self.timeline.select_row(None)
        self.details.show_row(None)

    def _save_splitter_state(self) -> None:
        self.splitter_state = bytes(self._splitter.saveState().data())

    def _show_current_tab(self) -> None:
        tab_index = self.tab_bar.currentIndex()
        self._placeholder.setText(_EMPTY_TAB_MESSAGES[tab_index])
        if self._event_source is None:
            self._page_container.set_current_widget(self._placeholder)
        else:
            page = self._splitter if tab_index == TIMELINE_TAB_INDEX else self.get_changes_pane()
            self._page_container.set_current_widget(page)
