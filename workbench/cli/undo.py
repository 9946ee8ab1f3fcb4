"""The `workbench undo` subcommand."""

import asyncio
from argparse import Namespace

from workbench.agent.recovery import recover_run
from workbench.cli.exit_codes import ExitCode
from workbench.cli.history import open_run
from workbench.cli.stdin import install_interrupt_handler
from workbench.cli.terminal import stderr, stdout
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.runs.events import Noted, Undone
from workbench.runs.file_versions import is_directory_change
from workbench.runs.run import Run
from workbench.runs.types import Change
from workbench.settings.keys import get_active_endpoint, load_key
from workbench.settings.store import load_settings
from workbench.workspace.paths import MAX_PATH_CHARS
from workbench.workspace.undo import apply_undo_plan, plan_run_undo


def handle_undo_command(arguments: Namespace) -> ExitCode:
    """Revert all file changes of `arguments.run` and print them. Return FAILED if a path was skipped.

    Raises WorkbenchError, without reverting, if a path was modified after the run.
    """
    return asyncio.run(_undo_run(open_run(arguments.run)))


async def _undo_run(run: Run) -> ExitCode:
    # A file that contained the key is stored masked, so restoring it requires the key.
    await load_key(get_active_endpoint(load_settings()))
    is_undo_recovered = _recover_run_and_print_changes(run)
    undo_plan = plan_run_undo(run)
    if undo_plan.conflicts:
        paths_text = _format_path_list(undo_plan.conflicts)
        raise WorkbenchError(f"Nothing was undone, because these paths changed after the run:{paths_text}")
    # Ignore an interrupt from here on, so that the undo is fully applied and recorded.
    install_interrupt_handler(lambda: None)
    applied_changes = await apply_undo_plan(run, undo_plan)
    _print_changes(applied_changes)
    if undo_plan.skipped_paths:
        paths_text = _format_path_list(undo_plan.skipped_paths)
        stderr.write_line(f"These paths cannot be restored and were left unchanged:{paths_text}", "yellow")
        return ExitCode.FAILED
    if not (applied_changes or is_undo_recovered):
        stderr.write_line("There is nothing to undo.")
    return ExitCode.DONE


def _recover_run_and_print_changes(run: Run) -> bool:
    """Recover `run` after a crash, and return whether that completed an interrupted undo."""
    start_index = len(run.events)
    recover_run(run)
    for event in run.events[start_index:]:
        if isinstance(event, Undone):
            _print_changes(event.changes)
        elif isinstance(event, Noted):
            stderr.write_line(event.text, "yellow")
    return any(isinstance(event, Undone) for event in run.events[start_index:])


def _print_changes(applied_changes: list[Change]) -> None:
    stdout.write_segments((f"{_format_change(change)}\n", "") for change in applied_changes)


def _format_change(change: Change) -> str:
    display_path = format_single_line(change.path, MAX_PATH_CHARS) + "/" * is_directory_change(change)
    return f"{'restored' if change.after else 'removed '}  {display_path}"


def _format_path_list(paths: list[str]) -> str:
    return "".join(f"\n    {format_single_line(path, MAX_PATH_CHARS)}" for path in paths)
