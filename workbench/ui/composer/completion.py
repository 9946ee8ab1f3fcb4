"""Complete @-mentions of workspace files in the message editor."""

import asyncio
import re
from collections.abc import Callable
from functools import cached_property
from heapq import nsmallest
from itertools import chain, islice
from pathlib import Path

from PySide6.QtCore import QObject, QStringListModel, Qt, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QCompleter, QListView, QPlainTextEdit, QStyledItemDelegate

from workbench.ui.tasks import CoalescingTask
from workbench.ui.theme import theme
from workbench.ui.widgets import set_accessible_name
from workbench.ui.widgets.qt_utils import get_utf16_length

MAX_COMPLETIONS = 50
LARGE_TREE_THRESHOLD_PATHS = 3000  # counts both files and directories
MAX_MENTION_CHARS = 200
_MENTION_PATTERN = re.compile(r"(?<!\S)@(\S*)\Z")


class FileCompleter(QObject):
    """Shows a popup of matching files while the cursor in `editor` follows an @-mention.

    Selecting one inserts its relative path and emits `file_selected` with the full path. There are no
    completions while `get_workspace` returns None.
    """

    file_selected = Signal(Path)

    def __init__(self, editor: QPlainTextEdit, get_workspace: Callable[[], Path | None]) -> None:
        super().__init__(editor)
        self._editor = editor
        self._get_workspace = get_workspace
        self._file_paths: list[str] | None = None  # cached until the current mention ends
        self._model = QStringListModel(self)
        self._schedule_completion = CoalescingTask(self._update_completions)
        editor.textChanged.connect(self._handle_text_change)

    @cached_property
    def _completer(self) -> QCompleter:
        completer = QCompleter(self._model, self)
        completer.setWidget(self._editor)
        completer.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
        popup = set_accessible_name(QListView(), "Files")
        popup.setTextElideMode(Qt.TextElideMode.ElideLeft)
        popup.setProperty("variant", "popup")
        completer.setPopup(popup)
        # The delegate that QCompleter installs ignores the style sheet.
        popup.setItemDelegate(QStyledItemDelegate(popup))
        completer.activated.connect(self._insert_completion)
        return completer

    def _get_mention_query(self) -> str | None:
        """Return the text between the @ and the cursor, or None if the cursor is not in a mention."""
        cursor = self._editor.textCursor()
        cursor.setPosition(max(cursor.position() - MAX_MENTION_CHARS, 0), QTextCursor.MoveMode.KeepAnchor)
        match = _MENTION_PATTERN.search(cursor.selectedText())
        return match[1] if match else None

    def _handle_text_change(self) -> None:
        if self._editor.hasFocus() and self._get_mention_query() is not None:
            self._schedule_completion()
        elif self._file_paths is not None:
            self._file_paths = None
            self._show_completions([])

    async def _update_completions(self) -> None:
        if (workspace := self._get_workspace()) is None:
            return
        if self._file_paths is None:
            self._file_paths = await asyncio.to_thread(_list_workspace_files, workspace)
        query = self._get_mention_query() or ""
        matches = await asyncio.to_thread(find_best_matches, self._file_paths, query)
        self._show_completions(matches if self._get_mention_query() is not None else [])

    def _show_completions(self, paths: list[str]) -> None:
        self._model.setStringList(paths)
        popup = self._completer.popup()
        assert popup
        if not paths:
            popup.hide()
            return
        popup_rect = self._editor.cursorRect()
        popup_rect.setWidth(theme.scale_px(380))
        self._completer.complete(popup_rect)
        popup.setCurrentIndex(popup.model().index(0, 0))

    def _insert_completion(self, path: str) -> None:
        if (query := self._get_mention_query()) is None or (workspace := self._get_workspace()) is None:
            return
        cursor = self._editor.textCursor()
        cursor.setPosition(cursor.position() - get_utf16_length(query), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(f"{path} ")
        self.file_selected.emit(workspace / path)


def find_best_matches(paths: list[str], query: str) -> list[str]:
    """Return up to `MAX_COMPLETIONS` of the `paths` that contain `query`, ignoring case.

    Paths whose file name starts with `query` come first; within each group, shorter paths come first.
    """
    normalized_query = query.casefold()
    matching_paths = (path for path in paths if normalized_query in path.casefold())
    return nsmallest(
        MAX_COMPLETIONS,
        matching_paths,
        key=lambda path: (not path.rpartition("/")[2].casefold().startswith(normalized_query), len(path)),
    )


def _list_workspace_files(directory: Path) -> list[str]:
    """Return the relative paths of the files in `directory`. Blocks on the file system.

    A large tree is listed with ripgrep if possible, which is several times faster but omits symbolic links.
    """
    from workbench.workspace.listing import list_files_with_ripgrep, list_paths
    from workbench.workspace.paths import Workspace

    workspace = Workspace(directory)
    path_iterator = list_paths(workspace)
    paths = list(islice(path_iterator, LARGE_TREE_THRESHOLD_PATHS))
    if len(paths) == LARGE_TREE_THRESHOLD_PATHS and (absolute_paths := list_files_with_ripgrep(workspace)):
        return [workspace.to_relative_path(path) for path in absolute_paths if path.isprintable()]
    return [path for path in chain(paths, path_iterator) if not path.endswith("/")]
