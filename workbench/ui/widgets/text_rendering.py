"""Text painting and QTextLayout helpers for custom-painted views."""

import math

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QTextCharFormat, QTextLayout

from workbench.ui.theme import theme
from workbench.ui.theme.manager import FontRole

TAB_WIDTH_COLUMNS = 4
ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft
ALIGN_CENTER = Qt.AlignmentFlag.AlignHCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight
_ALIGNMENT_OFFSET_FRACTIONS = {ALIGN_LEFT: 0.0, ALIGN_CENTER: 0.5, ALIGN_RIGHT: 1.0}


def create_sized_font(role: FontRole, pixel_size: int) -> QFont:
    """Return the font for `role` at `pixel_size`, scaled by the zoom factor."""
    font = theme.get_font(role)
    font.setPixelSize(theme.scale_px(pixel_size))
    return font


def paint_text(
    painter: QPainter,
    rect: QRect,
    text: str,
    font: QFont,
    color: QColor | None = None,
    align: Qt.AlignmentFlag = ALIGN_LEFT,
    *,
    elide: Qt.TextElideMode | None = None,
) -> int:
    """Paint one line of `text`, vertically centred in `rect`, and return its width in pixels.

    The text is never clipped to `rect`, but is elided to its width if `elide` is set. `color` defaults to the
    theme's muted colour.
    """
    metrics = QFontMetricsF(font)
    width = metrics.horizontalAdvance(text)
    if elide is not None and width > rect.width():
        text = metrics.elidedText(text, elide, rect.width())
        width = metrics.horizontalAdvance(text)
    left = rect.left() + (rect.width() - width) * _ALIGNMENT_OFFSET_FRACTIONS[align]
    baseline = rect.top() + (rect.height() + metrics.ascent() - metrics.descent()) / 2
    painter.setFont(font)
    painter.setPen(color or theme.colors.muted)
    painter.drawText(QPointF(left, baseline), text)  # the QRect overload takes three times as long
    return math.ceil(width)


def create_format_range(start: int, end: int, char_format: QTextCharFormat) -> QTextLayout.FormatRange:
    """Return a range that applies `char_format` from `start` to `end`, in UTF-16 code units."""
    format_range = QTextLayout.FormatRange()
    format_range.start, format_range.length, format_range.format = start, end - start, char_format
    return format_range


def break_lines(layout: QTextLayout, width: float, line_height: int, baseline: int) -> tuple[int, int]:
    """Wrap `layout` to `width`, and return the resulting width and height in pixels.

    Every line has the same `line_height` and `baseline` offset, even if it uses a fallback font.
    """
    max_width, top = 0.0, 0
    layout.setCacheEnabled(True)
    layout.beginLayout()
    while (line := layout.createLine()).isValid():
        line.setLineWidth(width)
        line.setPosition(QPointF(0, top + baseline - line.ascent()))
        max_width = max(max_width, line.naturalTextWidth())
        top += line_height
    layout.endLayout()
    return math.ceil(max_width), top
