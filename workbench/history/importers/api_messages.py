"""Import a Messages API message list, a request body that contains one, or Cline's variant of it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from workbench.history.importers.event_builder import build_events
from workbench.history.importers.json_reader import ImportWarnings, get_valid_timestamp
from workbench.history.importers.transcript import (
    NoteItem,
    PromptItem,
    ResponseItem,
    TokenCount,
    Transcript,
    normalize_blocks,
    parse_content_blocks,
)
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import Configured, Event
from workbench.runs.types import Json, Usage


class ApiUsage(Struct):
    """The `usage` object of a Messages API response. The field order matches `Usage`."""

    input_tokens: TokenCount = None
    output_tokens: TokenCount = None
    cache_read_input_tokens: TokenCount = None
    cache_creation_input_tokens: TokenCount = None

    def to_usage(self) -> Usage:
        """Convert to `Usage`, with 0 for each missing count."""
        return Usage(*(token_count or 0 for token_count in msgspec.structs.astuple(self)))


class ApiMessage(Struct):
    """A Messages API message. The optional fields are present if a program saved the full response."""

    content: Any
    id: str | int | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: ApiUsage | None = None

    def to_response_item(self, time: float | None) -> ResponseItem:
        """Return a `ResponseItem` at `time` with this message's metadata and no content blocks."""
        usage = (self.usage or ApiUsage()).to_usage()
        return ResponseItem(self.model or "", time, str(self.id or ""), self.stop_reason, usage)


class _ClineMetrics(Struct, rename="camel"):
    input_tokens: TokenCount = None
    output_tokens: TokenCount = None
    cache_read_tokens: TokenCount = None
    cache_write_tokens: TokenCount = None
    cost: Annotated[float, Meta(ge=0, lt=10**9)] | None = None


class _ClineModel(Struct):
    id: str = ""


class _RoleMessage(ApiMessage, kw_only=True):
    role: Literal["user", "assistant", "system"]
    ts: float | None = None  # Unix time in milliseconds
    model_info: _ClineModel | None = msgspec.field(default=None, name="modelInfo")
    metrics: _ClineMetrics | None = None


def convert_api_messages(body: Json, blobs: BlobStore, import_warnings: ImportWarnings) -> list[Event]:
    """Convert the request `body` to events. Invalid messages are skipped and counted as unreadable."""
    transcript = Transcript(blobs, import_warnings)
    system_prompt = parse_content_blocks(normalize_blocks(body.get("system")), blobs).text
    model = body["model"] if isinstance(body.get("model"), str) else ""
    for entry in body["messages"]:
        if (message := import_warnings.convert_entry(entry, _RoleMessage)) is None:
            continue
        blocks = normalize_blocks(message.content)
        time = get_valid_timestamp(message.ts and message.ts / 1000)
        if message.role == "assistant":
            transcript.items.append(response := _build_response_item(message, model, time))
            transcript.extend_response(response, blocks, time)
            continue
        completed_calls, content = transcript.attach_results(blocks, time)
        if message.role == "system" and not (system_prompt or transcript.items):
            system_prompt = content.text
        elif message.role == "system":
            transcript.items.append(NoteItem(content.text, time, to_model=True))
        elif content.text.strip() or content.attachments:
            transcript.items.append(PromptItem(content, time, is_steering=bool(completed_calls)))
    raw_definitions = body.get("tools")
    tool_definitions = (
        [definition for definition in raw_definitions if isinstance(definition, dict)]
        if isinstance(raw_definitions, list)
        else []
    )
    return build_events(
        transcript, [Configured(system_prompt, tool_definitions)] if system_prompt or tool_definitions else []
    )


def _build_response_item(message: _RoleMessage, model: str, time: float | None) -> ResponseItem:
    response = message.to_response_item(time)
    response.model = message.model_info.id if message.model_info else response.model or model
    if message.metrics:
        *token_counts, response.cost = msgspec.structs.astuple(message.metrics)
        response.usage = ApiUsage(*token_counts).to_usage()
    return response
