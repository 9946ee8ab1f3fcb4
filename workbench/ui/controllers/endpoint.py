"""Prompts for the endpoint's API key, and reports where the key is stored."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from workbench.common.errors import WorkbenchError
from workbench.security.masking import mask_text, register_secret
from workbench.settings import keys
from workbench.settings.endpoints import select_endpoint
from workbench.settings.schema import ANTHROPIC_URL
from workbench.ui.composer.view import Composer
from workbench.ui.controllers.run_selection import RunSelectionController
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.tasks import CoalescingTask, spawn_task
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.center_pane import CenterPane
from workbench.ui.window.status_bar import StatusIndicator, StatusText

if TYPE_CHECKING:
    from workbench.ui.welcome.key_page import KeyPage

_MISSING_KEY_BANNER_TOPIC = "missing_key"
_KEY_STORAGE_BANNER_TOPIC = "key_storage"
_KEY_SOURCE_LABELS = {
    "keyring": "Key in system keyring",
    "environment": "Key from the environment",
    "memory": "Key in memory until you quit",
}


class EndpointController(QObject):
    """Updates the key indicator, and replaces the start page with the key page while no key is available.

    Call `refresh_key_status()` to check the key again in the background.
    """

    demo_requested = Signal()
    settings_requested = Signal(str)  # the name of the page to open

    def __init__(
        self,
        preferences: PreferenceStore,
        selection_controller: RunSelectionController,
        *,
        center_pane: CenterPane,
        composer: Composer,
        banners: BannerArea,
        key_indicator: StatusIndicator,
    ) -> None:
        super().__init__()
        self._preferences = preferences
        self._selection_controller = selection_controller
        self._center_pane = center_pane
        self._composer = composer
        self._banners = banners
        self._key_indicator = key_indicator
        self._schedule_model_refresh = CoalescingTask(selection_controller.refresh_models)
        self._schedule_keyring_wait = CoalescingTask(self._refresh_after_keyring_unlock)
        self.refresh_key_status = CoalescingTask(self._update_key_status)

    @cached_property
    def key_page(self) -> "KeyPage":
        """The page that asks for an endpoint and API key, built on first use."""
        from workbench.ui.welcome.key_page import KeyPage

        page = KeyPage()
        page.key_submitted.connect(
            lambda endpoint, key: spawn_task(self._handle_key_submitted(endpoint, key))
        )
        page.demo_requested.connect(self.demo_requested)
        return page

    def show_missing_key_banner(self) -> None:
        """Warn that the active endpoint has no API key, and offer to add one."""
        text = f"No API key is set for {keys.get_active_endpoint(self._preferences.settings)}."
        actions = {"Add a key…": lambda: self.settings_requested.emit("endpoints")}
        self._banners.show_banner(_MISSING_KEY_BANNER_TOPIC, text, actions, severity="warning")
        self.refresh_key_status()

    async def _update_key_status(self) -> None:
        endpoint = keys.get_active_endpoint(self._preferences.settings)
        if credential := await keys.load_key(endpoint):
            status_text = StatusText(
                _KEY_SOURCE_LABELS[credential.source],
                f"For {endpoint}",
                is_warning=credential.source == "memory",
            )
            self._key_indicator.set_status_text(status_text)
            self._banners.remove_banner(_MISSING_KEY_BANNER_TOPIC)
            self._center_pane.set_idle_page(None)
            self._schedule_model_refresh()
            return
        self._key_indicator.set_status_text(
            StatusText("No key", keys.get_keyring_error() or f"For {endpoint}", is_warning=True)
        )
        if self._center_pane.current_page is not self.key_page:
            self.key_page.set_endpoint(endpoint)
            self._center_pane.set_idle_page(self.key_page)
            if self.key_page.isVisible() and not self._composer.draft:
                self.key_page.setFocus()
        if keys.is_keyring_pending():
            self._schedule_keyring_wait()

    async def _refresh_after_keyring_unlock(self) -> None:
        await keys.wait_for_keyring()
        self.refresh_key_status()

    async def _handle_key_submitted(self, url: str, entered_key: str) -> None:
        self.key_page.show_validation_progress()
        error_message = "The API key could not be verified."
        try:
            await self._validate_and_store_key(keys.normalize_endpoint(url), entered_key)
            error_message = ""
        except WorkbenchError as error:
            error_message = mask_text(str(error))
        finally:
            self.key_page.show_validation_result(error_message)

    async def _validate_and_store_key(self, endpoint: str, entered_key: str) -> None:
        from workbench.providers.factory import validate_api_key

        settings = self._preferences.load_valid_settings()
        if endpoint != (active_endpoint := keys.get_active_endpoint(replace(settings, endpoint=endpoint))):
            raise WorkbenchError(
                f"ANTHROPIC_BASE_URL is set to {active_endpoint}. Unset it to use another server."
            )
        key = keys.normalize_key(
            entered_key or ("" if endpoint == ANTHROPIC_URL else keys.PLACEHOLDER_API_KEY)
        )
        register_secret(key)
        await validate_api_key(endpoint, key)
        if (await keys.save_key(endpoint, key)).source == "memory":
            text = f"The key is kept in memory until you quit. {keys.get_keyring_error() or ''}"
            self._banners.show_banner(_KEY_STORAGE_BANNER_TOPIC, text, severity="warning")
        if endpoint != keys.get_active_endpoint(settings):
            await self._switch_endpoint(endpoint)
        self._banners.remove_error_banner()
        self._composer.setFocus()
        self.refresh_key_status()

    async def _switch_endpoint(self, endpoint: str) -> None:
        settings = select_endpoint(self._preferences.settings, endpoint)
        self._preferences.update_settings(endpoint=endpoint, other_endpoints=settings.other_endpoints)
        await self._selection_controller.refresh_models()
        if (model_ids := self._selection_controller.model_ids) and settings.model not in model_ids:
            self._preferences.update_settings(model=model_ids[0])
