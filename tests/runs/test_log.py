"""Tests for the run log format, its corruption handling and the blob store."""

import json
import os
import stat
import sys

import pytest

from tests.support.run_builder import create_long_run_builder
from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.events import MessageSent, Renamed, Unknown
from workbench.runs.log import LogWriteError
from workbench.runs.run import Run
from workbench.security.masking import register_secret

requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="requires POSIX file modes and resource limits"
)


def test_log_lines_have_seq_time_and_type_and_first_has_format(workspace):
    run = Run.create_empty(workspace)
    run.record_event(MessageSent("Hi"))
    lines = [json.loads(line) for line in run.path.read_text().splitlines()]
    assert [(line["seq"], line["type"]) for line in lines] == [(1, "run_created"), (2, "message_sent")]
    assert lines[0]["format"] == 1 and all(line["time"] > 0 for line in lines)


def test_truncated_log_opens_counts_corrupt_line_and_accepts_appends():
    run = create_long_run_builder(3).save_run()
    log_bytes = run.path.read_bytes()
    for size in range(len(log_bytes) - 200, len(log_bytes)):
        truncated_bytes = log_bytes[:size]
        run.path.write_bytes(truncated_bytes)
        reopened_run = Run(run.id)
        complete_line_count = (log_bytes[: size + 1]).count(b"\n")
        assert reopened_run.events == run.events[:complete_line_count]
        assert reopened_run.corrupt_line_count == (b"\n" not in log_bytes[size - 1 : size + 1])
        reopened_run.record_event(Renamed("Still here"))
        assert run.path.read_bytes().startswith(truncated_bytes)
        assert Run(run.id).state == reopened_run.state


def test_corrupt_line_does_not_affect_other_events():
    run = create_long_run_builder(3).save_run()
    lines = run.path.read_bytes().splitlines(keepends=True)
    for index in range(len(lines)):
        run.path.write_bytes(b"".join([*lines[:index], b"\xff\x00{\n", *lines[index + 1 :]]))
        reopened_run = Run(run.id)
        assert (len(reopened_run.events), reopened_run.corrupt_line_count) == (len(lines) - 1, 1)


def test_log_preserves_unknown_events_and_fields(workspace):
    run = Run.create_empty(workspace)
    future_lines = b'{"seq":2,"time":1,"type":"levitated","height":3}\n'
    future_lines += b'{"seq":3,"time":1,"type":"renamed","title":"Up","colour":"red"}\n'
    future_lines += b'{"seq":4,"time":1,"type":"turn_started","limits":{"steps":7,"hours":1}}\n'
    run.path.write_bytes(run.path.read_bytes() + future_lines)
    reopened_run = Run(run.id)
    assert type(reopened_run.events[1]) is Unknown
    assert (reopened_run.state.title, reopened_run.corrupt_line_count) == ("Up", 0)
    assert (reopened_run.metrics.limits.steps, reopened_run.record_event(Renamed("Down")).seq) == (7, 5)
    assert future_lines in run.path.read_bytes()


@pytest.mark.parametrize("remaining_fields", ['"workspace":null', '"workspace":{"new":"shape"}'])
def test_newer_format_log_is_rejected_and_unmodified(workspace, remaining_fields):
    run = Run.create_empty(workspace)
    newer_log = f'{{"seq":1,"time":1,"type":"run_created","format":2,{remaining_fields}}}\n'
    run.path.write_text(newer_log)
    with pytest.raises(WorkbenchError, match="newer Workbench"):
        Run(run.id)
    assert run.path.read_text() == newer_log


@requires_posix
def test_write_over_file_size_limit_raises_and_leaves_log_and_state_unchanged(workspace):
    import resource

    run = Run.create_empty(workspace)
    original_log, limits = run.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original_log) + 50, limits[1]))
    try:
        with pytest.raises(LogWriteError, match="could not be saved"):
            run.record_event(MessageSent("long " * 100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run.path.read_bytes(), run.rows) == (original_log, [])


@requires_posix
def test_stored_files_have_owner_only_permissions(workspace, home):
    Run.create_empty(workspace).blobs.put_bytes(b"private")
    stored_paths = [home, *(path for path in home.rglob("*") if path.parent.name != "locks")]
    assert not [path for path in stored_paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_shared_blob_is_stored_once_and_deleted_with_last_run(home):
    first_store, second_store = BlobStore("first"), BlobStore("second")
    digest = first_store.put_bytes(b"shared")
    second_store.put_bytes(b"shared")
    assert len({os.stat(path).st_ino for path in home.rglob(digest)}) == 1  # noqa: PTH116
    first_store.delete_all_blobs()
    assert second_store.get_bytes(digest) == b"shared"
    second_store.delete_all_blobs()
    assert not list(home.rglob(digest))


def test_mismatched_blob_is_rejected_and_does_not_affect_other_runs():
    digest = BlobStore("scratch").put_bytes(b"true")
    BlobStore("scratch").delete_all_blobs()
    BlobStore("imported").put_masked_bytes(digest, b"false")
    BlobStore("mine").put_bytes(b"true")
    assert BlobStore("mine").get_bytes(digest) == b"true"
    with pytest.raises(BlobNotFoundError):
        BlobStore("imported").get_bytes(digest)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_blob_with_secret_is_stored_masked_and_restored_exactly(encoding):
    key = "sk-dummy-0123456789-for-blobs"
    register_secret(key)
    data, blobs = f"key = {key}\n".encode(encoding), BlobStore("run")
    digest = blobs.put_bytes(data)
    assert key not in blobs.get_masked_bytes(digest).decode(encoding)
    assert blobs.get_bytes(digest) == data
