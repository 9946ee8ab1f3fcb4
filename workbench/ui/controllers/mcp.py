"""Starts MCP servers, reports their status, and asks whether to trust a workspace's `.mcp.json`."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.tasks import CoalescingTask, preload_modules, spawn_task
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.status_bar import StatusIndicator, StatusText

if TYPE_CHECKING:
    from workbench.tools.mcp.manager import McpServerManager
    from workbench.tools.mcp.server import ManagedServer
    from workbench.tools.mcp.trust import WorkspaceConfigFile

_BANNER_TOPIC = "mcp_trust"


class McpController:
    """Keeps the MCP servers in sync with the settings. Imports no MCP code until a server is configured.

    Call `refresh_servers()` to synchronize in the background.
    """

    def __init__(
        self,
        preferences: PreferenceStore,
        agent_factory: AgentFactory,
        get_workspace: Callable[[], Path | None],
        *,
        banners: BannerArea,
        mcp_indicator: StatusIndicator,
        dialog_parent: QWidget,
    ) -> None:
        self._preferences = preferences
        self._agent_factory = agent_factory
        self._get_workspace = get_workspace
        self._banners = banners
        self._mcp_indicator = mcp_indicator
        self._dialog_parent = dialog_parent
        self._server_manager: McpServerManager | None = None
        self._workspace: Path | None = None
        self._prompted_file: WorkspaceConfigFile | None = None
        self.refresh_servers = CoalescingTask(self._sync_servers)

    def refresh_if_workspace_changed(self) -> None:
        """Call `refresh_servers` if the workspace has changed since the last refresh."""
        if self._get_workspace() != self._workspace:
            self.refresh_servers()

    async def _sync_servers(self) -> None:
        workspace = self._workspace = self._get_workspace()
        has_config_file = workspace is not None and await asyncio.to_thread(
            os.path.exists, workspace / ".mcp.json"
        )
        if not (self._server_manager or has_config_file or self._preferences.settings.mcp_servers):
            return
        if self._server_manager is None:
            self._server_manager = (await self._agent_factory.get_services()).mcp
            remove_listener = self._server_manager.add_listener(self._update_mcp_indicator)
            self._mcp_indicator.destroyed.connect(remove_listener)
        # Workspace servers start only with a turn, so that browsing saved runs starts no process.
        await self._server_manager.sync_servers(self._preferences.settings, None)
        self._update_mcp_indicator()
        self._update_trust_banner(await self._load_untrusted_file(workspace) if workspace else None)

    async def _load_untrusted_file(self, workspace: Path) -> "WorkspaceConfigFile | None":
        from workbench.tools.mcp.trust import find_untrusted_config

        try:
            return await asyncio.to_thread(find_untrusted_config, self._preferences.settings, workspace)
        except WorkbenchError:  # The next turn reports the error in a notice.
            return None

    def _update_trust_banner(self, config_file: "WorkspaceConfigFile | None") -> None:
        """Show the banner only when `config_file` changes, so that a dismissed banner does not reappear."""
        if config_file and config_file != self._prompted_file:
            text = "This workspace has MCP servers in .mcp.json. They are disabled until you trust that file."
            self._banners.show_banner(
                _BANNER_TOPIC, text, {"Review…": lambda: spawn_task(self._show_trust_dialog(config_file))}
            )
        elif config_file is None:
            self._banners.remove_banner(_BANNER_TOPIC)
        self._prompted_file = config_file

    async def _show_trust_dialog(self, config_file: "WorkspaceConfigFile") -> None:
        await preload_modules("workbench.ui.settings.mcp_trust")
        from workbench.ui.settings.mcp_trust import confirm_mcp_trust

        if await confirm_mcp_trust(self._dialog_parent, config_file) and self._server_manager:
            await self._server_manager.sync_servers(
                self._preferences.load_valid_settings(), config_file.path.parent
            )

    def _update_mcp_indicator(self) -> None:
        servers = self._server_manager.list_servers(self._get_workspace()) if self._server_manager else []
        self._mcp_indicator.set_status_text(
            _build_mcp_status_text([server for server in servers if not server.config.disabled])
        )


def _build_mcp_status_text(servers: list["ManagedServer"]) -> StatusText | None:
    if not servers:
        return None
    failed_count = sum(bool(server.error_message) for server in servers)
    starting_count = sum(server.state == "starting" for server in servers)
    suffix = f", {starting_count} starting" if starting_count else ""
    if failed_count:
        suffix = f", {failed_count} failed"
    detail = "\n".join(f"{server.name}: {_format_server_status(server)}" for server in servers)
    return StatusText(
        format_count(len(servers), "MCP server") + suffix, detail, is_warning=bool(failed_count)
    )


def _format_server_status(server: "ManagedServer") -> str:
    if server.state == "ready":
        return format_count(sum(not tool.error_message for tool in server.tools), "tool")
    return server.error_message or server.state
