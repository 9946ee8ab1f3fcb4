"""Runs the `workbench` command, then prints its CPU time and peak memory."""

import json
import sys
import time

from benchmarks.sample import get_peak_memory
from workbench.__main__ import main
from workbench.cli.terminal import stdout

RUNS_DIFFER_EXIT_CODE = 4

if __name__ == "__main__":
    if (exit_code := main()) not in (0, RUNS_DIFFER_EXIT_CODE):
        sys.exit(exit_code)
    stdout.write_line("\n" + json.dumps([time.process_time(), get_peak_memory()]))
