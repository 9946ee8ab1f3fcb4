"""Renames, deletes, exports, imports and compares saved runs."""

import asyncio
import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from workbench.common.errors import WorkbenchError
from workbench.common.files import write_file_atomically
from workbench.history.search import RunSummary, list_runs, open_run_file, purge_run_from_search_index
from workbench.runs.events import Renamed
from workbench.runs.run import Run
from workbench.settings.keys import register_active_key
from workbench.ui.controllers.run_view import RunViewController
from workbench.ui.formatting import isolate_bidi_text
from workbench.ui.runs.model import RunEntry
from workbench.ui.runs.pane import RunsPane
from workbench.ui.state.drafts import MessageDraft, get_draft_blob_store, save_draft
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import preload_modules
from workbench.ui.widgets import confirm_action, prompt_for_text, run_dialog
from workbench.ui.widgets.dialogs import pick_files, pick_save_path
from workbench.ui.widgets.quick_pick import QuickPickOption, pick_option
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.status_bar import StatusBar

if TYPE_CHECKING:
    from workbench.evals.compare import Comparison

# The title must not come first, because a right-to-left title would set the direction of the whole text.
DELETE_CONFIRMATION_TEMPLATE = (
    "The run “{}” will be permanently deleted. "
    "The workspace is not modified, and the run's changes can no longer be undone."
)
_BANNER_TOPIC = "import_export"


class RunManagementController:
    """Shows the dialogs for operations on saved runs, and performs the operations."""

    def __init__(
        self,
        run_manager: RunManager,
        view_controller: RunViewController,
        *,
        runs_pane: RunsPane,
        banners: BannerArea,
        status_bar: StatusBar,
        dialog_parent: QWidget,
    ) -> None:
        self._run_manager = run_manager
        self._view_controller = view_controller
        self._runs_pane = runs_pane
        self._banners = banners
        self._status_bar = status_bar
        self._dialog_parent = dialog_parent

    async def rename_run(self, run_id: str) -> None:
        """Ask for a new title for the run `run_id`, and record it."""
        current_title = (await self._run_manager.load_run(run_id)).state.title
        if title := await prompt_for_text(self._dialog_parent, "Rename this run", "Rename", current_title):
            (await self._run_manager.load_run(run_id)).record_event(Renamed(title))
            self._runs_pane.schedule_refresh()

    async def delete_run(self, run_id: str) -> None:
        """Delete the run `run_id` with its draft and search index entries, if the user confirms."""
        matching_titles = (
            RunEntry(summary).title for summary in await asyncio.to_thread(list_runs) if summary.id == run_id
        )
        text = DELETE_CONFIRMATION_TEMPLATE.format(isolate_bidi_text(next(matching_titles, run_id)))
        if not await confirm_action(self._dialog_parent, "Delete this run?", text, "Delete", danger=True):
            return
        await self._run_manager.delete_run(run_id)
        save_draft(run_id, MessageDraft())
        get_draft_blob_store(run_id).delete_all_blobs()
        self._runs_pane.schedule_refresh()
        await asyncio.to_thread(purge_run_from_search_index, run_id)

    async def export_run(self, run_id: str) -> None:
        """Ask for a format and a path, and export the run `run_id`."""
        await preload_modules("workbench.history.exporters")
        from workbench.history.exporters import EXPORT_FORMATS

        options = [
            QuickPickOption(export_format.label, export_format.suffix)
            for export_format in EXPORT_FORMATS.values()
        ]
        if (index := await pick_option(self._dialog_parent, "Export as", options)) is None:
            return
        format_name, export_format = list(EXPORT_FORMATS.items())[index]
        title_words = re.findall(r"\w+", (await self._run_manager.load_run(run_id)).state.title.lower())
        default_file_name = ("-".join(title_words)[:60] or run_id) + export_format.suffix
        if path := await pick_save_path(self._dialog_parent, "Export this run", default_file_name):
            with self._status_bar.show_progress("Exporting…"):
                await asyncio.to_thread(_write_export_file, run_id, format_name, path)
            self._banners.show_banner(_BANNER_TOPIC, f"Exported to {path}")

    async def pick_and_import_files(self) -> None:
        """Show a file dialog and import the selected files."""
        name_filter = "Runs and transcripts (*.json *.jsonl);;All files (*)"
        await self.import_files(await pick_files(self._dialog_parent, "Import runs", name_filter=name_filter))

    async def import_files(self, paths: list[Path]) -> None:
        """Import each of `paths` and open it in replay.

        A failure does not prevent the remaining imports. Errors and warnings are displayed in one banner.
        """
        self._banners.remove_banner(_BANNER_TOPIC)
        await register_active_key()
        diagnostic_messages: list[str] = []
        for path in paths:
            try:
                with self._status_bar.show_progress(f"Importing {path.name}…"):
                    run = await asyncio.to_thread(open_run_file, path, diagnostic_messages.append)
            except WorkbenchError as error:
                diagnostic_messages.append(str(error))
                continue
            self._view_controller.show_run(run)
            if not self._view_controller.replay:
                self._view_controller.toggle_replay()
        if diagnostic_messages:
            self._banners.show_banner(_BANNER_TOPIC, " ".join(diagnostic_messages), severity="warning")

    async def pick_and_compare_run(self, run: Run) -> None:
        """Let the user pick a run to compare with `run`. Raises WorkbenchError if there is no other run."""
        other_summaries = [
            other_summary
            for other_summary in await asyncio.to_thread(list_runs)
            if other_summary.id != run.id
        ]
        if not other_summaries:
            raise WorkbenchError("There is no other run to compare this one with. Fork it or rerun it first.")
        relations_by_run_id = {
            other_summary.id: _get_run_relation(other_summary, run) for other_summary in other_summaries
        }
        other_summaries.sort(
            key=lambda other_summary: (
                relations_by_run_id[other_summary.id] != "original",
                not relations_by_run_id[other_summary.id],
            )
        )
        options = [
            _build_run_option(other_summary, relations_by_run_id[other_summary.id])
            for other_summary in other_summaries
        ]
        if (index := await pick_option(self._dialog_parent, "Compare with", options)) is not None:
            other_summary = other_summaries[index]
            # The original run is displayed on the left.
            is_derived = other_summary.origin and other_summary.origin.source == run.id
            await self.show_comparison(
                *((run.id, other_summary.id) if is_derived else (other_summary.id, run.id))
            )

    async def show_comparison(self, first_run_id: str, second_run_id: str) -> None:
        """Compare `first_run_id` (left) with `second_run_id` (right), and wait for the dialog to close."""
        with self._status_bar.show_progress("Comparing…"):
            await preload_modules("workbench.ui.compare.dialog")
            first_run, second_run, comparison = await asyncio.to_thread(
                _load_and_compare_runs, first_run_id, second_run_id
            )
        from workbench.ui.compare.dialog import CompareDialog

        await run_dialog(CompareDialog(first_run, second_run, comparison, self._dialog_parent))


def _get_run_relation(other_summary: RunSummary, run: Run) -> str:
    """Return how `other_summary` relates to `run`, or an empty string if neither case below applies.

    The source of `run` is "original". A child or sibling of `run` is "fork" or "rerun".
    """
    source_run_id = run.state.origin.source if run.state.origin else None
    if other_summary.id == source_run_id:
        return "original"
    if (
        other_summary.origin
        and other_summary.origin.kind in ("fork", "rerun")
        and other_summary.origin.source in (run.id, source_run_id)
    ):
        return other_summary.origin.kind
    return ""


def _build_run_option(summary: RunSummary, relation: str) -> QuickPickOption:
    hint = " · ".join(filter(None, [relation, _format_update_time(summary.updated_at)]))
    return QuickPickOption(RunEntry(summary).title, hint)


def _format_update_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}"


def _load_and_compare_runs(first_run_id: str, second_run_id: str) -> tuple[Run, Run, "Comparison"]:
    from workbench.evals.compare import compare_runs

    first_run, second_run = Run(first_run_id), Run(second_run_id)
    return first_run, second_run, compare_runs(first_run, second_run)


def _write_export_file(run_id: str, format_name: str, path: Path) -> None:
    from workbench.diff.hunks import format_unified_diff
    from workbench.history.exporters import export_run

    # Load a separate `Run`, because the UI thread may append to the open one during the export.
    write_file_atomically(path, export_run(Run(run_id), format_name, format_unified_diff))
