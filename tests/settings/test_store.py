"""Tests for loading and saving the settings file."""

import errno
import json
import subprocess
import sys

import pytest

from workbench.common.errors import WorkbenchError
from workbench.settings.store import get_settings_path, load_settings, save_settings

UPDATE_SETTINGS_SCRIPT = """
import sys
from msgspec.structs import replace
from workbench.settings.store import update_settings
for index in range(100):
    update_settings(lambda s: replace(s, recent_workspaces=[*s.recent_workspaces, f"{sys.argv[1]}{index}"]))
"""


def test_concurrent_processes_lose_no_settings_updates():
    processes = [subprocess.Popen([sys.executable, "-c", UPDATE_SETTINGS_SCRIPT, prefix]) for prefix in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(set(load_settings().recent_workspaces)) == 200


def test_save_on_full_disk_raises_and_preserves_old_settings(monkeypatch, home):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_settings(model="old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(WorkbenchError, match="No space left"):
        save_settings(model="new")
    assert load_settings().model == "old"
    assert not list(home.glob("*.tmp"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_settings_accepts_bom_utf16_and_crlf(home, encoding):
    home.mkdir()
    get_settings_path().write_bytes('\r\n{\r\n"system_prompt": "Sé breve"\r\n}\r\n\r\n'.encode(encoding))
    assert load_settings().system_prompt == "Sé breve"


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ("{oops", "not valid JSON"),
        ('{"mode": "yolo"}', r"\$\.mode"),
        ('{"format": 2, "limits": {"hours": 1}}', "newer Workbench"),
        ('{"rules": [{"decision": "allow", "tool": "run_command", "Pattern": "ls"}]}', "Pattern"),
        ('{"limits": {"costs": 1}}', "costs"),
        ('{"Rules": []}', 'should be "rules"'),
        ('{"mcpServers": {}}', 'should be "mcp_servers"'),
    ],
)
def test_save_settings_raises_on_invalid_file_without_overwriting_it(home, text, error_pattern):
    home.mkdir()
    get_settings_path().write_text(text)
    with pytest.raises(WorkbenchError, match=error_pattern):
        save_settings(model="new")
    assert get_settings_path().read_text() == text


def test_save_settings_preserves_unknown_keys(home):
    home.mkdir()
    get_settings_path().write_text('{"from_the_future": 1}')
    save_settings(model="new")
    assert json.loads(get_settings_path().read_text())["from_the_future"] == 1
