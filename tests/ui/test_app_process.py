"""Tests the application as a separate process."""

import sys

import pytest

from tests.support.polling import wait_until
from workbench.history.search import list_runs
from workbench.runs.run import Run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires SIGTERM")

IMPORT_AUDIT_SCRIPT = """
import sys, threading

def print_off_thread_import(event, arguments):
    if event == "import" and arguments[0].startswith("workbench.ui."):
        if threading.current_thread() is not threading.main_thread():
            print(arguments[0], flush=True)

sys.addaudithook(print_off_thread_import)
"""


@pytest.fixture
def run_demo(workbench, home, tmp_path):
    """A function that runs the demo until its first proposal, then sends SIGTERM.

    Modules in `tmp_path` shadow installed modules.
    """

    def has_proposal():
        return any('"question"' in log_path.read_text() for log_path in home.glob("runs/*.jsonl"))

    async def run_until_proposal(**env):
        process = workbench.start_process(
            "--demo", env={"TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)} | env
        )
        await wait_until(lambda: has_proposal() or process.poll() is not None)
        process.terminate()
        result = workbench.wait_for_exit(process)
        assert result.returncode == 0, result.stderr
        return result

    return run_until_proposal


@pytest.mark.parametrize("env", [{}, {"QT_API": "pyqt5"}], ids=["default_env", "qt_api_set"])
async def test_demo_starts_and_exits_with_other_qt_binding_installed(run_demo, tmp_path, env):
    (tmp_path / "PyQt5.py").write_text("raise SystemExit('The other binding was loaded.')")
    await run_demo(**env)
    (demo_run,) = list_runs()
    assert Run(demo_run.id).metrics.status == "waiting"


async def test_ui_modules_are_imported_only_on_main_thread(run_demo, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(IMPORT_AUDIT_SCRIPT)
    assert (await run_demo()).stdout == ""
