"""List, search, open and delete saved runs. All functions block and are thread-safe."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from workbench.common.directories import ensure_data_directory
from workbench.common.errors import WorkbenchError
from workbench.history.search.full_text_index import FullTextIndex, SearchHit
from workbench.history.search.run_index import ProgressCallback, RunIndex, RunSummary, list_run_ids
from workbench.runs.blob_store import BlobStore
from workbench.runs.log import LogWriter, get_log_path
from workbench.runs.run import Run

__all__ = [
    "RunSummary",
    "SearchHit",
    "delete_run",
    "delete_unstarted_runs",
    "find_run",
    "list_runs",
    "open_run_file",
    "purge_run_from_search_index",
    "search_runs",
    "update_search_index",
]


def list_runs() -> list[RunSummary]:
    """Return a summary of every saved run, most recently updated first."""
    return RunIndex.run_operation(lambda index: index.list_summaries())


def update_search_index(on_progress: ProgressCallback | None = None) -> None:
    """Index all new and modified runs. `on_progress` is called only if there are many to index."""
    FullTextIndex.run_operation(lambda index: index.sync_with_logs(on_progress=on_progress))


def search_runs(
    query: str,
    *,
    workspace: str | Path | None = None,
    match_any_word: bool = False,
    limit: int = 50,
    is_typing: bool = False,
) -> list[SearchHit]:
    """Return up to `limit` runs that contain every word of `query`, most recently updated first.

    `workspace` restricts the search to the runs of one workspace. With `match_any_word`, one word is enough
    and the results are ordered by relevance. `is_typing` reduces latency for search-as-you-type: call
    `update_search_index` first, because events appended to an old run since then may be missed.
    """
    workspace_filter = str(workspace) if workspace else None
    if match_any_word:
        return FullTextIndex.run_operation(
            lambda index: index.search_by_relevance(query, workspace_filter, limit)
        )
    return FullTextIndex.run_operation(
        lambda index: index.search_all_terms(query, workspace_filter, limit, is_typing=is_typing)
    )


def find_run(reference: str, on_warning: Callable[[str], None] = lambda warning: None) -> Run:
    """Open the run that `reference` names: a run id, a unique id prefix or a file path.

    A file is opened with `open_run_file`. Raises `WorkbenchError` if no run or several runs match.
    """
    run_ids = list_run_ids()
    if reference in run_ids:
        return Run(reference)
    # Path.expanduser raises for an unknown "~name", and Path.is_file for a name that is too long.
    path = Path(os.path.expanduser(reference))  # noqa: PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return open_run_file(path, on_warning)
    match sorted(run_id for run_id in run_ids if reference and run_id.startswith(reference.lower())):
        case [run_id]:
            return Run(run_id)
        case []:
            raise WorkbenchError(f"No run or file is named {reference!r}. `workbench list` shows the runs.")
        case matching_ids:
            raise WorkbenchError(
                f"{reference!r} matches several run ids: {', '.join(matching_ids[:5])}. Use a longer prefix."
            )


def delete_run(run_id: str) -> None:
    """Delete the log, blobs and index entry of the run `run_id`. Later searches do not return it.

    Raises `RunInUseError` if the run is open for writing, and `WorkbenchError` for any other failure.
    """
    if run_id not in list_run_ids():
        raise WorkbenchError(f"No run has the id {run_id!r}.")
    # Opening a writer fails if the run is in use. Close it first: Windows cannot delete an open file.
    LogWriter(get_log_path(run_id)).close()
    try:
        get_log_path(run_id).unlink()
    except OSError as error:
        raise WorkbenchError(f"Run {run_id} could not be deleted: {error}") from error
    BlobStore(run_id).delete_all_blobs()
    RunIndex.run_operation(lambda index: index.remove_runs([run_id]))


def delete_unstarted_runs() -> list[str]:
    """Delete runs whose process was killed before their first message was logged, and return their ids.

    A run that is still being set up is open for writing, and is therefore skipped.
    """
    start_time, deleted_ids = time.time(), []
    for summary in list_runs():
        is_unstarted = summary.status == "new" and not (
            summary.title or summary.origin or summary.error_message
        )
        if is_unstarted and summary.updated_at < start_time:
            with suppress(WorkbenchError):
                delete_run(summary.id)
                deleted_ids.append(summary.id)
    return deleted_ids


def purge_run_from_search_index(run_id: str) -> None:
    """Erase the text of the deleted run `run_id` from the index file without waiting for the next search.

    This rewrites the entire index, so it can be slow.
    """
    FullTextIndex.run_operation(lambda index: index.remove_runs([run_id]))


def open_run_file(path: Path, on_warning: Callable[[str], None]) -> Run:
    """Open `path` as a saved run if it is a log in the runs directory, or else import it as a new run.

    `on_warning` is called with each import warning.
    """
    resolved_path = path.resolve()
    if resolved_path.suffix == ".jsonl" and resolved_path.parent == ensure_data_directory("runs").resolve():
        return Run(resolved_path.stem)
    from workbench.history.importers import import_file

    import_result = import_file(path)
    for warning in import_result.warnings:
        on_warning(warning)
    return import_result.run
