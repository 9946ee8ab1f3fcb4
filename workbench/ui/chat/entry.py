"""Converts one row of the main agent to chat items."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import assert_never

from msgspec.structs import replace

from workbench.common import formatting
from workbench.history import labels
from workbench.runs.event_source import EventSource
from workbench.runs.events import MAIN, Compacted, Noted, StepFinished, TurnEnded, Undone
from workbench.runs.rows import Call, Message, Note, Row, Step
from workbench.runs.run import Run
from workbench.runs.types import Failure
from workbench.ui.chat.call_items import build_call_line, format_running_duration
from workbench.ui.chat.items import (
    MAX_ITEM_CHARS,
    AttachmentList,
    Caption,
    ChatItem,
    ColorRole,
    ContinueBarSpacer,
    MessageBubble,
    Notice,
    Spacer,
    StatusLine,
    iter_chunks,
)
from workbench.ui.chat.markdown.document import MarkdownDocument
from workbench.ui.chat.markdown.parser import RichText
from workbench.ui.chat.response_items import (
    TextSegment,
    build_response_parts,
    build_streaming_parts,
    estimate_thinking_seconds,
)

_CONTINUE_BAR_HEIGHT_PX = 44
_TURN_ENDING_STYLES: dict[str, tuple[str, ColorRole]] = {
    "done": ("info", "muted"),
    "stopped": ("stop", "muted"),
    "limit": ("pause", "warning"),
    "failed": ("warning", "danger"),
    "interrupted": ("warning", "warning"),
}


class ChatEntry:
    """The items, expansion state and Markdown parse state of the row at `row_index` in `source`."""

    def __init__(self, source: EventSource, row_index: int) -> None:
        self.items: list[ChatItem] = []
        self.is_complete = True  # false while a long response is only partially parsed
        self._source = source
        self._row_index = row_index
        self._is_expanded = False
        self._finalized_row: Row | None = None  # set once the items depend only on this row object
        self._documents: dict[tuple[int, ColorRole], MarkdownDocument] = {}
        self._line_offsets: list[float] | None = None
        self._deadline = 0.0

    @property
    def is_expanded(self) -> bool:
        """Whether collapsible text is displayed. A change takes effect in the next `update_items`."""
        return self._is_expanded

    @is_expanded.setter
    def is_expanded(self, is_expanded: bool) -> None:
        self._is_expanded, self._finalized_row = is_expanded, None

    @property
    def line_offsets(self) -> list[float]:
        """The estimated line offset of each item, followed by the total line count."""
        if self._line_offsets is None:
            line_counts = (item.estimated_line_count for item in self.items)
            self._line_offsets = list(accumulate(line_counts, initial=0.0))
        return self._line_offsets

    def update_items(self, deadline: float) -> None:
        """Rebuild `items` unless the row is final and unchanged.

        Parsing stops at `deadline`, a `time.perf_counter()` value. Call again while `is_complete` is false.
        """
        row = self._source.rows[self._row_index]
        if row is self._finalized_row:
            return
        self.is_complete, self._deadline, self._line_offsets = True, deadline, None
        match row:
            case Message():
                self.items = list(_iter_message_items(row))
            case Step():
                self.items = list(self._iter_step_items(row))
            case Call():
                self.items = [build_call_line(row, self._row_index, self._source)]
            case Note():
                self.items = list(self._iter_note_items(row))
            case _:
                assert_never(row)
        self._finalized_row = row if self.is_complete and not _can_row_change(row) else None

    def _iter_step_items(self, step: Step) -> Iterator[ChatItem]:
        if step.finished and (failure := step.finished.failure) and step.is_retried:
            yield self._build_retry_notice(failure)
        elif step.started.summary_prompt:
            if not step.finished:
                yield self._build_busy_line(step, "Summarising the conversation")
        elif items := list(self._iter_response_items(step)):
            yield from items
        elif not step.finished:
            yield self._build_busy_line(step, "Waiting for the model")

    def _iter_response_items(self, step: Step) -> Iterator[ChatItem]:
        parts = (
            build_response_parts(step)
            if step.finished
            else build_streaming_parts(self._source.streaming_blocks.get(self._row_index, []))
        )
        for part_index, part in enumerate(parts):
            if not isinstance(part, TextSegment):
                yield part
            elif part.is_thinking:
                is_streaming = not step.finished and part is parts[-1]
                now = self._source.get_current_time()
                duration_seconds = estimate_thinking_seconds(step, parts, part, now)
                yield from self._iter_thinking_items(part_index, part, is_streaming, duration_seconds)
            else:
                yield from self._build_markdown_items(part_index, part.text)
        if parts and step.finished and (truncation_message := _get_truncation_message(step.finished)):
            yield Notice("", RichText(truncation_message))

    def _iter_thinking_items(
        self, part_index: int, segment: TextSegment, is_streaming: bool, duration_seconds: float | None
    ) -> Iterator[ChatItem]:
        if is_streaming:
            last_line = "" if self._is_expanded else segment.text[-400:].strip().rpartition("\n")[2]
            status = "" if duration_seconds is None else format_running_duration(duration_seconds)
            header_line = StatusLine("dot", "Thinking", formatting.format_single_line(last_line), status)
        elif duration_seconds is None:
            header_line = StatusLine("dot", "Thought")
        else:
            duration_text = format_running_duration(max(round(duration_seconds), 1))
            header_line = StatusLine("dot", f"Thought for {duration_text}")
        yield from self._iter_collapsible_items(part_index, header_line, segment.text)

    def _iter_collapsible_items(
        self, part_index: int, header_line: StatusLine, text: str
    ) -> Iterator[ChatItem]:
        if not text.strip():
            yield header_line
            return
        icon_name = "chevron-down" if self._is_expanded else "chevron-right"
        yield replace(header_line, icon=icon_name, is_collapsible=True)
        if self._is_expanded:
            yield from self._build_markdown_items(part_index, text, "muted")

    def _build_markdown_items(
        self, part_index: int, text: str, color_role: ColorRole = "text"
    ) -> list[ChatItem]:
        if (part_index, color_role) not in self._documents:
            self._documents[part_index, color_role] = MarkdownDocument(color_role)
        document = self._documents[part_index, color_role]
        document.parse_text(text, self._deadline)
        self.is_complete &= document.is_complete
        return [*document.blocks, Spacer(10)] if document.blocks else []

    def _build_busy_line(self, step: Step, text: str) -> StatusLine:
        now = self._source.get_current_time()
        elapsed_text = "" if step.time is None else format_running_duration(now - step.time)
        return StatusLine("dot", text, status=elapsed_text, color_role="accent")

    def _build_retry_notice(self, failure: Failure) -> Notice:
        reason = formatting.format_single_line(failure.message, 400)
        if failure.retry_at is None or any(row.agent == MAIN for row in self._iter_subsequent_rows()):
            return Notice("redo", RichText(reason))
        remaining_seconds = math.ceil(failure.retry_at - self._source.get_current_time())
        delay_text = f"in {format_running_duration(remaining_seconds)}" if remaining_seconds > 0 else "now"
        return Notice("redo", RichText(f"{reason.rstrip('.')}. Trying again {delay_text}."), "warning")

    def _iter_note_items(self, note: Note) -> Iterator[ChatItem]:
        rich_text = RichText(formatting.escape_control_characters(labels.format_note(note)[:MAX_ITEM_CHARS]))
        match note.event:
            case Compacted(summary=summary):
                yield from self._iter_collapsible_items(0, StatusLine("info", rich_text.text), summary)
            case TurnEnded() as turn_ended:
                icon_name, color_role = _TURN_ENDING_STYLES[turn_ended.ending]
                yield Notice(icon_name, rich_text, color_role)
                if self._can_continue_turn(turn_ended):
                    yield ContinueBarSpacer(_CONTINUE_BAR_HEIGHT_PX, turn_ended)
            case Undone(redo=redo):
                yield Notice("redo" if redo else "undo", rich_text)
            case Noted(text=text, to_model=True):
                yield from self._iter_collapsible_items(0, StatusLine("info", "Note to the model"), text)
            case _:
                yield Notice("info", rich_text)

    def _can_continue_turn(self, turn_ended: TurnEnded) -> bool:
        return (
            isinstance(self._source, Run)
            and self._source.metrics.status == turn_ended.ending != "done"
            and all(isinstance(row, Note) and not _is_turn_end(row) for row in self._iter_subsequent_rows())
        )

    def _iter_subsequent_rows(self) -> Iterator[Row]:
        rows = self._source.rows
        return (rows[index] for index in range(self._row_index + 1, len(rows)))


def _iter_message_items(message: Message) -> Iterator[ChatItem]:
    yield Spacer(12)
    if message.sent.attachments:
        yield AttachmentList(tuple(message.sent.attachments))
    for chunk, is_first_chunk, is_last_chunk in iter_chunks(message.sent.text):
        yield MessageBubble(chunk, is_first_chunk, is_last_chunk, separator="\n" if is_first_chunk else "")
    if message.is_steering:
        yield Caption("Sent during the turn")
    yield Spacer(12)


def _get_truncation_message(step_finished: StepFinished) -> str:
    if step_finished.failure:
        return (
            "Reply stopped." if step_finished.failure.kind == "stopped" else "Reply interrupted by an error."
        )
    return "Reply truncated at the output limit." if step_finished.stop_reason == "max_tokens" else ""


def _is_turn_end(note: Note) -> bool:
    return isinstance(note.event, TurnEnded)


def _can_row_change(row: Row) -> bool:
    """Return whether the items of `row` depend on the time, on streaming blocks or on later rows."""
    match row:
        case Step():
            return not row.finished or row.is_retried
        case Call():
            return not row.finished
        case _:
            return isinstance(row, Note) and _is_turn_end(row)
