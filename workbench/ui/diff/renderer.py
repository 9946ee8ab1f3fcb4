"""Lays out and paints the rows of a `DiffRowModel`."""

from collections.abc import Sequence

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QFontMetrics, QPainter

from workbench.common.formatting import escape_control_characters, format_count
from workbench.runs.blob_store import BlobStore
from workbench.ui.code.cells import LineFragment, TextCell, get_character_width
from workbench.ui.code.line_view import LineView
from workbench.ui.diff import painting
from workbench.ui.diff.painting import ICON_SLOT_WIDTH_PX, MARGIN_PX, Tag, measure_tags_width, paint_tags
from workbench.ui.diff.row_model import DiffRowModel, get_entry_size
from workbench.ui.diff.rows import (
    FileRow,
    HeadingRow,
    HunkRow,
    IgnoredRow,
    ImageRow,
    LineRow,
    LoadRow,
    NoteRow,
)
from workbench.ui.theme import theme

_MIN_WIDTH_FOR_TAGS_PX = 220
_MIN_WIDTH_FOR_ACTIONS_PX = 260
_DROPPED_TAG_WIDTH_PX = 72


def format_caption(row: HeadingRow | NoteRow, *, include_path: bool = False) -> str:
    """Return the single-line text of `row`. With `include_path`, a hunk displays its file's path."""
    match row:
        case FileRow():
            text = row.entry.change.path
        case NoteRow():
            text = row.text
        case IgnoredRow():
            text = f"{format_count(len(row.entries), 'new file')} that git ignores"
        case LoadRow():
            text = f"Show this large file ({get_entry_size(row.entry) / 1e6:.1f} MB)"
        case HunkRow():
            heading = row.entry.diff.hunks[row.index].heading if row.entry.diff else ""
            heading = row.entry.change.path if include_path else heading
            text = f"Hunk {row.index + 1} of {row.entry.hunk_count}" + (f" · {heading}" if heading else "")
    return text.replace("\n", "⟨U+000A⟩")


def get_check_state(row: HeadingRow) -> Qt.CheckState:
    """Return whether all, some or none of the changes under `row` are accepted."""
    if isinstance(row, HunkRow):
        any_accepted = all_accepted = row.entry.is_hunk_accepted(row.index)
    else:
        entries = row.entries if isinstance(row, IgnoredRow) else (row.entry,)
        any_accepted = any(entry.is_accepted for entry in entries)
        all_accepted = all(entry.is_accepted and not entry.dropped_hunk_indexes for entry in entries)
    if all_accepted:
        return Qt.CheckState.Checked
    return Qt.CheckState.PartiallyChecked if any_accepted else Qt.CheckState.Unchecked


class DiffRenderer(LineView):
    """Displays `row_model`. With `checkable`, file and hunk headings have checkboxes."""

    def __init__(self, *, checkable: bool) -> None:
        super().__init__()
        self.row_model = DiffRowModel([], BlobStore(""))
        self.checkable = checkable
        self.file_action_names: Sequence[str] = ()
        self.show_path_in_hunk_headings = False
        self.current_heading: HeadingRow | None = None

    def get_row_count(self) -> int:
        return len(self.row_model)

    def get_row_height(self, row_index: int) -> int:
        if isinstance(self.row_model[row_index], ImageRow):
            return theme.scale_px(painting.IMAGE_ROW_HEIGHT_PX)
        return super().get_row_height(row_index)

    def get_column_index(self, x: float) -> int:
        return int(self.row_model.side_by_side and x > self.viewport().width() / 2)

    def get_fragment(self, row_index: int, column_index: int) -> LineFragment | None:
        match row := self.row_model[row_index]:
            case FileRow():
                return LineFragment(format_caption(row))
            case LineRow() if side := row.sides[min(column_index, len(row.sides) - 1)]:
                return LineFragment(side.text, side.is_line_end)
            case _:
                return None

    def create_cells(self, row_index: int) -> dict[int, TextCell]:
        match row := self.row_model[row_index]:
            case LineRow():
                return self._create_line_cells(row)
            case ImageRow():
                return {}
            case _:
                return {0: self._create_caption_cell(row)}

    def paint_row(self, painter: QPainter, row_index: int, rect: QRect) -> None:
        match row := self.row_model[row_index]:
            case LineRow():
                self._paint_line(painter, rect, row, self.get_cells(row_index))
            case ImageRow():
                painting.paint_images(painter, rect, row)
            case NoteRow():
                pass
            case _:
                if row_index and not self.row_model.names_only and isinstance(row, FileRow | IgnoredRow):
                    painter.fillRect(QRect(0, rect.top(), rect.width(), 1), theme.colors.border)
                self._paint_heading(painter, rect, row, self.get_cells(row_index)[0])

    def has_checkbox(self, row: HeadingRow | NoteRow) -> bool:
        """Return whether `row` is displayed with a checkbox."""
        return self.checkable and isinstance(row, FileRow | IgnoredRow | HunkRow)

    def find_file_action(self, x: float) -> str | None:
        """Return the name of the action link at `x` in a file heading, or None."""
        left = self._get_actions_left_edge()
        for tag in self._build_action_tags():
            right = left + measure_tags_width([tag])
            if left <= x < right:
                return tag[0]
            left = right
        return None

    def _is_row_collapsible(self, row: HeadingRow | NoteRow) -> bool:
        return isinstance(row, IgnoredRow) or (isinstance(row, FileRow) and not self.row_model.names_only)

    def _build_file_tags(self, row: FileRow) -> list[Tag]:
        has_min_width = self._get_actions_left_edge() > theme.scale_px(_MIN_WIDTH_FOR_TAGS_PX)
        tags = painting.build_file_tags(row.entry, include_line_counts=has_min_width)
        warning_label = row.entry.warning_label if self.checkable else ""
        return [(warning_label, theme.colors.warning), *tags] if warning_label else tags

    def _build_action_tags(self) -> list[Tag]:
        """Return a link tag per file action, or an empty list if the view is too narrow to fit them."""
        has_min_width = self.viewport().width() >= theme.scale_px(_MIN_WIDTH_FOR_ACTIONS_PX)
        return [(name, theme.colors.accent) for name in self.file_action_names] if has_min_width else []

    def _get_actions_left_edge(self) -> int:
        return self.viewport().width() - theme.scale_px(4) - measure_tags_width(self._build_action_tags())

    def _create_caption_cell(self, row: HeadingRow | NoteRow) -> TextCell:
        icon_count = self.has_checkbox(row) + self._is_row_collapsible(row)
        left = theme.scale_px(MARGIN_PX + ICON_SLOT_WIDTH_PX * icon_count)
        if isinstance(row, FileRow):
            tags_width = measure_tags_width(self._build_file_tags(row))
            right = self._get_actions_left_edge() - tags_width - theme.scale_px(MARGIN_PX)
            cell = TextCell(format_caption(row), left, right - left)
            cell.padding = theme.scale_px(1 if self.row_model.names_only else 4)
            return cell
        reserved_width = _DROPPED_TAG_WIDTH_PX if self.has_checkbox(row) else MARGIN_PX
        text = format_caption(row, include_path=self.show_path_in_hunk_headings)
        width = self.viewport().width() - left - theme.scale_px(reserved_width)
        if isinstance(row, HunkRow):
            # A hunk heading is context, not part of the change, so it is safe to elide.
            metrics = QFontMetrics(theme.get_font("small"))
            text = metrics.elidedText(escape_control_characters(text), Qt.TextElideMode.ElideRight, width)
        cell = TextCell(text, left, width, font_role="small")
        cell.padding = theme.scale_px(2)
        cell.color = theme.colors.accent if isinstance(row, LoadRow) else theme.colors.muted
        return cell

    def _create_line_cells(self, row: LineRow) -> dict[int, TextCell]:
        assert row.entry.diff
        last_hunk = row.entry.diff.hunks[-1]
        end_line_number = max(
            last_hunk.old_start + last_hunk.old_count, last_hunk.new_start + last_hunk.new_count
        )
        number_width = round(max(len(str(end_line_number)), 2) * get_character_width())
        gutter_width = number_width + theme.scale_px(MARGIN_PX + painting.SIGN_WIDTH_PX)
        column_width = self.viewport().width() // len(row.sides)
        is_accepted = row.entry.is_hunk_accepted(row.hunk_index)
        cells = {}
        for column_index, side in enumerate(row.sides):
            if side:
                spans = self.row_model.get_body(row.entry).get_spans(side.line) if is_accepted else ()
                cells[column_index] = TextCell(
                    side.text,
                    column_index * column_width + gutter_width,
                    column_width - gutter_width - theme.scale_px(8),
                    spans,
                )
                cells[column_index].color = theme.colors.text if is_accepted else theme.colors.muted
        return cells

    def _paint_line(self, painter: QPainter, rect: QRect, row: LineRow, cells: dict[int, TextCell]) -> None:
        column_width, is_accepted = rect.width() // len(row.sides), row.entry.is_hunk_accepted(row.hunk_index)
        for column_index, side in enumerate(row.sides):
            column_rect = QRect(column_index * column_width, rect.top(), column_width, rect.height())
            if side:
                is_left_column = len(row.sides) == 2 and column_index == 0
                line = side.line
                line_number = line.old_number if is_left_column else line.new_number or line.old_number
                painting.paint_side(painter, column_rect, side, cells[column_index], line_number, is_accepted)
            if column_index:
                painter.fillRect(QRect(column_rect.left(), rect.top(), 1, rect.height()), theme.colors.border)

    def _paint_heading(self, painter: QPainter, rect: QRect, row: HeadingRow, cell: TextCell) -> None:
        colors = theme.colors
        if row == self.current_heading and (self.hasFocus() or self.row_model.names_only):
            painter.fillRect(rect, colors.selected)
            if self.hasFocus():
                painter.fillRect(QRect(0, rect.top(), theme.scale_px(2), rect.height()), colors.accent)
        elif isinstance(row, HunkRow):
            painter.fillRect(rect, colors.raised)
        if self.has_checkbox(row):
            painting.paint_checkbox(painter, rect, get_check_state(row))
        if isinstance(row, FileRow | IgnoredRow) and self._is_row_collapsible(row):
            chevron_icon_name = "chevron-down" if self.row_model.is_heading_expanded(row) else "chevron-right"
            chevron_left = int(cell.left) - theme.scale_px(ICON_SLOT_WIDTH_PX - 2)
            painting.paint_icon(painter, rect, chevron_left, chevron_icon_name)
        tags_left = int(cell.right) + theme.scale_px(MARGIN_PX)
        if isinstance(row, FileRow):
            paint_tags(painter, rect, tags_left, self._build_file_tags(row))
            paint_tags(painter, rect, self._get_actions_left_edge(), self._build_action_tags())
        elif get_check_state(row) == Qt.CheckState.Unchecked:
            paint_tags(painter, rect, tags_left, [("dropped", colors.warning)])
        if row == self.current_heading and self.hasFocus() and self.has_checkbox(row):
            self._paint_shortcut_hint(painter, rect, tags_left + theme.scale_px(_MIN_WIDTH_FOR_TAGS_PX))

    def _paint_shortcut_hint(self, painter: QPainter, rect: QRect, min_left: int) -> None:
        hint_tags = [("Space keeps or drops · ← → move", theme.colors.muted)]
        if (left := rect.right() - measure_tags_width(hint_tags)) > min_left:
            paint_tags(painter, rect, left, hint_tags)
