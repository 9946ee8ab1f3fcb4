"""Reading and writing a run's log: an append-only JSON Lines file with one writer at a time."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.runs.events import FORMAT, Event, RunCreated, Unknown
from workbench.runs.validation import Count, Time
from workbench.security.masking import mask_bytes

MAX_LOG_BYTES = 1_000_000_000
# The decoder holds the GIL for a whole call, so logs are decoded in batches to let other threads run.
_DECODE_BATCH_BYTES = 256_000

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_KNOWN_EVENT_TYPES = {event_type.__struct_config__.tag for event_type in Event.__args__}


class RunInUseError(WorkbenchError):
    """Another writer holds the lock on the run's log."""

    def __init__(self) -> None:
        super().__init__("Another Workbench is working on this run. Wait for it to finish, or stop it there.")


class LogWriteError(WorkbenchError):
    """The log could not be written. The turn must end, because no action may go unrecorded."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"The run could not be saved: {cause}. Fix the error, then continue the run.")


class _EventEnvelope(Struct):
    """The fields that can be decoded from a line of any format version."""

    seq: Count
    time: Time | None
    type: str
    format: int = FORMAT


def get_log_path(run_id: str) -> Path:
    """Return the path of the log of `run_id`, creating the runs directory if necessary."""
    return ensure_data_directory("runs") / f"{run_id}.jsonl"


def open_log(path: Path) -> BinaryIO:
    """Open the log at `path` for reading.

    Raise WorkbenchError if `path` is not a regular file or exceeds MAX_LOG_BYTES.
    """
    if not stat.S_ISREG((file_stat := path.stat()).st_mode):  # opening a FIFO would block indefinitely
        raise WorkbenchError(f"{path} is not a regular file.")
    if file_stat.st_size > MAX_LOG_BYTES:
        raise WorkbenchError(f"{path} is over the limit of {MAX_LOG_BYTES // 10**9} GB for a run's log.")
    return path.open("rb")


def encode_line(event: object) -> bytes:
    """Encode `event` as a newline-terminated line of valid UTF-8 JSON, with secrets masked."""
    try:
        line = _encoder.encode(event)
    except UnicodeEncodeError:  # an unpaired surrogate, such as from a file name that is not UTF-8
        line = json.dumps(msgspec.to_builtins(event), ensure_ascii=False).encode(errors="replace")
    return mask_bytes(line) + b"\n"


def decode_line(line: bytes) -> Event | None:
    """Decode the event in `line`, or return None if it is corrupt.

    An unrecognised event type yields `Unknown`. A `run_created` line of a newer format that fails validation
    yields a `RunCreated` with only `format` set.
    """
    try:
        return _decoder.decode(line)
    except msgspec.ValidationError:
        pass
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    try:
        envelope = msgspec.json.decode(line, type=_EventEnvelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    if envelope.type == "run_created" and envelope.format > FORMAT:
        return RunCreated(envelope.format, None)
    return None if envelope.type in _KNOWN_EVENT_TYPES else Unknown(seq=envelope.seq, time=envelope.time)


class LogReader:
    """An incremental log reader that skips and counts corrupt lines. It acquires no lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.corrupt_line_count = 0
        self.has_partial_line = False  # the last line is truncated or still being written

    def read_new_events(self) -> list[Event]:
        """Return the events appended since the previous call.

        Raise WorkbenchError if the file cannot be read or has a newer format version.
        """
        start_offset, previous_corrupt_count = self.offset, self.corrupt_line_count
        events: list[Event] = []
        self.has_partial_line = False
        try:
            with open_log(self.path) as file:
                file.seek(start_offset)
                while not self.has_partial_line and (
                    batch := file.read(_DECODE_BATCH_BYTES) + file.readline()
                ):
                    events += self._decode_lines(batch)
        except OSError as error:
            self.offset, self.corrupt_line_count = start_offset, previous_corrupt_count
            raise WorkbenchError(f"The run could not be read: {error}") from error
        if events and isinstance(events[0], RunCreated) and events[0].format > FORMAT:
            raise WorkbenchError(
                f"{self.path.name} was saved by a newer Workbench. Update Workbench to open it."
            )
        return events

    def _decode_lines(self, data: bytes) -> list[Event]:
        try:
            events = _decoder.decode_lines(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return self._decode_valid_lines(data)
        self.offset += len(data)
        return events

    def _decode_valid_lines(self, data: bytes) -> list[Event]:
        """Decode `data` line by line, skipping corrupt lines and leaving a partial last line unconsumed."""
        *lines, last_line = data.split(b"\n")
        if last_line and decode_line(last_line) is None:
            self.has_partial_line = True
            self.offset += len(data) - len(last_line)
        else:
            lines.append(last_line)
            self.offset += len(data)
        decoded_events = [decode_line(line) for line in lines if line.strip()]
        events = [event for event in decoded_events if event is not None]
        self.corrupt_line_count += len(decoded_events) - len(events)
        return events


class LogWriter:
    """The exclusive writer of a log. It holds an inter-process lock until `close`."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        """Lock and open `path`, which must be new if `create` is true and must exist otherwise.

        Raise RunInUseError if the lock is held, or LogWriteError on an I/O error.
        """
        from filelock import FileLock, Timeout

        create_flags = os.O_CREAT | os.O_EXCL if create else 0
        flags = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0) | create_flags
        try:
            self._lock = FileLock(ensure_data_directory("locks") / path.stem, timeout=0, thread_local=False)
            self._lock.acquire()
        except Timeout:
            raise RunInUseError from None
        except OSError as error:
            raise LogWriteError(error) from error
        try:
            self._file = os.fdopen(os.open(path, flags, 0o600), "r+b", buffering=0)
        except OSError as error:
            self._lock.release()
            raise LogWriteError(error) from error
        self.size = self._file.seek(0, os.SEEK_END)
        self._file.seek(max(self.size - 1, 0))
        # A partial last line is terminated rather than removed, because it may be the only copy of its data.
        self._pending_newline = b"" if self._file.read(1) in (b"", b"\n") else b"\n"

    def append(self, lines: bytes) -> None:
        """Append `lines` from `encode_line`. On failure, undo any partial write and raise LogWriteError."""
        data = memoryview(self._pending_newline + lines)
        try:
            bytes_written = 0
            while bytes_written < len(data):
                bytes_written += self._file.write(data[bytes_written:])
        except OSError as error:
            with suppress(OSError):  # if the device is unavailable, later writes fail too
                self._file.truncate(self.size)
            raise LogWriteError(error) from error
        self.size += bytes_written
        self._pending_newline = b""

    def sync_to_disk(self) -> None:
        """Block until the appended lines are durable."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file and release the lock."""
        self._file.close()
        self._lock.release()
