"""Execution of one SQLite query in a worker process, without creating or modifying any file."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from workbench.common.errors import WorkbenchError

SCHEMA_COMMAND = ".schema"
MAX_RESULT_ROWS = 500
MAX_VALUE_CHARS = 50_000
MAX_RESULT_CHARS = 1_000_000

_SQLITE_MAGIC_BYTES = b"SQLite format 3\0"
_WAL_FLAG_OFFSET = 18  # the header byte that is 2 in WAL mode
_PRAGMAS_WITH_ARGUMENT = (
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"),
)
# With an argument, these would assign a value.
_PRAGMAS_WITHOUT_ARGUMENT = (
    *("data_version", "user_version", "schema_version"),
    *("encoding", "page_count", "page_size", "journal_mode"),
)
_SCHEMA_QUERY = (
    "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND substr(name, 1, 7) != 'sqlite_' "
    "ORDER BY type != 'table', name"
)
# Group 1 is the content of a double-quoted identifier. The other alternatives consume the tokens in which a
# double quote is literal: strings, other quoted identifiers and comments.
_QUOTED_TOKEN_PATTERN = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*]|--[^\n]*|/\*.*?(?:\*/|\Z)|"((?:[^"]|"")*)\"""", re.DOTALL
)
_READ_ONLY_MESSAGE = "The database is opened read-only: send a single SELECT statement."
_SCHEMA_HINT_MESSAGE = f"The query {SCHEMA_COMMAND} lists the tables and columns."


@dataclass(frozen=True)
class QueryResult:
    """Column names and rows as text. `is_truncated` means that rows were omitted because of a limit."""

    column_names: list[str]
    rows: list[list[str]]
    is_truncated: bool


def run_query(path: Path, sql: str) -> QueryResult:
    """Run `sql`, a single read-only statement or SCHEMA_COMMAND, on the database at `path`.

    Blocks. Raises WorkbenchError if the statement fails or would write, or if the file is unreadable.
    """
    try:
        initial_stat, uri_options = path.stat(), _get_uri_options(path)
    except OSError as error:
        raise WorkbenchError(f"{path.name} cannot be read: {error.strerror}.") from error
    statement = _SCHEMA_QUERY if sql.strip(" \n;").lower() in (SCHEMA_COMMAND, ".tables") else sql
    try:
        with closing(_open_connection(f"{path.as_uri()}?{uri_options}")) as connection:
            result = _execute_select(connection, statement)
    except sqlite3.Error as error:
        raise WorkbenchError(f"SQLite error: {error}.") from error
    if "immutable" in uri_options and path.stat().st_mtime_ns != initial_stat.st_mtime_ns:
        raise WorkbenchError("The database changed while it was being read. Try again.")
    return result


def _get_uri_options(path: Path) -> str:
    """Return the URI query string that opens `path` without any write.

    `mode=ro` is not sufficient in WAL mode, where SQLite still creates -wal and -shm files and writes to the
    latter.
    """
    with path.open("rb") as file:
        header = file.read(100)
    if header and not header.startswith(_SQLITE_MAGIC_BYTES):
        raise WorkbenchError(f"{path.name} is not a SQLite database, or is encrypted.")
    wal_path, shm_path = (path.with_name(path.name + suffix) for suffix in ("-wal", "-shm"))
    if not (wal_path.exists() and wal_path.stat().st_size):
        is_immutable = not header or header[_WAL_FLAG_OFFSET:].startswith(b"\2")
        return "mode=ro&immutable=1" if is_immutable else "mode=ro"
    if not shm_path.exists():
        raise WorkbenchError(
            f"The latest changes are still in {wal_path.name}, which cannot be read without writing a file. "
            "Open and close the database in the application that uses it first."
        )
    return "mode=ro&readonly_shm=1"


def _open_connection(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY")
    connection.set_authorizer(_authorize_action)
    return connection


def _authorize_action(
    action: int, first_argument: str | None, second_argument: str | None, *_: str | None
) -> int:
    """Return SQLITE_DENY if `action` is ATTACH or a pragma that is not allowlisted, otherwise SQLITE_OK.

    `query_only` still permits ATTACH, which VACUUM also uses, and pragmas that change settings.
    """
    if action == sqlite3.SQLITE_PRAGMA:
        pragma_name = (first_argument or "").lower()
        is_allowed = pragma_name in _PRAGMAS_WITH_ARGUMENT or (
            pragma_name in _PRAGMAS_WITHOUT_ARGUMENT and second_argument is None
        )
    else:
        is_allowed = action != sqlite3.SQLITE_ATTACH
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _execute_select(connection: sqlite3.Connection, sql: str) -> QueryResult:
    try:
        cursor = connection.execute(sql)
    except sqlite3.ProgrammingError as error:
        raise WorkbenchError(f"{error} {_READ_ONLY_MESSAGE}") from error
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_READONLY", "SQLITE_AUTH"):
            raise WorkbenchError(_READ_ONLY_MESSAGE) from error
        if str(error).startswith(("no such table", "no such column")):
            raise WorkbenchError(f"SQLite error: {error}. {_SCHEMA_HINT_MESSAGE}") from error
        raise
    if cursor.description is None:
        raise WorkbenchError(_READ_ONLY_MESSAGE)
    _reject_unknown_identifiers(connection, sql)
    column_names = [column[0] for column in cursor.description]
    rows: list[list[str]] = []
    char_count = 0
    for row in cursor:
        if len(rows) == MAX_RESULT_ROWS or char_count > MAX_RESULT_CHARS:
            return QueryResult(column_names, rows, is_truncated=True)
        rows.append([_format_value(value) for value in row])
        char_count += sum(map(len, rows[-1]))
    return QueryResult(column_names, rows, is_truncated=False)


def _reject_unknown_identifiers(connection: sqlite3.Connection, sql: str) -> None:
    """Raise WorkbenchError if a double-quoted identifier in `sql` names no column.

    SQLite treats such an identifier as a string literal, but not if it is in backticks. Disabling that
    fallback requires Python 3.12, and would break views in the database that rely on it.
    """
    strict_sql = _QUOTED_TOKEN_PATTERN.sub(_quote_with_backticks, sql)
    try:
        connection.execute(f"EXPLAIN {strict_sql}")
    except sqlite3.Error as error:
        if str(error).startswith("no such column"):
            raise WorkbenchError(
                f"SQLite error: {error}. Put text in single quotes. {_SCHEMA_HINT_MESSAGE}"
            ) from error


def _quote_with_backticks(match: re.Match[str]) -> str:
    return match[0] if match[1] is None else "`" + match[1].replace('""', '"').replace("`", "``") + "`"


def _format_value(value: object) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'" if len(value) <= 32 else f"[{len(value):,} bytes]"
    return "NULL" if value is None else str(value)[:MAX_VALUE_CHARS]
