"""Tests for the built-in tool set: its table in docs/tools.md and its request size."""

from pathlib import Path

from tests.support.server import emit_text
from workbench.settings.schema import Settings, SmtpSettings
from workbench.settings.store import save_settings
from workbench.tools.registry import BUILTIN_TOOLS
from workbench.tools.tool_set import create_builtin_tools

SMTP_ACCOUNT = SmtpSettings("mail.test", "me@example.com")


def format_table_row(tool):
    schema = tool.get_schema()
    optional_names = [name for name in schema["properties"] if name not in schema["required"]]
    cells = (
        ", ".join(f"`{name}`" for name in names)
        for names in ([tool.name], schema["required"], optional_names)
    )
    return f"| {' | '.join(cells)} |"


def test_manual_lists_every_tool_with_arguments():
    table = "\n".join(map(format_table_row, create_builtin_tools(Settings(smtp=SMTP_ACCOUNT))))
    assert f"|---|\n{table}\n\n" in (Path(__file__).parents[2] / "docs/tools.md").read_text(encoding="utf-8")


async def test_request_with_all_tools_is_under_12_kb(harness, server):
    save_settings(smtp=SMTP_ACCOUNT, web_search=True)
    server.queue_responses(emit_text("Hi"))
    await (await harness.open_run()).send_message()
    assert {"send_email", "web_search"} <= set(server.requests[0].tool_names)
    assert len(server.requests[0].raw_body) < 12_000


def test_each_registry_entry_names_implementation_of_same_tool():
    tools = create_builtin_tools(Settings(smtp=SMTP_ACCOUNT))
    assert [tool.name for tool in tools] == [metadata.name for metadata in BUILTIN_TOOLS]
