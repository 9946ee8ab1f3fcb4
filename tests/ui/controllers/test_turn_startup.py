"""Tests for pending messages and drafts during agent creation, crash recovery and shutdown."""

import asyncio
import shutil
import threading

import pytest

from tests.support.polling import wait_until
from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.server import ModelSpec, emit_text
from workbench.agent import recovery
from workbench.history.search import delete_unstarted_runs, list_runs
from workbench.runs.events import WorkspaceChosen
from workbench.runs.run import Run
from workbench.ui.settings.dialog import SettingsDialog
from workbench.ui.state.drafts import NEW_RUN_ID, load_draft


def block_agent_creation(app, monkeypatch):
    """Block `create_agent` until the returned event is set."""
    gate, create_agent = asyncio.Event(), app.composition_root.agent_factory.create_agent

    async def create_agent_after_gate(*arguments):
        await gate.wait()
        return await create_agent(*arguments)

    monkeypatch.setattr(app.composition_root.agent_factory, "create_agent", create_agent_after_gate)
    return gate


def get_pending_message_text(app):
    view = app.window.center_pane.pending_message_view
    return view.text_label.text() if view and view.isVisible() else ""


@pytest.mark.parametrize("is_first_message", [True, False])
async def test_pending_message_is_displayed_and_persisted_until_logged(
    app, server, monkeypatch, is_first_message
):
    server.set_default_response(emit_text("Hello."))
    if not is_first_message:
        await app.run_turn("Earlier")
    draft_run_id, gate = (
        NEW_RUN_ID if is_first_message else app.run.id,
        block_agent_creation(app, monkeypatch),
    )
    app.type_text("<b>Wait</b> for it")
    app.press_keys("Return")
    await wait_until(lambda: get_pending_message_text(app) == "<b>Wait</b> for it")
    assert (app.draft_text, load_draft(draft_run_id).text) == ("", "<b>Wait</b> for it")

    gate.set()
    await wait_until(lambda: "for it" in app.chat_text)
    assert (
        get_pending_message_text(app),
        load_draft(draft_run_id).text,
        app.window.center_pane.page_container.isVisible(),
    ) == ("", "", True)
    await app.wait_until_idle()


async def test_pending_message_is_separate_from_next_draft(app, server, monkeypatch):
    server.queue_responses(emit_text("Hello."))
    gate = block_agent_creation(app, monkeypatch)
    app.type_text("First")
    app.press_keys("Return")
    await wait_until(lambda: get_pending_message_text(app))
    app.press_keys("Ctrl+N")
    assert (app.draft_text, get_pending_message_text(app)) == ("", "")
    app.type_text("Second")
    await wait_until(lambda: load_draft(NEW_RUN_ID).text == "First\n\nSecond")

    gate.set()
    await wait_until(lambda: server.requests and not app.composition_root.run_manager.busy_runs)
    assert app.draft_text == load_draft(NEW_RUN_ID).text == "Second"


async def test_message_sent_during_crash_recovery_is_delivered_after_it(app, server, workspace, monkeypatch):
    recovery_started, recovery_released = threading.Event(), threading.Event()
    monkeypatch.setattr(
        recovery, "remove_stale_temp_files", lambda: (recovery_started.set(), recovery_released.wait(30))
    )
    builder = RunBuilder()
    builder.add_event(WorkspaceChosen(str(workspace)))
    builder.add_user_message("Read it")
    builder.add_response(build_tool_use("c1", "read_file", path="a.txt"), stop_reason="tool_use")
    server.models["claude-test"] = ModelSpec()
    server.queue_responses(emit_text("Going on."))
    await app.composition_root.view_controller.open_run(builder.save_run().id)
    await wait_until(recovery_started.is_set)
    app.window.composer.setFocus()
    app.type_text("And now?")
    app.press_keys("Return")
    await wait_until(lambda: get_pending_message_text(app) == "And now?")

    recovery_released.set()
    await wait_until(lambda: "Going on." in app.chat_text)
    await app.wait_until_idle()
    assert "closed in the middle" in app.chat_text
    assert app.run.events == Run(app.run.id).events


@pytest.mark.parametrize("loop_iteration_count", range(4))
async def test_deleting_run_with_pending_message_starts_no_turn(app, server, home, loop_iteration_count):
    server.set_default_response(emit_text("Hello."))
    await app.run_turn("Hi")
    app.type_text("Too late")
    app.press_keys("Return")
    for _ in range(loop_iteration_count):
        await asyncio.sleep(0)
    await app.composition_root.run_manager.delete_run(app.run.id)
    await wait_until(lambda: not app.composition_root.draft_controller.pending_messages)
    assert (
        app.composition_root.run_manager.open_runs,
        list((home / "runs").iterdir()),
        len(server.requests),
    ) == ({}, [], 1)


async def test_quit_with_pending_message_restores_draft(app, server):
    server.set_default_response(emit_text("Hello."))
    await app.run_turn("Hi")
    app.type_text("Just in time")
    app.press_keys("Return")
    await app.restart_application()
    await wait_until(lambda: app.draft_text == "Just in time")


async def test_closing_settings_during_doctor_checks_reports_no_error(app):
    for delay_index in range(8):
        await app.composition_root.settings_controller.open_settings("doctor")
        dialog = await app.wait_for_dialog(SettingsDialog)
        await asyncio.sleep(delay_index / 200)
        dialog.reject()
        await wait_until(lambda: not app.window.findChild(SettingsDialog))
    assert app.banner_text == ""


async def test_no_turn_starts_while_shutdown_waits_for_other_run(app, server, monkeypatch):
    server.set_default_response(emit_text("Hello."))
    sync_released = threading.Event()
    monkeypatch.setattr(
        Run, "sync_to_disk", lambda run: run.metrics.status == "done" and sync_released.wait()
    )
    await app.send_message("Slow to save")
    await wait_until(lambda: app.run.metrics.status == "done")
    app.press_keys("Ctrl+N")
    app.type_text("Too late")
    app.press_keys("Return")
    draft_controller = app.composition_root.draft_controller
    release_task = asyncio.create_task(wait_until(lambda: not draft_controller.pending_messages))
    release_task.add_done_callback(lambda _: sync_released.set())
    await app.restart_application()
    assert (app.draft_text, len(server.requests)) == ("Too late", 1)


async def test_stop_during_agent_creation_restores_all_pending_messages(app, server, monkeypatch):
    server.set_default_response(emit_text("Hello."))
    await app.run_turn("Earlier")
    gate = block_agent_creation(app, monkeypatch)
    for text in ("One", "Two"):
        app.type_text(text)
        app.press_keys("Return")
        await wait_until(lambda text=text: text in get_pending_message_text(app))
    app.press_keys("Ctrl+.")
    gate.set()
    await wait_until(lambda: not app.composition_root.draft_controller.pending_messages)
    await app.wait_until_idle()
    assert (app.draft_text, len(server.requests)) == ("One\n\nTwo", 1)


async def send_message_and_draft_another(app, tmp_path):
    """Leave one message pending, and a draft with an attachment in the composer."""
    app.type_text("First")
    app.press_keys("Return")
    await wait_until(lambda: get_pending_message_text(app))
    app.type_text("Second")
    (attachment_path := tmp_path / "note.txt").write_text("Attached words")
    app.drop_file(attachment_path)
    await wait_until(lambda: load_draft(app.run.id).attachments)


async def assert_merged_draft_is_sent(app, server):
    await wait_until(lambda: app.draft_text == "First\n\nSecond")
    server.queue_responses(emit_text("Hello."))
    app.window.composer.setFocus()
    app.press_keys("Return")
    await wait_until(lambda: server.requests)
    await app.wait_until_idle()
    assert "Attached words" in str(server.requests[0].body)
    assert list(app.run.path.parent.iterdir()) == [app.run.path]


@pytest.mark.parametrize("is_displayed", [True, False])
async def test_unstarted_run_draft_moves_to_new_run_page(app, server, monkeypatch, tmp_path, is_displayed):
    gate = block_agent_creation(app, monkeypatch)
    await send_message_and_draft_another(app, tmp_path)
    starting_run = app.composition_root.current_run
    if not is_displayed:
        app.press_keys("Ctrl+N")
    starting_run.stop_agent()
    gate.set()
    await assert_merged_draft_is_sent(app, server)


async def test_kill_during_first_agent_creation_leaves_no_empty_run(app, server, monkeypatch, tmp_path, home):
    block_agent_creation(app, monkeypatch)
    await send_message_and_draft_another(app, tmp_path)
    home_snapshot = shutil.copytree(home, tmp_path / "killed", ignore=shutil.ignore_patterns("*.sqlite*"))
    await app.quit_application()
    shutil.copytree(home_snapshot, home, dirs_exist_ok=True)
    await app.open_window()
    await assert_merged_draft_is_sent(app, server)


async def test_delete_unstarted_runs_skips_run_during_agent_creation(app, server, monkeypatch, tmp_path):
    block_agent_creation(app, monkeypatch)
    await send_message_and_draft_another(app, tmp_path)
    assert (delete_unstarted_runs(), app.run.path.exists()) == ([], True)


async def test_run_can_be_deleted_during_first_agent_creation(app, monkeypatch):
    block_agent_creation(app, monkeypatch)
    app.type_text("First")
    app.press_keys("Return")
    await wait_until(lambda: get_pending_message_text(app))
    await app.composition_root.run_manager.delete_run(app.run.id)
    assert (app.draft_text, app.banner_text, list_runs()) == ("First", "", [])
