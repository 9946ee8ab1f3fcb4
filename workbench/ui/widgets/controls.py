"""Labels, buttons and menus in the theme's variants, and helpers for configuring widgets."""

from collections.abc import Callable
from html import escape
from typing import TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QMenu, QPushButton, QWidget

from workbench.ui.theme import get_icon, theme

W = TypeVar("W", bound=QWidget)


def create_label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Create a label that displays `text` as plain text, word-wrapped if `wrap` is true.

    `role` selects a style: muted, small, strong, title, headline, mono, badge, success, warning or danger.
    """
    label = QLabel()
    _configure_label(label, text, role)
    label.setWordWrap(wrap)
    return label


def _configure_label(label: QLabel, text: str, role: str) -> None:
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setProperty("role", role)
    if role == "mono":
        label.setFont(theme.get_font("mono"))  # a style sheet cannot disable ligatures


class ElidedLabel(QLabel):
    """A single-line label that elides its text to fit any width. `role` is as for `create_label`."""

    def __init__(
        self, text: str = "", role: str = "", elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight
    ) -> None:
        super().__init__()
        self._elide_mode = elide
        _configure_label(self, text, role)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        rect = self.contentsRect()
        elided_text = self.fontMetrics().elidedText(self.text(), self._elide_mode, rect.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(rect, self.alignment(), elided_text)


def create_button(
    text: str,
    on_click: Callable[[], object] | None = None,
    *,
    variant: str = "",
    icon_name: str = "",
    tooltip: str = "",
) -> QPushButton:
    """Create a button that is not a dialog's automatic default and does not take focus when clicked.

    `variant` is primary, quiet, danger or empty. The icon is loaded by name with `get_icon`.
    """
    button = QPushButton(escape_mnemonics(text))
    button.setProperty("variant", variant)
    button.setAutoDefault(False)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.setToolTip(format_plain_tooltip(tooltip))
    if icon_name:
        button.setIcon(get_icon(icon_name))
        button.setProperty("has_icon_and_text", bool(text))
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


def create_icon_button(
    icon_name: str, name: str, on_click: Callable[[], object] | None = None
) -> QPushButton:
    """Create an icon-only button, with `name` as its tooltip and accessible name."""
    button = create_button("", on_click, variant="quiet", icon_name=icon_name)
    button.setProperty("size_class", "icon")
    set_icon_button_name(button, name)
    return button


def set_icon_button_name(button: QPushButton, name: str) -> None:
    """Set `name` as the tooltip and accessible name of the icon-only `button`."""
    button.setAccessibleName(name)
    button.setToolTip(format_plain_tooltip(name))


def set_accessible_name(widget: W, name: str) -> W:
    """Set `name` as the accessible name of `widget`, and return `widget`."""
    widget.setAccessibleName(name)
    return widget


def hide_widget(widget: W) -> W:
    """Hide `widget` and return it."""
    widget.hide()
    return widget


def format_plain_tooltip(text: str) -> str:
    """Return HTML that displays `text` literally. Qt would otherwise guess whether a tooltip is markup."""
    return f'<p style="white-space: pre-wrap">{escape(text)}</p>' if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape `text` for a button, tab or menu item, where a single ampersand marks a mnemonic."""
    return text.replace("&", "&&")


def set_style_property(widget: QWidget, name: str, value: object) -> None:
    """Set the property `name` to `value` and, if it changed, repolish `widget` to reapply the style sheet."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


def set_button_menu(button: QPushButton, menu: QMenu) -> None:
    """Attach `menu` to `button`, and style `button` as a drop-down."""
    button.setProperty("has_menu", True)  # the style sheet adds padding for the arrow
    button.setMenu(menu)


def create_context_menu(parent: QWidget) -> QMenu:
    """Create a menu for a single `popup` call. It is deleted when it closes."""
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def create_placeholder(text: str = "") -> QLabel:
    """Create a centred, muted label with `text` for a pane's empty state."""
    label = create_label(text, "muted", wrap=True)
    label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return label
