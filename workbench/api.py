"""The Python API: run the agent from a script, with the same loop, rules and saved runs as the window."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast, get_args

import msgspec

from workbench.agent.agent import Agent
from workbench.agent.launcher import RunLauncher, RunOptions, is_confirmation_required, resolve_workspace
from workbench.agent.services import Services
from workbench.approval.requests import Answer, Question
from workbench.common.errors import WorkbenchError
from workbench.common.startup import PYDANTIC_LOCK
from workbench.common.threads import run_in_daemon_thread
from workbench.history.run_store import RunStore
from workbench.history.search import find_run
from workbench.runs.events import Ending, Event, TurnEnded
from workbench.runs.rows import get_last_answer
from workbench.runs.run import Run
from workbench.runs.types import Usage
from workbench.settings.keys import register_active_key
from workbench.settings.rule_store import SettingsRuleStore
from workbench.settings.schema import Limits, Mode
from workbench.settings.store import load_settings
from workbench.tools.base import Tool
from workbench.tools.python.decorator import ToolFunction, tool

__all__ = ["Answer", "Limits", "Question", "Report", "WorkbenchError", "run", "run_async", "tool"]

AnyPath = str | os.PathLike[str]
NO_APPROVER_ANSWER = Answer(
    False, by="mode", reason="The call needs approval, but the script has no `approve` callback."
)


class Options(TypedDict, total=False):
    """The keyword arguments of `run` and `run_async`, described in docs/python-api.md."""

    workspace: AnyPath
    tools: Sequence[Callable[..., object] | AnyPath]
    mcp_config: AnyPath
    approve: Callable[[Question], bool | Answer | Awaitable[bool | Answer]]
    mode: Mode | Literal["all"]
    limits: Limits
    model: str
    system_prompt: str
    on_event: Callable[[Event], object]
    resume: AnyPath
    allow_wide_workspace: bool


@dataclass(frozen=True)
class Report:
    """The outcome, usage and events of one turn."""

    answer: str  # the model's last answer
    ending: Ending
    message: str  # unless `ending` is "done": what happened and what to do next
    steps: int
    usage: Usage
    cost: float | None  # US dollars; None when a price is unknown
    run_id: str
    path: Path  # the run's log file
    events: list[Event] = field(repr=False)


def run(prompt: str | None, **options: Unpack[Options]) -> Report:
    """Call `run_async` with `prompt` and `options` on a new event loop, and block until the turn ends.

    Raises WorkbenchError if an event loop is already running in this thread.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise WorkbenchError("An event loop is already running. Use `await workbench.run_async(...)`.")
    return asyncio.run(run_async(prompt, **options))


async def run_async(prompt: str | None, **options: Unpack[Options]) -> Report:
    """Run one turn and return its report.

    The turn belongs to a new run, or to the saved run that the `resume` option names. With `resume`, a
    `prompt` of None continues without a new message. Raises TypeError for an unknown option or one of the
    wrong type, and WorkbenchError if the turn cannot start. Cancelling the task stops the turn and saves the
    run.
    """
    options = cast(Options, {name: value for name, value in options.items() if value is not None})
    _validate_options(prompt, options)
    resumed_run = await _load_resumed_run(options["resume"]) if "resume" in options else None
    adapter = _CallbackAdapter(options)
    run_options = RunOptions(
        workspace=_resolve_workspace(options, resumed_run),
        settings=load_settings(),
        approver=adapter.request_approval,
        run=resumed_run,
        model=options.get("model"),
        system_prompt=options.get("system_prompt"),
        mode=options.get("mode", "ask"),
        limits=options.get("limits"),
    )
    start_index = len(resumed_run.events) if resumed_run and resumed_run.rows else 0
    services = await asyncio.to_thread(_create_services, options)
    try:
        agent = await RunLauncher(services, SettingsRuleStore(), RunStore()).start_run(run_options)
        return await adapter.run_turn(agent, prompt, start_index)
    finally:
        await services.close()


class _CallbackAdapter:
    """Calls `approve` and `on_event`. An exception in either stops the turn, and `run_turn` raises it."""

    def __init__(self, options: Options) -> None:
        self._approve, self._on_event = options.get("approve"), options.get("on_event")
        self._approval_lock = asyncio.Lock()
        self._callback_error: BaseException | None = None
        self._next_event_index = 0
        self._agent: Agent

    async def run_turn(self, agent: Agent, prompt: str | None, start_index: int) -> Report:
        """Run one turn of `agent`, passing the events from `start_index` onwards to `on_event`."""
        self._agent, run = agent, agent.run
        self._next_event_index = start_index
        run.add_listener(self._emit_new_events)
        end_event = await (agent.resume_turn() if prompt is None else agent.send_message(prompt))
        if self._callback_error:
            raise self._callback_error
        return _build_report(run, end_event, start_index)

    async def request_approval(self, question: Question) -> Answer:
        """Return the `approve` callback's answer to `question`, or a rejection if there is no callback.

        A lock ensures that the callback receives one question at a time.
        """
        if self._approve is None:
            return NO_APPROVER_ANSWER
        async with self._approval_lock:
            try:
                answer = await run_in_daemon_thread(self._approve, question)  # it may block on input()
                answer = await answer if inspect.isawaitable(answer) else answer
                if not isinstance(answer, bool | Answer):
                    raise TypeError(f"approve must return True, False or an Answer, not {answer!r}.")
            except (Exception, SystemExit) as error:
                self._handle_callback_error(error)
                raise asyncio.CancelledError from error
        return Answer(answer) if isinstance(answer, bool) else answer

    def _emit_new_events(self, changed_indexes: Sequence[int]) -> None:
        events = self._agent.run.events
        try:
            while self._on_event and not self._callback_error and self._next_event_index < len(events):
                self._next_event_index += 1
                self._on_event(events[self._next_event_index - 1])
        except (Exception, SystemExit) as error:
            self._handle_callback_error(error)

    def _handle_callback_error(self, error: BaseException) -> None:
        self._callback_error = self._callback_error or error
        self._agent.stop_turn()
        # The first call has no effect if the turn's task has not been created yet.
        asyncio.get_running_loop().call_soon(self._agent.stop_turn)


def _validate_options(prompt: str | None, options: Options) -> None:
    if unknown_options := options.keys() - Options.__optional_keys__:
        raise TypeError(f"Unknown option: {', '.join(sorted(unknown_options))}")
    if (mode := options.get("mode", "ask")) not in (modes := (*get_args(Mode), "all")):
        raise WorkbenchError(f"mode must be one of {', '.join(modes)}, not {mode!r}.")
    if "approve" in options and not callable(options["approve"]):
        raise TypeError('approve must be a function. To accept without asking, use mode="edits" or "all".')
    if not isinstance(tools := options.get("tools", ()), list | tuple):
        raise TypeError(f"tools must be a list, not {type(tools).__name__}.")
    if not isinstance(limits := options.get("limits", Limits()), Limits):
        raise TypeError(f"limits must be a workbench.Limits, not {type(limits).__name__}.")
    try:
        msgspec.convert(msgspec.to_builtins(limits), Limits)
    except msgspec.ValidationError as error:
        raise TypeError(f"limits is not valid: {error}") from error
    if inspect.iscoroutinefunction(options.get("on_event")):
        raise TypeError("on_event must be a plain function, not an async function.")
    if not (prompt or "").strip() and (prompt is not None or "resume" not in options):
        raise WorkbenchError("The prompt is empty.")


async def _load_resumed_run(run_reference: str | os.PathLike[str]) -> Run:
    await register_active_key()
    return await asyncio.to_thread(find_run, os.fspath(run_reference))


def _resolve_workspace(options: Options, resumed_run: Run | None) -> Path:
    requested_path = Path(options["workspace"]).expanduser() if options.get("workspace") else None
    if (workspace_root := resolve_workspace(requested_path, resumed_run)) is None:
        raise WorkbenchError("The imported run has no workspace yet. Pass one with workspace=.")
    if is_confirmation_required(workspace_root, resumed_run) and not options.get("allow_wide_workspace"):
        raise WorkbenchError(
            f"In {workspace_root} the model could read all your files without asking. "
            "Choose a project's folder with workspace=, or pass allow_wide_workspace=True."
        )
    return workspace_root


def _create_services(options: Options) -> Services:
    tool_sources = options.get("tools", ())
    tool_files = [Path(source).expanduser().absolute() for source in tool_sources if not callable(source)]
    mcp_config_path = Path(options["mcp_config"]).expanduser().absolute() if "mcp_config" in options else None
    function_tools = [_create_function_tool(source) for source in tool_sources if callable(source)]
    return Services(tool_files, mcp_config_path, function_tools)


def _create_function_tool(function: Callable[..., object]) -> Tool[Any]:
    with PYDANTIC_LOCK:
        from workbench.tools.python.tool import PythonTool
    return PythonTool(function if isinstance(function, ToolFunction) else ToolFunction(function))


def _build_report(run: Run, end_event: TurnEnded, start_index: int) -> Report:
    totals = run.metrics.turn_totals
    cost = None if totals.has_unknown_cost else totals.cost
    answer, events = get_last_answer(run.rows), run.events[start_index:]
    return Report(
        answer,
        end_event.ending,
        end_event.message,
        totals.step_count,
        totals.usage,
        cost,
        run.id,
        run.path,
        events,
    )
