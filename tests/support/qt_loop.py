"""Creates the window's Qt-based asyncio event loop for tests."""

from PySide6.QtWidgets import QApplication

from workbench.ui.event_loop import EventLoop

# Loops are retained until exit: a closed loop can still own a Qt timer, and Qt crashes if that timer is
# garbage-collected on a worker thread.
_loops = []


def create_qt_event_loop():
    """Return a new `EventLoop` on the existing `QApplication`."""
    _loops.append(EventLoop(QApplication.instance()))
    return _loops[-1]
