"""The baseline: an empty Qt window.

Prints the monotonic time of its first paint or, with the argument `sdk`, its peak memory after creating an
SDK client.
"""

import os
import sys
import time

from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QApplication, QMainWindow


class EmptyWindow(QMainWindow):
    """Prints the result and exits the process at its first paint."""

    def paintEvent(self, event: QPaintEvent) -> None:
        print(_measure_memory_with_sdk() if sys.argv[1:] == ["sdk"] else time.monotonic(), flush=True)
        os._exit(0)


def _measure_memory_with_sdk() -> float:
    import anthropic

    from benchmarks.sample import get_peak_memory

    anthropic.AsyncAnthropic()
    return get_peak_memory()


if __name__ == "__main__":
    application = QApplication([])
    window = EmptyWindow()
    window.resize(1440, 900)
    window.show()
    application.exec()
