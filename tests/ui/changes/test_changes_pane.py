"""Tests the net diff, undo and file viewer of the changes pane."""

import pytest
from PySide6.QtWidgets import QApplication

from tests.support.diffs import build_change, click_row, get_row_texts
from tests.support.polling import wait_until
from workbench.history.replay import Replay
from workbench.runs.events import CallFinished, StepFinished, StepStarted, TurnStarted
from workbench.runs.run import Run
from workbench.settings.schema import Limits
from workbench.ui.changes.dialogs import FileViewerDialog
from workbench.ui.changes.pane import ChangesPane
from workbench.ui.changes.undo_preview import UndoPreviewDialog
from workbench.ui.code.view import CodeView
from workbench.ui.diff.view import DiffView
from workbench.ui.tasks import error_signals


@pytest.fixture
def run(workspace):
    return Run.create_empty(workspace)


@pytest.fixture
def write_file(run, workspace):
    def write_file(path, text):
        file_path, call_id = workspace / path, f"call{len(run.events)}"
        change = build_change(run.blobs, path, file_path.read_bytes() if file_path.exists() else None, text)
        file_path.write_bytes(text.encode())
        run.record_event(StepStarted("model"))
        run.record_event(
            StepFinished([{"type": "tool_use", "id": call_id, "name": "write_file", "input": {}}])
        )
        return run.record_event(CallFinished(call_id, "ok", "Done.", changes=[change]))

    return write_file


@pytest.fixture
def show_pane(show_widget):
    """A function that shows a ChangesPane for `run`.

    `set_event_source` requires the event loop, which runs only inside the test.
    """

    def show_pane(run):
        pane = ChangesPane()
        pane.set_event_source(run)
        return show_widget(pane, 480, 600)

    return show_pane


async def wait_for_dialog(dialog_class):
    def find_dialog():
        visible_widgets = (widget for widget in QApplication.topLevelWidgets() if widget.isVisible())
        return next((widget for widget in visible_widgets if isinstance(widget, dialog_class)), None)

    return await wait_until(find_dialog)


async def wait_for_undo(pane):
    await wait_until(lambda: pane.redo_button.isVisible() and pane.redo_button.isEnabled())


async def test_pane_shows_net_diff_of_live_run(show_pane, run, write_file):
    pane = show_pane(run)
    await wait_until(lambda: "changed no files" in pane.message_label.text())
    write_file("a.txt", "one\n")
    write_file("a.txt", "two\n")
    await wait_until(lambda: get_row_texts(pane.diff_view.canvas) == ["a.txt", "+two"])
    assert (pane.summary_label.text(), pane.message_label.isVisible()) == ("1 file changed", False)


async def test_hidden_pane_defers_refresh_until_visible(show_pane, run, write_file):
    pane = show_pane(run)
    await wait_until(lambda: "changed no files" in pane.message_label.text())
    pane.hide()
    write_file("a.txt", "one\n")
    pane.view_files()
    (await wait_for_dialog(FileViewerDialog)).reject()
    assert not pane.diff_view.selection.entries
    pane.show()
    await wait_until(lambda: pane.diff_view.selection.entries)


async def test_single_file_is_undone_and_redone_after_preview(show_pane, run, write_file, workspace):
    pane = show_pane(run)
    write_file("a.txt", "one\n")
    write_file("b.txt", "two\n")
    await wait_until(lambda: "b.txt" in get_row_texts(pane.diff_view.canvas) and pane.diff_view.isVisible())
    click_row(pane.diff_view.canvas, "b.txt", x=pane.diff_view.canvas.viewport().width() - 20)
    preview = await wait_for_dialog(UndoPreviewDialog)
    assert get_row_texts(preview.findChild(DiffView).canvas) == ["b.txt", "-two"]
    assert (workspace / "b.txt").exists()
    preview.action_button.click()
    await wait_for_undo(pane)
    assert [path.name for path in workspace.iterdir()] == ["a.txt"]
    pane.redo_button.click()
    (await wait_for_dialog(UndoPreviewDialog)).action_button.click()
    await wait_until(lambda: pane.summary_label.text() == "2 files changed" and pane.undo_button.isEnabled())
    assert (workspace / "b.txt").read_text() == "two\n"


@pytest.mark.parametrize("scope", ["call", "after"])
async def test_undo_reverts_single_call_or_changes_after_event(show_pane, run, write_file, workspace, scope):
    pane = show_pane(run)
    first_event = write_file("a.txt", "one\n")
    write_file("a.txt", "two\n")
    if scope == "call":
        pane.undo_call(len(run.rows) - 1)
    else:
        pane.undo_after_event(first_event.seq)
    (await wait_for_dialog(UndoPreviewDialog)).action_button.click()
    await wait_for_undo(pane)
    assert (workspace / "a.txt").read_text() == "one\n"


async def test_cancelling_undo_preview_leaves_files_unchanged(show_pane, run, write_file, workspace):
    pane = show_pane(run)
    write_file("a.txt", "one\n")
    pane.undo_after_event(0)
    (await wait_for_dialog(UndoPreviewDialog)).reject()
    await wait_until(lambda: not pane.findChildren(UndoPreviewDialog))
    assert (workspace / "a.txt").exists()


async def test_undo_lists_and_skips_externally_modified_file(show_pane, run, write_file, workspace):
    pane = show_pane(run)
    write_file("mine.txt", "one\n")
    write_file("other.txt", "two\n")
    (workspace / "mine.txt").write_text("my own work\n")
    pane.undo_after_event(0)
    preview = await wait_for_dialog(UndoPreviewDialog)
    assert preview.findChild(CodeView).get_text() == "mine.txt"
    preview.action_button.click()
    await wait_for_undo(pane)
    assert [path.read_text() for path in workspace.iterdir()] == ["my own work\n"]


async def test_undo_is_disabled_and_reports_error_during_turn(show_pane, run, write_file, qtbot):
    pane = show_pane(run)
    write_file("a.txt", "one\n")
    run.record_event(TurnStarted(Limits()))
    await wait_until(lambda: pane.undo_button.isVisible() and not pane.undo_button.isEnabled())
    with qtbot.waitSignal(error_signals.error_reported, timeout=0, raising=False) as error_signal:
        pane.undo_file("a.txt")
        await wait_until(lambda: error_signal.signal_triggered)
    assert "Stop the run first" in error_signal.args[0]


async def test_replay_shows_files_at_current_position_without_undo(show_pane, run, write_file):
    pane = show_pane(run)
    first_event = write_file("a.txt", "one\n")
    write_file("a.txt", "two\n")
    write_file("b.txt", "later\n")
    replay = Replay(run)
    pane.set_event_source(replay)
    replay.seek_to_seq(first_event.seq)
    await wait_until(
        lambda: get_row_texts(pane.diff_view.canvas) == ["a.txt", "+one"] and pane.diff_view.isVisible()
    )
    assert not pane.undo_button.isVisible()
    click_row(pane.diff_view.canvas, "a.txt", x=pane.diff_view.canvas.viewport().width() - 20)
    file_viewer = await wait_for_dialog(FileViewerDialog)
    await wait_until(lambda: file_viewer.content_view.get_text() == "one\n")
    file_viewer.file_combo.setCurrentText("b.txt")
    await wait_until(lambda: "did not exist" in file_viewer.status_label.text())
    file_viewer.reject()
    await wait_until(lambda: not pane.findChildren(FileViewerDialog))


async def test_files_button_is_visible_only_with_changes(show_pane, run, write_file):
    pane = show_pane(run)
    await wait_until(lambda: "no files" in pane.message_label.text())
    assert not pane.files_button.isVisible()
    write_file("a.txt", "a")
    await wait_until(pane.files_button.isVisible)
