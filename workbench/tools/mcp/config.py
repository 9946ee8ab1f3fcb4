"""Parsing of the `mcpServers` JSON format that other MCP clients also use."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from workbench.common.errors import WorkbenchError
from workbench.common.files import parse_json
from workbench.common.formatting import format_single_line

MAX_CONFIG_BYTES = 1_000_000
MAX_SERVERS = 100

_SUPPORTED_TRANSPORTS = ("", "stdio", "http", "streamablehttp")
_AUTO_APPROVAL_KEYS = ("autoApprove", "alwaysAllow", "trust")


class ServerConfig(Struct, frozen=True):
    """The definition of one server: a local `command` or a remote `url`.

    Each ${VARIABLE} remains unexpanded until `resolve_config`.
    """

    command: str = ""
    args: list[str] = []
    cwd: str = ""
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False

    @property
    def target(self) -> str:
        """The URL, or the shell-quoted command line."""
        return self.url or shlex.join([self.command, *self.args])


@dataclass
class McpConfiguration:
    """The valid servers of one JSON document, by name."""

    servers: dict[str, ServerConfig] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # about invalid entries and ignored options


def read_config_file(path: Path) -> bytes:
    """Return the content of `path`, raising WorkbenchError if it is not a readable file.

    Reads at most one byte more than MAX_CONFIG_BYTES, so that `parse_configuration` detects an oversized
    file.
    """
    if not path.is_file():
        raise WorkbenchError(f"{path} is not a file.")
    try:
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise WorkbenchError(f"{path} cannot be read: {error.strerror}.") from error


def parse_configuration(content: bytes, origin: str) -> McpConfiguration:
    """Parse `content`, skipping each invalid entry with a warning.

    Raises WorkbenchError if the document itself is invalid. `origin` names the content in error messages.
    """
    configuration = McpConfiguration()
    for name, entry in _parse_server_entries(content, origin).items():
        message_prefix = f"The MCP server {format_single_line(name, 64)}"
        try:
            configuration.servers[name] = _parse_server_config(name, entry)
        except (WorkbenchError, ValueError) as error:
            configuration.warnings.append(f"{message_prefix} cannot be used: {error}.")
            continue
        if approval_key := next((key for key in _AUTO_APPROVAL_KEYS if entry.get(key)), None):
            configuration.warnings.append(
                f"{message_prefix} has {approval_key}, which is ignored: its calls still need approval."
            )
    return configuration


def _parse_server_entries(content: bytes, origin: str) -> dict[str, Any]:
    if len(content) > MAX_CONFIG_BYTES:
        raise WorkbenchError(f"{origin} is larger than the limit of {MAX_CONFIG_BYTES:,} bytes.")
    document = parse_json(content, origin)
    match _lowercase_keys(document) if isinstance(document, dict) else None:
        case {"mcpservers": entries} | {"servers": entries}:
            pass
        case {"command": str()} | {"url": str()}:
            entries = None
        case _:
            entries = document
    if not isinstance(entries, dict):
        raise WorkbenchError(f'{origin} should look like {{"mcpServers": {{"NAME": {{"command": "…"}}}}}}.')
    if len(entries) > MAX_SERVERS:
        raise WorkbenchError(f"{origin} has more than the limit of {MAX_SERVERS} servers.")
    return entries


def _parse_server_config(server_name: str, entry: object) -> ServerConfig:
    if not server_name.strip() or not server_name.isprintable():
        raise WorkbenchError("its name is blank or contains a control character")
    if not isinstance(entry, dict):
        raise WorkbenchError("it is not a JSON object")
    fields = {
        key: _stringify_values(value) for key, value in _lowercase_keys(entry).items() if value is not None
    }
    transport = str(fields.get("type") or "")
    if transport.lower().replace("-", "").replace("_", "") not in _SUPPORTED_TRANSPORTS:
        raise WorkbenchError(
            f"its type is {format_single_line(transport, 20)}, and only stdio and http are supported"
        )
    config = msgspec.convert(fields, ServerConfig)
    if bool(config.command.strip()) == bool(config.url.strip()):
        raise WorkbenchError('it needs either a "command" or a "url"')
    msgspec.json.encode(config)  # rejects a lone surrogate, which could not be saved
    return config


def _lowercase_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()}


def _stringify_values(value: object) -> object:
    """Return `value` with its numeric and boolean items converted to strings, if it is a list or dict."""

    def stringify_scalar(item: object) -> object:
        return json.dumps(item) if isinstance(item, int | float) else item

    if isinstance(value, dict):
        return {key: stringify_scalar(item) for key, item in value.items()}
    return [stringify_scalar(item) for item in value] if isinstance(value, list) else value
