"""Fixtures that install Workbench by each supported method. They need a package index and take minutes."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.cli_runner import REPOSITORY_ROOT, CliRunner
from tests.support.system_requirements import require_program, skip_unless_ci


def run_command(*command, **environment):
    """Run `command` with the additional `environment` variables, raising CalledProcessError on failure."""
    subprocess.run([str(argument) for argument in command], env=os.environ | environment, check=True)


@pytest.fixture(scope="session")
def artifact_finder():
    """A function that returns the file in dist/ that matches a glob pattern. Builds once per session."""
    run_command(sys.executable, REPOSITORY_ROOT / "packaging" / "build.py")
    return lambda pattern: next((REPOSITORY_ROOT / "dist").glob(pattern))


@pytest.fixture(scope="session")
def pipx_wheel_executable(artifact_finder, tmp_path_factory):
    """The executable from installing the wheel with pipx."""
    directory = tmp_path_factory.mktemp("pipx")
    environment = {
        "PIPX_HOME": str(directory),
        "PIPX_BIN_DIR": str(directory / "bin"),
        "PIPX_MAN_DIR": str(directory / "man"),
    }
    pipx_command = [require_program("uv"), "tool", "run", "--python", sys.executable, "pipx"]
    run_command(*pipx_command, "install", artifact_finder("*.whl"), **environment)
    yield directory / "bin" / "workbench"
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def uv_git_executable(tmp_path_factory):
    """The executable from installing the last commit with `uv tool`. Uncommitted changes are excluded."""
    directory = tmp_path_factory.mktemp("uv")
    environment = {"UV_TOOL_DIR": str(directory / "tools"), "UV_TOOL_BIN_DIR": str(directory / "bin")}
    git_url = f"git+{REPOSITORY_ROOT.as_uri()}"
    run_command(require_program("uv"), "tool", "install", "--python", sys.executable, git_url, **environment)
    yield directory / "bin" / "workbench"
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def pip_sdist_executable(artifact_finder, tmp_path_factory):
    """The executable from installing the sdist with pip in a new virtual environment."""
    directory = tmp_path_factory.mktemp("pip")
    run_command(sys.executable, "-m", "venv", directory)
    sdist = artifact_finder("workbench-*[0-9].[0-9].tar.gz")
    run_command(directory / "bin" / "pip", "install", "--quiet", "--no-compile", sdist)
    yield directory / "bin" / "workbench"
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def archive_executable(artifact_finder, tmp_path_factory):
    """The executable from extracting the standalone archive to a path that contains spaces."""
    directory = tmp_path_factory.mktemp("archive") / "with a space"
    directory.mkdir()
    archive = artifact_finder("workbench-*-linux-*.tar.gz")
    run_command("tar", "--extract", "--file", archive, "--directory", directory)
    yield directory / "workbench" / "workbench"
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def deb_executable(artifact_finder):
    """The executable from installing the .deb system-wide. The package is purged when the session ends."""
    if os.geteuid() != 0:
        skip_unless_ci("installing the .deb requires root")
    dpkg_status = subprocess.run([require_program("dpkg"), "--status", "workbench"], capture_output=True)
    if dpkg_status.returncode == 0:
        skip_unless_ci("a package named workbench is already installed")
    run_command("apt-get", "install", "-qq", "--yes", "--no-install-recommends", artifact_finder("*.deb"))
    yield "/usr/bin/workbench"
    run_command("dpkg", "--purge", "workbench")


@pytest.fixture(
    scope="session",
    params=[
        "archive_executable",
        "deb_executable",
        "pipx_wheel_executable",
        "pip_sdist_executable",
        "uv_git_executable",
    ],
)
def installed_executable(request):
    """The executable from each installation method in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def workbench(installed_executable, workspace, server):
    """A `CliRunner` for `installed_executable`. This overrides the fixture that runs the checkout."""
    with closing(CliRunner(workspace, executable=installed_executable)) as runner:
        yield runner


@pytest.fixture
def display(monkeypatch):
    """An Xvfb display for child processes."""
    command = [require_program("Xvfb"), "-displayfd", "1", "-screen", "0", "1500x940x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb:
        monkeypatch.setenv("DISPLAY", f":{xvfb.stdout.readline().strip()}")
        monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
        yield
        xvfb.terminate()
