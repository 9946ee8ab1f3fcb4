"""Tests the content, input handling and answers of the approval dialog."""

import asyncio

import pytest
from PySide6.QtCore import QRect, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QLineEdit

from tests.support.diffs import NEW_TEXT, OLD_TEXT, build_change, click_row
from tests.support.polling import wait_until
from workbench.approval.requests import Answer, Question
from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Proposal
from workbench.settings.schema import Rule
from workbench.ui.approval import dialog as dialog_module
from workbench.ui.approval.dialog import ApprovalDialog
from workbench.ui.approval.editors import FieldEditor
from workbench.ui.code.view import CodeView
from workbench.ui.widgets import create_column, create_surface

Key = Qt.Key
SUGGESTED_RULE = Rule("allow", "edit_file", "src/*")


@pytest.fixture
def blobs():
    return BlobStore("run")


@pytest.fixture
def show_dialog(qtbot, blobs, monkeypatch):
    """A function that shows an ApprovalDialog in a window whose composer has the focus."""

    async def show_dialog(proposal, *, reason="A rule says to ask.", guard_ms=0, size=(680, 600)):
        monkeypatch.setattr(dialog_module, "INPUT_GUARD_MS", guard_ms)
        composer = QLineEdit()
        window = create_surface(create_column(composer))
        qtbot.addWidget(window)
        window.setFixedSize(*size)
        window.show()
        window.activateWindow()
        await wait_until(composer.hasFocus)
        dialog = ApprovalDialog(
            Question("run", "Fix <b>it</b>", "/code", [], proposal, reason, blobs, [SUGGESTED_RULE])
        )
        dialog.answers, dialog.composer, dialog.host_window = [], composer, window
        dialog.answer_submitted.connect(dialog.answers.append)
        window.layout().insertWidget(0, dialog)
        await wait_until(lambda: dialog.can_submit_answer or (guard_ms and dialog.isVisible()))
        return dialog

    return show_dialog


@pytest.fixture
def edit_proposal(blobs):
    return Proposal("change", changes=[build_change(blobs, "a.txt", OLD_TEXT, NEW_TEXT)])


async def click_approve(dialog):
    dialog.approve_button.click()
    return (await wait_until(lambda: dialog.answers))[0]


def get_visible_text(dialog):
    label_texts = [widget.text() for widget in dialog.findChildren(QLabel) if widget.isVisible()]
    return "\n".join(
        label_texts + [widget.get_text() for widget in dialog.findChildren(CodeView) if widget.isVisible()]
    )


def get_approved_content(answer, blobs):
    (change,) = answer.changes
    return blobs.get_bytes(change.after.digest)


def press_keys(*keys):
    for key in keys:
        QTest.keyClick(QApplication.focusWidget(), key)


@pytest.mark.parametrize(("path", "is_undoable"), [("a.txt", True), (".git/config", False)])
async def test_dialog_states_whether_change_can_be_undone(show_dialog, blobs, path, is_undoable):
    dialog = await show_dialog(Proposal("change", changes=[build_change(blobs, path, OLD_TEXT, NEW_TEXT)]))
    assert ("You can undo the changes" in get_visible_text(dialog)) is is_undoable
    assert ("cannot be undone" in get_visible_text(dialog)) is not is_undoable


async def test_dialog_shows_effect_reason_run_title_and_workspace(show_dialog, edit_proposal):
    dialog = await show_dialog(edit_proposal)
    for text in ("Change 1 file?", "Nothing is written", "A rule says to ask.", "Fix <b>it</b>", "/code"):
        assert text in get_visible_text(dialog)
    assert all(widget.textFormat() == Qt.TextFormat.PlainText for widget in dialog.findChildren(QLabel))
    assert dialog.approve_button.text() == "Approve 2 hunks"


@pytest.mark.parametrize("approved", [True, False])
async def test_dialog_submits_single_answer_with_feedback(show_dialog, edit_proposal, approved):
    dialog = await show_dialog(edit_proposal)
    dialog.feedback_field.setText(" Use Decimal. ")
    (dialog.approve_button if approved else dialog.reject_button).click()
    dialog.approve_proposal()
    dialog.reject_proposal()
    assert await wait_until(lambda: dialog.answers) == [Answer(approved, "Use Decimal.")]


async def test_composer_receives_keystrokes_after_dialog_opens(show_dialog, edit_proposal):
    dialog = await show_dialog(edit_proposal)
    press_keys(Key.Key_Space, Key.Key_Return, Key.Key_Y)
    assert dialog.composer.text() == " y"
    assert dialog.can_submit_answer


async def test_editing_feedback_submits_no_answer(show_dialog, edit_proposal):
    dialog = await show_dialog(edit_proposal)
    dialog.feedback_field.setFocus()
    press_keys(
        Key.Key_Y, Key.Key_E, Key.Key_S, Key.Key_Left, Key.Key_Backspace, Key.Key_Delete, Key.Key_Return
    )
    press_keys(Key.Key_Backtab, Key.Key_Return, Key.Key_Y)
    assert dialog.feedback_field.text() == "y"
    assert dialog.can_submit_answer


async def test_input_guard_ignores_decisions_after_each_show(show_dialog, edit_proposal):
    dialog = await show_dialog(edit_proposal, guard_ms=dialog_module.INPUT_GUARD_MS)
    for _ in range(2):
        dialog.hide()
        dialog.reject_proposal()
        dialog.show()
        dialog.approve_proposal()
        dialog.reject_proposal()
        await wait_until(lambda: dialog.can_submit_answer)
    assert dialog.answers == []


async def test_keyboard_deselects_hunk_and_approves_remainder(show_dialog, edit_proposal, blobs):
    dialog = await show_dialog(edit_proposal)
    dialog.setFocus()
    press_keys(Key.Key_Right, Key.Key_Space)
    assert dialog.approve_button.text() == "Approve 1 of 2 hunks"
    press_keys(Key.Key_Tab, Key.Key_Tab, Key.Key_Tab, Key.Key_Tab, Key.Key_Space)
    (answer,) = await wait_until(lambda: dialog.answers)
    assert get_approved_content(answer, blobs).decode() == OLD_TEXT.replace("line 29\n", "line twenty-nine\n")


async def test_deselecting_files_updates_approve_button_and_answer(show_dialog, blobs):
    changes = [build_change(blobs, name, None, "text\n") for name in ("a.txt", "b.txt")]
    dialog = await show_dialog(Proposal("change", changes=changes))
    canvas = dialog.body.diff_view.canvas
    click_row(canvas, "a.txt")
    click_row(canvas, "b.txt")
    dialog.approve_proposal()
    assert (dialog.approve_button.text(), dialog.can_submit_answer) == ("Nothing to approve", True)
    click_row(canvas, "b.txt")
    assert dialog.approve_button.text() == "Approve 1 of 2 files"
    assert (await click_approve(dialog)).changes == changes[1:]


async def test_open_editor_content_is_approved_in_original_encoding(show_dialog, blobs):
    before, after = "\ufeffa\u00a0b\r\n".encode("utf-16-le"), "\ufeffa\u00a0b\r\nc\r\n".encode("utf-16-le")
    dialog = await show_dialog(Proposal("change", changes=[build_change(blobs, "a.txt", before, after)]))
    dialog.body.edit_button.click()
    await wait_until(dialog.body.editor.hasFocus)
    press_keys(Key.Key_X, Key.Key_Return)
    assert dialog.approve_button.text() == "Approve as edited"
    assert get_approved_content(await click_approve(dialog), blobs) == "\ufeffx\r\na\u00a0b\r\nc\r\n".encode(
        "utf-16-le"
    )


async def test_escape_closes_editor_then_dismisses_dialog(show_dialog, edit_proposal, blobs):
    dialog = await show_dialog(edit_proposal)
    dismissals = []
    dialog.dismiss_requested.connect(lambda: dismissals.append(True))
    click_row(dialog.body.diff_view.canvas, "Hunk 2")
    await dialog.body.open_editor()
    press_keys(Key.Key_X, Key.Key_Escape)
    await wait_until(dialog.body.diff_view.isVisible)
    assert not dismissals
    press_keys(Key.Key_Escape)
    assert dismissals
    expected_text = OLD_TEXT.replace("line 2\n", "line two\n").replace("line 26", "xline 26")
    assert get_approved_content(await click_approve(dialog), blobs).decode() == expected_text


async def test_open_editor_raises_error_for_text_it_would_alter(show_dialog, blobs):
    dialog = await show_dialog(Proposal("change", changes=[build_change(blobs, "a.txt", None, "a\u2029b\n")]))
    with pytest.raises(WorkbenchError, match="would change"):
        await dialog.body.open_editor()
    assert (await click_approve(dialog)).changes is None


@pytest.mark.parametrize("scope", ["run", "workspace"])
async def test_always_allow_menu_shows_rules_before_approving(show_dialog, edit_proposal, scope):
    dialog = await show_dialog(edit_proposal)
    menu = dialog.always_allow_button.menu()
    menu.popup(dialog.pos())
    assert "Allow writing src/*" in get_visible_text(menu)
    press_keys(Key.Key_Return)
    assert dialog.can_submit_answer
    menu.close()
    next(action for action in menu.actions() if action.text().endswith(scope)).trigger()
    assert await wait_until(lambda: dialog.answers) == [Answer(True, always=scope)]


@pytest.mark.parametrize("effect", ["change", "command", "external"])
async def test_buttons_remain_visible_in_small_window(show_dialog, blobs, effect):
    long_text = "a long line\n" * 5000
    changes = (
        [build_change(blobs, f"{n}.txt", None, long_text) for n in range(12)] if effect == "change" else []
    )
    cautions = ["outside", "secret", "protected"]
    fields = {f"Field {n}": long_text for n in range(3)}
    proposal = Proposal(effect, "Why? " * 80, [], changes, long_text, "", cautions, fields, ["Field 0"])
    dialog = await show_dialog(proposal, reason="Because. " * 80, size=(400, 370))
    await asyncio.sleep(0)
    assert dialog.minimumSizeHint().height() <= 330
    for control in (dialog.always_allow_button, dialog.reject_button, dialog.approve_button):
        assert control.visibleRegion().boundingRect() == control.rect()
        assert control.rect().contains(QRect(0, 0, control.sizeHint().width(), control.sizeHint().height()))


@pytest.mark.parametrize(
    ("proposal", "expected_texts"),
    [
        (
            Proposal("read", paths=["/x/.env"], cautions=["outside", "secret"]),
            ["/x/.env", "outside", "secrets"],
        ),
        (
            Proposal("command", command="ls\u202e\r\nrm x", fields={"Reason": "It needs the network."}),
            ["ls⟨U+202E⟩⟨U+000D⟩\nrm x", "2 lines", "cannot be previewed or undone", "needs the network"],
        ),
        (
            Proposal("network", domain="10.0.0.1", cautions=["private_address"]),
            ["10.0.0.1", "private address"],
        ),
    ],
)
async def test_dialog_shows_details_of_read_command_and_network_proposals(
    show_dialog, proposal, expected_texts
):
    dialog = await show_dialog(proposal)
    assert [text for text in expected_texts if text not in get_visible_text(dialog)] == []
    assert await click_approve(dialog) == Answer(True)


async def test_dialog_omits_reason_that_duplicates_warning(show_dialog):
    dialog = await show_dialog(Proposal("external"), reason="Workbench cannot undo the effects of this call.")
    assert get_visible_text(dialog).count("cannot undo") == 1


async def test_dialog_shows_command_and_output_with_changes(show_dialog, edit_proposal):
    dialog = await show_dialog(
        Proposal("change", changes=edit_proposal.changes, command="fmt .", output="1 file formatted")
    )
    assert "$ fmt ." in get_visible_text(dialog)
    dialog.body.output_button.click()
    assert "1 file formatted" in get_visible_text(dialog)


async def test_only_editable_fields_can_be_amended(show_dialog):
    fields = {"From": "me@example.com", "To": "a@example.com", "Body": "Hi\u200b"}
    dialog = await show_dialog(Proposal("external", fields=fields, editable=["To", "Body"]))
    to_editor, body_editor = dialog.findChildren(FieldEditor)
    assert body_editor.get_raw_text() == "Hi⟨U+200B⟩"
    QTest.keyClicks(to_editor, "b")
    assert dialog.approve_button.text() == "Approve as edited"
    assert (await click_approve(dialog)).fields == {"To": "ba@example.com", "Body": "Hi\u200b"}
