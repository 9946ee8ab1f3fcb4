"""Tests the playback and seek controls of the replay bar."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QSlider

from tests.support.polling import wait_until
from tests.support.run_builder import RunBuilder, build_tool_use, create_long_run_builder
from tests.support.widgets import find_button, has_active_timer
from workbench.history.replay import Replay
from workbench.runs.types import Change, Version
from workbench.ui.replay.bar import ReplayBar

APPROVAL_SEQ, ERROR_SEQ = 7, 10


@pytest.fixture
def replay():
    builder = RunBuilder()
    builder.add_user_message("Write it")
    builder.add_response(build_tool_use("w", "write_file"), duration=0.5)
    builder.add_approval("w")
    builder.finish_call("w", outcome="error", changes=[Change("a", None, Version("0" * 64, 1, 0o644))])
    builder.end_turn()
    return Replay(builder.save_run())


@pytest.fixture
def bar(show_widget, replay):
    bar = ReplayBar()
    bar.set_replay(replay)
    return show_widget(bar, 368, bar.sizeHint().height())


async def test_playback_stops_timer_at_end_and_can_restart(bar, replay):
    assert not has_active_timer(bar)
    find_button(bar, "Speed").menu().actions()[-1].trigger()
    find_button(bar, "Play").click()
    assert find_button(bar, "Pause")
    await wait_until(lambda: replay.is_at_end)
    assert not has_active_timer(bar)
    find_button(bar, "Play").click()
    assert len(replay.rows) == 1
    bar.hide()
    assert not bar.is_playing


def test_keys_toggle_playback_step_and_seek_to_start_or_end(bar, replay, qtbot):
    visited_seqs = []
    for key in (Qt.Key_Right, Qt.Key_Right, Qt.Key_Left, Qt.Key_End, Qt.Key_Home):
        qtbot.keyClick(bar, Qt.Key_Space)
        assert bar.is_playing
        qtbot.keyClick(bar, key)
        assert not bar.is_playing
        visited_seqs.append(replay.seq)
    assert visited_seqs == [5, 6, 5, 11, 4]


def test_buttons_jump_between_markers_and_request_fork_or_close(bar, replay, qtbot):
    assert not find_button(bar, "Previous approval").isEnabled()
    find_button(bar, "Next error").click()
    assert replay.seq == ERROR_SEQ
    find_button(bar, "Previous approval").click()
    with qtbot.waitSignal(bar.fork_requested) as fork_signal:
        find_button(bar, "Fork from here").click()
    assert fork_signal.args == [APPROVAL_SEQ]
    with qtbot.waitSignal(bar.close_requested):
        find_button(bar, "Close the replay").click()


def test_scrubber_seeks_and_snaps_to_nearby_marker(bar, replay, qtbot):
    scrubber = bar.findChild(QSlider)
    qtbot.mousePress(scrubber, Qt.LeftButton, pos=QPoint(scrubber.width() // 2, 20))
    assert replay.elapsed_seconds == pytest.approx(replay.duration_seconds / 2, rel=0.01)
    qtbot.mouseMove(scrubber, QPoint(scrubber.width() + 50, 20))
    qtbot.mouseRelease(scrubber, Qt.LeftButton)
    assert replay.is_at_end
    x = 8 + replay.get_marker_times("approval")[0] / replay.duration_seconds * (scrubber.width() - 16)
    qtbot.mouseClick(scrubber, Qt.LeftButton, pos=QPoint(round(x) - 3, 6))
    assert replay.seq == APPROVAL_SEQ


def test_replay_bar_fits_narrow_column(bar):
    assert bar.width() == 368
    assert bar.layout().minimumSize().width() <= 368


def test_replay_bar_hides_jump_button_without_markers_and_stops_without_replay(bar):
    bar.set_replay(Replay(create_long_run_builder(1).save_run()))
    assert not find_button(bar, "Next error").isVisible()
    bar.toggle_playback()
    bar.set_replay(None)
    bar.toggle_playback()
    assert not bar.is_playing
