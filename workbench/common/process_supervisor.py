"""A program that runs a command and kills its process tree when the command or Workbench exits.

It is a separate process so that it also cleans up after Workbench is killed. One is started for every
command, so it keeps its imports to a minimum.
"""

import ctypes
import os
import sys
import time

# These precede this file's path on the command line. The standalone app uses them to detect this program.
PYTHON_FLAGS = ["-I", "-S"]
SPAWN_FAILED_EXIT_CODE = 127

if sys.platform == "win32":
    import subprocess
    import threading
    from ctypes import wintypes

    EXTENDED_LIMIT_INFORMATION = 9
    KILL_ON_JOB_CLOSE = 0x2000
    SYNCHRONIZE = 0x100000
    INFINITE = 0xFFFFFFFF

    def supervise_command(parent_pid: int, command: list[str]) -> int:
        """Run `command` in a job object and return its exit code. Exit early if `parent_pid` exits.

        Descendants inherit the job, and Windows kills them when this process closes the job's only handle.
        """
        kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel32.CreateJobObjectW.restype = kernel32.OpenProcess.restype = wintypes.HANDLE
        job = wintypes.HANDLE(kernel32.CreateJobObjectW(None, None))
        limits = (wintypes.DWORD * 36)()  # the 64-bit JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = KILL_ON_JOB_CLOSE  # the LimitFlags field
        limits_size = ctypes.sizeof(limits)
        parent_handle = wintypes.HANDLE(kernel32.OpenProcess(SYNCHRONIZE, False, parent_pid))
        if not (
            parent_handle
            and kernel32.SetInformationJobObject(job, EXTENDED_LIMIT_INFORMATION, limits, limits_size)
            and kernel32.AssignProcessToJobObject(job, wintypes.HANDLE(kernel32.GetCurrentProcess()))
        ):
            raise ctypes.WinError(ctypes.get_last_error())

        def exit_with_parent() -> None:
            kernel32.WaitForSingleObject(parent_handle, wintypes.DWORD(INFINITE))
            os._exit(1)

        threading.Thread(target=exit_with_parent, daemon=True).start()
        return subprocess.call(command, stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr)

else:
    import signal
    from contextlib import suppress

    TERMINATION_GRACE_SECONDS = 0.5  # lets a program remove its lock files before SIGKILL
    PR_SET_PDEATHSIG = 1
    PR_SET_CHILD_SUBREAPER = 36
    WAKE_SIGNALS = {signal.SIGCHLD, signal.SIGALRM}
    STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}

    def supervise_command(parent_pid: int, command: list[str]) -> int:
        """Run `command` until it or `parent_pid` exits or a stop signal arrives, then kill its process tree.

        Return the command's exit code, or 128 plus the signal number if a signal ended it.
        """
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a signal that has no handler
        signal.pthread_sigmask(signal.SIG_BLOCK, WAKE_SIGNALS | STOP_SIGNALS)
        _enable_process_monitoring()
        python_ignored_signals = (signal.SIGPIPE, signal.SIGXFSZ)
        child_pid = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=python_ignored_signals
        )
        exit_codes: dict[int, int] = {}
        while (
            child_pid not in exit_codes
            and os.getppid() == parent_pid
            and signal.sigwait(WAKE_SIGNALS | STOP_SIGNALS) in WAKE_SIGNALS
        ):
            _reap_children(exit_codes)
        _terminate_process_tree(child_pid, exit_codes)
        exit_code = exit_codes.get(child_pid, -signal.SIGKILL)
        return exit_code if exit_code >= 0 else 128 - exit_code

    def _enable_process_monitoring() -> None:
        """Arrange for SIGALRM to arrive after the parent exits: immediately on Linux, by polling elsewhere.

        On Linux, also become a subreaper, to adopt descendants that leave the process group.
        """
        if sys.platform == "linux":
            libc = ctypes.CDLL(None)
            libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGALRM))
            libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
        else:
            signal.setitimer(signal.ITIMER_REAL, 1, 1)

    def _terminate_process_tree(process_group_id: int, exit_codes: dict[int, int]) -> None:
        _send_signal(signal.SIGTERM, [-process_group_id, *_list_child_pids()])
        deadline = time.monotonic() + TERMINATION_GRACE_SECONDS
        while _reap_children(exit_codes) and time.monotonic() < deadline:
            time.sleep(0.002)
        _send_signal(signal.SIGKILL, [-process_group_id])
        # Killing a process reparents its children to this one, so repeat until none remain.
        while _reap_children(exit_codes) and _send_signal(signal.SIGKILL, _list_child_pids()):
            time.sleep(0.002)

    def _reap_children(exit_codes: dict[int, int]) -> bool:
        """Add each exited child's code to `exit_codes`. Return whether any child is still running."""
        try:
            while (wait_result := os.waitpid(-1, os.WNOHANG))[0]:
                exit_codes[wait_result[0]] = os.waitstatus_to_exitcode(wait_result[1])
        except ChildProcessError:
            return False
        return True

    def _list_child_pids() -> list[int]:
        try:
            with open(f"/proc/self/task/{os.getpid()}/children", "rb") as children_file:  # noqa: PTH123
                return [int(pid) for pid in children_file.read().split()]
        except FileNotFoundError:
            return []

    def _send_signal(signal_number: int, pids: list[int]) -> bool:
        """Send `signal_number` to each of `pids`. Return whether at least one could be signalled."""
        was_sent = False
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal_number)
                was_sent = True
        return was_sent


def main(arguments: list[str]) -> int:
    """Supervise the command in `arguments`, which start with the parent's PID. Return the exit code."""
    parent_pid, *command = arguments
    try:
        return supervise_command(int(parent_pid), command)
    except OSError as error:
        print(f"{command[0]} could not be started: {error.strerror}", file=sys.stderr)
        return SPAWN_FAILED_EXIT_CODE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
