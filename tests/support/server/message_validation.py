"""Validates the messages in a request."""

import re
from collections import Counter

from tests.support.server.option_validation import check_fields
from tests.support.server.request import (
    THINKING_BLOCK_TYPES,
    flatten_block,
    normalize_content,
    require_condition,
)

_BLOCK_FIELDS = {  # block type -> (required fields, optional fields)
    "text": (["text"], ["citations"]),
    "image": (["source"], []),
    "document": (["source"], ["title", "context", "citations"]),
    "thinking": (["thinking", "signature"], []),
    "redacted_thinking": (["data"], []),
    "tool_use": (["id", "name", "input"], ["caller"]),
    "server_tool_use": (["id", "name", "input"], ["caller"]),
    "tool_result": (["tool_use_id"], ["content", "is_error"]),
}
_USER_BLOCK_TYPES = ("text", "image", "document", "search_result", "tool_result")


def check_history(request, model):
    """Raise `RequestRejectedError` if the messages in `request` are invalid for `model`."""
    _check_messages(request.messages, model)
    for path, role, block in request.prompt:
        if role != "tools":
            for nested_block in flatten_block(block):
                _check_block(path, role, nested_block)
    turns = [turn for turn in request.turns if turn[0].role != "system"]
    _check_call_ids(turns)
    for previous_turn, turn in zip([[], *turns], [*turns, []], strict=True):
        _check_tool_results(previous_turn, turn)
    _check_server_calls(turns)
    _check_final_blocks(turns, model)


def _check_messages(messages, model):
    require_condition(messages, "messages: at least one message is required")
    require_condition(len(messages) <= 100_000, "messages: at most 100000 messages are allowed")
    roles = [message.get("role") for message in messages]
    for index, message in enumerate(messages):
        path = f"messages.{index}"
        check_fields(f"{path}.", message, ("role", "content"), required=("role", "content"))
        require_condition(message["content"], f"{path}: all messages must have non-empty content")
        if message["role"] == "system" and model.system_messages:
            require_condition(
                roles[index - 1 : index] == ["user"] and roles[index + 1 : index + 2] in ([], ["assistant"]),
                f"{path}: a system message must follow a user turn and precede an assistant turn",
            )
        else:
            require_condition(
                message["role"] in ("user", "assistant"), f"{path}: Unexpected role {message['role']!r}"
            )


def _check_block(path, role, block):
    block_type = block["type"]
    if block_type in _BLOCK_FIELDS:
        required, optional = _BLOCK_FIELDS[block_type]
        check_fields(
            f"{path}.{block_type}.", block, ["type", "cache_control", *required, *optional], required
        )
    is_allowed = (
        block_type not in _USER_BLOCK_TYPES[1:] if role == "assistant" else block_type in _USER_BLOCK_TYPES
    )
    require_condition(is_allowed, f"{path}: `{block_type}` blocks are not permitted in {role} messages")
    if block_type == "text":
        require_condition(block["text"], f"{path}: text content blocks must be non-empty")
        if role != "assistant":  # Assistant text is sent back verbatim, even if it is only whitespace.
            require_condition(
                block["text"].strip(), f"{path}: text content blocks must contain non-whitespace text"
            )
            require_condition(
                "citations" not in block, f"{path}.text.citations: Extra inputs are not permitted"
            )
    elif block_type == "tool_use":
        require_condition(
            isinstance(block["input"], dict), f"{path}.tool_use.input: Input should be a valid dictionary"
        )
        require_condition(
            re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"{path}.tool_use.id: String should match pattern"
        )
    elif block_type == "tool_result" and block.get("is_error"):
        require_condition(
            block.get("content"), f"{path}.tool_result: content cannot be empty if `is_error` is true"
        )
        require_condition(
            all(child["type"] == "text" for child in normalize_content(block["content"])),
            f"{path}.tool_result: all content must be type `text` if `is_error` is true",
        )


def _filter_blocks(turn, block_type):
    return [prompt_block for prompt_block in turn if prompt_block.block["type"] == block_type]


def _check_call_ids(turns):
    seen_ids = set()
    for turn in turns:
        for path, _, call in _filter_blocks(turn, "tool_use"):
            require_condition(call["id"] not in seen_ids, f"{path}: `tool_use` ids must be unique")
            seen_ids.add(call["id"])


def _check_tool_results(previous_turn, turn):
    call_paths = {call["id"]: path for path, _, call in _filter_blocks(previous_turn, "tool_use")}
    results = _filter_blocks(turn, "tool_result")
    result_counts = Counter(prompt_block.block["tool_use_id"] for prompt_block in results)
    for path, _, result in results:
        call_id = result["tool_use_id"]
        require_condition(
            call_id in call_paths,
            f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}",
        )
        require_condition(result_counts[call_id] == 1, f"{path}: each tool_use must have a single result")
    leading_ids = {prompt_block.block.get("tool_use_id") for prompt_block in turn[: len(results)]}
    for call_id, path in call_paths.items():
        require_condition(
            call_id in leading_ids,
            f"{path}: `tool_use` ids were found without `tool_result` blocks immediately after: {call_id}",
        )


def _check_server_calls(turns):
    pending_calls = {}
    for path, role, block in (prompt_block for turn in turns for prompt_block in turn):
        if block["type"] == "server_tool_use":
            pending_calls[block["id"]] = block["name"]
        elif role == "assistant":
            if call_id := block.get("tool_use_id"):
                require_condition(
                    pending_calls.pop(call_id, None), f"{path}: unexpected `tool_use_id` found: {call_id}"
                )
        elif block["type"] != "tool_result":
            for call_id, name in pending_calls.items():
                error_suffix = f"was found without a corresponding `{name}_tool_result` block"
                require_condition(False, f"{path}: `{name}` tool use with id `{call_id}` {error_suffix}")


def _check_final_blocks(turns, model):
    for path, _, block in (turn[-1] for turn in turns):
        require_condition(
            block["type"] not in THINKING_BLOCK_TYPES,
            f"{path}: The final block in an assistant message cannot be `thinking`.",
        )
    path, role, block = turns[-1][-1]
    if role == "assistant":
        server_calls = _filter_blocks(turns[-1], "server_tool_use")
        require_condition(
            server_calls or model.prefill, "This model does not support assistant message prefill."
        )
        text = block.get("text", "")
        require_condition(
            text == text.rstrip(), f"{path}: final assistant content cannot end with trailing whitespace"
        )
