"""Start or resume a run. The window, the command line and the Python API all call `RunLauncher.start_run`."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from workbench.agent.agent import Agent
from workbench.agent.config import WORKSPACE_PROMPT_TEMPLATE, AgentConfig, load_default_system_prompt
from workbench.agent.instructions import load_instructions
from workbench.agent.model_selection import get_resume_model
from workbench.agent.services import Services
from workbench.approval.policy import Policy, can_read_path, get_active_rules
from workbench.approval.requests import Approver
from workbench.common.formatting import join_paragraphs
from workbench.history.run_store import RunStore
from workbench.providers.base import Provider
from workbench.providers.conversation import Conversation
from workbench.providers.demo import DEMO_MODEL, DemoProvider
from workbench.runs.events import MAIN, WorkspaceChosen
from workbench.runs.run import Run
from workbench.settings.rule_store import RuleStore
from workbench.settings.schema import Limits, Mode, Settings
from workbench.tools.web.fetch import WEB_SEARCH_DEFINITION
from workbench.workspace.paths import Workspace, should_confirm_workspace


@dataclass(frozen=True)
class RunOptions:
    """A front end's parameters for one turn.

    `model` and `system_prompt` default to those of `run`, and then to `settings`. `mode` and `limits` default
    to `settings`. The rules in `settings` are ignored: they come from the launcher's rule store.
    """

    settings: Settings
    workspace: Path
    approver: Approver
    run: Run | None = None  # the run to resume; None creates one
    model: str | None = None
    system_prompt: str | None = None
    mode: Mode | Literal["all"] | None = None
    limits: Limits | None = None
    provider: Provider | None = None  # replaces the client for the endpoint in `settings`
    load_extensions: bool = True  # whether to import Python tool files and start MCP servers


class RunLauncher:
    """Creates agents that share `services` and access rules and runs only through the given stores."""

    def __init__(self, services: Services, rule_store: RuleStore, run_store: RunStore) -> None:
        self.services = services
        self._rule_store = rule_store
        self._run_store = run_store
        # A conversation caches its encoded messages, so later turns of an open run reuse it.
        self._conversations: WeakKeyDictionary[Run, Conversation] = WeakKeyDictionary()

    async def start_run(self, options: RunOptions) -> Agent:
        """Return an idle agent for a new run or for `options.run`, working in `options.workspace`.

        Raises WorkbenchError, with nothing saved, if the API key is missing or a required tool fails to load.
        """
        config = await self.create_config(options)
        run = options.run or self._run_store.create_run(options.workspace)
        if run.state.workspace != str(options.workspace):
            run.record_event(WorkspaceChosen(str(options.workspace)))
        if run not in self._conversations:
            self._conversations[run] = Conversation(MAIN, run.events, run.blobs)
        return Agent(run, config, self._conversations[run])

    async def create_config(self, options: RunOptions) -> AgentConfig:
        """Resolve `options` to a provider, a system prompt and tools, without creating or changing a run."""
        settings, workspace = options.settings, options.workspace
        mode = options.mode or settings.mode
        rules = get_active_rules(self._rule_store.get_rules(), str(workspace.resolve()), run_id="")
        can_read = partial(can_read_path, policy=Policy(mode, rules))
        instructions = await asyncio.to_thread(load_instructions, workspace, can_read)
        # Load the provider first, so that the API key is registered for masking before an MCP server starts.
        provider = options.provider or await self.services.get_provider(settings)
        is_demo = isinstance(provider, DemoProvider)
        tool_set = await self.services.load_tools(
            settings, workspace, load_extensions=options.load_extensions and not is_demo
        )
        workspace_prompt = WORKSPACE_PROMPT_TEMPLATE.format(workspace)
        return AgentConfig(
            provider,
            DEMO_MODEL if is_demo else _resolve_model(options),
            join_paragraphs(_resolve_system_prompt(options).strip(), workspace_prompt, instructions.text),
            [tool for tool in tool_set.tools if tool.name not in settings.disabled_tools],
            options.approver,
            self._rule_store,
            self._run_store,
            server_tools=[WEB_SEARCH_DEFINITION] if settings.web_search else [],
            effort=settings.effort,
            limits=options.limits or settings.limits,
            mode=mode,
            assumed_context_tokens=settings.assumed_context,
            notices=instructions.notices + tool_set.notices,
        )


def resolve_workspace(requested_path: Path | None, run: Run | None) -> Path | None:
    """Return the resolved `requested_path`, else the workspace of `run`, else the current directory.

    Returns None if `requested_path` is None and `run` has no workspace, as after an import. Raises
    WorkspaceNotFoundError if the directory does not exist.
    """
    path = requested_path or (run.state.workspace if run else Path.cwd())
    if not path:
        return None
    workspace = Workspace(Path(path))
    workspace.require_root()
    return workspace.root


def is_confirmation_required(workspace: Path, run: Run | None) -> bool:
    """Return whether the user must confirm `workspace` before it is used.

    This applies to a file system root, the home directory and its ancestors, unless `workspace` is already
    the workspace of `run`.
    """
    return not (run and run.state.workspace == str(workspace)) and should_confirm_workspace(workspace)


def _resolve_model(options: RunOptions) -> str:
    return options.model or (options.run and get_resume_model(options.run)) or options.settings.model


def _resolve_system_prompt(options: RunOptions) -> str:
    run_prompt = options.run.state.system_prompt if options.run else None
    for prompt in (options.system_prompt, run_prompt, options.settings.system_prompt):
        if prompt is not None:
            return prompt
    return load_default_system_prompt()
