"""Load AGENTS.md, CLAUDE.md and the files that they import with `@path`."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Iterator

from workbench.agent.instructions.reader import InstructionReader
from workbench.workspace.paths import is_outside_workspace

MAX_INSTRUCTION_CHARS = 40_000
MAX_INSTRUCTION_FILES = 50
MAX_IMPORT_DEPTH = 4
_INSTRUCTION_FILE_LOCATIONS = (
    (".", "AGENTS.md"),
    (".", "CLAUDE.md"),
    (".claude", "CLAUDE.md"),
    (".", "CLAUDE.local.md"),
)
_MARKDOWN_CODE_PATTERN = re.compile(r"^ *(```|~~~).*?(^ *\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT_PATTERN = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0]){1,255})")
_IMPORT_LIMIT_MESSAGE = f"Imports are limited to {MAX_IMPORT_DEPTH} levels and {MAX_INSTRUCTION_FILES} files."
_INSTRUCTIONS_PROMPT = (
    "The workspace has these standing instructions. Follow them unless the user says otherwise. "
    "An AGENTS.md in a subfolder wins for the files there."
)


def build_instructions_section(reader: InstructionReader) -> str:
    """Return the system prompt section with the instruction files that `reader` loads, or "" if none."""
    sections, remaining_chars = [], MAX_INSTRUCTION_CHARS
    for path, text in _iter_instruction_files(reader):
        sections.append(f'<instructions file="{path}">\n{text[:remaining_chars]}\n</instructions>')
        if (remaining_chars := remaining_chars - len(text)) < 0:
            reader.notices.append(
                f"The instructions exceed {MAX_INSTRUCTION_CHARS:,} characters and were truncated in {path}."
            )
            break
    return "\n\n".join([_INSTRUCTIONS_PROMPT, *sections]) if sections else ""


def _iter_instruction_files(reader: InstructionReader) -> Iterator[tuple[str, str]]:
    """Yield (path, text) for each instruction file that `reader` loads, following imports breadth first.

    A file is skipped if it is empty or its text was already yielded.
    """
    queue = deque(
        (path, 0)
        for directory, file_name in _INSTRUCTION_FILE_LOCATIONS
        for path in reader.find_paths(directory, file_name)
    )
    visited_paths, visited_texts = {path for path, _ in queue}, {""}
    while queue:
        path, depth = queue.popleft()
        if (text := reader.read_file(path)) is None or text in visited_texts:
            continue
        visited_texts.add(text)
        yield path, text
        for imported_path in _iter_imports(path, text, reader):
            if imported_path in visited_paths:
                continue
            visited_paths.add(imported_path)
            if depth == MAX_IMPORT_DEPTH or len(visited_paths) > MAX_INSTRUCTION_FILES:
                reader.record_skipped_file(imported_path, _IMPORT_LIMIT_MESSAGE)
                break
            queue.append((imported_path, depth + 1))


def _iter_imports(path: str, text: str, reader: InstructionReader) -> Iterator[str]:
    """Yield the paths imported by `text`, the content of the file at `path`.

    An `@name` inside the workspace is ignored unless it names an existing file.
    """
    for reference in _IMPORT_PATTERN.findall(_MARKDOWN_CODE_PATTERN.sub("", text[:MAX_INSTRUCTION_CHARS])):
        target_path = reference.rstrip(".,;:!?)").replace("\\ ", " ")
        if target_path.startswith("~/"):
            yield target_path
            continue
        target_path = posixpath.normpath(
            posixpath.join(posixpath.dirname(path), target_path.replace("\\", "/"))
        )
        # Unlike Path.is_file, os.path.isfile never raises.
        if is_outside_workspace(target_path) or os.path.isfile(reader.workspace.root / target_path):  # noqa: PTH113
            yield target_path
