"""The active theme: colour scheme, zoom factor, fonts and style sheet."""

import re
from dataclasses import asdict
from functools import cache
from string import Template
from typing import Literal

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QFont, QFontDatabase
from PySide6.QtWidgets import QApplication

from workbench.common.directories import get_resource_path
from workbench.ui.theme.colors import DARK_COLORS, LIGHT_COLORS, build_palette

ThemeName = Literal["system", "light", "dark"]
FontRole = Literal["body", "small", "strong", "title", "mono"]

MIN_ZOOM_FACTOR, MAX_ZOOM_FACTOR = 0.7, 2.0
_FONT_SPECS = {  # family, pixel size, weight
    "body": ("Inter", 14, QFont.Weight.Normal),
    "small": ("Inter", 12, QFont.Weight.Normal),
    "strong": ("Inter", 14, QFont.Weight.DemiBold),
    "title": ("Inter", 16, QFont.Weight.DemiBold),
    "mono": ("JetBrains Mono", 13, QFont.Weight.Normal),
}
_COLOR_SCHEMES = {
    "system": Qt.ColorScheme.Unknown,
    "light": Qt.ColorScheme.Light,
    "dark": Qt.ColorScheme.Dark,
}


class ThemeManager(QObject):
    """Holds the current `colors` and `zoom`, and emits `style_changed` after either is applied."""

    style_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colors = LIGHT_COLORS
        self.zoom = 1.0
        self._theme_name: ThemeName = "system"
        self._app: QApplication | None = None

    @property
    def is_dark(self) -> bool:
        return self.colors is DARK_COLORS

    def scale_px(self, length: float) -> int:
        """Return `length` multiplied by the zoom factor, rounded to whole pixels."""
        return round(length * self.zoom)

    def get_font(self, role: FontRole = "body") -> QFont:
        """Return a copy of the font for `role` at the current zoom."""
        return QFont(_create_font(role, self.zoom))

    def apply_theme(self, app: QApplication, theme_name: ThemeName = "system", zoom: float = 1.0) -> None:
        """Apply `theme_name` and `zoom`, which is clamped to the supported range, to `app`.

        The "system" theme tracks later changes of the system's colour scheme.
        """
        if self._app is None:
            self._initialize_application(app)
        self._theme_name = theme_name
        app.styleHints().setColorScheme(_COLOR_SCHEMES[theme_name])  # for the title bar and native dialogs
        zoom = min(max(zoom, MIN_ZOOM_FACTOR), MAX_ZOOM_FACTOR)
        self._apply_style(app, app.styleHints().colorScheme(), zoom)

    def _initialize_application(self, app: QApplication) -> None:
        self._app = app
        for path in get_resource_path("fonts").glob("*.?tf"):
            QFontDatabase.addApplicationFont(str(path))
        app.styleHints().colorSchemeChanged.connect(lambda scheme: self._apply_style(app, scheme, self.zoom))

    def _apply_style(self, app: QApplication, system_scheme: Qt.ColorScheme, zoom: float) -> None:
        scheme = system_scheme if self._theme_name == "system" else _COLOR_SCHEMES[self._theme_name]
        colors = DARK_COLORS if scheme == Qt.ColorScheme.Dark else LIGHT_COLORS
        if colors is self.colors and zoom == self.zoom and app.styleSheet():
            return
        self.colors, self.zoom = colors, zoom
        # Clear the style sheet first: replacing it directly polishes each widget once per ancestor.
        app.setStyleSheet("")
        app.setPalette(build_palette(colors))
        app.setFont(self.get_font())
        app.setStyleSheet(self._build_style_sheet())
        self.style_changed.emit()

    def _build_style_sheet(self) -> str:
        template_text = get_resource_path("theme/style.qss").read_text(encoding="utf-8")
        scaled_text = re.sub(r"(\d+)px", lambda match: f"{self.scale_px(int(match[1]))}px", template_text)
        return Template(scaled_text).substitute(
            {name: color.name() for name, color in asdict(self.colors).items()},
            images=get_resource_path("theme").as_posix(),
            scheme="dark" if self.is_dark else "light",
        )


@cache
def _create_font(role: FontRole, zoom: float) -> QFont:
    family, pixel_size, weight = _FONT_SPECS[role]
    font = QFont(family)
    font.setPixelSize(round(pixel_size * zoom))
    font.setWeight(weight)
    font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    font.setFeature(QFont.Tag("calt"), 0)  # ligatures would obscure the exact characters in code
    if role == "mono":
        font.setStyleHint(QFont.StyleHint.Monospace)
    return font


theme = ThemeManager()
