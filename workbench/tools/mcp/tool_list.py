"""Conversion of a server's tool list to definitions that the model API accepts."""

import re
from dataclasses import dataclass, field
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import compute_digest
from workbench.runs.log import encode_line
from workbench.runs.types import Json
from workbench.tools.external import TOOL_NAME_PATTERN
from workbench.tools.registry import MCP_TOOL_PREFIX

MAX_DESCRIPTION_CHARS = 4000
MAX_TOOL_LIST_BYTES = 200_000  # per server, because every request includes the definitions


@dataclass(frozen=True)
class McpToolInfo:
    """The definition of one tool that a server lists."""

    name: str  # the prefixed name that the model, rules and settings use
    original_name: str  # the server's name for the tool
    description: str
    schema: Json = field(default_factory=dict)
    error_message: str = ""  # if set, the tool is not offered to the model


def build_tool_name(server_name: str, original_name: str) -> str:
    """Return a valid, unambiguous tool name, with a hash suffix if it has to be sanitized.

    The name depends only on `server_name` and `original_name`, so saved rules stay valid when other servers
    or tools change.
    """
    name = f"{MCP_TOOL_PREFIX}{server_name}__{original_name}"
    if TOOL_NAME_PATTERN.fullmatch(name) and "__" not in f"{server_name}_":
        return name
    sanitized_name = re.sub(r"[^a-zA-Z0-9_-]", "_", f"{MCP_TOOL_PREFIX}{server_name[:24]}__{original_name}")
    return f"{sanitized_name[:55]}_{compute_digest(ascii((server_name, original_name)).encode())[:8]}"


def parse_tool_list(server_name: str, entries: list[Any]) -> list[McpToolInfo]:
    """Parse the raw `entries` of a tools/list response, setting `error_message` on unusable tools.

    Blocks. The result is sorted, so that a server that reorders its tools does not invalidate the prompt
    cache.
    """
    entries_by_name = {
        entry["name"]: entry
        for entry in entries
        if isinstance(entry, dict) and isinstance(entry.get("name"), str)
    }
    remaining_bytes, tool_infos = MAX_TOOL_LIST_BYTES, []
    for original_name, entry in sorted(entries_by_name.items()):
        name = build_tool_name(server_name, original_name)
        description = str(entry.get("description") or entry.get("title") or "")[:MAX_DESCRIPTION_CHARS]
        try:
            schema = _adapt_input_schema(entry, remaining_bytes - len(name) - len(description.encode()))
        except WorkbenchError as error:
            tool_infos.append(McpToolInfo(name, original_name, description, error_message=str(error)))
        else:
            tool_infos.append(McpToolInfo(name, original_name, description, schema))
            remaining_bytes -= len(encode_line((name, description, schema)))
    return tool_infos


def _adapt_input_schema(entry: Json, max_bytes: int) -> Json:
    from workbench.tools.schema_adapter import adapt_schema

    match entry:
        case {"execution": {"taskSupport": "required"}}:
            raise WorkbenchError("The tool runs only as an MCP task, which Workbench does not support.")
    if max_bytes > 0:
        schema = adapt_schema(entry.get("inputSchema") or {})
        if len(encode_line(schema)) <= max_bytes:
            return schema
    raise WorkbenchError(f"The server's tool definitions total more than {MAX_TOOL_LIST_BYTES:,} bytes.")
