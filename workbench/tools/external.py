"""Helpers shared by Python tools and MCP tools."""

import json
import re

from workbench.runs.types import Effect, Json, Proposal

TOOL_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_-]{1,64}")
NO_OUTPUT_MESSAGE = "The tool finished, with no output."
MAX_PROPOSAL_FIELDS = 24
MAX_INLINE_VALUE_CHARS = 80


def propose_call(effect: Effect, title: str, arguments: Json) -> Proposal:
    """Return a proposal with one field per item of `arguments`.

    If there are more than MAX_PROPOSAL_FIELDS items, the proposal has a single JSON field instead.
    """
    displayed_arguments = arguments if len(arguments) <= MAX_PROPOSAL_FIELDS else {"Arguments": arguments}
    fields = {name: _format_field_value(value) for name, value in displayed_arguments.items()}
    return Proposal(effect, title, fields=fields)


def _format_field_value(value: object) -> str:
    line = format_json_value(value)
    return line if len(line) <= MAX_INLINE_VALUE_CHARS else format_json_value(value, indent=2)


def format_json_value(value: object, indent: int | None = None) -> str:
    """Return a string `value` unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False)
