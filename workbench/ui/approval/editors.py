"""Plain-text editors for proposed files and fields, which return their content unaltered."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy

from workbench.ui.code.cells import get_character_width
from workbench.ui.theme import theme
from workbench.ui.widgets.text_rendering import TAB_WIDTH_COLUMNS

MAX_EDITOR_CHARS = 1_000_000
MAX_EDITOR_LINE_CHARS = 20_000
_MAX_FIELD_LINES = 14


def can_edit_text(text: str) -> bool:
    """Return whether `text` is within the `MAX_EDITOR_CHARS` and `MAX_EDITOR_LINE_CHARS` limits."""
    return len(text) <= MAX_EDITOR_CHARS and max(map(len, text.split("\n"))) <= MAX_EDITOR_LINE_CHARS


class _RawTextEditor(QPlainTextEdit):
    def get_raw_text(self) -> str:
        """Return the text. Unlike `toPlainText`, this preserves no-break spaces."""
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")


class FileEditor(_RawTextEditor):
    """A monospace editor for the proposed content of one file."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Proposed text")
        self._update_font()
        theme.style_changed.connect(self._update_font)

    def go_to_line(self, line_index: int) -> None:
        """Move the cursor to the zero-based `line_index` and centre that line in the viewport."""
        cursor = self.textCursor()
        cursor.setPosition(self.document().findBlockByNumber(line_index).position())
        self.setTextCursor(cursor)
        self.centerCursor()

    def _update_font(self) -> None:
        self.setFont(theme.get_font("mono"))
        self.setTabStopDistance(TAB_WIDTH_COLUMNS * get_character_width())

    def sizeHint(self) -> QSize:
        return QSize(theme.scale_px(400), theme.scale_px(400))

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(120), theme.scale_px(40))


class FieldEditor(_RawTextEditor):
    """An editor that grows with its text, up to `_MAX_FIELD_LINES`, so long recipient lists stay visible."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.setTabChangesFocus(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.document().setDocumentMargin(1)
        self.document().documentLayout().documentSizeChanged.connect(self.updateGeometry)

    def sizeHint(self) -> QSize:
        line_count = min(max(self.document().lineCount(), 1), _MAX_FIELD_LINES)
        frame_height = self.height() - self.contentsRect().height()
        text_height = line_count * (self.fontMetrics().lineSpacing() + 1)
        return QSize(theme.scale_px(200), text_height + frame_height + 3)

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.scale_px(80), self.sizeHint().height())
