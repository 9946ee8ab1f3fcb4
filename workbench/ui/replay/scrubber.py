"""The replay position slider, with a marker at each approval, change and error."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPixmap, QPolygonF, QResizeEvent
from PySide6.QtWidgets import QSlider

from workbench.history.replay import MARKER_KINDS, MarkerKind, Replay
from workbench.ui.theme import theme

# Each kind has a distinct shape, so that distinguishing them does not depend on colour.
_MARKER_POLYGONS: dict[MarkerKind, list[tuple[float, float]]] = {
    "approval": [(0, -1.15), (1.15, 0), (0, 1.15), (-1.15, 0)],
    "change": [(-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)],
    "error": [(0, -1.05), (1.15, 0.95), (-1.15, 0.95)],
}
_MAX_SLIDER_VALUE = 1_000_000
_HANDLE_RADIUS_PX = 6
_MARKERS_Y_PX = 6
_TRACK_Y_PX = 20
_HEIGHT_PX = 28
_SNAP_DISTANCE_PX = 5


def _get_marker_color(marker_kind: MarkerKind) -> QColor:
    colors = theme.colors
    return {"approval": colors.warning, "change": colors.success, "error": colors.danger}[marker_kind]


def draw_marker(painter: QPainter, marker_kind: MarkerKind, center: QPointF, radius: float) -> None:
    """Draw the shape of `marker_kind` at `center`. Changes the pen, brush and hints of `painter`."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_get_marker_color(marker_kind))
    points = [center + QPointF(x, y) * radius for x, y in _MARKER_POLYGONS[marker_kind]]
    painter.drawPolygon(QPolygonF(points))


class Scrubber(QSlider):
    """A slider over a replay's playback time.

    User input emits `seek_requested`; the receiver reports the resulting position with `set_elapsed_time`.
    """

    seek_requested = Signal(float)  # playback time in seconds

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._duration_seconds = 0.0
        self._marker_times: dict[MarkerKind, list[float]] = {}
        self._marker_pixmap: QPixmap | None = None
        self.setRange(0, _MAX_SLIDER_VALUE)
        self.setSingleStep(_MAX_SLIDER_VALUE // 200)
        self.setPageStep(_MAX_SLIDER_VALUE // 20)
        self.setAccessibleName("Replay position")
        self.actionTriggered.connect(lambda: self.seek_requested.emit(self._get_slider_time()))
        theme.style_changed.connect(self._invalidate_marker_pixmap)

    def set_replay(self, replay: Replay) -> None:
        """Load the duration and the marker times of `replay`."""
        self._duration_seconds = replay.duration_seconds
        self._marker_times = {kind: replay.get_marker_times(kind) for kind in MARKER_KINDS}
        self._invalidate_marker_pixmap()

    def set_elapsed_time(self, elapsed_seconds: float) -> None:
        """Move the handle to `elapsed_seconds` without emitting `seek_requested`."""
        self.setValue(round(self._map_time_to_fraction(elapsed_seconds) * _MAX_SLIDER_VALUE))

    def _get_slider_time(self) -> float:
        return self.sliderPosition() / _MAX_SLIDER_VALUE * self._duration_seconds

    def _map_time_to_fraction(self, elapsed_seconds: float) -> float:
        return elapsed_seconds / self._duration_seconds if self._duration_seconds else 0.0

    def _map_fraction_to_x(self, fraction: float) -> float:
        margin = theme.scale_px(_HANDLE_RADIUS_PX + 2)
        return margin + fraction * (self.width() - 2 * margin)

    def _map_x_to_time(self, x: float) -> float:
        left, right = self._map_fraction_to_x(0), self._map_fraction_to_x(1)
        return (x - left) / max(right - left, 1) * self._duration_seconds

    def _render_markers(self) -> QPixmap:
        """Render the markers to a pixmap, which is cached because a long run has thousands of markers.

        A marker that would overlap the previous one of its kind is skipped.
        """
        pixmap = QPixmap(self.size() * self.devicePixelRatio())
        pixmap.setDevicePixelRatio(self.devicePixelRatio())
        pixmap.fill(Qt.GlobalColor.transparent)
        left = self._map_fraction_to_x(0)
        track_width = self._map_fraction_to_x(1) - left
        radius = theme.scale_px(3.6)
        with QPainter(pixmap) as painter:
            for marker_kind, marker_times in self._marker_times.items():
                next_free_x = 0.0
                for marker_time in marker_times:
                    if (x := left + self._map_time_to_fraction(marker_time) * track_width) >= next_free_x:
                        draw_marker(painter, marker_kind, QPointF(x, theme.scale_px(_MARKERS_Y_PX)), radius)
                        next_free_x = x + 2 * radius
        return pixmap

    def _invalidate_marker_pixmap(self) -> None:
        self._marker_pixmap = None
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.scale_px(120), theme.scale_px(_HEIGHT_PX))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._invalidate_marker_pixmap()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, y, half_track_height = theme.colors, theme.scale_px(_TRACK_Y_PX), theme.scale_px(2)
        left, handle_x = self._map_fraction_to_x(0), self._map_fraction_to_x(self.value() / _MAX_SLIDER_VALUE)
        if self._marker_pixmap is None:
            self._marker_pixmap = self._render_markers()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._marker_pixmap)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for color, right in ((colors.border, self._map_fraction_to_x(1)), (colors.accent, handle_x)):
                painter.setBrush(color)
                track_rect = QRectF(left, y - half_track_height, right - left, 2 * half_track_height)
                painter.drawRoundedRect(track_rect, half_track_height, half_track_height)
            painter.setBrush(colors.accent if self.hasFocus() else colors.text)
            handle_radius = theme.scale_px(_HANDLE_RADIUS_PX)
            painter.drawEllipse(QPointF(handle_x, y), handle_radius, handle_radius)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Seek to the clicked position. A click near a marker snaps to the time of its event."""
        if event.button() != Qt.MouseButton.LeftButton:
            return
        self.setSliderDown(True)
        point = event.position()
        target_time = self._map_x_to_time(point.x())
        marker_times = [
            marker_time
            for kind_marker_times in self._marker_times.values()
            for marker_time in kind_marker_times
        ]
        if marker_times and point.y() < theme.scale_px(_TRACK_Y_PX - _HANDLE_RADIUS_PX):
            nearest_time = min(marker_times, key=lambda marker_time: abs(marker_time - target_time))
            nearest_x = self._map_fraction_to_x(self._map_time_to_fraction(nearest_time))
            if abs(nearest_x - point.x()) <= theme.scale_px(_SNAP_DISTANCE_PX):
                target_time = nearest_time
        self.seek_requested.emit(target_time)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.isSliderDown():
            self.seek_requested.emit(self._map_x_to_time(event.position().x()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)
