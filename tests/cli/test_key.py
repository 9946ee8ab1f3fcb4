"""Tests for `workbench key` and for reading the API key from the keyring."""

import signal

import pytest

from tests.support.file_trees import find_files_containing
from tests.support.server import emit_text


@pytest.fixture
def server(server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    return server


def test_key_is_stored_used_and_deleted_in_system_keyring(workbench, server, secret_service, tmp_path):
    assert workbench("key", "set", input=f"{server.key}\r\n".encode()).returncode == 0
    assert [item.get_secret().decode() for item in secret_service.get_all_items()] == [server.key]

    server.queue_responses(emit_text("Hello."))
    assert workbench("run", "Hi").stdout == "Hello.\n"
    assert not find_files_containing(server.key, tmp_path)
    other_endpoint_result = workbench("run", "Hi", env={"ANTHROPIC_BASE_URL": f"{server.url}/other"})
    assert other_endpoint_result.returncode == 1 and "no key" in other_endpoint_result.stderr

    assert workbench("key", "delete").returncode == 0
    assert not list(secret_service.get_all_items())


def test_locked_keyring_exits_1_with_unlock_hint(workbench, server, secret_service):
    secret_service.lock()
    result = workbench("run", "Hi")
    assert result.returncode == 1 and "nlock it" in result.stderr and "ANTHROPIC_API_KEY" in result.stderr


def test_key_rejected_by_server_is_not_stored(workbench, server):
    result = workbench("key", "set", input=b"sk-ant-a-key-with-a-typo")
    assert result.returncode == 1 and "rejected the key" in result.stderr and "typo" not in result.stderr


def test_entered_key_is_not_echoed_or_written_without_keyring(workbench, server, tmp_path):
    terminal = workbench.start_in_terminal("key", "set")
    terminal.read_until(f"Key for {server.url}: ")
    terminal.type_text(f"{server.key}\n")
    result = terminal.wait_for_exit()
    assert result.returncode == 1 and "not stored" in result.stderr and server.key not in result.stderr
    assert not find_files_containing(server.key, tmp_path)


def test_hanging_keyring_times_out_and_does_not_block_sigint(workbench, server):
    environment = {"PYTHON_KEYRING_BACKEND": "tests.support.keyrings.HangingKeyring"}
    terminal = workbench.start_in_terminal("run", "Hi", env=environment)
    piped_result = workbench("run", "Hi", env=environment)
    assert piped_result.returncode == 1 and "is not responding" in piped_result.stderr
    terminal.read_until("Waiting for the keyring")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait_for_exit().returncode == 130


def test_keyring_key_is_masked_in_import_and_export(workbench, server, secret_service, home):
    workbench("key", "set", input=server.key.encode())
    (workbench.working_directory / "loop.json").write_text(
        f'[{{"role": "user", "content": "Use {server.key}"}}]'
    )
    assert workbench("import", "loop.json").returncode == 0
    server.queue_responses(emit_text("No."))
    for arguments in (["replay"], ["run", "Go on", "--workspace", ".", "--resume"]):
        assert workbench(*arguments, "loop.json").returncode == 0
    exported_text = workbench("export", "loop.json", "--format", "markdown", "--output", "-").stdout
    assert "hidden key" in exported_text and not find_files_containing(server.key, home)
