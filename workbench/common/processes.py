"""Command lines and flags for starting child processes."""

import os
import subprocess
import sys
from collections.abc import Sequence

from workbench.common import process_supervisor

if sys.platform == "win32":
    CREATION_FLAGS = subprocess.CREATE_NO_WINDOW
else:
    CREATION_FLAGS = 0


def build_supervised_command(command: Sequence[str]) -> list[str]:
    """Return a command line that runs `command` under `process_supervisor`.

    All descendants are killed when the command exits, the supervisor is terminated or Workbench exits. The
    current process must be the supervisor's direct parent. Standard streams and the exit code pass through.
    """
    return [
        sys.executable,
        *process_supervisor.PYTHON_FLAGS,
        process_supervisor.__file__,
        str(os.getpid()),
        *command,
    ]
