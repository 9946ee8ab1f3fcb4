"""Measures when the window first responds to keyboard input."""

import os
import time

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QPaintEvent
from PySide6.QtWidgets import QApplication

from workbench.ui.composition_root import CompositionRoot


class TypingSimulator(QObject):
    """Presses a key at the first paint. Once the character is painted, prints the time and exits."""

    def __init__(self, composition_root: CompositionRoot) -> None:
        super().__init__(composition_root.window)
        self._editor = composition_root.window.composer.editor
        self._editor.viewport().installEventFilter(self)
        composition_root.window.first_painted.connect(self._press_key)

    def _press_key(self) -> None:
        key = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_A, Qt.KeyboardModifier.NoModifier, "a")
        QApplication.postEvent(self._editor, key)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QPaintEvent) and self._editor.toPlainText():
            self._editor.paintEvent(event)
            print(time.monotonic(), flush=True)
            os._exit(0)
        return False
