"""The dialog that previews an undo or redo and asks for confirmation."""

from PySide6.QtWidgets import QWidget

from workbench.common.formatting import format_count, format_single_line
from workbench.runs.run import Run
from workbench.ui.code.view import CodeView
from workbench.ui.diff.view import DiffView
from workbench.ui.theme import theme
from workbench.ui.widgets import create_label, run_dialog
from workbench.ui.widgets.dialogs import PromptDialog
from workbench.workspace.undo import UndoPlan, apply_undo_plan

_CONFLICTS_MESSAGE = "Skipped, to keep later changes to these files:"
_SKIPPED_MESSAGE = "Skipped, because these files are protected or their previous content is not stored:"
_MAX_PATH_LIST_HEIGHT_PX = 96
_DIFF_WIDTH_PX = 760


async def confirm_and_apply_undo(parent: QWidget, run: Run, plan: UndoPlan) -> bool:
    """Preview `plan` and, if the user confirms, apply it except for its conflicts.

    Return whether any file changed.
    """
    if not await run_dialog(UndoPreviewDialog(parent, run, plan)):
        return False
    return bool(await apply_undo_plan(run, plan.ignore_conflicts()))


class UndoPreviewDialog(PromptDialog):
    """Shows the diff that `plan` would apply, and the paths that it skips or that have conflicts."""

    def __init__(self, parent: QWidget, run: Run, plan: UndoPlan) -> None:
        verb = "Redo" if plan.is_redo else "Undo"
        diff_view = DiffView()
        diff_view.set_changes(plan.changes, run.blobs)
        file_count_text = format_count(len(diff_view.selection.entries), "file")
        content_widgets = [
            *_create_path_list_widgets(_CONFLICTS_MESSAGE, plan.conflicts),
            *_create_path_list_widgets(_SKIPPED_MESSAGE, plan.skipped_paths),
        ]
        if plan.changes:
            title = f"{verb} changes to {file_count_text}?"
            explanation = "The diff shows how the current files will change. The model will be notified."
            content_widgets = [create_label(explanation, "muted", wrap=True), *content_widgets, diff_view]
        elif content_widgets:
            title = "Nothing can be redone" if plan.is_redo else "Nothing can be undone"
        else:
            title = f"Nothing to {verb.lower()}"
            content_widgets = [create_label("No files need to change.", "muted", wrap=True)]
        super().__init__(
            parent, title, f"{verb} {file_count_text}" if plan.changes else verb, *content_widgets
        )
        self.action_button.setDefault(False)
        self.action_button.setEnabled(bool(plan.changes))
        if plan.changes:
            preferred_size = self.sizeHint().expandedTo(self.minimumSize())
            preferred_size.setWidth(theme.scale_px(_DIFF_WIDTH_PX))
            self.resize(preferred_size.boundedTo(parent.window().screen().availableSize() * 0.85))


def _create_path_list_widgets(heading: str, paths: list[str]) -> list[QWidget]:
    if not paths:
        return []
    paths_view = CodeView()
    paths_view.setAccessibleName(heading)
    paths_view.set_text("\n".join(format_single_line(path, 2000) for path in paths))
    paths_view.setMaximumHeight(theme.scale_px(_MAX_PATH_LIST_HEIGHT_PX))
    return [create_label(heading, "warning", wrap=True), paths_view]
