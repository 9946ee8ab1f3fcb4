"""Check each component of the installation, and suggest a fix for every failure."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from workbench.agent.services import TOOL_FILE_LOAD_TIMEOUT_SECONDS, MissingApiKeyError, Services
from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.diagnostics.qt_libraries import NO_DISPLAY_MESSAGE, get_qt_error
from workbench.providers.base import ProviderError
from workbench.providers.factory import validate_api_key
from workbench.providers.model_info import ModelInfo
from workbench.sandbox.bubblewrap import get_sandbox_error
from workbench.settings import keys
from workbench.settings.schema import Settings
from workbench.settings.store import get_settings_path, load_settings
from workbench.tools.mcp.server import STARTUP_WAIT_SECONDS, ManagedServer

_KEY_SOURCE_LABELS = {"environment": "ANTHROPIC_API_KEY", "keyring": "the keyring", "memory": "memory"}


@dataclass(frozen=True)
class CheckResult:
    """The status of one component. For a failure, `message` includes how to fix it."""

    component: str
    status: Literal["ok", "warning", "broken"]  # "warning": Workbench is usable without the component
    message: str


async def run_checks(services: Services, workspace: Path | None) -> AsyncIterator[CheckResult]:
    """Yield the result of each check as it completes.

    This imports the user's tool files and starts the MCP servers from the settings and from `workspace`, if
    given. It contacts the endpoint but uses no tokens.
    """
    yield await asyncio.to_thread(_check_qt)
    yield await asyncio.to_thread(_check_storage)
    yield await asyncio.to_thread(_check_sandbox)
    yield await _check_keyring()
    try:
        settings = load_settings()
    except WorkbenchError as error:
        hint = "The endpoint and tools cannot be checked until the settings load."
        yield CheckResult("Settings", "broken", f"{error} {hint}")
        return
    settings_path = get_settings_path()
    yield CheckResult("Settings", "ok", str(settings_path) if settings_path.exists() else "Default settings.")
    await services.mcp.sync_servers(settings, workspace)
    for check_result in await _check_endpoint(settings):
        yield check_result
    for tool_file_path in settings.tool_files:
        yield await _check_tool_file(services, Path(tool_file_path))
    for warning_message in services.mcp.list_warnings(workspace):
        yield CheckResult("MCP", "warning", warning_message)
    for server in services.mcp.list_servers(workspace):
        yield await _check_mcp_server(server)


def summarize_checks(check_results: Sequence[CheckResult]) -> str:
    """Return a one-line summary of the errors and warnings in `check_results`."""
    statuses = [check_result.status for check_result in check_results]
    warning_text = f" {format_count(statuses.count('warning'), 'warning')}." if "warning" in statuses else ""
    if "broken" in statuses:
        return f"{format_count(statuses.count('broken'), 'error')} to fix.{warning_text}"
    return f"Ready to use.{warning_text}"


def _check_qt() -> CheckResult:
    if error_message := get_qt_error():
        return CheckResult(
            "Qt", "warning" if error_message == NO_DISPLAY_MESSAGE else "broken", error_message.strip()
        )
    return CheckResult("Qt", "ok", "All required libraries are installed.")


def _check_storage() -> CheckResult:
    try:
        with tempfile.TemporaryFile(dir=ensure_data_directory("runs"), buffering=0) as file:
            file.write(b"\n")
    except OSError as error:
        hint = "Free some space, correct its permissions, or set WORKBENCH_HOME to another folder."
        return CheckResult(
            "Storage", "broken", f"Nothing can be saved in {get_data_directory()}: {error.strerror}. {hint}"
        )
    return CheckResult("Storage", "ok", str(get_data_directory()))


def _check_sandbox() -> CheckResult:
    if error_message := get_sandbox_error():
        return CheckResult("Sandbox", "warning", f"{error_message} Without it, every command asks first.")
    return CheckResult("Sandbox", "ok", "Commands are sandboxed, and their changes are held for review.")


async def _check_keyring() -> CheckResult:
    await keys.load_secret("doctor")  # no such secret exists; this only probes the keyring
    if error_message := keys.get_keyring_error():
        return CheckResult(
            "Keyring", "warning", f"{error_message} Without it, no key or password is remembered."
        )
    return CheckResult("Keyring", "ok", "The keyring is available.")


async def _check_endpoint(settings: Settings) -> list[CheckResult]:
    try:
        endpoint = keys.get_active_endpoint(settings)
    except WorkbenchError as error:
        setting_location = "ANTHROPIC_BASE_URL" if keys.get_environment_endpoint() else "it in Settings"
        return [CheckResult("Endpoint", "broken", f"{error} Correct {setting_location}.")]
    try:
        if (key := await keys.load_key(endpoint)) is None:
            raise MissingApiKeyError(endpoint)
    except WorkbenchError as error:
        return [CheckResult("Key", "broken", str(error))]
    source_label = _KEY_SOURCE_LABELS[key.source]
    try:
        available_models = await validate_api_key(endpoint, key.value)
    except ProviderError as error:
        if error.kind == "key":
            hint = "Correct the variable." if key.source == "environment" else "Run `workbench key set`."
            return [CheckResult("Key", "broken", f"{endpoint} rejected the key from {source_label}. {hint}")]
        hint = " Check the URL, the network connection, and that the server is running."
        error_message = f"{error}{hint}" if error.kind == "transient" else str(error)
        return [CheckResult("Endpoint", "broken", error_message)]
    return [
        CheckResult("Endpoint", "ok", f"{endpoint} accepts the key from {source_label}."),
        _check_model(settings, available_models),
    ]


def _check_model(settings: Settings, available_models: list[ModelInfo] | None) -> CheckResult:
    if available_models is None:
        hint = "If runs fail too, check the endpoint's URL."
        return CheckResult("Model", "warning", f"The endpoint has no list of models. {hint}")
    is_listed = any(model_info.id.startswith(settings.model) for model_info in available_models)
    if len(available_models) != 1 and not is_listed:
        return CheckResult(
            "Model", "warning", f"The endpoint does not list {settings.model}. Pick one in Settings."
        )
    return CheckResult("Model", "ok", settings.model)


async def _check_tool_file(services: Services, path: Path) -> CheckResult:
    try:
        tools = await services.tool_file_cache.get_tools(path, TOOL_FILE_LOAD_TIMEOUT_SECONDS)
    except WorkbenchError as error:
        return CheckResult("Custom tools", "broken", f"{error}\nCorrect the file, or remove it in Settings.")
    return CheckResult("Custom tools", "ok", f"{format_count(len(tools), 'tool')} in {path}")


async def _check_mcp_server(server: ManagedServer) -> CheckResult:
    component = f"MCP {server.name}"
    await server.wait_for_startup_with_timeout()
    if server.state == "starting":
        hint = "If it is still downloading, check again later. Otherwise correct its entry in Settings."
        error_message = f"The server did not start within {STARTUP_WAIT_SECONDS:g} s. {hint}"
        return CheckResult(component, "broken", error_message)
    if server.state == "failed":
        hint = "Correct its entry, or disable it in Settings."
        return CheckResult(component, "broken", f"{server.error_message}\n{hint}")
    if tool_errors := [
        f"{tool.original_name} was skipped: {tool.error_message}"
        for tool in server.tools
        if tool.error_message
    ]:
        return CheckResult(component, "warning", "\n".join(tool_errors))
    message = "Off." if server.state == "off" else format_count(len(server.tools), "tool")
    return CheckResult(component, "ok", message)
