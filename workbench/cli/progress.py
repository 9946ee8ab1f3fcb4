"""Report a live run in the terminal: progress on standard error, and optionally events on standard output."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from workbench.cli.terminal import StyledSegment, stderr, stdout
from workbench.cli.transcript import format_row
from workbench.common.formatting import format_single_line
from workbench.history.labels import format_call_verb, get_call_subject
from workbench.runs.events import MAIN
from workbench.runs.log import encode_line
from workbench.runs.rows import Call, Message, Row, Step
from workbench.runs.run import Run

STATUS_INTERVAL_SECONDS = 0.1  # the minimum time between status line updates while streaming
_MAX_STATUS_TAIL_CHARS = 70  # how much of the end of the streaming text the status line shows
# Characters that JSON leaves unescaped, but that a terminal or `str.splitlines` interprets.
_UNSAFE_JSON_CHARACTER_PATTERN = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class ProgressReporter:
    """Prints finished rows to standard error and, in a terminal, a status line for unfinished ones."""

    def __init__(self) -> None:
        self._buffered_segments: list[StyledSegment] | None = None
        self._next_status_time = 0.0

    def subscribe_to_run(self, run: Run) -> None:
        """Report all later changes to the rows of `run`."""
        run.add_listener(lambda changed_indexes: self._handle_rows_changed(run, changed_indexes))

    @contextmanager
    def pause_output(self) -> Iterator[None]:
        """Buffer progress output until the block exits, so that it does not interrupt a prompt."""
        self._buffered_segments = []
        try:
            yield
        finally:
            buffered_segments, self._buffered_segments = self._buffered_segments, None
            stderr.write_segments(buffered_segments)

    def _handle_rows_changed(self, run: Run, changed_indexes: Sequence[int]) -> None:
        for row_index in changed_indexes:
            row = run.rows[row_index]
            if not (isinstance(row, Step | Call) and row.finished is None):
                segments = list(format_row(row, run.state)) if _should_print_row(row) else []
                self._write_or_buffer_segments(segments)
            elif stderr.is_terminal and self._buffered_segments is None:
                self._show_status(run, row_index, row)

    def _write_or_buffer_segments(self, segments: list[StyledSegment]) -> None:
        if self._buffered_segments is None:
            stderr.write_segments(segments)
        else:
            self._buffered_segments += segments

    def _show_status(self, run: Run, row_index: int, row: Step | Call) -> None:
        blocks = run.streaming_blocks.get(row_index)
        if blocks and time.monotonic() < self._next_status_time:
            return
        self._next_status_time = time.monotonic() + STATUS_INTERVAL_SECONDS
        activity = f"Step {row.number}" if isinstance(row, Step) else format_call_verb(row)
        subject = format_single_line(get_call_subject(row)) if isinstance(row, Call) else ""
        stderr.write_status(f"{activity}… {blocks[-1].text[-_MAX_STATUS_TAIL_CHARS:] if blocks else subject}")


def _should_print_row(row: Row) -> bool:
    """Return False if `row` is a message, or a main agent step that ended without a failure or tool use.

    The text of such a step is the answer, which is written to standard output instead.
    """
    if isinstance(row, Step) and row.finished and row.agent == MAIN:
        return row.finished.failure is not None or row.finished.stop_reason == "tool_use"
    return not isinstance(row, Message)


def stream_json_events(run: Run, start_index: int, on_failure: Callable[[], None]) -> None:
    """Write the events of `run` from `start_index` onwards to standard output as JSON Lines.

    Events are written whenever the run changes. `on_failure` is called if standard output cannot be written.
    """
    next_index = start_index

    def write_new_events(changed_indexes: Sequence[int]) -> None:
        nonlocal next_index
        jsonl_text = b"".join(map(encode_line, run.events[next_index:])).decode()
        next_index = len(run.events)
        escaped_text = _UNSAFE_JSON_CHARACTER_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", jsonl_text)
        stdout.write_bytes(escaped_text.encode())
        if stdout.write_error:
            on_failure()

    run.add_listener(write_new_events)
