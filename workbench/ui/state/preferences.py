"""The window's in-memory copy of the settings."""

import asyncio
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from workbench.common.errors import WorkbenchError
from workbench.settings.schema import Settings
from workbench.settings.store import load_settings, save_settings
from workbench.ui.tasks import CoalescingTask


class PreferenceStore(QObject):
    """Caches the settings file, and writes changes to it in the background."""

    settings_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.settings = Settings()
        self.error_message = ""  # why the file is invalid; no agent may start while this is set
        self._unsaved_fields: dict[str, Any] = {}
        self._schedule_write = CoalescingTask(self._write_unsaved_fields)
        self.reload_settings()

    def reload_settings(self) -> None:
        """Reload `settings` from the file, preserving unsaved fields. On failure, set `error_message`."""
        previous_state = self.settings, self.error_message
        try:
            self.settings, self.error_message = replace(load_settings(), **self._unsaved_fields), ""
        except WorkbenchError as error:
            self.error_message = str(error)
        if (self.settings, self.error_message) != previous_state:
            self.settings_changed.emit()

    def load_valid_settings(self) -> Settings:
        """Reload and return the settings. Raises WorkbenchError if the file is invalid.

        Call this before starting an agent or a request, so that it uses changes saved by other processes.
        """
        self.reload_settings()
        if self.error_message:
            raise WorkbenchError("The settings file cannot be read. Fix it and try again.")
        return self.settings

    def update_settings(self, **fields: Any) -> None:
        """Apply `fields` to `settings`, and save them in the background unless the file is invalid."""
        self._unsaved_fields = self._unsaved_fields | fields
        self.settings = replace(self.settings, **fields)
        self.settings_changed.emit()
        self._schedule_write()

    async def wait_for_pending_write(self) -> None:
        """Wait for any background write to finish."""
        await self._schedule_write.wait_until_idle()

    async def _write_unsaved_fields(self) -> None:
        if self.error_message:
            return
        fields = self._unsaved_fields
        await asyncio.to_thread(save_settings, **fields)
        if self._unsaved_fields is fields:
            self._unsaved_fields = {}
