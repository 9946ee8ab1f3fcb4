"""Builders for the responses that tests queue on `MockApiServer`.

Responses are concatenated with `+`. A gate or a fault can follow a block
(`emit_text("Hi") + drop_connection()`) or be one of its chunks (`emit_text("Hel", gate, "lo")`). If it is the
first part of a response, a gate, disconnection or truncation takes effect before `message_start`.
"""

import asyncio
import json
import threading
from dataclasses import dataclass, field, replace

GATE_TIMEOUT_SECONDS = 60

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class ResponsePart:
    """The base class of values that `+` concatenates into a `ScriptedResponse`."""

    def __add__(self, other):
        return build_response(self, other)


@dataclass(frozen=True)
class ScriptedResponse(ResponsePart):
    """A successful response: a sequence of content blocks, gates and faults."""

    parts: tuple = ()
    stop_reason: str | None = None  # None means "tool_use" if there is a tool call, otherwise "end_turn".
    stop_details: dict | None = None
    chunk_size: int = 20  # characters per delta
    chunk_interval: float = 0  # seconds between deltas
    usage: dict = field(default_factory=dict)  # overrides the token counts that the server computes


@dataclass(frozen=True)
class ContentBlock(ResponsePart):
    """A content block whose `chunks` are streamed as deltas."""

    start: dict  # the `content_block` of the content_block_start event
    chunks: tuple = ()


class StreamGate(ResponsePart):
    """Flushes the preceding events, then pauses the stream until `release_stream` is called."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def wait_until_reached_sync(self):
        """Block until a stream reaches this gate. Fails after GATE_TIMEOUT_SECONDS."""
        assert self.reached.wait(GATE_TIMEOUT_SECONDS), (
            f"No stream reached the gate within {GATE_TIMEOUT_SECONDS} s."
        )

    async def wait_until_reached(self):
        """Await `wait_until_reached_sync` without blocking the event loop."""
        await asyncio.to_thread(self.wait_until_reached_sync)

    def release_stream(self):
        """Resume the stream."""
        self.released.set()


@dataclass(frozen=True)
class StreamFault(ResponsePart):
    """Ends the stream early."""

    kind: str  # "max_tokens", "error", "disconnect" or "truncate"
    error: dict | None = None


@dataclass(frozen=True)
class HttpErrorResponse:
    """A response with an HTTP error status and a JSON error object."""

    status: int
    error: dict
    headers: dict


@dataclass(frozen=True)
class RawResponse:
    """A response whose `body` is sent verbatim."""

    body: bytes
    content_type: str
    status: int


def build_response(*parts, **options):
    """Concatenate `parts` into one response. `options` set fields of `ScriptedResponse`."""
    response = ScriptedResponse()
    for part in parts:
        if isinstance(part, ScriptedResponse):
            overrides = {
                name: value for name, value in vars(part).items() if value != vars(ScriptedResponse())[name]
            }
            response = replace(response, **overrides | {"parts": response.parts + part.parts})
        else:
            response = replace(response, parts=(*response.parts, part))
    return replace(response, **options)


def emit_text(*chunks, **options):
    """Return a response with one text block. A dict in `chunks` is a citation."""
    return build_response(ContentBlock({"type": "text", "text": ""}, chunks), **options)


def emit_thinking(*chunks, **options):
    """Return a response with one signed thinking block. The request's `display` can omit its text."""
    return build_response(
        ContentBlock({"type": "thinking", "thinking": "", "signature": ""}, chunks), **options
    )


def emit_redacted_thinking():
    """Return a response with one `redacted_thinking` block."""
    return build_response(ContentBlock({"type": "redacted_thinking"}))


def emit_tool_call(tool, /, **arguments):
    """Return a response that calls `tool` with `arguments`."""
    return emit_raw_tool_call(tool, json.dumps(arguments) if arguments else "")


def emit_raw_tool_call(tool, *chunks, **options):
    """Return a response that calls `tool` with `chunks` as its argument JSON, which may be invalid."""
    start = {"type": "tool_use", "name": tool, "input": {}, "caller": {"type": "direct"}}
    return build_response(ContentBlock(start, chunks), **options)


def emit_block(**fields):
    """Return a response with one block that has no deltas, such as a server tool result."""
    return build_response(ContentBlock(fields))


def reach_max_tokens():
    """Return a fault that ends the response with the stop reason "max_tokens", leaving the block open."""
    return StreamFault("max_tokens")


def emit_error_event(type="overloaded_error", message="Overloaded"):
    """Return a fault that ends the stream with an `error` event."""
    return StreamFault("error", {"type": type, "message": message})


def drop_connection():
    """Return a fault that closes the connection without terminating the body."""
    return StreamFault("disconnect")


def truncate_stream():
    """Return a fault that terminates the body without `message_stop`. By itself, it sends an empty body."""
    return StreamFault("truncate")


def stall_stream():
    """Return a gate that is never released."""
    return StreamGate()


def build_http_error(status, message="Scripted failure", *, retry_after=None, headers=None, **error):
    """Return an HTTP error response. `error` sets fields of the error object, such as `type`."""
    retry_headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    error_fields = {"type": ERROR_TYPES.get(status, "api_error"), "message": message}
    return HttpErrorResponse(status, error_fields | error, retry_headers | (headers or {}))


def build_raw_response(body, content_type="text/event-stream", status=200):
    """Return a response that sends `body` verbatim, such as a recorded stream."""
    return RawResponse(body, content_type, status)
