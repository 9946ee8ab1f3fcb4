"""Simulates a crash during `workbench undo`."""

import signal
import subprocess
import sys

KILLED_UNDO_SCRIPT = """
import os, signal, sys
from workbench.__main__ import main
remaining_renames, original_replace = int(sys.argv.pop()), os.replace
def replace_or_kill(source, target):
    global remaining_renames
    if remaining_renames:
        original_replace(source, target)
        remaining_renames -= 1
    if not remaining_renames:
        os.kill(os.getpid(), signal.SIGKILL)
os.replace = replace_or_kill
main()
"""


def kill_undo(run, rename_count):
    """Run `workbench undo` on `run`, send it SIGKILL after `rename_count` renames, and reload the log."""
    command = [sys.executable, "-c", KILLED_UNDO_SCRIPT, "undo", run.id, str(rename_count)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    run.load_new_events()
