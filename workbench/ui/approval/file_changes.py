"""The body of the approval dialog for a proposal that changes files."""

import asyncio

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.approval.requests import Question
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import escape_control_characters, format_single_line
from workbench.diff.hunks import get_proposed_text, replace_proposed_text
from workbench.runs.types import Change
from workbench.ui.approval.editors import MAX_EDITOR_CHARS, FileEditor, can_edit_text
from workbench.ui.code.view import CodeView
from workbench.ui.diff.rows import HunkRow
from workbench.ui.diff.selection import FileEntry
from workbench.ui.diff.view import DiffView
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_row,
    create_surface,
)


class FileChangesView(QWidget):
    """Shows one of three pages: the diff, an editor for one file, or the command and its output.

    The parent adds `side_by_side_button`, `edit_button` and `output_button` to its own layout.
    """

    content_changed = Signal()  # the changes that approval would apply may be different

    def __init__(self, question: Question) -> None:
        super().__init__()
        self._blobs = question.blobs
        self._editing_entry: FileEntry | None = None
        self._editor_task_runner = LatestTaskRunner(self)  # runs `open_editor` and `commit_edits`
        self.diff_view = DiffView(checkable=True)
        self.diff_view.set_changes(question.proposal.changes, question.blobs)
        self.editor = FileEditor()
        self._edited_path_label = ElidedLabel(role="mono")
        discard_button = create_button("Discard edits", self._discard_edits, variant="quiet")
        done_button = create_button("Done", self.close_editor, variant="quiet")
        toolbar_layout = create_row(self._edited_path_label, STRETCH, discard_button, done_button)
        self._edit_page = create_surface(create_column(toolbar_layout, self.editor, spacing=4))
        self._output_view = CodeView()
        self._output_view.setAccessibleName("Command and output")
        self._output_view.set_text(
            f"$ {escape_control_characters(question.proposal.command)}\n{question.proposal.output}"
        )
        self.setLayout(create_column(self.diff_view, self._edit_page, self._output_view))

        self.side_by_side_button = self.diff_view.create_side_by_side_button()
        self.edit_button = create_button(
            "Edit", lambda: self._editor_task_runner.start_task(self.open_editor()), variant="quiet"
        )
        self.output_button = create_button(
            "Output", variant="quiet", tooltip="Show the full command and its output"
        )
        self.output_button.setCheckable(True)
        self.output_button.toggled.connect(self._update_current_page)
        self.editor.modificationChanged.connect(self.content_changed)
        self.diff_view.state_changed.connect(self.content_changed)
        self.diff_view.state_changed.connect(self._update_current_page)
        self._update_current_page()

    @property
    def is_editing(self) -> bool:
        """Whether the editor page is open."""
        return self._editing_entry is not None

    @property
    def has_uncommitted_edits(self) -> bool:
        """Whether the editor contains edits that `commit_edits` has not applied to the diff."""
        return self.is_editing and self.editor.document().isModified()

    async def open_editor(self) -> None:
        """Open the current file in the editor, with only its accepted hunks applied.

        Raise `WorkbenchError` if the text is too long or contains characters that the editor would alter.
        """
        if (entry := self.diff_view.current_entry) is None:
            return
        text = await asyncio.to_thread(
            lambda: get_proposed_text(entry.build_accepted_change(self._blobs), self._blobs)
        )
        display_path = format_single_line(entry.change.path)
        if not can_edit_text(text):
            raise WorkbenchError(f"Cannot edit {display_path}: the file or one of its lines is too long.")
        self.editor.setPlainText(text)
        if self.editor.get_raw_text() != text:
            raise WorkbenchError(
                f"Cannot edit {display_path}: the editor would change some of its characters."
            )
        self._editing_entry = entry
        self._edited_path_label.setText(display_path)
        self._update_current_page()
        current_heading = self.diff_view.canvas.current_heading
        hunk_index = current_heading.index if isinstance(current_heading, HunkRow) else 0
        self.editor.go_to_line(entry.get_hunk_start_line(hunk_index))
        self.editor.setFocus()

    async def commit_edits(self) -> None:
        """Apply any edits in the editor to the diff, and exit edit mode."""
        if (entry := self._editing_entry) and self.has_uncommitted_edits:
            text, blobs = self.editor.get_raw_text(), self._blobs
            edited_change = await asyncio.to_thread(
                lambda: replace_proposed_text(entry.build_accepted_change(blobs), text, blobs)
            )
            self.diff_view.apply_edit(entry, edited_change)
        self._exit_edit_mode()

    async def collect_approved_changes(self) -> list[Change] | None:
        """Commit pending edits and return the accepted changes, or None if they equal the proposal."""
        await self.commit_edits()
        selection = self.diff_view.selection
        if selection.is_fully_accepted:
            return None
        return await asyncio.to_thread(selection.build_accepted_changes, self._blobs)

    def close_editor(self) -> None:
        """Start `commit_edits` in the background."""
        self._editor_task_runner.start_task(self.commit_edits())

    def _discard_edits(self) -> None:
        """Restore the proposed content, discarding committed edits too, and exit edit mode."""
        self._editor_task_runner.cancel_task()
        if self._editing_entry and self._editing_entry.is_edited:
            self.diff_view.apply_edit(self._editing_entry, self._editing_entry.change)
        self._exit_edit_mode()

    def _exit_edit_mode(self) -> None:
        if self._editing_entry:
            self._editing_entry = None
            self._update_current_page()
            self.diff_view.setFocus()
            self.content_changed.emit()

    def _update_current_page(self) -> None:
        current_page: QWidget
        if self._editing_entry:
            current_page = self._edit_page
        elif self.output_button.isChecked():
            current_page = self._output_view
        else:
            current_page = self.diff_view
        for page in (self.diff_view, self._edit_page, self._output_view):
            if page is not current_page:
                page.hide()
        current_page.show()
        self.output_button.setEnabled(not self._editing_entry)
        self.side_by_side_button.setEnabled(current_page is self.diff_view)
        self.edit_button.setEnabled(
            current_page is self.diff_view and _can_edit_entry(self.diff_view.current_entry)
        )


def _can_edit_entry(entry: FileEntry | None) -> bool:
    if entry is None or (after_version := entry.displayed_change.after) is None:
        return False
    is_diff_unavailable = entry.diff and entry.diff.no_diff_reason
    return after_version.kind == "file" and after_version.size <= MAX_EDITOR_CHARS and not is_diff_unavailable
