"""Qt widgets that are displayed on top of the custom-painted conversation."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QFrame, QWidget

from workbench.common import formatting
from workbench.runs.events import TurnEnded
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_placeholder,
    create_row,
    create_surface,
    set_style_property,
)


class RowAction(NamedTuple):
    """A command on a row, offered in the context menu and the hover bar."""

    icon: str  # if empty, the action appears only in the context menu
    label: str
    callback: Callable[[], object]


class HoverBar(QFrame):
    """A toolbar with the actions of the row under the pointer."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.row_index: int | None = None
        self.anchor = QPoint()
        self._buttons: list[QWidget] = []
        self._layout = create_row(spacing=0, margins=1)
        self.setLayout(self._layout)
        self.setProperty("surface", "card")
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.hide()

    def show_actions(self, row_index: int, actions: list[RowAction], anchor: QPoint) -> None:
        """Show a button for each of `actions` that has an icon, for the row at `row_index`.

        The midpoint of the bar's right edge is positioned at `anchor`.
        """
        self.row_index, self.anchor = row_index, anchor
        for old_button in self._buttons:
            self._layout.removeWidget(old_button)
            old_button.hide()
            old_button.deleteLater()
        self._buttons = [create_icon_button(*action) for action in actions if action.icon]
        for new_button in self._buttons:
            new_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self._layout.addWidget(new_button)
            new_button.show()
        self.setVisible(bool(self._buttons))
        self.adjustSize()
        self.move(max(anchor.x() - self.width(), 0), anchor.y() - self.height() // 2)

    def hide_actions(self) -> None:
        """Hide the bar and reset its row index to None."""
        self.row_index = None
        self.hide()


class ContinueBar(QWidget):
    """The buttons that continue a turn that ended early."""

    continue_requested = Signal()
    exclude_requested = Signal(int)  # the seq of the item that the server rejected

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._turn_ended: TurnEnded | None = None
        self._exclude_button = create_button(
            "Exclude and continue", self._handle_exclude_click, variant="primary"
        )
        self._continue_button = create_button("", self.continue_requested.emit)
        self.setLayout(create_row(self._exclude_button, self._continue_button))
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.hide()

    def show_buttons(self, turn_ended: TurnEnded, position: QPoint) -> None:
        """Show the buttons that apply to `turn_ended`, with the top left corner at `position`."""
        self._turn_ended = turn_ended
        self._exclude_button.setVisible(turn_ended.suspect is not None)
        self._continue_button.setText("Try again" if turn_ended.ending == "failed" else "Continue")
        set_style_property(self._continue_button, "variant", "primary" if turn_ended.suspect is None else "")
        self.move(position)
        self.show()
        self.adjustSize()

    def _handle_exclude_click(self) -> None:
        assert self._turn_ended is not None
        self.exclude_requested.emit(self._turn_ended.suspect)
        self.continue_requested.emit()


class UrlLabel(ElidedLabel):
    """Displays the URL of the link under the pointer in the bottom left corner of `parent`."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(role="small")
        self._container = parent
        self.setParent(parent)
        self.setProperty("surface", "card")
        self.setContentsMargins(8, 3, 8, 3)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_url(self, url: str) -> None:
        """Show `url`, or hide the label if it is empty."""
        self.setText(formatting.format_single_line(url, 2000))
        self.setVisible(bool(url))
        size, available_rect = self.sizeHint(), self._container.rect().adjusted(4, 0, -4, -4)
        width = min(size.width(), available_rect.width())
        self.setGeometry(available_rect.left(), available_rect.bottom() - size.height(), width, size.height())


def create_empty_state() -> QWidget:
    """Create the placeholder that is displayed while the conversation is empty."""
    title_label = create_label("What shall we work on?", "title")
    title_label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
    hint_label = create_placeholder(
        "Describe a task below. You see every step, and can review and undo changes."
    )
    return create_surface(create_column(STRETCH, title_label, hint_label, STRETCH, margins=32), "window")
