"""The declaration of each built-in tool: its name, its implementation and its metadata.

Other packages look up metadata here and never test a tool's name. This module imports no implementation,
because labelling or comparing a saved run needs only metadata, and importing the implementations would
make `workbench replay` start about 40% slower.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

from msgspec import Struct

from workbench.runs.types import Json

MCP_TOOL_PREFIX = "mcp__"
# The arguments that best identify a call, in order of preference.
_SUBJECT_ARGUMENT_NAMES = (
    *("command", "pattern", "query", "url", "expression"),
    *("task", "note", "subject", "path", "source"),
)

PermissionKind = Literal["read", "write", "delete", "move", "run", "fetch", "call"]


def _get_default_subject(arguments: Json) -> str:
    candidates = (arguments.get(name) for name in _SUBJECT_ARGUMENT_NAMES)
    return next((value for value in (*candidates, *arguments.values()) if isinstance(value, str)), "")


class ToolMetadata(Struct, frozen=True):
    """The properties of a tool that the policy, the front ends and run comparison look up by its name.

    The defaults describe a tool that is not built in.
    """

    name: str
    # The `Tool` subclass as "module:class", relative to `workbench.tools`.
    implementation: str = ""
    # The label of a call before and after it succeeds. Without them, the label is the tool's name.
    verbs: tuple[str, str] | None = None
    # What the pattern of a rule for this tool refers to. A path rule covers all tools of the same kind.
    permission_kind: PermissionKind = "call"
    # "files" tools are compared by the files that result and run for real in a rerun's temporary workspace.
    # "none" tools are not compared. Calls of "external" tools are compared by their arguments.
    side_effects: Literal["none", "files", "external"] = "external"
    # Returns the text that follows the verb, such as a path. Arguments may be invalid or incomplete.
    get_subject: Callable[[Json], str] = _get_default_subject
    # Whether the approval dialog offers "Always allow".
    can_suggest_rules: bool = True
    # Replaces the policy's generic reason and the dialog's warnings when a call needs approval.
    approval_reason: str = ""
    # Whether results enter the search index.
    is_result_indexed: bool = True
    # Whether a call's id is the `agent` of a subagent's events.
    starts_subagent: bool = False


def _get_listing_subject(arguments: Json) -> str:
    return _get_default_subject(arguments) if arguments else "./"


def _get_currency_pair(arguments: Json) -> str:
    return " → ".join(str(arguments[key]) for key in ("from", "to") if key in arguments)


# In the order of the request's tool list. Rules that are suggested for a permission kind name its first tool.
BUILTIN_TOOLS = (
    ToolMetadata("read_file", "files.read:ReadFileTool", ("Read", "Read"), "read", "files"),
    ToolMetadata(
        "list_files",
        "files.list:ListFilesTool",
        ("List", "Listed"),
        "read",
        "files",
        get_subject=_get_listing_subject,
    ),
    ToolMetadata("search_files", "files.search:SearchFilesTool", ("Search", "Searched"), "read", "files"),
    ToolMetadata("write_file", "files.write:WriteFileTool", ("Write", "Wrote"), "write", "files"),
    ToolMetadata("edit_file", "files.write:EditFileTool", ("Edit", "Edited"), "write", "files"),
    ToolMetadata("move_file", "files.move:MoveFileTool", ("Move", "Moved"), "move", "files"),
    ToolMetadata("delete_file", "files.move:DeleteFileTool", ("Delete", "Deleted"), "delete", "files"),
    ToolMetadata("run_command", "run_command:RunCommandTool", ("Run", "Ran"), "run"),
    ToolMetadata("calculate", "calculator:CalculateTool", ("Calculate", "Calculated"), side_effects="none"),
    ToolMetadata(
        "get_exchange_rate",
        "exchange_rate:GetExchangeRateTool",
        ("Look up rate", "Looked up rate"),
        side_effects="none",
        get_subject=_get_currency_pair,
    ),
    ToolMetadata(
        "search_database", "database.search:SearchDatabaseTool", ("Query", "Queried"), "read", "none"
    ),
    ToolMetadata("send_email", "email.send:SendEmailTool", ("Email", "Emailed"), can_suggest_rules=False),
    ToolMetadata("fetch_url", "web.fetch:FetchUrlTool", ("Fetch", "Fetched"), "fetch"),
    ToolMetadata(
        "remember",
        "memory.tools:RememberTool",
        ("Remember", "Remembered"),
        can_suggest_rules=False,
        approval_reason="Notes are saved in Workbench's data folder for later runs in this workspace.",
    ),
    ToolMetadata("recall", "memory.tools:RecallTool", ("Recall", "Recalled"), side_effects="none"),
    ToolMetadata(
        "delegate",
        "delegate:DelegateTool",
        ("Delegate", "Delegated"),
        side_effects="none",
        starts_subagent=True,
    ),
    # Its result may be the remainder of a secret file.
    ToolMetadata(
        "read_output",
        "read_output:ReadOutputTool",
        ("Read more of", "Read more of"),
        side_effects="none",
        is_result_indexed=False,
    ),
)
_METADATA_BY_NAME = {metadata.name: metadata for metadata in BUILTIN_TOOLS}


def get_tool_metadata(tool_name: str) -> ToolMetadata:
    """Return the metadata of the built-in tool `tool_name`, or the defaults for any other name."""
    return _METADATA_BY_NAME.get(tool_name) or ToolMetadata(tool_name)


@cache
def get_tool_names(*permission_kinds: PermissionKind) -> tuple[str, ...]:
    """Return the names of the built-in tools that have one of `permission_kinds`, in registry order."""
    return tuple(metadata.name for metadata in BUILTIN_TOOLS if metadata.permission_kind in permission_kinds)
