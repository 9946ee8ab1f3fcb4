"""Resolution of a server config for launch: variable expansion, secret masking and program lookup."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

from workbench.common.errors import WorkbenchError
from workbench.security.environment import build_child_environment
from workbench.security.masking import mask_text, register_secret
from workbench.tools.mcp.config import ServerConfig

IS_WINDOWS = sys.platform == "win32"

_VARIABLE_PATTERN = re.compile(r"\$\{(?:env:)?(?P<name>[^}:]+)(?::-(?P<default>[^}]*))?\}")
_NON_SECRET_URL_OR_EMAIL_PATTERN = re.compile(
    r"https?://[\w.:-]+(/[a-z]{0,12}\d?){0,3}|[\w.+-]+@[\w.-]+\.[a-z]{2,}"
)

# The secrets registered for MCP servers. Any other masked value, such as the model's API key, is never
# passed to a server.
_server_secrets: set[str] = set()


def resolve_config(config: ServerConfig, working_directory: Path) -> ServerConfig:
    """Return `config` with variables expanded and `command` made absolute, and register its secrets.

    `working_directory` is the default `cwd` and the base of a relative one. Blocks. Raises WorkbenchError if
    a variable, the directory or the program is missing, or if the URL or a header is invalid.
    """
    environment = build_child_environment()
    server_secret_variables = {name: value for name, value in os.environ.items() if value in _server_secrets}
    variables = {"workspaceFolder": str(working_directory)} | server_secret_variables | environment

    def expand_variables(text: str) -> str:
        return _VARIABLE_PATTERN.sub(lambda match: _resolve_variable(match, variables), text)

    if config.url:
        headers = {
            name: register_server_secret(name, expand_variables(value).strip())
            for name, value in config.headers.items()
        }
        return ServerConfig(
            url=_validate_endpoint(expand_variables(config.url).strip(), headers), headers=headers
        )
    env = {name: register_server_secret(name, expand_variables(value)) for name, value in config.env.items()}
    env = {"PATH": environment.get("PATH", os.defpath)} | env
    working_directory /= Path(expand_variables(config.cwd)).expanduser()
    if not working_directory.is_dir():
        raise WorkbenchError(f"The working directory {working_directory} does not exist.")
    program_path = _find_program(expand_variables(config.command).strip(), env["PATH"], working_directory)
    return ServerConfig(
        program_path, [expand_variables(argument) for argument in config.args], str(working_directory), env
    )


def _resolve_variable(match: re.Match[str], variables: dict[str, str]) -> str:
    name, default = match["name"], match["default"]
    if value := variables.get(name):
        return register_server_secret(name, value)
    if default is None and value is None:
        raise WorkbenchError(f"The required variable {name} is not set, or contains one of Workbench's keys.")
    return default or ""


def register_server_secret(name: str, value: str) -> str:
    """Register `value` for masking and return it. `name` is the variable, header or server name.

    Paths, plain URLs, email addresses and time zones are exempt, because masking them would corrupt every
    result that mentions them.
    """
    if not (
        name == "TZ"
        or _NON_SECRET_URL_OR_EMAIL_PATTERN.fullmatch(value)
        or _is_path(value.split(os.pathsep)[0])
    ):
        for secret in (value.removeprefix("Bearer ").removeprefix("Basic "), value):
            if mask_text(secret) == secret:
                _server_secrets.add(secret)
                register_secret(secret)
    return value


def is_app_secret(value: str) -> bool:
    """Return whether `value` contains a masked secret and was not itself registered for a server."""
    return mask_text(value) != value and value not in _server_secrets


def _is_path(value: str) -> bool:
    path = Path(value)
    return path.is_absolute() and any(os.path.exists(ancestor) for ancestor in (path, *path.parents[:-1]))  # noqa: PTH110


def _validate_endpoint(url: str, headers: dict[str, str]) -> str:
    if urlsplit(url).scheme not in ("http", "https"):
        raise WorkbenchError("The url must start with http:// or https://, followed by a host.")
    for name, value in headers.items():
        if not (name + value).isascii() or not (name + value).isprintable():
            raise WorkbenchError(
                f"The header {name} contains a line break or a character that is not printable ASCII."
            )
    return url


def _find_program(command: str, search_path: str, working_directory: Path) -> str:
    """Return the absolute path of `command`.

    `shutil.which` is unsafe here: on Windows it first searches the current directory, which may be a
    workspace.
    """
    command_path = Path(command).expanduser()
    search_directories = (
        [working_directory] if command_path.name != command else map(Path, search_path.split(os.pathsep))
    )
    for directory in filter(Path.is_absolute, search_directories):
        for program_path in _get_executable_candidates(directory / command_path):
            if os.access(program_path, os.X_OK) and program_path.is_file():
                return str(program_path)
    hint = 'Arguments belong in "args".' if " " in command_path.name else "Install it, or give its full path."
    raise WorkbenchError(f"The program {command} was not found. {hint}")


def _get_executable_candidates(program_path: Path) -> list[Path]:
    """Return the file paths to try for `program_path`, adding each PATHEXT suffix on Windows if it has none.

    For example, `npx` must resolve to npx.cmd on Windows, not to the adjacent shell script.
    """
    suffixes = os.environ.get("PATHEXT", ".com;.exe;.bat;.cmd").lower().split(";")
    if not IS_WINDOWS or (program_path.suffix and program_path.suffix.lower() in suffixes):
        return [program_path]
    return [Path(f"{program_path}{suffix}") for suffix in suffixes if suffix]
