"""Builds `Change` values, and reads and clicks the rows of a diff canvas."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from workbench.runs.file_versions import store_file_version
from workbench.runs.types import Change
from workbench.ui.diff.renderer import format_caption
from workbench.ui.diff.rows import ImageRow, LineRow

LINE_PREFIXES = {"context": " ", "added": "+", "removed": "-"}
OLD_TEXT = "".join(f"line {number}\n" for number in range(1, 31))
NEW_TEXT = OLD_TEXT.replace("line 2\n", "line two\n").replace("line 29\n", "line twenty-nine\n")


def build_change(blobs, path, before, after, **fields):
    """Return a `Change` of `path`. `before` and `after` are each text, bytes, a `Version` or None."""

    def store_version(content):
        if isinstance(content, str):
            content = content.encode()
        return store_file_version(content, blobs) if isinstance(content, bytes) else content

    return Change(path, store_version(before), store_version(after), **fields)


def format_row(row):
    """Return `row` as text. Lines have a unified diff prefix, and sides are separated by " | "."""
    if isinstance(row, LineRow):
        return " | ".join(LINE_PREFIXES[side.line.kind] + side.text if side else "" for side in row.sides)
    return ", ".join(text for text, _ in row.images) if isinstance(row, ImageRow) else format_caption(row)


def get_row_texts(canvas):
    """Return the text of every row in `canvas`."""
    return [format_row(canvas.row_model[index]) for index in range(canvas.get_row_count())]


def get_visible_row_texts(canvas):
    """Return the text of the rows in the viewport of `canvas`."""
    return [format_row(canvas.row_model[index]) for index, _ in canvas.iter_visible_rows()]


def scroll_to_row(canvas, prefix, x):
    """Scroll to the first row whose text starts with `prefix`, and return a point in that row at `x`."""
    row_index = next(index for index, text in enumerate(get_row_texts(canvas)) if text.startswith(prefix))
    canvas.ensure_row_visible(row_index)
    return QPoint(x, dict(canvas.iter_visible_rows())[row_index] + 8)


def click_row(canvas, prefix, x=18):
    """Left-click the first row whose text starts with `prefix`, `x` pixels from the left edge."""
    QTest.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=scroll_to_row(canvas, prefix, x))
