"""The redacted copy of a run that every export format is generated from, and helpers for the formats."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from workbench.common.formatting import format_count, format_single_line, format_token_count
from workbench.history.labels import format_cost
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.events import MAIN, Configured, Event, Noted
from workbench.runs.log import decode_line
from workbench.runs.redaction import REDACTED_MESSAGE, Redactor
from workbench.runs.rows import Call, Row, Step
from workbench.runs.run import Run
from workbench.runs.run_copy import encode_events_after, read_log_lines
from workbench.runs.state import reduce_events
from workbench.runs.types import Change
from workbench.security.masking import mask_bytes

DiffFormatter = Callable[[Change, BlobStore], str]


class ExportData:
    """A snapshot of `run` with the contents of secret files removed and secrets masked.

    `lines` are the redacted log lines, and `events` and `state` are derived from them. `notice` describes the
    redactions, and is empty if there are none.
    """

    def __init__(self, run: Run, diff_formatter: DiffFormatter) -> None:
        self.run_id = run.id
        self._blobs = run.blobs
        self._diff_formatter = diff_formatter
        log_entries = read_log_lines(run)
        self._redactor = Redactor([event for event, _ in log_entries])
        self.lines = [mask_bytes(self._redactor.redact_line(event, line)) for event, line in log_entries]
        self.notice = self._redactor.notice
        events = (
            event if line == original_line else decode_line(line)
            for (event, original_line), line in zip(log_entries, self.lines, strict=True)
        )
        self.events = list(filter(None, events))
        if self.notice:
            # Thinking blocks are bound to the history, which redaction has changed. A new `Configured` event
            # excludes them from later requests.
            last_event = self.events[-1]
            added_events: list[Event] = [self.get_configuration(MAIN), Noted(self.notice)]
            added_lines = encode_events_after(last_event, added_events, last_event.time)
            self.lines += added_lines
            self.events += filter(None, map(decode_line, added_lines))
        self.state = reduce_events(self.events)
        self.title = self.state.title or "Untitled run"
        self.rows_by_agent: defaultdict[str, list[Row]] = defaultdict(list)
        self._calls_by_step_seq: defaultdict[int, list[Call]] = defaultdict(list)
        for row in self.state.rows:
            self.rows_by_agent[row.agent if row.agent in self.state.call_row_indexes else MAIN].append(row)
            if isinstance(row, Call):
                self._calls_by_step_seq[self.state.rows[row.step_index].seq].append(row)

    def get_step_calls(self, step: Step) -> list[Call]:
        """Return the calls that `step` made, in order."""
        return self._calls_by_step_seq[step.seq]

    def get_configuration(self, agent_id: str) -> Configured:
        """Return the latest `Configured` event of `agent_id`, or an empty one if there is none."""
        configurations = (event for event in reversed(self.events) if isinstance(event, Configured))
        return next((event for event in configurations if event.agent == agent_id), Configured("", []))

    def read_blob(self, digest: str) -> bytes | None:
        """Return the blob `digest` with secrets masked, or None if it is missing."""
        try:
            return mask_bytes(self._blobs.get_masked_bytes(digest))
        except BlobNotFoundError:
            return None

    def format_diff(self, change: Change) -> str:
        """Return `change` as a unified diff, or a placeholder if its path is a secret file."""
        if change.path in self._redactor.paths:
            return f"# {REDACTED_MESSAGE}\n"
        return self._diff_formatter(change, self._blobs)

    @property
    def header_fields(self) -> list[str]:
        """The start time, model, step count, token count and cost, formatted for a page header."""
        totals = self.state.metrics.run_totals
        start_time = next((row.time for row in self.state.rows if row.time is not None), None)
        fields = [
            "" if start_time is None else f"{datetime.fromtimestamp(start_time, UTC):%Y-%m-%d %H:%M} UTC",
            format_single_line(self.state.metrics.model),
            format_count(totals.step_count, "step"),
            f"{format_token_count(totals.usage.total)} tokens" if totals.usage.total else "",
            format_cost(totals),
        ]
        return list(filter(None, fields))


def get_thinking_text(step: Step) -> str:
    """Return the thinking blocks of `step`, separated by blank lines."""
    return "\n\n".join(filter(None, (block.get("thinking") for block in step.blocks)))


def format_sources(step: Step) -> list[str]:
    """Return one line for each distinct server-side web search and cited URL in `step`."""
    lines = []
    for block in step.blocks:
        match block:
            case {"type": "server_tool_use", "input": {"query": str(query)}}:
                lines.append(f"Searched the web: {query}")
            case {"citations": list(citations)}:
                cited_urls = (citation.get("url") for citation in citations if isinstance(citation, dict))
                lines += [f"Source: {url}" for url in cited_urls if url]
    return list(dict.fromkeys(lines))


def get_call_changes(call: Call) -> list[Change]:
    """Return the changes that `call` applied or, if there are none, those that it proposed."""
    if call.finished and call.finished.changes:
        return call.finished.changes
    return call.proposal.changes if call.proposal else []


def format_verdict(call: Call) -> str:
    """Return a sentence on the verdict of `call`, or "" if it has none or was approved by default."""
    if not (verdict := call.verdict) or (verdict.by == "default" and verdict.decision == "approved"):
        return ""
    decider = "the user" if verdict.by == "user" else f"the {verdict.by}"
    suffix = f": {verdict.feedback}" if verdict.feedback else "."
    return f"{verdict.decision.capitalize()} by {decider}{suffix}"
