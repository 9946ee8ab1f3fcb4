"""Mouse and keyboard handling for the chat: selection, copying, collapsing, links and navigation."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import QElapsedTimer, QEvent, QPoint, QPointF, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleAnnouncementEvent,
    QClipboard,
    QCursor,
    QDesktopServices,
    QFocusEvent,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
)
from PySide6.QtWidgets import QApplication, QToolTip

from workbench.ui.chat.canvas import ChatCanvas
from workbench.ui.chat.items import LINE_HEIGHT_PX, ChatItem, StatusLine
from workbench.ui.chat.layout.box import HitRegion
from workbench.ui.chat.scroller import PositionedItem
from workbench.ui.chat.selection import (
    FULL_SELECTION,
    SelectionUnit,
    TextPosition,
    TextSelection,
    expand_position_to_unit,
    iter_code_block_text,
    iter_selected_text,
)
from workbench.ui.chat.transcript import ItemIndex
from workbench.ui.jobs import IncrementalJob
from workbench.ui.theme import theme
from workbench.ui.widgets import format_plain_tooltip

_AUTOSCROLL_INTERVAL_MS = 30
_CLICK_TOLERANCE_PX = 4  # a smaller movement between press and release is a click, not a drag
_MAX_ANNOUNCED_ITEMS = 50


class ChatWidget(ChatCanvas):
    """The interactive chat canvas. Points are in viewport coordinates."""

    row_selected = Signal(int)
    pointer_moved = Signal(QPointF)
    row_expansion_toggled = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._copy_job = IncrementalJob(self)
        self._selection_anchor: TextSelection | None = None  # the range selected by the last press
        self._selection_unit: SelectionUnit = "character"
        self._press_position = self._pointer_position = QPointF()
        self._double_click_timer = QElapsedTimer()
        self._autoscroll_timer = QTimer(self, interval=_AUTOSCROLL_INTERVAL_MS)
        self._autoscroll_timer.timeout.connect(self._scroll_to_pointer)
        self.viewport().setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Conversation")

    def find_item(self, y: float) -> PositionedItem | None:
        """Return the visible item at `y`, or None."""
        return next((item for item in self.visible_items if item.top <= y < item.bottom), None)

    def find_hit_region(self, point: QPointF) -> HitRegion | None:
        """Return the link or hit region at `point`, or None."""
        positioned_item = self.find_item(point.y())
        return (
            positioned_item.box.find_hit_region(self._map_to_item(positioned_item, point))
            if positioned_item
            else None
        )

    def select_row(self, row_index: int | None) -> None:
        """Select and reveal the displayed row that represents `row_index`, without emitting a signal.

        A `row_index` of None clears the row selection.
        """
        self.highlights.selected_row_index = (
            None if row_index is None else self.transcript.find_displayed_row(row_index)
        )
        if self.highlights.selected_row_index is not None:
            self.reveal_position(TextPosition(ItemIndex(self.highlights.selected_row_index), 0))
        self.viewport().update()

    def set_selection(self, selection: TextSelection | None) -> None:
        """Set the text selection to `selection`. None or an empty range clears it."""
        self.highlights.selection = selection if selection and selection.start != selection.end else None
        self.viewport().update()

    def copy_selection(self, mode: QClipboard.Mode = QClipboard.Mode.Clipboard) -> None:
        """Copy the selected text, if any, to the clipboard `mode`. Long text is copied asynchronously."""
        if self.highlights.selection:
            self._copy_to_clipboard(iter_selected_text(self.transcript, self.highlights.selection), mode)

    def toggle_row_expansion(self, row_index: int) -> None:
        """Expand or collapse the row at `row_index` if it has collapsible text."""
        items = self.transcript.get_items(row_index)
        if any(isinstance(item, StatusLine) and item.is_collapsible for item in items):
            self.transcript.set_row_expanded(row_index, not self.transcript.get_entry(row_index).is_expanded)
            self.scroller.is_following_end = False  # keeps the header under the pointer
            self.refresh_view()
            self.row_expansion_toggled.emit(row_index)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        point = event.position()
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier and self._selection_anchor:
            self._extend_selection(point)
        elif self._is_triple_click(point):
            self._start_selection(point, "line")
        else:
            self._start_selection(point, "character")

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._double_click_timer.start()
            self._start_selection(event.position(), "word")

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer_position = point = event.position()
        if not event.buttons() & Qt.MouseButton.LeftButton:
            self.viewport().setCursor(self._get_cursor_shape(point))
            self.pointer_moved.emit(point)
        elif self.highlights.selection or not self._is_near_press_position(point):
            self._extend_selection(point)
            if self._get_overscroll_distance() and not self._autoscroll_timer.isActive():
                self._autoscroll_timer.start()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._autoscroll_timer.stop()
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if not self.highlights.selection and self._is_near_press_position(event.position()):
            self._handle_click(event.position())
        elif QApplication.clipboard().supportsSelection():
            self.copy_selection(QClipboard.Mode.Selection)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_selection()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.set_selection(FULL_SELECTION)
        elif action := self._get_key_actions().get(event.key()):
            action()
        else:
            event.ignore()

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self._move_row_selection(0)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.highlights.row_has_focus = False
        self.viewport().update()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            region = self.find_hit_region(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), format_plain_tooltip(region.tooltip if region else ""), self)
            return True
        return super().viewportEvent(event)

    def _get_key_actions(self) -> dict[int, Callable[[], None]]:
        return {
            Qt.Key.Key_Up: lambda: self._move_row_selection(-1),
            Qt.Key.Key_Down: lambda: self._move_row_selection(1),
            Qt.Key.Key_PageUp: lambda: self.scroll_by_pixels(-self.get_page_height()),
            Qt.Key.Key_PageDown: lambda: self.scroll_by_pixels(self.get_page_height()),
            Qt.Key.Key_Home: self.scroll_to_start,
            Qt.Key.Key_End: self.scroll_to_end,
            Qt.Key.Key_Return: self._toggle_selected_row,
            Qt.Key.Key_Enter: self._toggle_selected_row,
        }

    def _toggle_selected_row(self) -> None:
        if self.highlights.selected_row_index is not None:
            self.toggle_row_expansion(self.highlights.selected_row_index)

    def _move_row_selection(self, direction: int) -> None:
        """Select the previous (`direction` -1) or next (1) row, or scroll towards it if it is not visible.

        A `direction` of 0 only ensures that a visible row is selected.
        """
        self.refresh_view()
        if not self.visible_items:
            return
        self.highlights.row_has_focus = True
        visible_row_indexes = [positioned_item.item_index.row for positioned_item in self.visible_items]
        if direction < 0:
            visible_row_indexes.reverse()
        if self.highlights.selected_row_index not in visible_row_indexes:
            self._select_and_announce_row(visible_row_indexes[0 if direction else -1])
        elif direction and self.highlights.selected_row_index == visible_row_indexes[-1]:
            self.scroll_by_pixels(direction * theme.scale_px(3 * LINE_HEIGHT_PX))
        elif direction:
            self._select_and_announce_row(
                next(
                    row_index
                    for row_index in visible_row_indexes
                    if (row_index - self.highlights.selected_row_index) * direction > 0
                )
            )
        self.viewport().update()

    def _select_and_announce_row(self, row_index: int) -> None:
        self.highlights.selected_row_index = row_index
        self.viewport().update()
        self.row_selected.emit(row_index)
        if QAccessible.isActive():
            items = self.transcript.get_items(row_index)[:_MAX_ANNOUNCED_ITEMS]
            announcement = "\n".join(map(_get_accessible_text, items)).strip()
            QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, announcement))

    def _handle_click(self, point: QPointF) -> None:
        if (positioned_item := self.find_item(point.y())) is None:
            return
        match self.find_hit_region(point):
            case HitRegion(action="open_url", tooltip=url):
                QDesktopServices.openUrl(QUrl(url))
            case HitRegion(action="toggle_expansion"):
                self.toggle_row_expansion(positioned_item.item_index.row)
            case HitRegion(action="copy_code"):
                parts = iter_code_block_text(self.transcript, positioned_item.item_index)
                self._copy_to_clipboard(parts, QClipboard.Mode.Clipboard)
                QToolTip.showText(QCursor.pos(), "Copied", self)
            case _:
                self.highlights.row_has_focus = False
                self._select_and_announce_row(positioned_item.item_index.row)

    def _copy_to_clipboard(self, parts: Iterator[str], mode: QClipboard.Mode) -> None:
        def collect_parts() -> Iterator[None]:
            collected_parts = []
            for part in parts:
                collected_parts.append(part)
                yield
            QApplication.clipboard().setText("".join(collected_parts), mode)

        self._copy_job.start(collect_parts())

    def _start_selection(self, point: QPointF, unit: SelectionUnit) -> None:
        region = self.find_hit_region(point)
        is_over_button = region and region.action in ("toggle_expansion", "copy_code")
        self._selection_unit = "character" if is_over_button else unit
        self._press_position, self._selection_anchor = point, self._get_unit_selection(point)
        self.set_selection(self._selection_anchor)

    def _extend_selection(self, point: QPointF) -> None:
        if self._selection_anchor and (pointer_selection := self._get_unit_selection(point)):
            self.set_selection(self._selection_anchor.merge_selection(pointer_selection))

    def _get_unit_selection(self, point: QPointF) -> TextSelection | None:
        """Return the caret position, word or line at `point`, according to the current selection unit."""
        if not self.visible_items:
            return None
        items = self.visible_items
        positioned_item = next((item for item in items if point.y() < item.bottom), items[-1])
        offset = positioned_item.box.get_text_offset(self._map_to_item(positioned_item, point))
        position = TextPosition(positioned_item.item_index, offset)
        return expand_position_to_unit(position, positioned_item.item.text, self._selection_unit)

    def _scroll_to_pointer(self) -> None:
        if overscroll_distance := self._get_overscroll_distance():
            self.scroll_by_pixels(overscroll_distance)
            self._extend_selection(self._pointer_position - QPoint(0, overscroll_distance))
        else:
            self._autoscroll_timer.stop()

    def _get_overscroll_distance(self) -> int:
        """Return the pointer's distance in pixels below the viewport, negative above it, or 0 inside it."""
        y = round(self._pointer_position.y())
        return y - min(max(y, 0), self.viewport().height())

    def _get_cursor_shape(self, point: QPointF) -> Qt.CursorShape:
        if (region := self.find_hit_region(point)) and region.action:
            return Qt.CursorShape.PointingHandCursor
        positioned_item = self.find_item(point.y())
        is_over_text = (
            positioned_item
            and positioned_item.box.labels
            and not isinstance(positioned_item.item, StatusLine)
        )
        return Qt.CursorShape.IBeamCursor if is_over_text else Qt.CursorShape.ArrowCursor

    def _is_triple_click(self, point: QPointF) -> bool:
        timer = self._double_click_timer
        return (
            timer.isValid()
            and timer.elapsed() < QApplication.doubleClickInterval()
            and self._is_near_press_position(point)
        )

    def _is_near_press_position(self, point: QPointF) -> bool:
        return (point - self._press_position).manhattanLength() < _CLICK_TOLERANCE_PX

    def _map_to_item(self, positioned_item: PositionedItem, point: QPointF) -> QPointF:
        return point - QPoint(self.column_rect.left(), positioned_item.top)


def _get_accessible_text(item: ChatItem) -> str:
    return f"{item.text}, {item.status}" if isinstance(item, StatusLine) else item.text
