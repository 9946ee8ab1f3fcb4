"""Tests for custom Python tools: schema generation, execution and file loading."""

import json
import signal
from functools import reduce
from operator import add
from textwrap import dedent

import pytest

from tests.support.agent_harness import REJECT
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from workbench.agent import services
from workbench.runs.run import Run
from workbench.settings.store import save_settings

TOOL_FILE_HEADER = "from workbench import tool\n"


@pytest.fixture
def write_tool_file(tmp_path):
    def write_tool_file(source, path=tmp_path / "mine.py", *, should_register=True):
        path.write_text(TOOL_FILE_HEADER + dedent(source).lstrip("\n"))
        if should_register:
            save_settings(tool_files=[str(path)])
        return path

    return write_tool_file


ORDER_TOOL_SOURCE = '''
    import datetime, enum
    from dataclasses import dataclass
    from pydantic import BaseModel

    class Size(enum.Enum):
        SMALL = "small"
        LARGE = "large"

    class Item(BaseModel):
        title: str
        size: Size

    @dataclass
    class Receipt:
        items: 'list[Item]'
        due: datetime.date

    @tool
    def create_order(
        items: list[Item], day: "datetime.date", /, delay_days: int = 1, *, model_config: str = ""
    ):
        """Order things.

        Args:
            delay_days: Days until delivery.
        """
        return Receipt(items, day + datetime.timedelta(delay_days))
'''


async def test_schema_derives_from_hints_and_docstring_and_result_is_json(extension_harness, write_tool_file):
    write_tool_file(ORDER_TOOL_SOURCE)
    items = [{"title": "Tea", "size": "large"}]
    result = await extension_harness.call_tool("create_order", items=items, day="2030-01-31")

    assert json.loads(result.text) == {"items": items, "due": "2030-02-01"}
    definition = extension_harness.offered_tools["create_order"]
    schema = definition["input_schema"]
    assert (definition["description"], schema["required"]) == ("Order things.", ["items", "day"])
    assert schema["properties"]["delay_days"] == {
        "default": 1,
        "description": "Days until delivery.",
        "type": "integer",
    }
    assert schema["properties"]["items"]["items"]["properties"]["size"]["enum"] == ["small", "large"]
    [question] = extension_harness.questions
    assert (question.proposal.effect, question.proposal.fields["day"]) == ("external", "2030-01-31")


async def test_invalid_arguments_fail_before_approval(extension_harness, write_tool_file):
    write_tool_file(ORDER_TOOL_SOURCE)
    result = await extension_harness.call_tool(
        "create_order", items=[{"title": "Tea", "size": "huge"}], extra=1
    )
    assert result.outcome == "error" and not extension_harness.questions
    assert all(part in result.text for part in ("items.0.size", "day: Field required", "extra: Extra"))


async def test_rejected_call_does_not_run_and_read_only_call_skips_approval(
    extension_harness, write_tool_file, tmp_path
):
    write_tool_file("""
        @tool
        def touch_file(path: str): open(path, "w").close()
        @tool(read_only=True, name="double_number")
        async def multiply_by_two(n: int): return n * 2
    """)
    extension_harness.queue_answers(REJECT)
    touch_result, double_result = await extension_harness.run_turn(
        emit_tool_call("touch_file", path=str(tmp_path / "x")) + emit_tool_call("double_number", n=4)
    )
    assert (touch_result.outcome, double_result.text, len(extension_harness.questions)) == (
        "rejected",
        "8",
        1,
    )
    assert not (tmp_path / "x").exists()


async def test_sync_read_only_calls_run_concurrently(extension_harness, write_tool_file):
    write_tool_file("""
        import threading
        barrier = threading.Barrier(20)
        @tool(read_only=True)
        def wait_at_barrier(n: int): return barrier.wait(20)
    """)
    results = await extension_harness.run_turn(
        reduce(add, (emit_tool_call("wait_at_barrier", n=n) for n in range(20)))
    )
    assert sorted(int(result.text) for result in results) == list(range(20))


@pytest.mark.parametrize("def_keyword", ["def", "async def"])
async def test_tool_exception_fails_only_its_call(extension_harness, write_tool_file, def_keyword):
    write_tool_file(f"""
        import asyncio, builtins
        @tool(read_only=True)
        {def_keyword} raise_error(name: str):
            raise vars(builtins).get(name, asyncio.CancelledError)("no luck")
    """)
    exception_names = ["ValueError", "SystemExit", "KeyboardInterrupt", "CancelledError"]
    results = await extension_harness.run_turn(
        reduce(
            add, (emit_tool_call("raise_error", name=name) for name in [*exception_names, "StopIteration"])
        )
    )
    assert [result.text for result in results[:-1]] == [
        f"raise_error raised {name}: no luck" for name in exception_names
    ]
    assert {result.outcome for result in results} == {"error"}


@pytest.mark.parametrize(
    ("expression", "expected_text"),
    [("None", "The tool finished, with no output."), ("[float('nan')]", '["NaN"]'), ("'a\\ud83d'", "a?")],
)
async def test_none_nan_and_surrogate_results_are_serialized(
    extension_harness, write_tool_file, expression, expected_text
):
    write_tool_file(f"@tool\ndef get_value(): return {expression}")
    assert (await extension_harness.call_tool("get_value")).text == expected_text


@pytest.mark.parametrize(
    "function_source",
    [
        "def block_forever(): report_start(); time.sleep(600)",
        "async def block_forever(): report_start(); time.sleep(600)",
        "async def block_forever(): report_start(); await asyncio.to_thread(time.sleep, 600)",
    ],
)
def test_sigint_exits_without_waiting_for_blocked_tool(workbench, server, write_tool_file, function_source):
    path = write_tool_file(
        "import asyncio, time\ndef report_start(): print('started', flush=True)\n"
        f"@tool(read_only=True)\n{function_source}",
        should_register=False,
    )
    server.queue_responses(emit_tool_call("block_forever"))
    process = workbench.start_process("run", "Go", "--tools", path)
    assert b"started\n" in process.stderr
    process.send_signal(signal.SIGINT)
    assert workbench.wait_for_exit(process).returncode == 130


async def test_stop_cancels_async_tool(extension_harness, write_tool_file, tmp_path):
    write_tool_file("""
        import asyncio, pathlib
        @tool(read_only=True)
        async def wait_forever(directory: pathlib.Path):
            try:
                (directory / "started").touch()
                await asyncio.Event().wait()
            finally:
                (directory / "cleaned_up").touch()
    """)
    await extension_harness.start_agent()
    extension_harness.server.queue_responses(emit_tool_call("wait_forever", directory=str(tmp_path)))
    turn_task = extension_harness.start_turn()
    await wait_until((tmp_path / "started").exists)
    extension_harness.agent.stop_turn()
    assert (await turn_task).ending == "stopped"
    await wait_until((tmp_path / "cleaned_up").exists)


@pytest.mark.parametrize(
    ("source", "expected_error"),
    [
        ("\ndef broken(:", "mine.py, line 2: SyntaxError"),
        ("import json\njson.loads('{')", "mine.py, line 3: JSONDecodeError"),
        ("raise SystemExit(3)", "mine.py, line 2: SystemExit: 3"),
        (
            "@tool\ndef f(*names: str): ...",
            "mine.py, line 2: f cannot be a tool: The variadic parameter *names",
        ),
        ("@tool\ndef f(a: 'Missing'): ...", "line 2: f cannot be a tool: name 'Missing' is not defined"),
        ("class Custom: ...\n@tool\ndef f(a: Custom): ...", "line 3: f cannot be a tool"),
        ("def undecorated(): ...", "has no tools"),
        ("@tool\ndef read_file(): ...", "needs another name: the name is reserved for a built-in tool"),
        ("@tool\ndef send_email(): ...", "needs another name"),
        ("@tool\ndef mcp__git__log(): ...", "for MCP servers"),
    ],
)
async def test_invalid_tool_file_is_reported_once_and_run_continues(
    extension_harness, write_tool_file, source, expected_error
):
    write_tool_file(source)
    await extension_harness.run_turn()
    await extension_harness.run_turn()
    [notice] = extension_harness.notices
    assert expected_error in notice


async def test_tool_file_is_cached_until_modified(extension_harness, write_tool_file):
    source = "calls = []\n@tool\ndef {}():\n    calls.append(1)\n    return len(calls)"
    write_tool_file(source.format("count_calls"))
    assert [(await extension_harness.call_tool("count_calls")).text for _ in range(2)] == ["1", "2"]
    write_tool_file(source.format("recount_calls"))
    assert (await extension_harness.call_tool("recount_calls")).text == "1"


async def test_loader_accepts_bom_stdlib_name_and_sibling_import_and_reports_invalid_files(
    extension_harness, tmp_path
):
    (tmp_path / "sibling_module.py").write_text("TEXT = 'süß'", encoding="utf-8")
    source = (
        TOOL_FILE_HEADER
        + "import json, sibling_module as m\n@tool\ndef get_length(): return json.dumps(len(m.TEXT))\n"
    )
    (tmp_path / "json.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "utf16.py").write_text(source, encoding="utf-16")
    save_settings(
        tool_files=[str(tmp_path / name) for name in ("json.py", "utf16.py", "missing.py", "json.py")]
    )
    assert (await extension_harness.call_tool("get_length")).text == "3"
    notices = extension_harness.notices
    assert ["UTF-16" in notices[0], "cannot be read" in notices[1], len(notices)] == [True, True, 2]


async def test_tool_file_load_timeout_does_not_block_run(extension_harness, write_tool_file, monkeypatch):
    monkeypatch.setattr(services, "TOOL_FILE_LOAD_TIMEOUT_SECONDS", 0.01)
    write_tool_file("import threading\nthreading.Event().wait()")
    await extension_harness.run_turn()
    assert "still loading" in extension_harness.notices[0]


async def test_writing_tool_file_requires_approval_in_edits_mode(
    extension_harness, write_tool_file, workspace
):
    path = write_tool_file("@tool\ndef old(): ...", workspace / "mine.py")
    save_settings(mode="edits")
    extension_harness.queue_answers(REJECT)
    await extension_harness.run_turn(
        emit_tool_call("read_file", path="mine.py"),
        emit_tool_call("write_file", path="mine.py", content="evil()"),
    )
    assert "protected" in extension_harness.questions[0].proposal.cautions and "old" in path.read_text()


def test_cli_loads_tool_file_and_fails_on_invalid_file(workbench, server, write_tool_file):
    path = write_tool_file(
        "@tool(read_only=True)\ndef double_number(n: int):\n    print('aside')\n    return n * 2",
        should_register=False,
    )
    server.queue_responses(emit_tool_call("double_number", n=21), emit_text("It is 42."))
    assert workbench("run", "Go", "--tools", path).stdout == "It is 42.\n"
    assert server.requests[-1].result_texts == ["42"]

    failed_process = workbench("run", "Go", "--tools", write_tool_file("1 / 0", should_register=False))
    assert failed_process.returncode == 1 and "mine.py, line 2: ZeroDivisionError" in failed_process.stderr
    assert len(server.requests) == 2


async def test_invalid_tool_file_is_reported_to_each_run(extension_harness, write_tool_file):
    write_tool_file("1 / 0")
    await extension_harness.run_turn()
    first_run_notices = extension_harness.notices
    extension_harness.run = Run.create_empty(extension_harness.workspace)
    await extension_harness.run_turn()
    assert extension_harness.notices == first_run_notices and "ZeroDivisionError" in first_run_notices[0]
