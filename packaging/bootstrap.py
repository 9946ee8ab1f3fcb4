"""Create a virtual environment in this checkout, and run Workbench or its tests in it. Needs only Python.

usage: python3 packaging/bootstrap.py run [ARGUMENTS]    start Workbench
       python3 packaging/bootstrap.py test [ARGUMENTS]   run the tests, passing ARGUMENTS to pytest
       python3 packaging/bootstrap.py develop            install with the test and lint extras, and exit
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON_VERSION = (3, 11)
REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = REPOSITORY_ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
PYTHON_EXECUTABLE = SCRIPTS_DIRECTORY / ("python.exe" if os.name == "nt" else "python")
EXTRAS = {"run": [], "test": ["test"], "develop": ["test", "lint"]}
CHECK_QT_SCRIPT = (
    "import sys; from workbench.diagnostics.qt_libraries import get_qt_error; sys.exit(get_qt_error())"
)


def main():
    """Install Workbench if necessary, run the command in `sys.argv`, and return the exit code."""
    command, *arguments = sys.argv[1:] or [""]
    if command not in EXTRAS:
        print(__doc__, file=sys.stderr)
        return 0 if command in ("-h", "--help") else 2
    if sys.version_info < MIN_PYTHON_VERSION:
        versions = (*MIN_PYTHON_VERSION, *sys.version_info[:2])
        sys.exit("Workbench requires Python {}.{} or newer, but this is Python {}.{}.".format(*versions))
    install_project(EXTRAS[command])
    if command == "run":
        return exec_command(SCRIPTS_DIRECTORY / "workbench", *arguments)
    if command == "test":
        return run_tests(arguments)
    return 0


def install_project(extras):
    """Install the checkout in editable mode with `extras`.

    Does nothing unless pyproject.toml has changed, the checkout has moved or an extra is not installed yet.
    """
    stamp_path = VENV_DIRECTORY / "bootstrap.txt"
    pyproject_bytes = (REPOSITORY_ROOT / "pyproject.toml").read_bytes()
    expected_hash = hashlib.sha256(os.fsencode(REPOSITORY_ROOT) + pyproject_bytes).hexdigest()
    if not PYTHON_EXECUTABLE.exists():
        venv.create(VENV_DIRECTORY, clear=True, symlinks=os.name != "nt")
    if stamp_path.exists() and {expected_hash, *extras} <= set(stamp_path.read_text().split()):
        return
    print(f"Installing Workbench into {VENV_DIRECTORY}. The first time takes a few minutes.", file=sys.stderr)
    if subprocess.run([PYTHON_EXECUTABLE, "-m", "ensurepip"], capture_output=True).returncode:
        sys.exit(
            f"`{PYTHON_EXECUTABLE} -m ensurepip` failed. "
            "On Debian and Ubuntu, run: sudo apt-get install python3-venv"
        )
    pip_options = ["--quiet", "--disable-pip-version-check", "--editable"]
    requirement = f".[{','.join(extras)}]" if extras else "."
    command = [PYTHON_EXECUTABLE, "-m", "pip", "install", *pip_options, requirement]
    if exit_code := subprocess.call(command, cwd=REPOSITORY_ROOT, stdout=sys.stderr):
        sys.exit(f"The installation failed: pip exited with code {exit_code}. Repeat the command to retry.")
    stamp_path.write_text(" ".join([expected_hash, *extras]))


def run_tests(arguments):
    """Check Qt's system libraries, then run pytest in parallel with `arguments`."""
    os.chdir(REPOSITORY_ROOT)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    parallel_options = ["--numprocesses=auto", "--maxprocesses=4"]
    if exit_code := subprocess.call([PYTHON_EXECUTABLE, "-c", CHECK_QT_SCRIPT]):
        return exit_code
    return exec_command(PYTHON_EXECUTABLE, "-m", "pytest", *parallel_options, *arguments)


def exec_command(*command):
    """Replace this process with `command`, so that it receives signals and sets the exit code directly.

    Windows cannot replace a process, so there this waits for `command` and returns its exit code.
    """
    if os.name != "nt":
        os.execv(command[0], command)
    return subprocess.call(command)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
