"""Storage of a workspace's notes as a Markdown list in the data directory, one note per line.

Functions that take a `workspace` block on file I/O.
"""

import os
import re
from pathlib import Path

from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import write_file_atomically
from workbench.documents.text import DecodedText, normalize_text
from workbench.runs.blob_store import compute_digest
from workbench.security.masking import mask_text

MAX_NOTE_CHARS = 2000
_BULLET_PATTERN = re.compile(r"^[-*+](\s+|$)")


def get_notes_path(workspace: Path) -> Path:
    """Return the path of the notes file for `workspace`, creating its directory if necessary."""
    root = workspace.resolve()
    slug = re.sub(r"[^\w-]+", "-", root.name)[:40].strip("-") or "root"
    return ensure_data_directory("notes") / f"{slug}-{compute_digest(os.fsencode(root))[:12]}.md"


def list_notes(workspace: Path) -> list[str]:
    """Return the notes of `workspace`, oldest first."""
    try:
        return parse_notes(get_notes_path(workspace).read_bytes())
    except FileNotFoundError:
        return []


def add_note(workspace: Path, note: str) -> None:
    """Normalize and append `note`, unless it is already saved."""
    _save_notes(workspace, [*list_notes(workspace), normalize_note(note)])


def edit_note(workspace: Path, old_note: str, new_note: str) -> None:
    """Replace `old_note` with `new_note`, raising WorkbenchError if `old_note` no longer exists."""
    if old_note not in (notes := list_notes(workspace)):
        raise WorkbenchError("The note has been changed or deleted since it was loaded.")
    _save_notes(workspace, [normalize_note(new_note) if note == old_note else note for note in notes])


def delete_note(workspace: Path, old_note: str) -> None:
    """Delete `old_note` if it exists."""
    _save_notes(
        workspace, [existing_note for existing_note in list_notes(workspace) if existing_note != old_note]
    )


def normalize_note(note: str) -> str:
    """Return `note` as one line with secrets masked and no leading bullet.

    Raises WorkbenchError if the result is empty or exceeds MAX_NOTE_CHARS.
    """
    if not (line := _BULLET_PATTERN.sub("", " ".join(mask_text(note).split()))):
        raise WorkbenchError("The note is empty.")
    if len(line) > MAX_NOTE_CHARS:
        raise WorkbenchError(f"The note exceeds {MAX_NOTE_CHARS:,} characters. Save one fact per note.")
    return line


def parse_notes(data: bytes) -> list[str]:
    """Return the non-empty lines of `data` without bullets, raising WorkbenchError if it is binary."""
    if (text := DecodedText.from_bytes(data)) is None:
        raise WorkbenchError("The notes file is not text. Save it as UTF-8.")
    lines = (_BULLET_PATTERN.sub("", line.strip()) for line in normalize_text(text.content).split("\n"))
    return [line for line in lines if line]


def encode_notes(notes: list[str]) -> bytes:
    """Return `notes` as a UTF-8 Markdown list, without duplicates."""
    return "".join(f"- {note}\n" for note in dict.fromkeys(notes)).encode(errors="replace")


def _save_notes(workspace: Path, notes: list[str]) -> None:
    write_file_atomically(get_notes_path(workspace), encode_notes(notes))
