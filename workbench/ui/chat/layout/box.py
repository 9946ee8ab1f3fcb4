"""The layout of one chat item. Coordinates are relative to the item's top left corner in the text column."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath

from workbench.ui.chat.items import ColorRole
from workbench.ui.chat.layout.label import HighlightRange, TextLabel, get_role_color
from workbench.ui.theme import get_icon


class RectShape(NamedTuple):
    """A filled rectangle with optional rounded corners and border."""

    rect: QRectF
    color: QColor
    radius: float = 0
    border: QColor | None = None

    def paint_shape(self, painter: QPainter) -> None:
        """Paint the rectangle, changing the pen and brush of `painter`."""
        painter.setBrush(self.color)
        painter.setPen(self.border or QColor(Qt.GlobalColor.transparent))
        rect = self.rect.adjusted(0.5, 0.5, -0.5, -0.5) if self.border else self.rect
        painter.drawRoundedRect(rect, self.radius, self.radius)


class IconShape(NamedTuple):
    """A theme icon."""

    rect: QRectF
    name: str
    color_role: ColorRole = "muted"

    def paint_shape(self, painter: QPainter) -> None:
        """Paint the icon in `rect`."""
        get_icon(self.name, get_role_color(self.color_role)).paint(painter, self.rect.toRect())


class ImageShape(NamedTuple):
    """An image with rounded corners."""

    rect: QRectF
    image: QImage
    radius: float

    def paint_shape(self, painter: QPainter) -> None:
        """Paint the image scaled to `rect`."""
        clip_path = QPainterPath()
        clip_path.addRoundedRect(self.rect, self.radius, self.radius)
        painter.save()
        painter.setClipPath(clip_path, Qt.ClipOperation.IntersectClip)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(self.rect, self.image)
        painter.restore()


class PositionedLabel(NamedTuple):
    """A label and the position of its top left corner in a box."""

    label: TextLabel
    x: float
    y: float
    offset: int | None = None  # its start in the item's text; None if the label is not selectable

    @property
    def origin(self) -> QPointF:
        return QPointF(self.x, self.y)


class HitRegion(NamedTuple):
    """An area that has a click action, a tooltip, or both."""

    rect: QRectF
    action: Literal["toggle_expansion", "copy_code", "open_url", ""]
    tooltip: str = ""  # the URL if `action` is "open_url"


@dataclass(eq=False, slots=True)
class LayoutBox:
    """The shapes, labels and hit regions of one laid-out item."""

    height: int = 0
    shapes: list[RectShape | IconShape | ImageShape] = field(default_factory=list)
    labels: list[PositionedLabel] = field(default_factory=list)
    hit_regions: list[HitRegion] = field(default_factory=list)
    toolbar_anchor: QPointF | None = None  # the position of the middle of the hover bar's right edge
    is_provisional: bool = False  # syntax colours or a thumbnail are still pending

    def paint_contents(
        self, painter: QPainter, top: float, bottom: float, highlights: Sequence[HighlightRange]
    ) -> None:
        """Paint all shapes, and the labels that intersect the vertical range from `top` to `bottom`."""
        for shape in self.shapes:
            shape.paint_shape(painter)
        for positioned_label in self.labels:
            if positioned_label.y < bottom and positioned_label.y + positioned_label.label.height > top:
                label_highlights = _clip_highlights(positioned_label, highlights)
                positioned_label.label.paint_text(painter, positioned_label.origin, label_highlights)

    def get_text_offset(self, point: QPointF) -> int:
        """Return the offset in the item's text that is nearest to `point`."""
        selectable_labels = [label for label in self.labels if label.offset is not None]
        preceding_labels = [
            label for label in selectable_labels if label.y <= point.y()
        ] or selectable_labels[:1]
        if not preceding_labels:
            return 0
        same_line_labels = [label for label in preceding_labels if label.y == preceding_labels[-1].y]
        nearest_label = next(
            (label for label in reversed(same_line_labels) if label.x <= point.x()), same_line_labels[0]
        )
        return (nearest_label.offset or 0) + nearest_label.label.get_text_offset(point - nearest_label.origin)

    def get_line_top(self, offset: int) -> float:
        """Return the y coordinate of the line that contains `offset` in the item's text."""
        for positioned_label in reversed(self.labels):
            if positioned_label.offset is not None and positioned_label.offset <= offset:
                start = offset - positioned_label.offset
                return (
                    positioned_label.y + next(positioned_label.label.iter_range_rects(start, start + 1)).top()
                )
        return 0

    def find_hit_region(self, point: QPointF) -> HitRegion | None:
        """Return the link or hit region at `point`, or None. Links take precedence."""
        for positioned_label in self.labels:
            if url := positioned_label.label.find_link_url(point - positioned_label.origin):
                return HitRegion(QRectF(), "open_url", url)
        return next((region for region in self.hit_regions if region.rect.contains(point)), None)


def _clip_highlights(
    positioned_label: PositionedLabel, highlights: Sequence[HighlightRange]
) -> list[HighlightRange]:
    """Convert `highlights` from item offsets to offsets in `positioned_label`, omitting empty ranges."""
    if (offset := positioned_label.offset) is None:
        return []
    length = len(positioned_label.label.rich_text.text)
    shifted_highlights = (
        (max(start - offset, 0), min(end - offset, length), color) for start, end, color in highlights
    )
    return [highlight for highlight in shifted_highlights if highlight[0] < highlight[1]]
