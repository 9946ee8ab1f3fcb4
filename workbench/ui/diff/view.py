"""The top-level diff widget: one diff of all changes, below a file list if there are several files."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Change
from workbench.ui.diff.canvas import DiffCanvas
from workbench.ui.diff.row_model import DiffRowModel
from workbench.ui.diff.rows import FileRow, IgnoredRow
from workbench.ui.diff.selection import ChangeSelection, FileEntry
from workbench.ui.theme import theme
from workbench.ui.widgets import create_button, create_column

_MAX_FILE_LIST_HEIGHT_PX = 104
_MAX_DIFF_HEIGHT_PX = 400
_MIN_HEIGHT_FOR_FILE_LIST_PX = 280


class DiffView(QWidget):
    """Displays changes. With `checkable`, the user can accept or drop files and hunks in `selection`."""

    state_changed = Signal()  # `selection`, `current_entry` or an entry's diff changed
    file_action_triggered = Signal(str, FileEntry)  # the action name and its file

    def __init__(self, *, checkable: bool = False) -> None:
        super().__init__()
        self.selection = ChangeSelection()
        self._blobs: BlobStore | None = None
        self.file_list = DiffCanvas(_MAX_FILE_LIST_HEIGHT_PX, checkable=checkable)
        self.file_list.setAccessibleName("Changed files")
        self.file_list.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.canvas = DiffCanvas(_MAX_DIFF_HEIGHT_PX, checkable=checkable)
        self.canvas.setAccessibleName("Diff")
        self.setLayout(create_column(self.file_list, self.canvas, spacing=6))
        self.setFocusProxy(self.canvas)
        self.file_list.hide()
        self.file_list.current_heading_changed.connect(self._sync_diff_to_file_list)
        self.canvas.current_heading_changed.connect(self._sync_file_list_to_diff)
        self.canvas.file_action_triggered.connect(self.file_action_triggered)
        self.canvas.bodies_loaded.connect(self.state_changed)
        for canvas in (self.file_list, self.canvas):
            canvas.check_state_changed.connect(self._handle_check_state_change)

    @property
    def current_entry(self) -> FileEntry | None:
        """The entry of the current heading in the diff, if any."""
        return self.canvas.current_entry

    def set_changes(self, changes: Sequence[Change], blobs: BlobStore) -> None:
        """Display `changes`, keeping the same file at the top if it is still present.

        Resets `selection`, unless `changes` and `blobs` are the ones already displayed.
        """
        if blobs is self._blobs and changes == self.selection.changes:
            return
        scroll_position = self.canvas.scroll_position
        top_section = self.canvas.row_model.locate_row(scroll_position)[0] if scroll_position else None
        self.selection, self._blobs = ChangeSelection(changes), blobs
        entries = self.selection.entries
        row_model = DiffRowModel(entries, blobs, side_by_side=self.canvas.row_model.side_by_side)
        self.canvas.set_row_model(row_model)
        self.file_list.set_row_model(DiffRowModel(entries, blobs, names_only=True))
        self._update_file_list_visibility()
        if isinstance(top_section, FileEntry):
            self.reveal_file(top_section.change.path)

    def reveal_file(self, path: str) -> None:
        """Expand and scroll to the file at `path`. Does nothing if it has no entry."""
        if entry := next((entry for entry in self.selection.entries if entry.change.path == path), None):
            self.canvas.reveal_heading(FileRow(entry))
            self._sync_file_list_to_diff()

    def set_side_by_side(self, side_by_side: bool) -> None:
        """Use the side-by-side layout if `side_by_side` is true, or else the unified layout."""
        with self.canvas.edit_row_model() as row_model:
            row_model.side_by_side = side_by_side

    def set_file_actions(self, action_names: Sequence[str]) -> None:
        """Show `action_names` as file heading links and menu items that emit `file_action_triggered`."""
        self.canvas.file_action_names = action_names
        self.canvas.update_layout()

    def create_side_by_side_button(self, text: str = "Side by side") -> QPushButton:
        """Create a toggle button labelled `text` that is connected to `set_side_by_side`."""
        toggle_button = create_button(text, variant="quiet", tooltip="Show before and after side by side")
        toggle_button.setCheckable(True)
        toggle_button.toggled.connect(self.set_side_by_side)
        return toggle_button

    def apply_edit(self, entry: FileEntry, edited_change: Change) -> None:
        """Replace the proposed content of `entry` with that of `edited_change`, and reveal the file."""
        with self.file_list.edit_row_model(), self.canvas.edit_row_model():
            entry.apply_edit(edited_change)
        self.canvas.reveal_heading(FileRow(entry))
        self.state_changed.emit()

    def _handle_check_state_change(self) -> None:
        self.file_list.update_layout()
        self.canvas.update_layout()
        self.state_changed.emit()

    def _sync_diff_to_file_list(self) -> None:
        if isinstance(self.file_list.current_heading, FileRow | IgnoredRow):
            self.canvas.reveal_heading(self.file_list.current_heading)
            self.state_changed.emit()

    def _sync_file_list_to_diff(self) -> None:
        if entry := self.current_entry:
            self.file_list.current_heading = FileRow(entry)
            self.file_list.ensure_row_visible(int(self.file_list.row_model.get_row_position(entry)))
        self.state_changed.emit()

    def _update_file_list_visibility(self) -> None:
        """Show `file_list` if there are several files and the view is high enough.

        If there are several files but the list does not fit, hunk headings show the file paths instead.
        """
        has_multiple_files = self.file_list.get_row_count() > 1
        has_min_height = self.height() >= theme.scale_px(_MIN_HEIGHT_FOR_FILE_LIST_PX)
        self.file_list.setVisible(has_multiple_files and has_min_height)
        if self.canvas.show_path_in_hunk_headings != (has_multiple_files and not has_min_height):
            self.canvas.show_path_in_hunk_headings = has_multiple_files and not has_min_height
            self.canvas.update_layout()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_file_list_visibility()
