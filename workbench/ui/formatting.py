"""Labels and text formatting that several panes share."""

import time

UNTITLED_RUN_LABEL = "New run"
EMPTY_TIMELINE_MESSAGE = "Replies and tool calls appear here as they happen."
EMPTY_CHANGES_MESSAGE = "The files that a run changes appear here."


def isolate_bidi_text(text: str) -> str:
    """Return `text` in Unicode isolate marks, so that its direction does not affect the surrounding text."""
    return text if text.isascii() else f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"


def format_timestamp(timestamp: float) -> str:
    """Return a Unix `timestamp` as a local date and time, or a placeholder if it is out of range."""
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp))
    except (OverflowError, OSError):  # An imported run can contain any number.
        return "at an unknown time"
