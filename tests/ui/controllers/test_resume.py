"""Tests for continuing runs after API errors, and for state that forks, reruns and imports retain."""

import asyncio
import json

from tests.support.cli_runner import CliRunner
from tests.support.polling import wait_until
from tests.support.server import build_http_error, emit_text, emit_tool_call
from workbench.ui.compare.dialog import CompareDialog
from workbench.ui.controllers.fork import ForkDialog

BAD_REQUEST_RESPONSE = build_http_error(400, "messages.2.content.0: no")


async def test_exclude_button_omits_rejected_item_and_continues(app, server, workspace):
    (workspace / "a.txt").write_text("poison")
    server.queue_responses(
        emit_tool_call("read_file", path="a.txt"), BAD_REQUEST_RESPONSE, emit_text("Recovered.")
    )
    await app.run_turn("Read it")
    assert "The likely cause is the result of “read_file a.txt”." in app.chat_text
    await app.click_button("Exclude and continue")
    await wait_until(lambda: "Recovered." in app.chat_text)
    assert b"poison" not in server.requests[-1].raw_body


async def test_exclude_menu_action_excludes_item_without_sending_request(app, server):
    server.queue_responses(emit_tool_call("list_files"), BAD_REQUEST_RESPONSE)
    await app.run_turn("Look")
    app.composition_root.view_controller.chat_view.exclude_requested.emit(app.run.events[-1].suspect)
    assert not app.composition_root.current_run.is_busy
    await wait_until(lambda: "Later requests omit the result of “list_files ./”." in app.chat_text)
    await wait_until(lambda: app.find_button("Try again"))
    assert len(server.requests) == 2


async def test_unfinished_run_continues_after_compaction(app, server):
    server.queue_responses(
        emit_tool_call("list_files"), build_http_error(401), emit_text("A summary."), emit_text("Finished.")
    )
    await app.run_turn("Look")
    await app.run_palette_command("Compact now")
    await wait_until(lambda: "summarised" in app.chat_text)
    await app.wait_until_idle()
    await app.click_button("Continue")
    await wait_until(lambda: "Finished." in app.chat_text)


async def test_rerun_uses_recorded_system_prompt(app, server):
    server.set_default_response(emit_text("Hello."))
    await app.run_turn("Hi")
    app.composition_root.preferences.update_settings(system_prompt="Changed since.")
    await app.run_palette_command("Rerun")
    await app.click_dialog_button("Rerun")
    (await app.wait_for_dialog(CompareDialog)).close()
    assert server.requests[1].system == server.requests[0].system


async def test_imported_run_without_limits_shows_total_usage(app, tmp_path):
    assistant_message = {
        "role": "assistant",
        "content": "Yes",
        "model": "unheard-of",
        "usage": {"output_tokens": 5},
    }
    user_message = {"role": "user", "content": "Well?"}
    (path := tmp_path / "run.json").write_text(
        json.dumps([user_message, assistant_message, user_message, assistant_message, user_message])
    )
    await app.composition_root.run_management_controller.import_files([path])
    app.composition_root.view_controller.replay_bar.seek_to_end()
    await wait_until(lambda: {"Step 2", "10 tokens", "Cost unknown"} <= set(app.status_texts))


async def test_fork_model_and_prompt_persist_after_restart_and_in_cli(app, server, workspace):
    server.set_default_response(emit_text("Hello."))
    await app.run_turn("Hi")
    original_run = app.run
    await app.run_palette_command("Fork")
    dialog = await app.wait_for_dialog(ForkDialog)
    dialog.model_combo_box.setCurrentText("claude-opus-5-6")
    dialog.custom_prompt_checkbox.setChecked(True)
    dialog.system_prompt_editor.setPlainText("Be terse.")
    await app.click_button("Fork", dialog)
    await wait_until(lambda: app.run is not original_run)
    await app.restart_application()
    await wait_until(lambda: app.run)
    await app.run_turn("In the window")
    await asyncio.to_thread(CliRunner(workspace), "run", "In a terminal", "--resume", app.run.id)
    models_and_prompts = [
        (request.body["model"], request.system.splitlines()[0]) for request in server.requests[1:]
    ]
    assert models_and_prompts == [("claude-opus-5-6", "Be terse.")] * 2


async def test_chat_shows_nested_subagent_waiting_for_approval(app, server):
    server.queue_responses(
        *[emit_tool_call("delegate", task="Pass it on")] * 2,
        emit_tool_call("write_file", path="a", content="a"),
    )
    await app.send_message("Go")
    await app.wait_for_approval_dialog()
    transcript = app.composition_root.view_controller.chat_view.chat_widget.transcript
    await wait_until(lambda: transcript.get_items(2)[0].status.startswith("step 1 · waiting for you"))


async def test_next_import_clears_previous_import_warning(app, tmp_path):
    (tmp_path / "bad.json").write_text("{not json")
    (tmp_path / "good.json").write_text(json.dumps([{"role": "user", "content": "Hi"}]))
    for name in ("bad.json", "good.json"):
        await app.composition_root.run_management_controller.import_files([tmp_path / name])
    assert "bad.json" not in app.banner_text


async def test_quit_as_run_becomes_busy_restores_draft(app, server):
    app.type_text("Too hasty")
    app.press_keys("Return")
    while not app.composition_root.run_manager.busy_runs:
        await asyncio.sleep(0)
    await app.restart_application()
    await wait_until(lambda: app.draft_text == "Too hasty")
