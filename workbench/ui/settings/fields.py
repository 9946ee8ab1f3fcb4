"""Input controls and number parsing for the settings pages.

The controls report only changes made by the user, and `set_value` never overwrites an edit in progress.
"""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Generic, TypeVar

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QWheelEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QSizePolicy

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.ui.theme import theme
from workbench.ui.widgets import set_accessible_name

ValueT = TypeVar("ValueT")

# A comma is valid only as a thousands separator, so "1,50" is rejected instead of parsed as 150.
_NUMBER_PATTERN = re.compile(r"((?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?) ?([km]?)", re.IGNORECASE)
_SUFFIX_MULTIPLIERS = {"": 1, "k": 1000, "m": 1_000_000}


class OptionComboBox(QComboBox, Generic[ValueT]):
    """A combo box over `options`, which maps each value to its label.

    `on_select` is called with the value when the user selects one, but not on `set_value`.
    """

    def __init__(
        self, options: Mapping[ValueT, str], on_select: Callable[[ValueT], object] | None = None
    ) -> None:
        super().__init__()
        self._options: dict[ValueT, str] = {}
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_options(options)
        if on_select:
            self.activated.connect(lambda index: on_select(list(self._options)[index]))

    @property
    def value(self) -> ValueT:
        """The selected value."""
        return list(self._options)[self.currentIndex()]

    def set_options(self, options: Mapping[ValueT, str]) -> None:
        """Replace the options. The selection is reset unless `options` is unchanged."""
        if list(options.items()) != list(self._options.items()):
            self._options = dict(options)
            self.clear()
            self.addItems([format_single_line(text, 40) for text in options.values()])

    def set_value(self, value: ValueT) -> None:
        """Select `value`. Raise `ValueError` if it is not one of the options."""
        self.setCurrentIndex(list(self._options).index(value))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the page over this control must not change the setting


class SettingLineEdit(QLineEdit):
    """A line edit that passes edited text, stripped, to `on_commit` on Enter or loss of focus."""

    def __init__(
        self, on_commit: Callable[[str], object], placeholder: str = "", width_px: int = 130
    ) -> None:
        super().__init__(placeholderText=placeholder)
        self._on_commit = on_commit
        self._width_px = width_px
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.editingFinished.connect(self._commit_text)

    def set_value(self, text: str) -> None:
        """Show `text`, unless the field has an uncommitted edit."""
        if not self.isModified() and text != self.text():
            self.setText(text)

    def sizeHint(self) -> QSize:
        return QSize(theme.scale_px(self._width_px), super().sizeHint().height())

    def _commit_text(self) -> None:
        if self.isModified():
            self.setModified(False)
            self._on_commit(self.text().strip())


class TextArea(QPlainTextEdit):
    """A multi-line editor in which Tab moves the focus.

    The text counts as unsaved from the first edit until `set_value` is called with the same text.
    """

    editing_finished = Signal(str)  # emitted with the text on loss of focus, if it is unsaved

    def __init__(self, accessible_name: str, placeholder: str = "") -> None:
        super().__init__(placeholderText=placeholder, tabChangesFocus=True)
        self.setAccessibleName(accessible_name)

    @property
    def value(self) -> str:
        """The text, with no-break spaces preserved."""
        # toPlainText would replace no-break spaces with regular spaces.
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def set_value(self, text: str) -> None:
        """Mark the content as saved if it equals `text`; otherwise show `text` unless an edit is unsaved."""
        if text == self.value:
            self.document().setModified(False)
        elif not self.document().isModified():
            self.setPlainText(text)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if self.document().isModified():
            self.editing_finished.emit(self.value)


def create_form_field(accessible_name: str, placeholder: str = "", *, secret: bool = False) -> QLineEdit:
    """Create a line edit for a form. `secret` masks the input."""
    field = set_accessible_name(QLineEdit(placeholderText=placeholder), accessible_name)
    if secret:
        field.setEchoMode(QLineEdit.EchoMode.Password)
    return field


def parse_number(text: str, minimum: float, maximum: float) -> float:
    """Parse a number such as 128000, 128,000, 128K or 2.50.

    Raise `WorkbenchError` if `text` is malformed or outside the inclusive range `minimum` to `maximum`.
    """
    if not (match := _NUMBER_PATTERN.fullmatch(text)) or not match[1]:
        raise WorkbenchError(
            f"“{format_single_line(text, 40)}” is not a number such as 50, 2.50, 128,000 or 128K."
        )
    number = float(Decimal(match[1].replace(",", "")) * _SUFFIX_MULTIPLIERS[match[2].lower()])
    if not minimum <= number <= maximum:
        raise WorkbenchError(f"“{format_single_line(text, 40)}” is not between {minimum:,} and {maximum:,}.")
    return number


def parse_integer(text: str, minimum: int, maximum: int) -> int:
    """Parse `text` as `parse_number` does, and also raise `WorkbenchError` if it is not an integer."""
    if not (number := parse_number(text, minimum, maximum)).is_integer():
        raise WorkbenchError(f"“{format_single_line(text, 40)}” is not a whole number.")
    return int(number)
