"""Presents the rows of all files as one sequence, computing each file's diff on demand."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import accumulate

from workbench.diff.hunks import MAX_DIFF_BYTES
from workbench.runs.blob_store import BlobStore
from workbench.ui.diff.rows import (
    DiffRow,
    FileBody,
    FileRow,
    HeadingRow,
    HunkRow,
    IgnoredRow,
    LoadRow,
    NoteRow,
    is_image_path,
)
from workbench.ui.diff.selection import FileEntry
from workbench.ui.jobs import BackgroundWorker

MAX_AUTO_DIFF_BYTES = 4_000_000  # a larger file is diffed only on request
# Changes within both limits are diffed synchronously, so that a small diff does not flicker.
_MAX_SYNC_DIFF_BYTES = 16_000
_MAX_SYNC_DIFF_FILES = 8

diff_worker = BackgroundWorker("diff")


def get_entry_size(entry: FileEntry) -> int:
    """Return the size in bytes of the larger of the two versions of `entry`."""
    change = entry.displayed_change
    return max(version.size if version else 0 for version in (change.before, change.after))


class DiffRowModel:
    """The rows of `entries`. With `names_only`, it has one heading per file and no bodies.

    A section is a file's heading with its body, or the heading of the ignored files. Call `rebuild_rows`
    after any modification.
    """

    def __init__(
        self,
        entries: Sequence[FileEntry],
        blobs: BlobStore,
        *,
        names_only: bool = False,
        side_by_side: bool = False,
    ) -> None:
        self.names_only = names_only
        self.side_by_side = side_by_side
        self._blobs = blobs
        self._listed_entries = [entry for entry in entries if not entry.change.ignored]
        self._ignored_row = IgnoredRow(tuple(entry for entry in entries if entry.change.ignored))
        self._is_ignored_expanded = False
        self._collapsed_entries = set(self._ignored_row.entries)
        self._requested_entries: set[FileEntry] = set()
        self._bodies: dict[FileEntry, FileBody] = {}
        self._job: Future[list[FileBody]] | None = None
        self._sections: list[FileEntry | IgnoredRow] = []
        self._section_starts = [0]
        self.rebuild_rows()

    def __len__(self) -> int:
        return self._section_starts[-1]

    def __getitem__(self, index: int) -> DiffRow:
        section, offset = self.locate_row(index)
        if isinstance(section, IgnoredRow):
            return section
        return self._get_body_rows(section)[int(offset) - 1] if offset else FileRow(section)

    def locate_row(self, row_position: float) -> tuple[FileEntry | IgnoredRow, float]:
        """Return the section at the fractional row index `row_position`, and the offset from its heading.

        Unlike `row_position`, the result stays valid when other files are loaded or collapsed.
        """
        section_index = bisect_right(self._section_starts, row_position) - 1
        return self._sections[section_index], row_position - self._section_starts[section_index]

    def get_row_position(self, section: FileEntry | IgnoredRow, offset: float = 0) -> float:
        """Return the row index at `offset` in `section`. The inverse of `locate_row`.

        An offset beyond the section maps to its heading, and a hidden ignored file maps to the `IgnoredRow`.
        """
        if section not in self._sections:
            section, offset = self._ignored_row, 0
        section_index = self._sections.index(section)
        start, end = self._section_starts[section_index : section_index + 2]
        return start + offset if start + offset < end else start

    def iter_headings(self, row_index: int, direction: int) -> Iterator[tuple[int, HeadingRow]]:
        """Yield `(row_index, heading)` from `row_index`, forwards (`direction` 1) or backwards (-1)."""
        while 0 <= row_index < len(self):
            row = self[row_index]
            if isinstance(row, FileRow | IgnoredRow | HunkRow | LoadRow):
                yield row_index, row
            row_index += direction

    def get_body(self, entry: FileEntry) -> FileBody:
        """Return the body of `entry`. Raises `KeyError` if it is not loaded."""
        return self._bodies[entry]

    def is_heading_expanded(self, row: FileRow | IgnoredRow) -> bool:
        """Return whether the heading `row` is expanded."""
        if isinstance(row, IgnoredRow):
            return self._is_ignored_expanded
        return row.entry not in self._collapsed_entries

    def set_heading_expanded(self, row: FileRow | IgnoredRow, is_expanded: bool) -> None:
        """Expand the heading `row` if `is_expanded`, or else collapse it."""
        if isinstance(row, IgnoredRow):
            self._is_ignored_expanded = is_expanded
        elif is_expanded:
            self._collapsed_entries.discard(row.entry)
        else:
            self._collapsed_entries.add(row.entry)

    def request_diff(self, entry: FileEntry) -> None:
        """Allow `entry` to be diffed even though it exceeds `MAX_AUTO_DIFF_BYTES`."""
        self._requested_entries.add(entry)

    def rebuild_rows(self) -> None:
        """Recompute the sections and row indices. A small set of changes is diffed synchronously."""
        self._sections = [*self._listed_entries]
        if self._ignored_row.entries:
            self._sections.append(self._ignored_row)
            if self._is_ignored_expanded:
                self._sections += self._ignored_row.entries
        self._bodies = {
            entry: body for entry, body in self._bodies.items() if body.change is entry.displayed_change
        }
        if (
            len(self._listed_entries) <= _MAX_SYNC_DIFF_FILES
            and sum(map(get_entry_size, self._listed_entries)) <= _MAX_SYNC_DIFF_BYTES
        ):
            text_entries = (entry for entry in self._listed_entries if not is_image_path(entry.change.path))
            self._store_bodies(self._populate_bodies(self._create_missing_bodies(text_entries)))
        self._section_starts = [0, *accumulate(self._count_section_rows())]

    def start_loading_bodies(self, entries: Iterable[FileEntry]) -> None:
        """Load the missing bodies of `entries` on `diff_worker`, unless it is busy or a load is pending.

        On `diff_worker.job_finished`, call `collect_loaded_bodies` if `is_load_finished` is true.
        """
        if self._job is None and (bodies := self._create_missing_bodies(entries)):
            self._job = diff_worker.submit_if_idle(lambda: self._populate_bodies(bodies))

    @property
    def is_load_finished(self) -> bool:
        return self._job is not None and self._job.done()

    def collect_loaded_bodies(self) -> None:
        """Store the result of the pending load, if any. Blocks unless `is_load_finished` is true."""
        if self._job:
            self._store_bodies(self._job.result())
            self._job = None

    def _create_missing_bodies(self, entries: Iterable[FileEntry]) -> list[FileBody]:
        return [
            FileBody(entry, entry.displayed_change, self.side_by_side, entry.diff)
            for entry in entries
            if not self._is_awaiting_diff_request(entry)
            and (entry not in self._bodies or self._bodies[entry].side_by_side != self.side_by_side)
        ]

    def _populate_bodies(self, bodies: list[FileBody]) -> list[FileBody]:
        populate_body = FileBody.compute_diff if self.names_only else FileBody.build_rows
        for body in bodies:
            populate_body(body, self._blobs)
        return bodies

    def _store_bodies(self, bodies: list[FileBody]) -> None:
        for body in bodies:
            # Discard the body if its entry was edited during the load.
            if body.change is body.entry.displayed_change:
                self._bodies[body.entry] = body
                body.entry.diff = body.diff

    def _is_awaiting_diff_request(self, entry: FileEntry) -> bool:
        requires_request = MAX_AUTO_DIFF_BYTES < get_entry_size(entry) <= MAX_DIFF_BYTES
        return requires_request and entry not in self._requested_entries

    def _count_section_rows(self) -> list[int]:
        """Return each section's row count, including its heading. An unloaded body is one placeholder row."""
        if self.names_only:
            return [1] * len(self._sections)
        row_counts = {entry: 1 + len(body.rows) for entry, body in self._bodies.items()}
        row_counts |= dict.fromkeys(self._collapsed_entries, 1)
        return [
            row_counts.get(section, 2) if isinstance(section, FileEntry) else 1 for section in self._sections
        ]

    def _get_body_rows(self, entry: FileEntry) -> Sequence[DiffRow]:
        if body := self._bodies.get(entry):
            return body.rows
        return [LoadRow(entry) if self._is_awaiting_diff_request(entry) else NoteRow(entry, "Comparing…")]
