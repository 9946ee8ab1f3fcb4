"""Tracks which of the proposed files and hunks the user accepts."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from workbench.diff.hunks import FileDiff, select_hunks
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import is_directory_change, is_directory_version
from workbench.runs.types import Change
from workbench.security.protected_paths import is_protected_path


@dataclass(eq=False, slots=True)
class FileEntry:
    """One file in the diff and its selection state. The two changes of a move form a single entry."""

    change: Change
    move_source: Change | None = None  # for a move, the deletion of the source path
    # `change` with the user's edits. For a move to a new path, `before` is the source file's version.
    displayed_change: Change = field(init=False)
    diff: FileDiff | None = None  # the diff of `displayed_change`; None until a view computes it
    is_accepted: bool = True
    dropped_hunk_indexes: frozenset[int] = frozenset()
    # Entries that must be accepted or dropped together with this one.
    linked_entries: Sequence["FileEntry"] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        change, source = self.change, self.move_source
        if source and not change.before:
            change = replace(change, before=source.before)
        self.displayed_change = change

    @property
    def changes(self) -> list[Change]:
        """The proposed changes that this entry represents, without the user's edits."""
        return [self.move_source, self.change] if self.move_source else [self.change]

    @property
    def is_edited(self) -> bool:
        return self.displayed_change.after != self.change.after

    @property
    def hunk_count(self) -> int:
        """The number of hunks, or 0 until `diff` is computed."""
        return len(self.diff.hunks) if self.diff else 0

    @property
    def status_label(self) -> str:
        """A label such as "new" or "moved", or an empty string for an ordinary modification."""
        if self.is_edited:
            return "edited by you"
        if self.move_source:
            return "moved over another file" if self.change.before else "moved"
        suffix = " folder" if is_directory_change(self.change) else ""
        if self.change.after is None:
            return "deleted" + suffix
        return "" if self.change.before else "new" + suffix

    @property
    def warning_label(self) -> str:
        """The label that marks this file as the subject of a proposal's warning, or an empty string."""
        if any(change.secret for change in self.changes):
            return "secret"
        return "protected" if any(is_protected_path(change.path) for change in self.changes) else ""

    def is_hunk_accepted(self, hunk_index: int) -> bool:
        """Return whether both this entry and its hunk at `hunk_index` are accepted."""
        return self.is_accepted and hunk_index not in self.dropped_hunk_indexes

    def get_hunk_start_line(self, hunk_index: int) -> int:
        """Return the zero-based start line of the hunk at `hunk_index` in the accepted content.

        Returns 0 if there is no such hunk.
        """
        hunks = self.diff.hunks if self.diff else []
        if hunk_index >= len(hunks):
            return 0
        line_shift = sum(
            hunks[index].new_count - hunks[index].old_count
            for index in self.dropped_hunk_indexes
            if index < hunk_index
        )
        return max(hunks[hunk_index].new_start - line_shift - 1, 0)

    def set_accepted(self, is_accepted: bool) -> None:
        """Accept this entry and `linked_entries` if `is_accepted`, or else drop them.

        This entry's per-hunk selection is reset.
        """
        self.dropped_hunk_indexes = frozenset()
        if is_accepted != self.is_accepted:
            self.is_accepted = is_accepted
            for linked_entry in self.linked_entries:
                if linked_entry.is_accepted != is_accepted:
                    linked_entry.set_accepted(is_accepted)

    def toggle_hunk(self, hunk_index: int) -> None:
        """Accept or drop the hunk at `hunk_index`. Dropping the last accepted hunk drops the entry."""
        all_indexes = frozenset(range(self.hunk_count))
        dropped_indexes = (self.dropped_hunk_indexes if self.is_accepted else all_indexes) ^ {hunk_index}
        self.set_accepted(dropped_indexes != all_indexes)
        self.dropped_hunk_indexes = dropped_indexes if self.is_accepted else frozenset()

    def apply_edit(self, edited_change: Change) -> None:
        """Replace the proposed content with `edited_change.after`, reset `diff` and accept the entry."""
        self.displayed_change, self.diff = replace(self.displayed_change, after=edited_change.after), None
        self.set_accepted(True)

    def build_accepted_change(self, blobs: BlobStore) -> Change:
        """Return `displayed_change` without the dropped hunks. May block on reading `blobs`."""
        if not self.dropped_hunk_indexes:
            return self.displayed_change
        accepted_indexes = set(range(self.hunk_count)) - self.dropped_hunk_indexes
        partial_change = select_hunks(self.displayed_change, accepted_indexes, blobs)
        assert partial_change is not None  # dropping the last hunk drops the entry instead
        return partial_change


class ChangeSelection:
    """Groups `changes` into selectable entries.

    A directory that is created or deleted along with its contents has no entry. Its creation is accepted if
    any descendant is accepted, and its deletion only if all descendants are.
    """

    def __init__(self, changes: Sequence[Change] = ()) -> None:
        self.changes = changes
        source_paths = {change.moved_from for change in changes}
        move_deletions = {
            change.path: change for change in changes if change.path in source_paths and change.after is None
        }
        deletions_by_target = {
            change.path: move_deletions.pop(change.moved_from)
            for change in changes
            if change.moved_from in move_deletions
        }
        paired_paths = {deletion.path for deletion in deletions_by_target.values()}
        directory_changes = {
            change.path: change
            for change in changes
            if is_directory_version(change.before) != is_directory_version(change.after)
        }
        self._descendant_paths: defaultdict[str, list[str]] = defaultdict(list)

        @cache
        def get_changed_ancestors(directory: str) -> list[str]:
            return [path for path in _iter_path_and_parents(directory) if path in directory_changes]

        for change in changes if directory_changes else ():
            for ancestor_path in get_changed_ancestors(_get_parent_path(change.path)):
                self._descendant_paths[ancestor_path].append(change.path)
        self._implicit_directory_changes = {
            path: directory_changes[path]
            for path in self._descendant_paths
            if is_directory_change(directory_changes[path])
        }
        self.entries = [
            FileEntry(change, deletions_by_target.get(change.path))
            for change in changes
            if change.path not in paired_paths and change.path not in self._implicit_directory_changes
        ]
        self._link_replaced_directories()

    @property
    def is_fully_accepted(self) -> bool:
        """Whether every entry is accepted as proposed, with no dropped hunks or edits."""
        return all(
            entry.is_accepted and not entry.dropped_hunk_indexes and not entry.is_edited
            for entry in self.entries
        )

    def build_accepted_changes(self, blobs: BlobStore) -> list[Change]:
        """Return the accepted changes in the proposed order. May block on reading `blobs`."""
        accepted_by_path: dict[str, Change] = {}
        for entry in self.entries:
            if entry.is_accepted:
                accepted_by_path |= {change.path: change for change in entry.changes}
                accepted_version = entry.build_accepted_change(blobs).after
                accepted_by_path[entry.change.path] = replace(entry.change, after=accepted_version)
        for path in sorted(self._implicit_directory_changes, key=len, reverse=True):
            directory_change = self._implicit_directory_changes[path]
            quantifier = any if directory_change.after else all
            if quantifier(
                descendant_path in accepted_by_path for descendant_path in self._descendant_paths[path]
            ):
                accepted_by_path[path] = directory_change
        ordered_changes = (
            accepted_by_path[change.path] for change in self.changes if change.path in accepted_by_path
        )
        return [change for change in ordered_changes if change.before != change.after]

    def _link_replaced_directories(self) -> None:
        """Link each entry that changes between file and directory to the entries of its descendants.

        Linked entries are accepted or dropped together.
        """
        if not (replaced_paths := self._descendant_paths.keys() - self._implicit_directory_changes.keys()):
            return
        entries_by_path = {change.path: entry for entry in self.entries for change in entry.changes}
        for path in replaced_paths:
            parent_entry = entries_by_path[path]
            descendant_entries = [
                entries_by_path[descendant_path]
                for descendant_path in self._descendant_paths[path]
                if descendant_path in entries_by_path
            ]
            parent_entry.linked_entries = [*parent_entry.linked_entries, *descendant_entries]
            for descendant_entry in descendant_entries:
                descendant_entry.linked_entries = [*descendant_entry.linked_entries, parent_entry]


def _get_parent_path(path: str) -> str:
    return path[: max(path.rfind("/"), path.rfind(os.sep), 0)]


def _iter_path_and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = _get_parent_path(path)
