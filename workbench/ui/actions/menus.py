"""Builds Qt actions from the action definitions, and attaches them to menus and buttons."""

from collections.abc import Coroutine

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMenu

from workbench.ui.actions.definitions import (
    EXPORT_ACTION,
    FORK_ACTIONS,
    MENU_DEFINITIONS,
    REPLAY_ACTION,
    RUN_MANAGEMENT_ACTIONS,
    TOGGLE_INSPECTOR_ACTION,
    TOGGLE_RUNS_PANE_ACTION,
    ActionDefinition,
)
from workbench.ui.composition_root import CompositionRoot
from workbench.ui.tasks import spawn_task
from workbench.ui.widgets import create_context_menu


class MenuManager(QObject):
    """Populates the menus of `root.window`, and keeps each action's enabled and checked state current."""

    def __init__(self, root: CompositionRoot) -> None:
        super().__init__(root.window)
        self._root = root
        self._qt_actions = {
            action: self._create_qt_action(action)
            for menu in MENU_DEFINITIONS.values()
            for group in menu
            for action in group
        }
        window, header = root.window, root.window.header
        window.addActions(list(self._qt_actions.values()))
        for menu_title, groups in MENU_DEFINITIONS.items():
            menu = window.menuBar().addMenu(menu_title)
            menu.aboutToShow.connect(self._update_checked_states)
            self._populate_menu(menu, groups)
        self._populate_menu(header.more_button.menu(), [FORK_ACTIONS, RUN_MANAGEMENT_ACTIONS])
        actions_by_button = {
            header.replay_button: REPLAY_ACTION,
            header.export_button: EXPORT_ACTION,
            header.runs_button: TOGGLE_RUNS_PANE_ACTION,
            header.inspector_button: TOGGLE_INSPECTOR_ACTION,
        }
        for button, action in actions_by_button.items():
            button.clicked.connect(self._qt_actions[action].trigger)
        window.unhandled_key_pressed.connect(self._handle_key_press)
        window.runs_pane.menu_requested.connect(self._show_run_context_menu)
        for signal in (
            root.run_manager.state_changed,
            root.view_controller.source_changed,
            root.approval_controller.dialog_changed,
        ):
            signal.connect(self._update_enabled_states)
        self._update_enabled_states()

    def _create_qt_action(self, action: ActionDefinition) -> QAction:
        qt_action = QAction(action.title, self._root.window)
        qt_action.setShortcuts(
            [QKeySequence(shortcut) for shortcut in (action.shortcut, action.alternate_shortcut) if shortcut]
        )
        qt_action.setCheckable(action.is_checked is not None)
        qt_action.setAutoRepeat(False)  # A held key must not also approve the next proposal.
        # The focused widget has priority for unmodified keys; `_handle_key_press` receives the rest.
        if not action.shortcut.startswith(("Ctrl", "F2")):
            qt_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        qt_action.triggered.connect(lambda: self._execute_action(action))
        return qt_action

    def _populate_menu(self, menu: QMenu, groups: list[list[ActionDefinition]]) -> None:
        for group in groups:
            menu.addSeparator()
            menu.addActions([self._qt_actions[action] for action in group])

    def _execute_action(self, action: ActionDefinition) -> None:
        if isinstance(result := action.handler(self._root), Coroutine):
            spawn_task(result)

    def _update_enabled_states(self) -> None:
        for action, qt_action in self._qt_actions.items():
            qt_action.setEnabled(action.is_enabled(self._root))

    def _update_checked_states(self) -> None:
        for action, qt_action in self._qt_actions.items():
            if action.is_checked:
                qt_action.setChecked(action.is_checked(self._root))

    def _handle_key_press(self, event: QKeyEvent) -> None:
        """Trigger the action whose unmodified-key shortcut matches `event`, which no widget handled."""
        key_sequence = QKeySequence(event.keyCombination())
        for qt_action in self._qt_actions.values():
            if (
                qt_action.shortcutContext() == Qt.ShortcutContext.WidgetShortcut
                and qt_action.shortcut() == key_sequence
            ):
                qt_action.trigger()

    def _show_run_context_menu(self, run_id: str, position: QPoint) -> None:
        """Show the context menu for `run_id`, which need not be the current run or even be readable."""
        controller = self._root.run_management_controller
        menu = create_context_menu(self._root.window)
        menu.addAction("Rename…", lambda: spawn_task(controller.rename_run(run_id)))
        menu.addAction("Export…", lambda: spawn_task(controller.export_run(run_id)))
        menu.addAction("Delete…", lambda: spawn_task(controller.delete_run(run_id)))
        menu.popup(position)
