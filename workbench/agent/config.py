"""The resolved configuration of a turn."""

from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.approval.requests import Approver
from workbench.common.directories import get_resource_path
from workbench.history.run_store import RunStore
from workbench.providers.base import Provider
from workbench.runs.types import Json
from workbench.settings.rule_store import RuleStore
from workbench.settings.schema import Effort, Limits, Mode, Settings
from workbench.tools.base import Tool

WORKSPACE_PROMPT_TEMPLATE = "The workspace is {}. Relative paths start there."


def load_default_system_prompt() -> str:
    """Read the built-in system prompt from the package resources."""
    return get_resource_path("system_prompt.md").read_text(encoding="utf-8").strip()


@dataclass
class AgentConfig:
    """The provider, model, tools, approval settings and limits shared by a turn's agent and subagents."""

    provider: Provider
    model_id: str
    system_prompt: str
    tools: list[Tool[Any]]
    approver: Approver
    rule_store: RuleStore
    run_store: RunStore
    server_tools: list[Json] = field(default_factory=list)
    effort: Effort | None = None
    limits: Limits = field(default_factory=Limits)
    mode: Mode | Literal["all"] = "ask"  # a front end may change it during a turn
    assumed_context_tokens: int = Settings().assumed_context  # used if the window size is unknown
    initial_backoff_seconds: float = 1.0  # the first non-zero retry delay; each later delay doubles
    notices: list[str] = field(default_factory=list)  # shown to the user, such as a tool load failure
