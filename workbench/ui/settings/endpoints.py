"""The settings page that selects the API endpoint and manages its key."""

from functools import partial

from PySide6.QtWidgets import QButtonGroup, QFrame, QRadioButton

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.providers.base import ProviderError
from workbench.providers.factory import validate_api_key
from workbench.security.keyring_store import Credential
from workbench.security.masking import register_secret
from workbench.settings import keys
from workbench.settings.endpoints import list_endpoints, remove_endpoint, select_endpoint
from workbench.settings.schema import ANTHROPIC_URL
from workbench.ui.settings.cards import ListCard, create_card_row, create_paragraph, create_path_label
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import create_form_field
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets import (
    STRETCH,
    confirm_action,
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    escape_mnemonics,
    format_plain_tooltip,
    set_style_property,
)

_KEY_SOURCE_MESSAGES = {
    "keyring": "The key is in the system keyring.",
    "memory": "The key is in memory only, until you quit.",
    "environment": "The key comes from ANTHROPIC_API_KEY, which overrides the keyring until you unset it.",
    None: "No key is saved.",
}


class EndpointsPage(SettingsPage):
    """Adds, selects and removes endpoints, and shows the key card for the active endpoint."""

    title = "Endpoints and keys"
    description = (
        "Anthropic, or any server that supports the Messages API. Each key is sent only to its endpoint."
    )

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        self._button_group = QButtonGroup(self)
        self._endpoint_list = ListCard(self._create_endpoint_row)
        self._override_label = create_paragraph(role="warning")
        self._url_field = create_form_field("New endpoint", "Base URL, such as http://localhost:11434")
        self._url_field.returnPressed.connect(self._handle_add_request)
        self._key_card = ApiKeyCard(self)
        add_endpoint_row = create_row(
            self._url_field, create_button("Add endpoint", self._handle_add_request)
        )
        endpoint_items = self._override_label, self._endpoint_list, add_endpoint_row
        self.set_body(*endpoint_items, 12, create_label("Key", "strong"), self._key_card, STRETCH)

    @property
    def has_unsaved_changes(self) -> bool:
        return bool(self._url_field.text().strip()) or self._key_card.has_unsaved_changes

    def refresh_controls(self) -> None:
        self._endpoint_list.set_items(list_endpoints(self.settings))
        for endpoint, endpoint_row in self._endpoint_list.row_widgets.items():
            endpoint_row.set_endpoint_selected(endpoint == self.settings.endpoint)
        environment_endpoint = keys.get_environment_endpoint()
        self._override_label.setText("ANTHROPIC_BASE_URL overrides this selection until you unset it.")
        self._override_label.setVisible(bool(environment_endpoint))
        self.start_loading(self._key_card.load_key_status())

    def _create_endpoint_row(self, endpoint: str) -> "_EndpointRow":
        endpoint_row = _EndpointRow(endpoint)
        self._button_group.addButton(endpoint_row.radio_button)
        endpoint_row.radio_button.clicked.connect(
            lambda: self.save_update(partial(select_endpoint, endpoint=endpoint))
        )
        endpoint_row.remove_button.clicked.connect(lambda: self.start_action(self._remove_endpoint(endpoint)))
        return endpoint_row

    def _handle_add_request(self) -> None:
        self.start_action(self._add_endpoint(), "Endpoint added and selected.")

    async def _add_endpoint(self) -> None:
        endpoint = keys.normalize_endpoint(self._url_field.text())
        await self.editor.apply_update(partial(select_endpoint, endpoint=endpoint))
        self._url_field.clear()
        self._key_card.setFocus()

    async def _remove_endpoint(self, endpoint: str) -> None:
        text = f"{format_single_line(endpoint)} will be removed, and its key deleted from the keyring."
        if await confirm_action(self, "Remove this endpoint?", text, "Remove", danger=True):
            await keys.delete_key(endpoint)
            await self.editor.apply_update(partial(remove_endpoint, endpoint=endpoint))
            self.show_message("Endpoint and key removed.")


class ApiKeyCard(QFrame):
    """Saves, verifies and removes the active endpoint's API key. Shows its source, never its value."""

    def __init__(self, page: SettingsPage) -> None:
        super().__init__()
        self._page = page
        self._endpoint_label = create_path_label()
        self.status_label = create_paragraph()
        self._key_field = create_form_field("API key", secret=True)
        self._key_field.returnPressed.connect(self._handle_save_request)
        self._check_button = create_button("Check", lambda: page.start_action(self._verify_stored_key()))
        self._remove_button = create_button(
            "Remove key", lambda: page.start_action(self._remove_stored_key()), variant="danger"
        )
        self._no_key_button = create_button(
            "This server needs no key",
            lambda: page.start_action(self._verify_and_save_key(keys.PLACEHOLDER_API_KEY)),
        )
        input_row = create_row(
            self._key_field, create_button("Save key", self._handle_save_request, variant="primary")
        )
        button_row = create_row(self._check_button, self._remove_button, self._no_key_button, STRETCH)
        self.setLayout(
            create_column(self._endpoint_label, self.status_label, input_row, button_row, margins=14)
        )
        self.setProperty("surface", "card")
        self.setFocusProxy(self._key_field)
        self._show_key_status(None, "Reading the keyring…")

    @property
    def _active_endpoint(self) -> str:
        return keys.get_active_endpoint(self._page.settings)

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether a key has been entered but not saved."""
        return bool(self._key_field.text().strip())

    async def load_key_status(self) -> None:
        """Look up the active endpoint's key and show where it is stored.

        If a keyring request is still pending, wait for it, and refresh the page if it succeeds.
        """
        endpoint = self._active_endpoint
        if endpoint != self._endpoint_label.text():
            self._endpoint_label.setText(endpoint)
            self._key_field.clear()  # a key entered for one endpoint must not be sent to another
            self._show_key_status(None, "Reading the keyring…")
        credential = await keys.load_key(endpoint)
        if endpoint != self._active_endpoint:
            return
        keyring_error = "" if credential and credential.source != "memory" else keys.get_keyring_error() or ""
        source_message = _KEY_SOURCE_MESSAGES[credential.source if credential else None]
        self._show_key_status(credential, f"{source_message} {keyring_error}".strip())
        if keyring_error and keys.is_keyring_pending():
            await keys.wait_for_keyring()
            # Reloading after the user denied access would reopen the unlock prompt.
            if not keys.get_keyring_error():
                self._page.editor.reload_settings()

    def _show_key_status(self, credential: Credential | None, status_message: str) -> None:
        self.status_label.setText(status_message)
        role = "warning" if credential and credential.source == "memory" else "muted"
        set_style_property(self.status_label, "role", role)
        self._key_field.setPlaceholderText("Paste another key to replace it" if credential else "Paste a key")
        self._check_button.setVisible(credential is not None)
        self._remove_button.setVisible(credential is not None and credential.source != "environment")
        self._no_key_button.setVisible(credential is None and self._endpoint_label.text() != ANTHROPIC_URL)

    def _handle_save_request(self) -> None:
        self._page.start_action(self._verify_and_save_key(self._key_field.text()))

    async def _verify_and_save_key(self, input_text: str) -> None:
        """Verify the API key in `input_text` with the active endpoint, and save it.

        Raise `WorkbenchError` without saving if the endpoint rejects the key. For any other `ProviderError`,
        save the key and show a warning.
        """
        endpoint, warning_message = self._active_endpoint, ""
        register_secret(key := keys.normalize_key(input_text))
        self._page.show_message("Checking the key…")
        try:
            await validate_api_key(endpoint, key)
        except ProviderError as error:
            if error.kind == "key":
                raise WorkbenchError(f"{endpoint} rejected the key, so it was not saved.") from error
            warning_message = f"The key was saved, but could not be verified. {error}"
        await keys.save_key(endpoint, key)
        self._key_field.clear()
        self._page.show_message(
            warning_message or "The key works.", "warning" if warning_message else "success"
        )
        self._page.editor.reload_settings()

    async def _verify_stored_key(self) -> None:
        if credential := await keys.load_key(endpoint := self._active_endpoint):
            self._page.show_message("Checking the key…")
            await validate_api_key(endpoint, credential.value)
            self._page.show_message("The key works.", "success")

    async def _remove_stored_key(self) -> None:
        endpoint = self._active_endpoint
        text = f"Nothing can be sent to {endpoint} until you add a key again."
        if await confirm_action(self, "Remove this key?", text, "Remove", danger=True):
            await keys.delete_key(endpoint)
            self._page.show_message("Key removed.")
            self._page.editor.reload_settings()


class _EndpointRow(QFrame):
    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self._is_removable = endpoint != ANTHROPIC_URL
        self.radio_button = QRadioButton(
            escape_mnemonics(format_single_line(endpoint)) if self._is_removable else "Anthropic"
        )
        self.radio_button.setToolTip(format_plain_tooltip(endpoint))
        self.radio_button.setMinimumWidth(1)
        self.remove_button = create_icon_button("close", f"Remove {endpoint}")
        layout = create_card_row(self.radio_button, self.remove_button)
        layout.addStrut(self.remove_button.sizeHint().height())
        self.setLayout(layout)

    def set_endpoint_selected(self, is_selected: bool) -> None:
        """Set the checked state of the radio button to `is_selected`.

        The remove button is hidden if `is_selected` is true or the endpoint is `ANTHROPIC_URL`.
        """
        self.radio_button.setChecked(is_selected)
        self.remove_button.setVisible(self._is_removable and not is_selected)
