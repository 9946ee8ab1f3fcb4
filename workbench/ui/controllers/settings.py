"""Applies the appearance settings, opens the Settings and About dialogs, and reports the sandbox status."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QWidget

from workbench import __version__
from workbench.common.directories import get_data_directory
from workbench.common.formatting import format_path
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.tasks import preload_modules, spawn_task
from workbench.ui.theme import theme
from workbench.ui.theme.manager import MAX_ZOOM_FACTOR, MIN_ZOOM_FACTOR
from workbench.ui.widgets import create_label, run_dialog
from workbench.ui.widgets.dialogs import PromptDialog
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.status_bar import StatusIndicator, StatusText

if TYPE_CHECKING:
    from workbench.ui.settings.dialog import SettingsDialog

ZOOM_STEP = 0.1
SANDBOX_ENABLED_MESSAGE = (
    "Commands have no network access, and their changes are reviewed before being applied."
)
_BANNER_TOPIC = "invalid_settings"


class SettingsController(QObject):
    """Keeps the theme and zoom in sync with the settings, and warns when the settings file is invalid."""

    # Emitted for each edit in the dialog, including an API key change, which leaves the settings unchanged.
    settings_edited = Signal()

    def __init__(
        self,
        application: QApplication,
        preferences: PreferenceStore,
        agent_factory: AgentFactory,
        get_workspace: Callable[[], Path | None],
        *,
        banners: BannerArea,
        sandbox_indicator: StatusIndicator,
        dialog_parent: QWidget,
    ) -> None:
        super().__init__()
        self._application = application
        self._preferences = preferences
        self._agent_factory = agent_factory
        self._get_workspace = get_workspace
        self._banners = banners
        self._sandbox_indicator = sandbox_indicator
        self._dialog_parent = dialog_parent
        self._dialog: SettingsDialog | None = None
        preferences.settings_changed.connect(self._apply_settings)
        self.settings_edited.connect(preferences.reload_settings)
        self._apply_settings()

    def adjust_zoom(self, direction: int) -> None:
        """Zoom in (`direction` 1), zoom out (-1), or reset to the actual size (0)."""
        zoom = round(theme.zoom + direction * ZOOM_STEP, 2) if direction else 1.0
        self._preferences.update_settings(zoom=min(max(zoom, MIN_ZOOM_FACTOR), MAX_ZOOM_FACTOR))

    async def open_settings(self, page_name: str = "") -> None:
        """Open or activate the Settings dialog, at `page_name` if given. Does not wait for it to close."""
        services = await self._agent_factory.get_services()
        await self._preferences.wait_for_pending_write()
        await preload_modules("workbench.tools.email.message", "workbench.ui.settings.dialog")
        from workbench.ui.settings.dialog import SettingsDialog

        if self._dialog is None:
            self._dialog = SettingsDialog(services, self._get_workspace(), self._dialog_parent)
            self._dialog.settings_changed.connect(self.settings_edited)
            spawn_task(self._run_settings_dialog(self._dialog))
        if page_name:
            self._dialog.show_page(page_name)
        self._dialog.activateWindow()

    async def show_about_dialog(self) -> None:
        """Show the version and the data directory, and wait for the dialog to close."""
        text = f"Runs, settings and the error log are stored in {format_path(get_data_directory())}."
        title, text_label = f"Workbench {__version__}", create_label(text, "muted", wrap=True)
        if await run_dialog(
            PromptDialog(self._dialog_parent, title, "Open folder", text_label, dismiss_label="Close")
        ):
            _open_data_directory()

    async def probe_sandbox(self) -> None:
        """Check in a worker thread whether the sandbox is available, and update its indicator."""
        if error_message := await asyncio.to_thread(_get_sandbox_error):
            self._sandbox_indicator.set_status_text(StatusText("No sandbox", error_message))
        else:
            self._sandbox_indicator.set_status_text(StatusText("Sandbox on", SANDBOX_ENABLED_MESSAGE))

    async def _run_settings_dialog(self, dialog: "SettingsDialog") -> None:
        try:
            await run_dialog(dialog)
        finally:
            self._dialog = None

    def _apply_settings(self) -> None:
        preferences, banners = self._preferences, self._banners
        settings = preferences.settings
        theme.apply_theme(self._application, settings.theme, settings.zoom)
        if preferences.error_message:
            actions = {"Open folder": _open_data_directory, "Reload": preferences.reload_settings}
            banners.show_banner(
                _BANNER_TOPIC, preferences.error_message, actions, severity="danger", closable=False
            )
        else:
            banners.remove_banner(_BANNER_TOPIC)


def _open_data_directory() -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(get_data_directory()))


def _get_sandbox_error() -> str | None:
    from workbench.sandbox.bubblewrap import get_sandbox_error

    return get_sandbox_error()
