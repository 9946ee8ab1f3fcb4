"""The agent's interface to saved runs."""

from datetime import date
from pathlib import Path

from workbench.common.formatting import format_single_line
from workbench.history.search import SearchHit, search_runs
from workbench.runs.events import MAIN
from workbench.runs.rows import Message, Row, get_last_answer
from workbench.runs.run import Run
from workbench.runs.types import Origin

MAX_RECALLED_RUNS = 5
MAX_ANSWER_CHARS = 800
# The run that searches has one of these statuses, and would otherwise be its own best match.
_ACTIVE_STATUSES = ("working", "waiting")


class RunStore:
    """Creates and searches runs in the data directory."""

    def create_run(self, workspace: Path, origin: Origin | None = None) -> Run:
        """Save and return an empty run that works in `workspace`."""
        return Run.create_empty(workspace, origin)

    def summarize_past_runs(self, query: str, workspace: Path) -> list[str]:
        """Return summaries of the inactive runs in `workspace` that best match `query`. Blocking."""
        hits = search_runs(query, workspace=workspace, match_any_word=True, limit=MAX_RECALLED_RUNS * 3)
        inactive_hits = [hit for hit in hits if hit.run_summary.status not in _ACTIVE_STATUSES]
        return [_format_run_summary(hit) for hit in inactive_hits[:MAX_RECALLED_RUNS]]


def _format_run_summary(hit: SearchHit) -> str:
    """Format `hit` with the answer of its turn, because the snippet is often part of the question."""
    rows = Run(hit.run_summary.id).rows
    next_turn_indexes = (index for index, row in enumerate(rows) if _is_turn_start_after(row, hit.seq))
    answer = get_last_answer(rows[: next(next_turn_indexes, len(rows))])
    title = format_single_line(hit.run_summary.title, 80)
    summary = f"{date.fromtimestamp(hit.run_summary.updated_at)}, “{title}”: {hit.snippet}"
    return f"{summary}\n  Answer: {format_single_line(answer, MAX_ANSWER_CHARS)}" if answer else summary


def _is_turn_start_after(row: Row, seq: int) -> bool:
    return isinstance(row, Message) and row.agent == MAIN and row.seq > seq
