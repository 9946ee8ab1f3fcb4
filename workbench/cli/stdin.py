"""Read typed or piped input, and handle interrupt signals."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path

from workbench.cli.exit_codes import ExitCode, UsageError
from workbench.cli.terminal import stderr
from workbench.common.threads import run_in_daemon_thread

MAX_INPUT_BYTES = 10_000_000  # larger than any model's context window


def is_interactive_terminal() -> bool:
    """Return whether standard input and standard error are both terminals."""
    return os.isatty(0) and stderr.is_terminal


async def prompt_for_line(prompt: str) -> str | None:
    """Show `prompt` and return the next line, stripped, or None at end of input. Discards typeahead."""
    _discard_pending_input()
    stderr.write_segments([(prompt, "bold")])
    line = b""
    try:
        line = await run_in_daemon_thread(_read_line)
    finally:
        if not line.endswith(b"\n"):
            stderr.write_line()
    return line.decode(errors="replace").strip() if line else None


async def prompt_for_confirmation(question: str) -> bool:
    """Ask the yes-or-no `question` and return whether the answer is yes. The default is no."""
    return (await prompt_for_line(f"{question} [y/N] ") or "").lower() in ("y", "yes")


def read_input_text(path: Path | None = None) -> str:
    """Return the stripped text of the file at `path`, or of standard input if `path` is None.

    Raises UsageError if the input is not UTF-8 text or exceeds MAX_INPUT_BYTES.
    """
    source_name = path or "Standard input"
    with open(path or 0, "rb", closefd=path is not None) as file:
        data = file.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise UsageError(f"{source_name} is over the limit of {MAX_INPUT_BYTES // 10**6} MB.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := TextIOWrapper(BytesIO(data), "utf-8-sig").read()):
            return text.strip()
    raise UsageError(f"{source_name} is not UTF-8 text. Save it as UTF-8 and try again.")


def install_interrupt_handler(stop_callback: Callable[[], object]) -> None:
    """Call `stop_callback` on the running event loop on Ctrl+C, SIGTERM or terminal hangup.

    Ctrl+C after an earlier signal exits the process immediately.
    """
    loop = asyncio.get_running_loop()
    is_stopping = False

    def handle_signal(signal_number: int) -> None:
        nonlocal is_stopping
        if is_stopping and signal_number == signal.SIGINT:
            # Each event is already written, and recovery closes the open turn when the run is reopened.
            os._exit(ExitCode.INTERRUPTED)
        is_stopping = True
        stop_callback()

    if sys.platform == "win32":
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(signal_number, lambda number, _: loop.call_soon_threadsafe(handle_signal, number))
    else:
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # SIGHUP must stay ignored under nohup.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
                loop.add_signal_handler(signal_number, handle_signal, signal_number)


def _read_line() -> bytes:
    """Read one line unbuffered, so that a blocked read holds no lock that interpreter shutdown needs."""
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stdin:
        return stdin.readline()
    return b""


def _discard_pending_input() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        with suppress(termios.error):  # the next read detects a closed terminal
            termios.tcflush(0, termios.TCIFLUSH)
