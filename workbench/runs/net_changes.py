"""Combining a sequence of changes into one change per path."""

from collections.abc import Iterable

from msgspec.structs import replace

from workbench.runs.types import Change


def compute_net_changes(changes: Iterable[Change]) -> list[Change]:
    """Combine `changes` into one per path, in order of first occurrence, omitting unchanged paths.

    A chain of moves becomes one move. `moved_from` is retained only if the source path ends up deleted.
    """
    changes_by_path: dict[str, Change] = {}
    for change in changes:
        if (source_change := changes_by_path.get(change.moved_from)) and source_change.before is None:
            change = replace(change, moved_from=source_change.moved_from)
        if previous_change := changes_by_path.get(change.path):
            change = Change(
                change.path,
                previous_change.before,
                change.after,
                change.moved_from or previous_change.moved_from,
                ignored=previous_change.ignored,
                secret=previous_change.secret or change.secret,
            )
        changes_by_path[change.path] = change
    net_changes = [change for change in changes_by_path.values() if change.before != change.after]
    deleted_paths = {change.path for change in net_changes if change.after is None}
    return [
        replace(change, moved_from="")
        if change.moved_from and (change.after is None or change.moved_from not in deleted_paths)
        else change
        for change in net_changes
    ]
