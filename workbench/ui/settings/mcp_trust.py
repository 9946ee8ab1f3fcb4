"""The dialog that asks whether to trust the MCP servers that a workspace configures."""

import asyncio

from PySide6.QtWidgets import QWidget

from workbench.common.formatting import format_single_line
from workbench.tools.mcp.trust import TRUST_WARNING_MESSAGE, WorkspaceConfigFile, trust_config_file
from workbench.ui.code.view import CodeView
from workbench.ui.theme import theme
from workbench.ui.widgets import create_label, run_dialog, set_accessible_name
from workbench.ui.widgets.dialogs import PromptDialog


async def confirm_mcp_trust(parent: QWidget, config_file: WorkspaceConfigFile) -> bool:
    """Show the servers that `config_file` would start, and return whether the user trusts them.

    If the user confirms, `config_file` is saved as trusted before this function returns.
    """
    servers_view = set_accessible_name(CodeView(), "Servers")
    servers_view.set_text(config_file.describe_servers())
    content_widgets = (
        create_label(format_single_line(str(config_file.path), 400), "muted", wrap=True),
        servers_view,
        create_label(TRUST_WARNING_MESSAGE, wrap=True),
    )
    dialog = PromptDialog(
        parent, "Trust these MCP servers?", "Trust and start", *content_widgets, danger=True
    )
    dialog.setMinimumWidth(theme.scale_px(560))
    if is_trusted := await run_dialog(dialog):
        await asyncio.to_thread(trust_config_file, config_file)
    return is_trusted
