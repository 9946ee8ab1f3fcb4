"""Import a Claude Code transcript, including the subagents and large outputs stored in separate files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.history.importers.claude_edits import EditParser
from workbench.history.importers.claude_lines import TranscriptLine, TranscriptLineParser
from workbench.history.importers.event_builder import build_events
from workbench.history.importers.json_reader import ImportWarnings, read_json_values, read_text
from workbench.history.importers.transcript import NoteItem, PromptItem, Transcript, TranscriptCall
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import Event, Noted, Renamed
from workbench.runs.state import MAX_TITLE_CHARS
from workbench.security.secret_files import is_secret_path

MAX_SUBAGENT_DEPTH = 16
ESTIMATES_MESSAGE = (
    "Imported from Claude Code. Token counts are estimates, and a call's time includes any wait for approval."
)
_SAVED_OUTPUT_PATTERN = re.compile(r"tool-results[/\\]([\w-]+\.\w+)")


def convert_claude_transcript(
    path: Path, values: list[Any], blobs: BlobStore, import_warnings: ImportWarnings
) -> list[Event]:
    """Convert `values`, the decoded lines of the transcript at `path`, to events.

    Subagent transcripts and saved tool outputs are read from the files next to `path`.
    """
    session_reader = _SessionReader(path, EditParser(blobs, _find_workspace(values)), blobs, import_warnings)
    lines = session_reader.parse_lines(values)
    main_lines = [line for line in lines if not line.is_sidechain]
    if any(line.message for line in main_lines):
        session_reader.add_sidechains([line for line in lines if line.is_sidechain])
    else:  # the file is itself a subagent's transcript
        main_lines = lines
    transcript = session_reader.build_transcript(main_lines, depth=0)
    session_reader.append_orphan_subagents(transcript)
    return build_events(transcript, [Noted(ESTIMATES_MESSAGE), *_build_title_events(lines)])


def _find_workspace(values: list[Any]) -> str:
    """Return the first `cwd` in `values`. Later ones follow the shell's directory changes."""
    directories = (value.get("cwd") for value in values if isinstance(value, dict))
    return next((directory for directory in directories if isinstance(directory, str)), "")


def _build_title_events(lines: list[TranscriptLine]) -> list[Event]:
    """Return a `Renamed` event for the last custom or else generated title in `lines`, or [] if none."""
    generated_titles = [line.ai_title or (line.summary if line.type == "summary" else None) for line in lines]
    custom_titles = [line.custom_title for line in lines]
    titles = [title for title in generated_titles + custom_titles if isinstance(title, str)]
    return [Renamed(format_single_line(title, MAX_TITLE_CHARS)) for title in titles[-1:] if title]


class _SessionReader:
    """Assembles the main transcript and the subagent transcripts of one Claude Code session."""

    def __init__(
        self, path: Path, edit_parser: EditParser, blobs: BlobStore, import_warnings: ImportWarnings
    ) -> None:
        self._directory = path.resolve().parent
        self._session_directory = self._directory / path.stem
        self._edit_parser = edit_parser
        self._blobs = blobs
        self._import_warnings = import_warnings
        self._uuids: set[str | None] = set()
        # The lines of each subagent that is not yet attached to a call, by agent id.
        self._sidechains: defaultdict[str, list[TranscriptLine]] = defaultdict(list)
        self._known_agent_ids: set[str] = set()
        for file_path in sorted((self._session_directory / "subagents").glob("agent-*.jsonl")):
            self._load_subagent(file_path)

    def parse_lines(self, values: list[Any]) -> list[TranscriptLine]:
        """Convert `values` to lines, skipping invalid ones, and record all UUIDs for gap detection."""
        lines = []
        for value in values:
            if line := self._import_warnings.convert_entry(value, TranscriptLine):
                lines.append(line)
            if isinstance(value, dict):
                self._uuids.add(str(value.get("uuid")))
        return lines

    def add_sidechains(self, lines: list[TranscriptLine]) -> None:
        """Group subagent `lines` from the main file by agent.

        The oldest format stores them there without an agent id, so only parent UUIDs distinguish the agents.
        """
        agent_ids_by_uuid: dict[str | None, str] = {}
        for line in lines:
            parent_agent_id = line.parent_uuid and agent_ids_by_uuid.get(line.parent_uuid)
            agent_id = line.agent_id or parent_agent_id or str(line.uuid)
            agent_ids_by_uuid[line.uuid] = agent_id
            self._sidechains[agent_id].append(line)
            self._known_agent_ids.add(agent_id)

    def build_transcript(self, lines: list[TranscriptLine], depth: int) -> Transcript:
        """Build the transcript of one agent from `lines`, with its subagents up to `MAX_SUBAGENT_DEPTH`."""
        parser = TranscriptLineParser(self._uuids, self._edit_parser, self._blobs, self._import_warnings)
        for line in lines:
            parser.parse_line(line)
        for call in parser.transcript.calls.values():
            self._copy_saved_output(call)
        for agent_id in parser.calls_by_subagent_id.keys() - self._known_agent_ids:
            if re.fullmatch(
                r"[\w-]{1,100}", agent_id
            ):  # older versions store subagents next to the main file
                self._load_subagent(self._directory / f"agent-{agent_id}.jsonl")
        if depth < MAX_SUBAGENT_DEPTH:
            for agent_id, call in [
                *parser.calls_by_subagent_id.items(),
                *self._match_subagents_by_prompt(parser),
            ]:
                if agent_id in self._sidechains and call.subagent is None:
                    call.subagent = self.build_transcript(self._sidechains.pop(agent_id), depth + 1)
        return parser.transcript

    def append_orphan_subagents(self, transcript: Transcript) -> None:
        """Append the subagents that match no call to `transcript`, to display but not send to the model."""
        while self._sidechains:
            items = self.build_transcript(self._sidechains.pop(next(iter(self._sidechains))), depth=1).items
            for item in items:
                item.is_abandoned = True
            if any(isinstance(item, PromptItem) for item in items):
                transcript.items += [NoteItem("A subagent whose call is missing:", items[0].time), *items]

    def _match_subagents_by_prompt(
        self, parser: TranscriptLineParser
    ) -> Iterator[tuple[str, TranscriptCall]]:
        calls_by_prompt = defaultdict(list)
        for call in parser.transcript.calls.values():
            if isinstance(prompt := call.block["input"].get("prompt"), str):
                calls_by_prompt[prompt].append(call)
        for agent_id, lines in self._sidechains.items():
            match next((line.message.content for line in lines if line.message), None):
                case str(prompt) | [{"text": str(prompt)}]:
                    yield from ((agent_id, call) for call in calls_by_prompt[prompt])

    def _load_subagent(self, file_path: Path) -> None:
        agent_id = file_path.stem.removeprefix("agent-")
        self._known_agent_ids.add(agent_id)
        if not self._is_safe_sidecar_file(file_path):
            self._import_warnings.other_messages.append("Some subagent transcripts are missing.")
            return
        try:
            self._sidechains[agent_id] += self.parse_lines(read_json_values(file_path, self._import_warnings))
        except WorkbenchError as error:
            self._import_warnings.other_messages.append(str(error))

    def _copy_saved_output(self, call: TranscriptCall) -> None:
        """Copy the output file that the result of `call` names to a blob. Claude Code deletes it later."""
        if not (call.result and (path_match := _SAVED_OUTPUT_PATTERN.search(call.result.text))):
            return
        if self._is_safe_sidecar_file(file_path := self._session_directory / "tool-results" / path_match[1]):
            try:
                call.full_text_digest = self._blobs.put_bytes(
                    read_text(file_path, self._import_warnings).encode()
                )
            except WorkbenchError as error:
                self._import_warnings.other_messages.append(str(error))

    @staticmethod
    def _is_safe_sidecar_file(file_path: Path) -> bool:
        """Return whether `file_path` exists, contains no symbolic link and does not name a secret file.

        A symbolic link could point to any of the user's files.
        """
        try:
            return file_path.resolve(strict=True) == file_path and not is_secret_path(file_path.name)
        except (OSError, RuntimeError):
            return False
