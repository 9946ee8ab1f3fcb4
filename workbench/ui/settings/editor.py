"""Read and update the settings file on behalf of the settings pages."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import astuple
from PySide6.QtCore import QObject, Signal

from workbench.common.errors import WorkbenchError
from workbench.security.masking import mask_text
from workbench.settings.schema import Settings
from workbench.settings.store import load_settings, update_settings

SettingsUpdate = Callable[[Settings], Settings]

# A single thread serialises the writes, and completes them even if the application quits.
_write_executor = ThreadPoolExecutor(1, "settings")


class SettingsEditor(QObject):
    """The saved settings, shared by all pages of one dialog."""

    settings_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.settings = Settings()
        self.error_message = ""  # why the settings file failed to load; empty if it loaded
        self._pending_saves: set[asyncio.Future[Settings]] = set()
        self._read_settings()

    def apply_update(self, update: SettingsUpdate) -> Awaitable[Settings]:
        """Save `update` on a worker thread, and return an awaitable for the new settings.

        The save completes even if the awaitable is cancelled or never awaited. Awaiting it raises
        `WorkbenchError` if `update` would write a secret to the file.
        """
        save_future = asyncio.wrap_future(
            _write_executor.submit(update_settings, partial(_apply_update_rejecting_secrets, update))
        )
        self._pending_saves.add(save_future)
        save_future.add_done_callback(self._handle_save_finished)
        return asyncio.shield(save_future)

    def reload_settings(self) -> None:
        """Reload the file and always emit `settings_changed`.

        Call this also after a change that is stored outside the file, such as a new API key.
        """
        self._read_settings()
        self.settings_changed.emit()

    def reload_if_modified(self) -> None:
        """Reload the file, and emit `settings_changed` only if the settings or the load error changed.

        Refreshing a page can open the keyring's unlock prompt, so needless refreshes are avoided.
        """
        previous_state = self.settings, self.error_message
        self._read_settings()
        if (self.settings, self.error_message) != previous_state:
            self.settings_changed.emit()

    def _read_settings(self) -> None:
        try:
            self.settings, self.error_message = load_settings(), ""
        except WorkbenchError as error:
            self.error_message = str(error)

    def _handle_save_finished(self, save_future: asyncio.Future[Settings]) -> None:
        self._pending_saves.discard(save_future)
        # Reloading before the last save would briefly reset a control to an outdated value.
        if not self._pending_saves:
            self.reload_settings()


def _apply_update_rejecting_secrets(update: SettingsUpdate, settings: Settings) -> Settings:
    """Return `update(settings)`. Raise `WorkbenchError` if `update` adds a secret to a field without one."""
    updated_settings = update(settings)
    for old_value, new_value in zip(astuple(settings), astuple(updated_settings), strict=True):
        if _contains_secret(new_value) and not _contains_secret(old_value):
            raise WorkbenchError("The value was not saved because it contains an API key or password.")
    return updated_settings


def _contains_secret(value: object) -> bool:
    return mask_text(text := str(value)) != text
