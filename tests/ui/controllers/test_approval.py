"""Tests for approval and undo in the main window, including keyboard navigation."""

import asyncio
import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.diffs import get_visible_row_texts
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from workbench.ui.details.content import DiffContent
from workbench.ui.theme import theme


@pytest.fixture
def long_write_responses(server):
    server.queue_responses(
        emit_tool_call("write_file", path="long.txt", content="line\n" * 300), emit_text("Written.")
    )


async def run_approved_write_turn(app):
    await app.send_message("Write it")
    (await app.wait_for_approval_dialog()).approve_proposal()
    await app.wait_until_idle()


def iter_tab_stops(tab_count):
    for _ in range(tab_count):
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        yield QApplication.focusWidget()


async def test_pending_write_shows_diff_in_details_pane(app, long_write_responses):
    await app.send_message("Write it")
    await app.wait_for_approval_dialog()
    await wait_until(lambda: isinstance(app.window.inspector.details.content, DiffContent))


async def test_tab_key_moves_focus_from_diff_through_buttons_to_composer(app, long_write_responses):
    await app.send_message("Write it")
    dialog = await app.wait_for_approval_dialog()
    app.press_keys("Ctrl+D")
    await wait_until(dialog.body.diff_view.canvas.hasFocus)
    buttons = [dialog.always_allow_button, dialog.reject_button, dialog.approve_button]
    assert list(iter_tab_stops(5)) == [dialog.feedback_field, *buttons, app.window.composer.editor]


async def test_tab_key_moves_focus_from_changes_tab_to_undo_button(app, long_write_responses):
    await run_approved_write_turn(app)
    app.press_keys("Ctrl+2")
    undo_button = await wait_until(lambda: app.find_button("Undo all"))
    assert undo_button in iter_tab_stops(3)


async def test_run_list_file_count_updates_after_undo_and_redo(app, long_write_responses, workspace):
    await run_approved_write_turn(app)
    await wait_until(lambda: app.run_entries and app.run_entries[0].run.changed_file_count == 1)

    await app.run_palette_command("Undo all")
    await app.click_dialog_button("Undo 1 file")
    await wait_until(lambda: app.run_entries[0].run.changed_file_count == 0)
    assert not (workspace / "long.txt").exists()

    await app.run_palette_command("Redo")
    await app.click_dialog_button("Redo 1 file")
    await wait_until(lambda: app.run_entries[0].run.changed_file_count == 1)


async def test_inspector_retains_focus_after_undo(app, long_write_responses):
    await run_approved_write_turn(app)
    app.press_keys("Ctrl+2")
    (await wait_until(lambda: app.find_button("Undo all"))).setFocus()
    app.press_keys("Space")
    await app.click_dialog_button("Undo 1 file")
    await wait_until(lambda: app.find_button("Redo"))
    assert app.window.inspector.isAncestorOf(QApplication.focusWidget())


@pytest.mark.parametrize("keys", ["Ctrl+Shift+D", "Ctrl+Shift+A", "Escape", "Ctrl+1", "Ctrl+N"])
async def test_maximized_proposal_fills_window_and_restores_panes(app, long_write_responses, keys):
    await app.send_message("Write it")
    dialog, window = await app.wait_for_approval_dialog(), app.window
    app.press_keys("Ctrl+Shift+D")
    await wait_until(
        lambda: dialog.width() > 0.9 * window.width() and dialog.height() > 0.7 * window.height()
    )
    assert app.find_button("Stop")

    app.press_keys(keys)
    await wait_until(
        lambda: all(
            pane.isVisible()
            for pane in (window.runs_pane, window.center_pane.page_container, window.inspector)
        )
    )


async def test_dismissed_proposal_reopens_with_shortcut(app, long_write_responses):
    await app.send_message("Write it")
    dialog = await app.wait_for_approval_dialog()
    await app.click_button("Decide later")
    assert dialog.isHidden()
    app.press_keys("Ctrl+D")
    await wait_until(dialog.body.diff_view.canvas.hasFocus)


async def test_composer_placeholder_mentions_next_step_during_turn(app, long_write_responses):
    await app.send_message("Write it")
    await app.wait_for_approval_dialog()
    assert "next step" in app.window.composer.editor.placeholderText()


async def test_undo_shortcut_reverts_only_selected_file(app, server, workspace):
    server.queue_responses(
        *(emit_tool_call("write_file", path=name, content="new") for name in "ab"), emit_text("Written.")
    )
    await app.send_message("Write them")
    for name in "ab":
        (await app.wait_for_approval_dialog()).approve_proposal()
        await wait_until((workspace / name).exists)
    await app.wait_until_idle()
    app.press_keys("Ctrl+2")
    diff_view = app.window.inspector.get_changes_pane().diff_view
    await wait_until(lambda: len(diff_view.selection.entries) == 2)
    diff_view.setFocus()
    app.press_keys("Right", "Ctrl+Z")
    await app.click_dialog_button("Undo 1 file")
    await wait_until(lambda: app.find_button("Redo"))
    assert [path.name for path in workspace.iterdir()] == ["a"]


async def shrink_and_zoom_window(app):
    app.window.resize(800, 600)
    app.composition_root.preferences.update_settings(zoom=1.5)
    await wait_until(lambda: theme.zoom == 1.5)


async def test_small_zoomed_window_shows_diff_lines_and_unclipped_buttons(app, long_write_responses):
    await shrink_and_zoom_window(app)
    app.press_keys("Ctrl+2")
    await app.send_message("Write it")
    dialog = await app.wait_for_approval_dialog()
    canvas = dialog.body.diff_view.canvas
    await wait_until(lambda: get_visible_row_texts(canvas).count("+line") >= 4)
    for button in (dialog.approve_button, dialog.reject_button):
        assert button.visibleRegion().boundingRect().width() >= button.sizeHint().width()
    assert app.find_button("Stop")

    await app.click_button("Maximize")
    await wait_until(lambda: get_visible_row_texts(canvas).count("+line") >= 8)
    assert QApplication.focusWidget() is canvas
    app.press_keys("Ctrl+Shift+A")
    await app.wait_until_idle()
    assert QApplication.focusWidget() is app.window.composer.editor and app.window.header.isVisible()


async def test_changes_dialog_is_wider_than_changes_tab(app, long_write_responses):
    await shrink_and_zoom_window(app)
    await run_approved_write_turn(app)
    app.press_keys("Ctrl+2")
    await app.click_button("Open in a larger window")
    dialog = await app.wait_for_dialog()
    await wait_until(lambda: "+line" in get_visible_row_texts(dialog.diff_view.canvas))
    assert dialog.diff_view.width() > 2 * app.window.inspector.width()
    await app.click_dialog_button("Close")


async def test_closing_approval_dialog_while_editor_loads_reports_no_error(
    app, long_write_responses, monkeypatch
):
    dialog_destroyed = threading.Event()
    await app.send_message("Write it")
    dialog = await app.wait_for_approval_dialog()
    dialog.destroyed.connect(lambda: dialog_destroyed.set())
    monkeypatch.setattr(
        "workbench.ui.approval.file_changes.get_proposed_text",
        lambda *_: dialog_destroyed.wait(30) and "text",
    )
    await app.click_button("Edit")
    app.press_keys("Ctrl+Shift+R")
    await app.wait_until_idle()
    await wait_until(
        lambda: not any("FileChangesView.open_editor" in repr(task) for task in asyncio.all_tasks())
    )
    assert not app.banner_text


async def test_changes_tab_without_changes_labels_file_viewer_button(app, server, workspace):
    (workspace / "a.txt").write_text("a")
    server.queue_responses(emit_tool_call("read_file", path="a.txt"), emit_text("Read."))
    await app.run_turn("Read it")
    await app.run_palette_command("Go to the changes")
    assert (await wait_until(lambda: app.find_button("View full files"))).text() == "View full files"
