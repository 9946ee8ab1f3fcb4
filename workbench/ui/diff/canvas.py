"""Mouse and keyboard handling for the diff: navigation, collapsing, and accepting or dropping changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPaintEvent
from PySide6.QtWidgets import QMenu

from workbench.ui.diff.painting import ICON_SLOT_WIDTH_PX, MARGIN_PX
from workbench.ui.diff.renderer import DiffRenderer, format_caption, get_check_state
from workbench.ui.diff.row_model import DiffRowModel, diff_worker
from workbench.ui.diff.rows import FileRow, HeadingRow, HunkRow, IgnoredRow, LoadRow
from workbench.ui.diff.selection import FileEntry
from workbench.ui.theme import theme
from workbench.ui.widgets.qt_utils import ENTER_KEYS


class DiffCanvas(DiffRenderer):
    """An interactive diff that loads visible files on demand. `max_height` limits its size hint."""

    check_state_changed = Signal()
    current_heading_changed = Signal()
    bodies_loaded = Signal()
    file_action_triggered = Signal(str, FileEntry)  # the action name and its file

    def __init__(self, max_height: int, *, checkable: bool) -> None:
        super().__init__(checkable=checkable)
        self._max_height = max_height
        self._get_scroll_target: Callable[[], float] | None = None
        self.viewport().setMouseTracking(True)
        diff_worker.job_finished.connect(self._handle_job_finished)

    @property
    def current_entry(self) -> FileEntry | None:
        """The entry of `current_heading`, or None if there is no heading or it is an `IgnoredRow`."""
        heading = self.current_heading
        return None if heading is None or isinstance(heading, IgnoredRow) else heading.entry

    def set_row_model(self, row_model: DiffRowModel) -> None:
        """Display `row_model` from the top, and make its first heading current."""
        self.row_model = row_model
        self._get_scroll_target = None
        self.current_heading = next((row for _, row in row_model.iter_headings(0, 1)), None)
        self.clear_selection()
        self.scroll_to_position(0)
        self.update_layout()

    @contextmanager
    def edit_row_model(self) -> Iterator[DiffRowModel]:
        """Yield the row model for modification, then rebuild it and keep the same row at the top."""
        anchor = self.row_model.locate_row(self.scroll_position) if self.get_row_count() else None
        yield self.row_model
        self.row_model.rebuild_rows()
        self.clear_selection()
        self.update_layout()
        if anchor:
            self.scroll_to_position(self.row_model.get_row_position(*anchor))

    def reveal_heading(self, row: FileRow | IgnoredRow) -> None:
        """Make `row` the current heading and scroll to it, expanding it if it is a file."""
        with self.edit_row_model() as row_model:
            if isinstance(row, FileRow) and row.entry.change.ignored:
                row_model.set_heading_expanded(IgnoredRow(()), True)
            row_model.set_heading_expanded(
                row, isinstance(row, FileRow) or row_model.is_heading_expanded(row)
            )
        self.current_heading = row
        section = row.entry if isinstance(row, FileRow) else row
        self._pin_scroll_target(lambda: self.row_model.get_row_position(section))

    def go_to_adjacent_heading(self, direction: int) -> None:
        """Go to the next (`direction` 1) or previous (-1) heading.

        The search starts at the current heading if that is visible, otherwise at the top of the viewport.
        """
        self._get_scroll_target = None
        current_index = self._find_visible_heading_index()
        start_index = int(self.scroll_position) if current_index is None else current_index + direction
        for index, heading in self.row_model.iter_headings(start_index, direction):
            self._set_current_heading(heading)
            if self.row_model.names_only:
                self.ensure_row_visible(index)
            else:
                self.scroll_to_position(index)
            return

    def toggle_check_state(self, row: HeadingRow) -> None:
        """Accept or drop the hunk or files of `row`, and emit `check_state_changed`."""
        if isinstance(row, HunkRow):
            row.entry.toggle_hunk(row.index)
        else:
            is_accepted = get_check_state(row) != Qt.CheckState.Checked
            for entry in row.entries if isinstance(row, IgnoredRow) else (row.entry,):
                entry.set_accepted(is_accepted)
        self._update_accessible_description(row)
        self.check_state_changed.emit()

    def activate_heading(self, row: HeadingRow) -> None:
        """Expand or collapse `row` if it is collapsible, or request the diff if it is a `LoadRow`."""
        if isinstance(row, HunkRow) or (isinstance(row, FileRow) and self.row_model.names_only):
            return
        self._get_scroll_target = None
        with self.edit_row_model() as row_model:
            if isinstance(row, LoadRow):
                row_model.request_diff(row.entry)
            else:
                row_model.set_heading_expanded(row, not row_model.is_heading_expanded(row))

    def populate_context_menu(self, menu: QMenu) -> None:
        super().populate_context_menu(menu)
        if entry := self.current_entry:
            menu.addSeparator()
            for action_name in self.file_action_names:
                menu.addAction(
                    f"{action_name} this file", partial(self.file_action_triggered.emit, action_name, entry)
                )

    def scroll_by_pixels(self, pixels: float) -> None:
        self._get_scroll_target = None
        super().scroll_by_pixels(pixels)
        self._sync_heading_to_viewport()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._get_scroll_target = None
        super().scrollContentsBy(dx, dy)
        self._sync_heading_to_viewport()

    def _pin_scroll_target(self, get_scroll_target: Callable[[], float]) -> None:
        """Scroll to the position that `get_scroll_target` returns.

        The position is recomputed and restored whenever a diff loads, until the user scrolls.
        """
        self.scroll_to_position(get_scroll_target())
        self._get_scroll_target = get_scroll_target
        self._sync_heading_to_viewport()

    def _get_visible_sections(self) -> list[FileEntry | IgnoredRow]:
        return list(
            dict.fromkeys(
                self.row_model.locate_row(row_index)[0] for row_index, _ in self.iter_visible_rows()
            )
        )

    def _sync_heading_to_viewport(self) -> None:
        """Make the first visible section current if the current section is outside the viewport.

        The file list highlights the current file, and the Edit button opens it.
        """
        sections = self._get_visible_sections()
        current_section = self.current_entry or self.current_heading
        if sections and not self.row_model.names_only and current_section not in sections:
            first_section = sections[0]
            self._set_current_heading(
                FileRow(first_section) if isinstance(first_section, FileEntry) else first_section
            )

    def _find_visible_heading_index(self) -> int | None:
        visible_row_indexes = (row_index for row_index, _ in self.iter_visible_rows())
        return next(
            (
                row_index
                for row_index in visible_row_indexes
                if self.row_model[row_index] == self.current_heading
            ),
            None,
        )

    def _set_current_heading(self, row: HeadingRow) -> None:
        self.current_heading = row
        self._update_accessible_description(row)
        self.viewport().update()
        self.current_heading_changed.emit()

    def _update_accessible_description(self, row: HeadingRow) -> None:
        is_dropped = get_check_state(row) == Qt.CheckState.Unchecked
        self.setAccessibleDescription(format_caption(row) + (", dropped" if is_dropped else ""))

    def _handle_job_finished(self) -> None:
        if self.row_model.is_load_finished:
            get_scroll_target = self._get_scroll_target
            with self.edit_row_model() as row_model:
                row_model.collect_loaded_bodies()
            if get_scroll_target:
                self._pin_scroll_target(get_scroll_target)
            self.bodies_loaded.emit()
        self.viewport().update()

    def _find_heading_under_pointer(self, event: QMouseEvent) -> HeadingRow | None:
        y = event.position().y()
        index_and_top = self.find_nearest_row(y)
        if index_and_top is None or y >= index_and_top[1] + self.get_row_height(index_and_top[0]):
            return None
        row = self.row_model[index_and_top[0]]
        return row if isinstance(row, FileRow | IgnoredRow | HunkRow | LoadRow) else None

    def _handle_heading_click(self, row: HeadingRow, x: float) -> None:
        self._set_current_heading(row)
        is_in_checkbox_area = isinstance(row, HunkRow) or x < theme.scale_px(MARGIN_PX + ICON_SLOT_WIDTH_PX)
        if self.has_checkbox(row) and is_in_checkbox_area:
            self.toggle_check_state(row)
        elif isinstance(row, FileRow) and (action_name := self.find_file_action(x)):
            self.file_action_triggered.emit(action_name, row.entry)
        else:
            self.activate_heading(row)

    def sizeHint(self) -> QSize:
        return self.compute_size_hint(theme.scale_px(self._max_height))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.row_model.start_loading_bodies(
            section for section in self._get_visible_sections() if isinstance(section, FileEntry)
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (row := self._find_heading_under_pointer(event)):
            self._handle_heading_click(row, event.position().x())
            return
        if index_and_top := self.find_nearest_row(event.position().y()):
            self._set_current_heading(next(self.row_model.iter_headings(index_and_top[0], -1))[1])
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._find_heading_under_pointer(event):
            self.mousePressEvent(event)
        else:
            super().mouseDoubleClickEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        shapes = Qt.CursorShape
        is_over_heading = self._find_heading_under_pointer(event) is not None
        self.viewport().setCursor(shapes.PointingHandCursor if is_over_heading else shapes.IBeamCursor)
        if not is_over_heading:
            super().mouseMoveEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        directions = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
        if self.row_model.names_only:
            directions |= {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
        key = event.key()
        if key in directions:
            self.go_to_adjacent_heading(directions[Qt.Key(key)])
        elif key in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self._pin_scroll_target(self.get_row_count if key == Qt.Key.Key_End else lambda: 0)
        elif self.current_heading is None or key not in (Qt.Key.Key_Space, *ENTER_KEYS):
            super().keyPressEvent(event)
            self._sync_heading_to_viewport()
        elif self._find_visible_heading_index() is None:
            # Never toggle or activate a heading that is outside the viewport.
            self.go_to_adjacent_heading(-1)
        elif key == Qt.Key.Key_Space and self.has_checkbox(self.current_heading):
            self.toggle_check_state(self.current_heading)
        else:
            self.activate_heading(self.current_heading)
