"""The tool protocol: `prepare` describes a call as a proposal, and `apply` executes it once approved.

Either method may raise WorkbenchError or OSError, whose message becomes an error result for the model. Both
run on the event loop that the window also uses, so slow work must run in a thread and stop when cancelled.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Attachment, Json, Proposal, Version
from workbench.settings.schema import Settings
from workbench.workspace.paths import Workspace

ArgumentsT = TypeVar("ArgumentsT")
# "title" is a class name, which wastes tokens. The other keywords break llama.cpp's grammar generation, so
# only `Tool.parse_arguments` enforces them.
_OMITTED_SCHEMA_KEYWORDS = ("title", "pattern", "maxLength", "maxItems")


@dataclass(frozen=True)
class ToolContext:
    """The workspace, state and callbacks available to one tool call."""

    workspace: Workspace
    blobs: BlobStore
    # The version of each file that the model last read or wrote, by path.
    seen_versions: Mapping[str, Version | None] = field(default_factory=dict)
    # The versions that preceding calls in the same batch will write, by path. None means deleted.
    pending_versions: Mapping[str, Version | None] = field(default_factory=dict)
    # The agent loop truncates a longer result.
    max_result_chars: int = 50_000
    # Displays live output. Each call passes the complete text, which replaces the previous text.
    report_output: Callable[[str], None] = lambda output: None
    # Given a path, returns False if the pattern of a deny or ask rule restricts reading it.
    can_read: Callable[[str], bool] = lambda path: True
    # Runs a task in a subagent and returns its answer. None if no subagent may be started.
    run_subagent: Callable[[str], Awaitable[str]] | None = None
    # Given a query and a workspace, blocks and returns summaries of matching saved runs, best first.
    summarize_past_runs: Callable[[str, Path], list[str]] = lambda query, workspace: []
    call_id: str = ""


@dataclass(frozen=True)
class ToolResult:
    """The result of a call. Each field is recorded in the `CallFinished` event."""

    text: str
    summary: str = ""
    failed: bool = False
    attachments: list[Attachment] = field(default_factory=list)
    seen: dict[str, Version | None] = field(default_factory=dict)
    table: list[list[str]] = field(default_factory=list)


class ToolArguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base class for a built-in tool's arguments, which defines both their schema and their validation.

    Describe subclasses with comments: msgspec copies a docstring into the schema that is sent to the model.
    """


class Tool(ABC, Generic[ArgumentsT]):
    """Base class for a tool that the model can call. `name` and `description` are sent to the model."""

    name: str
    description: str
    arguments: type[ArgumentsT]
    # Whether calls may run concurrently.
    read_only = False
    # Whether the tool only proposes changes, so that its calls in one response are approved as a batch.
    edits_files = False

    @classmethod
    def from_settings(cls, settings: Settings) -> Self | None:
        """Create a built-in tool, or return None if `settings` lacks configuration that it requires."""
        return cls()

    def get_schema(self) -> Json:
        """Return the JSON Schema of the arguments. The result is shared and must not be modified."""
        arguments_type: type = self.arguments  # mypy does not treat `type[ArgumentsT]` as hashable
        return _build_schema(arguments_type)

    def get_definition(self) -> Json:
        """Return this tool's entry in the `tools` list of an API request."""
        definition = {"name": self.name, "description": self.description, "input_schema": self.get_schema()}
        # Without eager streaming, the API sends none of a long file until the model has generated all of it.
        return definition | {"eager_input_streaming": True} if self.edits_files else definition

    def parse_arguments(self, arguments: Json) -> ArgumentsT:
        """Convert the model's JSON `arguments`, raising WorkbenchError if they are invalid."""
        try:
            return msgspec.convert(arguments, self.arguments)
        except msgspec.ValidationError as error:
            raise WorkbenchError(f"Invalid arguments for {self.name}: {error}") from error

    @abstractmethod
    async def prepare(self, arguments: ArgumentsT, context: ToolContext) -> Proposal:
        """Return a proposal that describes the call, without side effects.

        Errors reach the model before the verdict, so they must not reveal anything that needs approval.
        """

    async def apply(
        self, arguments: ArgumentsT, proposal: Proposal, context: ToolContext
    ) -> ToolResult | Proposal:
        """Execute the approved `proposal`, whose `fields` include the user's edits.

        Return the result, or another proposal if continuing needs a new verdict. Never called for the effect
        "change", because the agent loop applies changes for all tools.
        """
        raise NotImplementedError(f"{self.name} only proposes changes")


@cache
def _build_schema(arguments_type: type) -> Json:
    _, components = msgspec.json.schema_components([arguments_type])
    schema: Json = _inline_references(components[arguments_type.__name__], components)
    return schema


def _inline_references(node: Any, components: Json) -> Any:
    """Return `node` with every `$ref` expanded, because small model servers misinterpret references."""
    if isinstance(node, list):
        return [_inline_references(item, components) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        sibling_keywords = {key: value for key, value in node.items() if key != "$ref"}
        return _inline_references(components[node["$ref"].rpartition("/")[2]] | sibling_keywords, components)
    # A dict under an omitted keyword is the schema of an argument with that name, and must be retained.
    return {
        key: _inline_references(value, components)
        for key, value in node.items()
        if key not in _OMITTED_SCHEMA_KEYWORDS or isinstance(value, dict)
    }
