"""Replay timing: the playback time of each event, and the simulated streaming of responses."""

from collections.abc import Collection, Sequence

import msgspec

from workbench.runs.event_source import StreamingBlock
from workbench.runs.events import Event, StepFinished
from workbench.runs.rows import Step
from workbench.runs.types import Json

# Gaps between consecutive events, in playback time.
MIN_EVENT_GAP_SECONDS = 0.01  # ensures that each event has a distinct playback time
MAX_EVENT_GAP_SECONDS = 1.5
MAX_RESPONSE_GAP_SECONDS = 8.0  # applies instead while a response is streaming
UNTIMED_GAP_SECONDS = 0.5  # for events without timestamps


def compute_playback_times(events: Sequence[Event], change_positions: Collection[int]) -> list[float]:
    """Return the playback time in seconds of each position from 0 to `len(events)`.

    `change_positions` are the positions at which a row changes. If `events` have no timestamps, those
    positions are preceded by `UNTIMED_GAP_SECONDS`, and all others by `MIN_EVENT_GAP_SECONDS`.
    """
    playback_times = [0.0]
    previous_time = events[0].time if events else None
    for position, event in enumerate(events, 1):
        if event.time is None or previous_time is None:
            gap_seconds = UNTIMED_GAP_SECONDS if position in change_positions else 0.0
        elif isinstance(event, StepFinished) and event.first_token is not None:
            gap_seconds = min(event.time - previous_time, MAX_RESPONSE_GAP_SECONDS)
        else:
            gap_seconds = min(event.time - previous_time, MAX_EVENT_GAP_SECONDS)
        playback_times.append(playback_times[-1] + max(gap_seconds, MIN_EVENT_GAP_SECONDS))
        previous_time = event.time
    return playback_times


def interpolate_streaming_blocks(step: Step, current_time: float) -> list[StreamingBlock]:
    """Return the part of a finished `step` that had streamed by `current_time`, assuming a constant rate."""
    if step.finished is None:
        return []
    start_time, end_time = step.finished.first_token, step.finished.time
    if start_time is None or end_time is None or current_time <= start_time:
        return []
    fraction = (current_time - start_time) / (end_time - start_time) if current_time < end_time else 1.0
    texts = [get_streamed_text(block) for block in step.blocks]
    remaining_chars = round(fraction * sum(map(len, texts)))
    streaming_blocks = []
    for block, text in zip(step.blocks, texts, strict=True):
        if remaining_chars <= 0:
            break
        streaming_blocks.append(
            StreamingBlock(block.get("type", ""), block.get("name", ""), text[:remaining_chars])
        )
        remaining_chars -= len(text)
    return streaming_blocks


def get_streamed_text(block: Json) -> str:
    """Return the streamed text of a content `block`: its text, its thinking, or its tool input as JSON."""
    if "input" in block:
        return msgspec.json.encode(block["input"]).decode()
    return str(block.get("text") or block.get("thinking") or "")
