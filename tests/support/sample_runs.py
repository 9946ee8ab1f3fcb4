"""Sample runs and Claude Code transcripts for the search, import, export and comparison tests."""

import json

from tests.support.run_builder import RunBuilder, build_tool_use
from workbench.diff.hunks import format_unified_diff
from workbench.history.exporters import export_run
from workbench.history.labels import format_note
from workbench.runs.blob_store import BlobStore
from workbench.runs.events import CallFinished, CallProposed, CallStarted, MessageSent
from workbench.runs.rows import Call, Message, Note, Step
from workbench.runs.run import generate_run_id
from workbench.runs.types import Change, Proposal, Verdict, Version

ORIGINAL_SOURCE = (
    b"from .money import CENT\n\n\ndef total(lines):\n    return sum(round(x.price, 2) for x in lines)\n"
)
EDITED_SOURCE = (
    b"from .money import CENT\n\n\ndef total(lines):\n    return sum(x.price for x in lines).quantize(CENT)\n"
)


def create_chat_run(prompt, answer="Done."):
    """Save and return a run with one message and one text response."""
    builder = RunBuilder()
    builder.add_user_message(prompt)
    builder.add_response(answer)
    builder.end_turn()
    return builder.save_run()


def store_version(data, blobs):
    """Store `data` in `blobs`, and return it as a file `Version` with mode 0o644."""
    return Version(blobs.put_bytes(data), len(data), 0o644)


def create_invoice_run(after=EDITED_SOURCE, command="pytest -q", answer="The total is now rounded **once**."):
    """Save and return a run with a file read, a subagent, an approved edit and a command.

    `after` is the content of invoice.py after the edit, and `answer` is the final response.
    """
    blobs, builder = BlobStore(run_id := generate_run_id()), RunBuilder()
    change = Change("invoice.py", store_version(ORIGINAL_SOURCE, blobs), store_version(after, blobs))
    builder.add_user_message("Invoice totals are sometimes a cent off. Fix it.")
    thinking = {"type": "thinking", "thinking": "Rounding, most likely.", "signature": "signed"}
    read_calls = (
        build_tool_use("read", "read_file", path="invoice.py"),
        build_tool_use("helper", "delegate", task="Find callers"),
    )
    builder.add_response(thinking, "I will look.", *read_calls, stop_reason="tool_use")
    builder.finish_call(
        "read", ORIGINAL_SOURCE.decode(), duration=0.01, summary="5 lines", seen={"invoice.py": change.before}
    )
    builder.add_event(CallStarted("helper"))
    builder.add_event(MessageSent("Find callers", agent="helper"))
    builder.add_response(
        build_tool_use("search", "search_files", pattern="total"), agent="helper", duration=1
    )
    builder.finish_call("search", "api.py:3:total(lines)", duration=0.01, agent="helper", summary="1 match")
    builder.add_response("Only api.py calls it.", agent="helper", duration=1)
    builder.add_event(CallFinished("helper", "ok", "Only api.py calls it."))
    builder.add_response(build_tool_use("edit", "write_file", path="invoice.py", content=after.decode()))
    builder.add_approval("edit", Proposal("change", changes=[change]), verdict=Verdict("approved", "user"))
    builder.finish_call("edit", "Changed invoice.py.", duration=0.01, changes=[change])
    builder.add_response(build_tool_use("test", "run_command", command=command))
    builder.add_event(CallProposed("test", Proposal("sandboxed", command=command)))
    builder.finish_call("test", "5 passed", duration=1.9)
    builder.add_response(answer, stop_reason="end_turn")
    builder.end_turn()
    return builder.save_run(run_id)


def export_sample_run(run, format):
    """Return `run` exported in `format`."""
    return export_run(run, format, format_unified_diff)


def format_run_rows(run):
    """Return one line of text per row of `run`. Subagent rows are indented."""
    lines = []
    for row in run.rows:
        match row:
            case Message():
                line = f"user: {row.sent.text}"
            case Step():
                line = f"model: {row.text}"
            case Call():
                line = f"{row.name} {row.state}: {row.finished.text if row.finished else ''}"
            case Note():
                line = f"note: {format_note(row)}"
        lines.append("  " * bool(row.agent) + line.strip())
    return lines


def build_tool_result(call_id, content, **fields):
    """Return a `tool_result` content block."""
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


class TranscriptBuilder:
    """Builds a Claude Code JSONL transcript. `name` prefixes each UUID; every line has `common_fields`."""

    def __init__(self, name="line", **common_fields):
        self.lines, self._name, self._common_fields = [], name, common_fields

    def add_line(self, type, **fields):
        """Append a line and return its UUID. Its parent is the previous line unless `fields` override it."""
        line_index = len(self.lines)
        uuid = f"{self._name}-{line_index}"
        parent_uuid = self.lines[-1].get("uuid") if self.lines else None
        timestamp = f"2026-03-01T09:{line_index // 60:02}:{line_index % 60:02}.000Z"
        line = {"type": type, "uuid": uuid, "parentUuid": parent_uuid, "timestamp": timestamp}
        self.lines.append(line | self._common_fields | fields)
        return uuid

    def add_user_message(self, content, **fields):
        """Append a user line and return its UUID."""
        return self.add_line("user", message={"role": "user", "content": content}, **fields)

    def add_assistant_message(self, *blocks, id=None, usage=None, **fields):
        """Append an assistant line and return its UUID. A string in `blocks` becomes a text block."""
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        message = {"id": id or f"msg_{len(self.lines)}", "model": "claude-sonnet-4-6", "usage": usage}
        return self.add_line(
            "assistant", message=message | {"role": "assistant", "content": content}, **fields
        )

    def write_file(self, path):
        """Write the transcript to `path`, creating parent directories, and return `path`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return path
