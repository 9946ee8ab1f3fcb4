"""Painting of the timeline's axis, grid and lines."""

from typing import NamedTuple

from PySide6.QtCore import QLineF, QRect, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFontMetrics, QPainter, QPen

from workbench.common.formatting import format_duration
from workbench.ui.theme import get_icon, theme
from workbench.ui.timeline.axis import TimeAxis, TimelineBar, get_drawn_end_time
from workbench.ui.timeline.lines import TimelineLine
from workbench.ui.widgets.text_rendering import ALIGN_CENTER, ALIGN_RIGHT, create_sized_font, paint_text

LINE_HEIGHT_PX = 29
AXIS_HEIGHT_PX = 30
_MARGIN_PX = 16
_INDENT_PX = 13
_DURATION_COLUMN_WIDTH_PX = 58
_MIN_TICK_SPACING_PX = 44
_LABEL_WIDTH_FRACTION = 0.48
_MAX_LABEL_WIDTH_PX = 340
_ELIDE_MODE = Qt.TextElideMode.ElideRight


class PositionedLine(NamedTuple):
    """A timeline line with its rectangle in the viewport and its subagent nesting depth."""

    line: TimelineLine
    rect: QRect
    depth: int
    idle_seconds: float  # the collapsed idle time before this line, or 0


class TimelinePainter:
    """Paints the parts of a timeline that is `width` pixels wide. `axis` is None if there are no bars."""

    def __init__(self, painter: QPainter, width: int, axis: TimeAxis | None) -> None:
        self._painter = painter
        self._axis = axis
        self._right = width - theme.scale_px(_MARGIN_PX)
        self._track_end = self._right - theme.scale_px(_DURATION_COLUMN_WIDTH_PX)
        label_width = min(round(width * _LABEL_WIDTH_FRACTION), theme.scale_px(_MAX_LABEL_WIDTH_PX))
        self._track_start = label_width if axis else self._track_end
        max_tick_count = (self._track_end - self._track_start) / theme.scale_px(_MIN_TICK_SPACING_PX)
        self._ticks = axis.compute_ticks(max_tick_count) if axis else []
        self._body_font, self._strong_font = create_sized_font("body", 13), create_sized_font("strong", 13)
        self._small_font, self._tiny_font = theme.get_font("small"), create_sized_font("small", 11)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def paint_axis_labels(self) -> None:
        """Paint the tick labels and a mark for each collapsed interval, or a notice if there is no axis."""
        height = theme.scale_px(AXIS_HEIGHT_PX)
        for fraction, text in self._ticks:
            tick_rect = QRect(round(self._map_fraction_to_x(fraction)), theme.scale_px(3), 0, height)
            paint_text(self._painter, tick_rect, text, self._tiny_font, align=ALIGN_CENTER)
        if self._axis:
            for start, _ in self._axis.collapsed_intervals:
                self._paint_axis_break(self._map_fraction_to_x(self._axis.get_fraction(start)), height)
        else:
            rect = QRect(theme.scale_px(_MARGIN_PX), theme.scale_px(3), self._right, height)
            paint_text(self._painter, rect, "No times were recorded", self._tiny_font)

    def paint_grid(self, top: int, bottom: int) -> None:
        """Paint a vertical line from `top` to `bottom` at each tick."""
        self._painter.setPen(QPen(theme.colors.selected, 1))
        for fraction, _ in self._ticks:
            x = round(self._map_fraction_to_x(fraction)) + 0.5
            self._painter.drawLine(QLineF(x, top, x, bottom))

    def paint_highlight(self, rect: QRect, color: QColor, *, focused: bool = False) -> None:
        """Fill a rounded rectangle inside `rect` with `color`, and outline it if `focused`."""
        self._painter.setPen(theme.colors.outline if focused else Qt.PenStyle.NoPen)
        self._painter.setBrush(color)
        inset, radius = theme.scale_px(6) + 0.5, theme.scale_px(6)
        self._painter.drawRoundedRect(QRectF(rect).adjusted(inset, 0.5, -inset, -0.5), radius, radius)

    def paint_line(self, positioned_line: PositionedLine) -> None:
        """Paint the labels, bars and output of `positioned_line`, and any idle separator above it."""
        line, rect = positioned_line.line, positioned_line.rect
        left = theme.scale_px(_MARGIN_PX + _INDENT_PX * (2 * positioned_line.depth + (not line.is_step)))
        if positioned_line.idle_seconds:
            self._paint_idle_separator(positioned_line.idle_seconds, rect.top())
        if line.output:
            rect = rect.translated(0, -theme.scale_px(6))
            output_rect = QRect(left, rect.top() + theme.scale_px(13), self._right - left, rect.height())
            output_font = create_sized_font("mono", 10)
            paint_text(self._painter, output_rect, line.output, output_font, elide=_ELIDE_MODE)
        label_width = self._track_start - left - theme.scale_px(10)
        self._paint_label(line, QRect(left, rect.top(), label_width, rect.height()))
        for bar in line.bars:
            self._paint_bar(bar, _get_line_color(line), rect)
        color = _get_line_color(line) if line.color_role in ("waiting", "failed") else None
        duration_rect = QRect(0, rect.top(), self._right, rect.height())
        paint_text(self._painter, duration_rect, line.duration_label, self._small_font, color, ALIGN_RIGHT)

    def _paint_label(self, line: TimelineLine, rect: QRect) -> None:
        if line.color_role == "failed" and not line.is_step:
            icon_size = theme.scale_px(12)
            icon_rect = QRect(
                rect.left() - icon_size - theme.scale_px(3),
                rect.center().y() - icon_size // 2 + 1,
                icon_size,
                icon_size,
            )
            get_icon("close", theme.colors.danger).paint(self._painter, icon_rect)
        font = self._strong_font if line.is_step else self._body_font
        color = theme.colors.muted if line.color_role == "aborted" else theme.colors.text
        title_width = paint_text(self._painter, rect, line.title, font, color, elide=_ELIDE_MODE)
        subject_rect = rect.adjusted(title_width + theme.scale_px(7), 0, 0, 0)
        if subject_rect.width() > theme.scale_px(30):
            subject = line.subject
            if (
                line.is_step
                and QFontMetrics(self._small_font).horizontalAdvance(subject) > subject_rect.width()
            ):
                subject = subject.split()[0]  # shorten "2K tokens" to "2K"
            paint_text(self._painter, subject_rect, subject, self._small_font, elide=_ELIDE_MODE)

    def _paint_bar(self, bar: TimelineBar, color: QColor, rect: QRect) -> None:
        assert self._axis
        left, right = (
            self._map_fraction_to_x(self._axis.get_fraction(time))
            for time in (bar.start, get_drawn_end_time(bar))
        )
        height = theme.scale_px(10)
        top = rect.top() + (rect.height() - height) // 2
        bar_rect = QRectF(round(left), top, max(round(right - left), theme.scale_px(3)), height)
        if bar.is_waiting:
            bar_rect.adjust(0.5, 0.5, -0.5, -0.5)
            self._painter.setPen(theme.colors.warning)
            self._painter.setBrush(QBrush(theme.colors.warning, Qt.BrushStyle.BDiagPattern))
        else:
            self._painter.setPen(Qt.PenStyle.NoPen)
            self._painter.setBrush(color)
        self._painter.drawRoundedRect(bar_rect, theme.scale_px(3), theme.scale_px(3))

    def _paint_idle_separator(self, idle_seconds: float, y: int) -> None:
        text = f"{format_duration(idle_seconds)} later"
        end_x = self._track_end - QFontMetrics(self._tiny_font).horizontalAdvance(text) - theme.scale_px(6)
        self._painter.setPen(QPen(theme.colors.border, 1, Qt.PenStyle.DashLine))
        self._painter.drawLine(QLineF(theme.scale_px(_MARGIN_PX), y + 0.5, end_x, y + 0.5))
        paint_text(self._painter, QRect(0, y, self._track_end, 0), text, self._tiny_font, align=ALIGN_RIGHT)

    def _paint_axis_break(self, x: float, y: float) -> None:
        dx, dy = theme.scale_px(1.5), theme.scale_px(5)
        self._painter.setPen(QPen(theme.colors.outline, 1))
        for start_x in (x - 1.5 * dx, x + 0.5 * dx):
            self._painter.drawLine(QLineF(start_x, y, start_x + dx, y - dy))

    def _map_fraction_to_x(self, fraction: float) -> float:
        return self._track_start + fraction * (self._track_end - self._track_start)


def _get_line_color(line: TimelineLine) -> QColor:
    colors = theme.colors
    return {
        "model": colors.accent,
        "call": colors.success,
        "waiting": colors.warning,
        "failed": colors.danger,
        "aborted": colors.outline,
    }[line.color_role]
