"""Credential storage in the system keyring, falling back to memory if the keyring is unavailable."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from workbench.common.errors import WorkbenchError
from workbench.common.threads import start_daemon_thread
from workbench.security.masking import register_secret

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

KEYRING_SERVICE_NAME = "workbench"
KEYRING_TIMEOUT_SECONDS = 3.0
MAX_WINDOWS_SECRET_CHARS = 1280  # a credential holds 2,560 bytes of UTF-16
_NO_KEYRING_MESSAGE = "No system keyring was found. On Linux, install and start GNOME Keyring or KWallet."
_KEYRING_TIMEOUT_MESSAGE = "The keyring is not responding. If it is asking for your password, unlock it."


@dataclass(frozen=True)
class Credential:
    """A secret value and where it is stored. `repr` omits the value."""

    value: str = field(repr=False)
    source: Literal["environment", "keyring", "memory"]


class KeyringStore:
    """Asynchronous, cached access to a keyring that may be missing, locked, broken or unresponsive.

    A request that exceeds KEYRING_TIMEOUT_SECONDS continues in a background thread and completes when the
    keyring is unlocked.
    """

    def __init__(self) -> None:
        self._cache: dict[str, Credential] = {}
        # A request's result is its error message, or None on success.
        self._last_request: Future[str | None] = Future()
        self._last_request.set_result(None)

    @property
    def is_pending(self) -> bool:
        """Whether a keyring request is still in progress."""
        return not self._last_request.done()

    @property
    def error_message(self) -> str | None:
        """Why the latest request failed or is still pending, for the user; None if it succeeded."""
        return _KEYRING_TIMEOUT_MESSAGE if self.is_pending else self._last_request.result()

    async def wait_until_idle(self) -> None:
        """Wait, without a timeout, until all submitted requests have completed."""
        await asyncio.wrap_future(self._last_request)

    async def load_credential(self, account: str) -> Credential | None:
        """Return the credential for `account`, or None if it is absent or the keyring is unavailable."""

        def read_password(keyring: "KeyringBackend") -> None:
            if value := keyring.get_password(KEYRING_SERVICE_NAME, account):
                register_secret(value)
                self._cache.setdefault(account, Credential(value, "keyring"))

        if account not in self._cache:
            await self._submit_request(read_password)
        return self._cache.get(account)

    async def save_credential(self, account: str, value: str) -> Credential:
        """Store `value` for `account`. The result's `source` is "memory" if the keyring has not saved it."""

        def write_password(keyring: "KeyringBackend") -> None:
            # The Windows backend's error for an oversized secret does not state the cause.
            if sys.platform == "win32" and len(value) > MAX_WINDOWS_SECRET_CHARS:
                raise WorkbenchError(
                    f"Windows stores secrets of at most {MAX_WINDOWS_SECRET_CHARS:,} characters."
                )
            keyring.set_password(KEYRING_SERVICE_NAME, account, value)
            if self._cache.get(account) is memory_credential:
                self._cache[account] = Credential(value, "keyring")

        register_secret(value)
        memory_credential = self._cache[account] = Credential(value, "memory")
        await self._submit_request(write_password)
        return self._cache.get(account, memory_credential)

    async def delete_credential(self, account: str) -> None:
        """Remove the credential for `account` from memory and from the keyring, if there is one.

        Raise WorkbenchError if the keyring fails or times out.
        """

        def delete_password(keyring: "KeyringBackend") -> None:
            # Check for the entry first, because backends raise the same error for a missing entry as for
            # a real failure.
            if keyring.get_password(KEYRING_SERVICE_NAME, account) is not None:
                keyring.delete_password(KEYRING_SERVICE_NAME, account)
            if (cached_credential := self._cache.get(account)) and cached_credential.source == "keyring":
                self._cache.pop(account, None)

        self._cache.pop(account, None)
        if (error_message := await self._submit_request(delete_password)) not in (None, _NO_KEYRING_MESSAGE):
            raise WorkbenchError(f"The credential could not be removed from the keyring. {error_message}")

    async def _submit_request(self, request: Callable[["KeyringBackend"], None]) -> str | None:
        """Run `request` after all previous requests. Return an error message, or None on success."""

        def run_request(previous_request: Future[str | None]) -> str | None:
            wait([previous_request])
            return _execute_request(request)

        future = self._last_request = start_daemon_thread(run_request, self._last_request)
        try:
            # `asyncio.wait_for` can swallow a cancellation on Python 3.11.
            async with asyncio.timeout(KEYRING_TIMEOUT_SECONDS):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            return _KEYRING_TIMEOUT_MESSAGE


def _execute_request(request: Callable[["KeyringBackend"], None]) -> str | None:
    from keyring.errors import KeyringLocked

    try:
        if (keyring := _find_secure_backend()) is None:
            return _NO_KEYRING_MESSAGE
        request(keyring)
    except KeyringLocked:
        return "The keyring is locked. Unlock it and try again."
    except Exception as error:  # backends propagate arbitrary platform exceptions
        return f"The keyring failed: {str(error) or type(error).__name__}"
    return None


def _find_secure_backend() -> "KeyringBackend | None":
    """Return the first `recommended` backend, which excludes plain-text and null backends, or None."""
    from keyring.backends.chainer import ChainerBackend
    from keyring.core import get_keyring, recommended

    default_backend = get_keyring()
    candidates = (
        default_backend.backends if isinstance(default_backend, ChainerBackend) else [default_backend]
    )
    return next(filter(recommended, candidates), None)
