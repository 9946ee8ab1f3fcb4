"""Declarative box layouts, and tab-order navigation across containers."""

from collections.abc import Iterator
from typing import Literal, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QVBoxLayout, QWidget

from workbench.ui.theme import theme

BoxLayoutT = TypeVar("BoxLayoutT", bound=QBoxLayout)
LayoutItem = QWidget | QLayout | int | None  # an int is a gap in pixels, and None is STRETCH
Margins = int | tuple[int, int, int, int]  # left, top, right, bottom

STRETCH = None
_SHORT_WINDOW_HEIGHT_PX = 560


def create_row(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QHBoxLayout:
    """Create a horizontal layout of `items`: widgets, layouts, gaps in pixels or STRETCH."""
    return _populate_layout(QHBoxLayout(), items, spacing, margins)


def create_column(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QVBoxLayout:
    """Create a vertical layout of `items`: widgets, layouts, gaps in pixels or STRETCH."""
    return _populate_layout(QVBoxLayout(), items, spacing, margins)


def create_surface(layout: QLayout, kind: Literal["", "window", "pane", "card", "inset"] = "") -> QFrame:
    """Wrap `layout` in a frame that has the style sheet's background and border for `kind`."""
    frame = QFrame()
    frame.setProperty("surface", kind)
    frame.setLayout(layout)
    return frame


def is_in_short_window(widget: QWidget) -> bool:
    """Return whether the window of `widget` is too short to show a proposal alongside other content."""
    return widget.window().height() < theme.scale_px(_SHORT_WINDOW_HEIGHT_PX)


def _populate_layout(
    layout: BoxLayoutT, items: tuple[LayoutItem, ...], spacing: int, margins: Margins
) -> BoxLayoutT:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    for item in items:
        match item:
            case QWidget():
                layout.addWidget(item)
            case QLayout():
                layout.addLayout(item)
            case int():
                layout.addSpacing(item)
            case None:
                layout.addStretch(1)
    return layout


def move_tab_focus(*containers: QWidget, forward: bool) -> bool:
    """Move the focus by one tab stop through `containers` in the given order, wrapping at the ends.

    Return False if the focus is not on one of their tab stops.

    Qt's default order is the order in which widgets were added to the window, and most panes are added late.
    `setTabOrder` cannot correct it: a pane with a focus proxy remains a stop at its old position.
    """
    window = containers[0].window()
    window_tab_stops = list(_iter_tab_stops(window))
    tab_stops = [
        tab_stop
        for container in containers
        for tab_stop in window_tab_stops
        if container is tab_stop or container.isAncestorOf(tab_stop)
    ]
    if (focused_widget := window.focusWidget()) not in tab_stops:
        return False
    step, reason = (1, Qt.FocusReason.TabFocusReason) if forward else (-1, Qt.FocusReason.BacktabFocusReason)
    tab_stops[(tab_stops.index(focused_widget) + step) % len(tab_stops)].setFocus(reason)
    return True


def _iter_tab_stops(window: QWidget) -> Iterator[QWidget]:
    widget = window.nextInFocusChain()
    while widget and widget is not window:
        is_usable = widget.isVisible() and widget.isEnabled()
        if is_usable and widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy():
            yield widget
        widget = widget.nextInFocusChain()
