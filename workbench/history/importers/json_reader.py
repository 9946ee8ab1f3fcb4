"""Read untrusted JSON and JSON Lines files, tolerating invalid lines and bytes."""

import json
import re
from dataclasses import dataclass, field
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.validation import MAX_JSON_DEPTH, MAX_TIMESTAMP_SECONDS, is_json_too_deep

T = TypeVar("T")

MAX_FILE_BYTES = 500_000_000
MAX_JSON_LINES = 2_000_000
MAX_JSON_VALUES = 20_000_000

# The "surrogateescape" error handler decodes invalid bytes to these code points.
_UNDECODED_BYTE_PATTERN = re.compile("[\udc80-\udcff]")
_SURROGATE_ESCAPE_PATTERN = re.compile(r"\\u[dD][89a-fA-F]")
# NaN and Infinity cannot be stored in a log, so they are decoded as None.
_decoder = json.JSONDecoder(parse_constant=lambda name: None)


@dataclass
class ImportWarnings:
    """Collects warnings about content that an import skipped or altered."""

    unreadable_count: int = 0
    other_messages: list[str] = field(default_factory=list)
    first_error_message: str = ""  # the validation error of the first invalid entry

    def convert_entry(self, value: Any, target_type: type[T]) -> T | None:
        """Convert `value` to `target_type`. If it is invalid, count it as unreadable and return None."""
        try:
            return msgspec.convert(value, target_type, strict=False)
        except msgspec.ValidationError as error:
            self.unreadable_count += 1
            self.first_error_message = self.first_error_message or f"{error}."
            return None

    @property
    def messages(self) -> list[str]:
        """The distinct warning messages, starting with the number of unreadable entries, if any."""
        messages = list(dict.fromkeys(self.other_messages))
        if count := self.unreadable_count:
            count_label = format_count(count, "unreadable line or entry", "unreadable lines or entries")
            messages.insert(0, f"Skipped {count_label}.")
        return messages


def read_json_values(path: Path, import_warnings: ImportWarnings) -> list[Any]:
    """Return the single value of the JSON file at `path`, or one value per valid line if it is JSON Lines.

    Raises `WorkbenchError` if the file is unreadable, empty, over a size limit or in neither format.
    """
    text = read_text(path, import_warnings)
    if text.count("\n") > MAX_JSON_LINES or sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise WorkbenchError(
            f"{path.name} exceeds the import limit of {MAX_JSON_LINES:,} lines or {MAX_JSON_VALUES:,} values."
        )
    if not text or text.isspace():
        raise WorkbenchError(f"{path.name} is empty.")
    try:
        return [_parse_json(text)]
    except ValueError as error:
        parse_error = error
    values = []
    for line in filter(str.strip, text.split("\n")):
        try:
            values.append(_parse_json(line))
        except ValueError:
            import_warnings.unreadable_count += 1
    is_truncated_document = text.lstrip().partition("\n")[0].rstrip().endswith(("[", "{"))
    if is_truncated_document or not any(isinstance(value, dict) for value in values):
        raise WorkbenchError(f"{path.name} is neither JSON nor JSON Lines: {parse_error}.")
    return values


def read_text(path: Path, import_warnings: ImportWarnings) -> str:
    """Return the text of `path`, detecting UTF-8, UTF-16 or UTF-32. Invalid UTF-8 bytes become U+FFFD.

    Raises `WorkbenchError` if the file cannot be read or decoded, or exceeds `MAX_FILE_BYTES`.
    """
    try:
        if not path.is_file():
            raise WorkbenchError(f"{path} is not a file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise WorkbenchError(f"{path.name} exceeds the import limit of {MAX_FILE_BYTES // 10**6} MB.")
        with path.open("rb") as file:
            text = TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape").read()
    except UnicodeError as error:
        raise WorkbenchError(f"{path.name} is damaged or is not a text file: {error}.") from error
    except OSError as error:
        raise WorkbenchError(f"{path} could not be read: {error.strerror}.") from error
    text, invalid_byte_count = _UNDECODED_BYTE_PATTERN.subn("\ufffd", text)
    if invalid_byte_count:
        import_warnings.other_messages.append(
            f"{path.name} contains bytes that are not valid UTF-8, shown as \ufffd."
        )
    return text


def get_valid_timestamp(seconds: float | None) -> float | None:
    """Return `seconds` if it is a Unix time that a log can store, or else None."""
    return seconds if seconds is not None and 0 <= seconds < MAX_TIMESTAMP_SECONDS else None


def _parse_json(text: str) -> Any:
    try:
        value = _decoder.decode(text)
        exceeds_max_depth = is_json_too_deep(value)
    except RecursionError:
        exceeds_max_depth = True
    if exceeds_max_depth:
        raise ValueError(f"values are nested more than {MAX_JSON_DEPTH} levels deep")
    # Real transcripts contain unpaired surrogates, which cannot be encoded as UTF-8.
    if _SURROGATE_ESCAPE_PATTERN.search(text):
        return _decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace").decode())
    return value
