"""The `workbench run` and `rerun` subcommands, which send requests to the model."""

import asyncio
import shlex
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from pathlib import Path
from subprocess import list2cmdline

from msgspec.structs import replace

from workbench.agent.agent import Agent
from workbench.agent.launcher import RunLauncher, RunOptions, is_confirmation_required, resolve_workspace
from workbench.agent.services import Services
from workbench.cli.approval import create_approver, create_rejecting_approver, prompt_for_mcp_trust
from workbench.cli.exit_codes import EXIT_CODE_BY_ENDING, ExitCode, UsageError
from workbench.cli.history import open_run, print_comparison
from workbench.cli.keys import load_key_interactively
from workbench.cli.progress import ProgressReporter, stream_json_events
from workbench.cli.stdin import (
    install_interrupt_handler,
    is_interactive_terminal,
    prompt_for_confirmation,
    read_input_text,
)
from workbench.cli.terminal import stderr, stdout
from workbench.cli.transcript import format_usage_totals
from workbench.evals.rerun import execute_rerun, get_recorded_model, get_recorded_system_prompt
from workbench.history.run_store import RunStore
from workbench.runs.events import LeftOut, TurnEnded
from workbench.runs.rows import get_last_answer
from workbench.runs.run import Run
from workbench.settings.keys import get_active_endpoint
from workbench.settings.rule_store import SettingsRuleStore
from workbench.settings.schema import Limits, Settings
from workbench.settings.store import load_settings


class CommandRunner:
    """Runs one async subcommand. An interrupt stops the agent's turn, or else cancels the subcommand."""

    def __init__(self, services: Services) -> None:
        self.launcher = RunLauncher(services, SettingsRuleStore(), RunStore())
        self.progress = ProgressReporter()
        self._agent: Agent | None = None

    def run_command(self, command: Callable[[], Awaitable[ExitCode]]) -> ExitCode:
        """Run `command` on a new event loop, close the services, and return the exit code."""
        # Output that the user's tools print is not part of the answer. Standard error is unbuffered, so
        # redirecting `sys.stdout` to it also keeps that output in order with the progress lines.
        stdout.redirect_other_writers()
        with redirect_stdout(sys.stderr):
            return asyncio.run(self._run_with_interrupt_handler(command))

    def attach_agent(self, agent: Agent) -> None:
        """Report the progress of `agent`, and direct interrupts to it."""
        self._agent = agent
        self.progress.subscribe_to_run(agent.run)

    async def _run_with_interrupt_handler(self, command: Callable[[], Awaitable[ExitCode]]) -> ExitCode:
        task = asyncio.ensure_future(command())
        install_interrupt_handler(
            lambda: self._agent.stop_turn() if self._agent and self._agent.is_busy else task.cancel()
        )
        try:
            return await task
        except asyncio.CancelledError:
            return ExitCode.INTERRUPTED
        finally:
            await self.launcher.services.close()


def handle_run_command(arguments: Namespace) -> ExitCode:
    """Run one turn for `arguments.prompt`, print the answer, and return the exit code for its ending."""
    prompt = read_input_text() if arguments.prompt == "-" else arguments.prompt
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    runner = CommandRunner(Services(arguments.tools, arguments.mcp_config))
    return runner.run_command(lambda: _run_prompt(runner, prompt, arguments))


async def _run_prompt(runner: CommandRunner, prompt: str, arguments: Namespace) -> ExitCode:
    resumed_run = None if arguments.resume is None else open_run(arguments.resume)
    refused_seq = _get_refused_entry_seq(resumed_run) if arguments.leave_out else None
    workspace = await _resolve_workspace(arguments.workspace, resumed_run)
    if arguments.approve == "ask" and is_interactive_terminal():
        await prompt_for_mcp_trust(workspace)
    settings = await _load_settings_and_key()
    start_index = len(resumed_run.events) if resumed_run else 0
    options = RunOptions(
        settings,
        workspace,
        create_approver(arguments.approve, runner.progress),
        resumed_run,
        model=arguments.model,
        mode=arguments.approve if arguments.approve in ("edits", "all") else "ask",
        limits=_apply_limit_arguments(settings.limits, arguments),
    )
    agent = await runner.launcher.start_run(options)
    run = agent.run
    runner.attach_agent(agent)
    if arguments.json:
        stream_json_events(run, start_index, on_failure=agent.stop_turn)
    if refused_seq is not None:
        run.record_event(LeftOut(refused_seq))
    end_event = await agent.send_message(prompt)

    if end_event.ending == "done" and not arguments.json:
        stdout.write_line(get_last_answer(run.rows).rstrip())
    stderr.write_line(f"Run {run.id}: {format_usage_totals(run.metrics.turn_totals)}", "dim")
    if end_event.ending != "done":
        stderr.write_line(f"To continue it: {_format_resume_command(run, end_event, arguments)}", "dim")
    return EXIT_CODE_BY_ENDING[end_event.ending]


def _format_resume_command(run: Run, end_event: TurnEnded, arguments: Namespace) -> str:
    """Return a shell command that resumes `run`, repeating the `arguments` that a run does not store."""
    argv = ["workbench", "run", "--resume", run.id]
    argv += ["--leave-out"] if end_event.suspect is not None else []
    argv += ["--approve", arguments.approve] if arguments.approve != "ask" else []
    argv += ["--mcp-config", str(arguments.mcp_config)] if arguments.mcp_config else []
    argv += [token for path in arguments.tools for token in ("--tools", str(path))]
    return (list2cmdline if sys.platform == "win32" else shlex.join)([*argv, "Continue."])


def _get_refused_entry_seq(run: Run | None) -> int:
    end_events = [event for event in run.events if isinstance(event, TurnEnded)] if run else []
    if not end_events or (suspect_seq := end_events[-1].suspect) is None:
        raise UsageError("--leave-out needs --resume, with a run that ended because an item was refused.")
    return suspect_seq


async def _resolve_workspace(requested_path: Path | None, resumed_run: Run | None) -> Path:
    if (workspace := resolve_workspace(requested_path, resumed_run)) is None:
        raise UsageError("The imported run has no workspace yet. Choose one with --workspace.")
    if is_confirmation_required(workspace, resumed_run):
        warning = f"In {workspace} the model could read all your files without asking."
        if not is_interactive_terminal():
            raise UsageError(
                f"{warning} Choose a project's folder with --workspace, or confirm in a terminal."
            )
        stderr.write_line(warning, "yellow")
        if not await prompt_for_confirmation("Use this folder anyway?"):
            raise asyncio.CancelledError
    return workspace


def handle_rerun_command(arguments: Namespace) -> ExitCode:
    """Rerun `arguments.run` without side effects and print how the result differs from the original."""
    runner = CommandRunner(Services())
    return runner.run_command(lambda: _execute_and_compare_rerun(runner, arguments))


async def _execute_and_compare_rerun(runner: CommandRunner, arguments: Namespace) -> ExitCode:
    original_run = open_run(arguments.run)
    options = RunOptions(
        await _load_settings_and_key(),
        Path(original_run.state.workspace or Path.cwd()),
        create_rejecting_approver("A rerun does not prompt for approval."),
        original_run,
        model=arguments.model or get_recorded_model(original_run),
        system_prompt=read_input_text(arguments.system_file) if arguments.system_file else None,
        load_extensions=False,
    )
    config = await runner.launcher.create_config(options)
    if not arguments.system_file:
        config.system_prompt = get_recorded_system_prompt(original_run) or config.system_prompt

    new_run = await execute_rerun(original_run, config, runner.attach_agent)
    stderr.write_line(f"Run {new_run.id}: {format_usage_totals(new_run.metrics.run_totals)}", "dim")
    exit_code = print_comparison(original_run, new_run)
    match status := new_run.metrics.status:
        case "failed" | "limit" | "stopped" if (status, original_run.metrics.status) != ("limit", "limit"):
            return EXIT_CODE_BY_ENDING[status]  # comparing an incomplete rerun is inconclusive
        case _:
            return exit_code


async def _load_settings_and_key() -> Settings:
    settings = load_settings()
    await load_key_interactively(get_active_endpoint(settings))
    return settings


def _apply_limit_arguments(limits: Limits, arguments: Namespace) -> Limits:
    overrides = {"steps": arguments.max_steps, "tokens": arguments.max_tokens, "cost": arguments.max_cost}
    return replace(limits, **{name: value for name, value in overrides.items() if value})
