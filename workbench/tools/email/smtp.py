"""The SMTP client. The password and the message are sent only over a verified TLS connection."""

import asyncio
import importlib
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from workbench.common.errors import WorkbenchError
from workbench.settings.keys import load_secret
from workbench.settings.schema import SmtpSettings

if TYPE_CHECKING:
    import aiosmtplib

IDLE_TIMEOUT_SECONDS = 60
# The real host name would be disclosed to every recipient in a Received header.
_LOCAL_HOSTNAME = "[127.0.0.1]"


def get_password_secret_name(account: SmtpSettings) -> str:
    """Return the keyring name of the password for `account`.

    The name includes the host and user name, so changing either cannot send the password to another account.
    """
    return "smtp:" + json.dumps([account.host.strip().lower(), account.username])


async def check_account(account: SmtpSettings) -> None:
    """Connect and log in to `account` without sending a message. Raises WorkbenchError on failure."""
    async with _open_session(account):
        pass


async def send_message(
    account: SmtpSettings, sender: str, recipients: list[str], message: bytes
) -> dict[str, str]:
    """Send `message` and return the server's reason for each recipient that it refused.

    Raises WorkbenchError if the connection fails, or the server refuses the message or all recipients.
    """
    async with _open_session(account) as client:
        import aiosmtplib

        try:
            refusals, _ = await client.sendmail(sender, recipients, message)
        except aiosmtplib.SMTPRecipientsRefused as error:
            reasons_text = "; ".join(
                f"{refusal.recipient}: {refusal.message}" for refusal in error.recipients
            )
            raise WorkbenchError(f"Nothing was sent. The server refused {reasons_text}") from error
        except aiosmtplib.SMTPResponseException as error:
            raise WorkbenchError(f"Nothing was sent. Server response: {error.message}") from error
        except (aiosmtplib.SMTPException, OSError) as error:
            raise WorkbenchError(
                f"The connection failed while sending ({error}), so the message may have been delivered. "
                "Do not send it again unless the user asks."
            ) from error
    return {recipient: response.message for recipient, response in refusals.items()}


@asynccontextmanager
async def _open_session(account: SmtpSettings) -> AsyncIterator["aiosmtplib.SMTP"]:
    password = await load_secret(get_password_secret_name(account)) if account.username else None
    if account.username and password is None:
        raise WorkbenchError(
            f"No password is saved for {account.username} at {account.host}. Add it in Settings."
        )
    tls_context = await asyncio.to_thread(_load_smtp_dependencies)
    import aiosmtplib

    client = aiosmtplib.SMTP(
        hostname=account.host.strip(),
        port=account.port,
        username=account.username or None,
        password=password,
        use_tls=account.security == "tls",
        start_tls=account.security == "starttls",
        tls_context=tls_context,
        local_hostname=_LOCAL_HOSTNAME,
        timeout=IDLE_TIMEOUT_SECONDS,
    )
    try:
        await _connect_client(client, account)
        yield client
        with suppress(aiosmtplib.SMTPException, OSError):  # a failed QUIT does not affect delivery
            await client.quit(timeout=1)
    finally:
        client.close()


async def _connect_client(client: "aiosmtplib.SMTP", account: SmtpSettings) -> None:
    import aiosmtplib

    try:
        await client.connect()
    except aiosmtplib.SMTPAuthenticationError as error:
        raise WorkbenchError(f"{account.host} rejected the user name or password: {error.message}") from error
    except (aiosmtplib.SMTPException, OSError, ValueError) as error:
        raise WorkbenchError(
            f"Nothing was sent. A secure connection to {account.host}:{account.port} failed: {error}"
        ) from error


def _load_smtp_dependencies() -> ssl.SSLContext:
    """Import `aiosmtplib` and return a TLS context. Both operations block, so call this in a thread."""
    from workbench.common.http_config import create_ssl_context

    importlib.import_module("aiosmtplib")
    return create_ssl_context()
