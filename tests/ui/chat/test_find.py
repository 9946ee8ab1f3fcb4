"""Tests the find bar of the chat view."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.support.chat_driver import create_run_with_response
from tests.support.run_builder import create_long_run_builder
from workbench.history.replay import Replay
from workbench.runs.events import MessageSent
from workbench.ui.theme import theme


@pytest.fixture
def find_text(chat, wait_until_sync):
    def find_text(source, query, expected_count_label):
        chat.view.set_event_source(source)
        chat.view.open_find_bar()
        find_bar = chat.view.find_bar
        find_bar.query_field.setText(query)
        wait_until_sync(lambda: find_bar.count_label.text() == expected_count_label)
        return find_bar

    return find_text


def test_enter_cycles_through_matches(chat, find_text):
    find_bar = find_text(create_long_run_builder(500).save_run(), "PART 12", "1 of 11")
    assert "part 12." in chat.visible_text
    QTest.keyClick(find_bar.query_field, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    assert (find_bar.count_label.text(), "part 129." in chat.visible_text) == ("11 of 11", True)
    QTest.keyClick(find_bar.query_field, Qt.Key.Key_Return)
    assert find_bar.count_label.text() == "1 of 11"


@pytest.mark.parametrize(
    ("query", "expected_count_label"),
    [("unbelievable (really)", "1 of 1"), ("**", "No matches"), (".*", "No matches")],
)
def test_find_matches_rendered_text_literally(find_text, query, expected_count_label):
    find_text(create_run_with_response("un**believ**able `(really)`"), query, expected_count_label)


def test_find_expands_collapsed_thinking_with_match(chat, find_text):
    find_text(
        create_run_with_response({"type": "thinking", "thinking": "A needle."}, "Hay."), "needle", "1 of 1"
    )
    assert "A needle." in chat.visible_text


def test_matches_are_highlighted_until_escape(chat, find_text):
    find_bar = find_text(create_run_with_response("A needle."), "needle", "1 of 1")

    def get_background_color():
        return chat.viewport.grab().toImage().pixelColor(chat.find_text_point("eedle") + QPoint(2, -7))

    highlight_color = get_background_color()
    QTest.keyClick(find_bar.query_field, Qt.Key.Key_Escape)
    assert find_bar.isHidden()
    assert highlight_color != get_background_color() == theme.colors.window


def test_match_count_updates_on_new_event_and_replay_seek(chat, find_text, wait_until_sync):
    run = create_long_run_builder(3).save_run()
    find_bar = find_text(run, "reading", "1 of 3")
    run.record_event(MessageSent("Keep reading"))
    wait_until_sync(lambda: find_bar.count_label.text() == "1 of 4")
    replay = Replay(run)
    replay.seek_to_end()
    find_text(replay, "reading", "1 of 4")
    replay.seek_to_start()
    wait_until_sync(lambda: find_bar.count_label.text() == "No matches")
