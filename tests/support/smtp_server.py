"""A real SMTP server on loopback, with a certificate from a temporary certificate authority."""

import email
import email.policy
import socket
import ssl

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from workbench.settings.keys import save_secret
from workbench.settings.schema import SmtpSettings
from workbench.settings.store import save_settings
from workbench.tools.email.smtp import get_password_secret_name

PASSWORD = "a-password-for-the-test-server"


class SmtpServer:
    """Records `envelopes` and `logins` inside its `with` block. `security` is "starttls", "tls" or "none".

    If `should_disconnect` is set, the server drops the connection before it acknowledges a message.
    """

    def __init__(self, directory, monkeypatch, security="starttls", certificate_host="127.0.0.1"):
        self.envelopes, self.logins, self.should_disconnect = [], [], False
        authority = trustme.CA()
        authority.cert_pem.write_to_path(directory / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(directory / "authority.pem"))
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(certificate_host).configure_cert(tls)
        options = {"starttls": {"tls_context": tls}, "tls": {"ssl_context": tls}, "none": {}}[security]
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            port = probe_socket.getsockname()[1]
        self._controller = Controller(
            self,
            "127.0.0.1",
            port,
            server_hostname="mail.test",
            authenticator=self._authenticate_login,
            auth_require_tls=False,
            **options,
        )
        security = "tls" if security == "tls" else "starttls"
        self.account = SmtpSettings("127.0.0.1", "Me <me@example.com>", port, "me", security)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def save_account(self, password=PASSWORD):
        """Save `account` in the settings and `password` in the keyring."""
        save_settings(smtp=self.account)
        await save_secret(get_password_secret_name(self.account), password)

    def get_message(self):
        """Return the received message, parsed. Raises ValueError unless there is exactly one."""
        (envelope,) = self.envelopes
        return email.message_from_bytes(envelope.content, policy=email.policy.default)

    def _authenticate_login(self, server, session, envelope, mechanism, login):
        self.logins.append(login.login.decode())
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        """Reject recipients named "nobody", and accept all others."""
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        if self.should_disconnect:
            server.transport.abort()
        return "250 OK"
