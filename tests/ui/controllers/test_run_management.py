"""Tests for listing, searching, renaming, deleting, forking, importing and exporting runs."""

import json
import threading
from datetime import date, datetime

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from tests.support.polling import wait_until
from tests.support.server import StreamGate, emit_text, emit_tool_call
from workbench.history.search import RunSummary, full_text_index, run_index, search_runs
from workbench.runs.events import MessageSent, TurnStarted
from workbench.runs.run import Run
from workbench.runs.types import Origin
from workbench.settings.schema import Limits
from workbench.ui.changes.undo_preview import UndoPreviewDialog
from workbench.ui.compare.dialog import CompareDialog
from workbench.ui.controllers.fork import ForkDialog
from workbench.ui.runs.model import group_runs_by_day


def create_saved_run(workspace, *messages):
    run = Run.create_empty(workspace)
    with run.acquire_writer():
        for text in messages:
            run.record_event(MessageSent(text))
    return run


def test_group_runs_by_day_nests_descendants_under_original():
    def build_summary(run_id, month, day, origin=None):
        return RunSummary(
            run_id, run_id, updated_at=datetime(2026, month, day, 12).timestamp(), origin=origin
        )

    summaries = [
        build_summary("fork of fork", 3, 20, Origin("fork", "fork")),
        build_summary("orphan", 3, 19, Origin("fork", "deleted")),
        build_summary("fork", 3, 17, Origin("fork", "original")),
        build_summary("plain", 3, 16),
        build_summary("original", 2, 1),
        build_summary("own parent", 1, 5, Origin("rerun", "own parent")),
    ]
    lines = [
        item if isinstance(item, str) else "-" * (1 + item.is_nested) + item.title
        for item in group_runs_by_day(summaries, date(2026, 3, 20))
    ]
    assert (
        "|".join(lines)
        == "Today|-original|--fork of fork|--fork|Yesterday|-orphan|Monday|-plain|5 January|-own parent"
    )


async def test_search_filters_incrementally_and_opens_match(app, workspace):
    create_saved_run(workspace, "About pears")
    expected_run = create_saved_run(
        workspace, "About apples", *["Filler"] * 100, "The zeppelin landed", *["Filler"] * 100
    )
    await wait_until(lambda: len(app.run_entries) == 2)
    app.press_keys("Ctrl+Shift+F")
    app.type_text("zeppel")
    await wait_until(lambda: [entry.subtitle for entry in app.run_entries] == ["The zeppelin landed"])
    app.press_keys("Return")
    await wait_until(lambda: app.run and app.run.id == expected_run.id)
    await wait_until(
        lambda: (
            app.composition_root.view_controller.chat_view.chat_widget.highlights.selected_row_index == 101
        )
    )
    app.press_keys("Escape")
    await wait_until(lambda: len(app.run_entries) == 2)


async def test_search_match_in_replayed_run_seeks_replay(app, workspace):
    create_saved_run(workspace, "About apples", "Filler", "The zeppelin landed", "Later")
    await app.open_run("About apples")
    app.press_keys("Ctrl+P", "Ctrl+Shift+F")
    app.type_text("zeppel")
    await wait_until(lambda: [entry.subtitle for entry in app.run_entries] == ["The zeppelin landed"])
    app.press_keys("Return")
    await wait_until(lambda: "zeppelin" in app.chat_text)
    assert app.composition_root.view_controller.replay and "Later" not in app.chat_text


async def test_first_search_shows_indexing_progress(app, workspace, monkeypatch):
    indexing_semaphore, update_summary = threading.Semaphore(1), full_text_index.update_summary

    def update_summary_with_semaphore(*arguments):
        indexing_semaphore.acquire(timeout=30)
        return update_summary(*arguments)

    monkeypatch.setattr(run_index, "MAX_RUNS_PER_COMMIT", 1)
    monkeypatch.setattr(full_text_index, "update_summary", update_summary_with_semaphore)
    create_saved_run(workspace, "About pears")
    create_saved_run(workspace, "About apples")
    indexing_label = app.window.runs_pane.indexing_label
    app.press_keys("Ctrl+Shift+F")
    await wait_until(lambda: indexing_label.isVisible() and indexing_label.text() == "Indexing: 1 of 2 runs")
    app.type_text("pears")
    indexing_semaphore.release()
    await wait_until(
        lambda: indexing_label.isHidden() and [entry.subtitle for entry in app.run_entries] == ["About pears"]
    )


async def test_run_list_model_loads_rows_in_pages(app, workspace):
    model = app.window.runs_pane.model
    model.set_items(group_runs_by_day([RunSummary(str(index)) for index in range(10_000)], date.today()))
    initial_row_count = model.rowCount()
    app.window.runs_pane.list_view.scrollToBottom()
    assert initial_row_count < model.rowCount() < 1000


async def test_rename_and_delete_update_run_list_and_search_index(app, workspace, home):
    run = create_saved_run(workspace, "Old name")
    await app.open_run("Old name")
    app.press_keys("F2")
    await wait_until(lambda: not app.window.isActiveWindow())
    app.type_text("<b>R&D</b>")
    await app.click_dialog_button("Rename")
    await wait_until(lambda: [entry.title for entry in app.run_entries] == ["<b>R&D</b>"])
    assert app.window.header.title_label.textFormat() == Qt.TextFormat.PlainText

    await app.run_palette_command("Delete")
    await app.click_dialog_button("Cancel")
    assert run.path.exists() and search_runs("old")
    await app.run_palette_command("Delete")
    await app.click_dialog_button("Delete")
    await wait_until(lambda: not app.run_entries and app.run is None)
    assert not run.path.exists()
    await wait_until(lambda: b"Old name" not in (home / "search-1.sqlite").read_bytes())


async def test_run_locked_by_other_writer_shows_new_events_and_recovers_on_unlock(app, workspace):
    locked_run = create_saved_run(workspace, "Elsewhere")
    with locked_run.acquire_writer():
        locked_run.record_event(TurnStarted(Limits()))
        await app.open_run("Elsewhere")
        await wait_until(lambda: "This run is active in another Workbench process" in app.banner_text)
        locked_run.record_event(MessageSent("Said over there"))
        await wait_until(lambda: "Said over there" in app.chat_text)
        app.type_text("Me too")
        app.press_keys("Return")
        await wait_until(lambda: "Wait for it to finish" in app.banner_text and app.draft_text == "Me too")
    app.window.window_activated.emit()
    await wait_until(
        lambda: app.run.metrics.status == "interrupted" and "active in another" not in app.banner_text
    )


async def test_truncated_log_opens_with_warning(app, workspace):
    run = create_saved_run(workspace, "Kept", "Torn")
    run.path.write_bytes(truncated_log := run.path.read_bytes()[:-9])
    await app.open_run("Kept")
    assert "1 line of this run's log could not be read" in app.banner_text
    assert run.path.read_bytes() == truncated_log


async def test_fork_overrides_model_and_prompt_and_reverts_files(app, server, workspace):
    app.select_option(app.window.composer.mode_picker, "Accept edits")
    server.queue_responses(
        emit_text("Hello."),
        emit_tool_call("write_file", path="a.txt", content="a"),
        emit_text("Written."),
        emit_text("Forked."),
    )
    await app.run_turn("Hi")
    await app.run_turn("Write a")
    original_run = app.run
    app.composition_root.view_controller.chat_view.fork_requested.emit(1)
    dialog = await app.wait_for_dialog(ForkDialog)
    dialog.model_combo_box.setCurrentText("claude-opus-5-6")
    dialog.custom_prompt_checkbox.setChecked(True)
    dialog.system_prompt_editor.setPlainText("Be terse.")
    dialog.revert_checkbox.setChecked(True)
    await app.click_button("Fork", dialog)
    (await app.wait_for_dialog(UndoPreviewDialog)).action_button.click()
    await wait_until(lambda: app.run is not original_run)
    assert not (workspace / "a.txt").exists()
    assert "Write a" not in app.chat_text

    await app.run_turn("Something else")
    assert server.requests[-1].body["model"] == "claude-opus-5-6"
    assert "Be terse." in str(server.requests[-1].body["system"])
    await wait_until(lambda: [entry.is_nested for entry in app.run_entries] == [False, True])
    create_saved_run(workspace, "Newer and unrelated")
    await app.run_palette_command("Compare")
    await app.choose_item("")
    dialog = await app.wait_for_dialog(CompareDialog)
    assert f"First run · {original_run.id} (original)" in [
        label.text() for label in dialog.findChildren(QLabel)
    ]
    dialog.close()


async def test_edited_message_is_resent_in_new_run(app, server):
    server.queue_responses(emit_text("Paris."), emit_text("Rome."))
    await app.run_turn("Capital of France?")
    original_run = app.run
    app.composition_root.view_controller.chat_view.edit_requested.emit(0)
    dialog = await app.wait_for_dialog(ForkDialog)
    dialog.message_editor.setPlainText("Capital of Italy?")
    await app.click_button("Send", dialog)
    await wait_until(lambda: "Rome." in app.chat_text)
    assert "France" not in str(server.requests[-1].body)
    assert Run(original_run.id).events == original_run.events


async def test_rerun_streams_live_then_opens_comparison(app, server):
    gate = StreamGate()
    server.queue_responses(emit_text("First answer."), emit_text("Second ", gate, "answer."))
    await app.run_turn("Answer")
    await app.run_palette_command("Rerun")
    await app.click_dialog_button("Rerun")
    await wait_until(lambda: "Second" in app.chat_text and app.find_button("Stop"))
    gate.release_stream()
    (await app.wait_for_dialog(CompareDialog)).close()
    assert (app.run.state.origin.kind, app.window.header.workspace_label.text()) == ("rerun", "No workspace")


async def test_dropped_export_is_imported_and_requires_workspace_to_continue(
    app, server, workspace, tmp_path
):
    server.queue_responses(emit_text("Hello."), emit_text("Hello again."))
    await app.run_turn("Hi")
    original_run = app.run
    await app.click_button("Export")
    await app.choose_item("")
    await app.select_path(tmp_path / "run.json")
    await wait_until(lambda: "Exported to" in app.banner_text)

    app.drop_file(tmp_path / "run.json")
    await wait_until(lambda: app.run is not original_run and app.composition_root.view_controller.replay)
    await app.click_button("Close the replay")
    await wait_until(lambda: "This run has no workspace" in app.banner_text)
    await app.activate_window()
    app.type_text("More")
    app.press_keys("Return")
    await app.select_path(workspace)
    await wait_until(lambda: "Hello again." in app.chat_text)
    assert app.run.state.workspace == str(workspace)


async def test_import_reports_invalid_file_and_opens_valid_file(app, tmp_path):
    (tmp_path / "bad.json").write_text("{not json")
    (tmp_path / "good.json").write_text(json.dumps([{"role": "user", "content": "From a script"}]))
    await app.composition_root.run_management_controller.import_files(
        [tmp_path / "bad.json", tmp_path / "good.json"]
    )
    assert "bad.json" in app.banner_text
    await wait_until(lambda: "From a script" in app.chat_text)


async def test_imported_request_reruns_with_recorded_model_and_edited_prompt(app, server, tmp_path):
    request_body = {
        "model": "claude-opus-5-6",
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi."}],
    }
    (tmp_path / "loop.json").write_text(json.dumps(request_body))
    server.queue_responses(emit_text("Hello."))
    app.drop_file(tmp_path / "loop.json")
    await wait_until(lambda: app.composition_root.view_controller.replay)
    await app.run_palette_command("Rerun")
    dialog = await app.wait_for_dialog(ForkDialog)
    dialog.custom_prompt_checkbox.setChecked(True)
    dialog.system_prompt_editor.appendPlainText("And kind.")
    await app.click_button("Rerun", dialog)
    (await app.wait_for_dialog(CompareDialog)).close()
    (request,) = server.requests
    assert request.body["model"] == "claude-opus-5-6" and request.system.startswith("Be brief.\nAnd kind.")
