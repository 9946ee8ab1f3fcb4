"""Constraints that the reducer and the views rely on, checked on JSON from external sources."""

from typing import Annotated, Any

from msgspec import Meta

MAX_JSON_DEPTH = 128  # levels of nesting
MAX_TIMESTAMP_SECONDS = 32_503_680_000  # the year 3000; Windows cannot format later dates

Time = Annotated[float, Meta(ge=0, lt=MAX_TIMESTAMP_SECONDS)]
Count = Annotated[int, Meta(ge=0, lt=10**12)]

_REQUIRED_STRING_FIELDS = {
    "text": ("text",),
    "thinking": ("thinking",),
    "tool_use": ("id", "name"),
    "server_tool_use": ("id", "name"),
}


def is_valid_block(block: dict[str, Any]) -> bool:
    """Return whether `block` is a response content block with the fields that its type requires."""
    block_type = block.get("type")
    if not isinstance(block_type, str) or block_type == "tool_result":
        return False
    required_fields = _REQUIRED_STRING_FIELDS.get(block_type, ())
    for field_name in ("id", "name", "text", "thinking", "tool_use_id"):
        if type(block.get(field_name, None if field_name in required_fields else "")) is not str:
            return False
    return block_type != "tool_use" or isinstance(block.get("input"), dict)


def is_json_too_deep(value: Any, max_depth: int = MAX_JSON_DEPTH) -> bool:
    """Return whether `value` contains an item nested in more than `max_depth` dicts or lists."""
    nodes = [value]
    for _ in range(max_depth + 1):
        child_groups = (
            node.values() if type(node) is dict else node for node in nodes if type(node) in (dict, list)
        )
        if not (nodes := [child for children in child_groups for child in children]):
            return False
    return True
