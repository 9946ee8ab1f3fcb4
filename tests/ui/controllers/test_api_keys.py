"""Tests for API key entry on first launch, with each keyring backend."""

import tempfile

import keyring
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QLineEdit

from tests.support.file_trees import find_files_containing
from tests.support.keyrings import HangingKeyring, LockedKeyring, RaisingKeyring
from tests.support.polling import wait_until
from tests.support.server import emit_text
from workbench.security import keyring_store
from workbench.settings.store import load_settings, save_settings


@pytest.fixture(autouse=True)
def environment_without_key(server, workspace, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    save_settings(recent_workspaces=[str(workspace)])


@pytest.fixture
def short_keyring_timeout(monkeypatch):
    """Set KEYRING_TIMEOUT_SECONDS to 0.2. A responsive keyring can exceed this timeout under load."""
    monkeypatch.setattr(keyring_store, "KEYRING_TIMEOUT_SECONDS", 0.2)


async def enter_key(driver, key):
    page = driver.composition_root.endpoint_controller.key_page
    await wait_until(page.isVisible)
    page.key_field.setFocus()
    page.key_field.selectAll()
    driver.type_text(key)
    driver.press_keys("Return")
    return page


async def test_key_is_verified_before_it_is_stored(driver, server, system_keyring):
    await driver.open_window()
    page = await enter_key(driver, "sk-ant-a-key-with-a-typo")
    await wait_until(lambda: page.message_label.property("role") == "danger")
    assert "rejected the key" in page.message_label.text() and "Settings" not in page.message_label.text()
    assert system_keyring.passwords == {}

    await enter_key(driver, server.key)
    await wait_until(lambda: "Key in system keyring" in driver.status_texts)
    assert system_keyring.passwords == {server.url: server.key}
    assert driver.window.start_page.isVisible()
    assert driver.window.composer.editor.hasFocus()


@pytest.mark.parametrize("backend_class", [None, LockedKeyring, RaisingKeyring, HangingKeyring])
async def test_key_is_stored_only_in_memory_without_usable_keyring(
    driver, short_keyring_timeout, server, home, backend_class
):
    if backend_class:
        keyring.set_keyring(backend_class())
    await driver.open_window()
    await enter_key(driver, server.key)
    await wait_until(lambda: "Key in memory until you quit" in driver.status_texts)
    assert "kept in memory" in driver.banner_text
    server.queue_responses(emit_text("Hello."))
    await driver.run_turn("Hi")
    driver.type_text(f"My key is {server.key}")
    await driver.quit_application()
    assert not find_files_containing(server.key, home)


async def test_key_page_closes_when_keyring_is_unlocked(driver, short_keyring_timeout, server):
    keyring.set_keyring(backend := HangingKeyring())
    backend.passwords[server.url] = server.key
    await driver.open_window()
    await wait_until(lambda: "No key" in driver.status_texts)
    backend.unlocked.set()
    await wait_until(driver.window.start_page.isVisible)


async def test_connecting_to_local_server_by_url_saves_endpoint_and_model(
    driver, server, monkeypatch, system_keyring
):
    server.emulate_llama()
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    await driver.open_window()
    await driver.click_button("Use another server")
    driver.composition_root.endpoint_controller.key_page.endpoint_field.setText(f" {server.url}/v1/")
    await driver.click_button("Connect")
    await wait_until(lambda: (load_settings().endpoint, load_settings().model) == (server.url, "local.gguf"))


async def test_message_sent_without_key_is_restored_as_draft(driver, home):
    await driver.open_window()
    await wait_until(lambda: "No key" in driver.status_texts)
    driver.window.composer.setFocus()
    driver.type_text("Tidy up")
    driver.press_keys("Return")
    await wait_until(lambda: "No API key is set" in driver.banner_text and driver.draft_text == "Tidy up")
    assert driver.composition_root.endpoint_controller.key_page.isVisible()
    assert list((home / "runs").iterdir()) == []


async def test_demo_runs_without_key_and_shows_scripted_badge(driver, server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    await driver.open_window(demo=True)
    await driver.wait_for_approval_dialog()
    assert driver.window.header.badge_label.text() == "Scripted demo"
    driver.press_keys("Ctrl+Shift+A")
    await driver.wait_until_idle()
    assert "divmod" in (driver.composition_root.run_manager.workspace / "split.py").read_text()
    assert server.requests == server.other_requests == []


async def test_restored_run_focuses_composer_and_prompts_for_missing_key(driver, server, monkeypatch):
    server.set_default_response(emit_text("Hello."))
    monkeypatch.setenv("ANTHROPIC_API_KEY", server.key)
    app = await driver.open_window()
    await app.run_turn("Hi")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    await app.restart_application()
    await wait_until(lambda: app.run and "No key" in app.status_texts)
    app.type_text("Again")
    app.press_keys("Return")
    await app.click_button("Add a key…")
    dialog = await app.wait_for_dialog()
    await wait_until(
        lambda: "No key is saved" in "".join(label.text() for label in dialog.findChildren(QLabel))
    )
    field = next(field for field in dialog.findChildren(QLineEdit) if field.accessibleName() == "API key")
    QTest.keyClicks(field, server.key + "\r")
    await wait_until(lambda: "No API key" not in app.banner_text)
    assert app.draft_text == "Again"
    dialog.close()
