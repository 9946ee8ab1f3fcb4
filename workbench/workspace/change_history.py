"""Queries about the file reads, changes and undos recorded in a run's events."""

from collections.abc import Iterable, Iterator

from workbench.runs.events import CallFinished, Event, Undone
from workbench.runs.net_changes import compute_net_changes
from workbench.runs.types import Change, Version

ChangeEvent = CallFinished | Undone


def iter_change_events(events: Iterable[Event]) -> Iterator[ChangeEvent]:
    """Yield those of `events` that applied file changes."""
    return (event for event in events if isinstance(event, ChangeEvent) and event.changes)


def collect_net_changes(events: Iterable[Event]) -> list[Change]:
    """Return the net change to each path over all `events`, including undos and redos."""
    return compute_net_changes(change for event in iter_change_events(events) for change in event.changes)


def has_file_access(events: Iterable[Event]) -> bool:
    """Return whether any call in `events` read or changed a file."""
    return any(isinstance(event, CallFinished) and (event.seen or event.changes) for event in events)


def compute_file_versions(events: Iterable[Event], seq: int) -> dict[str, Version | None]:
    """Return the version, just after the event `seq`, of each path that the run ever read or changed.

    A path first accessed after `seq` is assumed to have had the version found at that access.
    """
    versions: dict[str, Version | None] = {}
    for event in events:
        if not isinstance(event, ChangeEvent):
            continue
        read_versions = event.seen if isinstance(event, CallFinished) else {}
        if event.seq <= seq:
            versions |= read_versions | {change.path: change.after for change in event.changes}
        else:
            previous_versions = ((change.path, change.before) for change in event.changes)
            for path, version in (*previous_versions, *read_versions.items()):
                versions.setdefault(path, version)
    return versions


def find_last_undo(events: Iterable[Event]) -> Undone | None:
    """Return the latest undo in `events` that has not been redone, or None if there is none."""
    undos: list[Undone] = []
    for event in events:
        if isinstance(event, Undone) and not event.redo:
            undos.append(event)
        elif isinstance(event, Undone) and undos:
            undos.pop()
    return undos[-1] if undos else None


def find_undone_paths(events: Iterable[Event], call_id: str) -> set[str]:
    """Return the paths whose changes by `call_id` were undone and not redone."""
    paths: set[str] = set()
    for event in events:
        if isinstance(event, Undone) and call_id in event.calls:
            event_paths = {change.path for change in event.changes}
            paths = paths - event_paths if event.redo else paths | event_paths
    return paths
