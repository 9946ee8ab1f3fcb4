"""A mock Messages API on loopback that rejects the requests that the real API rejects.

    server.queue_responses(
        emit_thinking("Both are needed.") + emit_tool_call("read_file", path="a"),
        build_http_error(429, retry_after=0),
        emit_text("Half of", drop_connection()),
        lambda request: emit_text(f"You said {request.last_text}"),
    )

Each argument is the response to one request. `MockApiServer` holds the configuration and the recorded
requests, and the `responses` module has the response builders.
"""

from tests.support.server.models import ModelSpec
from tests.support.server.request import Request
from tests.support.server.responses import (
    StreamGate,
    build_http_error,
    build_raw_response,
    build_response,
    drop_connection,
    emit_block,
    emit_error_event,
    emit_raw_tool_call,
    emit_redacted_thinking,
    emit_text,
    emit_thinking,
    emit_tool_call,
    reach_max_tokens,
    stall_stream,
    truncate_stream,
)
from tests.support.server.server import MockApiServer

__all__ = [
    "MockApiServer",
    "ModelSpec",
    "Request",
    "StreamGate",
    "build_http_error",
    "build_raw_response",
    "build_response",
    "drop_connection",
    "emit_block",
    "emit_error_event",
    "emit_raw_tool_call",
    "emit_redacted_thinking",
    "emit_text",
    "emit_thinking",
    "emit_tool_call",
    "reach_max_tokens",
    "stall_stream",
    "truncate_stream",
]
