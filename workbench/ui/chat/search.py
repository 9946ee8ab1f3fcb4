"""The find bar, and the search of a transcript's displayed text, which requires no layout."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from workbench.runs.events import Compacted, Noted
from workbench.runs.rows import Note, Row, Step
from workbench.ui.chat.canvas import ChatCanvas
from workbench.ui.chat.selection import TextPosition
from workbench.ui.chat.transcript import ItemIndex, Transcript
from workbench.ui.jobs import IncrementalJob
from workbench.ui.widgets import create_icon_button, create_label, create_row
from workbench.ui.widgets.qt_utils import ENTER_KEYS

MAX_MATCHES = 10_000
_INLINE_MARKUP_PATTERN = re.compile(r"[*_~`\\]+")


class SearchMatch(NamedTuple):
    """The start of one match in the transcript."""

    position: TextPosition
    is_collapsed: bool  # if true, `position` is valid only after the row is expanded


class TranscriptSearch:
    """A case-insensitive search for the literal `query`, including in collapsed text."""

    def __init__(self, transcript: Transcript, query: str) -> None:
        self.pattern = re.compile(re.escape(query), re.IGNORECASE)
        self._transcript = transcript
        self._prefilter_term = max(re.findall(r"[^\W_]+", query.lower()), key=len, default="")

    def iter_row_matches(self, row_index: int) -> Iterator[SearchMatch | None]:
        """Yield the matches in the row at `row_index`, and None wherever the caller may pause."""
        transcript = self._transcript
        if not transcript.is_row_displayed(row_index) or not self._can_match_row(transcript.rows[row_index]):
            return
        may_match_collapsible = self._contains_prefilter_term(
            _get_collapsible_text(transcript.rows[row_index])
        )
        is_collapsed = may_match_collapsible and not transcript.get_entry(row_index).is_expanded
        if is_collapsed:
            # Search a separate transcript, so that the displayed row stays collapsed.
            transcript = Transcript(transcript.source)
            transcript.set_row_expanded(row_index, True)
        yield from transcript.parse_row_incrementally(row_index)
        for index_in_row, item in enumerate(transcript.get_items(row_index)):
            yield None
            for match in self.pattern.finditer(item.text):
                yield SearchMatch(
                    TextPosition(ItemIndex(row_index, index_in_row), match.start()), is_collapsed
                )

    def _can_match_row(self, row: Row) -> bool:
        """Return whether `row` may contain a match, without parsing its Markdown.

        Returns False only for a finished response that does not contain `_prefilter_term`.
        """
        if not isinstance(row, Step) or not row.finished or row.finished.failure:
            return True
        if any(block.get("type") == "server_tool_use" or block.get("citations") for block in row.blocks):
            return True
        contains_term = self._contains_prefilter_term
        return contains_term(row.text) or contains_term(_get_collapsible_text(row))

    def _contains_prefilter_term(self, markdown: str) -> bool:
        lowercase_text = markdown.lower()
        return bool(markdown) and (
            self._prefilter_term in lowercase_text
            or self._prefilter_term in _INLINE_MARKUP_PATTERN.sub("", lowercase_text)
        )


def _get_collapsible_text(row: Row) -> str:
    match row:
        case Step():
            return "\n".join(str(block["thinking"]) for block in row.blocks if "thinking" in block)
        case Note(event=Compacted(summary=text) | Noted(text=text, to_model=True)):
            return text
        case _:
            return ""


class FindBar(QFrame):
    """The query field and match navigation for `canvas`. Searches incrementally on the UI thread."""

    def __init__(self, canvas: ChatCanvas) -> None:
        super().__init__()
        self.setProperty("edge", "bottom")
        self.query_field = QLineEdit(placeholderText="Find in this run", maxLength=500)
        self.query_field.setAccessibleName("Find in this run")
        self.query_field.textChanged.connect(self.restart_search)
        self.count_label = create_label(role="small")
        self._canvas = canvas
        self._job = IncrementalJob(self)
        self._search: TranscriptSearch | None = None
        self._matches: list[SearchMatch] = []  # sorted by position
        # An ordered set of the rows that remain to be searched, consumed from the end.
        self._pending_row_indexes: dict[int, None] = {}
        buttons = (
            create_icon_button("chevron-up", "Previous match", lambda: self.go_to_adjacent_match(-1)),
            create_icon_button("chevron-down", "Next match", lambda: self.go_to_adjacent_match(1)),
            create_icon_button("close", "Close Find", self.close_bar),
        )
        self.setLayout(
            create_row(self.query_field, 6, self.count_label, 6, *buttons, spacing=2, margins=(16, 6, 10, 6))
        )
        self.hide()

    def open_bar(self) -> None:
        """Show the bar, resume searching, and focus and select the query."""
        if self.isHidden():
            self.show()
            self.restart_search()
        self.query_field.setFocus()
        self.query_field.selectAll()

    def close_bar(self) -> None:
        """Hide the bar, clear the matches and return focus to the canvas."""
        self._canvas.setFocus()
        self.hide()
        self.restart_search()

    def restart_search(self) -> None:
        """Discard all matches and search from the first visible row, wrapping around to the start."""
        canvas, query = self._canvas, "" if self.isHidden() else self.query_field.text()
        self._search = TranscriptSearch(canvas.transcript, query) if query else None
        canvas.highlights.search_pattern = self._search.pattern if self._search else None
        canvas.highlights.current_match = None
        canvas.viewport().update()
        self._job.cancel()
        self._matches, self._pending_row_indexes = [], {}
        self.count_label.clear()
        if self._search:
            top_row_index = canvas.visible_items[0].item_index.row if canvas.visible_items else 0
            search_order = [*range(top_row_index, len(canvas.transcript.rows)), *range(top_row_index)]
            self._pending_row_indexes = dict.fromkeys(reversed(search_order))
            self._job.start(self._search_pending_rows(self._search, should_reveal_first_match=True))

    def refresh_matches(self, row_indexes: Iterable[int]) -> None:
        """Search the rows at `row_indexes` again, except streaming rows. Discard matches in removed rows."""
        source = self._canvas.transcript.source
        if self._search and source:
            del self._matches[self._find_match_index(TextPosition(ItemIndex(len(source.rows)), 0)) :]
            self._pending_row_indexes.update(
                (index, None) for index in row_indexes if index not in source.streaming_blocks
            )
            if not self._job.is_running:
                self._job.start(self._search_pending_rows(self._search, should_reveal_first_match=False))

    def go_to_adjacent_match(self, direction: int) -> None:
        """Go to the next (`direction` 1) or previous (-1) match, wrapping around."""
        if not self._matches:
            return
        current_position = self._canvas.highlights.current_match
        match_index = (
            self._find_match_index(current_position) + direction if current_position else min(direction, 0)
        )
        self._go_to_match(self._matches[match_index % len(self._matches)])
        self._update_count_label()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.go_to_adjacent_match(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif event.key() == Qt.Key.Key_Escape:
            self.close_bar()
        else:
            event.ignore()

    def _search_pending_rows(
        self, search: TranscriptSearch, should_reveal_first_match: bool
    ) -> Iterator[None]:
        while self._pending_row_indexes and len(self._matches) < MAX_MATCHES:
            row_index, _ = self._pending_row_indexes.popitem()
            row_matches = []
            for match in search.iter_row_matches(row_index):
                if match:
                    row_matches.append(match)
                if len(row_matches) + len(self._matches) >= MAX_MATCHES:
                    break
                yield
            start = self._find_match_index(TextPosition(ItemIndex(row_index), 0))
            end = self._find_match_index(TextPosition(ItemIndex(row_index + 1), 0))
            self._matches[start:end] = row_matches
            if row_matches and should_reveal_first_match:
                should_reveal_first_match = False
                self._go_to_match(self._find_first_visible_match(row_matches))
            if row_matches:
                self._update_count_label()
            yield
        self._update_count_label()

    def _find_first_visible_match(self, matches: list[SearchMatch]) -> SearchMatch:
        top_item_index = (
            self._canvas.visible_items[0].item_index if self._canvas.visible_items else ItemIndex(0)
        )
        return next((match for match in matches if match.position.item_index >= top_item_index), matches[0])

    def _go_to_match(self, match: SearchMatch) -> None:
        canvas, row_index = self._canvas, match.position.item_index.row
        if match.is_collapsed and canvas.transcript.is_row_displayed(row_index):
            canvas.transcript.set_row_expanded(row_index, True)
        canvas.highlights.current_match = match.position
        canvas.reveal_position(match.position)

    def _find_match_index(self, position: TextPosition) -> int:
        """Return the index of the first match at or after `position`."""
        return bisect_left(self._matches, position, key=lambda match: match.position)

    def _update_count_label(self) -> None:
        match_count, current_position = len(self._matches), self._canvas.highlights.current_match
        suffix = "+" if self._pending_row_indexes or match_count >= MAX_MATCHES else ""
        match_number = (
            min(self._find_match_index(current_position) + 1, match_count) if current_position else 0
        )
        self.count_label.setText(
            f"{match_number:,} of {match_count:,}{suffix}" if match_count else "No matches"
        )
