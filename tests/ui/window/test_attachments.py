"""Tests for attaching files by drag and drop, paste, the file dialog and @ mentions."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from tests.support.polling import wait_until
from tests.support.server import emit_text
from tests.support.system_requirements import require_program
from workbench.ui.composer import completion


def get_attachment_names(app):
    return [attachment.name for attachment in app.window.composer.attachment_bar.attachments]


async def test_dropped_file_persists_across_restart_and_is_sent_to_model(app, server, home, tmp_path):
    (tmp_path / "brief.txt").write_text("The budget is 40.")
    app.drop_file(tmp_path / "brief.txt")
    await wait_until(lambda: get_attachment_names(app) == ["brief.txt"])
    (tmp_path / "brief.txt").unlink()
    await app.restart_application()
    server.queue_responses(emit_text("Forty."))
    await app.run_turn("What is the budget?")
    assert "The budget is 40." in str(server.requests[0].body)
    assert get_attachment_names(app) == []
    await wait_until(lambda: not list((home / "blobs").glob("draft-*")))


async def test_pasted_image_is_attached_and_removable(app):
    image = QImage(40, 30, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.red)
    QApplication.clipboard().setImage(image)
    app.press_keys("Ctrl+V")
    QApplication.clipboard().clear()
    await app.click_button("Remove Pasted image.png")
    assert get_attachment_names(app) == []


async def test_mention_completion_skips_ignored_files_and_attaches_selection(app, workspace):
    (workspace / "src").mkdir()
    for path, text in {"src/invoice.py": "x", "invoice.log": "x", ".gitignore": "*.log"}.items():
        (workspace / path).write_text(text)
    app.type_text("Fix @INV")
    popup = await wait_until(QApplication.activePopupWidget)
    assert popup.model().rowCount() == 1
    app.press_keys("Return")
    await wait_until(lambda: get_attachment_names(app))
    assert (app.draft_text, app.run) == ("Fix @src/invoice.py ", None)


@pytest.mark.parametrize("use_ripgrep", [True, False])
async def test_mention_completion_lists_all_matches_in_large_tree(app, workspace, monkeypatch, use_ripgrep):
    monkeypatch.setattr(completion, "LARGE_TREE_THRESHOLD_PATHS", 2)
    if use_ripgrep:
        require_program("rg")
    else:
        monkeypatch.setattr("shutil.which", lambda program: None)
    (workspace / "notes").mkdir()
    expected_paths = {f"notes/{index}.txt" for index in range(5)}
    for path in [*expected_paths, "notes/old.log", ".gitignore"]:
        (workspace / path).write_text("*.log")
    app.type_text("@notes")
    popup = await wait_until(QApplication.activePopupWidget)
    assert {
        popup.model().index(row_index, 0).data() for row_index in range(popup.model().rowCount())
    } == expected_paths
    popup.hide()


async def test_unreadable_file_is_rejected_and_secret_file_requires_confirmation(app, workspace):
    (workspace / "broken.pdf").write_bytes(b"%PDF-1.7 \x00 nothing more")
    (workspace / ".env").write_text("TOKEN=1")
    await app.click_button("Attach files")
    await app.select_path(workspace / "broken.pdf")
    await wait_until(lambda: "broken.pdf" in app.banner_text)
    app.drop_file(workspace / ".env", target=app.window.composer.editor.viewport())
    await app.click_dialog_button("Cancel")
    assert get_attachment_names(app) == []
