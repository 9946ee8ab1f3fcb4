"""Tests for sending, approving, stopping and continuing turns in the main window."""

import asyncio
import sys

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication

from tests.support.polling import wait_until
from tests.support.server import (
    ModelSpec,
    StreamGate,
    build_http_error,
    build_response,
    emit_text,
    emit_thinking,
    emit_tool_call,
)
from workbench.runs.run import Run
from workbench.settings.schema import Limits, Rule
from workbench.settings.store import load_settings, save_settings


def emit_write_call(content="Hello\n", path="notes.txt"):
    return emit_tool_call("write_file", path=path, content=content)


async def test_run_continues_after_rejection_approval_restart_and_replay(app, server, workspace):
    gate = StreamGate()
    server.queue_responses(
        emit_text("I will write ", gate, "the notes.") + emit_write_call("First\n"),
        emit_write_call("Second\n"),
        emit_text("Saved."),
    )
    assert app.window.composer.editor.hasFocus()
    await app.send_message("Write my notes")
    await wait_until(lambda: "I will write" in app.chat_text)
    gate.release_stream()

    first_dialog = await app.wait_for_approval_dialog()
    first_dialog.feedback_field.setText("Say Second")
    await app.click_button("Reject")
    await wait_until(lambda: app.composition_root.approval_controller.dialog not in (None, first_dialog))
    await app.wait_for_approval_dialog()
    assert not (workspace / "notes.txt").exists()
    assert "Say Second" in server.requests[1].result_texts[0]
    app.press_keys("Ctrl+Shift+A")
    await app.wait_until_idle()
    assert (workspace / "notes.txt").read_bytes() == b"Second\n"
    await wait_until(lambda: [entry.subtitle for entry in app.run_entries] == ["project · 1 file changed"])

    await app.restart_application()
    await wait_until(lambda: app.run and "Saved." in app.chat_text)
    await app.click_button("Replay")
    assert not app.window.composer.isVisible()
    await wait_until(lambda: "Saved." not in app.chat_text)
    app.composition_root.view_controller.replay_bar.clearFocus()
    app.press_keys("End")
    await wait_until(lambda: "Saved." in app.chat_text)
    assert len(server.requests) == 3

    await app.click_button("Close the replay")
    server.queue_responses(emit_text("You are welcome."))
    await app.run_turn("Thanks")
    assert "You are welcome." in app.chat_text
    assert Run(app.run.id).state == app.run.state


@pytest.mark.parametrize("phase", ["connecting", "thinking", "tool_call", "backoff", "approval"])
async def test_stop_cancels_turn_in_any_phase_and_run_continues(app, server, workspace, phase):
    gate = StreamGate()
    save_settings(rules=[Rule("allow", "run_command")])
    command = f'"{sys.executable}" -c "import time; time.sleep(60)"'
    response, is_phase_reached = {
        "connecting": (gate + emit_text("Late"), gate.reached.is_set),
        "thinking": (emit_thinking("Let me", gate, " see"), gate.reached.is_set),
        "tool_call": (
            emit_tool_call("run_command", command=command),
            lambda: any(call.has_started for call in app.run.state.get_open_calls()),
        ),
        "backoff": (
            build_http_error(429, retry_after=50),
            lambda: getattr(app.run.rows[-1], "is_retried", False),
        ),
        "approval": (emit_write_call(), lambda: app.composition_root.approval_controller.dialog),
    }[phase]
    server.queue_responses(response)
    await app.send_message("Begin")
    await wait_until(is_phase_reached)
    app.press_keys("Ctrl+.")
    await app.wait_until_idle()
    assert (
        app.run.metrics.status,
        len(server.requests),
        app.composition_root.approval_controller.dialog,
    ) == ("stopped", 1, None)
    assert not app.find_button("Stop")
    assert not list(workspace.iterdir())

    server.queue_responses(emit_text("Here again."))
    await app.run_turn("Go on")
    assert "Here again." in app.chat_text


async def test_stop_before_agent_creation_restores_draft(app, server, home):
    app.type_text("Too hasty")
    app.composition_root.run_manager.state_changed.connect(lambda: app.press_keys("Ctrl+."))
    app.press_keys("Return")
    assert app.draft_text == ""
    await wait_until(lambda: app.draft_text == "Too hasty")
    assert (server.requests, list((home / "runs").iterdir())) == ([], [])


async def test_quit_during_agent_creation_restores_draft(app, monkeypatch):
    monkeypatch.setattr(app.composition_root.agent_factory, "create_agent", lambda *_: asyncio.Future())
    app.type_text("Too hasty")
    app.press_keys("Return")
    await wait_until(lambda: app.composition_root.run_manager.busy_runs)

    await app.restart_application()

    assert app.draft_text == "Too hasty"


@pytest.mark.parametrize("should_stop", [False, True])
async def test_run_state_matches_log_after_run_switch_at_stream_end(app, server, should_stop):
    gate = StreamGate()
    server.set_default_response(emit_text("Still here."))
    server.queue_responses(emit_text("The last ", gate, "words."))
    await app.send_message("First run")
    await wait_until(lambda: "The last" in app.chat_text)
    gate.release_stream()
    app.press_keys(*["Ctrl+."] * should_stop, "Ctrl+N")
    assert not app.find_button("Stop")
    await wait_until(lambda: not app.composition_root.run_manager.busy_runs)

    await app.open_run("First run")
    assert app.run.state == Run(app.run.id).state
    assert ("The last" if should_stop else "The last words.") in app.chat_text
    await app.run_turn("Are you there?")
    assert "Still here." in app.chat_text


async def test_keystrokes_while_approval_dialog_opens_submit_no_verdict(app, server, workspace, monkeypatch):
    # Keep the input guard active even if the key events are delayed.
    monkeypatch.setattr("workbench.ui.approval.dialog.INPUT_GUARD_MS", 60_000)
    server.queue_responses(emit_write_call(), emit_text("Noted."))
    await app.send_message("Write it")
    guarded_dialog = await wait_until(lambda: app.composition_root.approval_controller.dialog)

    app.press_keys("Ctrl+Shift+A", "Space", "Return")
    (guard_timer,) = [child for child in guarded_dialog.children() if isinstance(child, QTimer)]
    guard_timer.start(0)
    dialog = await app.wait_for_approval_dialog()
    app.type_text("y")
    app.press_keys("Space")
    assert (app.draft_text, app.window.composer.editor.hasFocus()) == (" y ", True)
    assert dialog.can_submit_answer
    assert app.run.metrics.status == "waiting"
    assert not list(workspace.iterdir())


async def test_enter_during_input_method_composition_does_not_send(app, server):
    editor = app.window.composer.editor
    app.type_text("Say ")
    QApplication.sendEvent(editor, QInputMethodEvent("にほん", []))
    app.press_keys("Return")
    assert app.run is None
    commit_event = QInputMethodEvent()
    commit_event.setCommitString("日本")
    QApplication.sendEvent(editor, commit_event)
    app.press_keys("Shift+Return")
    app.type_text("twice")
    server.queue_responses(emit_text("Yes."))
    app.press_keys("Return")
    await app.wait_until_idle()
    assert app.run.rows[0].sent.text == "Say 日本\ntwice"


async def test_message_sent_during_turn_is_included_in_next_request(app, server):
    gate = StreamGate()
    server.queue_responses(
        emit_text("Looking", gate) + emit_tool_call("list_files"), emit_text("In French, then.")
    )
    await app.send_message("Look around")
    await gate.wait_until_reached()
    await app.send_message("Answer in French")
    gate.release_stream()
    await app.wait_until_idle()
    assert "Answer in French" in str(server.requests[1].body["messages"][-1])
    assert len(server.requests) == 2


async def test_dismissed_proposal_reopens_from_banner(app, server):
    server.queue_responses(emit_write_call())
    await app.send_message("Write it")
    (await app.wait_for_approval_dialog()).feedback_field.setText("Half a thought")
    await app.click_button("Decide later")
    assert app.composition_root.approval_controller.dialog is None
    assert "is waiting for your approval" in app.banner_text
    await app.click_button("Review")
    assert (await app.wait_for_approval_dialog()).feedback_field.text() == "Half a thought"
    assert app.banner_text == ""


async def test_concurrent_runs_have_separate_proposals(app, server, workspace):
    server.set_default_response(emit_text("Done."))
    server.queue_responses(emit_write_call(path="a.txt"), emit_write_call(path="b.txt"))
    await app.send_message("Run A")
    await wait_until(lambda: app.composition_root.approval_controller.dialog)
    app.press_keys("Ctrl+N")
    await app.send_message("Run B")
    await app.wait_for_approval_dialog()
    assert "“Run A” is waiting" in app.banner_text
    await wait_until(
        lambda: [entry.subtitle for entry in app.run_entries] == ["project · waiting for you"] * 2
    )
    app.press_keys("Ctrl+Shift+A")
    await app.wait_until_idle()
    assert [path.name for path in workspace.iterdir()] == ["b.txt"]
    await app.click_button("Review")
    assert (await app.wait_for_approval_dialog()).question.run_title == "Run A"


async def test_quit_during_turn_requires_confirmation_and_preserves_proposal(app, server, workspace):
    server.queue_responses(emit_write_call(), emit_text("Saved."))
    await app.send_message("Write it")
    await wait_until(lambda: app.composition_root.approval_controller.dialog)
    app.window.close()
    await app.click_dialog_button("Cancel")
    assert app.window.isVisible()
    assert not app.composition_root.shutdown_controller.shutdown_requested.is_set()
    app.window.close()
    await app.click_dialog_button("Quit")
    await app.composition_root.shutdown_controller.shutdown_requested.wait()

    await app.restart_application()
    await app.wait_for_approval_dialog()
    app.press_keys("Ctrl+Shift+A")
    await app.wait_until_idle()
    assert (workspace / "notes.txt").read_text() == "Hello\n"


async def test_long_proposal_buttons_are_visible_at_800_by_600(app, server):
    app.window.resize(800, 600)
    server.queue_responses(build_response(emit_write_call("line\n" * 5000), chunk_size=10_000))
    await app.send_message("Write a lot")
    dialog = await app.wait_for_approval_dialog()
    assert app.window.size().toTuple() == (800, 600)
    for button in (dialog.approve_button, dialog.reject_button, app.find_button("Stop")):
        assert button.visibleRegion().boundingRect() == button.rect()


async def test_pickers_set_model_effort_and_mode(app, server, workspace):
    composer = app.window.composer
    await wait_until(lambda: app.composition_root.selection_controller.model_ids)
    app.select_option(composer.model_picker, "Opus 5.6")
    app.select_option(composer.effort_picker, "Low effort")
    app.select_option(composer.mode_picker, "Accept edits")
    server.queue_responses(emit_write_call(), emit_text("Saved."), emit_text("Older."))
    await app.run_turn("Write it")
    body = server.requests[0].body
    assert (body["model"], body["output_config"]["effort"]) == ("claude-opus-5-6", "low")
    assert (workspace / "notes.txt").exists()

    app.select_option(composer.model_picker, "Type a model id…")
    await app.wait_for_dialog()
    await wait_until(lambda: not app.window.isActiveWindow())
    app.type_text("claude-haiku-4-5")
    await app.click_dialog_button("Use this model")
    await wait_until(lambda: not composer.effort_picker.isVisible())
    await app.run_turn("Who is this?")
    assert server.requests[-1].body["model"] == "claude-haiku-4-5"
    assert load_settings().model == "claude-opus-5-6"


async def test_step_limit_pauses_run_until_continued(app, server):
    save_settings(limits=Limits(steps=1))
    server.queue_responses(emit_tool_call("list_files"), emit_text("Nothing there."))
    await app.run_turn("Look around")
    assert "Step 1 of 1" in app.status_texts
    await wait_until(lambda: app.run_entries and app.run_entries[0].subtitle == "project · paused at a limit")
    await app.run_palette_command("Continue")
    await wait_until(lambda: "Nothing there." in app.chat_text)


async def test_status_bar_shows_assumed_context_unknown_cost_and_compact_action(app, server):
    server.models["homemade"] = ModelSpec(has_metadata=False)
    app.composition_root.preferences.update_settings(model="homemade")
    server.queue_responses(emit_text("Hello."), emit_text("A greeting was exchanged."))
    await app.run_turn("Hi")
    context_label = next(text for text in app.status_texts if text.startswith("Context"))
    assert context_label.endswith("of 128K (assumed)")
    assert "Cost unknown" in app.status_texts
    await app.click_button(context_label)
    await app.click_button("Compact now")
    await wait_until(lambda: "summarised" in app.chat_text)
