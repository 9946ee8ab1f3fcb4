"""The settings dialog: page navigation, lazy page creation and the checks made before closing."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QDialog, QListWidget, QStackedWidget, QWidget

from workbench.agent.services import Services
from workbench.ui.settings.agent_pages import LimitsPage, ModelPage, SystemPromptPage
from workbench.ui.settings.appearance import AppearancePage
from workbench.ui.settings.cards import create_paragraph
from workbench.ui.settings.doctor import DoctorPage
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.email import EmailPage
from workbench.ui.settings.endpoints import EndpointsPage
from workbench.ui.settings.mcp import McpPage
from workbench.ui.settings.memory import MemoryPage
from workbench.ui.settings.page import SettingsPage
from workbench.ui.settings.rules import RulesPage
from workbench.ui.settings.tools import BuiltInToolsPage, CustomToolsPage
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_row,
    create_surface,
    set_accessible_name,
)
from workbench.ui.widgets.layouts import move_tab_focus

MIN_WIDTH_FOR_SIDEBAR_PX = 680  # below this width, a combo box above the page replaces the sidebar
UNSAVED_CHANGES_MESSAGE = "This page has unsaved changes. Close again to discard them."


class SettingsDialog(QDialog):
    """A dialog that saves each change immediately and creates each page when it is first shown.

    `workspace` is None if no workspace is open.
    """

    settings_changed = Signal()

    def __init__(self, services: Services, workspace: Path | None, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        editor = self._editor = SettingsEditor()
        self._is_closing = False
        self._warned_pages: set[SettingsPage] = set()  # pages that have shown UNSAVED_CHANGES_MESSAGE
        self._pages: dict[str, SettingsPage] = {}
        self._page_factories: dict[str, tuple[str, Callable[[], SettingsPage]]] = {
            "endpoints": (EndpointsPage.title, lambda: EndpointsPage(editor)),
            "model": (ModelPage.title, lambda: ModelPage(editor, services)),
            "prompt": (SystemPromptPage.title, lambda: SystemPromptPage(editor)),
            "limits": (LimitsPage.title, lambda: LimitsPage(editor)),
            "rules": (RulesPage.title, lambda: RulesPage(editor, workspace)),
            "tools": (BuiltInToolsPage.title, lambda: BuiltInToolsPage(editor)),
            "custom_tools": (
                CustomToolsPage.title,
                lambda: CustomToolsPage(editor, services.tool_file_cache),
            ),
            "email": (EmailPage.title, lambda: EmailPage(editor)),
            "mcp": (McpPage.title, lambda: McpPage(editor, services.mcp, workspace)),
            "memory": (MemoryPage.title, lambda: MemoryPage(editor, workspace)),
            "appearance": (AppearancePage.title, lambda: AppearancePage(editor)),
            "doctor": (DoctorPage.title, lambda: DoctorPage(editor, services, workspace)),
        }
        self._page_list = set_accessible_name(QListWidget(), "Pages")
        titles = [title for title, _ in self._page_factories.values()]
        self._page_list.addItems(titles)
        self._page_stack = QStackedWidget()
        self._page_combo = set_accessible_name(QComboBox(), "Page")
        self._page_combo.addItems(titles)
        self._close_button = create_button("Close", self.reject)
        self._sidebar = create_surface(
            create_column(self._page_list, self._close_button, margins=(8, 14, 8, 10)), "pane"
        )
        self._top_bar = create_surface(
            create_row(self._page_combo, STRETCH, create_button("Close", self.reject), margins=8), "pane"
        )
        self._error_label = create_paragraph(role="danger")
        self._error_label.setContentsMargins(24, 16, 24, 0)
        self._build_layout()
        self._page_list.currentRowChanged.connect(self._activate_page)
        self._page_combo.activated.connect(self._page_list.setCurrentRow)
        self._page_list.setCurrentRow(0)
        editor.settings_changed.connect(self._refresh_current_page)
        editor.settings_changed.connect(self.settings_changed)

    @property
    def current_page(self) -> SettingsPage:
        return self._pages[list(self._page_factories)[self._page_list.currentRow()]]

    def show_page(self, page_name: str) -> None:
        """Switch to the page `page_name`, such as "mcp". Raise `ValueError` if there is no such page."""
        self._page_list.setCurrentRow(list(self._page_factories).index(page_name))

    def done(self, result: int) -> None:
        """Close the dialog, unless an action is pending or a page has unsaved changes.

        The first attempt waits for the pending actions and continues only if they all succeed; a second
        attempt closes without waiting. Each page with unsaved changes blocks one attempt and shows a warning.
        """
        # Moving the focus commits the field that is being edited.
        navigation_widget = self._page_combo if self._sidebar.isHidden() else self._page_list
        navigation_widget.setFocus()
        pending_actions = [task for page in self._pages.values() for task in page.pending_actions]
        unsaved_page_names = [
            page_name
            for page_name, page in self._pages.items()
            if page.has_unsaved_changes and page not in self._warned_pages
        ]
        if pending_actions and not self._is_closing:
            self._is_closing = True
            self.current_page.show_message("Finishing…")
            self.current_page.start_loading(self._close_after_actions(pending_actions, result))
        elif unsaved_page_names and not pending_actions:
            self._is_closing = False
            self.show_page(unsaved_page_names[0])
            self._warned_pages.add(self.current_page)
            self.current_page.show_message(UNSAVED_CHANGES_MESSAGE, "warning")
        else:
            super().done(result)

    def focusNextPrevChild(self, forward: bool) -> bool:
        containers = self._top_bar, self._page_list, self._page_stack, self._close_button
        return move_tab_focus(*containers, forward=forward) or super().focusNextPrevChild(forward)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_responsive_layout()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            # "Always allow" or another process may have modified the settings file.
            self._editor.reload_if_modified()
        super().changeEvent(event)

    def _build_layout(self) -> None:
        self.setWindowTitle("Settings")
        self._page_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        content_layout = create_column(self._top_bar, self._error_label, self._page_stack, spacing=0)
        layout = create_row(self._sidebar, content_layout, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self._resize_page_list()
        theme.style_changed.connect(self._resize_page_list)
        available_size = self.screen().availableSize()
        self.resize(
            min(theme.scale_px(860), available_size.width()),
            min(theme.scale_px(620), available_size.height() - 40),
        )

    def _resize_page_list(self) -> None:
        self._page_list.setFixedWidth(theme.scale_px(164))
        self._page_list.ensurePolished()
        # Without a new layout, the rows keep the height they had before the style sheet was applied.
        self._page_list.doItemsLayout()
        self._update_responsive_layout()

    def _update_responsive_layout(self) -> None:
        is_narrow = self.width() < theme.scale_px(MIN_WIDTH_FOR_SIDEBAR_PX)
        self._sidebar.setVisible(not is_narrow)
        self._top_bar.setVisible(is_narrow)

    def _activate_page(self, page_index: int) -> None:
        page_name = list(self._page_factories)[page_index]
        if page_name not in self._pages:
            _, create_page = self._page_factories[page_name]
            page = self._pages[page_name] = create_page()
            # The user may switch pages before an action fails, and would otherwise miss the error.
            page.action_failed.connect(partial(self.show_page, page_name))
            self._page_stack.addWidget(page)
        self._page_combo.setCurrentIndex(page_index)
        self._page_stack.setCurrentWidget(self.current_page)
        self._refresh_current_page()

    def _refresh_current_page(self) -> None:
        """Refresh the current page, or disable it if the settings file cannot be loaded.

        The doctor page stays enabled because it diagnoses that error.
        """
        error_message = "" if isinstance(self.current_page, DoctorPage) else self._editor.error_message
        self._error_label.setText(error_message)
        self._error_label.setVisible(bool(error_message))
        self.current_page.setEnabled(not error_message)
        if not error_message:
            self.current_page.refresh_controls()

    async def _close_after_actions(self, action_tasks: list[asyncio.Task[bool]], result: int) -> None:
        await asyncio.wait(action_tasks)
        if any(task.cancelled() or task.exception() or not task.result() for task in action_tasks):
            self._is_closing = False
        else:
            self.done(result)
