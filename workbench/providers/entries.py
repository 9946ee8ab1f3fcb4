"""Conversion of run events to conversation entries, which hold Messages API content blocks.

Stored runs rebuild their requests with this module, so changing its text changes their history.
"""

import base64
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.events import CallFinished, Compacted, MessageSent, StepFinished, Undone
from workbench.runs.types import Attachment, Json

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")
EXCLUDED_ENTRY_MESSAGE = "[Left out of the conversation: the server would not take it.]"
SEARCH_INTERRUPTED_MESSAGE = "[A search was cut short.]"
ESTIMATED_IMAGE_BYTES = 10_000  # an image costs about as many tokens as this many bytes of text
ESTIMATED_SCAN_PAGE_COUNT = 20  # the next response's token count corrects this estimate
MAX_LISTED_PATHS = 50


@dataclass
class ConversationEntry:
    """The content blocks that event `seq` adds to the conversation."""

    seq: int
    kind: Literal["message", "note", "summary", "response", "result"]
    blocks: list[Json]
    user_messages: list[str] = field(default_factory=list)  # the verbatim user messages in this entry
    estimated_size: int = field(init=False)  # in bytes; see `estimate_size`

    def __post_init__(self) -> None:
        self.estimated_size = estimate_size(self.blocks)

    @property
    def role(self) -> str:
        """The role of the API message that contains this entry."""
        return "assistant" if self.kind == "response" else "user"

    @property
    def call_ids(self) -> list[str]:
        """The IDs of the client tool calls in this entry."""
        return [block["id"] for block in self.blocks if block["type"] == "tool_use"]

    @property
    def result_call_id(self) -> str:
        """The ID of the call whose result this entry contains. Valid only if `kind` is "result"."""
        return str(self.blocks[0]["tool_use_id"])

    @property
    def server_call_ids(self) -> set[str]:
        """The IDs of the server tool calls in this entry."""
        return {block["id"] for block in self.blocks if block["type"] == "server_tool_use"}

    @property
    def server_result_call_ids(self) -> set[str]:
        """The IDs of the server tool calls whose results are in this entry."""
        blocks = self.blocks if self.kind == "response" else []
        return {block["tool_use_id"] for block in blocks if "tool_use_id" in block}

    @property
    def has_deferred_server_results(self) -> bool:
        """Whether this entry has the result of a server tool call from a previous response."""
        return bool(self.server_result_call_ids - self.server_call_ids)

    @property
    def has_thinking(self) -> bool:
        return any(block["type"] in THINKING_BLOCK_TYPES for block in self.blocks)

    def strip_thinking(self) -> "ConversationEntry":
        """Return this entry without thinking blocks."""
        if not self.has_thinking:
            return self
        return ConversationEntry(
            self.seq,
            "response",
            [block for block in self.blocks if block["type"] not in THINKING_BLOCK_TYPES],
        )

    def strip_server_calls(self, call_ids: Set[str]) -> "ConversationEntry":
        """Return this entry without the server tool calls in `call_ids` and their results."""
        if not call_ids & (self.server_call_ids | self.server_result_call_ids):
            return self
        blocks = [block for block in self.blocks if block.get("tool_use_id", block.get("id")) not in call_ids]
        return ConversationEntry(
            self.seq, "response", blocks or [build_text_block(SEARCH_INTERRUPTED_MESSAGE)]
        )

    def to_placeholder(self) -> "ConversationEntry":
        """Return an entry of the same kind that only states that the content was excluded."""
        if self.kind == "result":
            return build_result_entry(self.seq, self.result_call_id, EXCLUDED_ENTRY_MESSAGE, is_error=True)
        return ConversationEntry(self.seq, self.kind, [build_text_block(EXCLUDED_ENTRY_MESSAGE)])


def estimate_size(blocks: list[Json]) -> int:
    """Return the size of `blocks` in bytes, counting images and PDFs as text of a similar token cost."""
    size = 0
    for block in blocks:
        if block.get("type") == "image":
            size += ESTIMATED_IMAGE_BYTES
        elif block.get("type") == "document":  # a scanned PDF's cost depends on pages, not bytes
            size += min(len(block["source"]["data"]), ESTIMATED_SCAN_PAGE_COUNT * ESTIMATED_IMAGE_BYTES)
        elif block.get("type") == "tool_result" and isinstance(block["content"], list):
            size += estimate_size(block["content"])
        else:
            size += len(msgspec.json.encode(block))
    return size


def build_text_block(text: str) -> Json:
    """Return a text content block."""
    return {"type": "text", "text": text}


def build_note_entry(seq: int, text: str) -> ConversationEntry:
    """Return an entry that passes `text` to the model as a note from Workbench."""
    return ConversationEntry(seq, "note", [build_text_block(f"<workbench>{text}</workbench>")])


def build_message_entry(event: MessageSent, blobs: BlobStore) -> ConversationEntry:
    """Return the entry for the user message `event`: its attachments, its text, then its timestamp."""
    blocks = [
        block for attachment in event.attachments for block in _build_attachment_blocks(attachment, blobs)
    ]
    if event.text.strip() or not blocks:
        blocks.append(build_text_block(event.text if event.text.strip() else "(empty message)"))
    if event.clock:
        # Small models copy the timestamp into their answer if it comes first or is inside a tag.
        blocks.append(build_text_block(f"\n\n(Sent on {event.clock})"))
    return ConversationEntry(event.seq, "message", blocks, [event.text])


def build_response_entry(event: StepFinished) -> ConversationEntry | None:
    """Return the entry for the response in `event`, or None if none of its content can be resent."""
    if event.kept == "all":
        blocks = [block for block in event.blocks if not _is_unsendable_block(block)]
        while blocks and blocks[-1]["type"] in THINKING_BLOCK_TYPES:
            blocks.pop()
    else:
        text = "".join(block["text"] for block in event.blocks if block["type"] == "text")
        blocks = [build_text_block(text)] if event.kept == "text" else []
    has_content = any(
        block["type"] not in THINKING_BLOCK_TYPES and block.get("text", "call").strip() for block in blocks
    )
    return ConversationEntry(event.seq, "response", blocks) if has_content else None


def build_result_entry(
    seq: int, call_id: str, content: str | list[Json], *, is_error: bool
) -> ConversationEntry:
    """Return an entry with one `tool_result` block for `call_id`."""
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return ConversationEntry(seq, "result", [block | {"is_error": True} if is_error else block])


def build_finished_call_entry(event: CallFinished, blobs: BlobStore) -> ConversationEntry:
    """Return the result entry for the call in `event`, with its attachments if the call succeeded."""
    is_error = event.outcome != "ok"
    text = event.text if event.text.strip() else "(no output)"
    if is_error or not event.attachments:  # an error result may contain only text
        return build_result_entry(event.seq, event.call, text, is_error=is_error)
    attachment_blocks = [
        block for attachment in event.attachments for block in _build_attachment_blocks(attachment, blobs)
    ]
    return build_result_entry(
        event.seq, event.call, [build_text_block(text), *attachment_blocks], is_error=False
    )


def build_undo_entry(event: Undone) -> ConversationEntry:
    """Return a note entry that lists up to MAX_LISTED_PATHS paths changed by the undo or redo `event`."""
    path_labels = [change.path + ("" if change.after else " (now absent)") for change in event.changes]
    overflow_suffix = (
        f" and {len(path_labels) - MAX_LISTED_PATHS} more" if len(path_labels) > MAX_LISTED_PATHS else ""
    )
    action = "restored your undone changes" if event.redo else "undid your changes"
    paths_text = ", ".join(path_labels[:MAX_LISTED_PATHS]) + overflow_suffix
    return build_note_entry(
        event.seq, f"The user {action} to: {paths_text}. Read a file again before you change it."
    )


def build_summary_entry(event: Compacted) -> ConversationEntry:
    """Return the entry that replaces the history compacted by `event`: user messages, then the summary."""
    quoted_messages = "".join(f"<user_message>\n{text}\n</user_message>\n" for text in event.instructions)
    text = (
        "<workbench>The conversation so far was summarised to make room. "
        "The user's earlier messages still apply.</workbench>\n"
        f"{quoted_messages}<summary>\n{event.summary}\n</summary>"
    )
    return ConversationEntry(event.seq, "summary", [build_text_block(text)], event.instructions)


def _is_unsendable_block(block: Json) -> bool:
    kind = block["type"]
    return (kind == "text" and not block["text"]) or (kind == "thinking" and not block.get("signature"))


def _build_attachment_blocks(attachment: Attachment, blobs: BlobStore) -> list[Json]:
    heading = f"Attached: {attachment.name}"
    try:
        data = blobs.get_masked_bytes(attachment.digest)
    except BlobNotFoundError:
        return [build_text_block(f"{heading} (no longer stored)")]
    if attachment.media_type.startswith("text/"):
        return [build_text_block(f"{heading}\n<file>\n{data.decode(errors='replace')}\n</file>")]
    source = {"type": "base64", "media_type": attachment.media_type, "data": base64.b64encode(data).decode()}
    kind = "image" if attachment.media_type.startswith("image/") else "document"
    return [build_text_block(heading), {"type": kind, "source": source}]
