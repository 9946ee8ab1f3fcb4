"""The heading and the tabs for each kind of row."""

from collections.abc import Mapping
from functools import partial
from typing import assert_never

import msgspec

from workbench.common.formatting import format_count, format_single_line
from workbench.history.labels import format_note
from workbench.history.replay_timing import get_streamed_text
from workbench.runs.blob_store import BlobStore
from workbench.runs.event_source import EventSource, StreamingBlock
from workbench.runs.events import CallFinished, CallProposed, Compacted, Undone
from workbench.runs.rows import Call, Message, Note, Step
from workbench.runs.types import Attachment, Json
from workbench.tools.registry import get_tool_metadata
from workbench.ui.details import properties, requests
from workbench.ui.details.content import (
    DetailsTab,
    DiffContent,
    ImageContent,
    PlaceholderContent,
    TabContent,
    TableContent,
    TextContent,
    build_json_content,
)
from workbench.ui.images import decode_image
from workbench.ui.timeline.lines import build_timeline_line

_LARGE_CALL_THRESHOLD_CHARS = 500_000
_NO_RESULT_MESSAGES = {
    "queued": "Not started yet.",
    "waiting": "Waiting for your decision.",
    "running": "No output yet.",
}


def format_heading(event_source: EventSource, index: int) -> tuple[str, str]:
    """Return the title and subtitle for the row at `index`.

    Only inactive rows show durations, so the heading needs no refresh timer.
    """
    row = event_source.rows[index]
    if isinstance(row, Message | Note):
        return ("Message" if isinstance(row, Message) else "Note"), ""
    line = build_timeline_line(event_source, index, event_source.get_current_time())
    parts = [line.status, *([] if line.is_active else line.timing_labels)]
    if isinstance(row, Step):
        parts.insert(0, line.subject)
    elif row.finished and row.finished.changes:
        parts.append(format_count(len(row.finished.changes), "change"))
    return line.title, " · ".join(filter(None, parts))


def build_tabs(event_source: EventSource, index: int) -> dict[str, DetailsTab]:
    """Return the tabs for the row at `index`, by name and in display order."""
    row, streaming_blocks = event_source.rows[index], event_source.streaming_blocks.get(index, [])
    match row:
        case Call():
            return _build_call_tabs(event_source, row, streaming_blocks)
        case Step():
            return _build_step_tabs(event_source, row, streaming_blocks)
        case Message():
            attachment_names = ", ".join(attachment.name for attachment in row.sent.attachments)
            attachments_label = format_single_line(attachment_names)
            note = attachments_label and f"With {attachments_label}"
            return {
                "Text": DetailsTab(lambda: TextContent(row.sent.text, note=note)),
                **_build_image_tabs(row.sent.attachments, event_source.blobs),
                "JSON": DetailsTab(lambda: build_json_content(row.sent)),
            }
        case Note():
            event = row.event
            text = event.summary if isinstance(event, Compacted) else format_note(row)
            diff_tab = (
                {"Diff": DetailsTab(lambda: DiffContent(event.changes, event_source.blobs))}
                if isinstance(event, Undone)
                else {}
            )
            return {
                "Text": DetailsTab(lambda: TextContent(text)),
                **diff_tab,
                "JSON": DetailsTab(lambda: build_json_content(event)),
            }
        case _:
            assert_never(row)


def _build_step_tabs(
    event_source: EventSource, step: Step, streaming_blocks: list[StreamingBlock]
) -> dict[str, DetailsTab]:
    return {
        "Reply": DetailsTab(lambda: _build_response_content(step, streaming_blocks)),
        "Request": DetailsTab(
            lambda: requests.build_request_content(event_source.events, step, event_source.blobs),
            is_slow=True,
        ),
        "Delta": DetailsTab(
            lambda: requests.build_request_delta_content(event_source.events, step, event_source.blobs),
            is_slow=True,
        ),
        "Usage": DetailsTab(lambda: properties.build_step_usage_content(step)),
        "JSON": DetailsTab(
            lambda: build_json_content([step.started, step.finished] if step.finished else [step.started])
        ),
    }


def _build_call_tabs(
    event_source: EventSource, call: Call, streaming_blocks: list[StreamingBlock]
) -> dict[str, DetailsTab]:
    finished_event, is_large = call.finished, _is_large_call(call)
    tabs: dict[str, DetailsTab] = {}
    diff = _build_diff_content(call, event_source.blobs)
    diff_tab = {"Diff": DetailsTab(lambda: diff)} if diff else {}
    # The diff is the first tab, except for commands and failed calls, whose result is more informative.
    if get_tool_metadata(call.name).permission_kind != "run" and call.state != "error":
        tabs |= diff_tab
    if finished_event and finished_event.table:
        tabs["Table"] = DetailsTab(lambda: TableContent(finished_event.table))
    tabs |= _build_image_tabs(finished_event.attachments if finished_event else [], event_source.blobs)
    if finished_event and finished_event.full_text:
        tabs["Result"] = DetailsTab(
            lambda: _build_full_result_content(finished_event, event_source.blobs), is_slow=True
        )
    else:
        tabs["Result"] = DetailsTab(lambda: _build_result_content(call, streaming_blocks))
    tabs |= diff_tab
    tabs["Arguments"] = DetailsTab(lambda: _build_key_value_content(call.arguments), is_slow=is_large)
    if any(isinstance(event, CallProposed) and event.proposal.fields for event in call.events):
        tabs["Proposal"] = DetailsTab(lambda: _build_proposal_content(call))
    tabs["Verdict"] = DetailsTab(lambda: properties.build_verdict_content(call))
    if get_tool_metadata(call.name).starts_subagent:
        tabs["Usage"] = DetailsTab(lambda: properties.build_subagent_usage_content(call, event_source.rows))
    tool_use_block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    tabs["JSON"] = DetailsTab(lambda: build_json_content([tool_use_block, *call.events]), is_slow=is_large)
    return tabs


def _is_large_call(call: Call) -> bool:
    values = [*call.arguments.values(), call.finished.text if call.finished else ""]
    return sum(len(value) for value in values if isinstance(value, str)) > _LARGE_CALL_THRESHOLD_CHARS


def _build_response_content(step: Step, streaming_blocks: list[StreamingBlock]) -> TabContent:
    if step.finished is None:
        parts = [
            _add_block_label(streaming_block.kind, streaming_block.name, streaming_block.text)
            for streaming_block in streaming_blocks
        ]
        return TextContent("\n\n".join(parts)) if parts else PlaceholderContent("Waiting for the reply.")
    failure = step.finished.failure
    note = format_single_line(failure.message, 600) if failure else ""
    if not step.blocks:
        return PlaceholderContent(note or "The reply has no content.")
    return TextContent("\n\n".join(map(_format_block, step.blocks)), note=note)


def _format_block(block: Json) -> str:
    text = build_json_content(block["input"]).text if "input" in block else get_streamed_text(block)
    return _add_block_label(block.get("type", ""), block.get("name", ""), text)


def _add_block_label(kind: str, name: str, text: str) -> str:
    return text if kind == "text" else f"[{name or kind}]\n{text}"


def _build_result_content(call: Call, streaming_blocks: list[StreamingBlock]) -> TabContent:
    proposal = call.proposal
    if call.finished:
        output = call.finished.text
    else:
        output = "".join(streaming_block.text for streaming_block in streaming_blocks) or (
            proposal.output if proposal else ""
        )
    command = call.arguments.get("command") if get_tool_metadata(call.name).permission_kind == "run" else None
    if command:
        return TextContent(f"$ {command}\n{output}")
    if output:
        return TextContent(output)
    return PlaceholderContent(_NO_RESULT_MESSAGES.get(call.state, "The result is empty."))


def _build_full_result_content(finished_event: CallFinished, blobs: BlobStore) -> TextContent:
    if finished_event.full_text not in blobs:
        note = "Truncated, as sent to the model. The rest is not stored with the run."
        return TextContent(finished_event.text, note=note)
    text = blobs.get_masked_bytes(finished_event.full_text).decode(errors="replace")
    note = f"The full result. The model received {format_count(len(finished_event.text), 'character')} of it."
    return TextContent(text, note=note)


def _build_diff_content(call: Call, blobs: BlobStore) -> DiffContent | None:
    if call.finished and call.finished.changes:
        is_amended = call.verdict is not None and call.verdict.decision == "amended"
        note = "As applied, after your edits." if is_amended else ""
        return DiffContent(call.finished.changes, blobs, note)
    if call.proposal and call.proposal.changes:
        note = "As proposed. Not applied." if call.finished else "Proposed."
        return DiffContent(call.proposal.changes, blobs, note)
    return None


def _build_proposal_content(call: Call) -> TextContent:
    proposals = [event.proposal for event in call.events if isinstance(event, CallProposed)]
    fields = {name: value for proposal in proposals for name, value in proposal.fields.items()}
    if call.verdict and call.verdict.fields:
        return _build_key_value_content(fields | call.verdict.fields, "As you edited it.")
    return _build_key_value_content(fields)


def _build_key_value_content(values: Mapping[str, object], note: str = "") -> TextContent:
    """Format `values` in YAML style, which preserves the line breaks that JSON would escape."""
    lines = []
    for name, value in values.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        lines.append(f"{name}: |\n{text}".replace("\n", "\n  ") if "\n" in text else f"{name}: {text}")
    return TextContent("\n".join(lines) or "{}", "yaml", note)


def _build_image_tabs(attachments: list[Attachment], blobs: BlobStore) -> dict[str, DetailsTab]:
    image_attachments = [
        attachment for attachment in attachments if attachment.media_type.startswith("image/")
    ]
    return {
        f"Image {number}" if len(image_attachments) > 1 else "Image": DetailsTab(
            partial(_build_image_content, attachment, blobs), is_slow=True
        )
        for number, attachment in enumerate(image_attachments, 1)
    }


def _build_image_content(attachment: Attachment, blobs: BlobStore) -> TabContent:
    image_and_size = decode_image(
        blobs.get_bytes(attachment.digest), attachment.media_type.removeprefix("image/")
    )
    if image_and_size is None:
        return PlaceholderContent(f"{format_single_line(attachment.name)} cannot be shown as an image.")
    image, size = image_and_size
    return ImageContent(image, f"{format_single_line(attachment.name)} · {size.width()} × {size.height()}")
