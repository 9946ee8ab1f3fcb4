"""The `run_command` tool.

Commands run in the sandbox if possible, so their changes can be reviewed and undone.
"""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from workbench.common.errors import WorkbenchError
from workbench.runs.types import Proposal
from workbench.sandbox import process
from workbench.sandbox.bubblewrap import SandboxStartError, create_sandbox, get_sandbox_error
from workbench.sandbox.mounts import has_external_repository
from workbench.sandbox.process import OutputBuffer
from workbench.security.environment import build_child_environment
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult

MAX_COMMAND_BYTES = 30_000 if sys.platform == "win32" else 120_000  # the OS limits an argument's length
MAX_OUTPUT_BYTES = 30_000
RESERVED_NOTE_CHARS = 1_000

# Commands have no terminal, so a pager, an editor or a password prompt would block.
_NON_INTERACTIVE_ENVIRONMENT = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
_GIT_COMMAND_PATTERN = re.compile(r"(?<![\w.-])git(?![\w-])")
_HIDDEN_REPOSITORY_MESSAGE = (
    "This workspace's git repository is kept outside it, so the sandbox hides it and git finds none. "
    "To use git here, give outside_sandbox."
)


class RunCommandArguments(ToolArguments, frozen=True):
    command: str
    timeout: Annotated[float, Meta(gt=0, le=3600, description="Seconds")] = 120
    outside_sandbox: Annotated[str, Meta(description="Why it must run outside the sandbox")] = ""


class RunCommandTool(Tool[RunCommandArguments]):
    """Runs a bash command. The file changes of a sandboxed command are returned as a second proposal."""

    name = "run_command"
    description = (
        "Run a bash command in the workspace; returns its output (start and end, if long) and exit code. "
        "Each call is a new shell with no stdin or terminal. Background processes do not last: they end "
        "with it. On Linux it runs at once in a sandbox: no network, home folder and secret files hidden, "
        ".git read-only, /tmp discarded, and its file changes land only once accepted. If it needs more "
        "(installing packages, git commit), give outside_sandbox: the user is asked first, as they are "
        "wherever no sandbox exists. Prefer the file tools to read, search and edit."
    )
    arguments = RunCommandArguments

    async def prepare(self, arguments: RunCommandArguments, context: ToolContext) -> Proposal:
        _validate_command(arguments.command)
        context.workspace.require_root()
        if reason := arguments.outside_sandbox.strip():
            return _propose_unsandboxed_command(arguments, {"Reason given": reason})
        if sandbox_error := await asyncio.to_thread(get_sandbox_error):
            return _propose_unsandboxed_command(arguments, {"No sandbox": sandbox_error})
        return Proposal("sandboxed", "Run this command in the sandbox?", command=arguments.command)

    async def apply(
        self, arguments: RunCommandArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult | Proposal:
        context.workspace.require_root()
        environment = await asyncio.to_thread(build_child_environment) | _NON_INTERACTIVE_ENVIRONMENT
        argv = [find_bash(), "-c", proposal.command]
        max_output_bytes = max(context.max_result_chars - RESERVED_NOTE_CHARS, RESERVED_NOTE_CHARS)
        output = OutputBuffer(min(max_output_bytes, MAX_OUTPUT_BYTES))
        if proposal.effect == "sandboxed":
            try:
                return await _run_sandboxed_command(argv, environment, output, arguments, context)
            except SandboxStartError as error:
                return _propose_unsandboxed_command(
                    arguments, {"No sandbox": f"The sandbox could not start in this folder: {error}"}
                )
        exit_code = await process.run_process(
            argv,
            working_directory=context.workspace.root,
            environment=environment,
            timeout_seconds=arguments.timeout,
            output=output,
            report_progress=context.report_output,
        )
        return _build_result(exit_code, output, arguments)


async def _run_sandboxed_command(
    argv: list[str],
    environment: dict[str, str],
    output: OutputBuffer,
    arguments: RunCommandArguments,
    context: ToolContext,
) -> ToolResult | Proposal:
    with create_sandbox(context.workspace) as sandbox:
        exit_code = await sandbox.run_command(
            argv,
            environment=environment,
            can_read=context.can_read,
            timeout_seconds=arguments.timeout,
            output=output,
            report_progress=context.report_output,
        )
        if exit_code is None:  # the command timed out, so its files may be incomplete
            return _build_result(exit_code, output, arguments, "None of its file changes were kept.")
        try:
            overlay_changes = await sandbox.collect_changes(context.blobs)
        except (WorkbenchError, OSError) as error:
            result = _build_result(
                exit_code, output, arguments, f"None of its file changes were kept. {error}"
            )
            return ToolResult(result.text, "changes not kept", failed=True)
    git_notes = _build_git_notes(exit_code, output, arguments, context)
    result = _build_result(exit_code, output, arguments, *overlay_changes.notes, *git_notes)
    if not overlay_changes.changes:
        return result
    return Proposal(
        "change",
        "Keep this command's changes?",
        changes=overlay_changes.changes,
        command=arguments.command,
        cautions=overlay_changes.cautions,
        output=result.text,
        summary=result.summary,
    )


def _build_git_notes(
    exit_code: int, output: OutputBuffer, arguments: RunCommandArguments, context: ToolContext
) -> list[str]:
    """Return a note if `arguments.command` appears to use git and the sandbox hides the repository.

    Git use is detected in the command, or in `output` if `exit_code` is non-zero. Both checks are needed: a
    pipeline can mask git's exit code, and a script can run git without the command naming it.
    """
    uses_git = _GIT_COMMAND_PATTERN.search(arguments.command) or (
        exit_code and _GIT_COMMAND_PATTERN.search(output.get_text())
    )
    if uses_git and has_external_repository(context.workspace.root):
        return [_HIDDEN_REPOSITORY_MESSAGE]
    return []


def _validate_command(command: str) -> None:
    if not command.strip() or "\0" in command:
        raise WorkbenchError("The command is empty or contains a NUL character.")
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise WorkbenchError(
            f"The command is over {MAX_COMMAND_BYTES:,} bytes. Write it to a file and run that."
        )


def find_bash() -> str:
    """Return the path of bash, which is used on every platform because rules parse commands as bash.

    Falls back to /bin/sh on POSIX. On Windows, raises WorkbenchError unless Git for Windows is installed.
    """
    if sys.platform != "win32":
        return shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/sh"
    # On Windows, `bash` on PATH is the WSL launcher, and `shutil.which` searches the current directory first.
    git_paths = (Path(entry, "git.exe") for entry in os.get_exec_path() if Path(entry).is_absolute())
    for git_path in git_paths:
        for directory in git_path.parents[:3] if git_path.is_file() else ():
            if (bash_path := directory / "bin" / "bash.exe").is_file():
                return str(bash_path)
    raise WorkbenchError("Commands need bash. Install Git for Windows, which includes it.")


def _propose_unsandboxed_command(arguments: RunCommandArguments, reason_fields: dict[str, str]) -> Proposal:
    return Proposal(
        "command", "Run this command outside the sandbox?", command=arguments.command, fields=reason_fields
    )


def _build_result(
    exit_code: int | None, output: OutputBuffer, arguments: RunCommandArguments, *notes: str
) -> ToolResult:
    """Return a result with `output`, the exit status and `notes`. `exit_code` is None after a timeout."""
    output_text = output.get_text().rstrip() or "(no output)"
    if exit_code is None:
        summary, status_line = "timed out", f"Stopped at its timeout of {arguments.timeout:g} s."
    else:
        summary, status_line = f"exit code {exit_code}", f"Exit code {exit_code}."
    return ToolResult("\n".join([output_text, "", status_line, *notes]), summary, failed=exit_code != 0)
