"""SVG line icons, rendered on demand at the requested size and colour."""

from functools import cache, lru_cache

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QIconEngine, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from workbench.common.directories import get_resource_path
from workbench.ui.theme.manager import theme


def get_icon(name: str, color: QColor | None = None) -> QIcon:
    """Return the icon resources/icons/`name`.svg in `color`, by default the current theme's muted colour."""
    return _load_icon(name, color.name() if color else None)


def load_app_icon() -> QIcon:
    """Load the application icon."""
    return QIcon(str(get_resource_path("icons/app.svg")))


@cache
def _load_icon(name: str, color_name: str | None) -> QIcon:
    return QIcon(
        _TintedIconEngine(get_resource_path(f"icons/{name}.svg").read_text(encoding="utf-8"), color_name)
    )


class _TintedIconEngine(QIconEngine):
    def __init__(self, svg: str, color_name: str | None) -> None:
        super().__init__()
        self._svg = svg
        self._color_name = color_name

    def clone(self) -> QIconEngine:
        return _TintedIconEngine(self._svg, self._color_name)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        default_color = theme.colors.outline if mode == QIcon.Mode.Disabled else theme.colors.muted
        return _render_svg(self._svg, self._color_name or default_color.name(), size.width(), size.height())

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        side_px = min(rect.width(), rect.height())
        square = QRect(0, 0, side_px, side_px)
        square.moveCenter(rect.center())
        device_size = square.size() * painter.device().devicePixelRatio()
        painter.drawPixmap(square, self.pixmap(device_size, mode, state))


@lru_cache(maxsize=512)
def _render_svg(svg: str, color_name: str, width: int, height: int) -> QPixmap:
    """Render `svg` as a left-aligned square, so that any extra `width` separates the icon from its text."""
    pixmap, side_px = QPixmap(max(width, 1), max(height, 1)), min(width, height)
    pixmap.fill(Qt.GlobalColor.transparent)
    renderer = QSvgRenderer(svg.replace("currentColor", color_name).encode())
    with QPainter(pixmap) as painter:
        renderer.render(painter, QRect(0, 0, side_px, side_px))
    return pixmap
