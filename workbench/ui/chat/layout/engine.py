"""Lays out chat items and caches the most recently used boxes."""

from PySide6.QtCore import QPointF, QRectF

from workbench.common import formatting
from workbench.runs.types import Attachment
from workbench.ui.chat.items import (
    AttachmentList,
    Caption,
    ChatItem,
    ColorRole,
    MarkdownBlock,
    MessageBubble,
    Notice,
    Spacer,
    StatusLine,
)
from workbench.ui.chat.layout.blocks import BlockLayout, HighlighterCache
from workbench.ui.chat.layout.box import (
    HitRegion,
    IconShape,
    ImageShape,
    LayoutBox,
    PositionedLabel,
    RectShape,
)
from workbench.ui.chat.layout.label import LabelCache
from workbench.ui.chat.layout.thumbnails import THUMBNAIL_SIZE_PX, ThumbnailCache
from workbench.ui.chat.markdown.parser import RichText
from workbench.ui.theme import theme

_MAX_CACHED_BOXES = 200
GUTTER_WIDTH_PX = 22  # reserved for the icon of a status line or notice
_MAX_STATUS_WIDTH_RATIO = 0.55  # of the column width
_MAX_BUBBLE_WIDTH_RATIO = 0.82  # of the column width
_MAX_TILE_WIDTH_PX = 230  # an attachment's thumbnail or file chip


class LayoutEngine:
    """Converts items to boxes at the current width. Set `thumbnails` before laying out attachments."""

    def __init__(self) -> None:
        self.width = 0
        self.thumbnails: ThumbnailCache | None = None
        self._cache_key: tuple[int, bool, float] | None = None
        self._boxes: dict[ChatItem, LayoutBox] = {}  # least recently used first
        self._label_cache = LabelCache()
        self._highlighter_cache = HighlighterCache()

    def update_width(self, width: int) -> bool:
        """Set `width` and return whether it, the theme or the zoom changed. A change clears the caches."""
        cache_key = (width, theme.is_dark, theme.zoom)
        if cache_key == self._cache_key:
            return False
        self.width, self._cache_key, self._label_cache = width, cache_key, LabelCache()
        self._boxes.clear()
        return True

    def evict_provisional_boxes(self) -> bool:
        """Evict the boxes that lack syntax colours or a thumbnail, and return whether there were any."""
        provisional_items = [item for item, box in self._boxes.items() if box.is_provisional]
        for item in provisional_items:
            del self._boxes[item]
        return bool(provisional_items)

    def get_box(self, item: ChatItem) -> LayoutBox:
        """Return the box for `item`, laying it out if it is not cached."""
        box = self._boxes.pop(item) if item in self._boxes else self._lay_out_item(item)
        self._boxes[item] = box
        if len(self._boxes) > _MAX_CACHED_BOXES:
            del self._boxes[next(iter(self._boxes))]
        return box

    def _lay_out_item(self, item: ChatItem) -> LayoutBox:
        match item:
            case MarkdownBlock():
                return BlockLayout(item, self.width, self._label_cache, self._highlighter_cache).box
            case StatusLine():
                return self._lay_out_status_line(item)
            case Notice():
                return self._lay_out_notice(item)
            case MessageBubble():
                return self._lay_out_bubble(item)
            case AttachmentList():
                return self._lay_out_attachments(item)
            case Caption():
                label = self._label_cache.get_elided_label(item.content, "small", "muted")
                top = theme.scale_px(3)
                positioned_label = PositionedLabel(label, self.width - label.width, top)
                return LayoutBox(top + label.height, labels=[positioned_label])
            case _:
                assert isinstance(item, Spacer)
                return LayoutBox(theme.scale_px(item.height))

    def _lay_out_status_line(self, line: StatusLine) -> LayoutBox:
        box, x, y = LayoutBox(theme.scale_px(27)), theme.scale_px(GUTTER_WIDTH_PX), theme.scale_px(4)
        box.shapes.append(IconShape(_get_icon_rect(y), line.icon, line.color_role))
        status_color_role: ColorRole = "warning" if line.color_role == "warning" else "muted"
        status_label = self._label_cache.get_elided_label(
            line.status, "small", status_color_role, self.width * _MAX_STATUS_WIDTH_RATIO
        )
        right = self.width - status_label.width - theme.scale_px(12)
        verb_label = self._label_cache.get_elided_label(line.verb, "compact", "muted", right - x)
        box.labels += [
            PositionedLabel(verb_label, x, y, 0),
            PositionedLabel(status_label, self.width - status_label.width, y),
        ]
        x += verb_label.width + theme.scale_px(8)
        if line.is_collapsible:
            subject_label = self._label_cache.get_elided_label(line.subject, "compact", "muted", right - x)
            box.labels.append(PositionedLabel(subject_label, x, y))
            toggle_rect = QRectF(0, 0, right if line.subject else x, box.height)
            box.hit_regions.append(HitRegion(toggle_rect, "toggle_expansion"))
        elif line.subject:
            subject_label = self._label_cache.get_elided_label(line.subject, "mono", "text", right - x)
            box.labels.append(PositionedLabel(subject_label, x, y, len(line.verb) + 1))
            if subject_label.rich_text.text != line.subject:
                box.hit_regions.append(
                    HitRegion(QRectF(x, 0, subject_label.width, box.height), "", line.subject)
                )
        box.toolbar_anchor = QPointF(right, box.height / 2)
        return box

    def _lay_out_notice(self, notice: Notice) -> LayoutBox:
        x, y = (theme.scale_px(GUTTER_WIDTH_PX), theme.scale_px(4)) if notice.icon else (0, theme.scale_px(1))
        label = self._label_cache.get_wrapped_label(
            notice.rich_text, "compact", notice.color_role, self.width - x
        )
        box = LayoutBox(label.height + 2 * y, labels=[PositionedLabel(label, x, y, 0)])
        if notice.icon:
            box.shapes.append(IconShape(_get_icon_rect(y), notice.icon, notice.color_role))
        return box

    def _lay_out_bubble(self, bubble: MessageBubble) -> LayoutBox:
        padding_x, padding_y, radius = theme.scale_px(16), theme.scale_px(9), theme.scale_px(10)
        rich_text = RichText(bubble.content.removesuffix("\n"))
        text_width = round(self.width * _MAX_BUBBLE_WIDTH_RATIO) - 2 * padding_x
        label = self._label_cache.get_wrapped_label(rich_text, "body", "text", text_width)
        if bubble.is_first_chunk and bubble.is_last_chunk:
            text_width = min(label.width + 1, text_width)
            label = self._label_cache.get_wrapped_label(rich_text, "body", "text", text_width)
        left = self.width - text_width - 2 * padding_x
        box = LayoutBox(label.height + padding_y * (bubble.is_first_chunk + bubble.is_last_chunk))
        top = 0 if bubble.is_first_chunk else -radius
        bottom = box.height + (0 if bubble.is_last_chunk else radius)
        background_rect = QRectF(left, top, self.width - left, bottom - top)
        box.shapes.append(RectShape(background_rect, theme.colors.raised, radius))
        box.labels.append(PositionedLabel(label, left + padding_x, padding_y * bubble.is_first_chunk, 0))
        box.toolbar_anchor = QPointF(left - theme.scale_px(6), box.height - padding_y - theme.scale_px(12))
        return box

    def _lay_out_attachments(self, attachment_list: AttachmentList) -> LayoutBox:
        box, gap = LayoutBox(), theme.scale_px(6)
        right, top = float(self.width), 0
        for attachment in reversed(attachment_list.attachments):
            if right < theme.scale_px(_MAX_TILE_WIDTH_PX):
                right, top = self.width, box.height
            thumbnail_rect = self._add_thumbnail(box, attachment, right, top)
            tile_rect = thumbnail_rect or self._add_file_chip(box, attachment, right, top)
            box.hit_regions.append(HitRegion(tile_rect, "", formatting.format_single_line(attachment.name)))
            right, box.height = tile_rect.left() - gap, max(box.height, round(tile_rect.bottom()) + gap)
        return box

    def _add_thumbnail(self, box: LayoutBox, attachment: Attachment, right: float, top: int) -> QRectF | None:
        """Add a tile for `attachment` to `box` and return its rectangle.

        Returns None, and adds nothing, if `attachment` is not a decodable image.
        """
        assert self.thumbnails is not None
        image = self.thumbnails.get_thumbnail(attachment)
        if image is not None and image.isNull():
            return None
        width, height = theme.scale_px(THUMBNAIL_SIZE_PX.width()), theme.scale_px(THUMBNAIL_SIZE_PX.height())
        tile_rect = QRectF(right - width, top, width, height)
        box.shapes.append(RectShape(tile_rect, theme.colors.raised, theme.scale_px(8), theme.colors.border))
        if image is None:
            box.is_provisional = True
        else:
            box.shapes.append(ImageShape(tile_rect.adjusted(1, 1, -1, -1), image, theme.scale_px(7)))
        return tile_rect

    def _add_file_chip(self, box: LayoutBox, attachment: Attachment, right: float, top: int) -> QRectF:
        name = formatting.format_single_line(attachment.name)
        label = self._label_cache.get_elided_label(name, "compact", "text", theme.scale_px(180))
        width, y = label.width + theme.scale_px(42), top + theme.scale_px(6)
        tile_rect = QRectF(right - width, top, width, theme.scale_px(31))
        box.shapes.append(RectShape(tile_rect, theme.colors.raised, theme.scale_px(8), theme.colors.border))
        icon_rect = _get_icon_rect(y).translated(tile_rect.left() + theme.scale_px(10), 0)
        box.shapes.append(IconShape(icon_rect, "file"))
        box.labels.append(PositionedLabel(label, tile_rect.left() + theme.scale_px(30), y))
        return tile_rect


def _get_icon_rect(line_top: int) -> QRectF:
    return QRectF(0, line_top + theme.scale_px(3), theme.scale_px(14), theme.scale_px(14))
