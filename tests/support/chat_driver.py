"""Drives the chat pane with simulated input and reads its visible content."""

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu, QPushButton

from tests.support.run_builder import RunBuilder
from workbench.runs.event_source import StreamingBlock
from workbench.runs.events import StepStarted
from workbench.ui.chat.items import StatusLine
from workbench.ui.jobs import IncrementalJob


def create_run_with_response(*blocks, **fields):
    """Save and return a run with one user message and one response. See `RunBuilder.add_response`."""
    builder = RunBuilder()
    builder.add_user_message("Hello")
    builder.add_response(*blocks, **fields)
    return builder.save_run()


def start_streaming(run, kind="text", name=""):
    """Start a step in `run`, and return a function that appends a text delta to its streaming block."""
    run.record_event(StepStarted("claude-test"))
    row_index, streaming_block = len(run.rows) - 1, StreamingBlock(kind, name)

    def add_delta(text):
        streaming_block.append_text(text)
        run.set_streaming_blocks(row_index, [streaming_block])

    return add_delta


class ChatDriver:
    """Sends input to the chat `view` and inspects its layout."""

    def __init__(self, view):
        self.view = view
        self.chat_widget = view.chat_widget
        self.viewport = view.chat_widget.viewport()

    @property
    def positioned_items(self):
        """The items in the viewport, after all pending Markdown has been parsed."""
        self.chat_widget.refresh_view()
        while self.chat_widget.transcript.is_parsing:
            self.chat_widget.refresh_view()
        return self.chat_widget.visible_items

    @property
    def visible_text(self):
        """The text of the items in the viewport, joined by newlines."""
        return "\n".join(positioned_item.item.text for positioned_item in self.positioned_items)

    @property
    def status_lines(self):
        """The `(text, status)` of each `StatusLine` in the viewport."""
        items = (positioned_item.item for positioned_item in self.positioned_items)
        return [(item.text, item.status) for item in items if isinstance(item, StatusLine)]

    @property
    def buttons(self):
        """The visible buttons, keyed by text, or by accessible name if they have no text."""
        self.chat_widget.refresh_view()
        visible_buttons = [button for button in self.view.findChildren(QPushButton) if button.isVisible()]
        return {button.text() or button.accessibleName(): button for button in visible_buttons}

    def find_text_point(self, search_text):
        """Return a viewport point inside the first character of the first match of `search_text`."""
        for item in self.positioned_items:
            for text in item.box.labels:
                if (start := text.label.rich_text.text.find(search_text)) >= 0:
                    rect = next(text.label.iter_range_rects(start, start + 1))
                    offset = QPointF(rect.left() + 1, rect.center().y())
                    return self.map_to_viewport(item, text.origin + offset)
        raise AssertionError(f"{search_text!r} is not in the viewport")

    def map_to_viewport(self, item, point):
        """Convert `point` from the coordinates of the positioned `item` to viewport coordinates."""
        return point.toPoint() + QPoint(self.chat_widget.column_rect.left(), item.top)

    def click_point(self, point):
        """Left-click `point`, which is in viewport coordinates."""
        QTest.mouseClick(self.viewport, Qt.MouseButton.LeftButton, pos=point)

    def press_key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        """Send a key click to the chat widget."""
        QTest.keyClick(self.chat_widget, key, modifier)

    def copy_selection(self):
        """Press Ctrl+C, wait for the copy job to finish, and return the clipboard text."""
        QApplication.clipboard().clear()
        self.press_key(Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
        while any(job.is_running for job in self.chat_widget.findChildren(IncrementalJob)):
            QApplication.processEvents()
        return QApplication.clipboard().text()

    def open_context_menu(self, search_text):
        """Open the context menu on `search_text`, hide it, and return its actions keyed by label."""
        point = self.find_text_point(search_text)
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, self.viewport.mapToGlobal(point))
        QApplication.sendEvent(self.viewport, event)
        menu = self.view.findChildren(QMenu)[-1]
        menu.hide()
        return {action.text(): action for action in menu.actions() if action.text()}
