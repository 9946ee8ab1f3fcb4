"""Scrolls and paints the visible chat items, limiting the frame rate and repainting only what changed."""

import time
from collections.abc import Sequence

from PySide6.QtCore import QRect, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QShowEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from workbench.runs.event_source import EventSource
from workbench.runs.run import Run
from workbench.ui.chat.items import LINE_HEIGHT_PX
from workbench.ui.chat.layout.box import RectShape
from workbench.ui.chat.layout.engine import LayoutEngine
from workbench.ui.chat.layout.thumbnails import ThumbnailCache, thumbnail_worker
from workbench.ui.chat.markdown.parser import preload_parser
from workbench.ui.chat.scroller import ChatScroller, PositionedItem
from workbench.ui.chat.selection import HighlightState, TextPosition
from workbench.ui.chat.transcript import ItemIndex, Transcript
from workbench.ui.code.highlight import highlight_worker
from workbench.ui.subscription import EventSubscription
from workbench.ui.theme import theme
from workbench.ui.widgets.qt_utils import get_scroll_bar_delta_px, get_wheel_delta_px

FRAME_INTERVAL_MS = 16
STREAMING_FRAME_INTERVAL_MS = 50
CLOCK_INTERVAL_MS = 1000  # refreshes elapsed times while a run is busy
MIN_COLUMN_WIDTH_PX = 80
MAX_COLUMN_WIDTH_PX = 820
_SCROLL_BAR_STEPS_PER_LINE = 16
_SCROLL_BAR_THROTTLE_SECONDS = 0.5


class ChatCanvas(QAbstractScrollArea):
    """A virtualised scroll area that displays the transcript of one event source."""

    layout_updated = Signal()
    rows_changed = Signal(set)  # the indices of the rows that changed since the last frame

    def __init__(self) -> None:
        super().__init__()
        self.transcript = Transcript(None)
        self.visible_items: list[PositionedItem] = []
        self.highlights = HighlightState()
        self.column_rect = QRect()  # the text column, in viewport coordinates
        self._layout_engine = LayoutEngine()
        self.scroller = ChatScroller(self.transcript, self._layout_engine)
        self._subscription = EventSubscription(self, self._handle_source_change)
        # None if nothing changed since the last frame; empty if rows were only removed.
        self._changed_row_indexes: set[int] | None = None
        self._last_frame_time = self._scroll_bar_update_time = 0.0
        self._frame_timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._frame_timer.timeout.connect(self.refresh_view)
        self._clock_timer = QTimer(self, singleShot=True, interval=CLOCK_INTERVAL_MS)
        self._clock_timer.timeout.connect(self.refresh_view)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # Showing or hiding the bar would resize and repaint the viewport, so it is disabled when unused.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setEnabled(False)
        self.verticalScrollBar().sliderReleased.connect(self.refresh_view)
        self.verticalScrollBar().actionTriggered.connect(self._handle_scroll_bar_action)
        theme.style_changed.connect(self._update_layout)
        highlight_worker.job_finished.connect(self._handle_job_finished)
        thumbnail_worker.job_finished.connect(self._handle_job_finished)

    def set_event_source(self, source: EventSource | None) -> None:
        """Display `source` scrolled to its end, or nothing if it is None. Clears all highlights."""
        self._subscription.set_event_source(source)
        self.transcript = self.transcript.create_successor(source)
        self.scroller = ChatScroller(self.transcript, self._layout_engine)
        self._layout_engine.thumbnails = ThumbnailCache(source.blobs) if source else None
        self.visible_items, self.highlights, self._changed_row_indexes = [], HighlightState(), None
        self.refresh_view()
        self.viewport().update()

    def refresh_view(self) -> None:
        """Apply pending source changes and update `visible_items` without waiting for the frame timer."""
        self._frame_timer.stop()
        self._last_frame_time = time.monotonic()
        self.transcript.invalidate_entries()
        if self._changed_row_indexes is not None:
            changed_row_indexes, self._changed_row_indexes = self._changed_row_indexes, None
            self.rows_changed.emit(changed_row_indexes)
        if not self.isVisible():
            return
        previous_items = self.visible_items
        self.visible_items = self.scroller.position_visible_items(self.viewport().height())
        self._repaint_changed_items(previous_items)
        self._update_scroll_bar()
        self.layout_updated.emit()
        source = self.transcript.source
        if self.transcript.is_parsing:
            self._frame_timer.start(FRAME_INTERVAL_MS // 2)
        elif isinstance(source, Run) and source.metrics.is_busy:
            self._clock_timer.start()

    def scroll_by_pixels(self, pixels: int) -> None:
        """Scroll down by `pixels`, or up if it is negative."""
        self.scroller.scroll_by_pixels(pixels)
        self.refresh_view()

    def scroll_to_start(self) -> None:
        """Scroll to the first item."""
        self.scroller.scroll_to_item(ItemIndex(0), offset=-self.height())
        self.refresh_view()

    def scroll_to_end(self) -> None:
        """Scroll to the last item and follow new output."""
        self.scroller.is_following_end = True
        self.refresh_view()

    def reveal_position(self, position: TextPosition) -> None:
        """Scroll to the line that contains `position`, unless it is already visible."""
        self.refresh_view()
        item_index, viewport_height = position.item_index, self.viewport().height()
        for item in self.transcript.get_items(item_index.row)[item_index.item : item_index.item + 1]:
            line_top = round(self._layout_engine.get_box(item).get_line_top(position.offset))
            item_tops = (
                visible_item.top
                for visible_item in self.visible_items
                if visible_item.item_index == item_index
            )
            if not any(
                0 <= top + line_top <= viewport_height - theme.scale_px(2 * LINE_HEIGHT_PX)
                for top in item_tops
            ):
                self.scroller.scroll_to_item(item_index, offset=line_top - viewport_height // 3)
                self.refresh_view()
        self.viewport().update()

    def get_page_height(self) -> int:
        """Return the distance in pixels that Page Up and Page Down scroll."""
        overlap = theme.scale_px(2 * LINE_HEIGHT_PX)
        return max(self.viewport().height() - overlap, theme.scale_px(LINE_HEIGHT_PX))

    def paintEvent(self, event: QPaintEvent) -> None:
        dirty_rect = event.rect()
        with QPainter(self.viewport()) as painter:
            painter.fillRect(dirty_rect, theme.colors.window)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_selected_row(painter)
            for positioned_item in self.visible_items:
                if positioned_item.bottom > dirty_rect.top() and positioned_item.top <= dirty_rect.bottom():
                    painter.resetTransform()
                    painter.setClipRect(self._get_item_rect(positioned_item))
                    painter.translate(self.column_rect.left(), positioned_item.top)
                    highlights = self.highlights.get_item_highlights(
                        positioned_item.item_index, positioned_item.item
                    )
                    top, bottom = (
                        dirty_rect.top() - positioned_item.top,
                        dirty_rect.bottom() + 1 - positioned_item.top,
                    )
                    positioned_item.box.paint_contents(painter, top, bottom, highlights)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_layout()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        """Do nothing: `scroller` moves the view, and Qt's default would repaint the entire viewport."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            event.ignore()
            return
        self.scroll_by_pixels(get_wheel_delta_px(event, theme.scale_px(LINE_HEIGHT_PX)))

    def _handle_source_change(self, changed_row_indexes: Sequence[int]) -> None:
        preload_parser()
        self.transcript.invalidate_entries()
        self._changed_row_indexes = (self._changed_row_indexes or set()).union(changed_row_indexes)
        self._request_frame()

    def _handle_job_finished(self) -> None:
        if self._layout_engine.evict_provisional_boxes():
            self._request_frame()

    def _request_frame(self) -> None:
        if not self._frame_timer.isActive():
            source = self.transcript.source
            is_streaming = source and source.streaming_blocks
            interval_ms = STREAMING_FRAME_INTERVAL_MS if is_streaming else FRAME_INTERVAL_MS
            delay_ms = max(round(interval_ms - (time.monotonic() - self._last_frame_time) * 1000), 0)
            self._frame_timer.start(delay_ms)
            if not delay_ms:
                # Refresh before the other panes are painted, so that one paint pass covers all of them.
                QTimer.singleShot(0, self, self.refresh_view)

    def _update_layout(self) -> None:
        column_width = min(self.width() - 2 * theme.scale_px(32), theme.scale_px(MAX_COLUMN_WIDTH_PX))
        column_width = max(column_width, MIN_COLUMN_WIDTH_PX)
        self.column_rect = QRect(
            (self.width() - column_width) // 2, 0, column_width, self.viewport().height()
        )
        is_layout_changed = self._layout_engine.update_width(column_width)
        if is_layout_changed and self.visible_items and not self.scroller.is_following_end:
            first_item = self.visible_items[0]
            self.scroller.scroll_to_item(first_item.item_index, first_item.get_height_fraction(0))
        self.viewport().update()
        self.refresh_view()

    def _repaint_changed_items(self, previous_items: list[PositionedItem]) -> None:
        """Repaint the items that differ from `previous_items`, and blit the items that only moved."""
        viewport = self.viewport()
        previous_tops = {
            (positioned_item.item_index, positioned_item.box): positioned_item.top
            for positioned_item in previous_items
        }
        retained_item = next(
            (item for item in self.visible_items if (item.item_index, item.box) in previous_tops), None
        )
        shift_px = (
            retained_item.top - previous_tops[retained_item.item_index, retained_item.box]
            if retained_item
            else 0
        )
        if shift_px:
            viewport.scroll(0, shift_px, viewport.rect())
            # Scrolling also moved the overlays' pixels, so repaint both their source and destination.
            overlay_region = viewport.childrenRegion()
            viewport.update(overlay_region.united(overlay_region.translated(0, shift_px)))
        shifted_items = {
            positioned_item._replace(top=positioned_item.top + shift_px) for positioned_item in previous_items
        }
        for positioned_item in shifted_items.symmetric_difference(self.visible_items):
            viewport.update(self._get_item_rect(positioned_item))
        if self.visible_items != previous_items and self._get_selected_row_items():
            # The selected row's frame spans several items, so per-item updates are not sufficient.
            viewport.update()

    def _get_item_rect(self, positioned_item: PositionedItem) -> QRect:
        return QRect(0, positioned_item.top, self.viewport().width(), positioned_item.box.height)

    def _get_selected_row_items(self) -> list[PositionedItem]:
        selected_row_index = self.highlights.selected_row_index
        return [
            positioned_item
            for positioned_item in self.visible_items
            if positioned_item.item_index.row == selected_row_index
        ]

    def _paint_selected_row(self, painter: QPainter) -> None:
        if items := self._get_selected_row_items():
            padding = theme.scale_px(10)
            frame_rect = QRectF(
                self.column_rect.left() - padding,
                items[0].top,
                self.column_rect.width() + 2 * padding,
                items[-1].bottom - items[0].top,
            )
            border_color = theme.colors.accent if self.highlights.row_has_focus else theme.colors.border
            RectShape(frame_rect, theme.colors.hover, theme.scale_px(6), border_color).paint_shape(painter)

    def _update_scroll_bar(self) -> None:
        scroll_bar = self.verticalScrollBar()
        if scroll_bar.isSliderDown() or self._should_throttle_scroll_bar():
            return
        self._scroll_bar_update_time = self._last_frame_time
        total_line_count, top_line_offset, bottom_line_offset = (
            self.transcript.estimate_total_lines(),
            0.0,
            0.0,
        )
        if self.visible_items:
            first_item, last_item = self.visible_items[0], self.visible_items[-1]
            top_line_offset = self.transcript.get_line_offset(
                first_item.item_index, first_item.get_height_fraction(0)
            )
            bottom_fraction = last_item.get_height_fraction(self.viewport().height())
            bottom_line_offset = self.transcript.get_line_offset(last_item.item_index, bottom_fraction)
        steps_above = round(top_line_offset * _SCROLL_BAR_STEPS_PER_LINE)
        remaining_steps = round((total_line_count - bottom_line_offset) * _SCROLL_BAR_STEPS_PER_LINE)
        steps_below = 0 if self.scroller.is_following_end else max(remaining_steps, 1)
        scroll_bar.setEnabled(steps_above + steps_below > 0)
        scroll_bar.setRange(0, steps_above + steps_below)
        scroll_bar.setPageStep(round((bottom_line_offset - top_line_offset) * _SCROLL_BAR_STEPS_PER_LINE))
        scroll_bar.setValue(steps_above)

    def _should_throttle_scroll_bar(self) -> bool:
        """Return whether to skip a scroll bar update.

        While the view follows a streaming response, the handle shrinks slowly, so updates are limited to one
        per `_SCROLL_BAR_THROTTLE_SECONDS`.
        """
        scroll_bar, source = self.verticalScrollBar(), self.transcript.source
        is_streaming = isinstance(source, Run) and bool(source.streaming_blocks)
        is_at_end = self.scroller.is_following_end and scroll_bar.value() == scroll_bar.maximum() > 0
        elapsed_seconds = self._last_frame_time - self._scroll_bar_update_time
        return is_at_end and is_streaming and elapsed_seconds < _SCROLL_BAR_THROTTLE_SECONDS

    def _handle_scroll_bar_action(self, action: int) -> None:
        scroll_bar = self.verticalScrollBar()
        if pixels := get_scroll_bar_delta_px(action, theme.scale_px(LINE_HEIGHT_PX), self.get_page_height()):
            self.scroll_by_pixels(pixels)
        elif scroll_bar.sliderPosition() >= scroll_bar.maximum():
            self.scroll_to_end()
        elif scroll_bar.sliderPosition() == 0:
            self.scroll_to_start()
        else:
            line_offset = scroll_bar.sliderPosition() / _SCROLL_BAR_STEPS_PER_LINE
            self.scroller.scroll_to_item(*self.transcript.find_item_at_line(line_offset))
            self.refresh_view()
