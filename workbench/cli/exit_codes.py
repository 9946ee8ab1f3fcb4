"""The exit codes of the subcommands."""

from enum import IntEnum

from workbench.common.errors import WorkbenchError
from workbench.runs.events import Ending


class ExitCode(IntEnum):
    """A process exit status. The values are documented, so they must not change."""

    DONE = 0
    FAILED = 1
    USAGE = 2
    LIMIT = 3
    DIFFERENT = 4
    INTERRUPTED = 130


EXIT_CODE_BY_ENDING: dict[Ending, ExitCode] = {
    "done": ExitCode.DONE,
    "failed": ExitCode.FAILED,
    "limit": ExitCode.LIMIT,
    "stopped": ExitCode.INTERRUPTED,
    "interrupted": ExitCode.INTERRUPTED,
}


class UsageError(WorkbenchError):
    """A usage error that the argument parser cannot detect. The process exits with `ExitCode.USAGE`."""
