"""Lifecycle management for all MCP servers, from the settings, --mcp-config and trusted workspaces."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.security.protected_paths import register_protected_path
from workbench.settings.schema import Settings
from workbench.settings.store import load_settings
from workbench.tools.base import Tool
from workbench.tools.mcp.config import McpConfiguration, ServerConfig, parse_configuration, read_config_file
from workbench.tools.mcp.server import ManagedServer, ServerSource
from workbench.tools.mcp.server_store import build_config_template, delete_server, save_server
from workbench.tools.mcp.tool_adapter import McpTool
from workbench.tools.mcp.trust import load_workspace_config

NOTIFICATION_DELAY_SECONDS = 0.1
UNTRUSTED_FILE_TEMPLATE = (
    "The MCP servers in {} stay off until you trust that file, in the window or when `workbench run` asks."
)

# The source, config and default working directory of each server, by name.
ServerSpecMap = dict[str, tuple[ServerSource, ServerConfig, Path]]


class ChangeNotifier:
    """Coalesces change notifications from any thread into listener calls on the event loop."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[], object]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_scheduled = False

    def add_listener(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Register `listener` and return a function that removes it. Call this on the event loop."""
        self._loop = asyncio.get_running_loop()
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def schedule_notification(self) -> None:
        """Call the listeners after NOTIFICATION_DELAY_SECONDS, unless already scheduled. Thread-safe."""
        if self._loop and not self._is_scheduled:
            self._is_scheduled = True
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(
                    self._loop.call_later, NOTIFICATION_DELAY_SECONDS, self._notify_listeners
                )

    def _notify_listeners(self) -> None:
        self._is_scheduled = False
        for listener in tuple(self._listeners):
            listener()


class McpServerManager:
    """Starts and stops the servers of this process to match their configuration.

    `config_file` is the --mcp-config file, which is read once.
    """

    def __init__(self, config_file: Path | None = None) -> None:
        self._config_file = config_file
        self._file_configuration: McpConfiguration | None = None
        # A scope is a workspace root, or None for the user-level servers that all workspaces use.
        self._servers_by_scope: dict[Path | None, dict[str, ManagedServer]] = {}
        self._warnings_by_scope: dict[Path | None, list[str]] = {}
        self._notifier = ChangeNotifier()
        self._sync_lock = asyncio.Lock()

    def list_servers(self, workspace: Path | None) -> list[ManagedServer]:
        """Return the user-level servers, followed by those of `workspace` if given."""
        return [
            server
            for scope in _get_scopes(workspace)
            for server in self._servers_by_scope.get(scope, {}).values()
        ]

    def list_warnings(self, workspace: Path | None) -> list[str]:
        """Return the user-level configuration warnings, followed by those of `workspace` if given.

        A server's failure is reported in `ManagedServer.error_message` instead.
        """
        return [
            warning for scope in _get_scopes(workspace) for warning in self._warnings_by_scope.get(scope, [])
        ]

    def add_listener(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call `listener` on the event loop shortly after any change. Return a function that removes it."""
        return self._notifier.add_listener(listener)

    async def sync_servers(self, settings: Settings, workspace: Path | None) -> None:
        """Start, restart and stop servers to match `settings` and the configuration files.

        The .mcp.json of `workspace` is reloaded, as is that of every other workspace that has servers. Does
        not wait for startup.
        """
        async with self._sync_lock:
            user_specs, user_warnings = await asyncio.to_thread(self._load_user_specs, settings)
            await self._reconcile_scope(None, user_specs, user_warnings)
            for root in {workspace, *self._servers_by_scope}:
                if root and (root == workspace or self._servers_by_scope[root]):
                    specs, warnings = await asyncio.to_thread(
                        _load_workspace_specs, root, settings, user_specs
                    )
                    await self._reconcile_scope(root, specs, warnings)

    async def get_tools(self, settings: Settings, workspace: Path) -> tuple[list[Tool[Any]], list[str]]:
        """Return the tools for one turn, and notices about unavailable servers and tools.

        Waits until each starting server is ready or STARTUP_WAIT_SECONDS have passed since it started. A
        server that has failed is restarted without waiting.
        """
        await self.sync_servers(settings, workspace)
        servers = self.list_servers(workspace)
        for server in servers:
            if server.state == "failed":
                # Retry without waiting. If the server starts, a later turn includes its tools.
                server.start()
        for server in servers:
            if not server.error_message:
                await server.wait_for_startup_with_timeout()
        tools: list[Tool[Any]] = [
            McpTool(server, tool_info)
            for server in servers
            for tool_info in server.tools
            if not tool_info.error_message
        ]
        notices = [notice for server in servers for notice in _build_server_notices(server)]
        return tools, self.list_warnings(workspace) + notices

    async def add_servers(self, source: str | Path) -> list[str]:
        """Save and start the servers in `source`, which is JSON text or a file, and return warnings.

        Raises WorkbenchError if `source` defines no valid server.
        """
        if isinstance(source, Path):
            configuration = await asyncio.to_thread(_load_configuration, source)
        else:
            configuration = parse_configuration(source.encode(errors="replace"), "The text")
        if not configuration.servers:
            raise WorkbenchError(
                " ".join(configuration.warnings) or "The configuration defines no MCP server."
            )
        for name, config in configuration.servers.items():
            configuration.warnings += await save_server(name, config)
            # Force a restart, because `sync_servers` does not detect changed keyring values.
            await self._discard_server(name)
        await self.sync_servers(await asyncio.to_thread(load_settings), None)
        return configuration.warnings

    async def remove_server(self, server_name: str) -> None:
        """Delete the saved server `server_name` and stop it."""
        await delete_server(server_name)
        await self._discard_server(server_name)

    async def close(self) -> None:
        """Stop all servers."""
        async with self._sync_lock:
            await _stop_servers(
                server for servers in self._servers_by_scope.values() for server in servers.values()
            )
            self._servers_by_scope.clear()

    def _load_user_specs(self, settings: Settings) -> tuple[ServerSpecMap, list[str]]:
        """Return the specs and warnings of the servers in `settings` and in the --mcp-config file.

        Saved servers start in the home directory, because `python -m` and `npx` could otherwise run code from
        a workspace.
        """
        if self._file_configuration is None:
            self._file_configuration = (
                _load_configuration(self._config_file) if self._config_file else McpConfiguration()
            )
            if self._config_file:
                register_protected_path(self._config_file)
        specs: ServerSpecMap = {
            name: ("settings", build_config_template(server_settings), Path.home())
            for name, server_settings in settings.mcp_servers.items()
        }
        specs |= {
            name: ("file", config, Path.cwd()) for name, config in self._file_configuration.servers.items()
        }
        return specs, self._file_configuration.warnings

    async def _reconcile_scope(self, scope: Path | None, specs: ServerSpecMap, warnings: list[str]) -> None:
        servers = self._servers_by_scope.setdefault(scope, {})
        stale_servers = [
            server
            for name, server in servers.items()
            if name not in specs or specs[name][:2] != (server.source, server.config)
        ]
        await _stop_servers(stale_servers)
        for server in stale_servers:
            del servers[server.name]
        for name in specs.keys() - servers.keys():
            servers[name] = ManagedServer(name, *specs[name], self._notifier.schedule_notification)
            servers[name].start()
        self._servers_by_scope[scope] = dict(sorted(servers.items()))
        if self._warnings_by_scope.get(scope, []) != warnings:
            self._warnings_by_scope[scope] = warnings
            self._notifier.schedule_notification()

    async def _discard_server(self, server_name: str) -> None:
        async with self._sync_lock:
            if server := self._servers_by_scope.get(None, {}).pop(server_name, None):
                await server.stop()


def _get_scopes(workspace: Path | None) -> list[Path | None]:
    return [None, workspace] if workspace else [None]


async def _stop_servers(servers: Iterable[ManagedServer]) -> None:
    await asyncio.gather(*(server.stop() for server in servers))


def _load_configuration(path: Path) -> McpConfiguration:
    return parse_configuration(read_config_file(path), str(path))


def _load_workspace_specs(
    root: Path, settings: Settings, user_specs: ServerSpecMap
) -> tuple[ServerSpecMap, list[str]]:
    try:
        config_file = load_workspace_config(root)
    except (WorkbenchError, OSError) as error:
        return {}, [str(error)]
    if config_file is None:
        return {}, []
    server_configs, warnings = config_file.configuration.servers, config_file.configuration.warnings
    if not config_file.is_trusted(settings):
        return {}, [
            UNTRUSTED_FILE_TEMPLATE.format(config_file.path)
        ] if config_file.has_enabled_servers else warnings
    # A workspace server must not shadow a user-level one, or it would inherit the rules saved for that name.
    warnings += [
        f"Your own MCP server {name} is used, not the one in {config_file.path}."
        for name in server_configs
        if name in user_specs
    ]
    specs: ServerSpecMap = {
        name: ("workspace", config, root) for name, config in server_configs.items() if name not in user_specs
    }
    return specs, warnings


def _build_server_notices(server: ManagedServer) -> list[str]:
    if server.error_message:
        return [f"The MCP server {server.name} failed. {server.error_message}"]
    if server.state == "starting":
        return [f"The MCP server {server.name} is still starting, so this turn continues without its tools."]
    tool_names_by_error: dict[str, list[str]] = {}
    for tool_info in filter(lambda tool_info: tool_info.error_message, server.tools):
        tool_names_by_error.setdefault(tool_info.error_message, []).append(tool_info.original_name)
    return [
        f"Skipped tools of the MCP server {server.name}: {format_single_line(', '.join(tool_names))}. "
        f"{error_message}"
        for error_message, tool_names in tool_names_by_error.items()
    ]
