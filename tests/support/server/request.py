"""A received request, with the accessors that validators and tests use."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")


class RequestRejectedError(Exception):
    """An error that the server sends to the client with the HTTP `status`."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require_condition(condition, message):
    """Raise `RequestRejectedError` with `message` unless `condition` is truthy."""
    if not condition:
        raise RequestRejectedError(message)


class PromptBlock(NamedTuple):
    """A content block or tool definition, with its location in the request."""

    path: str  # the location used in error messages, such as "messages.0.content.1"
    role: str  # "tools", "system", "user" or "assistant"
    block: dict


@dataclass
class Request:
    """An HTTP request that the server received. The JSON body is decoded on first access."""

    method: str
    path: str
    headers: dict  # keyed by lower-case name
    raw_body: bytes
    usage: dict = field(default_factory=dict)  # the usage most recently sent to the client

    @cached_property
    def body(self):
        return msgspec.json.decode(self.raw_body)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def betas(self):
        """The names in the anthropic-beta header."""
        return [name.strip() for name in self.headers.get("anthropic-beta", "").split(",")]

    @property
    def system(self):
        """The text of the system prompt."""
        return extract_text(self.body.get("system", ""))

    @property
    def tool_names(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def first_text(self):
        """The text of the first message."""
        return extract_text(self.messages[0]["content"])

    @property
    def last_text(self):
        """The text of the last message, excluding tool results."""
        return extract_text(self.messages[-1]["content"])

    @property
    def tool_results(self):
        """The `tool_result` blocks in the last turn."""
        return [
            prompt_block.block
            for prompt_block in self.turns[-1]
            if prompt_block.block["type"] == "tool_result"
        ]

    @property
    def result_texts(self):
        """The text of each block in `tool_results`."""
        return [extract_text(result.get("content", "")) for result in self.tool_results]

    @property
    def is_summary_request(self):
        """Whether tool use is disabled, as it is in a compaction request."""
        return self.body.get("tool_choice") == {"type": "none"}

    @cached_property
    def turns(self):
        """A list of `PromptBlock`s per turn. Consecutive messages with the same role form one turn."""
        turns = []
        for index, message in enumerate(self.messages):
            if not turns or self.messages[index - 1]["role"] != message["role"]:
                turns.append([])
            turns[-1] += _build_prompt_blocks(
                f"messages.{index}.content", message["role"], message["content"]
            )
        return turns

    @cached_property
    def prompt(self):
        """Every `PromptBlock` in prompt order: tools, system prompt, messages."""
        tools = _build_prompt_blocks("tools", "tools", self.body.get("tools", []))
        system = _build_prompt_blocks("system", "system", self.body.get("system") or [])
        return [*tools, *system, *(prompt_block for turn in self.turns for prompt_block in turn)]


def normalize_content(content):
    """Return `content` as a list of blocks. A string becomes one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def extract_text(content):
    """Return the text blocks in `content`, joined by newlines."""
    return "\n".join(block["text"] for block in normalize_content(content) if block["type"] == "text")


def flatten_block(block):
    """Return a list of `block` and, if it is a `tool_result`, its nested blocks."""
    children = block.get("content") if block.get("type") == "tool_result" else None
    return [block, *children] if isinstance(children, list) else [block]


def encode_canonical(prompt_block):
    """Return the role and block of `prompt_block` as canonical JSON bytes, without `cache_control`."""
    fields = {key: value for key, value in prompt_block.block.items() if key != "cache_control"}
    return json.dumps([prompt_block.role, fields], sort_keys=True).encode()


def _build_prompt_blocks(path, role, content):
    return [
        PromptBlock(f"{path}.{index}", role, block) for index, block in enumerate(normalize_content(content))
    ]
