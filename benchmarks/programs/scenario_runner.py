"""Waits until the window is idle, runs one scenario, and prints its samples."""

import gc
import json
import os
import sys

from benchmarks.programs import scenarios
from benchmarks.programs.ui_driver import UiDriver
from workbench.ui.composition_root import CompositionRoot
from workbench.ui.tasks import error_signals, spawn_task


def start_scenario(composition_root: CompositionRoot) -> None:
    """Schedule the scenario in BENCHMARK_SCENARIO. Any error that the window reports exits the process."""
    error_signals.error_reported.connect(lambda message, details: _exit_with_error(details or message))
    arguments = json.loads(os.environ["BENCHMARK_SCENARIO"])
    spawn_task(_run_scenario(UiDriver(composition_root), *arguments))


async def _run_scenario(driver: UiDriver, scenario: str, *arguments: str) -> None:
    driver.window.activateWindow()
    async with driver.measure_time("preload"):
        await driver.wait_until(gc.isenabled)  # Preloading enables garbage collection as its last step.
    await driver.wait_until_idle()
    await vars(scenarios)[f"run_{scenario}"](driver, *arguments)
    print(json.dumps(driver.samples), flush=True)
    driver.composition_root.shutdown_controller.shutdown_requested.set()


def _exit_with_error(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    os._exit(1)
