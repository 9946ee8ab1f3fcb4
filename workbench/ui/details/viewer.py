"""Widgets that display the content of a details tab."""

import csv
import io
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, assert_never

from PySide6.QtCore import QAbstractTableModel, QRect, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QApplication,
    QGridLayout,
    QScrollArea,
    QSizePolicy,
    QStackedWidget,
    QTableView,
    QWidget,
)

from workbench.common.formatting import escape_control_characters, format_single_line
from workbench.ui.details.content import (
    DiffContent,
    ImageContent,
    PlaceholderContent,
    PropertiesContent,
    TabContent,
    TableContent,
    TextContent,
)
from workbench.ui.theme import theme
from workbench.ui.widgets import create_column, create_label, format_plain_tooltip, set_accessible_name
from workbench.ui.widgets.qt_utils import ROOT_INDEX, ItemDataRole, ModelIndex

if TYPE_CHECKING:
    from workbench.ui.code.view import CodeView
    from workbench.ui.diff.view import DiffView

W = TypeVar("W", bound=QWidget)

_MAX_TOOLTIP_CHARS = 1000
_MAX_PROPERTY_VALUE_CHARS = 2000
_COLUMN_WIDTH_SAMPLE_ROWS = 30


class ResultTableView(QTableView):
    """A read-only table for a tool result."""

    def __init__(self) -> None:
        super().__init__()
        self._table_model = _ResultTableModel(self)
        self.setModel(self._table_model)
        self.setAccessibleName("Table")
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)

    def set_rows(self, rows: list[list[str]]) -> None:
        """Show `rows`, of which the first is the header, and size the columns from a sample of them."""
        self._table_model.set_rows(rows)
        self.verticalHeader().setDefaultSectionSize(theme.scale_px(28))
        # Qt's automatic column sizing is slow, because it queries every role of every cell.
        sample_rows = rows[:_COLUMN_WIDTH_SAMPLE_ROWS]
        for column_index in range(len(rows[0])):
            cells = (cell for row in sample_rows for cell in row[column_index : column_index + 1])
            width = self.fontMetrics().horizontalAdvance(format_single_line(max(cells, key=len), 36))
            self.setColumnWidth(column_index, width + theme.scale_px(24))


class _ResultTableModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self._rows: list[list[str]] = [[]]

    def set_rows(self, rows: list[list[str]]) -> None:
        self.beginResetModel()
        self._rows = rows
        self.endResetModel()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows) - 1

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows[0])

    def data(self, index: ModelIndex, role: int = ItemDataRole.DisplayRole) -> str | None:
        if role == ItemDataRole.DisplayRole:
            return format_single_line(self._get_cell_text(index))
        if role == ItemDataRole.ToolTipRole:
            return format_plain_tooltip(
                escape_control_characters(self._get_cell_text(index)[:_MAX_TOOLTIP_CHARS])
            )
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = ItemDataRole.DisplayRole
    ) -> str | None:
        is_column_header = role == ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return format_single_line(self._rows[0][section]) if is_column_header else None

    def _get_cell_text(self, index: ModelIndex) -> str:
        row = self._rows[index.row() + 1]
        return row[index.column()] if index.column() < len(row) else ""


class ContentViewer(QWidget):
    """Displays one `TabContent` at a time, creating the view for each type on first use."""

    def __init__(self) -> None:
        super().__init__()
        self.content: TabContent = PlaceholderContent("")
        self._note_label = create_label("", "small", wrap=True)
        self._view_stack = QStackedWidget()
        self._empty_view = self._add_view(QWidget())
        self.setLayout(create_column(self._note_label, self._view_stack, spacing=6))
        self._view_stack.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def show_content(self, content: TabContent) -> None:
        """Display `content`. Does nothing if it equals the current content."""
        if content != self.content:
            self.content = content
            self._note_label.setText(content.note)
            self._note_label.setVisible(bool(content.note))
            self._view_stack.setCurrentWidget(self._populate_view(content))

    def copy_content(self) -> None:
        """Copy the current text, image or table (as TSV) to the clipboard. Other content is ignored."""
        match self.content:
            case TextContent(text=text, clipboard_text=clipboard_text):
                QApplication.clipboard().setText(clipboard_text or text)
            case TableContent(rows=rows):
                tsv_buffer = io.StringIO()
                csv.writer(tsv_buffer, "excel-tab", lineterminator="\n").writerows(rows)
                QApplication.clipboard().setText(tsv_buffer.getvalue())
            case ImageContent(image=image):
                QApplication.clipboard().setImage(image)

    def _populate_view(self, content: TabContent) -> QWidget:
        match content:
            case TextContent():
                self._code_view.set_text(content.text, content.language)
                return self._code_view
            case DiffContent():
                self._diff_view.set_changes(content.changes, content.blobs)
                return self._diff_view
            case TableContent():
                self._table_view.set_rows(content.rows)
                return self._table_view
            case PropertiesContent():
                self._properties_view.setWidget(_create_properties_form(content.pairs))
                return self._properties_view
            case ImageContent():
                self._image_view.set_image(content.image)
                return self._image_view
            case PlaceholderContent():
                return self._empty_view
            case _:
                assert_never(content)

    @cached_property
    def _code_view(self) -> "CodeView":
        from workbench.ui.code.view import CodeView

        return self._add_view(set_accessible_name(CodeView(), "Text"))

    @cached_property
    def _diff_view(self) -> "DiffView":
        from workbench.ui.diff.view import DiffView

        return self._add_view(DiffView())

    @cached_property
    def _table_view(self) -> ResultTableView:
        return self._add_view(ResultTableView())

    @cached_property
    def _properties_view(self) -> QScrollArea:
        return self._add_view(set_accessible_name(QScrollArea(widgetResizable=True), "Properties"))

    @cached_property
    def _image_view(self) -> "_ImageView":
        return self._add_view(_ImageView())

    def _add_view(self, view: W) -> W:
        self._view_stack.addWidget(view)
        return view


class _ImageView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._image = QImage()
        self.setAccessibleName("Image")

    def set_image(self, image: QImage) -> None:
        self._image = image
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        image_size = self._image.size()
        size = image_size.scaled(image_size.boundedTo(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(QRect(0, 0, size.width(), size.height()), self._image)


def _create_properties_form(pairs: list[tuple[str, str]]) -> QWidget:
    widget = QWidget()
    form = QGridLayout(widget)
    form.setContentsMargins(0, 2, 0, 0)
    form.setHorizontalSpacing(16)
    form.setVerticalSpacing(7)
    form.setColumnStretch(1, 1)
    form.setRowStretch(len(pairs), 1)
    for row_index, (name, value) in enumerate(pairs):
        value_label = create_label(format_single_line(value, _MAX_PROPERTY_VALUE_CHARS), wrap=True)
        value_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        form.addWidget(create_label(name, "muted"), row_index, 0, Qt.AlignmentFlag.AlignTop)
        form.addWidget(value_label, row_index, 1)
    return widget
