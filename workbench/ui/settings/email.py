"""The settings page for the SMTP account that `send_email` uses."""

from typing import Literal

from msgspec.structs import replace
from PySide6.QtWidgets import QFormLayout, QLineEdit

from workbench.common.errors import WorkbenchError
from workbench.settings import keys
from workbench.settings.schema import SmtpSettings
from workbench.tools.email.message import parse_sender_address
from workbench.tools.email.smtp import check_account, get_password_secret_name
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import OptionComboBox, create_form_field, parse_integer
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets import (
    STRETCH,
    confirm_action,
    create_button,
    create_label,
    create_row,
    create_surface,
    set_accessible_name,
)

SmtpSecurity = Literal["starttls", "tls"]

_SECURITY_LABELS: dict[SmtpSecurity, str] = {"starttls": "STARTTLS", "tls": "TLS"}
_DEFAULT_PORTS = {"starttls": "587", "tls": "465"}
_EMPTY_ACCOUNT = SmtpSettings("", "")


class EmailPage(SettingsPage):
    """Saves, verifies and removes the SMTP account. The password is stored in the keyring."""

    title = "Email"
    description = "Add an SMTP account to let the model draft email. You see each message before it is sent."

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        self._displayed_account: SmtpSettings | None = None
        self._sender_field = create_form_field("From", "Your name <you@example.com>")
        self._host_field = create_form_field("SMTP server", "smtp.example.com")
        self._security_combo = set_accessible_name(
            OptionComboBox(_SECURITY_LABELS, lambda _: self._update_port_placeholder()), "Security"
        )
        self._port_field = create_form_field("Port")
        self._username_field = create_form_field("User name", "Leave empty if the server needs no sign-in")
        self._password_field = create_form_field("Password", secret=True)
        form_layout = QFormLayout(horizontalSpacing=16, verticalSpacing=8)
        form_layout.setContentsMargins(14, 14, 14, 14)
        form_layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for field in (
            self._sender_field,
            self._host_field,
            self._security_combo,
            self._port_field,
            self._username_field,
            self._password_field,
        ):
            form_layout.addRow(create_label(field.accessibleName()), field)
        self._password_field.returnPressed.connect(self._handle_save_request)
        self._remove_button = create_button(
            "Remove account", lambda: self.start_action(self._remove_account()), variant="danger"
        )
        button_row = create_row(
            create_button("Save and check", self._handle_save_request, variant="primary"),
            STRETCH,
            self._remove_button,
        )
        self.set_body(create_surface(form_layout, "card"), button_row, STRETCH)
        self._update_port_placeholder()

    @property
    def has_unsaved_changes(self) -> bool:
        security = (self._displayed_account or _EMPTY_ACCOUNT).security
        has_modified_field = any(field.isModified() for field in self.findChildren(QLineEdit))
        return has_modified_field or self._security_combo.value != security

    def refresh_controls(self) -> None:
        account = self.settings.smtp
        self._remove_button.setVisible(account is not None)
        has_username = account and account.username
        self._password_field.setPlaceholderText(
            "Leave empty to keep the saved password" if has_username else "Stored in the keyring"
        )
        if account != self._displayed_account:
            self._displayed_account = account
            self._populate_form(account or _EMPTY_ACCOUNT)

    def _populate_form(self, account: SmtpSettings) -> None:
        self._sender_field.setText(account.sender)
        self._host_field.setText(account.host)
        self._security_combo.set_value(account.security)
        self._port_field.setText(str(account.port) if account.host else "")
        self._username_field.setText(account.username)
        self._sender_field.setCursorPosition(0)
        self._update_port_placeholder()

    def _update_port_placeholder(self) -> None:
        self._port_field.setPlaceholderText(_DEFAULT_PORTS[self._security_combo.value])

    def _parse_account_form(self) -> SmtpSettings:
        """Return the account in the form. Raise `WorkbenchError` for an invalid sender, host or port."""
        sender, host = self._sender_field.text().strip(), self._host_field.text().strip()
        parse_sender_address(sender)
        if len(host.split()) != 1 or "/" in host or host.count(":") == 1:
            raise WorkbenchError(
                "The SMTP server must be a host name without a scheme or port, such as smtp.example.com."
            )
        port = parse_integer(self._port_field.text().strip() or self._port_field.placeholderText(), 1, 65535)
        username = self._username_field.text().strip()
        return SmtpSettings(host, sender, port, username, self._security_combo.value)

    def _handle_save_request(self) -> None:
        self.start_action(self._save_and_verify_account())

    async def _save_and_verify_account(self) -> None:
        account = self._parse_account_form()
        previous_account = self.settings.smtp
        password = self._password_field.text()
        secret_name = get_password_secret_name(account)
        if password and not account.username:
            raise WorkbenchError("Enter a user name for this password.")
        if account.username and not password and await keys.load_secret(secret_name) is None:
            raise WorkbenchError(f"Enter the password. None is saved for this user at {account.host}.")
        self.show_message("Saving…")
        stored_secret = await keys.save_secret(secret_name, password) if password else None
        warning_message = f" The password is in memory only, until you quit. {keys.get_keyring_error()}"
        await self.editor.apply_update(lambda settings: replace(settings, smtp=account))
        self._password_field.setText("")
        self._populate_form(account)
        if previous_account and previous_account.username:
            previous_secret_name = get_password_secret_name(previous_account)
            if previous_secret_name != secret_name:
                await keys.delete_secret(previous_secret_name)
        is_memory_only = stored_secret and stored_secret.source == "memory"
        await self._verify_account(account, warning_message if is_memory_only else "")

    async def _verify_account(self, account: SmtpSettings, warning_message: str) -> None:
        self.show_message("Saved. Checking the account…")
        try:
            await check_account(account)
        except WorkbenchError as error:
            raise WorkbenchError(f"Saved, but the account check failed. {error}{warning_message}") from error
        self.show_message(
            f"Saved. The account works.{warning_message}", "warning" if warning_message else "success"
        )

    async def _remove_account(self) -> None:
        text = "The password will be deleted from the keyring, and the model can no longer draft email."
        account = self.settings.smtp
        if account and await confirm_action(self, "Remove this account?", text, "Remove", danger=True):
            await keys.delete_secret(get_password_secret_name(account))
            await self.editor.apply_update(lambda settings: replace(settings, smtp=None))
            self.show_message("Account and password removed.")
