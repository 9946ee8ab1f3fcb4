"""Tests for the safeguards against intermittent import failures caused by threads and import hooks."""

import subprocess
import sys

import pytest

IMPORT_AUDIT_SCRIPT_TEMPLATE = """
import asyncio, sys
from contextlib import suppress
from pathlib import Path

import workbench
from workbench.common.startup import PYDANTIC_LOCK

sys.addaudithook(lambda event, args: event == "import" and args[0] == "pydantic" and print_lock_state())
print_lock_state = lambda: print("locked" if PYDANTIC_LOCK.locked() else "unlocked")

from workbench.agent.services import Services
from workbench.providers.factory import create_client
from workbench.settings.schema import Settings

async def main():
    with suppress(workbench.WorkbenchError):
        await {}

asyncio.run(main())
"""


@pytest.mark.parametrize(
    "first_use_expression",
    [
        "create_client('http://127.0.0.1', 'dummy')",
        "Services().tool_file_cache.get_tools(Path('tools.py'))",
        "Services(mcp_config=Path('servers.json')).mcp.get_tools(Settings(), Path.cwd())",
        "workbench.run_async('Go', tools=[lambda: None])",
    ],
)
def test_first_pydantic_import_holds_lock(workspace, first_use_expression):
    (workspace / "servers.json").write_text('{"quits": {"command": "true"}}')
    output = subprocess.check_output(
        [sys.executable, "-c", IMPORT_AUDIT_SCRIPT_TEMPLATE.format(first_use_expression)], cwd=workspace
    )
    assert set(output.split()) == {b"locked"}


def test_ui_import_does_not_cache_source_of_later_imports():
    code = "import linecache, workbench.ui.app, colorsys; print(colorsys.__file__ in linecache.cache)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
