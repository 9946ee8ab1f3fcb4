"""Splits a streaming or finished model response into the parts that the chat displays."""

from itertools import groupby
from typing import NamedTuple

from workbench.common import formatting
from workbench.runs.event_source import StreamingBlock
from workbench.runs.rows import Step
from workbench.runs.types import Json
from workbench.ui.chat.call_items import build_server_tool_line, build_streaming_call_line
from workbench.ui.chat.items import ChatItem, Notice, StatusLine
from workbench.ui.chat.markdown.parser import RichText, StyleSpan, can_open_url

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")


class TextSegment(NamedTuple):
    """Markdown merged from adjacent text blocks or thinking blocks. A cited answer spans many blocks."""

    is_thinking: bool
    text: str


ResponsePart = TextSegment | ChatItem


def build_streaming_parts(blocks: list[StreamingBlock]) -> list[ResponsePart]:
    """Return the response parts for `blocks`, which are still streaming."""
    parts: list[ResponsePart] = []
    for block in blocks:
        if block.kind == "text" or block.kind in THINKING_BLOCK_TYPES:
            parts.append(TextSegment(block.kind in THINKING_BLOCK_TYPES, block.text))
        elif block.name:
            parts.append(build_streaming_call_line(block))
    return _merge_adjacent_segments(parts)


def build_response_parts(step: Step) -> list[ResponsePart]:
    """Return the response parts of the finished `step`, followed by one notice per cited source.

    Client tool calls are omitted because each has a separate row.
    """
    parts: list[ResponsePart] = []
    titles_by_source: dict[str, str] = {}  # keyed by URL or document name, in citation order
    for block in step.blocks:
        match block:
            case {"type": "text", "text": str(text), "citations": list(citations)}:
                parts.append(TextSegment(False, _append_citation_numbers(text, citations, titles_by_source)))
            case {"type": "text", "text": str(text)}:
                parts.append(TextSegment(False, text))
            case {"type": "thinking" | "redacted_thinking"}:
                parts.append(TextSegment(True, str(block.get("thinking", ""))))
            case {"type": "server_tool_use" | "mcp_tool_use"}:
                parts.append(build_server_tool_line(block, step.blocks))
            case {"type": "tool_use"} | {"tool_use_id": _}:
                pass
            case _:
                block_type = formatting.format_single_line(str(block.get("type")))
                parts.append(StatusLine("info", "Other content", block_type))
    notices = [
        _build_source_notice(number, *source_and_title)
        for number, source_and_title in enumerate(titles_by_source.items(), 1)
    ]
    return [*_merge_adjacent_segments(parts), *notices]


def _merge_adjacent_segments(parts: list[ResponsePart]) -> list[ResponsePart]:
    merged_parts: list[ResponsePart] = []
    groups = groupby(parts, lambda part: part.is_thinking if isinstance(part, TextSegment) else None)
    for is_thinking, group in groups:
        if is_thinking is None:
            merged_parts += group
        else:
            texts = [part.text for part in group if isinstance(part, TextSegment)]
            merged_parts.append(TextSegment(is_thinking, ("\n\n" if is_thinking else "").join(texts)))
    return merged_parts


def _append_citation_numbers(text: str, citations: list[Json], titles_by_source: dict[str, str]) -> str:
    """Return `text` with the numbers of `citations` appended. New sources are added to `titles_by_source`."""
    citation_numbers = set()
    for citation in citations:
        match citation:
            case {"url": str(source)} | {"document_title": str(source)} | {"source": str(source)}:
                titles_by_source.setdefault(source, str(citation.get("title") or ""))
                citation_numbers.add(list(titles_by_source).index(source) + 1)
    if not citation_numbers:
        return text
    stripped_text = text.rstrip()
    return f"{stripped_text} [{', '.join(map(str, sorted(citation_numbers)))}]{text[len(stripped_text) :]}"


def _build_source_notice(citation_number: int, source: str, title: str) -> Notice:
    prefix = (
        f"[{citation_number}] {formatting.format_single_line(title)} " if title else f"[{citation_number}] "
    )
    text = prefix + formatting.format_single_line(source)
    link_spans = (StyleSpan(len(prefix), len(text), link=source),) if can_open_url(source) else ()
    return Notice("", RichText(text, link_spans))


def estimate_thinking_seconds(
    step: Step, parts: list[ResponsePart], segment: TextSegment, now: float
) -> float | None:
    """Estimate the duration of the thinking in `segment`, or return None if timestamps are missing.

    The log has no per-block timestamps, so the step's duration is divided in proportion to text length.
    """
    end_time = step.finished.time if step.finished else now
    if step.time is None or end_time is None:
        return None
    if not segment.text:
        # The API withheld the thinking text, so the first token marks the end of thinking.
        first_token_time = step.finished.first_token if step.finished else None
        return first_token_time - step.time if first_token_time else None
    text_length = sum(len(part.text) for part in parts if isinstance(part, TextSegment))
    arguments_length = sum(len(str(block.get("input", ""))) for block in step.blocks)
    return (end_time - step.time) * len(segment.text) / (text_length + arguments_length)
