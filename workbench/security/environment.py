"""Reading credentials from the environment, and building child process environments without them."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from workbench.security.masking import mask_text, register_secret

LOGIN_SHELL_TIMEOUT_SECONDS = 5
_CUSTOM_HEADERS_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
_CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    _CUSTOM_HEADERS_VARIABLE,
)
_SYSTEM_PATH_ENTRIES = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}
_OUTPUT_MARKER = "workbench-login-path"

_removed_variables: dict[str, str] = {}


def remove_environment_credentials() -> None:
    """Remove the credential variables from `os.environ`, so that no child process inherits them.

    This covers processes that libraries start. The values remain available to the functions in this module.
    """
    _register_environment_secrets()
    _removed_variables.update(
        {name: os.environ.pop(name) for name in _CREDENTIAL_VARIABLES if name in os.environ}
    )


def get_environment_key() -> str:
    """Return the value of ANTHROPIC_API_KEY, or "" if it is not set."""
    _register_environment_secrets()
    return (_removed_variables | os.environ).get("ANTHROPIC_API_KEY", "").strip()


def get_environment_headers() -> dict[str, str]:
    """Parse ANTHROPIC_CUSTOM_HEADERS as the SDK does: one `Name: value` pair per line."""
    lines = (_removed_variables | os.environ).get(_CUSTOM_HEADERS_VARIABLE, "").split("\n")
    partitioned_lines = (line.partition(":") for line in lines)
    return {name.strip(): value.strip() for name, colon, value in partitioned_lines if colon}


def build_child_environment() -> dict[str, str]:
    """Return the environment for a child process, without credentials and with the user's terminal PATH.

    The first call may start a login shell and block for up to LOGIN_SHELL_TIMEOUT_SECONDS.
    """
    environment = _build_sanitized_environment()
    if sys.platform != "win32":
        environment["PATH"] = os.pathsep.join(dict.fromkeys(_build_search_path()))
    return environment


def _register_environment_secrets() -> None:
    for name in _CREDENTIAL_VARIABLES:
        register_secret(os.environ.get(name, "").strip())


def _build_sanitized_environment() -> dict[str, str]:
    _register_environment_secrets()
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _CREDENTIAL_VARIABLES and mask_text(value) == value
    }


if sys.platform != "win32":

    def _build_search_path() -> list[str]:
        """Return the current PATH entries, merged with those of the login shell where necessary.

        A desktop launcher runs no shell profile, so the inherited PATH may be incomplete. If the user has
        customised the current PATH, its entries come first.
        """
        current_entries = os.get_exec_path()
        is_system_only = set(current_entries) <= _SYSTEM_PATH_ENTRIES
        if not is_system_only and any(map(os.isatty, (0, 1, 2))):
            return current_entries
        login_entries = _read_login_shell_path(os.environ.get("SHELL") or "/bin/sh", Path.home())
        return [*login_entries, *current_entries] if is_system_only else [*current_entries, *login_entries]

    @cache
    def _read_login_shell_path(shell: str, home_directory: Path) -> list[str]:
        import signal
        import subprocess
        import tempfile

        # Output goes to a file, because a background process started by the profile would hold a pipe open.
        with suppress(OSError), tempfile.TemporaryFile() as output_file:
            with subprocess.Popen(
                [shell, "-l", "-i", "-c", f"echo {_OUTPUT_MARKER}; printenv PATH"],
                cwd=home_directory,
                env=_build_sanitized_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # otherwise the interactive shell would control the terminal
            ) as process:
                try:
                    process.wait(LOGIN_SHELL_TIMEOUT_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
            output_file.seek(0)
            path_value = (
                os.fsdecode(output_file.read()).partition(f"{_OUTPUT_MARKER}\n")[2].partition("\n")[0]
            )
            return [entry for entry in path_value.split(os.pathsep) if entry.startswith("/")]
        return []
