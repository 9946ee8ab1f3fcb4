"""The chat pane's top-level widget, which combines the conversation, the find bar and the overlays."""

from bisect import bisect_right
from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, QPointF, Signal
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QWidget

from workbench.history import labels
from workbench.runs.event_source import EventSource
from workbench.runs.events import MAIN, Compacted
from workbench.runs.rows import Call, Message, Note, Row, Step, get_content_seq
from workbench.runs.run import Run
from workbench.ui.chat.items import ContinueBarSpacer, MessageBubble, Spacer
from workbench.ui.chat.layout.engine import GUTTER_WIDTH_PX
from workbench.ui.chat.overlays import ContinueBar, HoverBar, RowAction, UrlLabel, create_empty_state
from workbench.ui.chat.search import FindBar
from workbench.ui.chat.selection import FULL_SELECTION, iter_selected_text
from workbench.ui.chat.widget import ChatWidget
from workbench.ui.theme import theme
from workbench.ui.widgets import create_button, create_column, create_context_menu


class ChatView(QWidget):
    """The chat pane. An integer signal argument is a row index unless stated otherwise."""

    row_selected = Signal(int)
    fork_requested = Signal(int)
    edit_requested = Signal(int)
    undo_requested = Signal(int)
    continue_requested = Signal()
    exclude_requested = Signal(int)  # the seq of a message, response or tool result

    def __init__(self) -> None:
        super().__init__()
        self.chat_widget = chat_widget = ChatWidget()
        self.find_bar = FindBar(chat_widget)
        self._empty_state = create_empty_state()
        self._hover_bar = HoverBar(chat_widget.viewport())
        self._continue_bar = ContinueBar(chat_widget.viewport())
        self._jump_to_latest_button = create_button(
            "Jump to latest", chat_widget.scroll_to_end, icon_name="arrow-down"
        )
        self._jump_to_latest_button.setParent(chat_widget)
        self._url_label = UrlLabel(chat_widget)
        self.setLayout(create_column(self.find_bar, chat_widget, spacing=0))
        chat_widget.viewport().setLayout(create_column(self._empty_state))
        self.setFocusProxy(chat_widget)
        chat_widget.row_selected.connect(self.row_selected)
        chat_widget.layout_updated.connect(self._position_overlays)
        chat_widget.pointer_moved.connect(self._handle_hover)
        chat_widget.rows_changed.connect(self._handle_rows_changed)
        chat_widget.row_expansion_toggled.connect(
            lambda row_index: self.find_bar.refresh_matches([row_index])
        )
        self._continue_bar.continue_requested.connect(self.continue_requested)
        self._continue_bar.exclude_requested.connect(self.exclude_requested)

    def set_event_source(self, source: EventSource | None) -> None:
        """Display `source`, or the empty state if it is None, and restart any open search."""
        self.chat_widget.set_event_source(source)
        self.find_bar.restart_search()
        self._hide_hover_overlays()

    def select_row(self, row_index: int | None) -> None:
        """Select and reveal the row at `row_index` without emitting `row_selected`.

        None clears the selection. If the row is already selected, the view does not scroll, so a clicked row
        does not move.
        """
        if row_index != self.chat_widget.highlights.selected_row_index:
            self.chat_widget.select_row(row_index)

    def reveal_event(self, seq: int) -> None:
        """Select and reveal the row that contains the event `seq`, and emit `row_selected`."""
        if (row_index := _find_row_index_by_seq(seq, self.chat_widget.transcript.rows)) is not None:
            self.chat_widget.select_row(row_index)
            self.row_selected.emit(row_index)

    def open_find_bar(self) -> None:
        """Show and focus the find bar."""
        self.find_bar.open_bar()

    def get_text(self) -> str:
        """Return the text that Select all would copy. Blocks until every row is parsed."""
        return "".join(iter_selected_text(self.chat_widget.transcript, FULL_SELECTION))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        chat_widget = self.chat_widget
        point = QPointF(chat_widget.viewport().mapFromGlobal(event.globalPos()))
        positioned_item, region = chat_widget.find_item(point.y()), chat_widget.find_hit_region(point)
        is_from_keyboard = event.reason() == QContextMenuEvent.Reason.Keyboard
        hovered_row_index = positioned_item.item_index.row if positioned_item else None
        row_index = chat_widget.highlights.selected_row_index if is_from_keyboard else hovered_row_index
        menu = create_context_menu(self)
        if chat_widget.highlights.selection:
            menu.addAction("Copy", lambda: chat_widget.copy_selection())
        if region and region.action == "open_url" and not is_from_keyboard:
            menu.addAction("Copy link address", lambda: _copy_to_clipboard(region.tooltip))
        menu.addAction("Select all", lambda: chat_widget.set_selection(FULL_SELECTION))
        menu.addSeparator()
        for action in self._build_row_actions(row_index):
            menu.addAction(action.label, action.callback)
        menu.popup(event.globalPos())

    def leaveEvent(self, event: QEvent) -> None:
        self._hide_hover_overlays()

    def _build_row_actions(self, row_index: int | None) -> list[RowAction]:
        source = self.chat_widget.transcript.source
        if source is None or row_index is None or row_index >= len(source.rows):
            return []
        row, is_idle = source.rows[row_index], isinstance(source, Run) and not source.metrics.is_busy
        label, text = _get_copy_label_and_text(row)
        actions = [RowAction("copy", label, lambda: _copy_to_clipboard(text))] if text else []
        if isinstance(row, Message):
            actions.append(RowAction("edit", "Edit and resend", lambda: self.edit_requested.emit(row_index)))
        if isinstance(source, Run) and isinstance(row, Call) and row.finished and row.finished.changes:
            actions.append(RowAction("undo", "Undo this call", lambda: self.undo_requested.emit(row_index)))
        if (seq := get_content_seq(row)) is not None:
            actions.append(RowAction("fork", "Fork from here", lambda: self.fork_requested.emit(row_index)))
            if is_idle:
                actions.append(
                    RowAction("", "Exclude from requests", lambda: self.exclude_requested.emit(seq))
                )
        return actions

    def _handle_rows_changed(self, row_indexes: set[int]) -> None:
        source = self.chat_widget.transcript.source
        if isinstance(source, Run) and any(_is_user_message(source.rows[index]) for index in row_indexes):
            # Scroll to the end after the user sends a message, so that the response is visible.
            self.chat_widget.scroller.is_following_end = True
        self.find_bar.refresh_matches(row_indexes)

    def _position_overlays(self) -> None:
        chat_widget = self.chat_widget
        self._empty_state.setVisible(not chat_widget.visible_items)
        jump_button = self._jump_to_latest_button
        jump_button.setVisible(not chat_widget.scroller.is_following_end)
        if jump_button.isVisible():
            jump_button.adjustSize()
            position = QPoint(chat_widget.column_rect.center().x(), chat_widget.height() - theme.scale_px(12))
            jump_button.move(position - QPoint(jump_button.width() // 2, jump_button.height()))
        for positioned_item in chat_widget.visible_items:
            if isinstance(positioned_item.item, ContinueBarSpacer):
                left = chat_widget.column_rect.left() + theme.scale_px(GUTTER_WIDTH_PX)
                position = QPoint(left, positioned_item.top + theme.scale_px(6))
                self._continue_bar.show_buttons(positioned_item.item.turn_ended, position)
                break
        else:
            self._continue_bar.hide()
        hovered_row_index = self._hover_bar.row_index
        if hovered_row_index is not None and self._hover_bar.anchor != self._get_hover_bar_anchor(
            hovered_row_index
        ):
            self._hide_hover_overlays()

    def _handle_hover(self, point: QPointF) -> None:
        positioned_item, region = (
            self.chat_widget.find_item(point.y()),
            self.chat_widget.find_hit_region(point),
        )
        self._url_label.show_url(region.tooltip if region and region.action == "open_url" else "")
        if (
            positioned_item is None
            or (anchor := self._get_hover_bar_anchor(positioned_item.item_index.row)) is None
        ):
            self._hover_bar.hide_actions()
        elif positioned_item.item_index.row != self._hover_bar.row_index:
            row_index = positioned_item.item_index.row
            self._hover_bar.show_actions(row_index, self._build_row_actions(row_index), anchor)

    def _get_hover_bar_anchor(self, row_index: int) -> QPoint | None:
        """Return the hover bar's anchor for the row at `row_index`, or None if the row is not visible.

        The anchor is at the end of the row, clamped to the bottom of the viewport.
        """
        chat_widget = self.chat_widget
        row_items = [
            positioned_item
            for positioned_item in chat_widget.visible_items
            if positioned_item.item_index.row == row_index and not isinstance(positioned_item.item, Spacer)
        ]
        if not row_items:
            return None
        bubble_items = [
            positioned_item
            for positioned_item in row_items
            if isinstance(positioned_item.item, MessageBubble)
        ]
        last_item = (bubble_items or row_items)[-1]
        default_anchor = QPointF(chat_widget.column_rect.width(), last_item.box.height - theme.scale_px(6))
        anchor = last_item.box.toolbar_anchor or default_anchor
        y = min(last_item.top + anchor.y(), chat_widget.viewport().height() - theme.scale_px(20))
        return QPointF(chat_widget.column_rect.left() + anchor.x(), y).toPoint()

    def _hide_hover_overlays(self) -> None:
        self._hover_bar.hide_actions()
        self._url_label.hide()


def _copy_to_clipboard(text: str) -> None:
    QApplication.clipboard().setText(text)


def _is_user_message(row: Row) -> bool:
    return isinstance(row, Message) and row.agent == MAIN


def _get_copy_label_and_text(row: Row) -> tuple[str, str]:
    match row:
        case Message():
            return "Copy message", row.sent.text
        case Step():
            return "Copy reply", row.text
        case Call():
            return "Copy result", row.finished.text if row.finished else ""
        case Note(event=Compacted(summary=summary)):
            return "Copy summary", summary
        case Note():
            return "Copy note", labels.format_note(row)


def _find_row_index_by_seq(seq: int, rows: Sequence[Row]) -> int | None:
    """Return the index of the row that contains the event `seq`, or else of the last row before it."""
    last_index = bisect_right(rows, seq, key=lambda row: row.seq) - 1
    for index, row in enumerate(rows[: last_index + 1]):
        events = row.events if isinstance(row, Call) else ()
        if get_content_seq(row) == seq or any(event.seq == seq for event in events):
            return index
    return max(last_index, 0) if rows else None
