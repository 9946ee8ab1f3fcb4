"""Runs the `workbench` command as a subprocess, with pipes or a pseudo-terminal."""

import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PROCESS_TIMEOUT_SECONDS = 120
REPOSITORY_ROOT = Path(__file__).parents[2]


class CliRunner:
    """Runs `workbench` from the checkout, or the installed `executable` if one is given."""

    def __init__(self, working_directory, executable=None):
        self.working_directory = working_directory
        self.executable = executable
        self._processes = []

    def __call__(self, *arguments, input=b"", **options):
        """Run the command to completion and return a `CompletedProcess` with decoded output."""
        return self.wait_for_exit(self.start_process(*arguments, **options), input)

    def start_process(self, *arguments, python_flags=(), env=None, **options):
        """Start the command and return its `Popen`. `env` extends the environment; `options` go to Popen."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        program = (
            [self.executable] if self.executable else [sys.executable, "-P", *python_flags, "-m", "workbench"]
        )
        source_environment = {"PYTHONPATH": "" if self.executable else str(REPOSITORY_ROOT)}
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            env=os.environ | source_environment | {"TERM": "xterm"} | (env or {}),
            start_new_session=True,
            **{"cwd": self.working_directory} | pipes | options,
        )
        self._processes.append(process)
        return process

    def wait_for_exit(self, process, input=None):
        """Send `input` to `process` and return a `CompletedProcess`. Fails if stderr has a traceback."""
        stdout, stderr = (
            (data or b"").decode() for data in process.communicate(input, timeout=PROCESS_TIMEOUT_SECONDS)
        )
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def start_in_terminal(self, *arguments, **options):
        """Start the command with stdin and stderr on a pseudo-terminal. Stdout remains a pipe."""
        master_fd, slave_fd = os.openpty()
        process = self.start_process(*arguments, stdin=slave_fd, stderr=slave_fd, **options)
        os.close(slave_fd)
        return PseudoTerminal(process, master_fd)

    def close(self):
        """Kill and reap every process that this runner started."""
        for process in self._processes:
            with process:
                process.kill()


class PseudoTerminal:
    """The master end of the pseudo-terminal that `process` is attached to."""

    def __init__(self, process, master_fd):
        self.process = process
        self._master_fd = master_fd
        self._buffer = b""

    def read_until(self, text):
        """Consume and return the terminal output up to and including `text`."""
        while text.encode() not in self._buffer:
            assert self._read_chunk(), f"Expected {text!r} in the terminal output: {self._buffer.decode()}"
        preceding, matched, self._buffer = self._buffer.partition(text.encode())
        return (preceding + matched).decode()

    def type_text(self, text):
        """Send `text` as keyboard input."""
        os.write(self._master_fd, text.encode())

    def wait_for_exit(self):
        """Wait for exit and return a `CompletedProcess` whose stderr is the unread terminal output."""
        while self._read_chunk():
            pass
        os.close(self._master_fd)
        stdout = self.process.communicate(timeout=PROCESS_TIMEOUT_SECONDS)[0].decode()
        return subprocess.CompletedProcess(
            self.process.args, self.process.returncode, stdout, self._buffer.decode()
        )

    def _read_chunk(self):
        data = b""
        if select.select([self._master_fd], [], [], PROCESS_TIMEOUT_SECONDS)[0]:
            with suppress(OSError):  # Linux raises EIO once the slave end is closed.
                data = os.read(self._master_fd, 65536)
        self._buffer += data
        return data
