"""A SQLite cache of run summaries, updated incrementally from the logs and rebuilt if it is unreadable."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.runs.events import FORMAT, CallFinished, Event, Renamed, RunCreated, Undone
from workbench.runs.log import decode_line, get_log_path, open_log
from workbench.runs.state import RunMetrics, RunState, RunStatus, UsageTotals
from workbench.runs.types import Origin, Version

BUSY_TIMEOUT_SECONDS = 60
MAX_RUNS_PER_COMMIT = 500
# Calling stat on 10,000 logs is too slow to repeat for each keystroke. For FULL_SCAN_INTERVAL_SECONDS after
# a full scan, only the most recently modified logs are checked, unless a run was created or deleted.
FULL_SCAN_INTERVAL_SECONDS = 5
MAX_PARTIAL_SCAN_RUNS = 1000
MAX_QUICK_SCAN_RUNS = 100  # the smaller limit that applies while the user is typing

T = TypeVar("T")
EventListener = Callable[[Event, RunState], None]
FileSignatureMap = dict[str, tuple[int, int]]  # the size and mtime of each log, by run id
ProgressCallback = Callable[[int, int], None]  # receives the indexed count and the total count

# By index path: the mtime of the runs directory at the last full scan, and the monotonic time of that scan.
_last_scans: dict[Path, tuple[int, float]] = {}


class RunSummary(Struct, frozen=True, array_like=True, gc=False):
    """The properties of a saved run that the run list displays."""

    id: str
    title: str = ""
    workspace: str | None = None
    updated_at: float = 0.0
    status: RunStatus = "new"
    origin: Origin | None = None
    step_count: int = 0
    changed_file_count: int = 0
    error_message: str = ""  # a short description of why the log cannot be read fully
    is_response_pending: bool = False


_summary_decoder = msgspec.json.Decoder(RunSummary)


class ReadCheckpoint(Struct, array_like=True):
    """The state needed to resume reading a log.

    `offset` is the last byte offset with no open step or call, from which the reducer can restart.
    """

    offset: int = 0
    step_count: int = 0
    notified_offset: int = 0  # all events before this byte offset were passed to the listener
    file_fingerprints: dict[str, tuple[str, str]] = {}  # the initial and current fingerprint, by path


class FileSignature(NamedTuple):
    """The file attributes that indicate whether a log has changed since it was indexed."""

    size: int
    mtime_ns: int


class RunIndex:
    """A connection to the summary database. Use `run_operation` to obtain one.

    There are no migrations: change `file_name` whenever `schema` changes.
    """

    file_name = "list-1.sqlite"
    # SQLite also serialises access, but it polls for its lock, which is too slow for search-as-you-type.
    lock = threading.Lock()
    schema = """
        PRAGMA secure_delete = ON;
        CREATE TABLE IF NOT EXISTS runs (
            number INTEGER PRIMARY KEY, id TEXT UNIQUE, size INTEGER, mtime INTEGER,
            updated REAL, workspace TEXT, summary BLOB, bookmark BLOB);
        CREATE INDEX IF NOT EXISTS stamps ON runs (mtime, size, id);
    """

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.database = database
        self._path = path

    @classmethod
    def run_operation(cls, operation: Callable[[Self], T]) -> T:
        """Call `operation` with a connected index while holding `lock`, and return its result.

        An unreadable database is deleted and rebuilt, in memory as a last resort, so `operation` may be
        called more than once. Raises `WorkbenchError` if another process keeps the database locked for
        `BUSY_TIMEOUT_SECONDS`.
        """
        path = ensure_data_directory() / cls.file_name
        with cls.lock:
            for _ in range(2):
                try:
                    path.touch(mode=0o600)  # SQLite gives its journal the same permissions
                    return cls._connect_and_run_operation(str(path), path, operation)
                except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError, OSError) as error:
                    if str(error) == "database is locked":
                        raise WorkbenchError(
                            "Another Workbench process is indexing the runs. Try again shortly."
                        ) from error
                    with suppress(OSError):
                        path.unlink()
            # The file cannot be recreated, for example on a full disk or in a read-only home directory.
            return cls._connect_and_run_operation(":memory:", path, operation)

    @classmethod
    def _connect_and_run_operation(
        cls, database_name: str, index_path: Path, operation: Callable[[Self], T]
    ) -> T:
        database = sqlite3.connect(database_name, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
        with closing(database):
            database.executescript(cls.schema)
            return operation(cls(database, index_path))

    def list_summaries(self) -> list[RunSummary]:
        """Update the index and return all summaries, most recently updated first."""
        self.sync_with_logs()
        rows = self.database.execute("SELECT summary FROM runs ORDER BY updated DESC, mtime DESC")
        return [decode_summary(encoded_summary) for (encoded_summary,) in rows]

    def sync_with_logs(
        self, *, is_quick_scan: bool = False, on_progress: ProgressCallback | None = None
    ) -> None:
        """Index new and modified logs, and remove deleted runs.

        With `is_quick_scan`, only the `MAX_QUICK_SCAN_RUNS` most recent logs are checked, unless a run was
        created or deleted since the last full scan. `on_progress` is called only if more than
        `MAX_RUNS_PER_COMMIT` logs need indexing.
        """
        directory_mtime, scan_time = ensure_data_directory("runs").stat().st_mtime_ns, time.monotonic()
        last_mtime, last_scan_time = _last_scans.get(self._path, (0, 0.0))
        is_scan_fresh = directory_mtime == last_mtime and (
            is_quick_scan or scan_time - last_scan_time < FULL_SCAN_INTERVAL_SECONDS
        )
        max_runs = MAX_QUICK_SCAN_RUNS if is_quick_scan else MAX_PARTIAL_SCAN_RUNS
        if is_scan_fresh and len(recent_signatures := self._load_signatures(max_runs)) == max_runs:
            file_names = [f"{run_id}.jsonl" for run_id in recent_signatures]
            self._update_runs(recent_signatures, _read_signatures(file_names), on_progress)
        else:
            file_names = os.listdir(ensure_data_directory("runs"))  # noqa: PTH208 (much faster than iterdir)
            self._update_runs(self._load_signatures(), _read_signatures(file_names), on_progress)
            _last_scans[self._path] = (directory_mtime, scan_time)

    def remove_runs(self, run_ids: Iterable[str]) -> None:
        """Remove `run_ids` from the index. Their logs are not affected."""
        with self.begin_transaction():
            self.database.executemany("DELETE FROM runs WHERE id = ?", [(run_id,) for run_id in run_ids])

    def optimize_storage(self) -> None:
        """Compact the index after a bulk update. The base implementation does nothing."""

    def index_log(self, run_number: int, summary: RunSummary, checkpoint: ReadCheckpoint) -> RunSummary:
        """Read the log of `summary.id` from `checkpoint`, advance `checkpoint` and return the new summary."""
        return update_summary(get_log_path(summary.id), summary, checkpoint, lambda event, state: None)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Run the block in a write transaction, which commits on success and rolls back on an exception."""
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield

    def _load_signatures(self, limit: int = -1) -> FileSignatureMap:
        rows = self.database.execute("SELECT id, size, mtime FROM runs ORDER BY mtime DESC LIMIT ?", (limit,))
        return {run_id: (size, mtime) for run_id, size, mtime in rows}

    def _update_runs(
        self,
        indexed_signatures: FileSignatureMap,
        disk_signatures: FileSignatureMap,
        on_progress: ProgressCallback | None,
    ) -> None:
        if indexed_signatures == disk_signatures:
            return
        missing_ids = indexed_signatures.keys() - disk_signatures.keys()
        if deleted_ids := [run_id for run_id in missing_ids if not get_log_path(run_id).exists()]:
            self.remove_runs(deleted_ids)
        stale_ids = [
            run_id
            for run_id, signature in disk_signatures.items()
            if indexed_signatures.get(run_id) != signature
        ]
        # Assign run numbers in mtime order, so that a search can skip the rowids of older runs.
        stale_ids.sort(key=lambda run_id: disk_signatures[run_id][1])
        for start_index in range(0, len(stale_ids), MAX_RUNS_PER_COMMIT):
            if on_progress and len(stale_ids) > MAX_RUNS_PER_COMMIT:
                on_progress(start_index, len(stale_ids))
            with self.begin_transaction():
                for run_id in stale_ids[start_index : start_index + MAX_RUNS_PER_COMMIT]:
                    self._update_run(run_id, FileSignature(*disk_signatures[run_id]))
        if len(stale_ids) > MAX_RUNS_PER_COMMIT:
            self.optimize_storage()

    def _update_run(self, run_id: str, signature: FileSignature) -> None:
        self.database.execute("INSERT OR IGNORE INTO runs (id) VALUES (?)", (run_id,))
        run_number, size, mtime, stored_summary, stored_checkpoint = self.database.execute(
            "SELECT number, size, mtime, summary, bookmark FROM runs WHERE id = ?", (run_id,)
        ).fetchone()
        if (size, mtime) == signature:  # another process has already indexed this version
            return
        summary, checkpoint = RunSummary(run_id), ReadCheckpoint()
        # Logs are append-only. Any change other than growth means that the file was replaced.
        if size and size < signature.size:
            summary = decode_summary(stored_summary)
            checkpoint = msgspec.json.decode(stored_checkpoint, type=ReadCheckpoint)
        try:
            summary = self.index_log(run_number, summary, checkpoint)
        except (OSError, WorkbenchError):
            summary, signature = replace(summary, error_message="unreadable"), signature._replace(size=0)
        # The events of a fork or an import predate the run itself, so use the file's mtime.
        if summary.origin or not summary.updated_at:
            summary = replace(summary, updated_at=signature.mtime_ns / 1e9)
        encoded_columns = msgspec.json.encode(summary), msgspec.json.encode(checkpoint)
        self.database.execute(
            "UPDATE runs SET (size, mtime, updated, workspace, summary, bookmark) = (?, ?, ?, ?, ?, ?)"
            " WHERE number = ?",
            (*signature, summary.updated_at, summary.workspace, *encoded_columns, run_number),
        )


def list_run_ids() -> set[str]:
    """Return the ids of all saved runs, without using the index."""
    return {path.stem for path in ensure_data_directory("runs").glob("*.jsonl")}


def decode_summary(encoded_summary: bytes) -> RunSummary:
    """Decode `encoded_summary`, a value of the `summary` column."""
    return _summary_decoder.decode(encoded_summary)


def update_summary(
    path: Path, summary: RunSummary, checkpoint: ReadCheckpoint, listener: EventListener
) -> RunSummary:
    """Return `summary` updated with the events after `checkpoint` in the log at `path`.

    `checkpoint` is advanced in place. `listener` receives each event once, even if the event is read again.
    """
    metrics = RunMetrics(summary.status, run_totals=UsageTotals(checkpoint.step_count))
    state = RunState(summary.title, summary.workspace, summary.origin, metrics=metrics)
    offset, updated_at, error_message = checkpoint.offset, summary.updated_at, summary.error_message
    with open_log(path) as file:
        file.seek(offset)
        for line in file:
            offset += len(line)
            if (event := decode_line(line)) is None:
                # A final line without a newline is probably still being written, so it is not an error.
                error_message = "damaged" if line.strip() and line.endswith(b"\n") else error_message
                continue
            if isinstance(event, RunCreated) and event.format > FORMAT:
                return replace(summary, error_message="saved by a newer Workbench")
            state.apply_event(event)
            if event.time and not isinstance(event, Renamed):
                updated_at = event.time
            if offset > checkpoint.notified_offset:
                checkpoint.notified_offset = offset
                _record_fingerprints(event, checkpoint.file_fingerprints)
                listener(event, state)
            if not state.open_call_row_indexes and not state.open_step_row_indexes:
                checkpoint.offset, checkpoint.step_count = offset, state.metrics.run_totals.step_count
    return RunSummary(
        summary.id,
        state.title,
        state.workspace,
        updated_at,
        state.metrics.status,
        state.origin,
        state.metrics.run_totals.step_count,
        sum(
            initial_fingerprint != current_fingerprint
            for initial_fingerprint, current_fingerprint in checkpoint.file_fingerprints.values()
        ),
        error_message if checkpoint.notified_offset else "damaged" if offset else "",
        state.metrics.is_response_pending,
    )


def _record_fingerprints(event: Event, file_fingerprints: dict[str, tuple[str, str]]) -> None:
    for change in event.changes if isinstance(event, CallFinished | Undone) else ():
        old_fingerprint, new_fingerprint = (
            _compute_fingerprint(change.before),
            _compute_fingerprint(change.after),
        )
        file_fingerprints[change.path] = (
            file_fingerprints.get(change.path, (old_fingerprint,))[0],
            new_fingerprint,
        )


def _compute_fingerprint(version: Version | None) -> str:
    return f"{version.digest} {version.mode}" if version and version.kind != "folder" else ""


def _read_signatures(file_names: Iterable[str]) -> FileSignatureMap:
    directory_prefix = f"{ensure_data_directory('runs')}{os.sep}"
    signatures = {}
    for file_name in file_names:
        if file_name.endswith(".jsonl") and file_name.isprintable():
            try:
                file_stat = os.stat(directory_prefix + file_name)  # noqa: PTH116 (several times faster than Path.stat)
            except FileNotFoundError:
                continue
            signatures[file_name.removesuffix(".jsonl")] = (file_stat.st_size, file_stat.st_mtime_ns)
    return signatures
