"""Tests for credential removal and PATH recovery in the environment of child processes."""

import os
import subprocess
import sys

import pytest

from tests.support.system_requirements import require_program
from workbench.security import environment
from workbench.security.environment import build_child_environment

API_KEY = "sk-ant-dummy-key-in-the-environment"


@pytest.fixture
def shell_profile(tmp_path, monkeypatch):
    """The path of ~/.profile, in an environment with the minimal PATH of a desktop launch."""
    monkeypatch.setenv("SHELL", require_program("bash"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return tmp_path / ".profile"


def get_child_path_entries():
    return build_child_environment()["PATH"].split(os.pathsep)


def test_child_environment_excludes_key_under_any_variable_name(shell_profile, monkeypatch):
    shell_profile.write_text("env > seen")
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "short")
    monkeypatch.setenv("HEADER", f"Bearer {API_KEY}")
    monkeypatch.setenv("EDITOR", "vi")
    variable_names = build_child_environment().keys()
    assert variable_names & {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HEADER", "EDITOR"} == {"EDITOR"}
    assert API_KEY not in shell_profile.with_name("seen").read_text()


def test_removed_key_remains_available_but_absent_from_os_environ(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    script = """
import os
from workbench.security.environment import get_environment_key, remove_environment_credentials
remove_environment_credentials()
print(get_environment_key(), "ANTHROPIC_API_KEY" in os.environ)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [API_KEY, "False"]


def test_desktop_launch_recovers_login_shell_path(shell_profile):
    shell_profile.write_text('printf "Welcome"; read answer; export PATH="/opt/my tools:$PATH"')
    path_entries = get_child_path_entries()
    assert path_entries[0] == "/opt/my tools" and path_entries.count("/usr/bin") == 1


def test_active_virtual_environment_remains_first_in_path(shell_profile, monkeypatch):
    shell_profile.write_text("export PATH=/opt/tools:$PATH")
    monkeypatch.setenv("PATH", "/project/.venv/bin:/usr/bin")
    assert get_child_path_entries()[:2] == ["/project/.venv/bin", "/usr/bin"]


def test_login_shell_timeout_leaves_path_unchanged(shell_profile, monkeypatch):
    monkeypatch.setattr(environment, "LOGIN_SHELL_TIMEOUT_SECONDS", 0.2)
    shell_profile.write_text("sleep 600")
    assert get_child_path_entries() == ["/usr/bin", "/bin"]


def test_missing_shell_leaves_path_unchanged(shell_profile, monkeypatch):
    monkeypatch.setenv("SHELL", "/no/such/shell")
    assert get_child_path_entries() == ["/usr/bin", "/bin"]
