"""A fixture that runs a real Secret Service keyring."""

import os
import signal
import subprocess
from contextlib import closing

import pytest

from tests.support.polling import wait_until
from tests.support.system_requirements import require_program

SESSION_SCRIPT = """echo "$DBUS_SESSION_BUS_ADDRESS"
printf password | gnome-keyring-daemon --foreground --unlock --components=secrets"""


@pytest.fixture
async def secret_service(tmp_path, monkeypatch):
    """The default collection of an unlocked GNOME Keyring with a private D-Bus and home directory."""
    require_program("gnome-keyring-daemon")
    user_home = tmp_path / "user"
    user_home.mkdir(mode=0o700)
    environment = {"PATH": os.environ["PATH"], "HOME": str(user_home), "XDG_RUNTIME_DIR": str(user_home)}
    command = [require_program("dbus-run-session"), "--", "sh", "-c", SESSION_SCRIPT]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as session:
        try:
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", session.stdout.readline().strip())
            monkeypatch.setenv("XDG_CONFIG_HOME", str(user_home))
            monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
            import secretstorage
            from jeepney.bus_messages import message_bus

            with closing(secretstorage.dbus_init()) as bus:
                # Calling the service before it has started would activate a second, locked instance.
                owner_query = message_bus.NameHasOwner("org.freedesktop.secrets")
                await wait_until(lambda: bus.send_and_get_reply(owner_query).body[0])
                yield secretstorage.get_default_collection(bus)
        finally:
            os.killpg(session.pid, signal.SIGKILL)
