"""Tests how the chat view renders each kind of row."""

import subprocess
import sys

import pytest
from PySide6.QtGui import QColor

from tests.support.chat_driver import create_run_with_response, start_streaming
from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.widgets import build_png
from workbench.history.replay import Replay
from workbench.runs import events as e
from workbench.runs.types import Attachment, Failure, Proposal


def test_call_row_shows_single_line_with_status_text(chat):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(
        build_tool_use("a", "read_file", path="a.py"),
        build_tool_use("b", "run_command", command="ls\n\u202e-l"),
        build_tool_use("c", "edit_file", path="c.py"),
    )
    builder.finish_call("a", summary="84 lines", duration=0.002)
    builder.add_event(e.CallFinished("b", "rejected", "No."))
    builder.add_event(e.CallProposed("c", Proposal("change"), "It changes a file."))
    replay = Replay(builder.save_run())
    replay.seek_to_end()
    chat.view.set_event_source(replay)
    assert chat.status_lines == [
        ("Read a.py", "84 lines · 2 ms"),
        ("Run ls ⟨U+202E⟩-l", "rejected"),
        ("Edit c.py", "waiting for you · 0 s"),
    ]


def test_call_row_is_visible_while_arguments_stream(chat):
    run = create_run_with_response("Hi")
    chat.view.set_event_source(run)
    start_streaming(run, "tool_use", "write_file")('{"path": "notes.md", "content": "' + "x" * 2000)
    assert chat.status_lines == [("Write notes.md", "preparing · 2K characters")]


def test_subagent_rows_map_to_delegate_call_row(chat):
    run = create_run_with_response(build_tool_use("d", "delegate", task="Find callers"))
    chat.view.set_event_source(run)
    run.record_event(e.CallStarted("d"))
    run.record_event(e.StepStarted("m", agent="d"))
    run.record_event(
        e.StepFinished(
            [{"type": "text", "text": "Inner"}, build_tool_use("r", "read_file", path="a.py")], agent="d"
        )
    )
    assert chat.status_lines[0][1].startswith("step 1 · Read a.py")
    assert "Inner" not in chat.view.get_text()
    chat.view.select_row(len(run.rows) - 1)
    assert run.rows[chat.chat_widget.highlights.selected_row_index].id == "d"


def test_thinking_is_collapsed_until_clicked(chat):
    chat.view.set_event_source(
        create_run_with_response({"type": "thinking", "thinking": "Weighing it all up."}, "Y", duration=3.2)
    )
    assert "Thought for 3 s" in chat.visible_text
    assert "Weighing" not in chat.visible_text
    chat.click_point(chat.find_text_point("Thought"))
    assert "Weighing it all up." in chat.visible_text


def test_summary_is_displayed_once_and_collapsed(chat):
    run = create_run_with_response("Hi")
    chat.view.set_event_source(run)
    run.record_event(e.StepStarted("m", summary_prompt="Summarise."))
    assert "Summarising" in chat.visible_text
    run.record_event(e.StepFinished([{"type": "text", "text": "The gist."}]))
    run.record_event(e.Compacted("The gist.", 5))
    assert "gist" not in chat.visible_text
    chat.click_point(chat.find_text_point("summarised"))
    assert chat.visible_text.count("The gist.") == 1


def test_web_search_row_shows_result_count_and_citations(chat):
    citation = {"url": "https://a.org/rates", "title": "Rates"}
    run = create_run_with_response(
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rates"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{}, {}]},
        "It is ",
        {"type": "text", "text": "four per cent", "citations": [citation]},
        ".",
    )
    chat.view.set_event_source(run)
    assert chat.status_lines == [("Web search rates", "2 results · on the server")]
    assert chat.view.get_text().endswith("It is four per cent [1].\n[1] Rates https://a.org/rates")


def test_stopped_response_shows_partial_text_and_notice(chat):
    chat.view.set_event_source(
        create_run_with_response("Half a sent", failure=Failure("stopped", "Stopped."))
    )
    assert chat.view.get_text().endswith("Half a sent\nReply stopped.")


def test_retry_countdown_updates_until_next_event(chat, monkeypatch):
    run = create_run_with_response(
        "Said again later", failure=Failure("transient", "Overloaded.", retry_at=108.0)
    )
    monkeypatch.setattr(run, "get_current_time", lambda: 100.0)
    chat.view.set_event_source(run)
    assert chat.view.get_text() == "Hello\n\nOverloaded. Trying again in 8 s."
    monkeypatch.setattr(run, "get_current_time", lambda: 105.0)
    assert "in 3 s" in chat.visible_text
    run.record_event(e.TurnEnded("stopped"))
    assert "Trying again" not in chat.visible_text


@pytest.mark.parametrize(("ending", "button_label"), [("limit", "Continue"), ("failed", "Try again")])
def test_continue_button_is_visible_until_next_turn_starts(chat, qtbot, ending, button_label):
    run = create_run_with_response("Hi")
    run.record_event(e.TurnEnded(ending))
    chat.view.set_event_source(run)
    with qtbot.waitSignal(chat.view.continue_requested):
        chat.buttons[button_label].click()
    replay = Replay(run)
    replay.seek_to_end()
    run.record_event(e.TurnStarted(run.metrics.limits))
    assert not chat.buttons
    chat.view.set_event_source(replay)
    assert not chat.buttons


def test_exclude_button_requests_exclusion_of_rejected_item(chat, qtbot):
    run = create_run_with_response("Hi")
    run.record_event(e.TurnEnded("failed", "Refused.", suspect=4))
    chat.view.set_event_source(run)
    with qtbot.waitSignal(chat.view.exclude_requested) as signal_blocker:
        chat.buttons["Exclude and continue"].click()
    assert signal_blocker.args == [4]


def test_image_attachment_shows_thumbnail(chat, wait_until_sync):
    run = RunBuilder().save_run()
    run.record_event(
        e.MessageSent("", [Attachment("a.png", "image/png", run.blobs.put_bytes(build_png(40, 30)))])
    )
    chat.view.set_event_source(run)
    item = chat.positioned_items[1]
    center = chat.map_to_viewport(item, item.box.hit_regions[0].rect.center())
    wait_until_sync(lambda: chat.viewport.grab().toImage().pixelColor(center) == QColor("red"))


def test_corrupt_or_missing_image_attachment_falls_back_to_text_label(chat, wait_until_sync):
    run = RunBuilder().save_run()
    attachments = [
        Attachment("bad.png", "image/png", run.blobs.put_bytes(b"?")),
        Attachment("missing.png", "image/png", "0"),
    ]
    run.record_event(e.MessageSent("", attachments))
    chat.view.set_event_source(run)
    wait_until_sync(lambda: len(chat.positioned_items[1].box.labels) == 2)


def test_chat_view_import_does_not_load_parsers():
    script = "import sys, workbench.ui.chat.view; assert not {'markdown_it', 'pygments'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
