"""Tests that randomly mutated input yields a result or a WorkbenchError, and corrupts no state."""

import asyncio
import copy
import json
import os
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.stored_home import STORED_HOME_DIRECTORY, install_stored_home
from tests.support.agent_harness import REJECT, AgentHarness
from tests.support.file_trees import create_files
from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.server import build_raw_response, emit_raw_tool_call, emit_text
from workbench.agent.services import Services
from workbench.cli.transcript import format_row
from workbench.common.errors import WorkbenchError
from workbench.diff.hunks import format_unified_diff
from workbench.evals.compare import compare_runs
from workbench.history.exporters import EXPORT_FORMATS, export_run
from workbench.history.replay import Replay
from workbench.history.search import list_runs
from workbench.providers.conversation import rebuild_request_body
from workbench.providers.model_info import parse_model_info
from workbench.runs.events import MAIN, StepFinished, StepStarted
from workbench.runs.run import Run
from workbench.settings.schema import Settings
from workbench.settings.store import get_settings_path, load_settings, save_settings
from workbench.tools.mcp.config import parse_configuration
from workbench.tools.tool_set import create_builtin_tools

ROUND_COUNT = int(os.environ.get("ROUNDS", 50))
pytestmark = pytest.mark.timeout(120 + ROUND_COUNT)

DEEPLY_NESTED_LIST = json.loads("[" * 200 + "]" * 200)
DELETE_KEY = object()
INVALID_VALUES = st.sampled_from(
    [
        *(DELETE_KEY, None, True),
        *(0, -1, 10**30, 1e300),
        *("", " ", "\0", "\ud83d", "x" * 300, ".."),
        *([], [1], {}, {"a": 1}, DEEPLY_NESTED_LIST),
    ]
)
VALID_STREAM_EVENTS = [
    {"type": "message_start", "message": {"id": "m", "model": "m", "usage": {"input_tokens": 9}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "Hi"}},
    {
        "type": "content_block_delta",
        "index": 1,
        "delta": {"type": "citations_delta", "citation": {"url": "u"}},
    },
    {
        "type": "content_block_start",
        "index": 2,
        "content_block": {"type": "tool_use", "id": "t", "name": "list_files", "input": {}},
    },
    {"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
    {"type": "message_stop"},
]
VALID_TOOL_ARGUMENTS = {
    "read_file": {"path": "a.txt"},
    "write_file": {"path": "b.txt", "content": "b"},
    "edit_file": {"path": "a.txt", "old_text": "a", "new_text": "b"},
    "move_file": {"source": "a.txt", "destination": "b.txt"},
    "delete_file": {"path": "a.txt"},
    "list_files": {},
    "search_files": {"pattern": "a"},
    "calculate": {"expression": "1 + 1"},
    "remember": {"note": "a"},
    "recall": {"query": "a"},
    "read_output": {"output": "0" * 64},
}


def iter_mutation_targets(value):
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        if key != "input_schema":
            yield from iter_mutation_targets(value[key])


@st.composite
def mutations(draw, valid_value, max_mutations=3):
    """Copy `valid_value`, and delete or replace up to `max_mutations` of its nested values."""
    value = copy.deepcopy(valid_value)
    rng = draw(st.randoms(use_true_random=True))
    for container, key in rng.choices(
        list(iter_mutation_targets(value)), k=draw(st.integers(1, max_mutations))
    ):
        with suppress(LookupError):
            if (invalid_value := draw(INVALID_VALUES)) is DELETE_KEY:
                del container[key]
            else:
                container[key] = invalid_value
    return value


@pytest.fixture
def run_turn(server, workspace):
    """A function that runs one turn of a new run with `response`, rejecting every proposal."""

    async def run_turn_async(response):
        harness = await AgentHarness(services, workspace).open_run()
        harness.queue_answers(REJECT)
        server.queue_responses(response)
        assert (await harness.send_message()).ending in ("done", "failed")
        assert b"failed unexpectedly" not in harness.run.path.read_bytes()
        assert Run(harness.run.id).state == harness.run.state
        return harness.run

    services = Services()
    server.set_default_response(emit_text("Done"))
    with asyncio.Runner() as runner:
        yield lambda response: runner.run(run_turn_async(response))
        runner.run(services.close())


def exercise_run_consumers(run):
    assert all(text for row in run.rows for text, _ in format_row(row, run.state))
    Replay(run).seek_to_seq(len(run.events))
    compare_runs(run, run)
    for format_name in EXPORT_FORMATS:
        export_run(run, format_name, format_unified_diff)
    if steps := [event for event in run.events if isinstance(event, StepStarted)]:
        json.loads(rebuild_request_body(run.events, steps[-1].seq, run.blobs))


@settings(max_examples=ROUND_COUNT)
@given(events=mutations(VALID_STREAM_EVENTS))
def test_mutated_stream_ends_turn_without_unexpected_error(run_turn, server, events):
    server.strict = False  # the thinking block's signature was not issued by this server
    body = "".join(
        f"event: {valid_event['type']}\ndata: {json.dumps(event)}\n\n"
        for valid_event, event in zip(VALID_STREAM_EVENTS, events, strict=False)
    )
    exercise_run_consumers(run_turn(build_raw_response(body.encode())))


@settings(max_examples=ROUND_COUNT)
@given(data=st.data(), tool_name=st.sampled_from(sorted(VALID_TOOL_ARGUMENTS)))
def test_mutated_tool_arguments_leave_no_open_calls(run_turn, workspace, data, tool_name):
    create_files(workspace, {"a.txt": "a"})
    tool = next(tool for tool in create_builtin_tools(Settings()) if tool.name == tool_name)
    field, value = (
        data.draw(st.sampled_from(sorted(tool.get_schema()["properties"]))),
        data.draw(INVALID_VALUES),
    )
    arguments = {
        argument_name: argument
        for argument_name, argument in (VALID_TOOL_ARGUMENTS[tool_name] | {field: value}).items()
        if argument is not DELETE_KEY
    }
    assert not run_turn(emit_raw_tool_call(tool_name, json.dumps(arguments))).state.get_open_calls()


@settings(max_examples=ROUND_COUNT)
@given(
    events=mutations(
        [json.loads(line) for line in next(STORED_HOME_DIRECTORY.glob("runs/*")).read_bytes().splitlines()],
        20,
    )
)
def test_mutated_log_is_listed_and_renders_or_raises_workbench_error(home, events):
    path = install_stored_home(home)
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    assert [run.id for run in list_runs()] == [path.stem]
    with suppress(WorkbenchError):
        exercise_run_consumers(Run(path.stem))


@settings(max_examples=ROUND_COUNT)
@given(stored_settings=mutations(json.loads((STORED_HOME_DIRECTORY / "settings.json").read_bytes())))
def test_mutated_settings_round_trip_or_raise_workbench_error(home, stored_settings):
    home.mkdir(exist_ok=True)
    get_settings_path().write_text(json.dumps(stored_settings))
    with suppress(WorkbenchError):
        assert save_settings(theme="dark") == load_settings()


@settings(max_examples=ROUND_COUNT)
@given(
    entries=mutations(
        [
            {
                "id": "m",
                "display_name": "M",
                "max_tokens": 9,
                "meta": {"n_ctx": 9},
                "capabilities": {"effort": {}},
            }
        ]
    )
)
def test_mutated_model_list_yields_only_valid_model_info(entries):
    for model_info in filter(None, map(parse_model_info, entries)):
        assert (
            isinstance(model_info.name, str)
            and model_info.max_output_tokens > 0
            and (model_info.context_window or 1) > 0
        )


@settings(max_examples=ROUND_COUNT)
@given(
    document=mutations(
        {"mcpServers": {"a": {"command": "a", "args": ["b"], "env": {"C": "d"}, "type": "stdio"}}}
    )
)
def test_mutated_mcp_configuration_parses_or_raises_workbench_error(document):
    with suppress(WorkbenchError):
        configuration = parse_configuration(json.dumps(document).encode(), "The file")
        assert all(server.target and msgspec.json.encode(server) for server in configuration.servers.values())


@pytest.mark.parametrize("call_ids", [[""], ["a", "a"]])
def test_blank_or_duplicate_call_id_creates_no_subagent_cycle(call_ids):
    builder = RunBuilder()
    for agent, call_id in zip([MAIN, *call_ids], call_ids, strict=False):
        builder.add_event(StepStarted("model", agent=agent))
        builder.add_event(StepFinished([build_tool_use(call_id, "delegate")], agent=agent))
    exercise_run_consumers(builder.save_run())
