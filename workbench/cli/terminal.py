"""Write text to standard output and standard error, with keys masked and control characters escaped."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Literal, TextIO

from workbench.common.formatting import escape_control_characters
from workbench.security.masking import mask_text

Style = Literal["", "bold", "dim", "red", "green", "yellow", "cyan", "red_inverse", "green_inverse"]
StyledSegment = tuple[str, Style]

_ANSI_CODES: dict[Style, str] = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "cyan": "36",
    "red_inverse": "7;31",
    "green_inverse": "7;32",
}
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f]+")
_CLEAR_LINE_SEQUENCE = "\r\x1b[K"
_DISABLE_WRAP_SEQUENCE = "\x1b[?7l"
_ENABLE_WRAP_SEQUENCE = "\x1b[?7h"


class TerminalStream:
    """An unbuffered UTF-8 output stream that uses colour where the terminal supports it.

    After a write fails, as when `head` closes the pipe, `write_error` is set and later output is discarded.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._is_status_visible = False
        self.write_error: OSError | None = None
        self.is_terminal = stream is not None and stream.isatty()
        # On Windows, only Windows Terminal interprets escape sequences by default.
        is_ansi_capable = (
            "WT_SESSION" in os.environ if sys.platform == "win32" else os.environ.get("TERM") != "dumb"
        )
        self._supports_escapes = self.is_terminal and is_ansi_capable
        self._supports_color = self._supports_escapes and not os.environ.get("NO_COLOR")

    def redirect_other_writers(self) -> None:
        """Send what other code and child processes write to this stream to standard error instead."""
        if self._stream:
            file_descriptor = self._stream.fileno()
            self._stream = os.fdopen(os.dup(file_descriptor), "w", encoding="utf-8", closefd=False)
            os.dup2(sys.stderr.fileno() if sys.stderr else os.open(os.devnull, os.O_WRONLY), file_descriptor)

    def write_line(self, text: str = "", style: Style = "") -> None:
        """Write `text` and a newline in `style`."""
        self.write_segments([(text + "\n", style)])

    def write_segments(self, segments: Iterable[StyledSegment]) -> None:
        """Write each (text, style) pair in `segments`, replacing any status line."""
        styled_texts = (self._apply_style(self._sanitize_text(text), style) for text, style in segments)
        self._write_text("".join(styled_texts))

    def write_status(self, text: str) -> None:
        """Show `text` as one unwrapped line that the next output replaces.

        Does nothing unless the stream is a terminal that supports ANSI escape sequences.
        """
        if self._supports_escapes:
            line = self._apply_style(self._sanitize_text(" ".join(text.split())), "dim")
            self._write_text(f"{_DISABLE_WRAP_SEQUENCE}{line}{_ENABLE_WRAP_SEQUENCE}")
            self._is_status_visible = True

    def write_bytes(self, data: bytes) -> None:
        """Write `data` without masking or escaping, for machine-readable output."""
        if not data or self._stream is None or self.write_error:
            return
        try:
            # Bypass the stream's buffer, which would retry a failed write at exit and print an error.
            with open(self._stream.fileno(), "wb", closefd=False) as file:
                file.write(data)
        except OSError as error:
            self.write_error = error

    def _write_text(self, text: str) -> None:
        prefix = _CLEAR_LINE_SEQUENCE if self._is_status_visible else ""
        self._is_status_visible = False
        self.write_bytes((prefix + text).encode(errors="replace"))

    def _sanitize_text(self, text: str) -> str:
        """Return `text` with keys masked and control characters escaped.

        Bidirectional formatting characters are escaped only in a terminal, to preserve RTL text in files.
        """
        text = mask_text(text).replace("\r\n", "\n")
        if self.is_terminal:
            return escape_control_characters(text)
        return _CONTROL_CHARACTER_PATTERN.sub(lambda match: escape_control_characters(match[0]), text)

    def _apply_style(self, text: str, style: Style) -> str:
        return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if style and self._supports_color else text


stdout = TerminalStream(sys.stdout)
stderr = TerminalStream(sys.stderr)
