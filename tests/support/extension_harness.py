"""Harness and fixtures for testing Python tools and MCP servers on the window's Qt event loop."""

import pytest

from tests.support.agent_harness import APPROVE, AgentHarness
from tests.support.mcp_config import encode_server_configs
from tests.support.qt_loop import create_qt_event_loop
from tests.support.server import emit_text, emit_tool_call
from workbench.agent.services import Services
from workbench.runs.events import Noted
from workbench.runs.run import Run
from workbench.security import masking
from workbench.tools.mcp import launch


def pytest_asyncio_loop_factories():
    """Run async tests on the Qt event loop."""
    return {"qt": create_qt_event_loop}


@pytest.fixture(scope="session", autouse=True)
def application(qapp):
    """The `QApplication`, configured to keep running after its last window closes."""
    qapp.setQuitOnLastWindowClosed(False)
    return qapp


@pytest.fixture(autouse=True)
def empty_secret_registry(monkeypatch):
    """Empty registries of masked secrets and MCP server secrets for each test."""
    monkeypatch.setattr(masking, "_masks", {})
    monkeypatch.setattr(launch, "_server_secrets", set())


class ExtensionHarness(AgentHarness):
    """An `AgentHarness` that builds a new `AgentConfig` for each turn, as the front ends do."""

    def __init__(self, server, workspace):
        super().__init__(Services(), workspace)
        self.server, self.mcp_manager = server, self.services.mcp
        self.run = Run.create_empty(workspace)

    async def add_servers(self, servers):
        """Add MCP servers from `servers`, which maps names to `mcpServers` entries."""
        return await self.mcp_manager.add_servers(encode_server_configs(servers))

    async def run_turn(self, *responses):
        """Run a turn with `responses`, approving every call. Return the turn's `CallFinished` events."""
        previous_call_count = len(self.calls)
        await self.start_agent()
        self.server.queue_responses(*responses, emit_text("Done."))
        self.queue_answers(*[APPROVE] * 20)
        assert (await self.send_message()).ending == "done"
        return [call.finished for call in self.calls[previous_call_count:]]

    async def call_tool(self, tool, /, **arguments):
        """Run a turn with one call to `tool`, and return its `CallFinished` event."""
        [result] = await self.run_turn(emit_tool_call(tool, **arguments))
        return result

    def get_mcp_server(self, name="lab"):
        """Return the workspace's MCP server called `name`."""
        return next(server for server in self.mcp_manager.list_servers(self.workspace) if server.name == name)

    @property
    def notices(self):
        """The texts of the `Noted` events that are not sent to the model."""
        return [note.text for note in self.get_events(Noted) if not note.to_model]

    @property
    def offered_tools(self):
        """The tool definitions in the latest request, keyed by name."""
        return {tool["name"]: tool for tool in self.server.requests[-1].body["tools"]}


@pytest.fixture
async def extension_harness(server, workspace):
    """An `ExtensionHarness` with a new run. Teardown checks that the run's state matches its log."""
    harness = ExtensionHarness(server, workspace)
    yield harness
    await harness.services.close()
    assert Run(harness.run.id).state == harness.run.state
