"""Tests for the public Python API: `workbench.run`, `workbench.run_async` and `workbench.tool`."""

import asyncio
import subprocess
import sys

import pytest

import workbench
from tests.support.mcp_config import build_server_config, encode_server_configs
from tests.support.server import StreamGate, build_http_error, emit_text, emit_tool_call
from workbench.history.search import list_runs
from workbench.providers.demo import DemoProvider
from workbench.runs.events import Chosen
from workbench.runs.fork import fork_run
from workbench.runs.run import Run
from workbench.settings.schema import DEFAULT_MODEL
from workbench.settings.store import save_settings

WRITE_CALL = emit_tool_call("write_file", path="a.txt", content="a")


@pytest.fixture(autouse=True)
def workspace_cwd(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def test_package_import_loads_no_other_modules():
    code = "import sys; before = {*sys.modules}; import workbench; print({*sys.modules} - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'workbench'}\n"


def test_run_without_approve_callback_rejects_write_unless_resumed_in_edits_mode(server, workspace):
    save_settings(mode="edits")
    server.queue_responses(WRITE_CALL, emit_text("I could not."))
    received_events = []
    report = workbench.run(
        "Write it", on_event=received_events.append, model="claude-haiku-4-5", approve=None
    )

    assert (report.answer, report.ending, report.steps) == ("I could not.", "done", 2)
    assert not (workspace / "a.txt").exists() and "needs approval" in server.requests[-1].result_texts[0]
    assert received_events == report.events == Run(report.run_id).events

    server.queue_responses(WRITE_CALL, emit_text("Written."))
    resumed_report = workbench.run("Again", resume=report.path, mode="edits")
    assert (workspace / "a.txt").exists() and resumed_report.events[0].seq == report.events[-1].seq + 1
    assert server.requests[-1].body["model"] == "claude-haiku-4-5"


async def test_undecorated_async_tool_requires_approval_and_runs_on_caller_loop(server, tmp_path):
    async def is_on_caller_loop() -> bool:
        return asyncio.get_running_loop() is loop

    loop, questions = asyncio.get_running_loop(), []
    (config_path := tmp_path / "servers.json").write_text(
        encode_server_configs(build_server_config(tmp_path))
    )
    server.queue_responses(
        emit_tool_call("is_on_caller_loop") + emit_tool_call("mcp__lab__echo"), emit_text("Yes.")
    )
    await workbench.run_async(
        "Go",
        tools=[is_on_caller_loop],
        mcp_config=config_path,
        approve=lambda question: not questions.append(question),
    )
    assert server.requests[-1].result_texts[0] == "true"
    assert [question.calls[0].name for question in questions] == ["is_on_caller_loop", "mcp__lab__echo"]


@pytest.mark.parametrize(
    ("options", "error_type"),
    [
        ({"approve": lambda question: 1 / 0}, ZeroDivisionError),
        ({"approve": lambda question: "no"}, TypeError),
        ({"approve": lambda question: sys.exit()}, SystemExit),
        ({"on_event": lambda event: 1 / 0, "mode": "all"}, ZeroDivisionError),
    ],
)
def test_callback_exception_stops_turn_and_propagates(server, workspace, options, error_type):
    server.set_default_response(lambda request: WRITE_CALL)
    with pytest.raises(error_type):
        workbench.run("Go", **options)
    assert [run.status for run in list_runs()] == ["stopped"] and not (workspace / "a.txt").exists()


async def test_run_async_can_resume_after_cancellation_and_failure(server):
    server.queue_responses(
        (gate := StreamGate()) + emit_text("Never."), build_http_error(400, "No good"), emit_text("Back.")
    )
    turn_task = asyncio.create_task(workbench.run_async("Go"))
    await gate.wait_until_reached()
    turn_task.cancel()
    await asyncio.wait([turn_task])
    [run_summary] = list_runs()
    assert turn_task.cancelled() and run_summary.status == "stopped"

    failed_report = await workbench.run_async(None, resume=run_summary.id)
    assert failed_report.ending == "failed" and "No good" in failed_report.message
    assert (await workbench.run_async(None, resume=run_summary.id)).answer == "Back."


@pytest.mark.parametrize(
    ("prompt", "options", "expected_error"),
    [
        (" ", {}, "prompt is empty"),
        (None, {}, "prompt is empty"),
        ("Go", {"mode": "edit"}, "must be one of"),
        ("Go", {"aprove": print}, "Unknown option: aprove"),
        ("Go", {"workspace": "missing"}, "missing"),
        ("Go", {"workspace": "/"}, "allow_wide_workspace"),
        ("Go", {"tools": [lambda: 1]}, "<lambda> cannot be a tool"),
        ("Go", {"tools": ["missing.py"]}, "cannot be read"),
        ("Go", {"mcp_config": "missing.json"}, "is not a file"),
    ],
)
def test_invalid_argument_raises_without_creating_run(server, prompt, options, expected_error):
    with pytest.raises((workbench.WorkbenchError, TypeError), match=expected_error):
        workbench.run(prompt, **options)
    assert not list_runs()


async def test_run_inside_event_loop_raises_and_suggests_run_async():
    with pytest.raises(workbench.WorkbenchError, match="run_async"):
        workbench.run("Go")


async def test_demo_fork_resumes_with_default_model(extension_harness, server):
    await extension_harness.open_run(provider=DemoProvider())
    extension_harness.config.limits = workbench.Limits(steps=1)
    await extension_harness.send_message()
    fork = fork_run(extension_harness.run, extension_harness.run.events[-1].seq)
    server.queue_responses(emit_text("Here."))
    await workbench.run_async("Go on", resume=fork.id)
    assert server.requests[0].body["model"] == DEFAULT_MODEL


def test_resumed_run_retains_selected_model_and_system_prompt(server, workspace):
    existing_run = Run.create_empty(workspace)
    existing_run.record_event(Chosen("claude-haiku-4-5", "Answer in verse."))
    server.queue_responses(emit_text("Here."))
    workbench.run("Go on", resume=existing_run.id)
    assert server.requests[0].body["model"] == "claude-haiku-4-5"
    assert b"Answer in verse." in server.requests[0].raw_body


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"approve": "all"}, "mode="),
        ({"tools": (function for function in [print])}, "must be a list"),
        ({"limits": workbench.Limits(tokens=1e6)}, "tokens"),
        ({"limits": {"steps": 1}}, "workbench.Limits"),
    ],
)
def test_invalid_option_type_raises_without_creating_run(server, options, expected_error):
    with pytest.raises(TypeError, match=expected_error):
        workbench.run("Go", **options)
    assert not list_runs()


def test_decorated_method_is_callable_as_tool_and_as_bound_method(server):
    class Counter:
        total = 40

        @workbench.tool(read_only=True)
        def add_amount(self, amount: int) -> int:
            return self.total + amount

    server.queue_responses(emit_tool_call("add_amount", amount=2), emit_text("Done."))
    workbench.run("Go", tools=[Counter().add_amount])
    assert server.requests[-1].result_texts == [str(Counter().add_amount(2))] == ["42"]


def test_path_options_expand_home_directory(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "servers.json").write_text("{}")
    (tmp_path / "tools.py").write_text("import workbench\n@workbench.tool\ndef get_status(): ...")
    server.queue_responses(emit_text("Done."))
    workbench.run("Go", tools=["~/tools.py"], mcp_config="~/servers.json")
    assert "get_status" in server.requests[0].tool_names
