"""Tests for importing Claude Code session transcripts."""

import json
from base64 import b64encode

import pytest

from tests.support.run_builder import build_tool_use
from tests.support.sample_runs import TranscriptBuilder, build_tool_result, export_sample_run, format_run_rows
from tests.support.server import emit_text
from workbench.history.importers import import_file
from workbench.history.importers.claude_lines import GAP_MESSAGE, REWIND_MESSAGE
from workbench.runs import events as e
from workbench.runs.types import Usage
from workbench.workspace.change_history import iter_change_events


@pytest.fixture
def transcript():
    return TranscriptBuilder()


@pytest.fixture
def import_transcript(transcript, tmp_path):
    """A function that writes `transcript` to a file and imports it."""
    return lambda: import_file(transcript.write_file(tmp_path / "session.jsonl"))


@pytest.fixture
def import_rows(import_transcript):
    """A function that imports `transcript` and formats its rows, omitting the first row (an import note)."""
    return lambda: format_run_rows(import_transcript().run)[1:]


def build_subagent_transcript(agent_id, task, answer):
    builder = TranscriptBuilder(agent_id, isSidechain=True, agentId=agent_id)
    builder.add_user_message(task)
    builder.add_assistant_message(answer)
    return builder


async def continue_and_get_request_body(harness, server, run):
    run.record_event(e.WorkspaceChosen(str(harness.workspace)))
    await harness.open_run(run)
    server.queue_responses(emit_text("Going on."))
    await harness.send_message("And now?")
    return server.requests[-1].raw_body.decode()


def test_multiline_response_is_imported_as_one_step_with_usage_counted_once(transcript, import_transcript):
    transcript.add_user_message("Go")
    shared_fields = {"timestamp": "2026-03-01T09:00:01Z", "id": "m"}
    thinking = {"type": "thinking", "thinking": "", "signature": "s"}
    transcript.add_assistant_message(
        thinking, usage={"input_tokens": 10, "output_tokens": 1}, **shared_fields
    )
    first_uuid = transcript.add_assistant_message(
        build_tool_use("a", "Read"), usage={"input_tokens": 10, "output_tokens": 40}, **shared_fields
    )
    transcript.add_user_message([build_tool_result("a", "A")], parentUuid=first_uuid)
    transcript.add_assistant_message(
        build_tool_use("b", "Read"),
        id="m",
        usage={"input_tokens": 10, "output_tokens": 2},
        parentUuid=first_uuid,
    )
    transcript.add_line("progress", data={"type": "hook_progress"})
    transcript.add_user_message([build_tool_result("b", "B", is_error=True)])
    run = import_transcript().run
    assert format_run_rows(run)[1:] == ["user: Go", "model:", "Read ok: A", "Read error: B", "note: Stopped."]
    assert run.metrics.run_totals.usage == Usage(10, 40) and run.rows[2].blocks[0] == thinking
    assert "estimates" in format_run_rows(run)[0]


async def test_rewound_branch_is_displayed_but_omitted_from_requests(
    transcript, import_transcript, harness, server
):
    transcript.add_user_message("Start")
    ready_uuid = transcript.add_assistant_message("Ready")
    transcript.add_user_message("First try")
    transcript.add_assistant_message(build_tool_use("a", "Read"))
    transcript.add_user_message([build_tool_result("a", "Old result")])
    transcript.add_line("progress", parentUuid=ready_uuid)
    transcript.add_user_message("Second try", parentUuid=ready_uuid)
    transcript.add_assistant_message("Second answer")
    run = import_transcript().run
    assert format_run_rows(run)[3:7] == [
        "user: First try",
        "model:",
        "Read ok: Old result",
        f"note: {REWIND_MESSAGE}",
    ]
    request_body = await continue_and_get_request_body(harness, server, run)
    assert "Second try" in request_body and "Ready" in request_body
    assert "First try" not in request_body and "Old result" not in request_body


async def test_compaction_summary_replaces_previous_messages_in_requests(
    transcript, import_transcript, harness, server
):
    transcript.add_user_message("Long ago")
    last_uuid = transcript.add_assistant_message("Yes")
    transcript.add_line(
        "system",
        subtype="compact_boundary",
        content="Compacted",
        parentUuid=None,
        logicalParentUuid=last_uuid,
    )
    transcript.add_user_message("What happened", isCompactSummary=True)
    transcript.add_user_message("Later")
    transcript.add_assistant_message("Fine")
    run = import_transcript().run
    assert "user: Long ago" in format_run_rows(run)
    request_body = await continue_and_get_request_body(harness, server, run)
    assert "What happened" in request_body and "Later" in request_body and "Long ago" not in request_body


def test_missing_parent_retains_all_messages_and_adds_gap_note(transcript, import_transcript, import_rows):
    transcript.add_user_message("One")
    transcript.add_assistant_message("Two")
    transcript.add_line("file-history-snapshot")
    transcript.add_user_message("Three")
    transcript.add_assistant_message("Four", parentUuid="lost")
    assert import_rows() == [
        *("user: One", "model: Two", "user: Three", f"note: {GAP_MESSAGE}", "model: Four"),
        f"note: {import_transcript().warnings[0]}",
    ]


def test_cycles_and_duplicate_uuids_fall_back_to_file_order(transcript, import_rows):
    transcript.add_user_message("One", uuid="a", parentUuid="b")
    transcript.add_assistant_message("Two", uuid="b", parentUuid="a")
    transcript.lines += transcript.lines
    transcript.add_user_message("Three", uuid="a", parentUuid="b")
    assert import_rows() == ["user: One", "model: Two", "user: Three", "note: Stopped."]


def test_generated_transcript_lines_are_imported_as_notes(transcript, import_transcript, import_rows):
    transcript.add_user_message("Some caveat", isMeta=True)
    transcript.add_user_message("<command-name>/model</command-name>\n<command-args></command-args>")
    transcript.add_user_message("<bash-stdout>a.txt</bash-stdout><bash-stderr></bash-stderr>")
    transcript.add_user_message(
        [{"type": "text", "text": "<ide_selection>x = 1</ide_selection>"}, "Explain <b>this</b>"]
    )
    transcript.add_assistant_message(build_tool_use("a", "Read"))
    transcript.add_line("attachment", attachment={"type": "queued_command", "prompt": "Quickly"})
    transcript.add_user_message([build_tool_result("a", "A")])
    transcript.add_assistant_message("Overloaded", isApiErrorMessage=True)
    transcript.add_assistant_message("It is one.")
    assert import_rows() == [
        *("note: Some caveat", "note: Command name: /model", "note: Bash stdout: a.txt"),
        *("note: Ide selection: x = 1", "user: Explain <b>this</b>", "model:", "Read ok: A", "user: Quickly"),
        *("note: Overloaded", "model: It is one."),
    ]
    assert import_transcript().run.state.title == "Explain <b>this</b>"


def test_import_preserves_title_and_timestamps(transcript, import_transcript):
    transcript.lines.append({"type": "summary", "summary": "A short name", "leafUuid": "x"})
    transcript.add_user_message("Go")
    transcript.add_assistant_message("Gone")
    transcript.add_user_message("Again", timestamp=None)
    run = import_transcript().run
    _, message, step, untimed_message, _ = run.rows
    assert run.state.title == "A short name"
    assert (step.finished.time - message.time, untimed_message.time) == (1, None)


@pytest.mark.parametrize("location", ["session/subagents/agent-a1.jsonl", "agent-a1.jsonl", "inline"])
def test_subagent_rows_nest_under_parent_call(transcript, import_rows, tmp_path, location):
    transcript.add_user_message("Go")
    call_uuid = transcript.add_assistant_message(build_tool_use("task", "Task", prompt="Look"))
    subagent_transcript = build_subagent_transcript("a1", "Look", "Found")
    if location == "inline":
        transcript.lines += [line | {"agentId": None} for line in subagent_transcript.lines]
    else:
        subagent_transcript.write_file(tmp_path / location)
    tool_use_result = None if location == "inline" else {"agentId": "a1"}
    transcript.add_user_message(
        [build_tool_result("task", "Found")], toolUseResult=tool_use_result, parentUuid=call_uuid
    )
    transcript.add_assistant_message("Done")
    assert import_rows() == [
        "user: Go",
        "model:",
        "Task ok: Found",
        "  user: Look",
        "  model: Found",
        "model: Done",
    ]


def test_subagent_without_parent_call_is_imported(transcript, import_rows, tmp_path):
    transcript.add_user_message("Go")
    subagent_transcript = build_subagent_transcript("a1", "Look", "Found")
    path = subagent_transcript.write_file(tmp_path / "session/subagents/agent-a1.jsonl")
    assert "model: Found" in import_rows()
    assert format_run_rows(import_file(path).run)[1:] == ["user: Look", "model: Found"]


def test_large_outputs_are_copied_without_following_symlinks(transcript, import_transcript, tmp_path):
    (output_directory := tmp_path / "session" / "tool-results").mkdir(parents=True)
    (output_directory / "a.txt").write_text("All of it")
    (tmp_path / "private").write_text("Not this")
    (output_directory / "b.txt").symlink_to(tmp_path / "private")
    transcript.add_user_message("Go")
    transcript.add_assistant_message(build_tool_use("a", "Bash"), build_tool_use("b", "Bash"))
    transcript.add_user_message(
        [
            build_tool_result(call_id, f"Saved to: /gone/session/tool-results/{call_id}.txt")
            for call_id in "ab"
        ]
    )
    run = import_transcript().run
    assert run.blobs.get_bytes(run.state.get_call("a").finished.full_text) == b"All of it"
    assert run.state.get_call("b").finished.full_text == ""


def test_secret_file_reads_are_flagged_and_excluded_from_export(transcript, import_transcript):
    transcript.add_user_message("Go")
    transcript.add_assistant_message(
        build_tool_use("a", "Read", file_path="/app/.env"),
        build_tool_use("b", "Bash", command="cat ~/.ssh/id_rsa"),
    )
    transcript.add_user_message(
        [build_tool_result("a", "KEY=swordfish"), build_tool_result("b", "swordfish")]
    )
    run = import_transcript().run
    assert [run.state.get_call(call_id).proposal.cautions for call_id in "ab"] == [["secret"], ["secret"]]
    assert b"swordfish" not in export_sample_run(run, "json")


def test_secret_file_in_shell_output_or_ide_selection_is_omitted(transcript, import_transcript):
    transcript.add_user_message("<bash-input>cat .env</bash-input>")
    transcript.add_user_message("<bash-stdout>KEY=swordfish</bash-stdout><bash-stderr></bash-stderr>")
    transcript.add_user_message("<bash-input>ls</bash-input>")
    transcript.add_user_message("<bash-stdout>walrus.txt</bash-stdout>")
    transcript.add_user_message(
        "<ide_selection>Lines 1 to 2 from /app/.env:\nKEY=swordfish</ide_selection>Explain"
    )
    log = import_transcript().run.path.read_bytes()
    assert b"swordfish" not in log and b"walrus.txt" in log and b"left out" in log


def collect_text_changes(run):
    def read_text(version):
        return version and run.blobs.get_bytes(version.digest).decode()

    return [
        (change.path, read_text(change.before), read_text(change.after))
        for event in iter_change_events(run.events)
        for change in event.changes
    ]


def build_edit_details(old_text, new_text):
    return {"originalFile": "a a", "oldString": old_text, "newString": new_text}


@pytest.mark.parametrize(
    ("tool_name", "arguments", "details", "expected_texts"),
    [
        ("Write", {"content": "new"}, None, (None, "new")),
        ("Write", {"content": "new"}, {"type": "create", "content": "amended"}, (None, "amended")),
        ("Write", {"content": "new"}, {"type": "update", "originalFile": "old"}, ("old", "new")),
        ("Write", {"content": "new"}, {"type": "update", "originalFile": None}, None),
        ("Edit", {}, build_edit_details("a", "b"), ("a a", "b a")),
        ("Edit", {"replace_all": True}, build_edit_details("a", "b"), ("a a", "b b")),
        ("Edit", {}, build_edit_details("a", "b") | {"replaceAll": True}, ("a a", "b b")),
        ("Edit", {}, build_edit_details("", "new") | {"originalFile": None}, (None, "new")),
        ("Edit", {}, build_edit_details("a", "b") | {"originalFile": None}, None),
        ("Edit", {}, build_edit_details("a", "b") | {"staged": True}, None),
        ("Write", {"content": "new"}, {"type": "create", "staged": True}, None),
        ("Edit", {}, build_edit_details("absent", "b"), None),
        ("Edit", {"old_string": "a", "new_string": "b"}, None, None),
        (
            "MultiEdit",
            {},
            {"originalFileContents": "a a", "edits": [{"old_string": "a", "new_string": n} for n in "bc"]},
            ("a a", "b c"),
        ),
    ],
)
def test_edit_yields_change_only_when_full_content_is_recorded(
    transcript, import_transcript, tool_name, arguments, details, expected_texts
):
    transcript.add_user_message("Go", cwd="C:\\app")
    transcript.add_assistant_message(
        build_tool_use("a", tool_name, file_path="C:\\app\\src\\a.py", **arguments), cwd="C:\\app\\src"
    )
    transcript.add_user_message([build_tool_result("a", "Done")], toolUseResult=details)
    assert collect_text_changes(import_transcript().run) == (
        [("src/a.py", *expected_texts)] if expected_texts else []
    )


def test_import_omits_unverified_changes_marks_outside_paths_and_export_omits_secrets(
    transcript, import_transcript
):
    transcript.add_user_message("Go", cwd="/app")
    transcript.add_assistant_message(
        build_tool_use("read", "Read", file_path="/app/old"),
        build_tool_use("overwrite", "Write", file_path="/app/old", content="new"),
        build_tool_use("refused", "Write", file_path="/app/refused", content="new"),
        build_tool_use("outside", "Write", file_path="/app/../etc/x", content="new"),
        build_tool_use("secret", "Write", file_path="/app/.env", content="swordfish"),
    )
    for call_id in ("read", "overwrite", "refused", "outside", "secret"):
        transcript.add_user_message([build_tool_result(call_id, "Done", is_error=call_id == "refused")])
    run = import_transcript().run
    assert [path for path, *_ in collect_text_changes(run)] == ["(outside the workspace)/etc/x", ".env"]
    assert list(json.loads(export_sample_run(run, "json"))["blobs"].values()) == [b64encode(b"new").decode()]
