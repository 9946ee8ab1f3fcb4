"""Starts Workbench and runs a scenario. The arguments are the scenario's name and its arguments."""

import json
import os
import sys

from benchmarks.programs.launcher import launch_application

if __name__ == "__main__":
    # The arguments go through the environment because Workbench parses sys.argv.
    os.environ["BENCHMARK_SCENARIO"] = json.dumps(sys.argv[1:])
    launch_application("benchmarks.programs.scenario_runner:start_scenario")
