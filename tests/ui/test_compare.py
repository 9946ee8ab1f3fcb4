"""Tests the dialog that compares two runs."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from tests.support.polling import wait_until
from tests.support.sample_runs import create_chat_run, create_invoice_run
from workbench.evals.compare import compare_runs
from workbench.ui.compare.calls_pane import CallsPane
from workbench.ui.compare.dialog import CompareDialog
from workbench.ui.diff.view import DiffView


def create_compare_dialog(first_run, second_run):
    return CompareDialog(first_run, second_run, compare_runs(first_run, second_run))


def get_all_label_texts(dialog):
    return [label.text() for label in dialog.findChildren(QLabel)]


async def test_compare_dialog_selects_first_divergence_and_shows_selected_calls(qtbot):
    dialog = create_compare_dialog(
        create_invoice_run(), create_invoice_run(after=b"pass\n", command="make check")
    )
    qtbot.addWidget(dialog)
    dialog.show()
    calls_pane = await wait_until(lambda: dialog.findChild(CallsPane))
    assert "Different outcomes: the runs differ in 1 file and 2 other effects." in get_all_label_texts(dialog)
    assert calls_pane.table.currentIndex().row() == 3
    assert (
        "quantize" in calls_pane.first_call_view.get_text()
        and "content:\n    pass" in calls_pane.second_call_view.get_text()
    )
    qtbot.keyClick(calls_pane.table, Qt.Key.Key_Down)
    assert (
        "pytest -q" in calls_pane.first_call_view.get_text()
        and "make check" in calls_pane.second_call_view.get_text()
    )
    dialog.close()


async def test_compare_dialog_diffs_files_between_runs(qtbot):
    dialog = create_compare_dialog(create_invoice_run(), create_invoice_run(after=b"pass\n"))
    qtbot.addWidget(dialog)
    dialog.show()
    dialog.tabs.setCurrentIndex(1)
    (entry,) = dialog.findChild(DiffView).selection.entries
    await wait_until(lambda: dialog.grab() and entry.diff)
    assert (entry.diff.removed_count, entry.diff.added_count) == (5, 1)
    dialog.close()


async def test_compare_dialog_shows_empty_states_and_plain_text_titles(qtbot):
    dialog = create_compare_dialog(create_chat_run("<b>bold</b>"), create_chat_run("Plain"))
    qtbot.addWidget(dialog)
    dialog.tabs.setCurrentIndex(1)
    await wait_until(lambda: "Both runs produced identical files." in get_all_label_texts(dialog))
    assert {"Neither run made a call.", "<b>bold</b>"} <= set(get_all_label_texts(dialog))
    assert {label.textFormat() for label in dialog.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
