"""Exceptions that all layers share."""

from pathlib import Path


class WorkbenchError(Exception):
    """An expected failure, whose message gives the user or the model the cause and the next step."""


class WorkspaceNotFoundError(WorkbenchError):
    """The workspace's root directory does not exist."""

    def __init__(self, root: Path) -> None:
        super().__init__(f"The workspace {root} was not found. Restore it, or choose another.")
