"""Formatting of text, paths, counts, durations and amounts for display."""

import re
from datetime import datetime
from pathlib import Path

# Control characters other than tab and line feed, plus invisible and bidirectional formatting characters.
_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)


def escape_control_characters(text: str) -> str:
    """Replace each character that could disguise `text` or control a terminal with its ⟨U+XXXX⟩ code."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def format_single_line(text: str, max_chars: int = 200) -> str:
    """Collapse whitespace in `text`, truncate it to `max_chars`, then escape control characters."""
    line = " ".join(text[: max_chars * 4].split())
    return escape_control_characters(line if len(line) <= max_chars else line[: max_chars - 1] + "…")


def join_paragraphs(*texts: str) -> str:
    """Join the non-empty `texts` with blank lines."""
    return "\n\n".join(filter(None, texts))


def format_path(path: Path) -> str:
    """Format `path` as one line, abbreviating the home directory to "~"."""
    home = Path.home()
    return format_single_line(str("~" / path.relative_to(home) if path.is_relative_to(home) else path), 400)


def format_count(number: int, noun: str, plural: str = "") -> str:
    """Format `number` with its noun, such as "1,200 files". `plural` defaults to `noun` plus "s"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_duration(seconds: float) -> str:
    """Format `seconds` in units that suit its magnitude, such as "250 ms", "1.5 s" or "2 min 5 s"."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {remaining_seconds} s" if minutes else f"{remaining_seconds} s"
    return f"{minutes // 60} h {minutes % 60} min"


def format_local_time() -> str:
    """Return the current local weekday, date, time and time zone."""
    return datetime.now().astimezone().strftime("%A %Y-%m-%d %H:%M %Z (UTC%z)")


def format_token_count(token_count: int) -> str:
    """Abbreviate `token_count`, such as "950", "1.2K" or "3M"."""
    if token_count < 1000:
        return str(token_count)
    value, unit = (token_count / 1000, "K") if token_count < 999_500 else (token_count / 1_000_000, "M")
    return f"{value:.{1 if value < 10 else 0}f}".removesuffix(".0") + unit


def format_dollars(amount: float) -> str:
    """Format `amount` in US dollars, with four decimal places if it is positive and below one cent."""
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"
