"""Import a transcript or an exported run as a new run, which has no workspace and grants no permissions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.history.importers.api_messages import convert_api_messages
from workbench.history.importers.claude_code import convert_claude_transcript
from workbench.history.importers.json_reader import ImportWarnings, read_json_values
from workbench.history.importers.native import sanitize_records, store_blobs
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import Noted
from workbench.runs.rows import Message, Step
from workbench.runs.run import Run
from workbench.runs.run_copy import (
    collect_digests,
    create_run_storage,
    encode_events_after,
    iter_closing_events,
)
from workbench.runs.state import reduce_events
from workbench.runs.types import Origin


@dataclass(frozen=True)
class ImportResult:
    """An imported run, with warnings about content that was skipped or altered."""

    run: Run
    warnings: list[str]  # also appended to the run as notes


def import_file(path: Path) -> ImportResult:
    """Import the file at `path` and save it as a new run. Blocking.

    The format is detected from the content: a Workbench export or log, a Messages API message list, or a
    Claude Code transcript. Raises `WorkbenchError` if the file is unreadable, has an unknown format or
    contains no message.
    """
    import_warnings = ImportWarnings()
    values = read_json_values(path, import_warnings)
    with create_run_storage() as (run_id, blobs):
        records = _extract_event_records(path, values, blobs, import_warnings)
        log_entries = sanitize_records(records, Origin("import", path.name), import_warnings)
        events = [event for event, _ in log_entries]
        state = reduce_events(events)
        if not any(isinstance(row, Message | Step) for row in state.rows):
            error_message = f"{path.name} contains no readable message. {import_warnings.first_error_message}"
            raise WorkbenchError(error_message.strip())
        if not _is_native_export(values) and (
            missing_count := sum(digest not in blobs for digest in collect_digests(events))
        ):
            import_warnings.other_messages.append(
                f"The log does not include stored contents ({format_count(missing_count, 'file')}). "
                "Import a JSON export to include them."
            )
        closing_events = [
            *iter_closing_events(state, "The transcript ends here."),
            *map(Noted, import_warnings.messages),
        ]
        lines = [
            *(line for _, line in log_entries),
            *encode_events_after(events[-1], closing_events, time=None),
        ]
        return ImportResult(Run.from_lines(run_id, lines), import_warnings.messages)


def _is_native_export(values: list[Any]) -> bool:
    match values:
        case [{"workbench_run": _, "events": list()}]:
            return True
    return False


def _extract_event_records(
    path: Path, json_values: list[Any], blobs: BlobStore, import_warnings: ImportWarnings
) -> list[Any]:
    """Detect the format of `values` and convert them to event records (JSON objects)."""
    if _is_native_export(json_values):
        store_blobs(json_values[0].get("blobs"), blobs, import_warnings)
        return list(json_values[0]["events"])
    match json_values:
        case [{"messages": list()} as body]:
            return list(msgspec.to_builtins(convert_api_messages(body, blobs, import_warnings)))
        case [list(entries)]:
            json_values = entries
    json_objects = [value for value in json_values if isinstance(value, dict)]
    if any("seq" in value and "type" in value for value in json_objects):
        return json_values
    if any("message" in value and value.get("type") in ("user", "assistant") for value in json_objects):
        return list(msgspec.to_builtins(convert_claude_transcript(path, json_values, blobs, import_warnings)))
    if any("role" in value for value in json_objects):
        return list(
            msgspec.to_builtins(convert_api_messages({"messages": json_values}, blobs, import_warnings))
        )
    raise WorkbenchError(
        f"{path.name} is not a Workbench export or log, a list of messages or a Claude Code transcript."
    )
