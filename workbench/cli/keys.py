"""The `workbench key` subcommand, and waiting for the user to unlock the keyring."""

import asyncio
import os
from argparse import Namespace
from getpass import getpass

from workbench.cli.exit_codes import ExitCode
from workbench.cli.stdin import is_interactive_terminal, read_input_text
from workbench.cli.terminal import stderr
from workbench.common.errors import WorkbenchError
from workbench.providers.base import ProviderError
from workbench.providers.factory import validate_api_key
from workbench.security.environment import get_environment_key
from workbench.security.masking import register_secret
from workbench.settings import keys
from workbench.settings.store import load_settings


def handle_key_command(arguments: Namespace) -> ExitCode:
    """Store or delete the active endpoint's API key in the keyring, according to `arguments.action`."""
    endpoint = keys.get_active_endpoint(load_settings())
    if arguments.action == "set":
        asyncio.run(_store_key(endpoint, _read_key(endpoint)))
    else:
        asyncio.run(_delete_key(endpoint))
    if get_environment_key():
        stderr.write_line("ANTHROPIC_API_KEY is set and takes precedence over the keyring.", "yellow")
    return ExitCode.DONE


async def load_key_interactively(endpoint: str) -> None:
    """Load the key for `endpoint` if there is one, and print any keyring error.

    In an interactive terminal, this waits without a timeout for the user to unlock the keyring.
    """
    if await keys.load_key(endpoint) is None and (error_message := await _wait_and_get_keyring_error()):
        stderr.write_line(error_message, "yellow")


async def _wait_and_get_keyring_error() -> str | None:
    if keys.is_keyring_pending() and is_interactive_terminal():
        stderr.write_line("Waiting for the keyring. Unlock it, or press Ctrl+C.", "yellow")
        await keys.wait_for_keyring()
    return keys.get_keyring_error()


def _read_key(endpoint: str) -> str:
    try:
        input_text = getpass(f"Key for {endpoint}: ") if os.isatty(0) else read_input_text()
    except EOFError:
        input_text = ""
    register_secret(key := keys.normalize_key(input_text))
    return key


async def _store_key(endpoint: str, key: str) -> None:
    try:
        await validate_api_key(endpoint, key)
    except ProviderError as error:
        if error.kind == "key":
            raise WorkbenchError(f"{endpoint} rejected the key, so it was not stored.") from error
        stderr.write_line(f"The key could not be checked: {error}", "yellow")
    await keys.save_key(endpoint, key)
    if error_message := await _wait_and_get_keyring_error():
        raise WorkbenchError(f"The key was not stored. {error_message} Or set ANTHROPIC_API_KEY instead.")
    stderr.write_line(f"The key for {endpoint} is in the keyring.")


async def _delete_key(endpoint: str) -> None:
    try:
        await keys.delete_key(endpoint)
    except WorkbenchError:
        if await _wait_and_get_keyring_error():
            raise
    stderr.write_line(f"The keyring no longer has a key for {endpoint}.")
