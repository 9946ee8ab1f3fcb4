"""Tests random sequences of user actions and faults. Set `ROUNDS` to change the sequence count."""

import asyncio
import errno
import itertools
import os
import tempfile
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.integration import strategies
from tests.support.agent_harness import APPROVE, REJECT, AgentHarness, block_forever
from tests.support.file_trees import create_files
from tests.support.server import emit_text
from workbench.agent.recovery import recover_run
from workbench.agent.services import Services
from workbench.approval.requests import Answer
from workbench.diff.hunks import compute_file_diff, select_hunks
from workbench.runs.blob_store import compute_digest
from workbench.runs.events import CallFinished, MessageSent, TurnEnded
from workbench.runs.file_versions import is_directory_change
from workbench.runs.fork import fork_run
from workbench.runs.log import LogWriteError, LogWriter
from workbench.runs.run import Run
from workbench.workspace import undo
from workbench.workspace.change_history import collect_net_changes, iter_change_events

ROUND_COUNT = int(os.environ.get("ROUNDS", 25))
CONTEXT_WINDOW_TOKENS = 9_000  # small enough to trigger automatic compaction


def get_digest(version):
    return version and version.digest


class RunStateMachine(RuleBasedStateMachine):
    def __init__(self, runner, services, server, parent_directory, action_counts):
        super().__init__()
        self.runner, self.server, self.action_counts = runner, server, action_counts
        self.workspace = Path(tempfile.mkdtemp(dir=parent_directory)).resolve()
        create_files(self.workspace, dict.fromkeys(strategies.PATHS[:2], strategies.FILE_CONTENT))
        self.harness = AgentHarness(services, self.workspace)
        self.responses, self.answers = deque(), deque()
        self.id_counter = itertools.count()
        self.has_run_turn = False  # since the last restart or fork
        server.requests.clear()
        server.set_default_response(self.get_next_response)
        self.open_run(None)

    @rule(
        action=st.sampled_from(["send", "send", "send", "resume", "compact"]),
        responses=st.lists(strategies.responses(), min_size=1, max_size=5),
        answers=st.lists(strategies.ANSWERS, max_size=4),
        interruptions=st.dictionaries(st.integers(1, 40), strategies.INTERRUPTIONS, max_size=2),
    )
    def run_turn(self, action, responses, answers, interruptions):
        self.responses, self.answers = deque(responses), deque(answers)
        self.action_counts[action] += 1
        self.has_run_turn = True
        if self.runner.run(self.execute_turn(action, interruptions)):
            self.check_files()
        else:
            recover_run(self.harness.run)
            self.check_files()
            self.open_run(self.harness.run)

    @precondition(lambda self: self.has_run_turn)
    @rule()
    def restart_process(self):
        self.action_counts["restart"] += 1
        self.has_run_turn = False
        self.open_run(self.harness.run)
        recover_run(self.harness.run)
        self.check_files()

    @precondition(lambda self: self.has_run_turn)
    @rule(fraction=st.floats(0.3, 1))
    def switch_to_fork(self, fraction):
        self.action_counts["fork"] += 1
        self.has_run_turn = False
        self.open_run(fork_run(self.harness.run, 1 + round(fraction * len(self.harness.run.events))))
        self.check_files()

    @precondition(lambda self: self.has_run_turn)
    @rule(scope=st.sampled_from(["run", "call", "file", "after", "redo"]), event_index=st.integers(0, 9))
    def undo_changes(self, scope, event_index):
        run = self.harness.run
        events = [event for event in iter_change_events(run.events) if isinstance(event, CallFinished)]
        # Not a precondition, because it can differ when Hypothesis replays the sequence.
        if run.metrics.is_busy or not events:
            return
        event = events[event_index % len(events)]
        plan = {
            "run": lambda: undo.plan_run_undo(run),
            "call": lambda: undo.plan_call_undo(run, event.call),
            "file": lambda: undo.plan_file_undo(run, event.changes[-1].path),
            "after": lambda: undo.plan_undo_after_event(run, event.seq - 1),
            "redo": lambda: undo.plan_redo(run),
        }[scope]()
        self.allow_changes(plan.changes)
        self.action_counts["redo" if plan.is_redo else "undo"] += 1
        self.runner.run(undo.apply_undo_plan(run, plan.ignore_conflicts()))
        self.check_files()

    @rule(path=st.sampled_from(strategies.PATHS))
    def edit_file_externally(self, path):
        self.write_external_edit(path)
        self.check_files()

    @invariant()
    def check_no_rejected_requests(self):
        assert not self.server.unexpected_rejections

    @invariant()
    def check_one_result_per_call(self):
        result_counts = Counter(event.call for event in self.harness.get_events(CallFinished))
        is_waiting = self.harness.run.metrics.status == "waiting"
        assert all(result_counts[call.id] in ((0, 1) if is_waiting else (1,)) for call in self.harness.calls)

    @invariant()
    def check_state_matches_log(self):
        saved_run = Run(self.harness.run.id)
        assert (saved_run.state, saved_run.corrupt_line_count) == (self.harness.run.state, 0)

    @invariant()
    def check_no_unexpected_failures(self):
        messages = [event.message for event in self.harness.get_events(TurnEnded)] + [
            event.text for event in self.harness.get_events(CallFinished)
        ]
        assert not [text for text in messages if "failed unexpectedly" in text]

    def check_files(self):
        """Assert that every file change since the previous check was approved and logged."""
        current_digests = self.compute_file_digests()
        events = self.harness.run.events[self.checked_event_count :]
        logged_changes = {
            change.path: change for change in collect_net_changes(events) if not is_directory_change(change)
        }
        replaced_digests = {
            get_digest(change.before) for event in iter_change_events(events) for change in event.changes
        }
        for path in {*self.baseline_digests, *current_digests, *logged_changes}:
            before, after = self.baseline_digests.get(path), current_digests.get(path)
            if path in self.external_edit_digests:
                assert (
                    after == self.external_edit_digests[path]
                    or self.external_edit_digests[path] in replaced_digests
                ), f"{path} lost an external edit"
            elif before != after or path in logged_changes:
                assert before == after or after in self.allowed_digests[path], (
                    f"{path} changed without a verdict"
                )
                assert path in logged_changes, f"{path} changed without a logged change"
                change = logged_changes[path]
                assert (get_digest(change.before), get_digest(change.after)) == (before, after)
        self.reset_file_baseline()

    def reset_file_baseline(self):
        self.baseline_digests, self.checked_event_count = (
            self.compute_file_digests(),
            len(self.harness.run.events),
        )
        self.allowed_digests, self.external_edit_digests = defaultdict(set), {}

    def compute_file_digests(self):
        file_paths = (path for path in self.workspace.rglob("*") if path.is_file())
        return {
            path.relative_to(self.workspace).as_posix(): compute_digest(path.read_bytes())
            for path in file_paths
        }

    def allow_changes(self, changes):
        for change in changes:
            self.allowed_digests[change.path].add(get_digest(change.after))

    def write_external_edit(self, path):
        text = f"{strategies.FILE_CONTENT}external edit {next(self.id_counter)}\n"
        create_files(self.workspace, {path: text})
        self.external_edit_digests[path] = self.compute_file_digests()[path]
        self.action_counts["external edit"] += 1

    def is_applying_changes(self):
        """Return whether any running call is applying file changes.

        A concurrent external edit could be lost, and its snapshot would include temporary files.
        """
        running_calls = (call for call in self.harness.run.state.get_open_calls() if call.state == "running")
        return any(call.proposal and call.proposal.effect == "change" for call in running_calls)

    def open_run(self, run):
        digests = self.compute_file_digests()
        self.runner.run(self.harness.open_run(run))
        self.harness.config.approver = self.answer_question
        assert self.compute_file_digests() == digests
        self.reset_file_baseline()

    async def execute_turn(self, action, interruptions):
        """Run `action`. Return False if the simulated process exited, by quitting or on a LogWriteError."""
        agent, notification_counter = self.harness.agent, itertools.count(1)
        self.is_process_alive, self.stop_event_index, self.failing_write_count = True, None, 0
        start_index = len(self.harness.run.events)

        def schedule_interruption(row_indexes):
            if kind := interruptions.get(next(notification_counter)):
                asyncio.get_running_loop().call_soon(self.interrupt_turn, kind)

        def append_or_fail(writer, lines, original_append=LogWriter.append):
            if self.failing_write_count:
                self.failing_write_count -= 1
                raise LogWriteError(OSError(errno.ENOSPC, "No space left on device"))
            original_append(writer, lines)

        remove_listener = self.harness.run.add_listener(schedule_interruption)
        actions = {
            "send": lambda: agent.send_message(self.create_message()),
            "resume": agent.resume_turn,
            "compact": agent.compact_history,
        }
        try:
            with patch.object(LogWriter, "append", append_or_fail):
                turn_ended = await actions[action]()
        except LogWriteError:
            return False
        finally:
            remove_listener()
        self.check_turn(turn_ended, self.harness.run.events[start_index:])
        return self.is_process_alive

    def check_turn(self, turn_ended, events):
        self.action_counts.update(event.__struct_config__.tag for event in events)
        if self.stop_event_index is not None:
            event_types = {
                event.__struct_config__.tag for event in self.harness.run.events[self.stop_event_index :]
            }
            assert not event_types & {"step_started", "call_proposed"}, (
                "A step or proposal started after Stop."
            )
        elif turn_ended.ending == "done":
            request_text = b"".join(
                request.raw_body for request in self.server.requests if not request.is_summary_request
            ).decode()
            assert all(
                event.text in request_text
                for event in events
                if isinstance(event, MessageSent) and not event.agent
            )

    def interrupt_turn(self, kind):
        agent = self.harness.agent
        if not agent.is_busy:
            return
        self.action_counts[kind] += 1
        if kind == "steer":
            with suppress(LogWriteError):
                agent.send_steering_message(self.create_message())
        elif kind in ("stop", "quit"):
            self.stop_event_index = self.stop_event_index or len(self.harness.run.events)
            self.is_process_alive &= kind == "stop"
            (agent.stop_turn if kind == "stop" else agent.suspend_turn)()
        else:
            self.failing_write_count = 1 if kind == "one failed write" else 1000

    def create_message(self):
        return f"Message {next(self.id_counter)}."

    def get_next_response(self, request):
        response = self.responses.popleft() if self.responses else None
        if request.is_summary_request and response not in strategies.FAULTS:
            return emit_text("A summary.")
        self.action_counts["server fault"] += response in strategies.FAULTS
        return response or emit_text("Done.")

    async def answer_question(self, question):
        choice = self.answers.popleft() if self.answers else "approve"
        changes = question.proposal.changes
        if choice in ("stop", "quit"):
            self.interrupt_turn(choice)
            await block_forever(question)
        self.action_counts[choice] += 1
        if choice == "reject":
            return REJECT
        if choice == "approve part":
            changes = [
                select_first_hunk(change, question.blobs) for change in changes[-2:] if not change.moved_from
            ]
        if choice == "save, then approve" and not self.is_applying_changes():
            self.write_external_edit(strategies.PATHS[0])
        self.allow_changes(changes)
        return (
            Answer(True, changes=changes)
            if choice == "approve part" and question.proposal.changes
            else APPROVE
        )


def select_first_hunk(change, blobs):
    return select_hunks(change, [0], blobs) if len(compute_file_diff(change, blobs).hunks) > 1 else change


@pytest.mark.timeout(60 + 10 * ROUND_COUNT)
def test_random_actions_and_faults_preserve_run_invariants(server, tmp_path):
    server.context_window = CONTEXT_WINDOW_TOKENS
    services, action_counts = Services(), Counter()
    with asyncio.Runner() as runner:
        try:
            run_state_machine_as_test(
                lambda: RunStateMachine(runner, services, server, tmp_path, action_counts),
                # Threads make sequences nondeterministic, so shrinking is disabled.
                settings=settings(max_examples=ROUND_COUNT, stateful_step_count=25, phases=[Phase.generate]),
            )
        finally:
            runner.run(services.close())
    print(f"\n{ROUND_COUNT} sequences: {dict(action_counts.most_common())}")
