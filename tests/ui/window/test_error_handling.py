"""Tests for the main window with a full disk, a deleted workspace and corrupt data files."""

import errno
import shutil
import sys
from unittest.mock import patch

from tests.integration.stored_home import install_stored_home
from tests.support.file_trees import create_files
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from workbench.runs.log import LogWriteError, LogWriter
from workbench.ui.tasks import report_error


def simulate_full_disk():
    write_error = LogWriteError(OSError(errno.ENOSPC, "No space left on device"))
    return patch.object(LogWriter, "append", side_effect=write_error)


async def test_message_is_restored_as_draft_when_disk_is_full(app, server, monkeypatch):
    # Report uncaught exceptions in the window, as the application's exception handler does.
    monkeypatch.setattr(sys, "excepthook", lambda error_type, error, traceback: report_error(error))
    server.queue_responses(emit_text("Hello"), emit_text("Hello again"))
    for text in ("First", "Second"):
        with simulate_full_disk():
            app.window.composer.setFocus()
            app.type_text(text)
            app.press_keys("Return")
            await wait_until(lambda: "No space left" in app.banner_text and app.draft_text)
        assert app.draft_text == text
        app.press_keys("Return")
        await wait_until(lambda: not app.draft_text)
        await app.wait_until_idle()
    await wait_until(lambda: "Hello again" in app.chat_text)


async def test_full_disk_at_approval_writes_nothing_and_allows_retry(app, server, workspace):
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="hi"), emit_text("Done"))
    await app.send_message("Write")
    dialog = await app.wait_for_approval_dialog()
    with simulate_full_disk():
        dialog.approve_proposal()
        await wait_until(lambda: "No space left" in app.banner_text and app.find_button("Review"))
    assert not list(workspace.iterdir())
    await app.click_button("Review")
    (await app.wait_for_approval_dialog()).approve_proposal()
    await wait_until(lambda: "Done" in app.chat_text)
    assert (workspace / "a.txt").read_text() == "hi"


async def test_deleted_workspace_is_reported_and_draft_is_restored(app, server, workspace):
    server.queue_responses(emit_text("Hello"))
    await app.run_turn("Hi")
    shutil.rmtree(workspace)
    app.type_text("Again")
    app.press_keys("Return")
    await wait_until(lambda: str(workspace) in app.banner_text)
    assert app.draft_text == "Again" and not workspace.exists()


async def test_window_opens_with_corrupt_state_files_and_newer_log_format(driver, home):
    install_stored_home(home)
    newer_format_log = '{"type":"run_created","format":2,"seq":1,"time":1}\n'
    create_files(
        home, {"runs/newer.jsonl": newer_format_log, "window.json": "[" * 100_000, "drafts/new.json": "\0"}
    )
    await driver.open_window(home / "runs/newer.jsonl")
    await wait_until(
        lambda: "saved by a newer Workbench" in driver.banner_text and len(driver.run_entries) == 2
    )
    await driver.open_run("VAT change")
    await wait_until(lambda: "Thanks." in driver.chat_text)
    assert (home / "runs/newer.jsonl").read_text() == newer_format_log
