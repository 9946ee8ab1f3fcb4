"""Display text for costs, calls and notes, shared by the window, the terminal and exports."""

import re
from typing import assert_never

from workbench.common.formatting import format_count, format_dollars, format_single_line
from workbench.runs.events import Compacted, LeftOut, Noted, TurnEnded, Undone
from workbench.runs.rows import Call, Message, Note, Step
from workbench.runs.state import UsageTotals
from workbench.tools.registry import MCP_TOOL_PREFIX, get_tool_metadata

_MCP_PREFIX_PATTERN = re.compile(f"^{MCP_TOOL_PREFIX}(.+?)__")
_CALL_STATE_LABELS = {
    "waiting": "waiting for you",
    "ok": "done",
    "error": "failed",
    "unknown": "outcome unknown",
}
_ENDING_MESSAGES = {
    "done": "Done.",
    "stopped": "Stopped.",
    "limit": "Paused at a limit.",
    "failed": "Failed.",
    "interrupted": "Interrupted.",
}


def format_cost(totals: UsageTotals) -> str:
    """Return `totals.cost` in dollars, or a lower bound or "cost unknown" if a step's price is unknown."""
    if totals.has_unknown_cost:
        return f"at least {format_dollars(totals.cost)}" if totals.cost else "cost unknown"
    return format_dollars(totals.cost)


def format_call_verb(call: Call) -> str:
    """Return the verb for `call` (in the past tense only if the action occurred), or else its tool name."""
    display_name = _MCP_PREFIX_PATTERN.sub(r"\1: ", call.name)
    metadata = get_tool_metadata(call.name)
    present_tense, past_tense = metadata.verbs or (display_name, display_name)
    ran_and_failed = metadata.permission_kind == "run" and call.state == "error" and call.has_started
    return format_single_line(past_tense if call.state == "ok" or ran_and_failed else present_tense)


def get_call_subject(call: Call) -> str:
    """Return the argument that identifies `call`, such as its path or command, untruncated and unescaped."""
    return get_tool_metadata(call.name).get_subject(call.arguments)


def format_call_status(call: Call) -> str:
    """Return a short status for `call`, such as "7 matches" or "waiting for you"."""
    if call.finished and call.finished.summary:
        return format_single_line(call.finished.summary)
    return _CALL_STATE_LABELS.get(call.state, call.state)


def format_note(note: Note) -> str:
    """Return the text to display for `note`."""
    match event := note.event:
        case Noted():
            return event.text
        case Compacted():
            return "The earlier conversation was summarised to free up context."
        case LeftOut():
            return f"Later requests omit {_describe_item(note.item)}."
        case Undone():
            paths = [
                change.path
                for change in event.changes
                if (version := change.after or change.before) and version.kind != "folder"
            ]
            files_label = paths[0] if len(paths) == 1 else format_count(len(paths), "file")
            return f"You {'redid' if event.redo else 'undid'} changes to {files_label}."
        case TurnEnded() if note.item:
            return f"{event.message} The likely cause is {_describe_item(note.item)}."
        case TurnEnded():
            return event.message or _ENDING_MESSAGES[event.ending]
        case _:
            assert_never(event)


def _describe_item(item: Message | Step | Call | None) -> str:
    match item:
        case Message():
            return f"the message “{format_single_line(item.sent.text, 40)}”"
        case Step():
            return f"the reply in step {item.number}"
        case Call():
            call_label = format_single_line(f"{item.name} {get_call_subject(item)[:200]}", 60)
            return f"the result of “{call_label}”"
    return "an earlier item"
