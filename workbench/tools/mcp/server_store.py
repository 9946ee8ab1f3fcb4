"""Persistence of the user's MCP servers.

The settings file stores each definition. The keyring stores the values of `env` and `headers`, and any
secrets in the URL or arguments.
"""

import asyncio
import re
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import compute_digest
from workbench.security.masking import mask_text
from workbench.settings.keys import delete_secret, get_keyring_error, load_secret, save_secret
from workbench.settings.schema import McpServerSettings, Settings
from workbench.settings.store import load_settings, update_settings
from workbench.tools.mcp.config import ServerConfig
from workbench.tools.mcp.launch import is_app_secret, register_server_secret

# Without a prefix, the keyring store would drop an empty value and mask a non-secret one.
# `register_server_secret` masks the values that may be secret.
_KEYRING_VALUE_PREFIX = "mcp-value:"
# Matched against the result of `_join_url_and_args`, in which NUL separates the arguments.
_TARGET_SECRET_PATTERN = re.compile(
    r"(?:(?:key|token|secret|password)[=\0 ]|bearer )(?P<named>[\w.~+/=%-]{8,})"
    r"|://[^/\s:\0]*:(?P<password>[^/\s@\0]+)(?=@)",
    re.IGNORECASE,
)
_PLACEHOLDER_PATTERN = re.compile(r"<secret-\d+>")


def build_config_template(server_settings: McpServerSettings) -> ServerConfig:
    """Convert `server_settings` to a config with empty values in `env` and `headers`."""
    env, headers = dict.fromkeys(server_settings.env, ""), dict.fromkeys(server_settings.headers, "")
    return ServerConfig(
        server_settings.command,
        server_settings.args,
        server_settings.cwd,
        env,
        server_settings.url,
        headers,
        server_settings.disabled,
    )


async def load_server_secrets(server_name: str, config: ServerConfig) -> ServerConfig:
    """Return the template `config` with its values and placeholders filled in from the keyring.

    Raises WorkbenchError if a keyring entry of `server_name` is missing.
    """
    values_by_section: dict[str, dict[str, str]] = {"env": {}, "headers": {}, "target": {}}
    for section, key, secret_name in _iter_keyring_entries(server_name, config):
        if (stored_value := await load_secret(secret_name)) is None:
            hint = get_keyring_error() or "Add the server again, with its values."
            raise WorkbenchError(
                f"The keyring has no {key} for this {'URL' if config.url else 'command'}. {hint}"
            )
        values_by_section[section][key] = stored_value.removeprefix(_KEYRING_VALUE_PREFIX)
    secrets = values_by_section.pop("target")
    restored_config = _replace_target_matches(
        config, _PLACEHOLDER_PATTERN, lambda match: register_server_secret(server_name, secrets[match[0]])
    )
    return replace(restored_config, **values_by_section)


async def save_server(server_name: str, config: ServerConfig) -> list[str]:
    """Save `config`, replacing any server called `server_name`, and return warnings.

    If `config.target` contains one of the application's secrets, nothing is saved and a warning is returned.
    """
    previous_server_settings = (await asyncio.to_thread(load_settings)).mcp_servers.get(server_name)
    config, secrets = _extract_secrets(config)
    if mask_text(config.target) != config.target:
        hint = "Replace the key with ${NAME}, and set that environment variable."
        return [f"{server_name} was not saved, because its command or URL contains one of your keys. {hint}"]
    values_by_section = {"env": config.env, "headers": config.headers, "target": secrets}
    warnings = []
    keyring_entries = list(_iter_keyring_entries(server_name, config))
    saved_secrets = [
        await save_secret(secret_name, _KEYRING_VALUE_PREFIX + values_by_section[section][key])
        for section, key, secret_name in keyring_entries
        if key in values_by_section[section]
    ]
    if any(secret.source == "memory" for secret in saved_secrets):
        warnings.append(
            f"The values for {server_name} last only until Workbench quits. {get_keyring_error() or ''}"
        )
    server_settings = McpServerSettings(
        config.command, config.args, [*config.env], config.url, [*config.headers], config.disabled, config.cwd
    )
    await asyncio.to_thread(
        update_settings,
        lambda settings: replace(settings, mcp_servers=settings.mcp_servers | {server_name: server_settings}),
    )
    if previous_server_settings:
        for entry in _iter_keyring_entries(server_name, build_config_template(previous_server_settings)):
            if entry not in keyring_entries:
                await delete_secret(entry[2])
    return warnings


async def delete_server(server_name: str) -> None:
    """Delete the saved server `server_name` and its keyring entries, if it exists."""

    def remove_server_entry(settings: Settings) -> Settings:
        remaining_servers = {key: value for key, value in settings.mcp_servers.items() if key != server_name}
        return replace(settings, mcp_servers=remaining_servers)

    if server_settings := (await asyncio.to_thread(load_settings)).mcp_servers.get(server_name):
        for _, _, secret_name in _iter_keyring_entries(server_name, build_config_template(server_settings)):
            await delete_secret(secret_name)
        await asyncio.to_thread(update_settings, remove_server_entry)


def _extract_secrets(config: ServerConfig) -> tuple[ServerConfig, dict[str, str]]:
    """Return `config` with placeholders for likely secrets in its target, and the secrets by placeholder.

    A false positive only stores a non-secret value in the keyring.
    """
    secrets: dict[str, str] = {}

    def replace_secret(match: re.Match[str]) -> str:
        secret = match["named"] or match["password"]
        if "${" in secret or _PLACEHOLDER_PATTERN.search(secret) or is_app_secret(secret):
            return match[0]
        secrets[placeholder := f"<secret-{len(secrets) + 1}>"] = secret
        return match[0].removesuffix(secret) + placeholder

    return _replace_target_matches(config, _TARGET_SECRET_PATTERN, replace_secret), secrets


def _replace_target_matches(
    config: ServerConfig, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]
) -> ServerConfig:
    url, *args = pattern.sub(replacement, _join_url_and_args(config)).split("\0")
    return replace(config, url=url, args=args)


def _join_url_and_args(config: ServerConfig) -> str:
    return "\0".join([config.url, *config.args])


def _iter_keyring_entries(server_name: str, config: ServerConfig) -> Iterator[tuple[str, str, str]]:
    """Yield (section, key, secret name) for each value of `config` that the keyring stores.

    The secret name includes a digest of the target, so that editing the settings cannot send a value to a
    different command or URL.
    """
    target = [config.command, config.args, config.url, *filter(None, [config.cwd])]
    target_digest = compute_digest(msgspec.json.encode(target))[:32]
    placeholders = _PLACEHOLDER_PATTERN.findall(_join_url_and_args(config))
    for section, keys in (("env", config.env), ("headers", config.headers), ("target", placeholders)):
        for key in keys:
            yield section, key, f"mcp:{server_name}:{target_digest}:{section}:{key}"
