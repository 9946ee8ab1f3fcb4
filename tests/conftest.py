"""Fixtures and configuration shared by all tests."""

import os
from contextlib import closing

import keyring
import pytest
from hypothesis import HealthCheck, settings

from tests.support.agent_harness import AgentHarness
from tests.support.cli_runner import CliRunner
from tests.support.extension_harness import extension_harness  # noqa: F401 (a fixture)
from tests.support.file_harness import FileToolHarness
from tests.support.keyrings import MemoryKeyring
from tests.support.secret_service import secret_service  # noqa: F401 (a fixture)
from tests.support.server import MockApiServer, emit_text, emit_tool_call
from workbench.agent.services import Services
from workbench.runs.run import Run
from workbench.security.keyring_store import KeyringStore
from workbench.settings import keys

# These run only when their path is passed to pytest. The installation tests take minutes and install a .deb,
# and the monkey test depends on timing.
collect_ignore = ["packaging/installs", "ui/window/test_monkey.py"]

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A temporary WORKBENCH_HOME. Also isolates the test from the user's keyring and API key."""
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    keyring.core.init_backend()
    monkeypatch.setattr(keys, "credential_store", KeyringStore())
    monkeypatch.setattr("workbench.security.masking._masks", {})
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def workspace(tmp_path):
    """An empty workspace directory, as a resolved path."""
    path = tmp_path / "project"
    path.mkdir()
    return path.resolve()


@pytest.fixture
def server(home, monkeypatch):
    """The mock API for this process and its children. An unexpected rejection fails the test."""
    with MockApiServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert not server.unexpected_rejections, "Unexpected rejections:\n" + "\n".join(
        server.unexpected_rejections
    )


@pytest.fixture
async def harness(server, workspace):
    """An `AgentHarness` with a new run. Teardown checks that the run's state matches its log."""
    services = Services()
    agent_harness = await AgentHarness(services, workspace).open_run()
    yield agent_harness
    await services.close()
    run = agent_harness.run
    assert Run(run.id).state == run.state, "The in-memory state differs from the state loaded from the log."
    assert run.metrics.status == "waiting" or not run.state.get_open_calls()


@pytest.fixture
def system_keyring(home):
    """An in-memory keyring for this process. Without this fixture, no keyring is available."""
    backend = MemoryKeyring()
    keyring.set_keyring(backend)
    return backend


@pytest.fixture
def workbench(workspace):
    """A `CliRunner` that runs in `workspace`: `workbench("list").stdout`."""
    with closing(CliRunner(workspace)) as runner:
        yield runner


@pytest.fixture
def call_tool(harness, server):
    """An async function that runs a turn with one tool call and returns its `CallFinished` event."""

    async def run_tool_turn(tool, /, **arguments):
        server.queue_responses(emit_tool_call(tool, **arguments), emit_text("Done."))
        assert (await harness.send_message()).ending == "done"
        return harness.calls[-1].finished

    return run_tool_turn


@pytest.fixture
def file_harness(workspace):
    """A `FileToolHarness` for `workspace`."""
    return FileToolHarness(workspace)
