"""A popup for choosing from a list that is filtered as the user types."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QPainter
from PySide6.QtWidgets import (
    QDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from workbench.ui.theme import theme
from workbench.ui.widgets.controls import create_label, set_accessible_name
from workbench.ui.widgets.dialogs import run_dialog
from workbench.ui.widgets.layouts import create_column
from workbench.ui.widgets.qt_utils import ENTER_KEYS, ItemDataRole, ModelIndex
from workbench.ui.widgets.text_rendering import ALIGN_RIGHT, paint_text

MAX_VISIBLE_OPTIONS = 200
_OPTION_INDEX_ROLE, _HINT_ROLE = ItemDataRole.UserRole, ItemDataRole.AccessibleDescriptionRole
_NAVIGATION_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class QuickPickOption(NamedTuple):
    """A list entry. `text` is searched; `hint` is only displayed, right-aligned."""

    text: str
    hint: str = ""


async def pick_option(parent: QWidget, title: str, options: Sequence[QuickPickOption]) -> int | None:
    """Show `options` in a popup, and return the index of the chosen one, or None if cancelled."""
    dialog = QuickPickDialog(parent, title, options)
    if not await run_dialog(dialog):
        return None
    return int(dialog.option_list.currentItem().data(_OPTION_INDEX_ROLE))


class QuickPickDialog(QDialog):
    """A search field above the options whose text contains every search term, ignoring case."""

    def __init__(self, parent: QWidget, title: str, options: Sequence[QuickPickOption]) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self._options = options
        self.search_field = set_accessible_name(QLineEdit(placeholderText=title), title)
        self.option_list = set_accessible_name(QListWidget(), "Matches")
        self.option_list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.option_list.setItemDelegate(_HintDelegate(self))
        self.option_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._no_matches_label = create_label("  Nothing matches.", "muted")
        self.setLayout(create_column(self.search_field, self._no_matches_label, self.option_list, margins=8))
        self.setWindowTitle(title)
        self.setProperty("surface", "popup")
        window_rect = parent.window().geometry()
        height = min(
            theme.scale_px(400), theme.scale_px(70 + 30 * max(len(options), 3)), window_rect.height() - 100
        )
        self.resize(min(theme.scale_px(560), window_rect.width() - 40), height)
        self.move(window_rect.center().x() - self.width() // 2, window_rect.top() + 70)
        self.search_field.textChanged.connect(self._filter_options)
        self.option_list.itemClicked.connect(self.accept)
        self.search_field.setFocus()
        self._filter_options("")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _NAVIGATION_KEYS:
            self.option_list.keyPressEvent(event)
        elif event.key() in ENTER_KEYS and self.option_list.count():
            self.accept()
        else:
            super().keyPressEvent(event)

    def _filter_options(self, query: str) -> None:
        terms = query.casefold().split()
        indexed_texts = enumerate(option.text.casefold() for option in self._options)
        matching_indexes = (
            option_index for option_index, text in indexed_texts if all(term in text for term in terms)
        )
        self.option_list.clear()
        for option_index in islice(matching_indexes, MAX_VISIBLE_OPTIONS):
            item = QListWidgetItem(self._options[option_index].text, self.option_list)
            item.setData(_OPTION_INDEX_ROLE, option_index)
            item.setData(_HINT_ROLE, self._options[option_index].hint)
        self.option_list.setCurrentRow(0)
        self._no_matches_label.setVisible(not self.option_list.count())


class _HintDelegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        super().paint(painter, option, index)
        hint_rect = option.rect.adjusted(option.fontMetrics.horizontalAdvance(index.data()) + 30, 0, -10, 0)
        painter.save()
        paint_text(
            painter,
            hint_rect,
            index.data(_HINT_ROLE),
            theme.get_font("small"),
            align=ALIGN_RIGHT,
            elide=Qt.TextElideMode.ElideLeft,
        )
        painter.restore()
