"""Encoding of Messages API requests, and mapping of a server error back to the entry that caused it."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

import msgspec

from workbench.providers.entries import ConversationEntry, build_text_block
from workbench.providers.model_info import ModelInfo
from workbench.runs.events import Configured, StepStarted
from workbench.runs.types import Json
from workbench.settings.schema import Effort

CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
CACHE_LOOKBACK_BLOCKS = 20  # how far before a cache breakpoint the server searches for a cached prefix
_CACHE_BREAKPOINT_JSON = b"," + msgspec.json.encode(CACHE_CONTROL)[1:-1]


class MessageBuffer:
    """A request's `messages` array, encoded and measured incrementally.

    Each entry is encoded once, so that the encoding work per step does not grow with the conversation.
    """

    def __init__(self, entries: Iterable[ConversationEntry] = ()) -> None:
        self.entries: list[ConversationEntry] = []
        self.size_by_kind: Counter[str] = Counter()  # estimated bytes by `ConversationEntry.kind`
        self._json = bytearray()  # the last message is not yet closed
        self._previous_request_end = 0  # offset of the closing brace of the block before the last response
        self._new_block_count = 0
        self.extend(entries)

    def extend(self, entries: Iterable[ConversationEntry]) -> None:
        """Append `entries`, merging consecutive entries with the same role into one message."""
        for entry in entries:
            if self.entries and self.entries[-1].role == entry.role:
                self._json += b","
            else:
                if entry.kind == "response":
                    self._previous_request_end, self._new_block_count = len(self._json) - 1, 0
                self._json += b"]}," if self.entries else b""
                self._json += b'{"role":"%b","content":[' % entry.role.encode()
            self._json += msgspec.json.encode(entry.blocks)[1:-1]
            self._new_block_count += len(entry.blocks)
            self.size_by_kind[entry.kind] += entry.estimated_size
            self.entries.append(entry)

    def encode_chunks(self) -> list[bytes | bytearray]:
        """Return chunks that concatenate to the JSON array.

        If the latest step added at least CACHE_LOOKBACK_BLOCKS blocks, a cache breakpoint is inserted at the
        end of the previous request, where the server would otherwise not look.
        """
        if self._new_block_count >= CACHE_LOOKBACK_BLOCKS and self._previous_request_end > 0:
            return [
                b"[",
                self._json[: self._previous_request_end],
                _CACHE_BREAKPOINT_JSON,
                self._json[self._previous_request_end :],
                b"]}]",
            ]
        return [b"[", self._json, b"]}]"] if self.entries else [b"[]"]


def build_request_options(model_info: ModelInfo, effort: Effort | None, max_tokens: int) -> Json:
    """Return request fields for `max_tokens`, and for thinking and `effort` if `model_info` supports them."""
    options: Json = {"max_tokens": max_tokens}
    if model_info.supports_thinking:
        # By default, newer models omit their thinking and their commentary between tool calls.
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
    if effort in model_info.effort_levels:
        options["output_config"] = {"effort": effort}
    return options


def encode_request(step: StepStarted, configured: Configured, messages: MessageBuffer) -> bytes:
    """Return the JSON body for `step`. The messages come last, so that each body extends the previous one."""
    body: Json = {"model": step.model, **step.options, "stream": True, **CACHE_CONTROL}
    if configured.system.strip():
        body["system"] = [build_text_block(configured.system) | CACHE_CONTROL]
    if configured.tools:
        body["tools"] = configured.tools
    return b"".join([msgspec.json.encode(body)[:-1], b',"messages":', *messages.encode_chunks(), b"}"])


def find_rejected_entry(error_message: str, entries: list[ConversationEntry]) -> ConversationEntry | None:
    """Return the entry that the server's `error_message` refers to, or None if there is none.

    If `error_message` has no valid `messages.N` path but mentions an image, document or PDF, the last of
    `entries` that contains media is returned.
    """
    if location_match := re.search(r"messages\.(\d+)(?:\.content\.(\d+))?", error_message):
        message_groups = groupby(entries, attrgetter("role"))
        entries_by_block_index = [
            [entry for entry in message_entries for _ in entry.blocks]
            for _, message_entries in message_groups
        ]
        with suppress(IndexError):
            return entries_by_block_index[int(location_match[1])][int(location_match[2] or -1)]
    if re.search(r"image|document|pdf", error_message, re.IGNORECASE):
        return next((entry for entry in reversed(entries) if _contains_media(entry.blocks)), None)
    return None


def _contains_media(blocks: list[Json]) -> bool:
    return any(
        block["type"] in ("image", "document")
        or (isinstance(nested_blocks := block.get("content"), list) and _contains_media(nested_blocks))
        for block in blocks
    )
