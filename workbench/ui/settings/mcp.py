"""The settings page for MCP servers, both user-defined and configured by the workspace."""

import asyncio
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QFrame, QPushButton

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import escape_control_characters, format_count, format_single_line
from workbench.security.masking import mask_text
from workbench.settings.schema import Settings
from workbench.tools.mcp.manager import UNTRUSTED_FILE_TEMPLATE, McpServerManager
from workbench.tools.mcp.server import ManagedServer
from workbench.tools.mcp.trust import (
    MCP_CONFIG_FILE_NAME,
    WorkspaceConfigFile,
    load_workspace_config,
    revoke_trust,
)
from workbench.ui.code.view import CodeView
from workbench.ui.settings.cards import ListCard, create_card_row, create_paragraph, create_path_label
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import TextArea
from workbench.ui.settings.mcp_trust import confirm_mcp_trust
from workbench.ui.settings.page import SettingsPage
from workbench.ui.settings.tools import ToolToggleList
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    confirm_action,
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    escape_mnemonics,
    hide_widget,
    set_accessible_name,
    set_style_property,
)
from workbench.ui.widgets.dialogs import pick_files

_SERVER_STATE_LABELS_AND_ROLES = {
    "off": ("Off", "muted"),
    "starting": ("Starting…", "muted"),
    "ready": ("Ready", "success"),
    "failed": ("Failed", "danger"),
}
_EXAMPLE_CONFIG_JSON = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'


class McpPage(SettingsPage):
    """Lists the MCP servers, and adds servers from pasted JSON or from files."""

    title = "MCP servers"
    description = "MCP tools require approval by default. Variables and headers are stored in the keyring."

    def __init__(
        self, editor: SettingsEditor, server_manager: McpServerManager, workspace: Path | None
    ) -> None:
        super().__init__(editor)
        self._server_manager = server_manager
        self._workspace = workspace
        self._trust_card = hide_widget(_TrustCard(self))
        self._warning_label = create_paragraph(role="warning")
        self._server_list = ListCard[ManagedServer, McpServerRow](
            partial(McpServerRow, self, server_manager), "No servers yet."
        )
        self._config_editor = TextArea(
            "Server configuration", f"Paste a JSON configuration, such as\n{_EXAMPLE_CONFIG_JSON}"
        )
        self._config_editor.setFixedHeight(theme.scale_px(96))
        button_row = create_row(
            create_button(
                "Add servers", lambda: self.start_action(self._add_servers_from_text()), variant="primary"
            ),
            create_button("Add from file…", lambda: self.start_action(self._add_servers_from_files())),
            STRETCH,
        )
        server_widgets = self._trust_card, self._warning_label, self._server_list
        self.set_body(
            *server_widgets, 12, create_label("Add", "strong"), self._config_editor, button_row, STRETCH
        )
        unsubscribe = server_manager.add_listener(self._update_server_list)
        self.destroyed.connect(lambda: unsubscribe())

    @property
    def has_unsaved_changes(self) -> bool:
        return bool(self._config_editor.value.strip())

    def refresh_controls(self) -> None:
        self._update_server_list()
        self.start_loading(self._sync_servers())
        if self._workspace:
            self.start_loading(self._trust_card.load_trust_status(self._workspace))

    async def _sync_servers(self) -> None:
        await asyncio.shield(self._server_manager.sync_servers(self.settings, self._workspace))
        self._update_server_list()

    def _update_server_list(self) -> None:
        self._server_list.set_items(self._server_manager.list_servers(self._workspace))
        for server_row in self._server_list.row_widgets.values():
            server_row.refresh_status()
        # The trust card already reports an untrusted file, so that warning is omitted here.
        untrusted_message = (
            UNTRUSTED_FILE_TEMPLATE.format(self._workspace / MCP_CONFIG_FILE_NAME) if self._workspace else ""
        )
        warnings = self._server_manager.list_warnings(self._workspace)
        warning_text = escape_control_characters(
            "\n".join(message for message in warnings if message != untrusted_message)
        )
        self._warning_label.setText(warning_text)
        self._warning_label.setVisible(bool(warning_text))

    async def _add_servers_from_text(self) -> None:
        await self._add_servers(self._config_editor.value)
        # The text may contain secrets, so it is cleared with setPlainText, which also clears the undo stack.
        self._config_editor.setPlainText("")

    async def _add_servers_from_files(self) -> None:
        for path in await pick_files(self, "Add MCP servers", name_filter="JSON (*.json);;All files (*)"):
            await self._add_servers(path)

    async def _add_servers(self, source: str | Path) -> None:
        warnings = await self._server_manager.add_servers(source)
        self.editor.reload_settings()
        self.show_message(" ".join(["Added.", *warnings]), "warning" if warnings else "muted")


class McpServerRow(QFrame):
    """One server's state and controls, with its tools and stderr output in collapsible sections."""

    def __init__(self, page: SettingsPage, server_manager: McpServerManager, server: ManagedServer) -> None:
        super().__init__()
        self._page, self._server_manager, self._server = page, server_manager, server
        self._display_name = format_single_line(server.name, 30)
        # Other servers can be disabled or removed only in the workspace's configuration file.
        is_user_defined = server.source == "settings"
        self._enabled_checkbox = QCheckBox(escape_mnemonics(self._display_name))
        self._enabled_checkbox.clicked.connect(
            lambda is_enabled: page.save_update(partial(_set_server_enabled, server.name, is_enabled))
        )
        self._state_label = create_label()
        self._restart_button = create_button(
            "Restart", lambda: page.start_action(server.restart_server()), variant="quiet"
        )
        self._restart_button.setAccessibleName(f"Restart {self._display_name}")
        remove_button = create_icon_button(
            "close", f"Remove {self._display_name}", lambda: page.start_action(self._remove_server())
        )
        self._error_label = create_paragraph(role="danger")
        self._tools_toggle = self._create_toggle_button("Tools")
        self._stderr_toggle = self._create_toggle_button("Error output")
        self._tool_list = ToolToggleList(page)
        self._stderr_view = set_accessible_name(CodeView(), f"Error output of {self._display_name}")
        self._stderr_view.setFixedHeight(theme.scale_px(140))
        name_widget = (
            self._enabled_checkbox
            if is_user_defined
            else create_label(f"{self._display_name}, from this workspace")
        )
        buttons = self._tools_toggle, self._stderr_toggle, self._restart_button
        heading_layout = create_row(
            name_widget,
            6,
            self._state_label,
            STRETCH,
            *buttons,
            remove_button if is_user_defined else hide_widget(remove_button),
            spacing=2,
        )
        detail_widgets = (
            create_path_label(mask_text(server.config.target)),
            self._error_label,
            self._tool_list,
            self._stderr_view,
        )
        self.setLayout(create_column(heading_layout, *detail_widgets, spacing=6, margins=(14, 10, 10, 12)))

    def refresh_status(self) -> None:
        """Update the row from the server's current state, tools and stderr output."""
        server = self._server
        state_text, state_role = _SERVER_STATE_LABELS_AND_ROLES[server.state]
        available_tools = [tool for tool in server.tools if not tool.error_message]
        self._enabled_checkbox.setChecked(not server.config.disabled)
        self._state_label.setText(state_text)
        set_style_property(self._state_label, "role", state_role)
        self._restart_button.setVisible(not server.config.disabled)
        self._tools_toggle.setText(format_count(len(available_tools), "tool"))
        self._tools_toggle.setVisible(bool(available_tools))
        self._tool_list.set_tools(available_tools if self._tools_toggle.isChecked() else [])
        exclusion_messages = [
            f"{tool.original_name} is unavailable. {tool.error_message}"
            for tool in server.tools
            if tool.error_message
        ]
        self._error_label.setText(
            escape_control_characters("\n".join([server.error_message, *exclusion_messages]).strip())
        )
        self._error_label.setVisible(bool(self._error_label.text()))
        stderr_text = server.output
        self._stderr_toggle.setVisible(bool(stderr_text))
        self._stderr_view.setVisible(bool(stderr_text) and self._stderr_toggle.isChecked())
        if self._stderr_toggle.isChecked():
            self._stderr_view.set_text(stderr_text)

    def _create_toggle_button(self, title: str) -> QPushButton:
        toggle_button = set_accessible_name(
            create_button(title, self.refresh_status, variant="quiet"), f"{title} of {self._display_name}"
        )
        toggle_button.setCheckable(True)
        return toggle_button

    async def _remove_server(self) -> None:
        page = self._page
        text = (
            f"{self._display_name} will be stopped, and its variables and headers deleted from the keyring."
        )
        if await confirm_action(page, "Remove this server?", text, "Remove", danger=True):
            await self._server_manager.remove_server(self._server.name)
            page.editor.reload_settings()
            page.show_message("Server removed.")


def _set_server_enabled(server_name: str, is_enabled: bool, settings: Settings) -> Settings:
    server_configs = {
        name: replace(server_config, disabled=not is_enabled) if name == server_name else server_config
        for name, server_config in settings.mcp_servers.items()
    }
    return replace(settings, mcp_servers=server_configs)


class _TrustCard(QFrame):
    """Shows whether the workspace's MCP configuration file is trusted, and grants or revokes trust."""

    def __init__(self, page: SettingsPage) -> None:
        super().__init__()
        self._page = page
        self._workspace_file: WorkspaceConfigFile | None = None
        self._status_label = create_paragraph()
        self._trust_button = create_button("Review…", lambda: page.start_action(self._toggle_trust()))
        self.setLayout(create_card_row(self._status_label, self._trust_button))
        self.setProperty("surface", "card")

    async def load_trust_status(self, workspace: Path) -> None:
        """Reload the configuration file of `workspace`. Hide the card if it enables no servers."""
        try:
            self._workspace_file = await asyncio.to_thread(load_workspace_config, workspace)
        except (WorkbenchError, OSError):  # `McpServerManager.list_warnings` reports the error
            self._workspace_file = None
        self.setVisible(bool(self._workspace_file and self._workspace_file.has_enabled_servers))
        is_trusted = self._workspace_file and self._workspace_file.is_trusted(self._page.settings)
        trust_status = "trusted" if is_trusted else "not trusted, so its servers are disabled"
        self._status_label.setText(f"This workspace's {MCP_CONFIG_FILE_NAME} is {trust_status}.")
        self._trust_button.setText("Revoke trust" if is_trusted else "Review…")

    async def _toggle_trust(self) -> None:
        if self._workspace_file and self._workspace_file.is_trusted(self._page.settings):
            await asyncio.to_thread(revoke_trust, self._workspace_file.path)
        elif self._workspace_file:
            await confirm_mcp_trust(self, self._workspace_file)
        self._page.editor.reload_settings()
