"""Tracks the scroll position and positions the visible items.

The scroll position is an anchor item plus a pixel offset, not a distance from the top. Items above the
viewport therefore need no layout, and changes outside the viewport do not move the visible text.
"""

from itertools import islice
from typing import NamedTuple

from workbench.ui.chat.items import ChatItem
from workbench.ui.chat.layout.box import LayoutBox
from workbench.ui.chat.layout.engine import LayoutEngine
from workbench.ui.chat.transcript import ItemIndex, Transcript
from workbench.ui.theme import theme

VERTICAL_MARGIN_PX = 10  # above the first item and below the last


class PositionedItem(NamedTuple):
    """An item with its box and its y coordinate in the viewport."""

    item_index: ItemIndex
    item: ChatItem
    box: LayoutBox
    top: int

    @property
    def bottom(self) -> int:
        return self.top + self.box.height

    def get_height_fraction(self, y: float) -> float:
        """Return the fraction of the item's height that is above `y`, clamped between 0 and 1."""
        return min(max((y - self.top) / max(self.box.height, 1), 0), 1)


class ChatScroller:
    """The scroll state of one transcript. Changes take effect in the next `position_visible_items`."""

    def __init__(self, transcript: Transcript, layout_engine: LayoutEngine) -> None:
        self.is_following_end = True
        self._transcript = transcript
        self._layout_engine = layout_engine
        self._anchor = ItemIndex(0)
        self._offset = 0  # pixels from the anchor item's top down to the viewport's top

    def scroll_to_item(self, item_index: ItemIndex, height_fraction: float = 0.0, offset: int = 0) -> None:
        """Scroll to `offset` pixels below the point at `height_fraction` of the item at `item_index`."""
        self._anchor, self._offset, self.is_following_end = item_index, offset, False
        for _, item in islice(self._transcript.iter_items_from(item_index), 1):
            self._offset += round(height_fraction * self._layout_engine.get_box(item).height)

    def scroll_by_pixels(self, pixels: int) -> None:
        """Scroll down by `pixels`. A negative value scrolls up and stops following the end."""
        self._offset += pixels
        self.is_following_end &= pixels >= 0

    def position_visible_items(self, viewport_height: int) -> list[PositionedItem]:
        """Return the items that fit in `viewport_height` pixels, and make the first one the scroll anchor.

        Sets `is_following_end` when the end of the transcript becomes visible.
        """
        if not self.is_following_end:
            visible_items, self.is_following_end = self._position_items_from_anchor(viewport_height)
        if self.is_following_end:
            visible_items = self._position_items_from_end(viewport_height)
        if visible_items:
            self._anchor, self._offset = visible_items[0].item_index, -visible_items[0].top
        return visible_items

    def _position_items_from_anchor(self, viewport_height: int) -> tuple[list[PositionedItem], bool]:
        """Return the visible items and whether the end of the transcript is visible."""
        start_index, y = self._anchor, -self._offset
        preceding_items = self._transcript.iter_items_before(start_index)
        while y > 0 and (indexed_item := next(preceding_items, None)):
            start_index, y = indexed_item[0], y - self._layout_engine.get_box(indexed_item[1]).height
        y = min(y, theme.scale_px(VERTICAL_MARGIN_PX))
        visible_items: list[PositionedItem] = []
        for item_index, item in self._transcript.iter_items_from(start_index):
            if y >= viewport_height:
                return visible_items, False
            box = self._layout_engine.get_box(item)
            if y + box.height > 0:
                visible_items.append(PositionedItem(item_index, item, box, y))
            y += box.height
        is_end_visible = y + theme.scale_px(VERTICAL_MARGIN_PX) <= viewport_height
        return visible_items, is_end_visible and not self._transcript.is_parsing

    def _position_items_from_end(self, viewport_height: int) -> list[PositionedItem]:
        visible_items: list[PositionedItem] = []
        y = viewport_height - theme.scale_px(VERTICAL_MARGIN_PX)
        for item_index, item in self._transcript.iter_items_before(ItemIndex(len(self._transcript.rows))):
            if y <= 0:
                break
            box = self._layout_engine.get_box(item)
            y -= box.height
            visible_items.append(PositionedItem(item_index, item, box, y))
        visible_items.reverse()
        unused_height = y - theme.scale_px(VERTICAL_MARGIN_PX)
        if unused_height > 0:
            return [
                positioned_item._replace(top=positioned_item.top - unused_height)
                for positioned_item in visible_items
            ]
        return visible_items
