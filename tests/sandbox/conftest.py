"""Fixtures that run commands inside and outside the sandbox."""

import pytest

from tests.support.system_requirements import skip_unless_ci
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Proposal
from workbench.sandbox.bubblewrap import get_sandbox_error
from workbench.tools.base import ToolContext
from workbench.tools.run_command import RunCommandTool
from workbench.workspace.apply import apply_changes
from workbench.workspace.paths import Workspace


class ShellHarness:
    """Calls run_command as the agent loop does, treating the initial proposal as approved."""

    def __init__(self, root, outside_sandbox_reason=""):
        self.workspace = Workspace(root)
        self.blobs = BlobStore("run")
        self.outside_sandbox_reason = outside_sandbox_reason

    async def __call__(self, command, timeout=60, **context):
        """Run `command` and return its ToolResult, or a Proposal if it needs further approval."""
        tool, context = RunCommandTool(), ToolContext(self.workspace, self.blobs, **context)
        arguments = tool.parse_arguments(
            {"command": command, "timeout": timeout, "outside_sandbox": self.outside_sandbox_reason}
        )
        proposal = await tool.prepare(arguments, context)
        assert proposal.effect == ("command" if self.outside_sandbox_reason else "sandboxed")
        return await tool.apply(arguments, proposal, context)

    async def get_output(self, command, **context):
        """Run `command`, assert that it succeeds and proposes no changes, and return its output."""
        result = await self(command, **context)
        assert not isinstance(result, Proposal), result.changes
        assert not result.failed, result.text
        return result.text.removesuffix("\n\nExit code 0.")

    def apply_changes(self, changes):
        """Apply `changes` to the workspace and return the applied changes."""
        return apply_changes(self.workspace, changes, self.blobs)


@pytest.fixture
def sandboxed_shell(workspace):
    """A ShellHarness that uses the sandbox. Outside CI, skips the test if the sandbox is unavailable."""
    if error_message := get_sandbox_error():
        skip_unless_ci(error_message)
    return ShellHarness(workspace)


@pytest.fixture
def unsandboxed_shell(workspace):
    """A ShellHarness that passes `outside_sandbox` with every command."""
    return ShellHarness(workspace, outside_sandbox_reason="It needs the network.")


@pytest.fixture(params=["sandboxed_shell", "unsandboxed_shell"])
def shell(request):
    """Parametrizes the test over `sandboxed_shell` and `unsandboxed_shell`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """An empty temporary directory, set as HOME."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    return tmp_path / "user"
