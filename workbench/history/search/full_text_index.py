"""The FTS5 index of run contents. It has a separate database file so that it never blocks listing runs."""

import threading
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from workbench.common import fts_query
from workbench.history.search.run_index import (
    ReadCheckpoint,
    RunIndex,
    RunSummary,
    decode_summary,
    update_summary,
)
from workbench.runs.events import CallFinished, Event, MessageSent, Noted, Renamed, StepFinished, TurnEnded
from workbench.runs.log import get_log_path
from workbench.runs.redaction import extract_path_arguments, has_secret_access
from workbench.runs.state import RunState
from workbench.tools.registry import get_tool_metadata

# Passages are grouped into chunks because query time grows with the number of rows that contain a term.
MAX_CHUNK_CHARS = 8000
# A chunk's rowid is `run_number << CHUNK_ID_BITS` plus a counter within the run.
CHUNK_ID_BITS = 24

_JOIN_RUNS_SQL = f"CROSS JOIN runs ON number = chunks.rowid >> {CHUNK_ID_BITS}"
_JSON_LIST_SQL = "(SELECT value FROM json_each(?))"

Passage = tuple[int, str]  # an event's seq and text


class SearchHit(Struct, frozen=True):
    """A run that matches a query, with the location and text of the match."""

    run_summary: RunSummary
    seq: int  # the matching event; 0 if only the title was searched
    snippet: str  # one line of plain text


class FullTextIndex(RunIndex):
    """A `RunIndex` that also indexes the text of messages, responses, calls and notes."""

    file_name = "search-1.sqlite"
    lock = threading.Lock()
    schema = f"""{RunIndex.schema}
        CREATE INDEX IF NOT EXISTS by_date ON runs (updated);
        CREATE VIRTUAL TABLE IF NOT EXISTS chunks USING fts5 (
            text, seqs UNINDEXED, prefix = '1 2 3',
            tokenize = "unicode61 remove_diacritics 2 categories 'L* N* Co So'");
    """

    def search_all_terms(
        self, query: str, workspace: str | None, limit: int, *, is_typing: bool
    ) -> list[SearchHit]:
        """Return the runs that contain every term of `query`, most recently updated first.

        A `query` without indexable terms is matched as a substring of titles. A `workspace` of None searches
        all workspaces. `is_typing` enables the quick scan of `sync_with_logs`.
        """
        self.sync_with_logs(is_quick_scan=is_typing)
        if not (terms := fts_query.build_prefix_terms(query)):
            title_matches = (summary for summary in self.list_summaries() if query.strip() in summary.title)
            return [
                SearchHit(summary, 0, summary.title)
                for summary in title_matches
                if workspace in (None, summary.workspace)
            ][:limit]
        # The unary plus makes SQLite scan by date and stop at the limit, instead of sorting every match.
        term_clause = f"+number IN (SELECT rowid >> {CHUNK_ID_BITS} FROM chunks(?))"
        match_clause = " AND ".join([term_clause] * len(terms))
        rows = self.database.execute(
            f"SELECT number FROM runs WHERE {match_clause} AND (? IS NULL OR workspace = ?)"
            " ORDER BY updated DESC LIMIT ?",
            (*terms, workspace, workspace, limit),
        )
        run_numbers = [run_number for (run_number,) in rows]
        rowids_by_run = self._find_first_chunks(" AND ".join(terms), run_numbers)
        # If no single chunk of a run contains all terms, use its first chunk with the longest term.
        if unmatched_run_numbers := [
            run_number for run_number in run_numbers if run_number not in rowids_by_run
        ]:
            rowids_by_run |= self._find_first_chunks(max(terms, key=len), unmatched_run_numbers)
        rowids = [rowids_by_run[run_number] for run_number in run_numbers if run_number in rowids_by_run]
        return self._build_hits(terms, rowids)

    def search_by_relevance(self, query: str, workspace: str | None, limit: int) -> list[SearchHit]:
        """Return up to `limit` runs that contain any stemmed word of `query`, best match first.

        A `workspace` of None searches all workspaces.
        """
        self.sync_with_logs()
        if not (terms := fts_query.build_stemmed_terms(query)):
            return []
        rows = self.database.execute(
            f"SELECT chunks.rowid, min(rank) FROM chunks(?) {_JOIN_RUNS_SQL}"
            " WHERE ? IS NULL OR workspace = ? GROUP BY number ORDER BY 2 LIMIT ?",
            (" OR ".join(terms), workspace, workspace, limit),
        )
        return self._build_hits(terms, [rowid for rowid, _ in rows])

    def remove_runs(self, run_ids: Iterable[str]) -> None:
        """Remove `run_ids` and erase their text from the database file, which rewrites the index."""
        run_ids = list(run_ids)
        with self.begin_transaction():
            rows = self.database.execute(
                f"SELECT number FROM runs WHERE id IN {_JSON_LIST_SQL}", (_encode_json(run_ids),)
            )
            if sum(self._delete_chunks(run_number) for (run_number,) in rows.fetchall()):
                self.optimize_storage()  # FTS5 retains deleted terms until segments are merged
        super().remove_runs(run_ids)

    def optimize_storage(self) -> None:
        """Merge all FTS5 segments into one."""
        self.database.execute("INSERT INTO chunks (chunks) VALUES ('optimize')")

    def index_log(self, run_number: int, summary: RunSummary, checkpoint: ReadCheckpoint) -> RunSummary:
        """Index the text of the events after `checkpoint` under `run_number`. Return the new summary."""
        (first_rowid,) = self.database.execute(
            "SELECT coalesce(max(rowid) + 1, ?1) FROM chunks WHERE rowid BETWEEN ?1 AND ?2",
            _get_rowid_range(run_number),
        ).fetchone()
        # Delete only if chunks exist: even a DELETE of no rows makes FTS5 write a segment to merge later.
        if not checkpoint.notified_offset and first_rowid > run_number << CHUNK_ID_BITS:
            self._delete_chunks(run_number)
        passages: list[Passage] = []
        summary = update_summary(
            get_log_path(summary.id),
            summary,
            checkpoint,
            lambda event, state: passages.extend(_iter_passages(event, state)),
        )
        for rowid, chunk in enumerate(_iter_chunks(passages), first_rowid):
            seqs, texts = zip(*chunk, strict=True)
            text = fts_query.PASSAGE_SEPARATOR.join(map(fts_query.normalize_for_index, texts))
            self.database.execute(
                "INSERT INTO chunks (rowid, text, seqs) VALUES (?, ?, ?)", (rowid, text, _encode_json(seqs))
            )
        return summary

    def _delete_chunks(self, run_number: int) -> int:
        return self.database.execute(
            "DELETE FROM chunks WHERE rowid BETWEEN ? AND ?", _get_rowid_range(run_number)
        ).rowcount

    def _find_first_chunks(self, match_expression: str, run_numbers: list[int]) -> dict[int, int]:
        """Map each of `run_numbers` to the rowid of its first chunk matching `match_expression`, if any."""
        rows = self.database.execute(
            f"SELECT rowid >> {CHUNK_ID_BITS} AS run, min(rowid) FROM chunks(?)"
            f" WHERE rowid >= ? AND run IN {_JSON_LIST_SQL} GROUP BY run",
            (match_expression, min(run_numbers, default=0) << CHUNK_ID_BITS, _encode_json(run_numbers)),
        )
        return dict(rows)

    def _build_hits(self, terms: list[str], rowids: list[int]) -> list[SearchHit]:
        # The unary plus forces a single pass. Without it, SQLite repeats the query for each rowid.
        rows = self.database.execute(
            "SELECT chunks.rowid, summary, seqs, highlight(chunks, 0, ?1, ?1) FROM chunks(?2)"
            f" {_JOIN_RUNS_SQL} WHERE chunks.rowid >= ? AND +chunks.rowid IN {_JSON_LIST_SQL}",
            (fts_query.MATCH_DELIMITER, " OR ".join(terms), min(rowids, default=0), _encode_json(rowids)),
        )
        hits_by_rowid = {}
        for rowid, encoded_summary, encoded_seqs, highlighted_text in rows:
            passage_index, snippet = fts_query.find_best_passage(highlighted_text)
            seq = msgspec.json.decode(encoded_seqs)[passage_index]
            hits_by_rowid[rowid] = SearchHit(decode_summary(encoded_summary), seq, snippet)
        return [hits_by_rowid[rowid] for rowid in rowids if rowid in hits_by_rowid]


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _get_rowid_range(run_number: int) -> tuple[int, int]:
    return run_number << CHUNK_ID_BITS, ((run_number + 1) << CHUNK_ID_BITS) - 1


def _iter_passages(event: Event, state: RunState) -> Iterator[Passage]:
    match event:
        case MessageSent():
            yield event.seq, " ".join([event.text, *(attachment.name for attachment in event.attachments)])
        case StepFinished():
            for block in event.blocks:
                yield event.seq, _flatten_json_value([block.get("text"), block.get("thinking")])
        case CallFinished() if event.call in state.call_row_indexes:
            # Whether a call accessed a secret file is known only after it finishes, so it is indexed here.
            call = state.get_call(event.call)
            is_redacted = has_secret_access(call) or not get_tool_metadata(call.name).is_result_indexed
            contents = (
                [extract_path_arguments(call.arguments)] if is_redacted else [call.arguments, event.text]
            )
            yield event.seq, _flatten_json_value([call.name, *contents])
        case Renamed(title=text) | Noted(text=text) | TurnEnded(message=text):
            yield event.seq, text


def _flatten_json_value(value: object) -> str:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return " ".join(filter(None, map(_flatten_json_value, items)))
    return "" if value is None else str(value)


def _iter_chunks(passages: list[Passage]) -> Iterator[list[Passage]]:
    chunk: list[Passage] = []
    chunk_length = 0
    for seq, text in passages:
        for segment in _split_text(text):
            if chunk_length + len(segment) > MAX_CHUNK_CHARS:
                yield chunk
                chunk, chunk_length = [], 0
            chunk.append((seq, segment))
            chunk_length += len(segment)
    if chunk:
        yield chunk


def _split_text(text: str) -> Iterator[str]:
    """Yield segments of `text` of at most `MAX_CHUNK_CHARS`, split at whitespace where possible."""
    start_index = 0
    while start_index < len(text):
        end_index = start_index + MAX_CHUNK_CHARS
        if end_index < len(text):
            end_index = (
                max(text.rfind(separator, start_index, end_index) for separator in " \n") + 1 or end_index
            )
        yield text[start_index:end_index]
        start_index = end_index
