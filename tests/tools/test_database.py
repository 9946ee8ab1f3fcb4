"""Tests for the read-only search_database tool."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.agent_harness import REJECT
from tests.support.polling import wait_until
from tests.support.server import emit_tool_call
from workbench.tools.database import search

INFINITE_CTE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
SETUP_SQL = """
    CREATE TABLE people (name TEXT, email TEXT, photo BLOB);
    INSERT INTO people VALUES ('Alice, Jr.', 'alice@example.com', zeroblob(99)), ('Zoë', NULL, x'01');
    CREATE VIRTUAL TABLE pages USING fts5 (text);
    INSERT INTO pages VALUES ('red fox');
"""


def create_database(path, journal_mode="delete"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal_mode}; {SETUP_SQL}")


def snapshot_directory(directory):
    files = {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}
    return files, directory.stat().st_mtime_ns


@pytest.fixture
def run_query(call_tool, workspace):
    create_database(workspace / "a #1?.db")
    return lambda sql, database="a #1?.db": call_tool("search_database", database=database, query=sql)


async def test_query_returns_rows_as_csv_and_table(harness, run_query):
    result = await run_query("SELECT * FROM people;")
    assert (
        result.text
        == "name,email,photo\n\"Alice, Jr.\",alice@example.com,[99 bytes]\nZoë,NULL,x'01'\n[2 rows]"
    )
    assert result.table[:2] == [["name", "email", "photo"], ["Alice, Jr.", "alice@example.com", "[99 bytes]"]]
    assert not harness.questions


async def test_query_reads_schema_and_virtual_tables(run_query):
    assert "CREATE TABLE people (name TEXT" in (await run_query(".schema")).text
    assert "email" in (await run_query("PRAGMA table_info(people)")).text
    assert ".schema" in (await run_query("SELECT * FROM persons")).text
    result = await run_query("SELECT text, value FROM pages('fox'), json_each('[7]')")
    assert result.table[1] == ["red fox", "7"]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM people RETURNING name",
        "CREATE TEMP TABLE t AS SELECT 1",
        "SELECT 1; DROP TABLE people",
        "ATTACH '{}/new.db' AS other",
        "VACUUM INTO '{}/copy.db'",
        "PRAGMA journal_mode = WAL",
        "PRAGMA query_only = OFF",
    ],
)
async def test_write_statements_are_rejected(run_query, workspace, sql):
    original_snapshot = snapshot_directory(workspace)
    result = await run_query(sql.format(workspace))
    assert (result.outcome, snapshot_directory(workspace)) == ("error", original_snapshot)
    assert "opened read-only" in result.text


async def test_query_on_closed_wal_database_creates_no_files(run_query, workspace):
    create_database(workspace / "wal.db", "wal")
    original_snapshot = snapshot_directory(workspace)
    assert (await run_query("SELECT count(*) FROM people", "wal.db")).table[1] == ["2"]
    assert snapshot_directory(workspace) == original_snapshot


async def test_query_on_open_wal_database_reads_latest_data_without_writing(run_query, workspace):
    create_database(workspace / "wal.db", "wal")
    program = (
        "import sqlite3, sys; db = sqlite3.connect('wal.db', isolation_level=None);"
        "db.execute('DELETE FROM people'); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=workspace, **pipes) as writer_process:
        writer_process.stdout.readline()
        for suffix in ("", "-wal", "-shm"):
            shutil.copy(workspace / f"wal.db{suffix}", workspace / f"crashed.db{suffix}")
        for suffix in ("", "-wal"):
            shutil.copy(workspace / f"wal.db{suffix}", workspace / f"partial.db{suffix}")
        original_snapshot = snapshot_directory(workspace)
        assert (await run_query("SELECT count(*) FROM people", "wal.db")).table[1] == ["0"]
        assert (await run_query("SELECT count(*) FROM people", "crashed.db")).table[1] == ["0"]
        assert "still in partial.db-wal" in (await run_query("SELECT 1", "partial.db")).text
        assert snapshot_directory(workspace) == original_snapshot


async def test_query_enforces_row_cell_and_time_limits(run_query, monkeypatch):
    result = await run_query(INFINITE_CTE + "SELECT i FROM n")
    assert (result.summary, len(result.table)) == ("first 500 rows", 501)
    assert len((await run_query("SELECT hex(zeroblob(1000000))")).table[1][0]) < 4100
    monkeypatch.setattr(search, "QUERY_TIMEOUT_SECONDS", 0.5)
    assert "limit of 0.5 s" in (await run_query(INFINITE_CTE + "SELECT max(i) FROM n")).text


async def test_stop_interrupts_query(harness, server, run_query, workspace):
    server.queue_responses(
        emit_tool_call(
            "search_database", database="a #1?.db", query=INFINITE_CTE + "SELECT max(i) FROM n, people"
        )
    )
    turn_task = harness.start_turn()
    with closing(sqlite3.connect(workspace / "a #1?.db", timeout=0, isolation_level=None)) as database:

        def is_database_locked():
            try:
                database.executescript("BEGIN EXCLUSIVE; ROLLBACK")
            except sqlite3.OperationalError:
                return True
            return False

        await wait_until(is_database_locked)
        harness.agent.stop_turn()
        assert (await asyncio.wait_for(turn_task, 20)).ending == "stopped"
        await wait_until(lambda: not is_database_locked())


async def test_non_database_or_missing_file_returns_error(run_query, workspace):
    (workspace / "notes.txt").write_text("Hello")
    assert "not a SQLite database" in (await run_query("SELECT 1", "notes.txt")).text
    assert "does not exist" in (await run_query("SELECT 1", "missing.db")).text
    assert not (workspace / "missing.db").exists()


async def test_secret_and_outside_databases_require_approval(harness, run_query, workspace):
    create_database(workspace.parent / "beside.db")
    (workspace / "link.db").symlink_to("../beside.db")
    harness.queue_answers(REJECT, REJECT)
    for path in ("link.db", ".aws/cache.db"):
        assert (await run_query("SELECT * FROM people", path)).outcome == "rejected"
    assert [question.proposal.cautions for question in harness.questions] == [["outside"], ["secret"]]


@pytest.mark.parametrize(
    "sql", ['SELECT "nmae" FROM people', "SELECT name FROM people -- it's\n WHERE \"nmae\" = 'Zoë'"]
)
async def test_unknown_double_quoted_column_returns_error(run_query, sql):
    assert "no such column: nmae" in (await run_query(sql)).text


async def test_valid_double_quotes_are_preserved(run_query, workspace):
    with closing(sqlite3.connect(workspace / "old.db")) as database:
        database.execute('CREATE VIEW v AS SELECT "text" AS "a ""`b"')
    result = await run_query("""SELECT max("a ""`b"), '"x"' AS ["y"] /* "z" */ FROM "v";""", "old.db")
    assert result.table == [['max("a ""`b")', '"y"'], ["text", '"x"']]
