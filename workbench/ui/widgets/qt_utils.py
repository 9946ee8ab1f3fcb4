"""Aliases for Qt names, UTF-16 text offsets, and scroll distances for views with custom scrolling."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QAbstractSlider, QApplication

ModelIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()  # the parent of every row in a flat model
ItemDataRole = Qt.ItemDataRole
ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_WHEEL_NOTCH_ANGLE_DELTA = 120  # in eighths of a degree


def get_utf16_length(text: str) -> int:
    """Return the length of `text` in UTF-16 code units, which Qt uses for text offsets."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def slice_utf16(text: str, start: int, end: int) -> str:
    """Return `text[start:end]`, where the offsets are in UTF-16 code units."""
    return text.encode("utf-16-le", "surrogatepass")[start * 2 : end * 2].decode("utf-16-le", "replace")


def get_wheel_delta_px(event: QWheelEvent, line_height: int) -> int:
    """Return the scroll distance for `event`, positive downwards.

    A touchpad reports pixels. A wheel reports notches, which are converted using `line_height`.
    """
    line_count = event.angleDelta().y() / _WHEEL_NOTCH_ANGLE_DELTA * QApplication.wheelScrollLines()
    return -(event.pixelDelta().y() or round(line_count * line_height))


def get_scroll_bar_delta_px(action: int, line_height: int, page_height: int) -> int:
    """Return the scroll distance, positive downwards, for a click on a scroll bar's arrows or track.

    Return 0 for any other `action`, such as a drag.
    """
    actions = QAbstractSlider.SliderAction
    deltas_by_action = {
        actions.SliderSingleStepAdd: line_height,
        actions.SliderSingleStepSub: -line_height,
        actions.SliderPageStepAdd: page_height,
        actions.SliderPageStepSub: -page_height,
    }
    return deltas_by_action.get(actions(action), 0)
