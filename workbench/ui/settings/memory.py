"""The settings page for the notes that the model saves about a workspace."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QWidget

from workbench.common.formatting import escape_control_characters, format_count, format_single_line
from workbench.tools.memory.notes import add_note, delete_note, edit_note, list_notes
from workbench.ui.settings.cards import create_paragraph
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import TextArea
from workbench.ui.settings.page import SettingsPage
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    confirm_action,
    create_button,
    create_column,
    create_label,
    create_row,
    create_surface,
    set_accessible_name,
)


class MemoryPage(SettingsPage):
    """Lists, adds, edits and deletes the notes of `workspace`. Shows a hint if `workspace` is None."""

    title = "Memory"
    description = (
        "Notes that the model saved with your approval, and can recall in later runs of this workspace."
    )

    def __init__(self, editor: SettingsEditor, workspace: Path | None) -> None:
        super().__init__(editor)
        self._notes_editor = _NotesEditor(self, workspace) if workspace else None
        if self._notes_editor:
            self.set_body(self._notes_editor)
        else:
            self.set_body(create_paragraph("Open a workspace to see its notes."), STRETCH)

    @property
    def has_unsaved_changes(self) -> bool:
        return bool(self._notes_editor and self._notes_editor.unsaved_edits)

    def refresh_controls(self) -> None:
        if self._notes_editor:
            self.start_loading(self._notes_editor.load_notes())


class _NotesEditor(QWidget):
    """A list of notes above an editor for the selected note, or for a new note if none is selected."""

    def __init__(self, page: SettingsPage, workspace: Path) -> None:
        super().__init__()
        self._page = page
        self._workspace = workspace
        self._notes: list[str] = []
        # Maps a note's saved text to its edited text. The key None is a new note.
        self.unsaved_edits: dict[str | None, str] = {}
        self._note_list = set_accessible_name(QListWidget(), "Notes")
        self._note_list.setUniformItemSizes(True)
        self._note_list.setProperty("variant", "framed")
        self._note_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._note_list.itemSelectionChanged.connect(self._show_selected_note)
        self._count_label = create_label(role="small")
        self._text_editor = TextArea("Note", "Write a new note, or select one above to edit it.")
        self._text_editor.textChanged.connect(self._record_unsaved_edit)
        self._text_editor.setMaximumHeight(theme.scale_px(110))
        self._new_button = create_button("New note", self._note_list.clearSelection)
        self._delete_button = create_button(
            "Delete", lambda: page.start_action(self._delete_selected_note()), variant="danger"
        )
        save_button = create_button(
            "Save note", lambda: page.start_action(self._save_note()), variant="primary"
        )
        list_frame = create_surface(create_column(self._note_list, margins=4), "inset")
        button_row = create_row(save_button, self._new_button, STRETCH, self._delete_button)
        self.setLayout(create_column(self._count_label, list_frame, self._text_editor, button_row))
        self._show_selected_note()

    @property
    def _selected_note(self) -> str | None:
        return next((self._notes[index.row()] for index in self._note_list.selectedIndexes()), None)

    async def load_notes(self) -> None:
        """Reload the notes, newest first, keeping the selection if that note still exists."""
        notes = (await asyncio.to_thread(list_notes, self._workspace))[::-1]
        if notes != self._notes:
            selected_note = self._selected_note
            self._note_list.clearSelection()
            self._note_list.clear()
            self._notes = notes
            self._note_list.addItems([escape_control_characters(note) for note in notes])
            if selected_note in notes:
                self._note_list.setCurrentRow(notes.index(selected_note))
        count_text = format_count(len(notes), "note") if notes else "No notes yet"
        self._count_label.setText(f"{count_text} for {format_single_line(self._workspace.name, 40)}")

    def _record_unsaved_edit(self) -> None:
        if self._text_editor.value.strip() == (self._selected_note or ""):
            self.unsaved_edits.pop(self._selected_note, None)
        else:
            self.unsaved_edits[self._selected_note] = self._text_editor.value

    def _show_selected_note(self) -> None:
        self._text_editor.setPlainText(self.unsaved_edits.get(self._selected_note, self._selected_note or ""))
        for control in (self._new_button, self._delete_button):
            control.setEnabled(self._selected_note is not None)

    async def _save_note(self) -> None:
        if (original_note := self._selected_note) is None:
            await self._apply_note_operation("Saved.", add_note, self._text_editor.value)
        else:
            await self._apply_note_operation("Saved.", edit_note, original_note, self._text_editor.value)

    async def _delete_selected_note(self) -> None:
        if not (note := self._selected_note):
            return
        if await confirm_action(self, "Delete this note?", format_single_line(note), "Delete", danger=True):
            await self._apply_note_operation("Note deleted.", delete_note, note)

    async def _apply_note_operation(
        self, success_message: str, operation: Callable[..., None], *notes: str
    ) -> None:
        """Call `operation(workspace, *notes)` on a worker thread, then reset the editor and reload."""
        edited_note = self._selected_note
        await asyncio.to_thread(operation, self._workspace, *notes)
        self.unsaved_edits.pop(edited_note, None)
        self._note_list.clearSelection()
        self._show_selected_note()
        await self.load_notes()
        self._page.show_message(success_message)
