"""Per-endpoint API keys and other secrets, stored in the keyring or in memory and never in a file."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from workbench.common.errors import WorkbenchError
from workbench.security.environment import get_environment_key
from workbench.security.keyring_store import Credential, KeyringStore
from workbench.settings.schema import ANTHROPIC_URL, Settings
from workbench.settings.store import load_settings

MAX_KEY_CHARS = 8192  # servers reject longer headers
PLACEHOLDER_API_KEY = "none"  # the client always sends a key, and a local server accepts any value
_DEFAULT_PORTS = {"http": 80, "https": 443}

credential_store = KeyringStore()


def normalize_endpoint(url: str) -> str:
    """Return the canonical form of `url`, or raise WorkbenchError if it is not a valid endpoint.

    A trailing /v1 is removed, because the client appends it.
    """
    try:
        url_parts = urlsplit(url.strip())
        port = url_parts.port
    except ValueError as error:
        raise WorkbenchError(f"The endpoint is not a valid URL: {error}.") from error
    if url_parts.username is not None or url_parts.query or url_parts.fragment:
        raise WorkbenchError("An endpoint URL cannot contain a user name, a password, a ? or a #.")
    if url_parts.scheme not in _DEFAULT_PORTS or not url_parts.hostname:
        raise WorkbenchError(f"The endpoint {url!r} must start with http:// or https:// and a host.")
    host = f"[{url_parts.hostname}]" if ":" in url_parts.hostname else url_parts.hostname
    if port not in (None, _DEFAULT_PORTS[url_parts.scheme]):
        host += f":{port}"
    return f"{url_parts.scheme}://{host}{url_parts.path.rstrip('/').removesuffix('/v1')}"


def get_active_endpoint(settings: Settings) -> str:
    """Return the normalised endpoint in use: ANTHROPIC_BASE_URL if set, otherwise `settings.endpoint`."""
    return normalize_endpoint(get_environment_endpoint() or settings.endpoint)


def normalize_key(raw_key: str) -> str:
    """Return `raw_key` stripped. Raise WorkbenchError if it is empty, too long or not visible ASCII."""
    key = raw_key.strip()
    if not key:
        raise WorkbenchError("The key is empty.")
    if len(key) > MAX_KEY_CHARS:
        raise WorkbenchError(f"The key is too long: the limit is {MAX_KEY_CHARS:,} characters.")
    if not all("!" <= character <= "~" for character in key):
        raise WorkbenchError("The key contains a space, a line break or a special character. Copy it again.")
    return key


async def load_key(endpoint: str) -> Credential | None:
    """Return the API key for `endpoint`, preferring ANTHROPIC_API_KEY if `is_environment_endpoint`.

    After a result of None, `get_keyring_error` distinguishes a keyring failure from a missing key.
    """
    if (key := get_environment_key()) and is_environment_endpoint(endpoint):
        return Credential(normalize_key(key), "environment")
    return await credential_store.load_credential(normalize_endpoint(endpoint))


async def register_active_key() -> None:
    """Load the active endpoint's key so that it is masked, for example in an imported transcript.

    Masking covers only the keys that this process has loaded or saved.
    """
    with suppress(WorkbenchError):  # with invalid settings there is no active key
        await load_key(get_active_endpoint(load_settings()))


async def save_key(endpoint: str, value: str) -> Credential:
    """Validate and store `value` as the API key for `endpoint`.

    The returned credential's `source` is "memory" if the keyring did not store it.
    """
    return await credential_store.save_credential(normalize_endpoint(endpoint), normalize_key(value))


async def delete_key(endpoint: str) -> None:
    """Delete the stored API key for `endpoint`. Raise WorkbenchError if the keyring fails."""
    await credential_store.delete_credential(normalize_endpoint(endpoint))


async def load_secret(name: str) -> str | None:
    """Return the secret `name`, or None if it is not stored or the keyring is unavailable."""
    credential = await credential_store.load_credential(_build_secret_account_name(name))
    return credential.value if credential else None


async def save_secret(name: str, value: str) -> Credential:
    """Store `value` as the secret `name`. The result's `source` is "memory" if the keyring failed."""
    return await credential_store.save_credential(_build_secret_account_name(name), value)


async def delete_secret(name: str) -> None:
    """Delete the secret `name`. Raise WorkbenchError if the keyring fails."""
    await credential_store.delete_credential(_build_secret_account_name(name))


def get_keyring_error() -> str | None:
    """Return the error message of the latest keyring request if it failed or is pending, otherwise None."""
    return credential_store.error_message


def is_keyring_pending() -> bool:
    """Return whether a keyring request is in progress, usually because of an unlock prompt."""
    return credential_store.is_pending


async def wait_for_keyring() -> None:
    """Wait, with no timeout, for pending keyring requests. A load that timed out can then be repeated."""
    await credential_store.wait_until_idle()


def get_environment_endpoint() -> str:
    """Return ANTHROPIC_BASE_URL, or an empty string if it is not set."""
    return os.environ.get("ANTHROPIC_BASE_URL", "").strip()


def is_environment_endpoint(endpoint: str) -> bool:
    """Return whether `endpoint` is the one that may receive the environment's API key and headers."""
    return normalize_endpoint(endpoint) == normalize_endpoint(get_environment_endpoint() or ANTHROPIC_URL)


def _build_secret_account_name(name: str) -> str:
    """Prefix `name` so that it cannot collide with an endpoint's keyring account."""
    return f"secret:{name}"
