"""Resources that all runs in a process share: provider clients, Python tool files and MCP servers."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.errors import WorkbenchError
from workbench.providers.base import Provider
from workbench.providers.factory import create_client
from workbench.settings.keys import get_active_endpoint, load_key
from workbench.settings.schema import Settings
from workbench.tools.base import Tool
from workbench.tools.mcp.manager import McpServerManager
from workbench.tools.python.file_cache import ToolFileCache
from workbench.tools.tool_set import ToolSet, create_builtin_tools

if TYPE_CHECKING:
    from workbench.providers.anthropic.client import AnthropicClient

# Applies to tool files listed in the settings. After the timeout, the run starts without the file's tools.
TOOL_FILE_LOAD_TIMEOUT_SECONDS = 15.0


class MissingApiKeyError(WorkbenchError):
    """No API key is available for the endpoint."""

    def __init__(self, endpoint: str) -> None:
        super().__init__(
            f"There is no key for {endpoint}. Add one in Settings or with `workbench key set`, "
            "or set ANTHROPIC_API_KEY."
        )


class Services:
    """Caches provider clients and loaded tools across runs. Call `close` when finished.

    The caller requested `tool_files`, `mcp_config` and `tools` explicitly, so a failure to load one of them
    is an error. A failure to load a tool from the settings only produces a notice.
    """

    def __init__(
        self, tool_files: Sequence[Path] = (), mcp_config: Path | None = None, tools: Sequence[Tool[Any]] = ()
    ) -> None:
        self.tool_file_cache = ToolFileCache()
        self.mcp = McpServerManager(mcp_config)
        self._explicit_tool_files, self._explicit_tools = tool_files, tools
        self._clients: dict[tuple[str, str, float], AnthropicClient] = {}
        self._connect_lock = asyncio.Lock()

    async def get_provider(self, settings: Settings) -> Provider:
        """Return the cached client for the active endpoint of `settings`, creating it on first use.

        Raises MissingApiKeyError if the endpoint has no key.
        """
        endpoint = get_active_endpoint(settings)
        if (api_key := await load_key(endpoint)) is None:
            raise MissingApiKeyError(endpoint)
        cache_key = endpoint, api_key.value, settings.silence_seconds
        async with self._connect_lock:
            if cache_key not in self._clients:
                self._clients[cache_key] = await create_client(*cache_key)
        return self._clients[cache_key]

    async def load_tools(self, settings: Settings, workspace: Path, *, load_extensions: bool) -> ToolSet:
        """Return the built-in tools and, if `load_extensions`, the Python tools and MCP servers' tools."""
        tool_set = ToolSet(create_builtin_tools(settings))
        if load_extensions:
            await self._add_custom_tools(tool_set, settings)
            await self._add_mcp_tools(tool_set, settings, workspace)
        return tool_set

    async def close(self) -> None:
        """Stop the MCP servers and close all provider clients."""
        await self.mcp.close()
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _add_custom_tools(self, tool_set: ToolSet, settings: Settings) -> None:
        tool_set.add_required_tools(self._explicit_tools, "this script")
        for path in self._explicit_tool_files:
            tool_set.add_required_tools(await self.tool_file_cache.get_tools(path), str(path))
        for configured_path in settings.tool_files:
            try:
                tools = await self.tool_file_cache.get_tools(
                    Path(configured_path), TOOL_FILE_LOAD_TIMEOUT_SECONDS
                )
                tool_set.add_optional_tools(tools, configured_path)
            except WorkbenchError as error:
                tool_set.notices.append(f"A custom tool file was skipped. {error}")

    async def _add_mcp_tools(self, tool_set: ToolSet, settings: Settings, workspace: Path) -> None:
        tools, notices = await self.mcp.get_tools(settings, workspace)
        tool_set.notices += notices
        tool_set.add_optional_tools(tools, "an MCP server")
