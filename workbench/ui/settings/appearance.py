"""The settings page for the theme and the zoom factor."""

from workbench.ui.settings.cards import create_card, create_setting_row
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import OptionComboBox
from workbench.ui.settings.page import SettingsPage
from workbench.ui.theme.manager import MAX_ZOOM_FACTOR, MIN_ZOOM_FACTOR
from workbench.ui.widgets import STRETCH

_THEME_LABELS = {"system": "System", "light": "Light", "dark": "Dark"}
_ZOOM_FACTORS = [
    tenths / 10 for tenths in range(round(MIN_ZOOM_FACTOR * 10), round(MAX_ZOOM_FACTOR * 10) + 1)
]


class AppearancePage(SettingsPage):
    """Edits the theme and zoom factor, which the window applies when the settings change."""

    title = "Appearance"
    description = "How the window looks. Changes apply immediately."

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        self._theme_combo = OptionComboBox(
            _THEME_LABELS, lambda theme_name: self.save_fields(theme=theme_name)
        )
        self._zoom_combo = OptionComboBox[float]({}, lambda zoom: self.save_fields(zoom=zoom))
        appearance_card = create_card(
            create_setting_row("Theme", "Light, dark, or the system theme.", self._theme_combo),
            create_setting_row("Zoom", "The size of all text and controls.", self._zoom_combo),
        )
        self.set_body(appearance_card, STRETCH)

    def refresh_controls(self) -> None:
        self._theme_combo.set_value(self.settings.theme)
        zoom_factors = sorted({*_ZOOM_FACTORS, self.settings.zoom})
        self._zoom_combo.set_options({zoom: f"{zoom:.0%}" for zoom in zoom_factors})
        self._zoom_combo.set_value(self.settings.zoom)
