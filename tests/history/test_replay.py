"""Tests for seeking and timed playback in `Replay`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.run_builder import START_TIMESTAMP, RunBuilder, build_tool_use
from workbench.history.replay import Replay
from workbench.runs import events as e
from workbench.runs.state import reduce_events
from workbench.runs.types import Change, Failure, Proposal, Usage, Verdict, Version
from workbench.settings.schema import Limits

FILE_CREATION = Change("a.txt", None, Version("0" * 64, 1, 0o644))

call_ids = st.sampled_from("abc")
agent_ids = st.sampled_from(["", "a"])
tool_use_lists = st.lists(call_ids.map(lambda call_id: build_tool_use(call_id, "read_file")), max_size=2)
run_events = st.one_of(
    st.builds(e.TurnStarted, st.just(Limits())),
    st.builds(e.MessageSent, st.just("Hello")),
    st.builds(lambda agent_id: e.StepStarted("m", agent=agent_id), agent_ids),
    st.builds(
        lambda blocks, agent_id: e.StepFinished(blocks, usage=Usage(5, 1), agent=agent_id),
        tool_use_lists,
        agent_ids,
    ),
    st.builds(lambda call_id: e.CallProposed(call_id, Proposal("change"), "Why"), call_ids),
    st.builds(lambda call_id: e.CallDecided(call_id, Verdict("approved", "user")), call_ids),
    st.builds(lambda call_id: e.CallStarted(call_id), call_ids),
    st.builds(lambda call_id: e.CallFinished(call_id, "ok", ""), call_ids),
    st.builds(lambda ending: e.TurnEnded(ending), st.sampled_from(["done", "stopped"])),
)


@given(
    st.lists(st.tuples(run_events, st.sampled_from([0, 0.3, 5000, -20])), min_size=15, max_size=50),
    st.lists(st.integers(0, 55), min_size=3),
    st.booleans(),
)
def test_seek_matches_reduced_event_prefix_and_reports_changed_rows(events, target_seqs, has_timestamps):
    builder = RunBuilder(has_timestamps=has_timestamps)
    for event, delay in events:
        builder.add_event(event, delay)
    run = builder.save_run()
    replay = Replay(run)
    observed_rows = dict(enumerate(replay.rows))
    replay.add_listener(
        lambda indexes: observed_rows.update({index: replay.rows[index] for index in indexes})
    )
    for seq in target_seqs:
        replay.seek_to_seq(seq)
        expected = reduce_events(run.events[:seq])
        assert (replay.rows, replay.metrics) == (expected.rows, expected.metrics)
        assert replay.seq == min(seq, len(run.events))
        assert [observed_rows[index] for index in range(len(replay.rows))] == expected.rows


def test_replay_starts_at_first_message_and_skips_invisible_events():
    builder = RunBuilder()
    message_seq = builder.add_user_message("Hello")
    builder.add_event(e.Renamed("Greeting"))
    step_seq = builder.add_response("Hi")
    last_seq = builder.end_turn()
    replay = Replay(builder.save_run())
    visited_seqs = [replay.seq]
    while replay.has_adjacent_change(1):
        replay.seek_adjacent_row_change(1)
        visited_seqs.append(replay.seq)
    assert visited_seqs == [message_seq, step_seq, step_seq + 1, last_seq]
    assert replay.is_at_end
    replay.seek_adjacent_row_change(-1)
    assert replay.seq == step_seq + 1


def test_replay_compresses_long_waits_and_reports_original_time():
    builder = RunBuilder()
    builder.add_user_message("Write it")
    builder.add_response(build_tool_use("w", "write_file"))
    approval_seq = builder.add_approval("w", wait_duration=3600)
    builder.finish_call("w")
    builder.add_user_message("Thanks", delay=86_400)
    replay = Replay(builder.save_run())
    assert replay.duration_seconds < 7
    replay.seek_to_seq(approval_seq)
    start_seconds = replay.elapsed_seconds
    replay.seek_adjacent_row_change(1)
    replay.seek_to_time((start_seconds + replay.elapsed_seconds) / 2)
    assert replay.metrics.status == "waiting"
    assert replay.get_current_time() == pytest.approx(START_TIMESTAMP + 2 + 1800, abs=0.01)


def test_response_streams_between_first_token_and_step_end():
    builder = RunBuilder()
    builder.add_user_message("Count")
    step_seq = builder.add_response({"type": "thinking", "thinking": "abcd"}, "123456", duration=4)
    replay = Replay(builder.save_run())
    replay.seek_to_seq(step_seq)
    start_seconds = replay.elapsed_seconds
    notifications = []
    replay.add_listener(notifications.append)

    def seek_streaming_blocks(seconds):
        replay.seek_to_time(start_seconds + seconds)
        return [(block.kind, block.text) for block in replay.streaming_blocks.get(1, [])]

    assert seek_streaming_blocks(1.9) == []
    assert seek_streaming_blocks(2.4) == [("thinking", "ab")]
    assert seek_streaming_blocks(3.6) == [("thinking", "abcd"), ("text", "1234")]
    assert seek_streaming_blocks(1.0) == []
    assert seek_streaming_blocks(4.1) == []
    assert replay.rows[1].text == "123456"
    assert notifications == [[], [1], [1], [1], [1]]


def test_untimed_run_plays_at_uniform_intervals_without_spans():
    builder = RunBuilder(has_timestamps=False)
    builder.add_user_message("Read")
    builder.add_response("Reading", build_tool_use("r", "read_file"))
    builder.finish_call("r")
    replay = Replay(builder.save_run())
    intervals = set()
    while replay.has_adjacent_change(1):
        previous_seconds = replay.elapsed_seconds
        replay.seek_adjacent_row_change(1)
        intervals.add(round(replay.elapsed_seconds - previous_seconds, 6))
        assert not replay.streaming_blocks
    assert len(intervals) == 1
    assert replay.rows[-1].spans == []
    assert replay.get_current_time() == 0


def test_seek_adjacent_marker_stops_at_approvals_changes_and_errors():
    builder = RunBuilder()
    builder.add_user_message("Go")
    overload_seq = (
        builder.add_response(kept="none", failure=Failure("transient", "Overloaded", START_TIMESTAMP)) + 1
    )
    builder.add_response(build_tool_use("w", "write_file"), build_tool_use("t", "run_command"))
    approval_seq = builder.add_approval("w")
    change_seq = builder.finish_call("w", changes=[FILE_CREATION])
    failure_seq = builder.finish_call("t", outcome="error")
    builder.add_response(kept="text", failure=Failure("stopped", "Stopped."))
    replay = Replay(builder.save_run())
    for marker, direction, expected_seq in [
        ("error", 1, overload_seq),
        ("error", 1, failure_seq),
        ("error", 1, failure_seq),
        ("approval", -1, approval_seq),
        ("change", 1, change_seq),
    ]:
        replay.seek_adjacent_marker(marker, direction)
        assert replay.seq == expected_seq
    assert not replay.has_adjacent_marker("approval", 1)
    assert replay.has_adjacent_marker("error", -1)


def test_replay_writes_nothing_and_ignores_later_events(home):
    builder = RunBuilder()
    builder.add_user_message("Hello")
    run = builder.save_run()
    original_contents = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    replay = Replay(run)
    replay.seek_to_end()
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == original_contents
    run.record_event(e.MessageSent("Later"))
    replay.seek_to_end()
    assert len(replay.rows) == 1
