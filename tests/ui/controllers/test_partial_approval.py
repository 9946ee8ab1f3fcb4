"""Tests for partial approval of a sandboxed command's changes, and for interrupted undo recovery."""

import asyncio

from tests.support.chat_driver import ChatDriver
from tests.support.diffs import click_row
from tests.support.killed_undo import kill_undo
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from tests.support.system_requirements import skip_unless_ci
from workbench.runs.run import Run
from workbench.sandbox.bubblewrap import get_sandbox_error

UNFORMATTED_SOURCE = "x=1\n" + "pass\n" * 10 + "y=2\n"


async def test_command_changes_are_partially_approved_and_undone(app, server, workspace):
    if sandbox_error := await asyncio.to_thread(get_sandbox_error):
        skip_unless_ci(sandbox_error)
    file_paths = [workspace / name for name in ("a.py", "b.py", "c.py")]
    for file_path in file_paths:
        file_path.write_text(UNFORMATTED_SOURCE)
    server.queue_responses(
        emit_tool_call("run_command", command="sed -i 's/=/ = /' *.py"), emit_text("Formatted.")
    )
    await app.send_message("Format it")

    dialog = await app.wait_for_approval_dialog()
    click_row(dialog.body.diff_view.canvas, "Hunk 2")
    click_row(dialog.body.diff_view.canvas, "b.py")
    assert [file_path.read_text() for file_path in file_paths] == [UNFORMATTED_SOURCE] * 3
    await app.click_button("Approve 2 of 3 files, 1 in part")
    await app.wait_until_idle()
    expected_contents = [
        UNFORMATTED_SOURCE.replace("x=", "x = "),
        UNFORMATTED_SOURCE,
        UNFORMATTED_SOURCE.replace("=", " = "),
    ]
    assert [file_path.read_text() for file_path in file_paths] == expected_contents
    ((_, status),) = ChatDriver(app.composition_root.view_controller.chat_view).status_lines
    assert status.count("by you") == 1

    app.window.inspector.tab_bar.setCurrentIndex(1)
    await app.click_button("Undo all")
    await app.click_dialog_button("Undo 2 files")
    await wait_until(lambda: app.find_button("Redo"))
    assert [file_path.read_text() for file_path in file_paths] == [UNFORMATTED_SOURCE] * 3


async def test_killed_undo_completes_on_open_and_is_reported_to_model(app, server, workspace):
    file_paths = [workspace / name for name in "ab"]
    for file_path in file_paths:
        file_path.write_text("old")
    for file_path in file_paths:
        server.queue_responses(
            emit_tool_call("edit_file", path=file_path.name, old_text="old", new_text="new")
        )
    server.queue_responses(emit_text("Edited."), emit_text("I see."))
    await app.send_message("Edit them")
    for file_path in file_paths:
        (await app.wait_for_approval_dialog()).approve_proposal()
        await wait_until(lambda file_path=file_path: file_path.read_text() == "new")
    await app.wait_until_idle()
    run_id = app.run.id
    await app.quit_application()
    kill_undo(Run(run_id), rename_count=1)
    assert [file_path.read_text() for file_path in file_paths] == ["old", "new"]

    await app.open_window()
    await wait_until(
        lambda: (
            app.run and "An undo was interrupted. All of its changes have now been applied." in app.chat_text
        )
    )
    assert [file_path.read_text() for file_path in file_paths] == ["old", "old"]
    await app.run_turn("Well?")
    assert "undid your changes to: a, b" in str(server.requests[-1].body)
