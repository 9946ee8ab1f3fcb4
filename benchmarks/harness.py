"""Runs benchmark programs with a virtual display, a mock API server and temporary directories."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks.sample import Sample
from tests.support.server import MockApiServer
from workbench.settings.schema import Limits
from workbench.settings.store import save_settings

PROCESS_TIMEOUT_SECONDS = 300
_NO_TELEMETRY_ENVIRONMENT = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}


class ProgramFailedError(Exception):
    """A benchmark program exited with a non-zero code."""


@dataclass
class BenchmarkHarness:
    """Runs each program as a subprocess, so the server's CPU time and memory are not attributed to it."""

    temp_directory: Path
    display: str
    server: MockApiServer
    repeat_count: int
    workspace: Path = field(init=False)
    home: Path = field(init=False)

    def reset_state(self) -> None:
        """Switch to an empty `home` and `workspace`. Runs that this process saves also go to `home`."""
        directory = Path(mkdtemp(dir=self.temp_directory))
        self.workspace, self.home = directory / "project", directory / "home"
        self.workspace.mkdir()
        self.server.requests.clear()
        self.server.set_default_response(None)
        os.environ["WORKBENCH_HOME"] = str(self.home)
        save_settings(recent_workspaces=[str(self.workspace)], limits=Limits(None, None, None))

    def run_program(self, program: str, *arguments: object) -> Any:
        """Run the module `benchmarks.programs.<program>`, and return its last output line parsed as JSON.

        Raises ProgramFailedError if it exits with a non-zero code.
        """
        # -P keeps a checkout in the working directory from shadowing the installed package.
        command = [sys.executable, "-P", "-m", f"benchmarks.programs.{program}", *map(str, arguments)]
        result = subprocess.run(
            command,
            cwd=self.workspace,
            env=self._build_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PROCESS_TIMEOUT_SECONDS,
        )
        if result.returncode:
            raise ProgramFailedError(
                f"{' '.join(command[3:])} exited with code {result.returncode}:\n{result.stderr[-3000:]}"
            )
        return json.loads(result.stdout.splitlines()[-1])

    def run_scenario(self, scenario: str, *arguments: object) -> dict[str, Sample]:
        """Run `programs.scenarios.run_<scenario>` in the real window, and return its samples by name."""
        # The saved window state would reopen the previous scenario's run.
        (self.home / "window.json").unlink(missing_ok=True)
        samples = self.run_program("window", scenario, *arguments)
        return {name: Sample(*fields) for name, fields in samples.items()}

    def run_command(self, *arguments: object) -> Sample:
        """Run `workbench` with `arguments`, and return a sample that covers the process's lifetime."""
        start_time = time.monotonic()
        cpu_seconds, peak_memory_mib = self.run_program("command", *arguments)
        return Sample(time.monotonic() - start_time, cpu_seconds, peak_memory_mib)

    def _build_environment(self) -> dict[str, str]:
        """Inherit only PATH, so that programs cannot use a real key, endpoint, proxy or keyring."""
        return {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.temp_directory / "user"),
            "DISPLAY": self.display,
            "PYTHONPATH": str(self.temp_directory / "modules"),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "WORKBENCH_HOME": str(self.home),
            **_NO_TELEMETRY_ENVIRONMENT,
            **self.server.environment,
        }


@contextmanager
def open_harness(repeat_count: int) -> Iterator[BenchmarkHarness]:
    """Start Xvfb and the mock server, and yield a harness. Call its `reset_state` before using it."""
    with (
        TemporaryDirectory() as temp_name,
        _start_virtual_display() as display,
        MockApiServer(strict=False) as server,
    ):
        temp_directory = Path(temp_name).resolve()
        for directory in ("user", "modules"):
            (temp_directory / directory).mkdir()
        (temp_directory / "modules" / "benchmarks").symlink_to(Path(__file__).parent)
        yield BenchmarkHarness(temp_directory, display, server, repeat_count)


@contextmanager
def _start_virtual_display() -> Iterator[str]:
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as xvfb:
        assert xvfb.stdout
        try:
            yield f":{xvfb.stdout.readline().strip()}"
        finally:
            xvfb.terminate()
