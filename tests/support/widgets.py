"""Inspects Qt widgets and builds test images."""

from PySide6.QtCore import QBuffer, QTimer
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QAbstractButton, QLabel


def get_label_texts(widget):
    """Return the text of each visible `QLabel` inside `widget`."""
    return [label.text() for label in widget.findChildren(QLabel) if label.isVisible()]


def find_button(widget, name):
    """Return the first button inside `widget` whose accessible name or text is `name`."""
    buttons = widget.findChildren(QAbstractButton)
    return next(button for button in buttons if name in (button.accessibleName(), button.text()))


def has_active_timer(widget):
    """Return whether any `QTimer` inside `widget` is running."""
    return any(timer.isActive() for timer in widget.findChildren(QTimer))


def build_png(width, height, color="red"):
    """Return a solid-colour PNG as bytes."""
    image, buffer = QImage(width, height, QImage.Format.Format_RGB32), QBuffer()
    image.fill(QColor(color))
    image.save(buffer, "PNG")
    return buffer.data().data()
