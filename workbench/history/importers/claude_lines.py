"""Parse the lines of one agent in a Claude Code transcript into a `Transcript`.

The lines form a tree, but hooks and parallel tool results create spurious branches, and parents can be
missing. Lines are therefore read in file order, and parent links are used only to detect rewinds and gaps.
"""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from workbench.history.importers.api_messages import ApiMessage
from workbench.history.importers.claude_edits import EditParser
from workbench.history.importers.json_reader import ImportWarnings, get_valid_timestamp
from workbench.history.importers.transcript import (
    MessageContent,
    NoteItem,
    PromptItem,
    ResponseItem,
    SummaryItem,
    Transcript,
    TranscriptCall,
    normalize_blocks,
    parse_content_blocks,
)
from workbench.runs.blob_store import BlobStore
from workbench.runs.redaction import REDACTED_MESSAGE, find_secret_paths_in_text

GAP_MESSAGE = "Part of the transcript is missing here."
REWIND_MESSAGE = (
    "The conversation was rewound here. The discarded messages are shown, but not sent to the model."
)

# These tags and prefixes mark text that Claude Code generated and inserted into user messages.
_SYSTEM_TAG_PATTERN = re.compile(
    r"\s*<(command-[a-z]+|local-command-[a-z]+|bash-[a-z]+|task-notification|ide_[a-z_]+|system-reminder"
    r"|user-memory-input)>(.*?)(?:</\1>|\Z)",
    re.DOTALL,
)
_SYSTEM_MESSAGE_PREFIXES = ("Caveat: The messages below were generated", "[Request interrupted by user")


class TranscriptLine(Struct, rename="camel"):
    """The fields of a Claude Code JSONL line that the importer uses."""

    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: Any = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    agent_id: str | None = None
    message: ApiMessage | None = None
    tool_use_result: Any = None
    content: Any = None
    subtype: str | None = None
    attachment: Any = None
    data: Any = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parentToolUseID")
    summary: Any = None
    ai_title: Any = None
    custom_title: Any = None

    @property
    def time(self) -> float | None:
        """The Unix time of the line, or None if `timestamp` is invalid. The default time zone is UTC."""
        try:
            parsed_time = datetime.fromisoformat(self.timestamp)
            return get_valid_timestamp(parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC).timestamp())
        except (TypeError, ValueError, OverflowError):
            return None


class TranscriptLineParser:
    """Builds `transcript` from the lines of one agent.

    `uuids` must contain the UUID of every line in the session, including lines that are not displayed. A
    parent that is not in `uuids` is reported as a gap.
    """

    def __init__(
        self,
        uuids: set[str | None],
        edit_parser: EditParser,
        blobs: BlobStore,
        import_warnings: ImportWarnings,
    ) -> None:
        self.transcript = Transcript(blobs, import_warnings)
        self.calls_by_subagent_id: dict[str, TranscriptCall] = {}  # the call that started each subagent id
        self._uuids = uuids
        self._edit_parser = edit_parser
        self._blobs = blobs
        self._import_warnings = import_warnings
        self._item_counts_by_uuid: dict[str | None, int] = {}  # the item count after each line
        self._messages_by_uuid: dict[str | None, ApiMessage | None] = {}
        self._prompt_indexes: list[int] = []  # item indexes of the prompts that are not abandoned
        self._current_response: ResponseItem | None = None
        self._is_shell_output_secret = False  # whether the last shell command named a secret file

    def parse_line(self, line: TranscriptLine) -> None:
        """Add the content of `line` to `transcript`. Lines must be passed in file order."""
        if line.uuid and line.message and self._messages_by_uuid.get(line.uuid) == line.message:
            return  # a resumed session repeats its history in the file
        if line.message and line.parent_uuid and line.parent_uuid not in self._uuids:
            self.transcript.items.append(NoteItem(GAP_MESSAGE, line.time))
            self._import_warnings.other_messages.append(
                "Parts of the transcript are missing. Each gap is marked."
            )
        match line:
            case TranscriptLine(type="assistant", message=ApiMessage() as message):
                self._parse_assistant_line(line, message)
            case TranscriptLine(type="user", message=ApiMessage() as message):
                self._parse_user_line(line, message)
            case TranscriptLine(type="user" | "assistant") | TranscriptLine(message=ApiMessage()):
                self._import_warnings.unreadable_count += 1
            case TranscriptLine(type="system", content=str(text)) if (
                text and line.subtype != "compact_boundary"
            ):
                self.transcript.items.append(NoteItem(text, line.time))
            case TranscriptLine(attachment={"type": "queued_command", "prompt": prompt}):
                content = parse_content_blocks(normalize_blocks(prompt), self._blobs)
                self._add_user_content(line, content, is_steering=True)
            case TranscriptLine(data={"agentId": str(agent_id)}) if (
                line.parent_tool_use_id in self.transcript.calls
            ):
                self.calls_by_subagent_id.setdefault(
                    agent_id, self.transcript.calls[str(line.parent_tool_use_id)]
                )
        if line.uuid:
            self._item_counts_by_uuid[line.uuid] = len(self.transcript.items)
            self._messages_by_uuid[line.uuid] = line.message

    def _parse_assistant_line(self, line: TranscriptLine, message: ApiMessage) -> None:
        blocks = normalize_blocks(message.content)
        if line.is_api_error_message or message.model == "<synthetic>":
            self.transcript.items.append(NoteItem(parse_content_blocks(blocks, self._blobs).text, line.time))
            return
        partial_response, response = message.to_response_item(line.time), self._current_response
        if response and partial_response.message_id and response.message_id == partial_response.message_id:
            # Every line of a response repeats its usage, and the last line may not have the final count.
            response.usage = max(partial_response.usage, response.usage, key=lambda usage: usage.output)
            response.time = partial_response.time or response.time
            response.stop_reason = partial_response.stop_reason or response.stop_reason
            known_call_ids = {call.block["id"] for call in response.calls}
            blocks = [block for block in blocks if str(block.get("id")) not in known_call_ids]
        else:
            self.transcript.items.append(response := partial_response)
        self._current_response = response
        self.transcript.extend_response(response, blocks, line.time)

    def _parse_user_line(self, line: TranscriptLine, message: ApiMessage) -> None:
        blocks = normalize_blocks(message.content)
        completed_calls, content = self.transcript.attach_results(blocks, line.time)
        # `tool_use_result` is ambiguous if the line has several results.
        tool_use_result = line.tool_use_result if len(completed_calls) == 1 else None
        for call in completed_calls:
            call.changes = self._edit_parser.parse_changes(call, tool_use_result)
        match line.tool_use_result:
            case {"agentId": str(agent_id)} if completed_calls:
                self.calls_by_subagent_id.setdefault(agent_id, completed_calls[0])
        if line.is_compact_summary:
            self.transcript.items.append(SummaryItem(content.text, line.time))
        elif line.is_meta or content.text.startswith(_SYSTEM_MESSAGE_PREFIXES):
            self.transcript.items.append(NoteItem(content.text, line.time, to_model=True))
        else:
            self._add_user_content(line, content, is_steering=bool(completed_calls))

    def _add_user_content(self, line: TranscriptLine, content: MessageContent, *, is_steering: bool) -> None:
        annotations, text_offset = [], 0
        while tag_match := _SYSTEM_TAG_PATTERN.match(content.text, text_offset):
            if tag_text := self._redact_tag_text(tag_match[1], tag_match[2].strip()):
                annotations.append(f"{re.sub('[-_]', ' ', tag_match[1]).capitalize()}: {tag_text}")
            text_offset = tag_match.end()
        content.text = content.text[text_offset:].lstrip() if text_offset else content.text
        is_prompt = bool(content.text.strip() or content.attachments)
        if is_prompt and not is_steering:
            self._apply_rewind(line)
            self._prompt_indexes.append(len(self.transcript.items))
            self._current_response = None
        if annotations:
            self.transcript.items.append(NoteItem("\n".join(annotations), line.time, to_model=True))
        if is_prompt:
            self.transcript.items.append(PromptItem(content, line.time, is_steering))

    def _redact_tag_text(self, tag: str, text: str) -> str:
        """Redact `text` if it comes from a secret file that the user printed or selected.

        Such text belongs to no call, so the redaction at export time would not detect it.
        """
        if tag == "bash-input":
            self._is_shell_output_secret = bool(find_secret_paths_in_text(text))
        first_line = text.partition("\n")[0]
        if tag == "ide_selection" and find_secret_paths_in_text(first_line):
            return f"{first_line}\n{REDACTED_MESSAGE}"
        return REDACTED_MESSAGE if text and self._is_shell_output_secret and tag.startswith("bash-") else text

    def _apply_rewind(self, line: TranscriptLine) -> None:
        """Mark the items that the prompt in `line` replaces as abandoned, and append a rewind note.

        These items start at the first prompt after the parent of `line`. Does nothing if there is none.
        """
        items = self.transcript.items
        parent_index = self._item_counts_by_uuid.get(line.parent_uuid, len(items))
        first_abandoned_index = len(items)
        while self._prompt_indexes and self._prompt_indexes[-1] >= parent_index:
            first_abandoned_index = self._prompt_indexes.pop()
        if first_abandoned_index < len(items):
            for item in items[first_abandoned_index:]:
                item.is_abandoned = True
            items.append(NoteItem(REWIND_MESSAGE, line.time))
