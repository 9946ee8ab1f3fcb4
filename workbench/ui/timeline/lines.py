"""The labels, colour and bars that represent a step or a call in the timeline."""

from typing import Literal, NamedTuple

from workbench.common.formatting import format_duration, format_single_line, format_token_count
from workbench.history.labels import format_call_status, get_call_subject
from workbench.runs.event_source import EventSource, StreamingBlock
from workbench.runs.rows import Call, CallSpan, Step
from workbench.ui.formatting import format_timestamp
from workbench.ui.timeline.axis import TimelineBar

TimelineColorRole = Literal["model", "call", "waiting", "failed", "aborted"]

_CALL_COLOR_ROLES: dict[str, TimelineColorRole] = {
    "waiting": "waiting",
    "error": "failed",
    "unknown": "failed",
    "rejected": "aborted",
    "cancelled": "aborted",
}
_ACTIVITY_LABELS = {"thinking": "thinking", "text": "writing", "tool_use": "writing a call"}
_OUTPUT_TAIL_CHARS = 400


class TimelineLine(NamedTuple):
    """The display data for one step or call."""

    title: str
    subject: str
    status: str
    duration_label: str  # the duration or, for a call that shows none, its state
    color_role: TimelineColorRole
    bars: tuple[TimelineBar, ...]
    is_active: bool
    output: str = ""  # the last line of a running call's output
    is_step: bool = False

    @property
    def timing_labels(self) -> list[str]:
        """The labels for the total waiting and running times, each only if it has a bar."""
        labels = []
        if wait_duration := _format_total_duration(self.bars, is_waiting=True):
            labels.append(f"waited {wait_duration}")
        if run_duration := _format_total_duration(self.bars, is_waiting=False):
            labels.append(run_duration)
        return labels

    def format_description(self) -> str:
        """Return a multi-line description for tooltips and screen readers."""
        lines = [
            f"{self.title} {self.subject}".strip(),
            " · ".join(filter(None, [self.status, *self.timing_labels])),
        ]
        if self.bars:
            lines.append(f"Started {format_timestamp(self.bars[0].start)}")
        return "\n".join(filter(None, lines))


def build_timeline_line(event_source: EventSource, index: int, now: float) -> TimelineLine:
    """Return the line for the step or call at row `index`. Unfinished bars end at `now`."""
    row, streaming_blocks = event_source.rows[index], event_source.streaming_blocks.get(index, [])
    if isinstance(row, Step):
        return _build_step_line(row, streaming_blocks, now)
    assert isinstance(row, Call)
    return _build_call_line(row, streaming_blocks, now)


def _build_step_line(step: Step, streaming_blocks: list[StreamingBlock], now: float) -> TimelineLine:
    finished_event = step.finished
    has_timestamps = step.time is not None and (finished_event is None or finished_event.time is not None)
    end_time = finished_event.time if finished_event else None
    spans = [CallSpan("running", step.time or 0.0, end_time)] if has_timestamps else []
    bars = _build_bars(spans, now)
    color_role: TimelineColorRole = "model"
    if finished_event is None:
        subject = (
            _ACTIVITY_LABELS.get(streaming_blocks[-1].kind, "working") if streaming_blocks else "requesting"
        )
    elif finished_event.failure is None:
        token_count = finished_event.usage.total
        subject = f"{format_token_count(token_count)} tokens" if token_count else ""
    elif finished_event.failure.kind == "stopped":
        subject, color_role = "stopped", "aborted"
    else:
        subject, color_role = "retried" if step.is_retried else "failed", "failed"
    title = "Summary" if step.started.summary_prompt else f"Step {step.number}"
    failure = finished_event.failure if finished_event else None
    status = format_single_line(failure.message if failure else step.started.model)
    duration_label = _format_total_duration(bars, is_waiting=False)
    is_active = has_timestamps and finished_event is None
    return TimelineLine(title, subject, status, duration_label, color_role, bars, is_active, is_step=True)


def _build_call_line(call: Call, streaming_blocks: list[StreamingBlock], now: float) -> TimelineLine:
    spans, state = call.spans, call.state
    bars = _build_bars(spans, now)
    color_role = _CALL_COLOR_ROLES.get(state, "call")
    measured_duration = (
        _format_total_duration(bars, is_waiting=state == "waiting") if color_role != "aborted" else ""
    )
    duration_label = measured_duration or {"ok": "done", "error": "failed"}.get(state, state)
    is_active = any(span.end is None for span in spans)
    output = _get_last_line(streaming_blocks[-1].text) if streaming_blocks else ""
    title, subject = format_single_line(call.name), format_single_line(get_call_subject(call))
    return TimelineLine(
        title, subject, format_call_status(call), duration_label, color_role, bars, is_active, output
    )


def _build_bars(spans: list[CallSpan], now: float) -> tuple[TimelineBar, ...]:
    return tuple(
        TimelineBar(
            span.start, max(span.start, now if span.end is None else span.end), span.kind == "waiting"
        )
        for span in spans
    )


def _format_total_duration(bars: tuple[TimelineBar, ...], *, is_waiting: bool) -> str:
    durations = [bar.end - bar.start for bar in bars if bar.is_waiting == is_waiting]
    return format_duration(sum(durations)) if durations else ""


def _get_last_line(output: str) -> str:
    lines = output[-_OUTPUT_TAIL_CHARS:].strip().splitlines()
    return format_single_line(lines[-1]) if lines else ""
