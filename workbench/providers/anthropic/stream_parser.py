"""Accumulation of Messages API stream events into a response."""

import json
import operator
import time
from typing import Any

import msgspec

from workbench.providers.base import ProviderError
from workbench.runs.event_source import StreamingBlock
from workbench.runs.types import INVALID_JSON_KEY, Json, Usage
from workbench.runs.validation import MAX_JSON_DEPTH, is_json_too_deep, is_valid_block

MAX_BLOCK_DEPTH = MAX_JSON_DEPTH // 2  # allows for the levels that the log and exports add around a block

_TEXT_FIELD_BY_DELTA_TYPE = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}


class _ResponseMetadata(msgspec.Struct):
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class ResponseAccumulator:
    """Builds a response from its stream events.

    Blocks are tracked by index, because some servers interleave them. Input is validated on arrival, so the
    accumulated state can always be written to the log.
    """

    def __init__(self) -> None:
        self.metadata = _ResponseMetadata()
        self.usage = Usage()
        self.is_complete = False
        self.first_token_time: float | None = None  # Unix seconds
        self._blocks: list[tuple[Json, StreamingBlock]] = []
        # If a server reuses an index, it refers to the latest block.
        self._blocks_by_index: dict[int, tuple[Json, StreamingBlock]] = {}
        self._raw_usage: Json = {}

    @property
    def streaming_blocks(self) -> list[StreamingBlock]:
        """The blocks received so far, for display."""
        return [streaming_block for _, streaming_block in self._blocks]

    @property
    def stop_reason(self) -> str | None:
        """The stop reason, or None until `message_stop` has arrived."""
        return self.metadata.stop_reason if self.is_complete else None

    def apply_event(self, event: Json) -> None:
        """Apply `event`, ignoring unknown types. Raises a transient ProviderError if it is malformed."""
        try:
            match event.get("type"):
                case "content_block_delta":
                    self._apply_delta(event["index"], event["delta"])
                case "content_block_start":
                    block_index = operator.index(event["index"])
                    self._start_block(block_index, _validate_depth(event["content_block"]))
                case "message_start":
                    self._update_metadata(event["message"], event["message"].get("usage"))
                case "message_delta":
                    self._update_metadata(event["delta"], event.get("usage"))
                case "message_stop":
                    self.is_complete = True
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ProviderError("transient", "The server sent a malformed response.") from error

    def build_blocks(self) -> list[Json]:
        """Return the content blocks received so far, with tool arguments parsed."""
        return [_finalize_block(block, streaming_block.text) for block, streaming_block in self._blocks]

    def _start_block(self, block_index: int, block: Json) -> None:
        if block["type"] == "tool_use":  # some local servers omit `id` and `input`
            block |= {"id": block.get("id") or "", "input": block.get("input") or {}}
        initial_text = block.get("text") or block.get("thinking") or ""
        if not (isinstance(initial_text, str) and is_valid_block(_finalize_block(block, initial_text))):
            raise ValueError(f"Content block {block_index} lacks a field that its type requires.")
        streaming_block = StreamingBlock(block["type"], block.get("name", ""), initial_text)
        self._blocks_by_index[block_index] = block, streaming_block
        self._blocks.append(self._blocks_by_index[block_index])
        self.first_token_time = self.first_token_time or round(time.time(), 4)

    def _apply_delta(self, block_index: int, delta: Json) -> None:
        block, streaming_block = self._blocks_by_index[block_index]
        if field_name := _TEXT_FIELD_BY_DELTA_TYPE.get(delta["type"]):
            if not isinstance(text := delta.get(field_name) or "", str):
                raise TypeError(f"The delta field {field_name!r} is not a string.")
            streaming_block.append_text(text)
        elif delta["type"] == "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or []), _validate_depth(delta["citation"])]

    def _update_metadata(self, fields: Json, raw_usage: Json | None) -> None:
        self.metadata = msgspec.convert(
            msgspec.structs.asdict(self.metadata) | _drop_null_fields(fields), _ResponseMetadata
        )
        # Usage counts are cumulative, so each value replaces the previous one.
        self._raw_usage |= _drop_null_fields(raw_usage or {})
        # If the server made several passes, the top-level counts omit some billed tokens.
        total_usage = sum(map(_parse_usage, self._raw_usage.get("iterations") or [self._raw_usage]), Usage())
        self.usage = msgspec.convert(msgspec.structs.asdict(total_usage), Usage)


def synthesize_stream_events(message: Json) -> list[Json]:
    """Return the stream events that are equivalent to the non-streamed response `message`."""
    start_events = [
        {"type": "content_block_start", "index": block_index, "content_block": block}
        for block_index, block in enumerate(message["content"])
    ]
    return [
        {"type": "message_start", "message": message | {"content": []}},
        *start_events,
        {"type": "message_stop"},
    ]


def _drop_null_fields(fields: Json) -> Json:
    return {name: value for name, value in _validate_depth(fields).items() if value is not None}


def _validate_depth(value: Any) -> Any:
    if is_json_too_deep(value, MAX_BLOCK_DEPTH):
        raise ValueError(f"The value is nested more than {MAX_BLOCK_DEPTH} levels deep.")
    return value


def _finalize_block(block: Json, streamed_text: str) -> Json:
    match block["type"]:
        case "text" | "thinking" as kind:
            return block | {kind: streamed_text}
        case "compaction" if streamed_text:
            return block | {"content": streamed_text}
        case kind if kind.endswith("tool_use"):
            is_input_empty = streamed_text.strip() in ("", "null")
            return block | {
                "input": block.get("input") or {} if is_input_empty else _parse_tool_arguments(streamed_text)
            }
        case _:
            return block


def _parse_tool_arguments(text: str) -> Json:
    """Parse `text`, or return it under the INVALID_JSON_KEY key if it is not a valid JSON object.

    Truncated JSON is never repaired, because guessed arguments could write an incomplete file.
    """
    try:
        arguments = _validate_depth(json.loads(text, parse_constant=_reject_json_constant))
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {INVALID_JSON_KEY: text}


def _reject_json_constant(constant: str) -> Any:
    raise ValueError(f"{constant} is not valid JSON.")


def _parse_usage(raw_usage: Json) -> Usage:
    return Usage(
        input=raw_usage.get("input_tokens") or 0,
        output=raw_usage.get("output_tokens") or 0,
        cache_read=raw_usage.get("cache_read_input_tokens") or 0,
        cache_write=raw_usage.get("cache_creation_input_tokens") or 0,
        web_searches=(raw_usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
    )
