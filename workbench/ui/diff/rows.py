"""Row types of the diff view, and the construction of one file's rows, usually on a worker thread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage

from workbench.common.errors import WorkbenchError
from workbench.diff.hunks import DiffLine, FileDiff, Hunk, compute_file_diff, get_proposed_text
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Change, Version
from workbench.ui.code.cells import MAX_FRAGMENT_CHARS
from workbench.ui.code.highlight import ColorSpan, LazyHighlighter
from workbench.ui.diff.selection import FileEntry
from workbench.ui.images import SUPPORTED_IMAGE_FORMATS, decode_image

_MAX_HIGHLIGHTED_FILE_BYTES = 2_000_000
_MAX_IMAGE_SIZE_PX = QSize(1200, 800)


class FileRow(Struct, frozen=True):
    """The heading of a file."""

    entry: FileEntry


class IgnoredRow(Struct, frozen=True):
    """The heading that groups all new files that git ignores."""

    entries: tuple[FileEntry, ...]


class HunkRow(Struct, frozen=True):
    """The heading of the hunk at `index` in a file's diff."""

    entry: FileEntry
    index: int


class NoteRow(Struct, frozen=True):
    """A line of explanatory text below a file's heading."""

    entry: FileEntry
    text: str


class LoadRow(Struct, frozen=True):
    """A link that requests the diff of a large file."""

    entry: FileEntry


class ImageRow(Struct, frozen=True):
    """Previews of an image before and after the change."""

    entry: FileEntry
    images: list[tuple[str, QImage]]  # (caption, image) pairs


class DiffSide(Struct, frozen=True, gc=False):
    """One column of a `LineRow`: a diff line, or the fragment of a long line that begins at `start`."""

    line: DiffLine
    paired_line: DiffLine | None  # the removed or added counterpart, used for the word diff
    start: int = 0

    @property
    def text(self) -> str:
        return self.line.text[self.start : self.start + MAX_FRAGMENT_CHARS]

    @property
    def is_line_end(self) -> bool:
        return self.start + MAX_FRAGMENT_CHARS >= len(self.line.text)


class LineRow(Struct, frozen=True, gc=False):
    """One row of diff text. A side is None where its column is blank."""

    entry: FileEntry
    hunk_index: int
    sides: tuple[DiffSide | None, ...]  # one in the unified layout, two side by side


HeadingRow = FileRow | IgnoredRow | HunkRow | LoadRow  # the targets of keyboard navigation
DiffRow = HeadingRow | NoteRow | ImageRow | LineRow


@dataclass
class FileBody:
    """The diff, rows and highlighters below one file's heading."""

    entry: FileEntry
    change: Change
    side_by_side: bool
    diff: FileDiff | None
    rows: list[DiffRow] = field(default_factory=list)
    highlighters: tuple[LazyHighlighter, ...] = ()  # for the versions before and after the change

    def get_spans(self, line: DiffLine) -> list[ColorSpan]:
        """Return the colour spans of `line` without blocking, or an empty list if they are not ready."""
        before_highlighter, after_highlighter = self.highlighters
        if line.new_number:
            return after_highlighter.get_spans(line.new_number - 1) or []
        return before_highlighter.get_spans((line.old_number or 1) - 1) or []

    def compute_diff(self, blobs: BlobStore) -> FileDiff:
        """Return `diff`, first computing it from `blobs` if it is None.

        Blocks the calling thread. An `OSError` is reported as a note in the diff.
        """
        try:
            self.diff = self.diff or compute_file_diff(self.change, blobs)
        except OSError as error:
            note = f"Could not read {self.change.path}: {error}"
            self.diff = FileDiff(notes=[note], no_diff_reason="missing")
        return self.diff

    def build_rows(self, blobs: BlobStore) -> None:
        """Compute the diff from `blobs` and populate `rows` and `highlighters`. Blocks the calling thread."""
        file_diff, change = self.compute_diff(blobs), self.change
        self.rows = [NoteRow(self.entry, note) for note in file_diff.notes]
        if file_diff.no_diff_reason == "binary" and (images := list(_iter_captioned_images(change, blobs))):
            self.rows.append(ImageRow(self.entry, images))
        if file_diff.hunks:
            self.highlighters = tuple(
                _create_highlighter(change, version, blobs) for version in (change.before, change.after)
            )
        is_split = self.side_by_side and bool(change.before and change.after)
        for hunk_index, hunk in enumerate(file_diff.hunks):
            if change.before and change.after:
                self.rows.append(HunkRow(self.entry, hunk_index))
            self.rows += _iter_hunk_rows(self.entry, hunk_index, hunk, is_split)


def _create_highlighter(change: Change, version: Version | None, blobs: BlobStore) -> LazyHighlighter:
    """Return a highlighter for all of `version`, because a hunk can start inside a string or comment.

    The highlighter is empty if `version` is not a file or exceeds `_MAX_HIGHLIGHTED_FILE_BYTES`.
    """
    if version is None or version.kind != "file" or version.size > _MAX_HIGHLIGHTED_FILE_BYTES:
        return LazyHighlighter([], "")
    try:
        text = get_proposed_text(replace(change, after=version), blobs)
    except WorkbenchError:
        # The blob contains a masked secret that this process cannot restore.
        text = ""
    return LazyHighlighter(text.split("\n"), PurePath(change.path).name)


def is_image_path(path: str) -> bool:
    """Return whether `path` has the extension of a supported image format."""
    return _get_extension(path) in SUPPORTED_IMAGE_FORMATS


def _get_extension(path: str) -> str:
    return PurePath(path).suffix[1:].lower()


def _iter_captioned_images(change: Change, blobs: BlobStore) -> Iterator[tuple[str, QImage]]:
    for version_label, version in (("Before", change.before), ("After", change.after)):
        if not (version and version.kind == "file" and is_image_path(change.path)):
            continue
        data = blobs.get_masked_bytes(version.digest)
        if decoded_image := decode_image(data, _get_extension(change.path), _MAX_IMAGE_SIZE_PX):
            image, size = decoded_image
            yield f"{version_label} · {size.width()} × {size.height()}", image


def _iter_hunk_rows(entry: FileEntry, hunk_index: int, hunk: Hunk, is_split: bool) -> Iterator[DiffRow]:
    for sides in _iter_line_sides(hunk.lines, is_split):
        yield LineRow(entry, hunk_index, sides)
        max_length = max(len(side.line.text) for side in sides if side)
        for start in range(MAX_FRAGMENT_CHARS, max_length, MAX_FRAGMENT_CHARS):
            continuation_sides = (
                replace(side, start=start) if side and start < len(side.line.text) else None for side in sides
            )
            yield LineRow(entry, hunk_index, tuple(continuation_sides))
        for side in sides:
            if side and side.line.annotation:
                yield NoteRow(entry, f"↳ {side.line.annotation} ({side.line.kind} line)")


def _iter_line_sides(lines: Sequence[DiffLine], is_split: bool) -> Iterator[tuple[DiffSide | None, ...]]:
    """Yield the sides of each row for `lines`: two per row if `is_split`, otherwise one.

    The removed and added lines of each block are paired in order.
    """
    for is_context, group in groupby(lines, lambda line: line.kind == "context"):
        block = list(group)
        if is_context:
            yield from ((DiffSide(line, None),) * (2 if is_split else 1) for line in block)
            continue
        removed_lines = [line for line in block if line.kind == "removed"]
        pairs = list(zip_longest(removed_lines, block[len(removed_lines) :]))
        left_sides = [DiffSide(old_line, new_line) if old_line else None for old_line, new_line in pairs]
        right_sides = [DiffSide(new_line, old_line) if new_line else None for old_line, new_line in pairs]
        if is_split:
            yield from zip(left_sides, right_sides, strict=True)
        else:
            yield from ((side,) for side in left_sides + right_sides if side)
