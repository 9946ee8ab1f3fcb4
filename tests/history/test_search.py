"""Tests for listing, searching, finding and deleting runs through the SQLite indexes."""

import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.sample_runs import create_chat_run, create_invoice_run
from workbench.common.errors import WorkbenchError
from workbench.history.search import (
    delete_run,
    find_run,
    list_runs,
    purge_run_from_search_index,
    run_index,
    search_runs,
    update_search_index,
)
from workbench.runs import events as e
from workbench.runs.fork import fork_run
from workbench.runs.log import RunInUseError, encode_line
from workbench.runs.run import Run
from workbench.runs.types import Change, Proposal, Version


def search_run_ids(query, **options):
    return [hit.run_summary.id for hit in search_runs(query, **options)]


def read_index_bytes(home):
    return b"".join(path.read_bytes() for path in home.glob("*.sqlite*"))


def test_changed_file_count_includes_mode_only_change():
    builder = RunBuilder()
    builder.add_user_message("Make it executable")
    builder.add_response(build_tool_use("c1", "run_command", command="chmod +x run.sh"))
    builder.finish_call(
        "c1", changes=[Change("run.sh", Version("0" * 64, 5, 0o644), Version("0" * 64, 5, 0o755))]
    )
    builder.save_run()
    assert [summary.changed_file_count for summary in list_runs()] == [1]


def test_list_runs_returns_summaries_newest_first():
    old_run, new_run = create_invoice_run(), Run.create_empty(None)
    summaries = list_runs()
    assert [summary.id for summary in summaries] == [new_run.id, old_run.id]
    assert (summaries[1].title, summaries[1].status) == (old_run.state.title, "done")
    assert (summaries[1].step_count, summaries[1].changed_file_count) == (6, 1)
    assert summaries[1].error_message == ""


def test_incremental_indexing_at_arbitrary_offsets_matches_rebuild(home):
    run = create_invoice_run()
    log_bytes = run.path.read_bytes()
    expected = list_runs(), search_runs("api"), search_runs("passed")
    for path in home.glob("*.sqlite"):
        path.unlink()
    run.path.write_bytes(b"")
    for start in range(0, len(log_bytes), 157):
        with run.path.open("ab") as file:
            file.write(log_bytes[start : start + 157])
        list_runs(), search_runs("api")
    assert (list_runs(), search_runs("api"), search_runs("passed")) == expected


@pytest.mark.parametrize(
    "corrupt_index", [None, lambda _: b"", lambda data: b"junk" * 999, lambda data: data[:5000]]
)
def test_missing_empty_or_corrupt_index_is_rebuilt(home, corrupt_index):
    run = create_chat_run("Remember the walrus")
    list_runs(), search_run_ids("walrus")
    for path in home.glob("*.sqlite"):
        path.write_bytes(corrupt_index(path.read_bytes())) if corrupt_index else path.unlink()
    assert [summary.id for summary in list_runs()] == search_run_ids("walrus") == [run.id]


def test_list_and_search_return_runs_when_index_is_unwritable(home):
    run = create_chat_run("Remember the walrus")
    for name in ("list-1.sqlite", "search-1.sqlite"):
        (home / name).mkdir()
    assert [summary.id for summary in list_runs()] == search_run_ids("walrus") == [run.id]


def test_old_run_remains_listed_and_searchable():
    run = create_chat_run("Ancient")
    os.utime(run.path, (0, run.path.stat().st_mtime - 400 * 86400))
    assert [summary.id for summary in list_runs()] == search_run_ids("ancient") == [run.id]


def test_list_runs_flags_corrupt_and_newer_format_logs():
    corrupt_run, newer_run = create_chat_run("Still here"), create_chat_run("Later")
    corrupt_run.path.write_bytes(corrupt_run.path.read_bytes() + b"\x00\xff not json\n")
    newer_run.path.write_bytes(encode_line(e.RunCreated(e.FORMAT + 1, None, seq=1)))
    (corrupt_run.path.parent / "junk.jsonl").write_bytes(b"\x89PNG")
    error_messages = {summary.id: summary.error_message for summary in list_runs()}
    assert error_messages == {
        corrupt_run.id: "damaged",
        newer_run.id: "saved by a newer Workbench",
        "junk": "damaged",
    }
    assert search_run_ids("still") == [corrupt_run.id]


def test_replaced_log_is_reindexed():
    run, other_run = create_chat_run("A long first prompt about walruses"), create_chat_run("Otters")
    search_run_ids("walruses")
    other_run.path.replace(run.path)
    assert (search_run_ids("walruses"), search_run_ids("otters")) == ([], [run.id])


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX file modes")
def test_index_files_have_owner_only_permissions(home):
    list_runs(), search_run_ids("x")
    assert [stat.S_IMODE(path.stat().st_mode) for path in home.glob("*.sqlite")] == [0o600, 0o600]


def test_list_runs_does_not_block_on_locked_search_index(home):
    search_run_ids("x")
    with closing(sqlite3.connect(home / "search-1.sqlite")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        assert [create_chat_run("Hello").id] == [summary.id for summary in list_runs()]


def test_concurrent_threads_and_processes_each_find_all_runs():
    run_ids = {create_chat_run(f"Walrus number {index}").id for index in range(30)}
    script = "from workbench.history.search import *; print(len(list_runs()), len(search_runs('walrus')))"
    with (
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(6) as pool,
    ):
        assert all(set(matching_ids) == run_ids for matching_ids in pool.map(search_run_ids, ["walrus"] * 12))
        assert process.stdout.read().split() == [b"30", b"30"]


def test_partial_scan_indexes_new_and_recently_continued_runs(monkeypatch):
    monkeypatch.setattr(run_index, "MAX_PARTIAL_SCAN_RUNS", 2)
    runs = [create_chat_run(f"Number {index}") for index in range(4)]
    search_run_ids("number")
    runs[-1].record_event(e.MessageSent("A walrus"))
    assert search_run_ids("walrus") == [runs[-1].id]
    assert [create_chat_run("An otter").id] == search_run_ids("otter")


def test_typing_search_finds_new_run_immediately_and_old_run_after_index_update(monkeypatch):
    monkeypatch.setattr(run_index, "MAX_QUICK_SCAN_RUNS", 2)
    oldest_run, *_ = [create_chat_run(f"Number {index}") for index in range(4)]
    update_search_index()
    assert [create_chat_run("An otter").id] == search_run_ids("otter", is_typing=True)
    oldest_run.record_event(e.MessageSent("A walrus"))
    update_search_index()
    assert search_run_ids("walrus", is_typing=True) == [oldest_run.id]


@pytest.mark.parametrize(
    "query",
    [
        "rou",
        "ROUND(",
        "x.price",
        "cafe",
        "CAFÉ",
        "発票",
        "合計が",
        "🎉",
        "round café",
        '"the total"',
        "don't",
        "AND",
    ],
)
def test_search_matches_prefixes_punctuation_and_unicode(query):
    run = create_chat_run("Why is round(x.price) off? I don't know", "Café and the total: 発票の合計が違う🎉")
    create_chat_run("Something else")
    assert search_run_ids(query) == [run.id]


def test_search_requires_all_words_at_any_distance_unless_quoted():
    run = create_chat_run("walrus " + "filler " * 5000, "otter")
    create_chat_run("walrus")
    assert search_run_ids("otter walrus") == [run.id]
    assert search_run_ids('"otter walrus"') == []


def test_punctuation_only_query_matches_titles():
    run = create_chat_run("Port it to C++")
    create_chat_run("Port it to C")
    assert search_run_ids("++") == [run.id]


def test_search_accepts_arbitrary_query_text():
    run = create_invoice_run()

    @given(st.text() | st.text('"*^:()-+{}, aNEAROT\0\ud83d'), st.booleans())
    def check_query(query, match_any_word):
        assert set(search_run_ids(query, match_any_word=match_any_word)) <= {run.id}

    check_query()


def test_search_hit_has_event_seq_and_snippet():
    run = create_invoice_run()
    (hit,) = search_runs("passed")
    assert hit.seq == run.state.get_call("test").finished.seq
    assert hit.snippet == "run_command pytest -q 5 passed"


def test_match_any_word_ranks_runs_within_workspace(workspace):
    prompts = ["What is the weather", "Round each invoice once", "Send the invoice", "The end", "A cat"]
    runs = [create_chat_run(prompt) for prompt in prompts]
    for run in runs:
        run.record_event(e.WorkspaceChosen(str(workspace)))
    unrelated_run = create_chat_run("Round the invoices")
    ranked_ids = search_run_ids("How were invoices rounded?", match_any_word=True, workspace=workspace)
    assert ranked_ids == [runs[1].id, runs[2].id]
    assert unrelated_run.id in search_run_ids("invoice")


def test_index_excludes_secret_file_contents(home):
    builder = RunBuilder()
    builder.add_user_message("Look")
    builder.add_response(
        build_tool_use("a", "read_file", path="link"),
        build_tool_use("b", "edit_file", path=".env", new_text="swordfish"),
    )
    builder.add_approval("a", Proposal("read", paths=["link"], cautions=["secret"]))
    builder.finish_call("a", "PASSWORD=hunter2")
    builder.add_event(e.CallFinished("b", "error", "No such text."))
    run = builder.save_run()
    assert search_run_ids(".env") == [run.id]
    assert b"hunter2" not in read_index_bytes(home) and b"swordfish" not in read_index_bytes(home)


def test_find_run_resolves_id_prefix_or_path_and_rejects_ambiguous_or_unknown_id(tmp_path):
    first_run, second_run = RunBuilder().save_run("abc123"), RunBuilder().save_run("abd456")
    references = ("abc123", "ABD", str(first_run.path))
    assert [find_run(reference).id for reference in references] == [first_run.id, second_run.id, first_run.id]
    for reference, error_pattern in [
        ("ab", "several"),
        ("zz", "No run"),
        ("", "No run"),
        ("x" * 9999, "No run"),
    ]:
        with pytest.raises(WorkbenchError, match=error_pattern):
            find_run(reference)
    (copy_path := tmp_path / "copy.jsonl").write_bytes(create_chat_run("Hello").path.read_bytes())
    assert find_run(str(copy_path)).state.origin.kind == "import"


def test_delete_and_purge_remove_indexed_text_and_unshared_blobs(home):
    run = create_invoice_run(answer="Xylophones.")
    fork = fork_run(run, run.state.get_call("read").finished.seq)
    list_runs(), search_run_ids("xylo")
    delete_run(run.id)
    assert [summary.id for summary in list_runs()] == [fork.id]
    purge_run_from_search_index(run.id)
    assert b"ylophones" not in read_index_bytes(home)
    assert len(list((home / "blobs" / "pool").iterdir())) == 1
    delete_run(fork.id)
    assert [path for path in (home / "blobs").rglob("*") if path.is_file()] == []


def test_next_search_purges_deleted_run_text(home):
    run = create_chat_run("Xylophones")
    assert search_run_ids("xylo") == [run.id]
    delete_run(run.id)
    assert search_run_ids("xylo", is_typing=True) == [] and b"ylophones" not in read_index_bytes(home)


def test_delete_run_rejects_run_in_use():
    run = create_chat_run("Busy")
    with run.acquire_writer(), pytest.raises(RunInUseError):
        delete_run(run.id)
    assert run.path.exists()
