"""Tests for importing message lists, request bodies, Cline sessions and run logs."""

import base64
import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.sample_runs import (
    TranscriptBuilder,
    build_tool_result,
    create_invoice_run,
    export_sample_run,
    format_run_rows,
)
from tests.support.server import emit_text
from workbench.common.errors import WorkbenchError
from workbench.evals.compare import compare_runs, format_report
from workbench.history.exporters import EXPORT_FORMATS
from workbench.history.importers import import_file, json_reader
from workbench.history.replay import Replay
from workbench.history.search import list_runs
from workbench.providers.conversation import rebuild_request_body
from workbench.runs import events as e
from workbench.runs.types import Change, Origin, Proposal, Usage, Version

SAMPLE_PATHS = sorted((Path(__file__).parents[3] / "shared" / "transcripts").glob("*.json*"))
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}}
MESSAGES = [
    {"role": "user", "content": "Wie viel ist 2 + 2? \u2028🙂"},
    {
        "role": "assistant",
        "content": [{"type": "text", "text": "Adding."}, build_tool_use("1", "add", a=2, b=2)],
    },
    {"role": "user", "content": [build_tool_result("1", [{"type": "text", "text": "4"}, IMAGE_BLOCK])]},
    {"role": "assistant", "content": "Vier."},
]
EXPECTED_ROWS = ["user: Wie viel ist 2 + 2? \u2028🙂", "model: Adding.", "add ok: 4", "model: Vier."]


@pytest.fixture
def import_content(tmp_path):
    """A function that writes `content` (bytes or a JSON value) to a file and imports it."""

    def write_and_import(content):
        path = tmp_path / "given.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return import_file(path)

    return write_and_import


async def try_continue_run(harness, server, run):
    run.record_event(e.WorkspaceChosen(str(harness.workspace)))
    await harness.open_run(run)
    server.queue_responses(emit_text("Going on."))
    return (await harness.send_message("And now?")).ending == "done"


def test_message_list_imports_without_timestamps(import_content):
    import_result = import_content(MESSAGES)
    run = import_result.run
    assert (format_run_rows(run), import_result.warnings, run.metrics.status) == (EXPECTED_ROWS, [], "done")
    assert {event.time for event in run.events} == {None}
    attachment = run.state.get_call("1").finished.attachments[0]
    assert run.blobs.get_bytes(attachment.digest) == base64.b64decode(PNG_BASE64)
    assert (run.state.workspace, run.state.origin) == (None, Origin("import", "given.json"))


def test_request_body_import_preserves_model_system_prompt_and_tools(import_content):
    tools = [{"name": "add", "input_schema": {"type": "object"}}]
    body = {"model": "claude-x", "system": "Be brief.", "tools": tools, "messages": MESSAGES}
    run = import_content(body).run
    request = json.loads(rebuild_request_body(run.events, run.rows[-1].seq, run.blobs))
    assert (request["model"], request["system"][0]["text"]) == ("claude-x", "Be brief.")
    assert request["tools"] == tools


def test_cline_session_import_preserves_timestamps_and_usage(import_content):
    metrics = {"inputTokens": 5, "outputTokens": 7, "cacheReadTokens": 2, "cacheWriteTokens": 1, "cost": 0.5}
    response = MESSAGES[3] | {
        "id": "m",
        "ts": 1_750_000_000_500,
        "modelInfo": {"id": "claude-x"},
        "metrics": metrics,
    }
    run = import_content({"version": 1, "sessionId": "s", "messages": [MESSAGES[0], response]}).run
    step = run.rows[1]
    assert (step.time, step.finished.time, step.started.model) == (None, 1_750_000_000.5, "claude-x")
    assert (run.metrics.run_totals.usage, run.metrics.run_totals.cost) == (Usage(5, 7, 2, 1), 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n \n"])
def test_import_accepts_any_unicode_encoding_and_line_ending(import_content, encoding, newline):
    json_text = json.dumps(MESSAGES, indent=1, ensure_ascii=False)
    jsonl_text = "\n".join(json.dumps(message, ensure_ascii=False) for message in MESSAGES)
    for text in (json_text, jsonl_text):
        import_result = import_content(f"\n{text}\n".replace("\n", newline).encode(encoding))
        assert (format_run_rows(import_result.run), import_result.warnings) == (EXPECTED_ROWS, [])


def test_import_warns_about_invalid_utf8(import_content):
    assert import_content('[{"role": "user", "content": "\ufffd"}]'.encode()).warnings == []
    import_result = import_content('[{"role": "user", "content": "café"}]'.encode("cp1252"))
    assert "not valid UTF-8" in import_result.warnings[0]


async def test_malformed_message_list_imports_with_warning_and_run_continues(import_content, harness, server):
    unsigned_thinking = {"type": "thinking", "thinking": "Hm."}
    text_with_sdk_fields = {
        "type": "text",
        "text": "Hi",
        "parsed_output": None,
        "cache_control": {"type": "ephemeral"},
    }
    import_result = import_content(
        [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [IMAGE_BLOCK, {"type": "mystery", "size": 3}, build_tool_result("lost", "orphan")],
            },
            {
                "role": "assistant",
                "content": [
                    unsigned_thinking,
                    text_with_sdk_fields,
                    build_tool_use("c:1", "a.b"),
                    build_tool_use("c:1", "a.b"),
                ],
            },
            {
                "role": "user",
                "content": [
                    build_tool_result("c:1", "one"),
                    build_tool_result("c:1", "", is_error=True),
                    "Hurry",
                ],
            },
            {"role": "narrator", "content": "?"},
            {
                "role": "assistant",
                "content": [{"type": "text", "text": ""}, build_tool_use("c:1", "x") | {"input": "1"}],
            },
            {"role": "user", "content": "Half an emoji: \ud83d"},
            {"role": "assistant", "content": []},
        ]
    )
    assert import_result.warnings == ["Skipped 1 unreadable line or entry."]
    assert [line for line in format_run_rows(import_result.run) if not line.startswith("model")] == [
        "note: A result whose call is missing:\norphan",
        'user: {"type": "mystery", "size": 3}',
        "a_b ok: one",
        "a_b error:",
        "user: Hurry",
        "x unknown: The transcript contains no result for this call.",
        "note: Stopped.",
        "user: Half an emoji: ?",
        "note: Skipped 1 unreadable line or entry.",
    ]
    assert len(import_result.run.state.call_row_indexes) == 3
    assert await try_continue_run(harness, server, import_result.run)


@pytest.mark.skipif(not SAMPLE_PATHS, reason="third-party sample transcripts are not available")
@pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: path.name)
async def test_sample_transcripts_import_replay_and_continue(path, harness, server):
    run = import_file(path).run
    replay = Replay(run)
    for event in run.events:
        replay.seek_to_seq(event.seq)
    assert list(replay.rows) == run.rows and run.metrics.run_totals.step_count >= 2
    assert await try_continue_run(harness, server, run)


def test_log_import_clears_workspace_cancels_open_calls_and_sanitizes_paths(import_content, workspace):
    builder, version = RunBuilder(), Version("0" * 64, 1, 0o644)
    builder.events[0] = e.RunCreated(e.FORMAT, str(workspace), seq=1)
    builder.add_event(e.WorkspaceChosen(str(workspace)))
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("a", "delete_file"), build_tool_use("b", "write_file"))
    paths = ["/etc/motd", "../up", "C:\\Users\\x", "~/x", "inside"]
    builder.finish_call("a", changes=[Change(path, version, None) for path in paths])
    builder.add_event(e.CallFinished("a", "ok", "A second result"))
    builder.add_event(e.CallProposed("b", Proposal("change"), "May I?"))
    original_run = builder.save_run()
    import_result = import_content(original_run.path.read_bytes())
    run = import_result.run
    assert (run.state.workspace, run.metrics.status) == (None, "stopped")
    assert run.state.get_call("b").state == "cancelled"
    assert run.id != original_run.id and b"second result" not in run.path.read_bytes()
    changed_paths = [
        change.path.removeprefix("(outside the workspace)/")
        for change in run.state.get_call("a").finished.changes
    ]
    assert changed_paths == ["etc/motd", "up", "C/Users/x", "~/x", "inside"]
    assert "does not include stored contents" in import_result.warnings[-1]


def test_log_import_skips_corrupt_lines_and_preserves_unknown_events(import_content):
    lines = create_invoice_run().path.read_bytes().splitlines()
    unknown_event_line = b'{"type":"from_the_future","seq":999,"time":null,"colour":"red"}'
    import_result = import_content(
        b"\n".join([lines[0][:20], *lines[1:], b"42", unknown_event_line, b'{"type":'])
    )
    assert import_result.warnings[0] == "Skipped 3 unreadable lines or entries."
    assert import_result.run.metrics.run_totals.step_count == 6
    assert unknown_event_line in import_result.run.path.read_bytes()


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        (b" \n", "is empty"),
        (json.dumps(MESSAGES).encode("utf-16")[:-1], "damaged.*utf-16"),
        (b"\x89PNG\r\n", "neither JSON"),
        (json.dumps(MESSAGES, indent=1).encode()[:-30], "neither JSON.*line"),
        (b"[" * 100_000, "nested more than 128"),
        (b"[" * 200 + b"]" * 200, "nested more than 128"),
        (b"\n" * 2_000_001, "exceeds the import limit"),
        (b'{"name": "package"}', "not a Workbench export"),
        (b'{"messages": [1]}', "no readable message"),
        (b'[{"role": "Human", "content": "Hi"}]', "no readable message.*'Human'.*role"),
        (b'{"type": "message_sent", "seq": "1", "text": "Hi"}', "no readable message.*Expected `int`.*seq"),
        (b'{"type": "run_created", "seq": 1, "time": 0, "format": 2}', "newer Workbench"),
    ],
    ids=range(12),
)
def test_invalid_file_is_rejected_with_reason_and_creates_no_run(import_content, content, error_pattern):
    with pytest.raises(WorkbenchError, match=error_pattern):
        import_content(content)
    assert list_runs() == []


def test_import_rejects_file_over_size_limit(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(json_reader.MAX_FILE_BYTES + 1)
    with pytest.raises(WorkbenchError, match="500 MB"):
        import_file(path)


def iter_container_keys(value):
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], list | dict):
            yield from iter_container_keys(value[key])


FUZZ_VALUES = [
    None,
    True,
    -1,
    1e300,
    10**30,
    "",
    "read",
    "\ud83d",
    "../x",
    [],
    [[]],
    {},
    {"type": "tool_use"},
    IMAGE_BLOCK,
]


def test_fuzzed_file_is_rejected_or_imports_as_valid_run(import_content):
    transcript = TranscriptBuilder()
    transcript.add_user_message("<command-name>x</command-name> Go")
    transcript.add_assistant_message(
        "Hm", build_tool_use("read", "Task", prompt="Look"), usage={"output_tokens": 3}
    )
    transcript.add_user_message("Look", isSidechain=True, agentId="a")
    transcript.add_user_message([build_tool_result("read", [IMAGE_BLOCK])], toolUseResult={"agentId": "a"})
    transcript.add_user_message("Summary", isCompactSummary=True)
    seed_documents = [{"system": "S", "tools": [{}], "messages": MESSAGES}, transcript.lines]
    seed_documents.append(json.loads(export_sample_run(create_invoice_run(), "json")))

    @settings(max_examples=80)
    @given(st.sampled_from(seed_documents), st.randoms())
    def check_mutated_import(seed_document, rng):
        document = copy.deepcopy(seed_document)
        for _ in range(rng.randint(1, 6)):
            (parent, key), (source, source_key) = (
                rng.choice(list(iter_container_keys(document))) for _ in range(2)
            )
            parent[key] = copy.deepcopy(rng.choice([*FUZZ_VALUES, *[source[source_key]] * 6]))
        try:
            run = import_content(document).run
        except WorkbenchError:
            return
        assert not (
            run.corrupt_line_count or run.metrics.is_busy or run.state.get_open_calls() or run.state.workspace
        )
        assert all(export_sample_run(run, format_name) for format_name in EXPORT_FORMATS)
        assert format_report(compare_runs(run, run))
        for event in run.events:
            if isinstance(event, e.StepStarted):
                assert rebuild_request_body(run.events, event.seq, run.blobs)

    check_mutated_import()
