"""Tests recovery after SIGKILL during `workbench run`. Set `ROUNDS` to change the number of kills."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support.cli_runner import REPOSITORY_ROOT
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_thinking, emit_tool_call
from tests.support.system_requirements import require_program, skip_unless_ci
from workbench.runs.events import CallFinished
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.sandbox.bubblewrap import get_sandbox_error
from workbench.workspace.undo import apply_undo_plan, plan_run_undo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and the sandbox")

ROUND_COUNT = int(os.environ.get("ROUNDS", 6))
BACKGROUND_JOB = '(exec -a "$PWD/background-job" sleep 60) &'
MAIN_RESPONSES = [
    emit_thinking("Several files.")
    + emit_tool_call("edit_file", path="edit/a.txt", old_text="one", new_text="one!")
    + emit_tool_call("edit_file", path="edit/a.txt", old_text="two", new_text="two!")
    + emit_tool_call("edit_file", path="edit/large.txt", old_text="one", new_text="one!")
    + emit_tool_call("write_file", path="edit/new/c.txt", content="new\n")
    + emit_tool_call("move_file", source="edit/d.txt", destination="edit/moved.txt")
    + emit_tool_call("delete_file", path="edit/e.txt"),
    emit_tool_call(
        "run_command",
        command=f"{BACKGROUND_JOB} cd build; echo built | tee -a a.txt b.txt; sleep 0.05; mv c.txt d.txt",
    ),
    emit_tool_call(
        "run_command",
        command=f"{BACKGROUND_JOB} echo 1 >> ../counter; sleep 0.05",
        outside_sandbox="To count.",
    )
    + emit_tool_call(
        "run_command",
        command=f"setsid bash -c '{BACKGROUND_JOB}'; echo 2 >> ../counter",
        outside_sandbox="To count.",
    ),
    emit_tool_call("delegate", task="Edit two files."),
]
SUBAGENT_RESPONSES = [
    emit_tool_call("edit_file", path="help/a.txt", old_text="one", new_text="one!")
    + emit_tool_call("edit_file", path="help/b.txt", old_text="one", new_text="one!")
]
BATCH_DIRECTORIES = ["edit/", "build/", "help/"]  # the changes in each directory are applied as one batch
INITIAL_FILES = {
    f"{directory}{name}.txt": f"one\ntwo\n{name}\n" for directory in BATCH_DIRECTORIES for name in "abc"
} | {
    "edit/d.txt": "moves\n",
    "edit/e.txt": "goes\n",
    "edit/large.txt": "one\n" + "filler\n" * 10_000,
}


def get_next_response(request):
    """Return the response for the current step of `request`. No response repeats an issued call."""
    responses = SUBAGENT_RESPONSES if "You are a subagent" in request.system else MAIN_RESPONSES
    step_index = sum(
        any(prompt_block.block["type"] == "tool_use" for prompt_block in turn) for turn in request.turns
    )
    return responses[step_index] if step_index < len(responses) else emit_text("Done.")


class Trial:
    """An isolated workspace, home and temporary directory for one run."""

    def __init__(self, launcher, directory):
        self.launcher, self.directory = launcher, directory
        self.workspace, self.home, self.temp_directory = (
            directory / name for name in ("project", "home", "tmp")
        )
        create_files(self.workspace, INITIAL_FILES)
        self.temp_directory.mkdir()

    def run_cli(self, *arguments, **kill_options):
        environment = {
            "WORKBENCH_HOME": self.home,
            "TMPDIR": self.temp_directory,
            "STDERR_PATH": self.directory / "stderr",
        }
        request = {
            "arguments": arguments,
            "working_directory": self.workspace,
            "environment": environment,
        } | kill_options
        print(json.dumps(request, default=str), file=self.launcher.stdin, flush=True)
        result = json.loads(self.launcher.stdout.readline())
        stderr = (self.directory / "stderr").read_text()
        assert result["exit_code"] in (0, -signal.SIGKILL) and "Traceback" not in stderr, stderr
        return result

    def run_turn(self, *options, **kill_options):
        return self.run_cli("run", "Go on.", "--approve", "all", "--json", *options, **kill_options)

    def snapshot_files(self, directory=""):
        """Snapshot the files in `directory`. Directories are omitted, because a kill can leave empty ones."""
        entries = snapshot_tree(self.workspace).items()
        return {path: entry for path, entry in entries if path.startswith(directory) and entry[0][0] != "d"}

    def list_processes(self):
        ps_output = subprocess.run(
            [require_program("ps"), "-Aww", "-o", "args="], capture_output=True, check=True
        ).stdout
        return [
            line for line in ps_output.splitlines() if bytes(self.directory) in line or b"../counter" in line
        ]

    def list_temp_files(self):
        temp_paths = [
            *self.home.glob("staging/*"),
            *self.home.glob("sandbox/*/*"),
            *self.temp_directory.iterdir(),
        ]
        return [*temp_paths, *self.workspace.rglob(".workbench-*"), *self.home.rglob("*.tmp")]


@pytest.fixture
def create_trial(server, tmp_path):
    if sandbox_error := get_sandbox_error():
        skip_unless_ci(sandbox_error)
    server.set_default_response(get_next_response)
    trial_ids = itertools.count()
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("launcher.py")],
        env=os.environ
        | {
            "PYTHONPATH": str(REPOSITORY_ROOT),
            "MODULE_LIST_PATH": str(tmp_path / "imports"),
            "SHELL": require_program("true"),
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as launcher:
        yield lambda: Trial(launcher, tmp_path.resolve() / f"trial-{next(trial_ids)}-")


async def assert_recovery(trial, stdout, old_files, new_files, monkeypatch):
    """Assert that the killed run of `trial` can be resumed and undone. Return the phase of the kill."""
    await wait_until(lambda: not trial.list_processes())
    current_files = {
        path: entry for path, entry in trial.snapshot_files().items() if ".workbench-" not in path
    }
    assert all(
        current_files.get(path) in (old_files.get(path), new_files.get(path))
        for path in {*old_files, *new_files, *current_files}
    )
    assert {"edit/d.txt", "edit/moved.txt"} & current_files.keys(), (
        "Neither the source nor the destination of the move exists."
    )

    monkeypatch.setenv("WORKBENCH_HOME", str(trial.home))
    run = Run(next(trial.home.glob("runs/*")).stem)
    assert run.path.read_text().startswith(stdout), "stdout is not a prefix of the log."
    logged_paths = {
        change.path for event in run.events if isinstance(event, CallFinished) for change in event.changes
    }
    assert all(current_files.get(path) == new_files.get(path) for path in logged_paths)
    is_partially_applied = any(
        filter_files(current_files, directory)
        not in (filter_files(old_files, directory), filter_files(new_files, directory))
        for directory in BATCH_DIRECTORIES
    )
    running_tool_names = [call.name for call in run.state.get_open_calls() if call.has_started]

    trial.run_turn("--resume", run.id)
    run.load_new_events()
    result_counts = Counter(event.call for event in run.events if isinstance(event, CallFinished))
    assert result_counts == Counter(row.id for row in run.rows if isinstance(row, Call))
    assert all(
        trial.snapshot_files(directory)
        in (filter_files(old_files, directory), filter_files(new_files, directory))
        for directory in BATCH_DIRECTORIES
    )
    counter_path = trial.directory / "counter"
    assert not counter_path.exists() or counter_path.read_text().split() in ([], ["1"], ["2"], ["1", "2"])

    await apply_undo_plan(run, plan_run_undo(run))
    assert trial.snapshot_files() == old_files
    await wait_until(lambda: not trial.list_processes())
    assert not trial.list_temp_files()
    shutil.rmtree(trial.directory)
    if is_partially_applied:
        return "between renames"
    return f"in {running_tool_names[-1]}" if running_tool_names else "outside any call"


def filter_files(files, directory):
    return {path: entry for path, entry in files.items() if path.startswith(directory)}


def run_baseline(trial):
    old_files = trial.snapshot_files()
    trial.run_turn()
    assert all(
        trial.snapshot_files(directory) != filter_files(old_files, directory)
        for directory in BATCH_DIRECTORIES
    )
    assert (trial.directory / "counter").read_text() == "1\n2\n"
    return old_files, trial.snapshot_files()


@pytest.mark.timeout(120 + 20 * ROUND_COUNT)
async def test_random_sigkill_neither_loses_nor_repeats_effects(create_trial, monkeypatch):
    """Alternate between SIGKILL before a random file operation and SIGKILL after a random delay."""
    old_files, new_files = run_baseline(create_trial())
    baseline = create_trial().run_turn()
    rng, kill_phase_counts = random.Random(0), Counter()
    while kill_phase_counts.total() < ROUND_COUNT:
        timed_kill = {"kill_after_seconds": rng.uniform(0, baseline["duration_seconds"])}
        kill_options = (
            timed_kill
            if kill_phase_counts.total() % 2
            else {"kill_at_operation": rng.randint(1, baseline["operation_count"])}
        )
        trial = create_trial()
        result = trial.run_turn(**kill_options)
        if result["exit_code"] == 0:
            baseline = result
        elif "message_sent" in result["stdout"] and "turn_ended" not in result["stdout"]:
            kill_phase = await assert_recovery(trial, result["stdout"], old_files, new_files, monkeypatch)
            kill_phase_counts[kill_phase] += 1
    print(f"\n{ROUND_COUNT} kills: {dict(kill_phase_counts.most_common())}")


async def test_change_batch_killed_between_renames_is_consistent_after_resume(create_trial, monkeypatch):
    old_files, new_files = run_baseline(create_trial())
    for rename_index in (2, 5):
        trial = create_trial()
        result = trial.run_turn(kill_at_operation=rename_index, counted_events=["os.rename"])
        kill_phase = await assert_recovery(trial, result["stdout"], old_files, new_files, monkeypatch)
        assert kill_phase == "between renames"
