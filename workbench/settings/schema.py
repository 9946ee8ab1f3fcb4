"""The schema of the settings file. Secrets are stored in the keyring, never here."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

SETTINGS_FORMAT_VERSION = 1
ANTHROPIC_URL = "https://api.anthropic.com"
DEFAULT_MODEL = "claude-sonnet-5-6"

Effort = Literal["low", "medium", "high", "xhigh", "max"]
Mode = Literal["read_only", "ask", "edits"]
Decision = Literal["allow", "ask", "deny"]
NonNegativeInt = Annotated[int, Meta(ge=0, lt=10**18)]


class Limits(Struct, frozen=True):
    """The budget for one turn, including subagents and summaries.

    `cost` is in US dollars. None means no limit.
    """

    steps: NonNegativeInt | None = 50
    tokens: NonNegativeInt | None = None
    cost: float | None = 5.0


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An approval rule, which applies globally unless `workspace` or `run` restricts it.

    Unknown fields are rejected, because ignoring a misspelled one would widen the rule's scope.
    """

    decision: Decision
    tool: str
    pattern: str = ""  # a path pattern, a command or a domain; empty for any call of the tool
    workspace: str = ""
    run: str = ""


class SmtpSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The SMTP server for sending email. The password is in the keyring."""

    host: str
    sender: str
    port: int = 587
    username: str = ""
    security: Literal["starttls", "tls"] = "starttls"


class McpServerSettings(Struct, frozen=True, omit_defaults=True):
    """An MCP server: a local `command` or a remote `url`.

    `env` and `headers` list only names; the values are in the keyring.
    """

    command: str = ""
    args: list[str] = []
    env: list[str] = []
    url: str = ""
    headers: list[str] = []
    disabled: bool = False
    cwd: str = ""  # the command's working directory, relative to the home directory


class Settings(Struct, frozen=True):
    """The contents of the settings file."""

    format: int = SETTINGS_FORMAT_VERSION
    endpoint: str = ANTHROPIC_URL
    other_endpoints: list[str] = []
    model: str = DEFAULT_MODEL
    effort: Effort | None = None  # None uses the model's default
    system_prompt: str | None = None  # None uses the built-in prompt
    # The context window in tokens, for a model whose window is unknown.
    assumed_context: Annotated[int, Meta(gt=0, lt=10**12)] = 128_000
    silence_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 180  # the idle timeout of a stream
    limits: Limits = field(default_factory=Limits)
    mode: Mode = "ask"
    rules: list[Rule] = []
    disabled_tools: list[str] = []
    tool_files: list[str] = []
    web_search: bool = False
    smtp: SmtpSettings | None = None
    mcp_servers: dict[str, McpServerSettings] = {}
    trusted_mcp_files: dict[str, str] = {}  # maps a path to the hash of its trusted content
    theme: Literal["system", "light", "dark"] = "system"
    zoom: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    recent_workspaces: list[str] = []
