"""The intermediate representation of an imported conversation, and conversion of its content blocks."""

import base64
import json
import re
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Any

from msgspec import Meta

from workbench.history.importers.json_reader import ImportWarnings
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Attachment, Change, Json, Usage
from workbench.runs.validation import is_valid_block

MAX_IDENTIFIER_CHARS = 64

# Other programs add custom fields to blocks, which the API rejects.
_ALLOWED_BLOCK_FIELDS = {
    "text": ("text", "citations"),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "input", "caller"),
}
_SUPPORTED_MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf")

TokenCount = Annotated[int, Meta(ge=0, lt=10**12)] | None


@dataclass
class MessageContent:
    """The text and attachments of a message or a tool result."""

    text: str = ""
    attachments: list[Attachment] = field(default_factory=list)


@dataclass
class PromptItem:
    """A user message. `is_steering` means that it was sent during a turn."""

    content: MessageContent
    time: float | None
    is_steering: bool = False
    is_abandoned: bool = False  # displayed, but excluded from later requests


@dataclass
class TranscriptCall:
    """A `tool_use` block with its result, which is None if the transcript has none."""

    block: Json
    time: float | None
    result: MessageContent | None = None
    is_error: bool = False
    result_time: float | None = None
    full_text_digest: str = ""
    changes: list[Change] = field(default_factory=list)
    subagent: "Transcript | None" = None


@dataclass
class ResponseItem:
    """A model response with its tool calls."""

    model: str
    time: float | None
    message_id: str = ""
    stop_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    blocks: list[Json] = field(default_factory=list)
    calls: list[TranscriptCall] = field(default_factory=list)
    is_abandoned: bool = False


@dataclass
class NoteItem:
    """A note to display. With `to_model`, it is also sent to the model."""

    text: str
    time: float | None
    to_model: bool = False
    is_abandoned: bool = False


@dataclass
class SummaryItem:
    """A compaction summary that replaces the preceding history."""

    text: str
    time: float | None
    is_abandoned: bool = False


TranscriptItem = PromptItem | ResponseItem | NoteItem | SummaryItem


class Transcript:
    """The conversation of one agent, with each tool result attached to its call."""

    def __init__(self, blobs: BlobStore, import_warnings: ImportWarnings) -> None:
        self.items: list[TranscriptItem] = []
        self.calls: dict[str, TranscriptCall] = {}  # by id; the latest call if an id is reused
        self._blobs = blobs
        self._import_warnings = import_warnings
        self._pending_calls: dict[str, list[TranscriptCall]] = {}

    def extend_response(self, response: ResponseItem, blocks: list[Json], time: float | None) -> None:
        """Append the valid `blocks` to `response`, and register a call for each `tool_use` block."""
        for block in map(sanitize_response_block, blocks):
            if not is_valid_block(block):
                self._import_warnings.unreadable_count += 1
                continue
            response.blocks.append(block)
            if block["type"] == "tool_use":
                call = self.calls[block["id"]] = TranscriptCall(block, time)
                duplicates = [
                    other_call for other_call in response.calls if other_call.block["id"] == block["id"]
                ]
                pending_duplicates = [other_call for other_call in duplicates if other_call.result is None]
                self._pending_calls[block["id"]] = [*pending_duplicates, call]
                response.calls.append(call)

    def attach_results(
        self, blocks: list[Json], time: float | None
    ) -> tuple[list[TranscriptCall], MessageContent]:
        """Attach each `tool_result` in `blocks` to its call. Return those calls and the other content.

        A result without a matching call is added as a note.
        """
        completed_calls = []
        for block in (block for block in blocks if block["type"] == "tool_result"):
            content = parse_content_blocks(normalize_blocks(block.get("content")), self._blobs)
            call_id = str(block.get("tool_use_id"))
            if pending_calls := self._pending_calls.get(call_id):
                call = pending_calls.pop(0)
                call.result, call.is_error, call.result_time = content, block.get("is_error") is True, time
                completed_calls.append(call)
            elif call_id in self.calls:
                self._import_warnings.other_messages.append(
                    "Some calls had several results. Only the first was imported."
                )
            else:
                self.items.append(NoteItem(f"A result whose call is missing:\n{content.text}", time))
        other_blocks = [block for block in blocks if block["type"] != "tool_result"]
        return completed_calls, parse_content_blocks(other_blocks, self._blobs)


def normalize_blocks(content: Any) -> list[Json]:
    """Return `content` as a list of blocks. A string or any other value that is not a block becomes text."""
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [
        item
        if isinstance(item, dict) and isinstance(item.get("type"), str)
        else {"type": "text", "text": item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}
        for item in items
    ]


def sanitize_response_block(block: Json) -> Json:
    """Return a copy of `block` with only the fields that the API accepts in a request."""
    block_type = block["type"]
    allowed_fields = ("type", *_ALLOWED_BLOCK_FIELDS.get(block_type, block))
    sanitized_block = {
        name: value
        for name, value in block.items()
        if value is not None and name != "cache_control" and name in allowed_fields
    }
    if block_type == "tool_use" and not isinstance(sanitized_block.setdefault("input", {}), dict):
        sanitized_block["input"] = {"input": sanitized_block["input"]}
    return sanitized_block


def sanitize_identifier(identifier: str) -> str:
    """Return `identifier` limited to the characters and length that the API allows in tool names and ids."""
    return re.sub("[^a-zA-Z0-9_-]", "_", identifier[:MAX_IDENTIFIER_CHARS]) or "_"


def allocate_call_id(original_id: str, used_ids: set[str]) -> str:
    """Return a valid, unused call id, based on `original_id` if possible, and add it to `used_ids`."""
    call_id, numbers = sanitize_identifier(original_id), count(len(used_ids))
    while call_id in used_ids:
        call_id = f"call_{next(numbers)}"
    used_ids.add(call_id)
    return call_id


def parse_content_blocks(blocks: list[Json], blobs: BlobStore) -> MessageContent:
    """Convert `blocks` to text and attachments stored in `blobs`. An unsupported block becomes JSON text."""
    texts, attachments = [], []
    for block in blocks:
        if block["type"] == "text" and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif attachment := _parse_attachment(block, blobs):
            attachments.append(attachment)
        else:
            texts.append(json.dumps(block, ensure_ascii=False))
    return MessageContent("\n\n".join(texts), attachments)


def _parse_attachment(block: Json, blobs: BlobStore) -> Attachment | None:
    match block:
        case {"source": {"type": "base64", "media_type": str(media_type), "data": str(encoded_data)}}:
            try:
                data = base64.b64decode(encoded_data)
            except ValueError:
                return None
            if media_type in _SUPPORTED_MEDIA_TYPES:
                name = f"{block['type']}.{media_type.partition('/')[2]}"
                return Attachment(name, media_type, blobs.put_bytes(data))
        case {"source": {"type": "text", "data": str(text)}}:
            return Attachment("document.txt", "text/plain", blobs.put_bytes(text.encode()))
    return None
