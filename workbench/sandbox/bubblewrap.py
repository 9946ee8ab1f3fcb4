"""Running a command under bubblewrap, without network access and with its writes captured in an overlay."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from workbench.runs.blob_store import BlobStore
from workbench.sandbox import process
from workbench.sandbox.mounts import build_mount_options, build_sandbox_environment
from workbench.sandbox.overlay_changes import OverlayChanges, collect_overlay_changes, find_overlay_writes
from workbench.sandbox.overlay_directories import (
    create_overlay_directory,
    create_whiteouts,
    is_opaque_directory,
)
from workbench.sandbox.process import OutputBuffer
from workbench.sandbox.workspace_scan import WorkspaceScan, scan_workspace
from workbench.workspace.paths import Workspace

PROBE_TIMEOUT_SECONDS = 10

# Unless its capabilities are dropped, root could unmount the read-only bind mount over .git.
_ISOLATION_OPTIONS = (
    "--unshare-all",
    "--unshare-user",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
)


class SandboxStartError(Exception):
    """The command did not start, for example because a workspace with a mount point cannot be overlaid."""


@cache
def get_sandbox_error() -> str | None:
    """Return why commands cannot be sandboxed on this system and how to fix that, or None if they can.

    The first call blocks while it runs a probe command. The result is cached.
    """
    if sys.platform != "linux":
        return "The sandbox is available only on Linux."
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed. Install the package bubblewrap, version 0.11 or later."
    try:
        error_message = _probe_sandbox()
    except (OSError, subprocess.TimeoutExpired) as error:
        error_message = str(error)
    if not error_message:
        return None
    return f"The sandbox needs bubblewrap 0.11 or later and unprivileged user namespaces ({error_message})."


class Sandbox:
    """The sandbox for a single command. Use `create_sandbox` to create one."""

    def __init__(self, workspace: Workspace, overlay_directory: Path) -> None:
        self._workspace = workspace
        self._overlay_directory = overlay_directory
        self._scan = WorkspaceScan()
        # A ctime is used because the clock for file timestamps lags behind the system clock.
        self._start_time_ns = overlay_directory.stat().st_ctime_ns

    async def run_command(
        self,
        command: Sequence[str],
        *,
        environment: Mapping[str, str],
        can_read: Callable[[str], bool],
        timeout_seconds: float,
        output: OutputBuffer,
        report_progress: Callable[[str], None],
    ) -> int | None:
        """Run `command` in the sandbox, with the arguments and result of `process.run_process`.

        Secret files, and workspace paths for which `can_read` is false, are hidden from the command. Raise
        SandboxStartError if it does not start.
        """
        bwrap_command = await asyncio.to_thread(self._prepare_sandbox_command, environment, can_read)
        with tempfile.TemporaryFile(dir=self._overlay_directory) as status_file:
            exit_code = await process.run_process(
                [*bwrap_command, "--json-status-fd", str(status_file.fileno()), "--", *command],
                working_directory=self._overlay_directory,
                environment=build_sandbox_environment(environment),
                timeout_seconds=timeout_seconds,
                output=output,
                report_progress=report_progress,
                inherited_descriptors=[status_file.fileno()],
            )
            status_file.seek(0)
            # bubblewrap reports an exit code only if the command started.
            if exit_code is not None and b'"exit-code"' not in status_file.read():
                raise SandboxStartError(output.get_text().strip())
        return exit_code

    async def collect_changes(self, blobs: BlobStore) -> OverlayChanges:
        """Return the command's writes as unapplied changes. See `collect_overlay_changes` for the errors."""
        return await asyncio.to_thread(self._read_changes, blobs)

    def _prepare_sandbox_command(
        self, environment: Mapping[str, str], can_read: Callable[[str], bool]
    ) -> list[str]:
        self._scan = scan_workspace(self._workspace, can_read)
        return _prepare_bubblewrap_command(
            self._workspace.root, self._overlay_directory, self._scan, environment
        )

    def _read_changes(self, blobs: BlobStore) -> OverlayChanges:
        writes = find_overlay_writes(
            self._workspace.root, self._overlay_directory / "upper", self._scan.hidden_paths
        )
        return collect_overlay_changes(self._workspace, writes, self._scan, self._start_time_ns, blobs)


@contextmanager
def create_sandbox(workspace: Workspace) -> Iterator[Sandbox]:
    """Yield a sandbox for `workspace`, and remove its overlay in the background on exit."""
    with create_overlay_directory(workspace.root) as overlay_directory:
        yield Sandbox(workspace, overlay_directory)


def _prepare_bubblewrap_command(
    root: Path, overlay_directory: Path, scan: WorkspaceScan, environment: Mapping[str, str]
) -> list[str]:
    create_whiteouts(scan.hidden_paths, root, overlay_directory / "upper")
    executable = shutil.which("bwrap") or "bwrap"
    return [executable, *_ISOLATION_OPTIONS, *build_mount_options(root, overlay_directory, scan, environment)]


def _probe_sandbox() -> str:
    """Run a test command in a sandbox and return an error message, or "" on success.

    Support depends on the kernel, the distribution and the file system, so only a real run is conclusive.
    """
    with (
        create_overlay_directory() as temp_directory,
        create_overlay_directory(root := temp_directory / "upper") as overlay_directory,
    ):
        (root / "hidden").touch()
        (root / "directory").mkdir()
        scan = WorkspaceScan(hidden_paths={"hidden"})
        bwrap_command = _prepare_bubblewrap_command(root, overlay_directory, scan, {})
        script = "test ! -e hidden && rmdir directory && mkdir directory"
        result = subprocess.run(
            [*bwrap_command, "--", "/bin/sh", "-c", script],
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_TIMEOUT_SECONDS,
            check=False,
        )
        if result.returncode == 0 and is_opaque_directory(overlay_directory / "upper" / "directory"):
            return ""
        stderr = result.stderr.decode(errors="replace").strip()
        return stderr or f"{overlay_directory.parent} does not support overlay mounts"
