"""Detecting calls that accessed secret files, and redacting those files' contents from exported logs."""

import re
from collections.abc import Sequence

import msgspec

from workbench.runs.events import CallEvent, CallFinished, CallProposed, Event, StepFinished
from workbench.runs.rows import Call
from workbench.runs.run_copy import collect_digests, get_event_attachments, get_event_changes
from workbench.runs.types import INVALID_JSON_KEY, Json
from workbench.security.secret_files import is_secret_path

REDACTED_MESSAGE = "[left out: contents of a secret file]"
# Matches the path arguments of the built-in tools and those in imported transcripts, such as `file_path`,
# `notebook_path`, `filePaths`, `target_file` and `filename`.
_PATH_ARGUMENT_PATTERN = re.compile(
    r"(.*(path|file|file_?name)s?|source|destination|database|glob)", re.IGNORECASE
)
# Arguments whose text may contain paths: a shell command, or the raw JSON of truncated arguments.
_COMMAND_ARGUMENT_NAMES = ("command", "cmd", INVALID_JSON_KEY)
_SHELL_TOKEN_PATTERN = re.compile(r"""[^\s'"`;&|<>()=]+""")


def extract_path_arguments(arguments: Json) -> list[str]:
    """Return the string values, including list items, of those `arguments` whose names denote paths."""
    values = (value for name, value in arguments.items() if _PATH_ARGUMENT_PATTERN.fullmatch(name))
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]


def find_secret_paths_in_text(text: str) -> list[str]:
    """Return the shell tokens in `text` that are paths of secret files."""
    return list(filter(is_secret_path, _SHELL_TOKEN_PATTERN.findall(text)))


def find_secret_paths(arguments: Json) -> list[str]:
    """Return the distinct secret file paths in the path values and command text of a call's `arguments`."""
    texts = (text for name in _COMMAND_ARGUMENT_NAMES if isinstance(text := arguments.get(name), str))
    paths = [
        *filter(is_secret_path, extract_path_arguments(arguments)),
        *find_secret_paths_in_text(" ".join(texts)),
    ]
    return list(dict.fromkeys(paths))


def has_secret_access(call: Call) -> bool:
    """Return whether the events or arguments of `call` involve a secret file."""
    # The arguments are checked too, because a call that fails early has no proposal.
    return any(map(_has_secret_flag, call.events)) or bool(find_secret_paths(call.arguments))


def _has_secret_flag(event: Event) -> bool:
    has_secret_caution = isinstance(event, CallProposed) and "secret" in event.proposal.cautions
    has_secret_change = any(change.secret for change in get_event_changes(event))
    has_secret_attachment = any(attachment.secret for attachment in get_event_attachments(event))
    return has_secret_caution or has_secret_change or has_secret_attachment


class Redactor:
    """Redacts a run's log lines for export. `paths` and `digests` identify the secret files and blobs."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.paths: set[str] = set()
        self.digests: set[str] = set()
        self._secret_call_ids: set[str] = set()
        self._arguments_by_call: dict[str, Json] = {}
        for event in events:
            self._track_files(event)
            if isinstance(event, StepFinished):
                self._track_response(event)
            elif isinstance(event, CallEvent):
                self._track_call(event)
        # Digests are replaced too, because a short secret can be recovered from its hash by brute force.
        self._placeholder_digests = {
            digest: f"{number:064x}" for number, digest in enumerate(sorted(self.digests))
        }

    @property
    def notice(self) -> str:
        """A sentence that reports the redaction to the user, or "" if nothing is redacted."""
        if not (self.paths or self._secret_call_ids):
            return ""
        path_list_suffix = f": {', '.join(sorted(self.paths))}" if self.paths else ""
        return f"This export leaves out the contents of files that usually hold secrets{path_list_suffix}."

    def redact_line(self, event: Event, line: bytes) -> bytes:
        """Return `line`, the encoded `event`, with placeholders for secret content and its digests.

        A re-encoded line has no trailing newline.
        """
        if not (self._secret_call_ids or self.digests):
            return line
        record: Json = msgspec.json.decode(line)
        if isinstance(event, StepFinished):
            for block in record["blocks"]:
                if "input" in block and block.get("id", "") in self._secret_call_ids:
                    block["input"] = _redact_arguments(block["input"])
        elif isinstance(event, CallEvent) and event.call in self._secret_call_ids:
            _redact_call_record(record)
        line = msgspec.json.encode(record)
        for digest in collect_digests([event]) & self.digests:
            line = line.replace(digest.encode(), self._placeholder_digests[digest].encode())
        return line

    def _track_files(self, event: Event) -> None:
        for attachment in get_event_attachments(event):
            if attachment.secret:
                self.paths.add(attachment.name)
                self.digests.add(attachment.digest)
        for change in get_event_changes(event):
            known_secret_paths = self.paths & {change.path, change.moved_from}
            if change.secret or known_secret_paths or is_secret_path(change.path):
                self.paths.add(change.path)
                versions = (change.before, change.after)
                self.digests |= {version.digest for version in versions if version and version.size}

    def _track_response(self, event: StepFinished) -> None:
        for block in event.blocks:
            if isinstance(arguments := block.get("input"), dict):
                self._arguments_by_call[call_id := block.get("id", "")] = arguments
                if paths := find_secret_paths(arguments):
                    self._secret_call_ids.add(call_id)
                    self.paths.update(paths)

    def _track_call(self, event: CallEvent) -> None:
        """Mark `event.call` as secret if `event` has a secret flag or references a secret path, call or blob.

        This covers a secret file after it is moved, and the remainder of a truncated secret result.
        """
        if _has_secret_flag(event):
            self._secret_call_ids.add(event.call)
        if not (self._secret_call_ids or self.paths):
            return
        arguments = self._arguments_by_call.get(event.call, {})
        references = {event.call, *(value for value in arguments.values() if isinstance(value, str))}
        seen_versions = event.seen if isinstance(event, CallFinished) else {}
        changed_paths = {change.path for change in get_event_changes(event)}
        paths = {*extract_path_arguments(arguments), *seen_versions, *changed_paths}
        if not (paths & self.paths or references & self._secret_call_ids or references & self.digests):
            return
        self._secret_call_ids.add(event.call)
        if isinstance(event, CallFinished):
            # A command may also change files that are not secret, and those need no redaction.
            read_versions = {
                path: version for path, version in seen_versions.items() if path not in changed_paths
            }
            self.paths.update(read_versions)
            self.digests |= {version.digest for version in read_versions.values() if version and version.size}
            self.digests |= {event.full_text, *(attachment.digest for attachment in event.attachments)} - {""}


def _redact_arguments(arguments: object) -> Json:
    """Return `arguments` with every value except paths and integers replaced by REDACTED_MESSAGE."""
    argument_values = arguments if isinstance(arguments, dict) else {}
    return {
        name: value if isinstance(value, int) or _is_path_argument(name, value) else REDACTED_MESSAGE
        for name, value in argument_values.items()
    }


def _is_path_argument(name: str, value: object) -> bool:
    paths = extract_path_arguments({name: value})
    return paths in (value, [value]) and not any("\n" in path for path in paths)


def _redact_call_record(record: Json) -> None:
    if "text" in record:
        record["text"] = REDACTED_MESSAGE
        record.pop("table", None)
    for payload in (record.get("proposal"), record.get("verdict")):
        for field_name in ("command", "output"):
            if payload and payload.get(field_name):
                payload[field_name] = REDACTED_MESSAGE
        if payload and payload.get("fields"):
            payload["fields"] = dict.fromkeys(payload["fields"], REDACTED_MESSAGE)
    # The verdict's reason and the question may quote the command.
    if record.get("verdict", {}).get("reason"):
        record["verdict"]["reason"] = REDACTED_MESSAGE
    if record.get("question"):
        record["question"] = REDACTED_MESSAGE
