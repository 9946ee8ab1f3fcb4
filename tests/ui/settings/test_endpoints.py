"""Tests for the endpoints settings page: endpoint URLs, API keys and keyring states."""

import keyring
import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QLineEdit

from tests.support.keyrings import HangingKeyring, LockedKeyring
from tests.support.polling import wait_until
from tests.support.server import MockApiServer
from workbench.security import keyring_store
from workbench.settings.store import load_settings, save_settings

INVALID_KEY = "sk-ant-a-key-that-the-server-refuses"


@pytest.fixture
def configured_endpoint(server, monkeypatch):
    """Save `server.url` as the endpoint, and unset the variables in `server.environment`."""
    for name in server.environment:
        monkeypatch.delenv(name)
    save_settings(endpoint=server.url)


def is_secret_displayed(dialog, secret):
    return secret in dialog.visible_text or any(
        secret in field.displayText() for field in dialog.window.findChildren(QLineEdit)
    )


async def test_key_is_verified_stored_removed_and_never_displayed(
    dialog, configured_endpoint, server, system_keyring
):
    await dialog.show_page("endpoints")
    await dialog.submit_field("API key", INVALID_KEY)
    assert (
        "rejected the key, so it was not saved" in dialog.visible_text
        and not system_keyring.passwords
        and not is_secret_displayed(dialog, INVALID_KEY)
    )
    await dialog.submit_field("API key", f" {server.key} ")
    await dialog.wait_for_text("in the system keyring")
    assert system_keyring.passwords == {server.url: server.key} and not is_secret_displayed(
        dialog, server.key
    )
    server.key = "revoked-since-then"
    await dialog.run_action("Check")
    assert "The server rejected the key" in dialog.visible_text
    await dialog.run_action("Remove key", dialog_button="Remove")
    await dialog.wait_for_text("No key is saved")
    assert not system_keyring.passwords


async def test_close_waits_for_key_verification(dialog, configured_endpoint, server, system_keyring):
    await dialog.show_page("endpoints")
    dialog.fill_field("API key", server.key)
    dialog.press_keys("Return")
    await dialog.close_dialog()
    assert system_keyring.passwords == {server.url: server.key}


async def test_keys_are_scoped_to_endpoint_and_removed_with_it(
    dialog, configured_endpoint, server, system_keyring
):
    await dialog.show_page("endpoints")
    await dialog.submit_field("API key", server.key)
    dialog.fill_field("API key", "half-typed")
    with MockApiServer() as local_server:
        local_server.emulate_llama()
        await dialog.submit_field("New endpoint", f"{local_server.url}/v1/")
        assert load_settings().endpoint == local_server.url
        await dialog.run_action("This server needs no key")
        assert dialog.find_control("API key").text() == ""
        assert [server.key in str(request.headers) for request in local_server.other_requests] == [False]
    await dialog.run_action(server.url)
    await dialog.run_action(f"Remove {local_server.url}", dialog_button="Remove")
    assert (load_settings().endpoint, load_settings().other_endpoints) == (server.url, [])
    assert list(system_keyring.passwords) == [server.url]


async def test_invalid_url_is_rejected_without_clearing_field(dialog, configured_endpoint, server):
    await dialog.show_page("endpoints")
    await dialog.submit_field("New endpoint", "localhost:11434")
    assert (
        "must start with http://" in dialog.visible_text
        and dialog.find_control("New endpoint").text() == "localhost:11434"
    )
    assert load_settings().endpoint == server.url


async def test_page_reports_environment_overrides(dialog, server):
    await dialog.show_page("endpoints")
    await dialog.wait_for_text("comes from ANTHROPIC_API_KEY")
    assert "ANTHROPIC_BASE_URL overrides" in dialog.visible_text and server.url in dialog.visible_text
    assert not dialog.find_button("Remove key") and not is_secret_displayed(dialog, server.key)


async def test_page_reports_in_memory_key_without_keyring(dialog, configured_endpoint, server):
    await dialog.show_page("endpoints")
    await dialog.submit_field("API key", server.key)
    await dialog.wait_for_text("in memory only, until you quit. No system keyring was found")


async def test_hanging_keyring_does_not_block_and_updates_page_on_unlock(
    dialog, configured_endpoint, server, monkeypatch
):
    monkeypatch.setattr(keyring_store, "KEYRING_TIMEOUT_SECONDS", 0.01)
    keyring.set_keyring(backend := HangingKeyring())
    backend.passwords[server.url] = server.key
    await dialog.show_page("endpoints")
    await dialog.wait_for_text("is not responding")
    await dialog.show_page("limits")
    await dialog.submit_field("Steps", "9")
    assert load_settings().limits.steps == 9
    await dialog.show_page("endpoints")
    backend.unlocked.set()
    await dialog.wait_for_text("in the system keyring")


async def test_reactivation_with_locked_keyring_refreshes_only_if_settings_changed(
    dialog, configured_endpoint
):
    keyring.set_keyring(LockedKeyring())
    await dialog.show_page("endpoints")
    await dialog.wait_for_text("The keyring is locked")
    change_signals = []
    dialog.window.settings_changed.connect(lambda: change_signals.append(1))
    QApplication.sendEvent(dialog.window, QEvent(QEvent.Type.ActivationChange))
    assert not change_signals
    save_settings(other_endpoints=["http://127.0.0.1:1"])
    QApplication.sendEvent(dialog.window, QEvent(QEvent.Type.ActivationChange))
    await wait_until(lambda: dialog.find_button("http://127.0.0.1:1"))
