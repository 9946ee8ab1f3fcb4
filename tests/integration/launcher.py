"""Fork server that runs `workbench` with preloaded imports and can kill it at a given point.

Each stdin line is a JSON object of `launch_process` arguments. Each stdout line is the result as JSON.
"""

import gc
import itertools
import json
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

DEFAULT_COUNTED_EVENTS = {
    "os.rename",
    "os.link",
    "os.remove",
    "os.mkdir",
    "os.rmdir",
    "os.chmod",
    "subprocess.Popen",
}


def launch_process(
    arguments,
    working_directory,
    environment,
    *,
    kill_after_seconds=None,
    kill_at_operation=None,
    counted_events=DEFAULT_COUNTED_EVENTS,
):
    """Run `workbench` in a forked child and return its exit code, stdout, duration and operation count.

    An operation is an audit event in `counted_events`. The child gets SIGKILL `kill_after_seconds` after its
    first output line, or just before operation number `kill_at_operation`, counted from 1.
    """
    (stdout_read_fd, stdout_write_fd), (counter_read_fd, counter_write_fd) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        os.dup2(stdout_write_fd, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(environment["STDERR_PATH"], os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        os.chdir(working_directory)
        os.environ.update(environment)
        # Skip tempfile's writability probe, whose file a kill could leave behind.
        tempfile.tempdir = environment["TMPDIR"]
        sys.addaudithook(_create_audit_hook(counted_events, kill_at_operation, counter_write_fd))
        sys.argv[1:] = arguments
        exit_code = import_module("workbench.__main__").main()
        Path(os.environ["MODULE_LIST_PATH"]).write_text(" ".join(sys.modules))
        sys.exit(exit_code)
    os.close(stdout_write_fd)
    os.close(counter_write_fd)
    with (
        os.fdopen(stdout_read_fd, encoding="utf-8", errors="replace") as output,
        os.fdopen(counter_read_fd, "rb") as counter_pipe,
    ):
        first_line, start_time = output.readline(), time.monotonic()
        timer = threading.Timer(kill_after_seconds or 3600, os.kill, (pid, signal.SIGKILL))
        timer.start()
        stdout = first_line + output.read()
        timer.cancel()
        timer.join()
        duration, exit_code = time.monotonic() - start_time, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return {
            "exit_code": exit_code,
            "stdout": stdout,
            "duration_seconds": duration,
            "operation_count": len(counter_pipe.read()),
        }


def _create_audit_hook(counted_events, kill_index, counter_fd):
    counter = itertools.count(1)

    def count_event(event, arguments):
        if event in counted_events:
            os.write(counter_fd, b".")
            if next(counter) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)

    return count_event


def _preload_modules(module_list_path):
    """Import the modules that the previous child process listed in `module_list_path`."""
    for module in (
        set(module_list_path.read_text().split() if module_list_path.exists() else ()) - sys.modules.keys()
    ):
        with suppress(ImportError):
            import_module(module)
    gc.freeze()


if __name__ == "__main__":
    for line in sys.stdin:
        _preload_modules(Path(os.environ["MODULE_LIST_PATH"]))
        print(json.dumps(launch_process(**json.loads(line))), flush=True)
