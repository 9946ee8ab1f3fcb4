"""Running a command as a supervised process tree that cannot outlive Workbench, with bounded output."""

import asyncio
import re
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import IO

from workbench.common.processes import CREATION_FLAGS, build_supervised_command
from workbench.common.threads import run_in_daemon_thread, start_daemon_thread
from workbench.security.masking import mask_text

PROGRESS_INTERVAL_SECONDS = 0.1
TERMINATION_TIMEOUT_SECONDS = 2.0
# Extra bytes retained at each truncation point and dropped after masking, so that no partial secret remains.
TRUNCATION_MARGIN_BYTES = 1024

_ANSI_ESCAPE_PATTERN = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_INCOMPLETE_TOKEN_PATTERN = re.compile(rf"(?:\x1b\S*|\w\S{{0,{TRUNCATION_MARGIN_BYTES}}})\Z")


class OutputBuffer:
    """A thread-safe buffer that retains the start and end of a stream, about `max_bytes` in total."""

    def __init__(self, max_bytes: int) -> None:
        self.total_bytes = 0
        # The tail gets two thirds of the capacity, because errors and summaries usually come last.
        self._max_head_bytes = max_bytes // 3 + TRUNCATION_MARGIN_BYTES
        self._max_tail_bytes = max_bytes - max_bytes // 3 + TRUNCATION_MARGIN_BYTES
        self._head = self._tail = b""
        self._lock = threading.Lock()

    def append(self, chunk: bytes) -> None:
        """Add `chunk`, discarding bytes from the middle of the stream if the buffer is full."""
        with self._lock:
            head_capacity = self._max_head_bytes - len(self._head)
            self._head += chunk[:head_capacity]
            self._tail = (self._tail + chunk[head_capacity:])[-self._max_tail_bytes :]
            self.total_bytes += len(chunk)

    def get_text(self, *, is_finished: bool = True) -> str:
        """Return the sanitised, masked output, with a marker in place of any omitted bytes.

        If `is_finished` is false, the last token is withheld, because it may be the start of a secret.
        """
        with self._lock:
            head, tail, total_bytes = self._head, self._tail, self.total_bytes
        if total_bytes == len(head) + len(tail):
            text = _sanitize_output(head + tail)
        else:
            head_text = _sanitize_output(head)[:-TRUNCATION_MARGIN_BYTES]
            tail_text = _sanitize_output(tail)[TRUNCATION_MARGIN_BYTES:]
            omitted_bytes = total_bytes - len(head_text.encode()) - len(tail_text.encode())
            text = f"{head_text}\n[… {max(omitted_bytes, 0):,} bytes omitted …]\n{tail_text}"
        search_start = max(len(text) - TRUNCATION_MARGIN_BYTES, 0)
        if not is_finished and (incomplete_token := _INCOMPLETE_TOKEN_PATTERN.search(text, search_start)):
            return text[: incomplete_token.start()]
        return text


def _sanitize_output(data: bytes) -> str:
    """Decode `data`, remove terminal control sequences and overwritten progress lines, and mask secrets."""
    text = _CONTROL_CHARACTER_PATTERN.sub("", _ANSI_ESCAPE_PATTERN.sub("", data.decode(errors="replace")))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return mask_text(text)


async def run_process(
    command: Sequence[str],
    *,
    working_directory: Path,
    environment: Mapping[str, str],
    timeout_seconds: float,
    output: OutputBuffer,
    report_progress: Callable[[str], None],
    inherited_descriptors: Sequence[int] = (),
) -> int | None:
    """Run `command` and return its exit code, or None if `timeout_seconds` elapses.

    Its stdout and stderr are appended to `output`, and `report_progress` periodically receives the text so
    far. The entire process tree is terminated on every exit path, including cancellation.
    """
    process = subprocess.Popen(
        build_supervised_command(command),
        cwd=working_directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        pass_fds=inherited_descriptors,
        start_new_session=True,  # without a controlling terminal, the command cannot prompt the user
        creationflags=CREATION_FLAGS,
    )
    exit_future = run_in_daemon_thread(_wait_for_exit, process, output)
    try:
        async with asyncio.timeout(timeout_seconds):
            await _report_progress_until_exit(exit_future, output, report_progress)
    except TimeoutError:
        return None
    finally:
        process.terminate()
        await asyncio.wait([exit_future], timeout=TERMINATION_TIMEOUT_SECONDS)
    return exit_future.result()


async def _report_progress_until_exit(
    exit_future: asyncio.Future[int], output: OutputBuffer, report_progress: Callable[[str], None]
) -> None:
    reported_bytes = 0
    while not exit_future.done():
        await asyncio.wait([exit_future], timeout=PROGRESS_INTERVAL_SECONDS)
        if output.total_bytes > reported_bytes:
            reported_bytes = output.total_bytes
            report_progress(output.get_text(is_finished=exit_future.done()))


def _wait_for_exit(process: subprocess.Popen[bytes], output: OutputBuffer) -> int:
    """Read the output of `process` until it exits, and return its exit code.

    Waiting and reading use dedicated threads, which work with any event loop and do not occupy a shared pool
    during long commands.
    """
    assert process.stdout
    reader_future = start_daemon_thread(_read_pipe, process.stdout, output)
    exit_code = process.wait()
    # The wait is bounded, because a descendant that could not be killed may hold the pipe open.
    wait([reader_future], TERMINATION_TIMEOUT_SECONDS / 2)
    return exit_code


def _read_pipe(pipe: IO[bytes], output: OutputBuffer) -> None:
    with pipe:
        while chunk := pipe.read(65_536):
            output.append(chunk)
