"""Determining a run's workspace. An imported log's workspace is untrusted until the user selects one."""

from pathlib import Path

from workbench.common.errors import WorkbenchError
from workbench.runs.events import RunCreated, WorkspaceChosen
from workbench.runs.run import Run
from workbench.workspace.paths import Workspace


def get_run_workspace(run: Run) -> Workspace:
    """Return the current workspace of `run`. Raise WorkbenchError if it has none or it is unusable."""
    if run.state.workspace is None or (
        run.state.has_origin("import") and not get_workspace_selection_seq(run)
    ):
        raise WorkbenchError("This run has no workspace on this computer. Choose one for it first.")
    workspace = Workspace(Path(run.state.workspace))
    workspace.require_root()
    return workspace


def find_event_workspace(run: Run, seq: int) -> Workspace | None:
    """Return the workspace that was current at the event `seq`.

    The event's changes were approved for that workspace.
    Return None if there was none or its directory no longer exists.
    """
    roots = [
        event.workspace
        for event in run.events
        if isinstance(event, RunCreated | WorkspaceChosen) and event.seq < seq
    ]
    return Workspace(Path(roots[-1])) if roots and roots[-1] and Path(roots[-1]).is_dir() else None


def get_workspace_selection_seq(run: Run) -> int:
    """Return the seq of the latest `WorkspaceChosen` event, or 0 if there is none."""
    return max((event.seq for event in run.events if isinstance(event, WorkspaceChosen)), default=0)
