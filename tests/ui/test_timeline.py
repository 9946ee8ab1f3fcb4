"""Tests timeline layout, live updates and interaction."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QContextMenuEvent, QHelpEvent, QTextDocumentFragment
from PySide6.QtWidgets import QApplication, QLabel, QMenu, QToolTip

from tests.support.polling import wait_until
from tests.support.run_builder import RunBuilder, build_tool_use, create_long_run_builder
from tests.support.widgets import has_active_timer
from workbench.history.replay import Replay
from workbench.runs import events as e
from workbench.runs.event_source import StreamingBlock
from workbench.runs.run import Run
from workbench.runs.types import Change, Failure, Verdict, Version
from workbench.ui.timeline.axis import get_drawn_end_time
from workbench.ui.timeline.layout import TimelineOrder
from workbench.ui.timeline.view import TimelineView


@pytest.fixture
def view(show_widget):
    return show_widget(TimelineView(), 420, 400)


def get_visible_lines(view):
    return [positioned_line.line for positioned_line in view.get_frame().lines.values()]


def get_bar_extent(view, bar):
    axis = view.get_frame().axis
    return axis.get_fraction(bar.start), axis.get_fraction(get_drawn_end_time(bar))


def create_two_subagent_builder():
    builder = RunBuilder()
    builder.add_user_message("Look into both")
    builder.add_response(
        build_tool_use("a", "delegate", task="first"), build_tool_use("b", "delegate", task="second")
    )
    builder.add_event(e.CallStarted("a"))
    builder.add_event(e.CallStarted("b"))
    for agent in "baab":
        call_id = f"{agent}{len(builder.events)}"
        builder.add_response(build_tool_use(call_id, "read_file", path=agent), agent=agent)
        builder.finish_call(call_id, agent=agent)
    builder.add_event(e.CallFinished("a", "ok", ""))
    builder.add_event(e.CallFinished("b", "ok", ""))
    builder.add_response("Both done")
    return builder


def test_timeline_nests_interleaved_subagents_under_overlapping_calls(view):
    view.set_event_source(create_two_subagent_builder().save_run())
    call_lines = [
        positioned_line
        for positioned_line in view.get_frame().lines.values()
        if not positioned_line.line.is_step
    ]
    assert [(positioned_line.line.subject, positioned_line.depth) for positioned_line in call_lines] == [
        *[("first", 0), ("a", 1), ("a", 1)],
        *[("second", 0), ("b", 1), ("b", 1)],
    ]
    assert get_bar_extent(view, call_lines[0].line.bars[0]) == get_bar_extent(
        view, call_lines[3].line.bars[0]
    )


@given(st.lists(st.integers(0, 30)))
def test_timeline_order_after_seeks_matches_fresh_order(seek_seqs):
    replay, incremental_order = Replay(create_two_subagent_builder().save_run()), TimelineOrder()
    for seq in seek_seqs:
        replay.seek_to_seq(seq)
        fresh_order = TimelineOrder()
        incremental_order.sync_rows(replay.rows)
        fresh_order.sync_rows(replay.rows)
        assert [*map(incremental_order.get_row_index, range(len(incremental_order)))] == [
            *map(fresh_order.get_row_index, range(len(fresh_order)))
        ]


def test_timeline_axis_collapses_idle_intervals(view):
    builder = RunBuilder()
    builder.add_user_message("Write it")
    builder.add_response(build_tool_use("w", "write_file"), duration=5)
    builder.add_approval("w", wait_duration=8 * 3600)
    builder.finish_call("w", duration=5)
    builder.end_turn()
    builder.add_user_message("More", delay=86_400)
    builder.add_response("Done", duration=5)
    view.set_event_source(builder.save_run())
    bars = [bar for line in get_visible_lines(view) for bar in line.bars]
    assert [bar.is_waiting for bar in bars] == [False, True, False, False]
    assert all(end - start > 0.09 for start, end in (get_bar_extent(view, bar) for bar in bars))
    assert [positioned_line.idle_seconds for positioned_line in view.get_frame().lines.values()] == [
        0,
        0,
        86_400,
    ]
    assert "waited 8 h 0 min" in get_visible_lines(view)[1].format_description()


def test_timeline_lays_out_and_scales_only_visible_rows(view):
    view.set_event_source(create_long_run_builder(1000).save_run())
    assert len(get_visible_lines(view)) < 16
    assert get_visible_lines(view)[-1].subject == "part999.txt"
    assert all(
        end - start > 0.03
        for start, end in (get_bar_extent(view, line.bars[0]) for line in get_visible_lines(view))
    )


def test_timeline_labels_retries_summaries_and_rejections(view):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(kept="none", failure=Failure("transient", "Overloaded", 1.0))
    builder.add_response(build_tool_use("w", "write_file"))
    builder.add_approval("w", verdict=Verdict("rejected", "user"))
    builder.add_event(e.CallFinished("w", "rejected", "No"))
    builder.add_event(e.StepStarted("claude-test", summary_prompt="Summarise"))
    view.set_event_source(builder.save_run())
    retried_line, second_attempt_line, rejected_line, summary_line = get_visible_lines(view)
    assert (retried_line.title, retried_line.subject, second_attempt_line.title) == (
        "Step 1",
        "retried",
        "Step 1",
    )
    assert (rejected_line.duration_label, summary_line.title) == ("rejected", "Summary")


def test_timeline_omits_bars_and_durations_without_timestamps(view):
    builder = RunBuilder(has_timestamps=False)
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("r", "read_file"))
    builder.finish_call("r")
    view.set_event_source(builder.save_run())
    view.grab()
    assert view.get_frame().axis is None
    assert [(line.bars, line.duration_label) for line in get_visible_lines(view)] == [((), ""), ((), "done")]


async def test_timeline_updates_running_command_and_stops_timer_when_finished(view):
    run = Run.create_empty(None)
    view.set_event_source(run)
    assert view.findChild(QLabel).isVisible()
    run.record_event(e.StepStarted("claude-test"))
    run.record_event(e.StepFinished([build_tool_use("c", "run_command", command="make")]))
    run.record_event(e.CallStarted("c"))
    assert not view.findChild(QLabel).isVisible()
    initial_end_time = get_visible_lines(view)[1].bars[0].end
    await wait_until(lambda: get_visible_lines(view)[1].bars[0].end > initial_end_time)
    run.set_streaming_blocks(1, [StreamingBlock("output", text="compiling\n10%\r20%\n")])
    await wait_until(lambda: get_visible_lines(view)[1].output == "20%")
    run.record_event(e.CallFinished("c", "ok", "done"))
    assert get_visible_lines(view)[1].output == ""
    await wait_until(lambda: not has_active_timer(view))


async def test_timeline_runs_no_timer_for_paused_replay(view):
    replay = Replay(create_long_run_builder(2).save_run())
    view.set_event_source(replay)
    replay.seek_adjacent_row_change(1)
    assert get_visible_lines(view)[0].is_active
    await wait_until(lambda: not has_active_timer(view))


def test_timeline_replay_lines_are_independent_of_previous_source(view, show_widget):
    run, fresh_view = create_two_subagent_builder().save_run(), show_widget(TimelineView(), 420, 400)
    replay = Replay(run)
    view.set_event_source(run)
    for timeline in (view, fresh_view):
        timeline.set_event_source(replay)
    assert not get_visible_lines(view)
    for event in (*run.events, *reversed(run.events)):
        replay.seek_to_seq(event.seq)
        assert view.get_frame().lines == fresh_view.get_frame().lines


def test_timeline_auto_scrolls_only_when_at_end(view):
    replay = Replay(create_long_run_builder(100).save_run())
    view.set_event_source(replay)
    replay.seek_to_seq(200)
    assert max(view.get_frame().lines) == len(replay.rows) - 1
    view.verticalScrollBar().setValue(300)
    visible_row_indexes = list(view.get_frame().lines)
    replay.seek_to_end()
    assert list(view.get_frame().lines) == visible_row_indexes


def test_mouse_and_keys_select_rows_and_scroll_them_into_view(view, qtbot):
    view.set_event_source(create_long_run_builder(50).save_run())
    selected_row_indexes = []
    view.row_selected.connect(selected_row_indexes.append)
    view.selection_cleared.connect(lambda: selected_row_indexes.append(None))
    qtbot.mouseClick(view.viewport(), Qt.LeftButton, pos=view.get_frame().lines[99].rect.center())
    for key in (Qt.Key_Up, Qt.Key_End, Qt.Key_Down, Qt.Key_Home, Qt.Key_Down):
        qtbot.keyClick(view, key)
    assert 2 in view.get_frame().lines
    assert view.accessibleDescription().startswith("read_file part0.txt")
    qtbot.keyClick(view, Qt.Key_Escape)
    view.select_row(60)
    assert 60 in view.get_frame().lines
    assert selected_row_indexes == [99, 98, 100, 100, 1, 2, None]


@pytest.mark.parametrize("is_replay", [False, True])
def test_context_menu_always_includes_fork_and_omits_undo_in_replay(view, is_replay):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("w", "write_file"))
    builder.finish_call("w", changes=[Change("a", None, Version("0" * 64, 1, 0o644))])
    source = builder.save_run()
    if is_replay:
        source = Replay(source)
        source.seek_to_end()
    view.set_event_source(source)
    requests = []
    view.fork_requested.connect(lambda row_index: requests.append(("fork", row_index)))
    view.undo_requested.connect(lambda row_index: requests.append(("undo", row_index)))
    view.undo_after_requested.connect(lambda row_index: requests.append(("undo after", row_index)))
    point = view.get_frame().lines[2].rect.center()
    QApplication.sendEvent(view.viewport(), QContextMenuEvent(QContextMenuEvent.Mouse, point, point))
    menu = view.findChild(QMenu)
    for action in menu.actions():
        action.trigger()
    menu.close()
    assert requests == [("fork", 2), *([] if is_replay else [("undo", 2), ("undo after", 2)])]


def test_tooltip_escapes_markup_and_control_characters(view):
    builder = RunBuilder()
    builder.add_response(build_tool_use("r", "read_file", path="<img src=a.png>\u202etxt"))
    view.set_event_source(builder.save_run())
    point = view.get_frame().lines[1].rect.center()
    QApplication.sendEvent(view.viewport(), QHelpEvent(QEvent.ToolTip, point, point))
    assert "<img src=a.png>⟨U+202E⟩txt" in QTextDocumentFragment.fromHtml(QToolTip.text()).toPlainText()
    QToolTip.hideText()


@pytest.mark.parametrize("step_count", [0, 3])
async def test_timeline_shows_focus_indicator_without_selection(view, step_count):
    view.set_event_source(create_long_run_builder(step_count).save_run())
    view.clearFocus()
    unfocused_image = view.grab().toImage()
    view.activateWindow()
    view.setFocus()
    await wait_until(view.hasFocus)
    assert view.grab().toImage() != unfocused_image
