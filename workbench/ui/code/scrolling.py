"""A scroll area for rows whose heights are known only after they are laid out."""

from collections.abc import Iterator

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea

from workbench.ui.code.cells import get_line_height
from workbench.ui.widgets.qt_utils import get_scroll_bar_delta_px, get_wheel_delta_px

_SCROLL_BAR_RANGE = 1 << 28
# The page step as a multiple of `_SCROLL_BAR_RANGE`. Their sum must fit in a signed 32-bit integer.
_MAX_PAGE_STEP_RATIO = 6


class RowScrollArea(QAbstractScrollArea):
    """Scrolls by a fractional row index, so the cost of scrolling is independent of the row count."""

    def __init__(self) -> None:
        super().__init__()
        self._scroll_position = 0.0
        self._max_scroll_position = 0.0
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().actionTriggered.connect(self._handle_scroll_bar_action)

    def get_row_count(self) -> int:
        """Return the number of rows."""
        raise NotImplementedError

    def get_row_height(self, row_index: int) -> int:
        """Return the height in pixels of the row at `row_index`."""
        raise NotImplementedError

    @property
    def scroll_position(self) -> float:
        """The fractional row index at the top of the viewport."""
        return self._scroll_position

    @property
    def is_at_end(self) -> bool:
        return self._scroll_position >= self._max_scroll_position

    def iter_visible_rows(self) -> Iterator[tuple[int, int]]:
        """Yield `(row_index, top)` for each visible row, where `top` is in viewport coordinates."""
        row_index = int(self._scroll_position)
        row_fraction = self._scroll_position - row_index
        y = -round(row_fraction * self.get_row_height(row_index)) if row_index < self.get_row_count() else 0
        while row_index < self.get_row_count() and y < self.viewport().height():
            yield row_index, y
            y += self.get_row_height(row_index)
            row_index += 1

    def find_nearest_row(self, y: float) -> tuple[int, int] | None:
        """Return `(row_index, top)` for the visible row nearest to `y`, or None if no row is visible."""
        indexes_and_tops = list(self.iter_visible_rows())
        return next(
            ((row_index, top) for row_index, top in reversed(indexes_and_tops) if top <= y),
            indexes_and_tops[0] if indexes_and_tops else None,
        )

    def get_content_height(self, max_height: int) -> int:
        """Return the total height of the rows in pixels, capped at `max_height`."""
        height = 0
        for row_index in range(self.get_row_count()):
            height += self.get_row_height(row_index)
            if height >= max_height:
                return max_height
        return height

    def scroll_to_position(self, position: float) -> None:
        """Scroll to the fractional row index `position`, clamped to the scroll range."""
        self._scroll_position = min(max(position, 0), self._max_scroll_position)
        scroll_bar = self.verticalScrollBar()
        fraction = self._scroll_position / self._max_scroll_position if self._max_scroll_position else 0
        with QSignalBlocker(scroll_bar):
            scroll_bar.setValue(round(fraction * _SCROLL_BAR_RANGE))
        self.viewport().update()

    def scroll_by_pixels(self, pixels: float) -> None:
        """Scroll down by `pixels`, or up if it is negative."""
        self.scroll_to_position(self._compute_scroll_position(self._scroll_position, pixels))

    def ensure_row_visible(self, row_index: int) -> None:
        """Scroll the minimum distance that makes the row at `row_index` visible."""
        min_position = self._compute_scroll_position(row_index + 1, -self.viewport().height())
        self.scroll_to_position(min(max(self._scroll_position, min_position), row_index))

    def update_scroll_range(self) -> None:
        """Recompute the scroll range. Call this after rows are added, removed or resized."""
        viewport_height = self.viewport().height()
        self._max_scroll_position = self._compute_scroll_position(self.get_row_count(), -viewport_height)
        scroll_bar = self.verticalScrollBar()
        scroll_bar.setRange(0, _SCROLL_BAR_RANGE if self._max_scroll_position else 0)
        if self._max_scroll_position:
            page_step_ratio = (self.get_row_count() - self._max_scroll_position) / self._max_scroll_position
            scroll_bar.setPageStep(round(min(page_step_ratio, _MAX_PAGE_STEP_RATIO) * _SCROLL_BAR_RANGE))
        self.scroll_to_position(self._scroll_position)

    def _compute_scroll_position(self, position: float, pixels: float) -> float:
        """Return the fractional row index that is `pixels` below `position`."""
        if not self.get_row_count():
            return 0
        row_index = min(int(position), self.get_row_count() - 1)
        offset = (position - row_index) * self.get_row_height(row_index) + pixels
        while offset < 0 and row_index > 0:
            row_index -= 1
            offset += self.get_row_height(row_index)
        while offset >= self.get_row_height(row_index) and row_index < self.get_row_count() - 1:
            offset -= self.get_row_height(row_index)
            row_index += 1
        return max(row_index + offset / self.get_row_height(row_index), 0)

    def _handle_scroll_bar_action(self, action: int) -> None:
        page_height = max(self.viewport().height() - get_line_height(), get_line_height())
        if pixels := get_scroll_bar_delta_px(action, get_line_height(), page_height):
            self.scroll_by_pixels(pixels)

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        fraction = self.verticalScrollBar().value() / _SCROLL_BAR_RANGE
        self._scroll_position = fraction * self._max_scroll_position
        self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.update_scroll_range()

    def wheelEvent(self, event: QWheelEvent) -> None:
        previous_position = self._scroll_position
        self.scroll_by_pixels(get_wheel_delta_px(event, get_line_height()))
        event.setAccepted(self._scroll_position != previous_position)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self.scroll_to_position(0 if event.key() == Qt.Key.Key_Home else self._max_scroll_position)
        else:
            super().keyPressEvent(event)
