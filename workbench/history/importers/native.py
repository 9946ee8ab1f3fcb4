"""Sanitise imported event records, changing only what could grant access or corrupt the run."""

import base64
import re
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from workbench.common.errors import WorkbenchError
from workbench.history.importers.json_reader import ImportWarnings
from workbench.history.importers.transcript import allocate_call_id
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.events import (
    FORMAT,
    CallEvent,
    CallFinished,
    Event,
    RunCreated,
    StepFinished,
    Undone,
    WorkspaceChosen,
)
from workbench.runs.log import decode_line, encode_line
from workbench.runs.run_copy import get_event_changes
from workbench.runs.types import Json, Origin
from workbench.security.masking import mask_bytes

OUTSIDE_WORKSPACE_LABEL = "(outside the workspace)"


def store_blobs(encoded_blobs: Any, blobs: BlobStore, import_warnings: ImportWarnings) -> None:
    """Store `encoded_blobs`, a mapping of digest to base64 content. Invalid entries count as unreadable."""
    for digest, encoded_content in encoded_blobs.items() if isinstance(encoded_blobs, dict) else ():
        try:
            blobs.put_masked_bytes(digest, mask_bytes(base64.b64decode(encoded_content, validate=True)))
        except (BlobNotFoundError, TypeError, ValueError):
            import_warnings.unreadable_count += 1


def sanitize_records(
    records: list[Any], origin: Origin, import_warnings: ImportWarnings
) -> list[tuple[Event, bytes]]:
    """Return each event of the new run with its log line, starting with a `RunCreated` for `origin`.

    Invalid and out-of-order records are skipped, the workspace is removed, call ids are made unique, and
    changed paths are made relative. `records` are modified in place. Raises `WorkbenchError` if the log
    format is newer than `FORMAT`.
    """
    created_event = RunCreated(FORMAT, None, origin, time=None)
    log_entries: list[tuple[Event, bytes]] = [(created_event, encode_line(created_event))]
    call_id_mapper = _CallIdMapper()
    for record in records:
        event = decode_line(line := encode_line(record))
        if event is None or not _is_event_in_sequence(event, log_entries[-1][0].seq):
            import_warnings.unreadable_count += 1
            import_warnings.first_error_message = (
                import_warnings.first_error_message or _describe_invalid_record(record)
            )
            continue
        if isinstance(event, RunCreated):
            if event.format > FORMAT:
                raise WorkbenchError(
                    f"{origin.source} was saved by a newer Workbench. Update Workbench to open it."
                )
            if len(log_entries) > 1:
                import_warnings.unreadable_count += 1
                continue
            log_entries.clear()
            record |= {"workspace": None, "origin": origin}
        if isinstance(event, WorkspaceChosen) or not call_id_mapper.remap_record(event, record):
            continue
        _sanitize_change_paths(event, record, import_warnings)
        record.setdefault("time", None)
        if (sanitized_line := encode_line(record)) != line:
            event = decode_line(sanitized_line) or event
        log_entries.append((event, sanitized_line))
    return log_entries


def _describe_invalid_record(record: Any) -> str:
    try:
        msgspec.convert(record, Event)
    except msgspec.ValidationError as error:
        return f"{error}."
    return "The events are out of order."


def _is_event_in_sequence(event: Event, previous_seq: int) -> bool:
    return event.seq > previous_seq or (isinstance(event, RunCreated) and not previous_seq)


class _CallIdMapper:
    """Makes call ids unique and allows only one result per call."""

    def __init__(self) -> None:
        self._used_ids: set[str] = set()
        self._id_mapping: dict[str, str] = {}
        self._open_ids: set[str] = set()

    def remap_record(self, event: Event, record: Json) -> bool:
        """Rewrite the call ids in `record`. Return False if `event` refers to a call that is not open."""
        if event.agent in self._id_mapping:
            record["agent"] = self._id_mapping[event.agent]
        if isinstance(event, StepFinished) and event.kept == "all":
            for block in (block for block in record["blocks"] if block["type"] == "tool_use"):
                original_id = block["id"]
                self._id_mapping[original_id] = block["id"] = allocate_call_id(original_id, self._used_ids)
                self._open_ids.add(original_id)
        elif isinstance(event, CallEvent):
            if event.call not in self._open_ids:
                return False
            record["call"] = self._id_mapping[event.call]
            if isinstance(event, CallFinished):
                self._open_ids.remove(event.call)
        return True


def _sanitize_change_paths(event: Event, record: Json, import_warnings: ImportWarnings) -> None:
    """Rewrite the changed paths in `record` that are absolute, start with "~" or contain "..".

    Undo writes to these paths, so they must not escape a workspace that is chosen later.
    """
    if not (isinstance(event, CallFinished | Undone) and get_event_changes(event)):
        return
    for change in record["changes"]:
        for field_name in ("path", "moved_from"):
            path = PureWindowsPath(change.get(field_name, ""))
            if path.anchor or ".." in path.parts or path.parts[:1] == ("~",):
                parts = (part for part in re.split(r"[/\\:]", change[field_name]) if part.strip(". "))
                change[field_name] = "/".join([OUTSIDE_WORKSPACE_LABEL, *parts])
                import_warnings.other_messages.append(
                    f"Files changed outside the workspace are listed under {OUTSIDE_WORKSPACE_LABEL}."
                )
