"""The drop-down button that the composer uses for the model, effort and approval mode."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QPushButton, QSizePolicy

from workbench.common.formatting import format_single_line
from workbench.ui.theme import theme
from workbench.ui.widgets import escape_mnemonics, set_button_menu

MAX_LABEL_CHARS = 28
DECORATION_WIDTH_PX = 36  # the button's padding and menu arrow


class OptionPicker(QPushButton):
    """A flat button that shows the label of `value` and lists all options in its menu.

    `options` maps values to labels. `name` is the tooltip and the prefix of the accessible name.
    """

    value_selected = Signal(str)

    def __init__(self, name: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.value = ""
        self._name = name
        self._full_label = ""  # `text()` is this label elided to the available width
        self._options = dict(options or {})
        self._extra_actions: dict[str, Callable[[], object]] = {}
        self.setProperty("variant", "quiet")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAutoDefault(False)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.setToolTip(name)
        set_button_menu(self, QMenu(self))
        self.menu().aboutToShow.connect(self._populate_menu)

    def set_value(self, value: str) -> None:
        """Show the label of `value`, or `value` if it has none, without emitting `value_selected`."""
        self.value = value
        self._full_label = format_single_line(self._options.get(value, value), MAX_LABEL_CHARS)
        self.setAccessibleName(f"{self._name}: {self._full_label}")
        self._elide_text()
        self.updateGeometry()

    def set_options(self, options: Mapping[str, str]) -> None:
        """Replace the options with `options`, which maps values to labels. `value` is unchanged."""
        self._options = dict(options)
        self.set_value(self.value)

    def add_extra_action(self, text: str, callback: Callable[[], object]) -> None:
        """Add a menu item labelled `text` below the options, which calls `callback`."""
        self._extra_actions[text] = callback

    def select_value(self, value: str) -> None:
        """Set `value` and emit `value_selected`, as if the user had selected it."""
        self.set_value(value)
        self.value_selected.emit(value)

    def sizeHint(self) -> QSize:
        text_width = self.fontMetrics().horizontalAdvance(self._full_label) + 1
        return QSize(text_width + theme.scale_px(DECORATION_WIDTH_PX), super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(DECORATION_WIDTH_PX + 16), super().sizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._elide_text()

    def _elide_text(self) -> None:
        available_width = self.width() - theme.scale_px(DECORATION_WIDTH_PX)
        text = self.fontMetrics().elidedText(self._full_label, Qt.TextElideMode.ElideRight, available_width)
        self.setText(escape_mnemonics(text))

    def _populate_menu(self) -> None:
        menu = self.menu()
        menu.clear()
        options = dict(self._options)
        options.setdefault(self.value, self.value)  # a custom value is not among the options
        for value, label in options.items():
            menu_text = escape_mnemonics(format_single_line(label))
            action = menu.addAction(menu_text, partial(self.select_value, value))
            action.setCheckable(True)
            action.setChecked(value == self.value)
        menu.addSeparator()
        for text, callback in self._extra_actions.items():
            menu.addAction(text, callback)
