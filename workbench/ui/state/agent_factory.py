"""Creates the window's agents, and owns the services that they share."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.providers.demo import DEMO_MODEL, DemoProvider
from workbench.runs.run import Run
from workbench.settings.rule_store import SettingsRuleStore
from workbench.ui.state.approval_queue import ApprovalQueue
from workbench.ui.state.open_run import OpenRun, RunSelection
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.tasks import preload_modules

if TYPE_CHECKING:
    from workbench.agent.agent import Agent
    from workbench.agent.config import AgentConfig
    from workbench.agent.launcher import RunLauncher, RunOptions
    from workbench.agent.services import Services


class AgentFactory:
    """Wraps a `RunLauncher`, which it creates on first use because importing the agent package is slow."""

    def __init__(self, preferences: PreferenceStore, approval_queue: ApprovalQueue) -> None:
        self._preferences = preferences
        self._approval_queue = approval_queue
        self._launcher: RunLauncher | None = None

    async def get_services(self) -> "Services":
        """Return the shared services. The first call imports the agent package in a worker thread."""
        return (await self._get_launcher()).services

    async def create_agent(self, open_run: OpenRun) -> "Agent":
        """Return an idle agent for the next turn of `open_run`, which must have a workspace.

        Raises WorkbenchError if the settings are invalid, the API key is missing or a required tool fails.
        """
        launcher, run = await self._get_launcher(), open_run.run
        options = self._build_run_options(open_run.selection, Path(str(run.state.workspace)), run)
        return await launcher.start_run(options)

    async def create_rerun_config(self, selection: RunSelection, workspace: Path) -> "AgentConfig":
        """Return an agent configuration for `selection` and `workspace`, with only the built-in tools."""
        launcher = await self._get_launcher()
        options = self._build_run_options(selection, workspace, load_extensions=False)
        return await launcher.create_config(options)

    async def close_services(self) -> None:
        """Close the shared services, if they were created."""
        if self._launcher:
            await self._launcher.services.close()

    async def _get_launcher(self) -> "RunLauncher":
        await preload_modules("workbench.agent.launcher")
        from workbench.agent.launcher import RunLauncher
        from workbench.agent.services import Services
        from workbench.history.run_store import RunStore

        self._launcher = self._launcher or RunLauncher(Services(), SettingsRuleStore(), RunStore())
        return self._launcher

    def _build_run_options(
        self,
        selection: RunSelection,
        workspace: Path,
        run: Run | None = None,
        *,
        load_extensions: bool = True,
    ) -> "RunOptions":
        from workbench.agent.launcher import RunOptions

        return RunOptions(
            replace(self._preferences.load_valid_settings(), effort=selection.effort),
            workspace,
            self._approval_queue.request_approval,
            run,
            model=selection.model,
            system_prompt=selection.system_prompt,
            mode=selection.mode,
            provider=DemoProvider() if selection.model == DEMO_MODEL else None,
            load_extensions=load_extensions,
        )
