"""Tests for storing API keys and secrets, including unavailable and blocked keyrings."""

import keyring
import pytest
from keyring.backends import chainer, fail, null

from tests.support.keyrings import HangingKeyring, LockedKeyring, PlaintextKeyring, RaisingKeyring
from workbench.common.errors import WorkbenchError
from workbench.security import keyring_store
from workbench.security.keyring_store import Credential
from workbench.security.masking import mask_text
from workbench.settings import keys
from workbench.settings.schema import ANTHROPIC_URL, Settings

API_KEY = "sk-ant-dummy-key-for-the-keyring"
LOCAL_ENDPOINT = "http://localhost:8080"


def reset_credential_store():
    keys.credential_store = keyring_store.KeyringStore()


@pytest.fixture
def hanging_keyring(monkeypatch):
    monkeypatch.setattr(keyring_store, "KEYRING_TIMEOUT_SECONDS", 0.01)
    backend = HangingKeyring()
    keyring.set_keyring(backend)
    yield backend
    backend.unlocked.set()


async def test_saved_key_persists_across_restart_until_deleted(system_keyring):
    assert await keys.save_key(LOCAL_ENDPOINT, f" {API_KEY}\r\n") == Credential(API_KEY, "keyring")
    reset_credential_store()
    assert await keys.load_key(LOCAL_ENDPOINT) == Credential(API_KEY, "keyring")
    await keys.delete_key(LOCAL_ENDPOINT)
    await keys.delete_key(LOCAL_ENDPOINT)
    assert await keys.load_key(LOCAL_ENDPOINT) is None
    assert (system_keyring.passwords, keys.get_keyring_error()) == ({}, None)


async def test_key_is_scoped_to_normalized_endpoint(system_keyring):
    await keys.save_key("https://Gateway.example:443/team/v1/", API_KEY)
    assert await keys.load_key("https://gateway.example/team")
    for endpoint in (
        "http://gateway.example/team",
        "https://gateway.example",
        "https://gateway.example:8/team",
    ):
        assert await keys.load_key(endpoint) is None
    assert await keys.load_secret("https://gateway.example/team") is None


@pytest.mark.parametrize(
    "url",
    ["", "localhost:8080", "ftp://host", "http://", "http://host:port", "https://me:pw@host", "http://[::1"],
)
def test_normalize_endpoint_rejects_invalid_url(url):
    with pytest.raises(WorkbenchError, match="endpoint"):
        keys.normalize_endpoint(url)


@pytest.mark.parametrize("invalid_key", ["", " \n", "two words", "line\nbreak", "sk-ant-…", "k" * 9000])
async def test_save_key_rejects_invalid_key(system_keyring, invalid_key):
    with pytest.raises(WorkbenchError, match="key"):
        await keys.save_key(LOCAL_ENDPOINT, invalid_key)
    assert not system_keyring.passwords


async def test_environment_key_applies_only_to_environment_endpoint(system_keyring, monkeypatch):
    await keys.save_key(ANTHROPIC_URL, API_KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-environment")
    assert await keys.load_key(ANTHROPIC_URL) == Credential("from-the-environment", "environment")
    assert await keys.load_key(keys.get_active_endpoint(Settings(endpoint=LOCAL_ENDPOINT))) is None

    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://[::1]:9/")
    assert keys.get_active_endpoint(Settings(endpoint=LOCAL_ENDPOINT)) == "http://[::1]:9"
    assert await keys.load_key("http://[::1]:9") == Credential("from-the-environment", "environment")
    assert await keys.load_key(ANTHROPIC_URL) == Credential(API_KEY, "keyring")


async def test_all_secrets_are_masked_including_unused_keys(system_keyring, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused-key-in-the-environment")
    system_keyring.passwords[LOCAL_ENDPOINT] = "key-that-was-in-the-keyring"
    credential = await keys.load_key(LOCAL_ENDPOINT)
    await keys.save_secret("smtp", "a password with spaces")
    for secret in ("unused-key-in-the-environment", credential.value, "a password with spaces"):
        assert secret not in mask_text(f"<{secret}>") + repr(credential)


@pytest.mark.parametrize(
    ("backend_class", "expected_error"),
    [
        (fail.Keyring, "No system keyring"),
        (null.Keyring, "No system keyring"),
        (PlaintextKeyring, "No system keyring"),
        (LockedKeyring, "locked"),
        (RaisingKeyring, "the bus is disconnected"),
    ],
)
async def test_key_is_stored_in_memory_without_usable_keyring(backend_class, expected_error, home):
    keyring.set_keyring(backend_class())
    assert await keys.load_key(LOCAL_ENDPOINT) is None
    assert (
        await keys.save_key(LOCAL_ENDPOINT, API_KEY)
        == await keys.load_key(LOCAL_ENDPOINT)
        == Credential(API_KEY, "memory")
    )
    assert expected_error in keys.get_keyring_error()
    reset_credential_store()
    assert await keys.load_key(LOCAL_ENDPOINT) is None
    assert not home.exists()


async def test_chained_backend_does_not_fall_back_to_plaintext(monkeypatch):
    plaintext_keyring = PlaintextKeyring()
    monkeypatch.setattr(keyring.backend, "get_all_keyring", lambda: [plaintext_keyring, PlaintextKeyring()])
    keyring.set_keyring(chainer.ChainerBackend())
    assert (await keys.save_key(LOCAL_ENDPOINT, API_KEY)).source == "memory"
    assert not plaintext_keyring.passwords


async def test_delete_secret_raises_for_locked_keyring_but_not_missing_keyring():
    await keys.save_secret("smtp", "password")
    await keys.delete_secret("smtp")
    assert await keys.load_secret("smtp") is None
    keyring.set_keyring(LockedKeyring())
    with pytest.raises(WorkbenchError, match="locked"):
        await keys.delete_secret("smtp")


async def test_key_loads_after_keyring_is_unlocked(hanging_keyring):
    hanging_keyring.passwords[LOCAL_ENDPOINT] = API_KEY
    assert await keys.load_key(LOCAL_ENDPOINT) is None
    assert keys.is_keyring_pending() and "unlock" in keys.get_keyring_error()
    hanging_keyring.unlocked.set()
    await keys.wait_for_keyring()
    hanging_keyring.unlocked.clear()
    assert await keys.load_key(LOCAL_ENDPOINT) == Credential(API_KEY, "keyring")


async def test_timed_out_keyring_requests_complete_in_order_after_unlock(hanging_keyring):
    hanging_keyring.passwords[ANTHROPIC_URL] = "old"
    await keys.load_key(ANTHROPIC_URL)
    with pytest.raises(WorkbenchError, match="not responding"):
        await keys.delete_key(ANTHROPIC_URL)
    await keys.save_key(LOCAL_ENDPOINT, "first")
    assert await keys.save_key(LOCAL_ENDPOINT, API_KEY) == Credential(API_KEY, "memory")
    hanging_keyring.unlocked.set()
    await keys.wait_for_keyring()
    assert hanging_keyring.passwords == {LOCAL_ENDPOINT: API_KEY}
    assert await keys.load_key(LOCAL_ENDPOINT) == Credential(API_KEY, "keyring")
    assert await keys.load_key(ANTHROPIC_URL) is None
