"""Tests selection, copying, links and menus in the chat view."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.chat_driver import create_run_with_response
from tests.support.run_builder import RunBuilder, build_tool_use, create_long_run_builder
from tests.support.widgets import get_label_texts
from workbench.history.replay import Replay
from workbench.runs.types import Change

LEFT_BUTTON = Qt.MouseButton.LeftButton


def test_drag_selects_across_messages(chat):
    chat.view.set_event_source(create_run_with_response("🎉 First **bold**\n\n- one 🎉 two three"))
    QTest.mousePress(chat.viewport, LEFT_BUTTON, pos=chat.find_text_point("llo"))
    QTest.mouseMove(chat.viewport, chat.find_text_point(" three"))
    QTest.mouseRelease(chat.viewport, LEFT_BUTTON, pos=chat.find_text_point(" three"))
    assert chat.copy_selection() == "llo\n\n🎉 First bold\n• one 🎉 two"


def test_drag_past_viewport_edge_auto_scrolls(chat, wait_until_sync):
    chat.view.set_event_source(create_long_run_builder(30).save_run())
    QTest.mousePress(chat.viewport, LEFT_BUTTON, pos=chat.find_text_point("part 29"))
    QTest.mouseMove(chat.viewport, QPoint(0, -300))
    wait_until_sync(lambda: "Read everything" in chat.visible_text)
    QTest.mouseRelease(chat.viewport, LEFT_BUTTON, pos=QPoint(0, -300))
    assert chat.copy_selection().startswith("Read everything\n\nReading part 0.")


def test_double_click_selects_word_and_triple_click_selects_line(chat):
    chat.view.set_event_source(create_run_with_response("alpha beta gamma\n\nnext"))
    QTest.mouseDClick(chat.viewport, LEFT_BUTTON, pos=chat.find_text_point("eta"))
    assert chat.copy_selection() == "beta"
    chat.click_point(chat.find_text_point("eta"))
    assert chat.copy_selection() == "alpha beta gamma"


def test_select_all_includes_offscreen_text(chat):
    chat.view.set_event_source(create_long_run_builder(300).save_run())
    chat.press_key(Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    assert chat.copy_selection().count("Reading part") == 300


def test_copy_button_copies_entire_long_code_block(chat, wait_until_sync):
    code = "\n".join(f"\tx{n} = {n}" for n in range(400))
    chat.view.set_event_source(create_run_with_response(f"```python\n{code}\n```\n\nAfter."))
    chat.press_key(Qt.Key.Key_Home)
    item = next(item for item in chat.positioned_items if item.box.hit_regions)
    chat.click_point(chat.map_to_viewport(item, item.box.hit_regions[0].rect.center()))
    wait_until_sync(lambda: QApplication.clipboard().text() == code)


def test_code_block_is_syntax_highlighted(chat, wait_until_sync):
    chat.view.set_event_source(create_run_with_response("```python\nreturn 1\n```"))
    wait_until_sync(
        lambda: any(
            positioned_label.label.rich_text.spans
            for item in chat.positioned_items
            for positioned_label in item.box.labels
        )
    )


def test_link_shows_url_on_hover_and_opens_on_click(chat, monkeypatch):
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened_urls.append(url.toString()))
    chat.view.set_event_source(
        create_run_with_response("Read [the docs](https://a.org/x) or [this](ssh://host).")
    )
    QTest.mouseMove(chat.viewport, chat.find_text_point("docs"))
    assert get_label_texts(chat.view) == ["https://a.org/x"]
    chat.click_point(chat.find_text_point("this"))
    assert not opened_urls
    chat.click_point(chat.find_text_point("docs"))
    assert opened_urls == ["https://a.org/x"]


def test_right_to_left_text_is_right_aligned(chat):
    chat.view.set_event_source(create_run_with_response("שלום עולם"))
    assert chat.find_text_point("ש").x() > chat.find_text_point("ע").x() > chat.viewport.width() / 2


def test_clicks_and_arrow_keys_select_rows(chat):
    chat.view.set_event_source(create_long_run_builder(40).save_run())
    selected_row_indexes = []
    chat.view.row_selected.connect(selected_row_indexes.append)
    chat.click_point(chat.find_text_point("part39.txt"))
    for _ in range(120):
        chat.press_key(Qt.Key.Key_Up)
    assert selected_row_indexes == list(range(80, -1, -1))


def test_hover_button_copies_response_as_markdown(chat):
    chat.view.set_event_source(create_run_with_response("Some **bold** words"))
    QTest.mouseMove(chat.viewport, chat.find_text_point("words"))
    chat.buttons["Copy reply"].click()
    assert QApplication.clipboard().text() == "Some **bold** words"


def test_context_menu_lists_row_actions_and_emits_their_signals(chat, qtbot):
    builder = RunBuilder()
    builder.add_user_message("Delete it")
    builder.add_response(build_tool_use("a", "delete_file", path="a.txt"))
    result_seq = builder.finish_call("a", changes=[Change("a.txt", None, None)])
    builder.end_turn()
    run, view = builder.save_run(), chat.view
    view.set_event_source(run)
    for row_text, action_label, signal, expected_argument in [
        ("Delete it", "Edit and resend", view.edit_requested, 0),
        ("a.txt", "Fork from here", view.fork_requested, 2),
        ("a.txt", "Undo this call", view.undo_requested, 2),
        ("a.txt", "Exclude from requests", view.exclude_requested, result_seq),
    ]:
        with qtbot.waitSignal(signal) as signal_blocker:
            chat.open_context_menu(row_text)[action_label].trigger()
        assert signal_blocker.args == [expected_argument]
    replay = Replay(run)
    replay.seek_to_end()
    view.set_event_source(replay)
    assert list(chat.open_context_menu("a.txt")) == ["Select all", "Copy result", "Fork from here"]
