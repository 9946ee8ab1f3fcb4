"""Tests for detecting missing Qt system libraries and a missing display."""

import ctypes
import shutil
import sys

import pytest

from workbench.diagnostics.qt_libraries import get_qt_error

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Qt bundles its libraries on other platforms")


def simulate_missing_libraries(monkeypatch, *missing_libraries):
    original_cdll = ctypes.CDLL

    def load_library(name):
        if name in missing_libraries or "/platforms/" in name:
            raise OSError(f"{missing_libraries[0]}: cannot open shared object file")
        return original_cdll("libc.so.6")

    monkeypatch.setattr(ctypes, "CDLL", load_library)
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")


def test_get_qt_error_returns_none_when_libraries_are_installed():
    assert get_qt_error() is None


@pytest.mark.parametrize(
    ("package_manager", "install_command"),
    [
        ("apt-get", "sudo apt-get install libegl1 libxcb-cursor0"),
        ("dnf", "sudo dnf install 'libEGL.so.1()(64bit)' 'libxcb-cursor.so.0()(64bit)'"),
        ("pacman", "sudo pacman -S libglvnd xcb-util-cursor"),
    ],
)
def test_error_lists_all_missing_libraries_and_install_command(monkeypatch, package_manager, install_command):
    simulate_missing_libraries(monkeypatch, "libEGL.so.1", "libxcb-cursor.so.0")
    monkeypatch.setattr(shutil, "which", lambda name: name == package_manager)
    assert "libEGL.so.1, libxcb-cursor.so.0" in get_qt_error() and install_command in get_qt_error()


def test_unknown_missing_library_is_named_from_loader_error(monkeypatch):
    simulate_missing_libraries(monkeypatch, "libnew.so.1")
    assert "libnew.so.1" in get_qt_error()


def test_unloadable_library_exits_1_before_qt_aborts(workbench, tmp_path):
    (tmp_path / "libxcb-cursor.so.0").touch()
    result = workbench(env={"LD_LIBRARY_PATH": str(tmp_path), "QT_QPA_PLATFORM": "xcb"})
    assert result.returncode == 1 and "libxcb-cursor.so.0" in result.stderr and "sudo" in result.stderr


def test_missing_display_exits_1_with_error_message(workbench):
    result = workbench("--demo", env=dict.fromkeys(("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"), ""))
    assert result.returncode == 1 and "no display" in result.stderr
