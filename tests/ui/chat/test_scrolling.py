"""Tests scrolling and repainting in the chat view."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.chat_driver import create_run_with_response, start_streaming
from tests.support.run_builder import create_long_run_builder
from tests.support.widgets import has_active_timer
from workbench.history.replay import Replay
from workbench.runs.events import MessageSent
from workbench.ui.chat.scroller import VERTICAL_MARGIN_PX
from workbench.ui.theme import theme

PARAGRAPHS = "".join(f"Paragraph {n}. {'Some more words. ' * 20}\n\n" for n in range(40))


def get_scroll_position(chat):
    return chat.positioned_items[0].item_index, chat.positioned_items[0].top


def test_chat_auto_scrolls_during_streaming_only_when_at_end(chat):
    run = create_run_with_response("Hi")
    chat.view.set_event_source(run)
    add_delta = start_streaming(run)
    add_delta(PARAGRAPHS)
    assert "Paragraph 39" in chat.visible_text
    chat.press_key(Qt.Key.Key_PageUp)
    scroll_position = get_scroll_position(chat)
    add_delta(PARAGRAPHS + "The end")
    assert get_scroll_position(chat) == scroll_position
    chat.buttons["Jump to latest"].click()
    add_delta(" at last")
    assert "The end at last" in chat.visible_text
    assert "Jump to latest" not in chat.buttons


def test_streamed_delta_triggers_refresh(chat, wait_until_sync):
    run = create_run_with_response("Hi")
    chat.view.set_event_source(run)
    start_streaming(run)("Fresh")
    wait_until_sync(lambda: any(item.item.text == "Fresh" for item in chat.chat_widget.visible_items))


def test_incremental_repaint_matches_full_repaint(chat):
    text = "# Title\n\n- a\n- b\n\n| a | b |\n|-|-|\n| 1 | long cell |\n\n```\nx\ny\n```\n\n" * 3
    run = create_run_with_response("Hi")
    chat.view.set_event_source(run)
    add_delta = start_streaming(run)
    for start in range(0, len(text), 7):
        QTest.mouseMove(chat.viewport, QPoint(200 + start, 300))
        QApplication.processEvents()
        add_delta(text[start : start + 7])
        chat.chat_widget.refresh_view()
        QApplication.processEvents()
        screen_image = chat.view.screen().grabWindow(chat.view.winId()).toImage()
        assert screen_image == chat.view.grab().toImage().convertToFormat(screen_image.format())


@pytest.mark.parametrize(
    "trigger_relayout",
    [
        lambda view: view.resize(420, 400),
        lambda view: theme.apply_theme(QApplication.instance(), "dark"),
        lambda view: theme.apply_theme(QApplication.instance(), "light", zoom=1.5),
    ],
    ids=["resize", "theme", "zoom"],
)
def test_scroll_position_is_preserved_after_relayout(chat, trigger_relayout):
    chat.view.set_event_source(create_run_with_response(PARAGRAPHS))
    chat.chat_widget.scroll_by_pixels(-1500)
    top_item = chat.positioned_items[0]
    trigger_relayout(chat.view)
    assert chat.positioned_items[0].item_index == top_item.item_index
    assert chat.positioned_items[0].get_height_fraction(0) == pytest.approx(
        top_item.get_height_fraction(0), abs=0.02
    )


def test_sending_message_scrolls_to_end(chat):
    run = create_run_with_response(PARAGRAPHS)
    chat.view.set_event_source(run)
    chat.press_key(Qt.Key.Key_Home)
    assert "Hello" in chat.visible_text
    run.record_event(MessageSent("One more thing"))
    assert "One more thing" in chat.visible_text


def test_scroll_bar_reaches_start_middle_and_end_of_long_run(chat):
    chat.view.set_event_source(create_long_run_builder(1000).save_run())
    scroll_bar = chat.chat_widget.verticalScrollBar()
    assert scroll_bar.value() == scroll_bar.maximum() > 0
    scroll_bar.setSliderPosition(scroll_bar.maximum() // 2)
    assert "part 500." in chat.visible_text
    scroll_bar.setSliderPosition(0)
    assert "Read everything" in chat.visible_text
    scroll_bar.setSliderPosition(scroll_bar.maximum())
    assert "part999.txt" in chat.visible_text


def test_wheel_scrolling_stops_at_top(chat):
    chat.view.set_event_source(create_run_with_response(PARAGRAPHS))
    assert "Paragraph 39" in chat.visible_text
    for _ in range(100):
        QTest.wheelEvent(chat.view.windowHandle(), QPointF(100, 100), QPoint(0, 120))
    assert get_scroll_position(chat) == ((0, 0), VERTICAL_MARGIN_PX)


def test_long_line_lays_out_only_visible_suffix(chat):
    chat.view.set_event_source(create_run_with_response("word " * 400_000 + "END"))
    assert chat.visible_text.strip().endswith("END")
    assert len(chat.visible_text) < 10_000


def test_chat_shows_rows_at_replay_position_after_each_seek(chat):
    replay = Replay(create_long_run_builder(100).save_run())
    chat.view.set_event_source(replay)
    replay.seek_to_end()
    chat.view.select_row(150)
    replay.seek_to_seq(8)
    assert chat.visible_text.split() == ["Read", "everything", "Reading", "part", "0.", "Read", "part0.txt"]
    replay.seek_to_end()
    assert "part99.txt" in chat.visible_text


def test_scroll_range_covers_only_replayed_events(chat):
    run, scroll_bar = create_long_run_builder(100).save_run(), chat.chat_widget.verticalScrollBar()
    chat.view.set_event_source(run)
    full_maximum, replay = scroll_bar.maximum(), Replay(run)
    chat.view.set_event_source(replay)
    assert scroll_bar.maximum() == 0
    replay.seek_to_end()
    assert "part99.txt" in chat.visible_text
    assert scroll_bar.maximum() == full_maximum > 0


def test_reveal_seq_scrolls_to_and_selects_row(chat):
    run = create_long_run_builder(100).save_run()
    chat.view.hide()
    chat.view.set_event_source(run)
    chat.view.reveal_event(run.state.get_call("c20").finished.seq)
    chat.view.show()
    assert "part20.txt" in chat.visible_text
    assert chat.chat_widget.highlights.selected_row_index == run.state.call_row_indexes["c20"]


def test_chat_runs_no_timer_when_idle(chat, wait_until_sync):
    chat.view.set_event_source(create_long_run_builder(50).save_run())
    wait_until_sync(lambda: not has_active_timer(chat.view))
