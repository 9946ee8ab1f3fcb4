"""Cards, rows and labels that make up the settings pages."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QLayout, QWidget

from workbench.common.formatting import format_single_line
from workbench.ui.widgets import (
    ElidedLabel,
    create_column,
    create_label,
    create_row,
    create_surface,
    format_plain_tooltip,
    set_style_property,
)

ItemT = TypeVar("ItemT", bound=Hashable)
RowWidgetT = TypeVar("RowWidgetT", bound=QWidget)

_ROW_MARGINS_PX = (14, 10, 14, 10)


def create_paragraph(text: str = "", role: str = "") -> QLabel:
    """Create a selectable, word-wrapped label that never widens the page."""
    label = create_label(text, role, wrap=True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    label.setMinimumWidth(1)
    return label


def create_path_label(text: str = "") -> ElidedLabel:
    """Create a monospace label for a path, URL or command, elided in the middle to keep both ends visible."""
    label = ElidedLabel(format_single_line(text, 1000), "mono", Qt.TextElideMode.ElideMiddle)
    label.setToolTip(format_plain_tooltip(label.text()))
    return label


def create_card_row(stretched_item: QWidget | QLayout, *controls: QWidget) -> QHBoxLayout:
    """Create the layout of one card row, in which `stretched_item` fills the width beside `controls`."""
    layout = create_row(stretched_item, *controls, margins=_ROW_MARGINS_PX)
    layout.setStretch(0, 1)
    return layout


def create_setting_row(title: str, hint: str, control: QWidget) -> QFrame:
    """Create a card row with `title` and `hint` beside `control`.

    `title` and `hint` also become the accessible name and description of `control`.
    """
    control.setAccessibleName(title)
    control.setAccessibleDescription(hint)
    text_layout = create_column(create_label(title), create_paragraph(hint, "small"), spacing=2)
    return create_surface(create_card_row(text_layout, control))


def create_card(*rows: QWidget) -> QFrame:
    """Create a card that stacks `rows` with a separator between each pair."""
    _add_row_separators(rows)
    return create_surface(create_column(*rows, spacing=0), "card")


class ListCard(QFrame, Generic[ItemT, RowWidgetT]):
    """A card with one row per item, built by `create_row_widget`. Shows `empty_message` if it has none."""

    def __init__(self, create_row_widget: Callable[[ItemT], RowWidgetT], empty_message: str = "") -> None:
        super().__init__()
        self.row_widgets: dict[ItemT, RowWidgetT] = {}
        self._create_row_widget = create_row_widget
        self._empty_row = create_surface(create_card_row(create_paragraph(empty_message, "muted")))
        self._layout = create_column(self._empty_row, spacing=0)
        self.setLayout(self._layout)
        self.setProperty("surface", "card")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_items(self, items: Iterable[ItemT]) -> None:
        """Show one row for each distinct item in `items`, in order.

        An item that is already listed keeps its row widget, so keyboard focus is preserved.
        """
        previous_rows, unique_items = self.row_widgets, list(dict.fromkeys(items))
        if unique_items == list(previous_rows):
            return
        self.row_widgets = {
            item: previous_rows.pop(item, None) or self._create_row_widget(item) for item in unique_items
        }
        for removed_row in previous_rows.values():
            removed_row.hide()
            removed_row.deleteLater()
        for index, widget in enumerate(self.row_widgets.values()):
            self._layout.insertWidget(index, widget)
        _add_row_separators(self.row_widgets.values())
        self._empty_row.setVisible(not self.row_widgets)
        self._update_tab_order()

    def _update_tab_order(self) -> None:
        """Set the tab order of the rows' controls to their display order, instead of their creation order."""
        previous_widget: QWidget = self
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # setTabOrder ignores widgets with NoFocus
        for widget in self.row_widgets.values():
            for control in widget.findChildren(QWidget):
                if control.focusPolicy() & Qt.FocusPolicy.TabFocus:
                    QWidget.setTabOrder(previous_widget, control)
                    previous_widget = control
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)


def _add_row_separators(rows: Iterable[QWidget]) -> None:
    for index, widget in enumerate(rows):
        set_style_property(widget, "edge", "top" if index else "")
