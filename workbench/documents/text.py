"""Lossless text decoding and editing: every byte that an edit does not touch is preserved.

Users and the model work on *normalised* text, in which lines end in a line feed and each invalid UTF-8 byte
appears as U+FFFD. `DecodedText.content` is the *exact* form, which has the file's line endings and represents
invalid bytes as surrogates.
"""

import codecs
import re
from dataclasses import dataclass, replace
from functools import cache, partial

from workbench.common.errors import WorkbenchError
from workbench.common.sequence_diff import diff_sequences

REPLACEMENT_CHARACTER = "\ufffd"
# UTF-32 comes first, because its little-endian BOM starts with that of UTF-16.
_ENCODING_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_RAW_BYTE_PATTERN = re.compile("[\ud800-\udfff]")
_NON_ASCII_PATTERN = re.compile("[^\x00-\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class DecodedText:
    """A file's text in exact form, with the information needed to restore its bytes."""

    content: str = ""
    bom: bytes = b""
    uses_cr_newlines: bool = False  # lines end in a lone CR, which `content` represents as LF

    @classmethod
    def from_bytes(cls, data: bytes) -> "DecodedText | None":
        """Decode `data` according to its BOM, or as UTF-8 if it has none. Return None for binary data."""
        bom = next(filter(data.startswith, _ENCODING_BY_BOM))
        if not bom and b"\0" in data:  # decoding a binary file is slow
            return None
        try:
            content = data[len(bom) :].decode(*_get_codec_arguments(bom))
        except UnicodeDecodeError:
            return None
        if "\0" in content:
            return None
        uses_cr_newlines = "\n" not in content and "\r" in content
        return cls(content.replace("\r", "\n") if uses_cr_newlines else content, bom, uses_cr_newlines)

    def to_bytes(self) -> bytes:
        """Encode the text in its original format. Raises WorkbenchError for an unencodable surrogate."""
        content = self.content
        if self.uses_cr_newlines:
            content = content.replace("\r\n", "\n").replace("\n", "\r")
        try:
            return self.bom + content.encode(*_get_codec_arguments(self.bom))
        except UnicodeEncodeError as error:
            raise WorkbenchError(
                "The text contains an unpaired surrogate, which UTF-8 cannot encode."
            ) from error

    @property
    def encoding_label(self) -> str:
        """The encoding's display name, such as "UTF-8 with a BOM"."""
        return _ENCODING_BY_BOM[self.bom].upper() + (" with a BOM" if self.bom else "")

    @property
    def newline(self) -> str:
        """The predominant line ending in `content`."""
        return _detect_newline(self.content, "\n")

    def replace_content(self, new_text: str) -> "DecodedText":
        """Return a copy with all of `content` replaced by normalised `new_text`. See `replace_spans`."""
        return self.replace_spans(
            [(0, len(self.content))], new_text.removeprefix("\ufeff") if self.bom else new_text
        )

    def replace_spans(self, spans: list[tuple[int, int]], new_text: str) -> "DecodedText":
        """Return a copy with each (start, end) span of `content` replaced by normalised `new_text`.

        `spans` must be sorted and must not overlap. Line endings and invalid bytes are preserved. Raises
        WorkbenchError if the edit would lose invalid bytes or add non-ASCII text to a legacy encoding.
        """
        parts: list[str] = []
        position = 0
        restore_format = cache(partial(_restore_original_format, new_text=new_text, newline=self.newline))
        for start, end in spans:
            parts += self.content[position:start], restore_format(self.content[start:end])
            position = end
        content = "".join((*parts, self.content[position:]))
        _reject_mixed_encodings(self.content, content)
        return replace(self, content=content)

    def compile_search_pattern(self, search_text: str) -> re.Pattern[str]:
        """Compile a pattern that matches normalised `search_text` in `content`."""
        pattern = re.escape(normalize_text(search_text)).replace(
            REPLACEMENT_CHARACTER, f"[{REPLACEMENT_CHARACTER}\ud800-\udfff]"
        )
        return re.compile(pattern.replace("\\\n", r"(?:\r\n|(?<!\r)\n)"))


def normalize_text(content: str) -> str:
    """Return `content` with CRLF replaced by LF, and each invalid byte replaced by U+FFFD."""
    if "\r" in content:  # this check is much faster than a `replace` with no matches
        content = content.replace("\r\n", "\n")
    return content if content.isascii() else _RAW_BYTE_PATTERN.sub(REPLACEMENT_CHARACTER, content)


def split_lines(content: str) -> list[str]:
    """Split `content` after each line feed only, unlike `str.splitlines`. Lines retain their endings."""
    *lines, last_line = content.split("\n")
    return [line + "\n" for line in lines] + ([last_line] if last_line else [])


def _get_codec_arguments(bom: bytes) -> tuple[str, str]:
    return _ENCODING_BY_BOM[bom], "surrogateescape" if _ENCODING_BY_BOM[bom] == "utf-8" else "surrogatepass"


def _detect_newline(content: str, default: str) -> str:
    if "\n" not in content:
        return default
    return "\r\n" if content.count("\r\n") * 2 > content.count("\n") else "\n"


def _restore_original_format(old_text: str, new_text: str, newline: str) -> str:
    """Convert normalised `new_text` to exact form, using `old_text`, the exact text that it replaces.

    Unchanged lines are copied from `old_text`. Other lines use the ending of the line that they replace, or
    else the predominant ending in `old_text`, or else `newline`.
    """
    if normalize_text(old_text) == old_text and (newline == "\n" or "\n" in old_text):
        return new_text
    old_lines, new_lines = split_lines(old_text), split_lines(new_text)
    newline = _detect_newline(old_text, newline)
    parts: list[str] = []
    old_line_index = 0
    for block in diff_sequences(split_lines(normalize_text(old_text)), split_lines(normalize_text(new_text))):
        removed_lines = old_lines[block.old_start : block.old_end]
        added_lines = new_lines[block.new_start : block.new_end]
        line_endings = [_detect_newline(line, newline) for line in removed_lines] or [newline]
        terminated_lines = [
            _set_line_ending(line, line_endings[min(index, len(line_endings) - 1)])
            for index, line in enumerate(added_lines)
        ]
        parts += (
            *old_lines[old_line_index : block.old_start],
            _restore_raw_bytes("".join(removed_lines), "".join(terminated_lines)),
        )
        old_line_index = block.old_end
    return "".join((*parts, *old_lines[old_line_index:]))


def _set_line_ending(line: str, newline: str) -> str:
    return line[:-1] + newline if line.endswith("\n") and not line.endswith("\r\n") else line


def _restore_raw_bytes(old_text: str, new_text: str) -> str:
    """Replace each U+FFFD in `new_text` with the invalid byte that aligns with it in `old_text`, if any."""
    if REPLACEMENT_CHARACTER not in new_text or not _RAW_BYTE_PATTERN.search(old_text):
        return new_text
    parts: list[str] = []
    position = 0
    for block in diff_sequences(_RAW_BYTE_PATTERN.sub(REPLACEMENT_CHARACTER, old_text), new_text):
        parts += old_text[position : block.old_start], new_text[block.new_start : block.new_end]
        position = block.old_end
    return "".join((*parts, old_text[position:]))


def _reject_mixed_encodings(old_content: str, new_content: str) -> None:
    if old_content.isascii() or not (raw_byte_count := len(_RAW_BYTE_PATTERN.findall(old_content))):
        return
    if new_content.count(REPLACEMENT_CHARACTER) > old_content.count(REPLACEMENT_CHARACTER):
        raise WorkbenchError(
            f"The edit would lose bytes that are not valid UTF-8 (shown as {REPLACEMENT_CHARACTER}). "
            "Leave them unchanged, or convert the file to UTF-8 first."
        )
    non_ascii_count = len(_NON_ASCII_PATTERN.findall(old_content))
    if (
        raw_byte_count > non_ascii_count
        and len(_NON_ASCII_PATTERN.findall(new_content)) > non_ascii_count
        and _RAW_BYTE_PATTERN.search(new_content)
    ):
        raise WorkbenchError(
            "The file is in a legacy encoding, so non-ASCII text would be garbled. "
            "Add only ASCII, or convert the file to UTF-8 first."
        )
