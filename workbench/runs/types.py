"""Payload types of run events. Their docstrings are the descriptions in docs/run.schema.json."""

from typing import Any, Literal

from msgspec import Struct

from workbench.runs.validation import Count, Time

Json = dict[str, Any]
OriginKind = Literal["fork", "rerun", "import", "demo"]
# The only key of a call's input when its arguments could not be parsed.
INVALID_JSON_KEY = "INVALID_JSON"


class EventPayload(Struct, frozen=True, omit_defaults=True):
    """Base class of immutable payloads. Fields that have their default value are not serialised."""


class Origin(EventPayload, frozen=True):
    """The source of a run that was forked, rerun, imported or started as the demo."""

    kind: OriginKind
    source: str = ""  # the original run's id, or the imported file's name
    seq: int | None = None  # for a fork, the seq of the last inherited event


class Attachment(EventPayload, frozen=True):
    """An image, PDF or UTF-8 text in the form sent to the model, stored as the blob `digest`."""

    name: str
    media_type: str
    digest: str
    secret: bool = False


class Usage(EventPayload, frozen=True):
    """Token counts by category, and the number of server-side web searches."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    web_searches: Count = 0

    @property
    def prompt(self) -> int:
        """The number of input tokens, including cache reads and writes."""
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        """The number of prompt and output tokens."""
        return self.prompt + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.web_searches + other.web_searches,
        )


class ContextUse(EventPayload, frozen=True):
    """The size of the model's context window and its usage by category, in estimated tokens."""

    window: Count = 0
    assumed: bool = False  # True if the server did not report the size of the context window
    system: Count = 0
    tools: Count = 0
    messages: Count = 0
    results: Count = 0

    @property
    def used(self) -> int:
        """The estimated number of tokens in all categories."""
        return self.system + self.tools + self.messages + self.results


class Version(EventPayload, frozen=True):
    """The state of a path. `digest` identifies the blob with the file's content or the symlink's target."""

    digest: str
    size: int
    mode: int
    kind: Literal["file", "link", "folder"] = "file"


class Change(EventPayload, frozen=True):
    """The versions of one path before and after a change. A null version means that the path does not exist.

    `path` has its symlinks resolved. It is relative, with forward slashes, inside the workspace and absolute
    outside it. A move is a deletion plus a creation whose `moved_from` is the deleted path.
    """

    path: str
    before: Version | None
    after: Version | None
    moved_from: str = ""
    ignored: bool = False  # a new git-ignored file; the approval view collapses these into one row
    secret: bool = False  # exports omit the file's contents


Effect = Literal[
    "none",  # pure computation, or reads only Workbench's stored data
    "read",  # reads `paths`
    "change",  # applies `changes` and has no other effect
    "sandboxed",  # runs `command` without network access, capturing its writes in an overlay
    "command",  # runs `command` with no preview and no undo
    "network",  # contacts `domain`
    "external",  # any other irreversible effect: an email, an MCP tool, a custom Python tool
]
Caution = Literal["outside", "secret", "protected", "private_address"]


class Proposal(EventPayload, frozen=True):
    """The effect that a tool call would have if approved."""

    effect: Effect
    title: str = ""  # the approval prompt, such as "Send this email?"
    paths: list[str] = []  # the paths that the call reads, in the form of `Change.path`
    changes: list[Change] = []
    command: str = ""
    domain: str = ""
    cautions: list[Caution] = []
    fields: dict[str, str] = {}  # form values to display, keyed by label
    editable: list[str] = []  # the keys of `fields` that the user may edit
    output: str = ""  # the call's output so far, sent to the model regardless of the verdict
    summary: str = ""  # see `CallFinished.summary`


class Verdict(EventPayload, frozen=True):
    """The decision on a proposal, who or what made it, and any amendments."""

    decision: Literal["approved", "amended", "rejected"]  # amended: edited or partially approved
    by: Literal["user", "rule", "mode", "default", "recording"]
    reason: str = ""  # the rule or mode that decided
    feedback: str = ""
    changes: list[Change] | None = None  # if amended, the changes to apply instead of the proposed ones
    fields: dict[str, str] | None = None  # if amended, the field values after the user's edits


FailureKind = Literal[
    "transient", "overflow", "binding", "invalid", "key", "billing", "model", "stopped", "other"
]


class Failure(EventPayload, frozen=True):
    """The reason that a model request failed."""

    kind: FailureKind
    message: str
    retry_at: Time | None = None  # the time of the next attempt; None if the request is not retried
