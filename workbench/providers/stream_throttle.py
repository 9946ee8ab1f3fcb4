"""Scheduling for a stream reader, so that it does not starve the event loop or wake it too often."""

import asyncio
import time

MAX_BURST_SECONDS = 0.004  # the time for processing buffered events before yielding to the UI
THROTTLE_START_SECONDS = 0.25  # a response that completes within this time is never delayed
MIN_IDLE_SECONDS = 0.001  # a longer idle time between two events means that the thread waited for the socket
FRAME_INTERVAL_SECONDS = 0.04


class StreamThrottle:
    """Yields to the event loop during bursts of events, and batches the deltas of a slow stream.

    Resuming the reader for each delta is slower than rendering it, so deltas accumulate for
    FRAME_INTERVAL_SECONDS.
    """

    def __init__(self) -> None:
        self._start_time = self._last_yield_time = time.perf_counter()
        self._idle_time = _get_idle_time()

    async def yield_to_event_loop(self) -> None:
        """Sleep for FRAME_INTERVAL_SECONDS if the stream is slow, or yield after MAX_BURST_SECONDS.

        Call this after each stream event.
        """
        now, idle_time = time.perf_counter(), _get_idle_time()
        is_buffer_empty = (
            now - self._start_time > THROTTLE_START_SECONDS and idle_time - self._idle_time > MIN_IDLE_SECONDS
        )
        if is_buffer_empty or now - self._last_yield_time > MAX_BURST_SECONDS:
            await asyncio.sleep(FRAME_INTERVAL_SECONDS if is_buffer_empty else 0)
            self._last_yield_time, idle_time = time.perf_counter(), _get_idle_time()
        self._idle_time = idle_time


def _get_idle_time() -> float:
    """Return elapsed seconds minus this thread's CPU time, so that rendering is not counted as idle."""
    return time.perf_counter() - time.thread_time()
