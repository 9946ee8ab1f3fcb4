"""Converts a `ScriptedResponse` to Messages API stream events."""

import json
import uuid
from dataclasses import dataclass, field

from tests.support.server.responses import ContentBlock, StreamFault, StreamGate
from tests.support.server.thinking_signatures import ThinkingPosition
from tests.support.server.tokens import estimate_tokens

_DELTA_FIELDS = {  # block type -> (delta type, name of the delta's text field)
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


@dataclass
class ResponseStream:
    """Generates the events of one response, tracking its output size and thinking signatures."""

    model: str
    usage: dict  # the token counts of the prompt
    thinking_position: ThinkingPosition = field(default_factory=lambda: ThinkingPosition(prefix=""))
    thinking_display: str = "summarized"  # "summarized", "omitted" or "off"
    extra_fields: dict = field(default_factory=dict)  # added to the message in message_start
    is_llama: bool = False
    _output_chars: int = 0

    def iter_events(self, response):
        """Yield the events of `response` as dicts, interleaved with its gates and faults."""
        parts = [part for part in response.parts if self._should_send(part)]
        if parts and _should_precede_response(parts[0]):
            yield parts.pop(0)
        yield self._build_message_start(response)
        has_tool_call = any(
            isinstance(part, ContentBlock) and part.start["type"] == "tool_use" for part in parts
        )
        stop_reason = response.stop_reason or ("tool_use" if has_tool_call else "end_turn")
        for event in self._iter_content_events(parts, response.chunk_size):
            if event == StreamFault("max_tokens"):
                stop_reason = "max_tokens"
                break
            yield event
        delta = {"stop_reason": stop_reason, "stop_sequence": None, "stop_details": response.stop_details}
        usage = self.usage | {"output_tokens": estimate_tokens(self._output_chars) + 1} | response.usage
        yield {"type": "message_delta", "delta": delta, "usage": usage}
        yield {"type": "message_stop"}

    def _should_send(self, part):
        return not (
            self.thinking_display == "off"
            and isinstance(part, ContentBlock)
            and "thinking" in part.start["type"]
        )

    def _build_message_start(self, response):
        message = {
            "id": f"msg_{uuid.uuid4().hex[:24]}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self.usage | response.usage | {"output_tokens": 1},
        }
        return {"type": "message_start", "message": message | self.extra_fields}

    def _iter_content_events(self, parts, chunk_size):
        index, stop_events = 0, []
        for part in parts:
            if not isinstance(part, ContentBlock):
                yield part
                continue
            yield {
                "type": "content_block_start",
                "index": index,
                "content_block": self._build_block_start(part),
            }
            for delta in self._iter_deltas(part, chunk_size):
                is_delta = isinstance(delta, dict)
                yield {"type": "content_block_delta", "index": index, "delta": delta} if is_delta else delta
            stop_events.append({"type": "content_block_stop", "index": index})
            if not self.is_llama:  # llama.cpp sends all content_block_stop events at the end.
                yield stop_events.pop()
            index += 1
        yield from stop_events

    def _build_block_start(self, block):
        start = block.start
        if start["type"] == "redacted_thinking":
            return start | {"data": self._sign_thinking("")}
        if start["type"] != "tool_use":
            return start
        if self.is_llama:
            return {"type": "tool_use", "id": uuid.uuid4().hex, "name": start["name"]}
        return {"id": f"toolu_{uuid.uuid4().hex[:24]}"} | start

    def _iter_deltas(self, block, chunk_size):
        block_type, sent_text = block.start["type"], ""
        for fragment in block.chunks:
            if isinstance(fragment, dict):
                yield {"type": "citations_delta", "citation": fragment}
            elif not isinstance(fragment, str):
                yield fragment
            else:
                self._output_chars += len(fragment)
                text = "" if block_type == "thinking" and self.thinking_display == "omitted" else fragment
                sent_text += text
                delta_type, field_name = _DELTA_FIELDS[block_type]
                for offset in range(0, len(text) or 1, chunk_size):
                    yield {"type": delta_type, field_name: text[offset : offset + chunk_size]}
        if block_type == "thinking":
            yield {
                "type": "signature_delta",
                "signature": "" if self.is_llama else self._sign_thinking(sent_text),
            }

    def _sign_thinking(self, text):
        signature = self.thinking_position.sign_text(text)
        self.thinking_position = self.thinking_position.advance_position(signature)
        return signature


def accumulate_message(events):
    """Return the complete message that `events` describe, for a non-streaming request."""
    message, arguments = {}, {}
    for event in events:
        match event:
            case {"type": "message_start"}:
                message = event["message"]
            case {"type": "content_block_start"}:
                message["content"].append(dict(event["content_block"]))
            case {"delta": {"partial_json": fragment}, "index": index}:
                arguments[index] = arguments.get(index, "") + fragment
            case {"delta": {"citation": citation}, "index": index}:
                message["content"][index].setdefault("citations", []).append(citation)
            case {"type": "content_block_delta", "delta": delta, "index": index}:
                field_name = delta["type"].removesuffix("_delta")
                message["content"][index][field_name] += delta[field_name]
            case {"type": "message_delta"}:
                message |= event["delta"] | {"usage": event["usage"]}
    for index, text in arguments.items():
        message["content"][index]["input"] = json.loads(text or "{}")
    return message


def _should_precede_response(part):
    return isinstance(part, StreamGate) or part in (StreamFault("disconnect"), StreamFault("truncate"))
