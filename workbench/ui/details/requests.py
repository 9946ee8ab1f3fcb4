"""Content for the Request and Delta tabs: a step's request, rebuilt from the log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import msgspec
from msgspec import Raw

from workbench.common.formatting import format_count
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import Event, RunCreated, StepStarted
from workbench.runs.rows import Step
from workbench.ui.details.content import PlaceholderContent, TabContent, TextContent, build_json_content

# Ignored in comparisons, because cache breakpoints move between requests without changing the history.
_CACHE_CONTROL_JSON = b',"cache_control":{"type":"ephemeral"}'


def build_request_content(events: Sequence[Event], step: Step, blobs: BlobStore) -> TextContent:
    """Return the request body of `step` as indented JSON. Slow for a long conversation."""
    body = _rebuild_request_body(events, step.seq, blobs)
    first_event = events[0]
    if isinstance(first_event, RunCreated) and first_event.origin and first_event.origin.kind == "import":
        note = "Rebuilt from an imported run, which may lack parts of what was sent."
    else:
        note = f"The exact request: {format_count(len(body), 'byte')}."
    return replace(build_json_content(Raw(body), note), clipboard_text=body.decode())


def build_request_delta_content(events: Sequence[Event], step: Step, blobs: BlobStore) -> TabContent:
    """Return the fields and messages in which the request of `step` differs from its agent's previous one."""
    previous_events = takewhile(lambda event: event.seq < step.seq, events)
    step_start_seqs = [
        event.seq for event in previous_events if isinstance(event, StepStarted) and event.agent == step.agent
    ]
    body = _rebuild_request_body(events, step.seq, blobs)
    if not step_start_seqs:
        return build_json_content(Raw(body), "The first request, so all of it is new.")
    old_fields, old_messages = _parse_request_body(_rebuild_request_body(events, step_start_seqs[-1], blobs))
    fields, messages = _parse_request_body(body)
    message_pairs = zip(old_messages, messages, strict=False)
    unchanged_count = len(list(takewhile(lambda pair: pair[0] == pair[1], message_pairs)))
    changed_fields: dict[str, object] = {
        name: fields.get(name) for name in fields | old_fields if fields.get(name) != old_fields.get(name)
    }
    if not changed_fields and messages == old_messages:
        return PlaceholderContent("Identical to the previous request.")
    new_count = len(messages) - unchanged_count
    note = f"{format_count(new_count, 'new message')} after {unchanged_count:,} unchanged"
    if replaced_count := len(old_messages) - unchanged_count:
        note += f", replacing {replaced_count:,}"
    if changed_fields:
        note += f". Also changed: {', '.join(changed_fields)}"
    return build_json_content(changed_fields | {"messages": messages[unchanged_count:]}, f"{note}.")


def _rebuild_request_body(events: Sequence[Event], seq: int, blobs: BlobStore) -> bytes:
    """Call `rebuild_request_body`, importing it on first use because the window opens without it."""
    from workbench.providers.conversation import rebuild_request_body

    return rebuild_request_body(events, seq, blobs)


def _parse_request_body(body: bytes) -> tuple[dict[str, Raw], list[Raw]]:
    fields = msgspec.json.decode(body.replace(_CACHE_CONTROL_JSON, b""), type=dict[str, Raw])
    return fields, msgspec.json.decode(fields.pop("messages"), type=list[Raw])
