"""The first-launch page, which asks for an API key and offers a custom endpoint or the demo."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QScrollArea

from workbench.settings.schema import ANTHROPIC_URL
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
    create_surface,
    hide_widget,
    set_accessible_name,
    set_style_property,
)

KEY_STORAGE_MESSAGE = "The key is checked, then stored in the system keyring. It is never written to a file."
CUSTOM_ENDPOINT_MESSAGE = (
    "Use any server that supports the Messages API. If it needs no key, leave the key blank."
)


class KeyPage(QScrollArea):
    """A form for an API key and an optional base URL. The receiver of `key_submitted` validates them."""

    key_submitted = Signal(str, str)  # endpoint, API key
    demo_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.key_field = set_accessible_name(QLineEdit(placeholderText="API key"), "API key")
        self.key_field.setEchoMode(QLineEdit.EchoMode.Password)
        self.endpoint_field = hide_widget(
            QLineEdit(placeholderText="Base URL, such as http://localhost:11434")
        )
        self.endpoint_field.setAccessibleName("Base URL")
        self.message_label = create_label(KEY_STORAGE_MESSAGE, "small", wrap=True)
        self._connect_button = create_button("Connect", self._submit_key, variant="primary")
        self._custom_endpoint_button = create_button(
            "Use another server", self._show_endpoint_field, variant="quiet"
        )
        demo_button = create_button("Try the scripted demo", self.demo_requested.emit, icon_name="play")
        intro_text = "Claude works on your files while you watch every step and approve every change."
        form_layout = create_column(
            self.endpoint_field, create_row(self.key_field, self._connect_button), self.message_label
        )
        heading_labels = (
            create_label("Welcome to Workbench", "headline"),
            create_label(intro_text, "muted", wrap=True),
        )
        button_row = create_row(demo_button, self._custom_endpoint_button, STRETCH)
        card = create_surface(create_column(*heading_labels, 10, form_layout, 10, button_row))
        card.setMaximumWidth(theme.scale_px(460))
        center_layout = create_row(STRETCH, card, STRETCH)
        center_layout.setStretch(1, 100)
        self.setWidget(create_surface(create_column(STRETCH, center_layout, STRETCH, margins=20)))
        self.setWidgetResizable(True)
        self.setFocusProxy(self.key_field)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for field in (self.key_field, self.endpoint_field):
            field.returnPressed.connect(self._submit_key)

    def set_endpoint(self, endpoint: str) -> None:
        """Show `endpoint`, the destination of the key, in `endpoint_field` unless it is `ANTHROPIC_URL`."""
        if endpoint != ANTHROPIC_URL:
            self.endpoint_field.setText(endpoint)
            self._show_endpoint_field()

    def show_validation_progress(self) -> None:
        """Show that the key is being validated, and disable submission until `show_validation_result`."""
        self._set_message("Checking the key…", "small")
        self._connect_button.setEnabled(False)

    def show_validation_result(self, error_message: str = "") -> None:
        """Enable submission and show `error_message`. If it is empty (success), clear `key_field`."""
        self._set_message(error_message or KEY_STORAGE_MESSAGE, "danger" if error_message else "small")
        self._connect_button.setEnabled(True)
        if not error_message:
            self.key_field.clear()

    def _set_message(self, text: str, role: str) -> None:
        self.message_label.setText(text)
        set_style_property(self.message_label, "role", role)

    def _show_endpoint_field(self) -> None:
        self._custom_endpoint_button.hide()
        self.endpoint_field.show()
        self._set_message(f"{CUSTOM_ENDPOINT_MESSAGE} {KEY_STORAGE_MESSAGE}", "small")

    def _submit_key(self) -> None:
        if self._connect_button.isEnabled():
            # If the field is visible but blank, the key may be for another server. Defaulting to
            # ANTHROPIC_URL would send it to Anthropic.
            endpoint = ANTHROPIC_URL if self.endpoint_field.isHidden() else self.endpoint_field.text().strip()
            self.key_submitted.emit(endpoint, self.key_field.text().strip())
