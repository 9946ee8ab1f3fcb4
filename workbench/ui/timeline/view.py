"""The timeline widget, with its scrolling, selection, context menu and refresh timer."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QMenu, QToolTip

from workbench.runs.event_source import EventSource
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.ui.formatting import EMPTY_TIMELINE_MESSAGE
from workbench.ui.subscription import EventSubscription
from workbench.ui.theme import theme
from workbench.ui.timeline.layout import TimelineFrame, TimelineOrder
from workbench.ui.timeline.lines import build_timeline_line
from workbench.ui.timeline.painting import AXIS_HEIGHT_PX, LINE_HEIGHT_PX, TimelinePainter
from workbench.ui.widgets import create_column, create_context_menu, create_placeholder, format_plain_tooltip

_FAST_REFRESH_INTERVAL_MS, _SLOW_REFRESH_INTERVAL_MS = 200, 500
_FAST_REFRESH_PERIOD_SECONDS = 10  # longer durations are shown in whole seconds


class TimelineView(QAbstractScrollArea):
    """A scrollable waterfall of an event source's steps and calls. Its signals emit row indices."""

    row_selected = Signal(int)
    selection_cleared = Signal()
    fork_requested = Signal(int)
    undo_requested = Signal(int)
    undo_after_requested = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.selected_row_index: int | None = None
        self._hovered_row_index: int | None = None
        self._event_source: EventSource | None = None
        self._subscription = EventSubscription(self, self._handle_source_change)
        self._order = TimelineOrder()
        self._frame: TimelineFrame | None = None
        self._refresh_timer = QTimer(self, singleShot=True)
        self._refresh_timer.timeout.connect(self._refresh_frame)
        self._placeholder = create_placeholder(EMPTY_TIMELINE_MESSAGE)
        self.viewport().setLayout(create_column(self._placeholder, margins=24))
        self.viewport().setAutoFillBackground(False)
        self.viewport().setMouseTracking(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAccessibleName("Timeline")
        theme.style_changed.connect(self._update_layout)

    def set_event_source(self, event_source: EventSource | None) -> None:
        """Show `event_source`, or nothing if it is None. Clears the selection and scrolls to the end."""
        self._subscription.set_event_source(event_source)
        if not (event_source and event_source.is_replay_of(self._event_source)):
            self._order = TimelineOrder()
        self._event_source = event_source
        self.select_row(None)
        self._update_layout()
        self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())

    def select_row(self, row_index: int | None) -> None:
        """Select the row at `row_index` and scroll it into view, without emitting a signal.

        None, or a row that the timeline does not show (such as a message), clears the selection.
        """
        position = self._order.find_position(row_index)
        self.selected_row_index = None if position is None else row_index
        self.setAccessibleDescription(self._describe_row(self.selected_row_index))
        if position is not None:
            scroll_bar, line_height = self.verticalScrollBar(), theme.scale_px(LINE_HEIGHT_PX)
            min_scroll_value = (position + 1) * line_height - self._get_content_rect().height()
            scroll_bar.setValue(min(max(scroll_bar.value(), min_scroll_value), position * line_height))
        self.viewport().update()

    def get_frame(self) -> TimelineFrame:
        """Return the layout of the visible lines, rebuilding it if it was invalidated."""
        if self._frame is None:
            self._frame = self._build_frame()
            self._schedule_refresh(self._frame)
        return self._frame

    def _build_frame(self) -> TimelineFrame:
        if self._event_source is None:
            return TimelineFrame(0.0, {}, None)
        return TimelineFrame.from_viewport(
            self._event_source, self._order, self._get_content_rect(), self.verticalScrollBar().value()
        )

    def _get_content_rect(self) -> QRect:
        return self.viewport().rect().adjusted(0, theme.scale_px(AXIS_HEIGHT_PX), 0, 0)

    def _handle_source_change(self, changed_indexes: Sequence[int]) -> None:
        assert self._event_source
        streaming_blocks = self._event_source.streaming_blocks
        is_streaming_update = all(row_index in streaming_blocks for row_index in changed_indexes)
        if len(self._event_source.rows) != self._order.row_count or not is_streaming_update:
            self._update_layout()
        elif not self._refresh_timer.isActive():
            self._refresh_timer.start(_FAST_REFRESH_INTERVAL_MS)

    def _update_layout(self) -> None:
        self._order.sync_rows(self._event_source.rows if self._event_source else ())
        scroll_bar, line_height = self.verticalScrollBar(), theme.scale_px(LINE_HEIGHT_PX)
        is_at_bottom = scroll_bar.value() == scroll_bar.maximum()
        content_height = len(self._order) * line_height + theme.scale_px(6)
        scroll_bar.setRange(0, max(content_height - self._get_content_rect().height(), 0))
        scroll_bar.setSingleStep(line_height)
        scroll_bar.setPageStep(self._get_content_rect().height())
        if is_at_bottom:
            scroll_bar.setValue(scroll_bar.maximum())
        self._placeholder.setVisible(not self._order)
        self._invalidate_frame()

    def _invalidate_frame(self) -> None:
        self._frame = None
        self.viewport().update()

    def _refresh_frame(self) -> None:
        if self._frame is None or not self.isVisible():
            self._invalidate_frame()
            return
        previous_frame, self._frame = self._frame, self._build_frame()
        self.viewport().update(self._frame.compute_dirty_region(previous_frame, self.viewport().rect()))
        if self._frame.now != previous_frame.now:  # the time does not advance in a paused replay
            self._schedule_refresh(self._frame)

    def _schedule_refresh(self, frame: TimelineFrame) -> None:
        if (age := frame.min_active_bar_age_seconds) is not None:
            self._refresh_timer.start(
                _FAST_REFRESH_INTERVAL_MS if age < _FAST_REFRESH_PERIOD_SECONDS else _SLOW_REFRESH_INTERVAL_MS
            )

    def _find_row_index_at_point(self, point: QPoint) -> int | None:
        lines = self.get_frame().lines if self._get_content_rect().contains(point) else {}
        return next(
            (
                row_index
                for row_index, positioned_line in lines.items()
                if positioned_line.rect.contains(point)
            ),
            None,
        )

    def _describe_row(self, row_index: int | None) -> str:
        if self._event_source is None or row_index is None:
            return ""
        line = build_timeline_line(self._event_source, row_index, self._event_source.get_current_time())
        return line.format_description()

    def _select_row_and_notify(self, row_index: int | None) -> None:
        self.select_row(row_index)
        if row_index is None:
            self.selection_cleared.emit()
        else:
            self.row_selected.emit(row_index)

    def _set_hovered_row_index(self, row_index: int | None) -> None:
        if row_index != self._hovered_row_index:
            self._hovered_row_index = row_index
            self.viewport().update()

    def _create_context_menu(self, event_source: EventSource, index: int) -> QMenu:
        menu = create_context_menu(self)
        menu.addAction("Fork from here", lambda: self.fork_requested.emit(index))
        menu.addSeparator()
        row, can_undo = event_source.rows[index], isinstance(event_source, Run)
        if isinstance(row, Call):
            undo_call_action = menu.addAction("Undo this call…", lambda: self.undo_requested.emit(index))
            undo_call_action.setEnabled(can_undo and bool(row.finished and row.finished.changes))
        undo_after_action = menu.addAction(
            "Undo everything after this step…", lambda: self.undo_after_requested.emit(index)
        )
        undo_after_action.setEnabled(can_undo)
        return menu

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, content_rect = self.get_frame(), self._get_content_rect()
        with QPainter(self.viewport()) as painter:
            timeline_painter = TimelinePainter(painter, content_rect.width(), frame.axis)
            if self.hasFocus() and self.selected_row_index is None:
                focus_rect = self.viewport().rect().adjusted(0, theme.scale_px(2), 0, -theme.scale_px(2))
                timeline_painter.paint_highlight(focus_rect, QColor(Qt.GlobalColor.transparent), focused=True)
            if not frame.lines:
                return
            if event.rect().top() < content_rect.top():
                timeline_painter.paint_axis_labels()
            painter.setClipRect(content_rect)
            last_line = next(reversed(frame.lines.values()))
            timeline_painter.paint_grid(content_rect.top(), last_line.rect.bottom())
            for row_index, positioned_line in frame.lines.items():
                if row_index == self.selected_row_index:
                    timeline_painter.paint_highlight(
                        positioned_line.rect, theme.colors.selected, focused=self.hasFocus()
                    )
                elif row_index == self._hovered_row_index:
                    timeline_painter.paint_highlight(positioned_line.rect, theme.colors.hover)
            # Include the next line, because its idle separator's label extends above it.
            dirty_rect = event.rect().adjusted(0, 0, 0, theme.scale_px(LINE_HEIGHT_PX))
            for positioned_line in frame.lines.values():
                if positioned_line.rect.intersects(dirty_rect):
                    timeline_painter.paint_line(positioned_line)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._hovered_row_index = None
        self._invalidate_frame()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._set_hovered_row_index(None)
        elif event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            description = self._describe_row(self._find_row_index_at_point(event.pos()))
            QToolTip.showText(event.globalPos(), format_plain_tooltip(description), self)
            return True
        return super().viewportEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._set_hovered_row_index(self._find_row_index_at_point(event.position().toPoint()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._select_row_and_notify(self._find_row_index_at_point(event.position().toPoint()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, last_position = Qt.Key(event.key()), len(self._order) - 1
        page_size = max(self._get_content_rect().height() // theme.scale_px(LINE_HEIGHT_PX), 1)
        offsets_by_key = {
            Qt.Key.Key_Up: -1,
            Qt.Key.Key_Down: 1,
            Qt.Key.Key_PageUp: -page_size,
            Qt.Key.Key_PageDown: page_size,
        }
        positions_by_key = {Qt.Key.Key_Home: 0, Qt.Key.Key_End: last_position}
        position = self._order.find_position(self.selected_row_index)
        if key == Qt.Key.Key_Escape and position is not None:
            self._select_row_and_notify(None)
        elif key in positions_by_key and self._order:
            self._select_row_and_notify(self._order.get_row_index(positions_by_key[key]))
        elif key in offsets_by_key and position is not None:
            target_position = min(max(position + offsets_by_key[key], 0), last_position)
            self._select_row_and_notify(self._order.get_row_index(target_position))
        elif key in offsets_by_key and (visible_row_indexes := list(self.get_frame().lines)):
            self._select_row_and_notify(visible_row_indexes[0 if offsets_by_key[key] > 0 else -1])
        else:
            event.ignore()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        is_from_keyboard = event.reason() == QContextMenuEvent.Reason.Keyboard
        row_index = (
            self.selected_row_index if is_from_keyboard else self._find_row_index_at_point(event.pos())
        )
        if self._event_source is None or row_index is None or row_index >= len(self._event_source.rows):
            return
        self.select_row(row_index)
        point = self.get_frame().lines[row_index].rect.center() if is_from_keyboard else event.pos()
        self._create_context_menu(self._event_source, row_index).popup(self.viewport().mapToGlobal(point))
