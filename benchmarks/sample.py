"""The resource usage of one measured operation."""

from pathlib import Path
from typing import NamedTuple


class Sample(NamedTuple):
    """The wall-clock time, CPU time, memory and event loop stalls of one operation."""

    seconds: float
    cpu_seconds: float  # summed over all threads
    peak_memory_mib: float  # the process's peak resident size so far
    max_stall: float = 0  # the longest interval between heartbeats of the event loop, in seconds
    p99_stall: float = 0  # the 99th percentile of those intervals, in seconds


def get_peak_memory() -> float:
    """Return this process's peak resident size in MiB.

    This reads /proc because `getrusage` includes the parent's memory at the time of the fork.
    """
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024
