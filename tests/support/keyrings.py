"""Working and faulty keyring backends. To use one in a subprocess, set PYTHON_KEYRING_BACKEND to its name."""

import threading

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked


class MemoryKeyring(KeyringBackend):
    """Stores passwords in `passwords`, keyed by user name."""

    priority = 1
    viable = False  # excludes it from automatic backend selection

    def __init__(self):
        super().__init__()
        self.passwords = {}

    def intercept_operation(self):
        """Run before each operation. Subclasses override this to inject a fault."""

    def get_password(self, service, username):
        self.intercept_operation()
        return self.passwords.get(username)

    def set_password(self, service, username, password):
        self.intercept_operation()
        self.passwords[username] = password

    def delete_password(self, service, username):
        self.intercept_operation()
        del self.passwords[username]


class PlaintextKeyring(MemoryKeyring):
    """Has the low priority of a backend that stores passwords unencrypted."""

    priority = 0.5  # the priority of the file backends in keyrings.alt


class LockedKeyring(MemoryKeyring):
    """Raises `KeyringLocked` on every operation."""

    def intercept_operation(self):
        raise KeyringLocked


class RaisingKeyring(MemoryKeyring):
    """Raises an exception that is not a `KeyringError` on every operation."""

    def intercept_operation(self):
        raise RuntimeError("the bus is disconnected")


class HangingKeyring(MemoryKeyring):
    """Blocks every operation until `unlocked` is set, like a keyring that displays an unlock prompt."""

    def __init__(self):
        super().__init__()
        self.unlocked = threading.Event()

    def intercept_operation(self):
        self.unlocked.wait()
