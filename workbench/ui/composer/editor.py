"""The composer's text editor."""

from pathlib import Path

from PySide6.QtCore import QMimeData, QSize, Qt, Signal
from PySide6.QtGui import QGuiApplication, QImage, QInputMethodEvent, QKeyEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QSizePolicy, QWidget

from workbench.ui.widgets.qt_utils import ENTER_KEYS

MAX_VISIBLE_LINES = 8
_COMPLETION_KEYS = (*ENTER_KEYS, Qt.Key.Key_Tab, Qt.Key.Key_Escape)


def get_local_file_paths(mime_data: QMimeData) -> list[Path]:
    """Return the local files that `mime_data` refers to, ignoring other URLs."""
    return [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]


class MessageEditor(QPlainTextEdit):
    """An editor that grows to `MAX_VISIBLE_LINES`. Enter submits, and Shift+Enter inserts a newline.

    Pasted or dropped files and images are emitted through `files_inserted` and `image_inserted`.
    """

    message_submitted = Signal()
    files_inserted = Signal(list)
    image_inserted = Signal(QImage)

    def __init__(self) -> None:
        super().__init__()
        self._is_composing = self._is_right_to_left = False
        # Wrap the viewport as a QWidget now. If `viewport()` returned it first, PySide would initialise
        # every widget class to determine its type.
        self.findChild(QWidget, "qt_scrollarea_viewport")
        self.setAccessibleName("Message")
        self.setProperty("variant", "bare")
        self.setTabChangesFocus(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.document().documentLayout().documentSizeChanged.connect(self.updateGeometry)
        self.textChanged.connect(self._update_text_alignment)

    def sizeHint(self) -> QSize:
        # The height of a plain-text document is measured in lines, not pixels.
        line_count = min(self.document().size().height(), MAX_VISIBLE_LINES)
        height = line_count * self.fontMetrics().lineSpacing() + 2 * self.document().documentMargin()
        return QSize(0, round(height) + 2)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def _update_text_alignment(self) -> None:
        """Right-align right-to-left text, which QPlainTextEdit orders correctly but aligns left."""
        document = self.document()
        is_right_to_left = (
            not document.isEmpty() and document.firstBlock().textDirection() == Qt.LayoutDirection.RightToLeft
        )
        if is_right_to_left != self._is_right_to_left:
            self._is_right_to_left = is_right_to_left
            option = document.defaultTextOption()
            option.setAlignment(
                Qt.AlignmentFlag.AlignRight if is_right_to_left else Qt.AlignmentFlag.AlignLeft
            )
            document.setDefaultTextOption(option)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._is_composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _COMPLETION_KEYS and QApplication.activePopupWidget():
            event.ignore()  # QCompleter forwards keys here first, and handles those that are ignored
        elif event.key() not in ENTER_KEYS:
            super().keyPressEvent(event)
        elif self._is_composing:
            QGuiApplication.inputMethod().commit()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
            self.ensureCursorVisible()
        else:
            self.message_submitted.emit()

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return source.hasImage() or source.hasUrls() or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if file_paths := get_local_file_paths(source):
            self.files_inserted.emit(file_paths)
        elif source.hasImage() and not source.hasText():  # spreadsheets copy cells as both image and text
            self.image_inserted.emit(QImage(source.imageData()))
        else:
            super().insertFromMimeData(source)
