"""Export a run as Markdown in which untrusted text cannot load images or inject HTML."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, assert_never

import msgspec

from workbench.common.formatting import escape_control_characters, format_single_line, join_paragraphs
from workbench.history.exporters.export_data import (
    ExportData,
    format_sources,
    format_verdict,
    get_call_changes,
    get_thinking_text,
)
from workbench.history.labels import format_call_status, format_call_verb, format_note, get_call_subject
from workbench.runs.events import MAIN, Compacted
from workbench.runs.rows import Call, Message, Note, Row, Step

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


def export_markdown(export_data: ExportData) -> bytes:
    """Return `export_data` as a Markdown document, encoded as UTF-8."""
    parts = [
        f"# {_escape_markdown(export_data.title)}",
        _escape_markdown(" · ".join(export_data.header_fields)),
        *_render_conversation(export_data, MAIN),
    ]
    return escape_control_characters(join_paragraphs(*parts) + "\n").encode()


def _render_conversation(export_data: ExportData, agent_id: str) -> Iterator[str]:
    for row in export_data.rows_by_agent[agent_id]:
        yield from _render_row(export_data, row)


def _render_row(export_data: ExportData, row: Row) -> Iterator[str]:
    match row:
        case Message(sent=sent):
            yield "## User" if row.agent == MAIN else "## Task"
            yield _sanitize_markdown(sent.text)
            yield from (f"Attached: {_escape_markdown(attachment.name)}" for attachment in sent.attachments)
        case Step():
            yield f"## Step {row.number}"
            if thinking := get_thinking_text(row):
                yield _format_blockquote(f"**Thinking**\n\n{_sanitize_markdown(thinking)}")
            yield _sanitize_markdown(row.text)
            yield from map(_escape_markdown, format_sources(row))
            if row.finished and row.finished.failure:
                yield f"*{_escape_markdown(row.finished.failure.message)}*"
        case Call():
            yield from _render_call(export_data, row)
        case Note():
            yield f"*{_escape_markdown(format_note(row))}*"
            if isinstance(row.event, Compacted):
                yield _format_blockquote(_sanitize_markdown(row.event.summary))
        case _:
            assert_never(row)


def _render_call(export_data: ExportData, call: Call) -> Iterator[str]:
    heading = f"{format_call_verb(call)} {format_single_line(get_call_subject(call), 80)}"
    yield f"### {_escape_markdown(heading)} ({_escape_markdown(format_call_status(call))})"
    yield _format_code_block(msgspec.json.format(msgspec.json.encode(call.arguments)).decode(), "json")
    if call.id in export_data.rows_by_agent:
        yield _format_blockquote(join_paragraphs(*_render_conversation(export_data, call.id)))
    for change in get_call_changes(call):
        yield _format_code_block(export_data.format_diff(change), "diff")
    yield _escape_markdown(format_verdict(call))
    if call.finished and call.finished.text:
        yield _format_code_block(call.finished.text)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&|~#!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _format_code_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("```+", text))])
    return "\n".join([fence + language, text.replace("\r\n", "\n").rstrip(" \t\n"), fence])


def _format_blockquote(text: str) -> str:
    # Expand tabs first: after the "> " prefix, a tab is too narrow to indent a code block.
    return "\n".join(f"> {line}".rstrip() for line in text.expandtabs(4).split("\n"))


def _sanitize_markdown(text: str) -> str:
    """Return `text` as Markdown, or as a code block if it has an image, HTML or an unclosed code fence."""
    text = escape_control_characters(text.replace("\r\n", "\n")).strip("\n")
    if not re.search(r"<|!\[|```|~~~", text):
        return text
    # The appended rule is parsed as an "hr" token only if `text` closes all of its blocks.
    block_tokens = _get_markdown_parser().parse(f"{text}\n\n***")
    tokens = [*block_tokens, *(child for block_token in block_tokens for child in block_token.children or ())]
    has_active_content = any(
        token.type in ("image", "html_block", "html_inline")
        or (token.type == "text" and "![" in token.content)
        for token in tokens
    )
    return (
        _format_code_block(text, "markdown") if has_active_content or block_tokens[-1].type != "hr" else text
    )


@cache
def _get_markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table")
