"""The `search_database` tool."""

import asyncio
import csv
from functools import partial
from io import StringIO

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.types import Proposal
from workbench.security.isolated_call import run_in_subprocess_async
from workbench.security.masking import mask_text
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.database.query import MAX_RESULT_ROWS, SCHEMA_COMMAND, QueryResult, run_query
from workbench.tools.files.read_helpers import create_not_found_error, create_read_proposal, get_approved_path

QUERY_TIMEOUT_SECONDS = 30
MAX_CELL_CHARS = 4000


class SearchDatabaseArguments(ToolArguments, frozen=True):
    database: str
    query: str


class SearchDatabaseTool(Tool[SearchDatabaseArguments]):
    """Runs a read-only query in a worker process and returns the rows as CSV and as a table."""

    name = "search_database"
    description = (
        f"Run one read-only SQL statement on the SQLite file at the path `database`, and get up to "
        f"{MAX_RESULT_ROWS} rows as CSV. The query {SCHEMA_COMMAND} lists the tables and their columns."
    )
    arguments = SearchDatabaseArguments
    read_only = True

    async def prepare(self, arguments: SearchDatabaseArguments, context: ToolContext) -> Proposal:
        proposal = await create_read_proposal(
            arguments.database, "Let the model query this database?", context
        )
        return replace(proposal, fields={"Query": arguments.query})

    async def apply(
        self, arguments: SearchDatabaseArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        relative_path = get_approved_path(arguments.database, proposal, context)
        if not (path := context.workspace.to_absolute_path(relative_path)).exists():
            raise create_not_found_error(relative_path, context)
        if not path.is_file():
            raise WorkbenchError(f"{relative_path} is not a file.")
        query_result = await run_in_subprocess_async(
            partial(run_query, path, arguments.query), QUERY_TIMEOUT_SECONDS
        )
        return await asyncio.to_thread(_build_result, query_result)


def _build_result(query_result: QueryResult) -> ToolResult:
    table = [
        query_result.column_names,
        *([_format_cell(value) for value in row] for row in query_result.rows),
    ]
    buffer = StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(table)
    summary = "first " * query_result.is_truncated + format_count(len(query_result.rows), "row")
    hint = ". There are more: narrow the query, or use LIMIT and OFFSET" * query_result.is_truncated
    return ToolResult(f"{buffer.getvalue()}[{summary}{hint}]", summary, table=table)


def _format_cell(value: str) -> str:
    # Mask before truncating, because a partial secret would not be recognised.
    value = mask_text(value)
    if len(value) <= MAX_CELL_CHARS:
        return value
    return f"{value[:MAX_CELL_CHARS]}… [truncated: use substr() to read the rest]"
