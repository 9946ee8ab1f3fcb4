"""Declares every action once, with its title, shortcut, handler and menu.

On macOS, Qt maps Ctrl to Cmd.
"""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from workbench.ui.composition_root import CompositionRoot
from workbench.ui.window.inspector import CHANGES_TAB_INDEX, TIMELINE_TAB_INDEX


class ActionDefinition(NamedTuple):
    """A menu command. Each callable receives the composition root."""

    title: str
    shortcut: str
    handler: Callable[[CompositionRoot], object]  # A returned coroutine runs in a background task.
    is_enabled: Callable[[CompositionRoot], bool] = lambda root: True
    is_checked: Callable[[CompositionRoot], bool] | None = None  # None if the action is not checkable
    alternate_shortcut: str = ""


async def open_command_palette(window: QWidget) -> None:
    """Let the user pick one of the enabled actions of `window`, and trigger it."""
    from workbench.ui.widgets.quick_pick import QuickPickOption, pick_option

    actions = [action for action in window.actions() if action.isEnabled()]
    options = [
        QuickPickOption(action.text(), action.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
        for action in actions
    ]
    if (index := await pick_option(window, "Type a command", options)) is not None:
        actions[index].trigger()


def _has_current_run(root: CompositionRoot) -> bool:
    return root.run_manager.current_run is not None


def _is_run_busy(root: CompositionRoot) -> bool:
    return _has_current_run(root) and root.current_run.is_busy


def _is_run_idle(root: CompositionRoot) -> bool:
    return _has_current_run(root) and not root.current_run.is_busy and bool(root.current_run.run.rows)


def _can_resume_run(root: CompositionRoot) -> bool:
    return _is_run_idle(root) and root.current_run.run.metrics.status != "done"


def _has_approval_dialog(root: CompositionRoot) -> bool:
    return root.approval_controller.dialog is not None


def _has_pending_approvals(root: CompositionRoot) -> bool:
    return bool(root.approval_queue.pending_requests)


def _is_replay_active(root: CompositionRoot) -> bool:
    return root.view_controller.replay is not None


def _can_compose_message(root: CompositionRoot) -> bool:
    return not _is_replay_active(root)


def _create_theme_action(theme_name: str) -> ActionDefinition:
    return ActionDefinition(
        f"{theme_name.capitalize()} theme",
        "",
        lambda root: root.preferences.update_settings(theme=theme_name),
        is_checked=lambda root: root.preferences.settings.theme == theme_name,
    )


REPLAY_ACTION = ActionDefinition(
    "Replay", "Ctrl+P", lambda root: root.view_controller.toggle_replay(), _has_current_run
)
EXPORT_ACTION = ActionDefinition(
    "Export…",
    "Ctrl+E",
    lambda root: root.run_management_controller.export_run(root.current_run.run.id),
    _has_current_run,
)
TOGGLE_RUNS_PANE_ACTION = ActionDefinition(
    "Show or hide the runs", "Ctrl+B", lambda root: root.window.toggle_pane(root.window.runs_pane)
)
TOGGLE_INSPECTOR_ACTION = ActionDefinition(
    "Show or hide the timeline", "Ctrl+J", lambda root: root.window.toggle_pane(root.window.inspector)
)
FORK_ACTIONS = [
    ActionDefinition(
        "Fork…",
        "",
        lambda root: root.fork_controller.fork_at_event(
            root.current_run, root.view_controller.last_visible_seq
        ),
        _has_current_run,
    ),
    ActionDefinition(
        "Rerun…", "", lambda root: root.fork_controller.start_rerun(root.current_run), _is_run_idle
    ),
    ActionDefinition(
        "Compare with…",
        "",
        lambda root: root.run_management_controller.pick_and_compare_run(root.current_run.run),
        _has_current_run,
    ),
]
RUN_MANAGEMENT_ACTIONS = [
    ActionDefinition(
        "Rename…",
        "F2",
        lambda root: root.run_management_controller.rename_run(root.current_run.run.id),
        _has_current_run,
    ),
    ActionDefinition(
        "Delete…",
        "",
        lambda root: root.run_management_controller.delete_run(root.current_run.run.id),
        _has_current_run,
    ),
]

# Maps each menu title to its groups of actions. A separator is drawn between groups.
MENU_DEFINITIONS: dict[str, list[list[ActionDefinition]]] = {
    "File": [
        [
            ActionDefinition("New run", "Ctrl+N", lambda root: root.view_controller.show_new_run_page()),
            ActionDefinition(
                "Open a workspace…", "Ctrl+O", lambda root: root.workspace_controller.open_workspace()
            ),
            ActionDefinition(
                "Open a recent workspace…",
                "Ctrl+Shift+O",
                lambda root: root.workspace_controller.open_recent_workspace(),
            ),
            ActionDefinition(
                "Attach files…",
                "Ctrl+U",
                lambda root: root.draft_controller.pick_attachments(),
                _can_compose_message,
            ),
        ],
        [
            ActionDefinition(
                "Import…", "Ctrl+I", lambda root: root.run_management_controller.pick_and_import_files()
            ),
            EXPORT_ACTION,
        ],
        [ActionDefinition("Settings…", "Ctrl+,", lambda root: root.settings_controller.open_settings())],
        [ActionDefinition("Quit", "Ctrl+Q", lambda root: root.shutdown_controller.request_shutdown())],
    ],
    "Run": [
        [
            ActionDefinition("Stop", "Ctrl+.", lambda root: root.message_controller.stop_run(), _is_run_busy),
            ActionDefinition(
                "Continue", "", lambda root: root.message_controller.resume_run(), _can_resume_run
            ),
            ActionDefinition(
                "Compact now", "", lambda root: root.message_controller.compact_context(), _is_run_idle
            ),
        ],
        [
            ActionDefinition(
                "Approve the proposal",
                "Ctrl+Shift+A",
                lambda root: root.approval_controller.approve_proposal(),
                _has_approval_dialog,
            ),
            ActionDefinition(
                "Reject the proposal",
                "Ctrl+Shift+R",
                lambda root: root.approval_controller.reject_proposal(),
                _has_approval_dialog,
            ),
        ],
        [
            ActionDefinition(
                "Undo all changes…",
                "",
                lambda root: root.window.inspector.get_changes_pane().undo_after_event(0),
                _is_run_idle,
            ),
            ActionDefinition(
                "Redo the last undo…",
                "",
                lambda root: root.window.inspector.get_changes_pane().redo_changes(),
                _is_run_idle,
            ),
        ],
        FORK_ACTIONS,
        RUN_MANAGEMENT_ACTIONS,
    ],
    "Replay": [
        [REPLAY_ACTION],
        [
            ActionDefinition(
                "Play or pause",
                "Space",
                lambda root: root.view_controller.replay_bar.toggle_playback(),
                _is_replay_active,
            ),
            ActionDefinition(
                "Step back",
                "Left",
                lambda root: root.view_controller.replay_bar.step_playback(-1),
                _is_replay_active,
            ),
            ActionDefinition(
                "Step forward",
                "Right",
                lambda root: root.view_controller.replay_bar.step_playback(1),
                _is_replay_active,
            ),
            ActionDefinition(
                "Go to the start",
                "Home",
                lambda root: root.view_controller.replay_bar.seek_to_start(),
                _is_replay_active,
            ),
            ActionDefinition(
                "Go to the end",
                "End",
                lambda root: root.view_controller.replay_bar.seek_to_end(),
                _is_replay_active,
            ),
        ],
    ],
    "Go": [
        [
            ActionDefinition("Command palette…", "Ctrl+K", lambda root: open_command_palette(root.window)),
            ActionDefinition(
                "Find in this run",
                "Ctrl+F",
                lambda root: root.view_controller.chat_view.open_find_bar(),
                _has_current_run,
            ),
            ActionDefinition("Search all runs", "Ctrl+Shift+F", lambda root: root.window.open_search()),
        ],
        [
            ActionDefinition(
                "Go to the message",
                "Ctrl+L",
                lambda root: root.window.composer.setFocus(),
                _can_compose_message,
            ),
            ActionDefinition(
                "Go to the proposal",
                "Ctrl+D",
                lambda root: root.approval_controller.focus_dialog(),
                _has_pending_approvals,
            ),
            ActionDefinition(
                "Go to the timeline",
                "Ctrl+1",
                lambda root: root.window.open_inspector_tab(TIMELINE_TAB_INDEX),
            ),
            ActionDefinition(
                "Go to the changes", "Ctrl+2", lambda root: root.window.open_inspector_tab(CHANGES_TAB_INDEX)
            ),
        ],
    ],
    "View": [
        [
            TOGGLE_RUNS_PANE_ACTION,
            TOGGLE_INSPECTOR_ACTION,
            ActionDefinition(
                "Maximize the proposal",
                "Ctrl+Shift+D",
                lambda root: root.approval_controller.toggle_dialog_maximized(),
                _has_approval_dialog,
            ),
        ],
        [
            ActionDefinition(
                "Zoom in",
                "Ctrl+=",
                lambda root: root.settings_controller.adjust_zoom(1),
                alternate_shortcut="Ctrl++",
            ),
            ActionDefinition("Zoom out", "Ctrl+-", lambda root: root.settings_controller.adjust_zoom(-1)),
            ActionDefinition("Actual size", "Ctrl+0", lambda root: root.settings_controller.adjust_zoom(0)),
        ],
        [_create_theme_action("system"), _create_theme_action("light"), _create_theme_action("dark")],
    ],
    "Help": [
        [
            ActionDefinition("Try the scripted demo", "", lambda root: root.start_demo()),
            ActionDefinition(
                "About Workbench", "", lambda root: root.settings_controller.show_about_dialog()
            ),
        ]
    ],
}
