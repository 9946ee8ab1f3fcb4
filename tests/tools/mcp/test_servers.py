"""Tests for MCP server lifecycle, tool calls and results over stdio and HTTP."""

import asyncio
import base64
import io
import json
import subprocess
import sys

import pytest
from PIL import Image

from tests.support.agent_harness import APPROVE, REJECT
from tests.support.mcp_config import (
    SUPPORT_DIRECTORY,
    build_server_config,
    encode_server_configs,
    is_process_alive,
)
from tests.support.polling import wait_until
from tests.support.server import StreamGate, emit_text, emit_tool_call
from tests.support.system_requirements import require_program, skip_unless_ci
from workbench.runs.events import Configured
from workbench.settings.store import save_settings
from workbench.tools.mcp import connection
from workbench.tools.mcp import server as mcp_server

TOKEN = "loopback-token-0123456789"


@pytest.fixture(autouse=True)
def extended_startup_wait(monkeypatch):
    """Raise STARTUP_WAIT_SECONDS, because server processes start slowly under load."""
    monkeypatch.setattr(mcp_server, "STARTUP_WAIT_SECONDS", 100)


async def test_time_and_git_calls_return_results_and_require_approval_despite_read_only_hint(
    extension_harness, workspace
):
    subprocess.run([require_program("git"), "init", "--quiet", workspace], check=True)
    (workspace / "new.txt").touch()
    await extension_harness.add_servers(
        {name: {"command": sys.executable, "args": ["-m", f"mcp_server_{name}"]} for name in ("time", "git")}
    )
    timezones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    time_result, git_result, invalid_result = await extension_harness.run_turn(
        emit_tool_call("mcp__time__convert_time", time="12:00", **timezones)
        + emit_tool_call("mcp__git__git_status", repo_path=str(workspace))
        + emit_tool_call("mcp__time__get_current_time", timezone=5)
    )
    assert "T21:00:00+09:00" in time_result.text and "new.txt" in git_result.text
    assert "5 is not of type 'string'" in invalid_result.text
    assert [question.proposal.effect for question in extension_harness.questions] == ["external", "external"]
    assert extension_harness.questions[1].proposal.fields == {"repo_path": str(workspace)}
    assert not extension_harness.notices


async def test_everything_server_returns_text_image_and_structured_content(extension_harness):
    script = SUPPORT_DIRECTORY / "node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    if not script.exists():
        skip_unless_ci(
            "server-everything is missing. Run: npm install --prefix tests/support/node --no-package-lock"
        )
    await extension_harness.add_servers({"all": {"command": require_program("node"), "args": [str(script)]}})
    echo_result, image_result, structured_result = await extension_harness.run_turn(
        emit_tool_call("mcp__all__echo", message="hello")
        + emit_tool_call("mcp__all__get-tiny-image")
        + emit_tool_call("mcp__all__get-structured-content", location="Chicago")
    )
    assert echo_result.text == "Echo: hello"
    assert [attachment.media_type for attachment in image_result.attachments] == ["image/png"]
    assert "temperature" in json.loads(structured_result.text)
    assert '"type": "image"' in json.dumps(extension_harness.server.requests[-1].tool_results)


@pytest.fixture
def http_server_process():
    with subprocess.Popen(
        [sys.executable, "-I", SUPPORT_DIRECTORY / "mcp_http_server.py", TOKEN], stdout=subprocess.PIPE
    ) as process:
        process.url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        yield process
        process.kill()


async def test_http_transport_sends_headers_updates_tools_and_reports_outage(
    extension_harness, http_server_process
):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    await extension_harness.add_servers(
        {
            "web": {"type": "http", "url": http_server_process.url, "headers": headers},
            "keyless": {"url": http_server_process.url},
        }
    )
    assert (await extension_harness.call_tool("mcp__web__add", a=2, b=3)).text == "5"
    assert "401 Unauthorized" in extension_harness.get_mcp_server("keyless").error_message

    await extension_harness.call_tool("mcp__web__register_tool")
    await wait_until(lambda: len(extension_harness.get_mcp_server("web").tools) == 3)
    assert (await extension_harness.call_tool("mcp__web__plus", a=1, b=1)).text == "2"

    http_server_process.kill()
    http_server_process.wait()
    disconnected_result, unreachable_result = await extension_harness.run_turn(
        emit_tool_call("mcp__web__add", a=1, b=2) + emit_tool_call("mcp__web__add", a=1, b=3)
    )
    assert (
        "disconnected during the call" in disconnected_result.text
        and "cannot be reached" in unreachable_result.text
    )


async def test_failed_servers_are_reported_once_and_do_not_affect_others(extension_harness, tmp_path):
    failing_configs = build_server_config(
        tmp_path, "dies", stderr="Error: no licence\n    at main\nNode.js v20\n", exit_on_start=True
    )
    failing_configs |= build_server_config(
        tmp_path, "floods", stdout="y\n", repeat_count=20_000, wait_for_signal_file=True
    )
    failing_configs |= build_server_config(tmp_path, "refuses", initialize_error="Not today")
    await extension_harness.add_servers(
        build_server_config(tmp_path) | failing_configs | {"absent": {"command": "no-such-program"}}
    )
    for _ in range(2):
        assert (await extension_harness.call_tool("mcp__lab__echo")).outcome == "ok"
    not_found_notice, exit_notice, flood_notice, rejection_notice = extension_harness.notices
    assert rejection_notice == "The MCP server refuses failed. Not today."
    assert "no-such-program was not found" in not_found_notice and "not MCP messages" in flood_notice
    assert (
        exit_notice
        == "The MCP server dies failed. The server process exited. Server output: Error: no licence"
    )


async def test_call_to_verbose_server_succeeds_and_server_output_is_truncated(extension_harness, tmp_path):
    await extension_harness.add_servers(
        build_server_config(
            tmp_path, stderr="\x1b[31mgrumble\x1b[0m " * 500 + "\n", stdout="chatter\n", repeat_count=1000
        )
    )
    assert (await extension_harness.call_tool("mcp__lab__echo")).outcome == "ok"
    output = extension_harness.get_mcp_server().output
    assert output.startswith("grumble grumble") and "chatter" in output and len(output) < 35_000


async def test_slow_starting_server_is_available_in_later_turn(extension_harness, tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_server, "STARTUP_WAIT_SECONDS", 0.01)
    states = []
    extension_harness.mcp_manager.add_listener(
        lambda: states.append(extension_harness.get_mcp_server().state)
    )
    await extension_harness.add_servers(build_server_config(tmp_path, wait_for_signal_file=True))
    await extension_harness.run_turn()
    await extension_harness.run_turn()
    assert ["still starting" in notice for notice in extension_harness.notices] == [True]
    (tmp_path / "lab.ready").touch()
    await wait_until(lambda: "ready" in states)
    assert (await extension_harness.call_tool("mcp__lab__echo")).outcome == "ok"


async def test_unresponsive_server_times_out_at_startup(extension_harness, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "STARTUP_TIMEOUT_SECONDS", 0.01)
    await extension_harness.add_servers(build_server_config(tmp_path, wait_for_signal_file=True))
    await extension_harness.run_turn()
    assert "did not respond" in extension_harness.notices[0]


async def test_hung_call_ends_on_stop_or_idle_timeout(extension_harness, tmp_path, monkeypatch):
    await extension_harness.add_servers(build_server_config(tmp_path))
    await extension_harness.start_agent()
    extension_harness.server.queue_responses(emit_tool_call("mcp__lab__hang"))
    extension_harness.queue_answers(APPROVE)
    turn_task = extension_harness.start_turn()
    await wait_until(
        lambda: any(
            block.text == "1 of 9"
            for blocks in extension_harness.run.streaming_blocks.values()
            for block in blocks
        )
    )
    extension_harness.agent.stop_turn()
    assert (await turn_task).ending == "stopped"
    assert (await extension_harness.call_tool("mcp__lab__echo")).outcome == "ok"

    monkeypatch.setattr(connection, "IDLE_TIMEOUT_SECONDS", 0.01)
    assert "sent no response or progress" in (await extension_harness.call_tool("mcp__lab__hang")).text


async def test_crashed_call_is_not_retried_and_next_call_restarts_server(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    crash_result, echo_result = await extension_harness.run_turn(
        emit_tool_call("mcp__lab__crash") + emit_tool_call("mcp__lab__echo")
    )
    assert "may or may not have taken effect" in crash_result.text and echo_result.outcome == "ok"
    await extension_harness.run_turn()
    assert len(extension_harness.get_events(Configured)) == 1


async def test_server_killed_while_idle_is_marked_failed_and_can_restart(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    await extension_harness.get_mcp_server().wait_for_startup()
    subprocess.run(["kill", (tmp_path / "lab.pid").read_text()], check=True)
    await wait_until(lambda: extension_harness.get_mcp_server().state == "failed")
    await extension_harness.get_mcp_server().restart_server()
    await extension_harness.get_mcp_server().wait_for_startup()
    restarted_server = extension_harness.get_mcp_server()
    assert (restarted_server.state, restarted_server.error_message) == ("ready", "")


async def test_tool_list_change_takes_effect_in_next_turn(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    gate = StreamGate()
    turn_task = asyncio.create_task(
        extension_harness.run_turn(
            emit_tool_call("mcp__lab__change"), gate + emit_tool_call("mcp__lab__echo")
        )
    )
    await wait_until(
        lambda: any(tool.original_name == "added" for tool in extension_harness.get_mcp_server().tools)
    )
    gate.release_stream()
    assert "no longer offers" in (await turn_task)[1].text
    assert len({json.dumps(request.body["tools"]) for request in extension_harness.server.requests}) == 1

    assert (await extension_harness.call_tool("mcp__lab__added")).outcome == "ok"
    assert "mcp__lab__echo" not in extension_harness.offered_tools


async def test_rejected_call_is_not_sent_and_disabled_tool_is_not_offered(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    save_settings(disabled_tools=["mcp__lab__echo"])
    extension_harness.queue_answers(REJECT)
    assert (await extension_harness.call_tool("mcp__lab__crash")).outcome == "rejected"
    assert (
        extension_harness.get_mcp_server().state == "ready"
        and "mcp__lab__echo" not in extension_harness.offered_tools
    )


async def test_closing_services_kills_server_process_tree(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    pids = json.loads((await extension_harness.call_tool("mcp__lab__spawn")).text)
    assert all(map(is_process_alive, pids))
    await extension_harness.services.close()
    assert not any(map(is_process_alive, pids))


async def test_server_process_tree_exits_when_workbench_is_killed(workbench, server, tmp_path):
    (tmp_path / "servers.json").write_text(encode_server_configs(build_server_config(tmp_path)))
    server.queue_responses(emit_tool_call("mcp__lab__spawn"), (gate := StreamGate()) + emit_text("Never."))
    process = workbench.start_process(
        "run", "Go", "--approve", "all", "--mcp-config", tmp_path / "servers.json"
    )
    await gate.wait_until_reached()
    pids = json.loads(server.requests[-1].result_texts[0])
    process.kill()
    await wait_until(lambda: not any(map(is_process_alive, pids)))


def build_image_block(size):
    Image.new("RGB", size).save(buffer := io.BytesIO(), "PNG")
    return {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(buffer.getvalue()).decode()}


async def test_result_content_is_converted_omitted_or_reported_as_error_by_type(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    text_block = {"type": "text", "text": "Two rows."}
    payloads = [
        {"content": [build_image_block((9000, 20))]},
        {"content": [build_image_block((2, 2))], "isError": True},
        {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]},
        {"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}]},
        {"content": [{"type": "resource", "resource": {"uri": "note://1", "text": "Milk"}}]},
        {"content": [text_block], "structuredContent": {"rows": [1, 2]}},
        {"content": [], "isError": True},
        {"content": "not a list"},
    ]
    (
        wide_image_result,
        error_image_result,
        corrupt_image_result,
        audio_result,
        resource_result,
        structured_result,
        empty_result,
        invalid_result,
    ) = await extension_harness.run_turn(
        *(emit_tool_call("mcp__lab__reply", **payload) for payload in payloads)
    )
    image_data = extension_harness.run.blobs.get_bytes(wide_image_result.attachments[0].digest)
    assert max(Image.open(io.BytesIO(image_data)).size) <= 2000
    assert all(
        "was omitted" in result.text and not result.attachments
        for result in (error_image_result, corrupt_image_result, audio_result)
    )
    assert (resource_result.text, structured_result.text) == (
        "note://1:\nMilk",
        'Two rows.\n\n{"rows": [1, 2]}',
    )
    assert (empty_result.outcome, invalid_result.outcome) == ("error", "error")
    assert "not valid MCP" in invalid_result.text


async def test_unpaired_surrogate_in_result_does_not_corrupt_run(extension_harness, tmp_path):
    await extension_harness.add_servers(build_server_config(tmp_path))
    surrogate_result, echo_result = await extension_harness.run_turn(
        emit_tool_call("mcp__lab__raw", json='"a\\ud83d"') + emit_tool_call("mcp__lab__echo")
    )
    assert "undecodable" in surrogate_result.text and echo_result.outcome == "ok"
    extension_harness.run.path.read_bytes().decode("utf-8")
