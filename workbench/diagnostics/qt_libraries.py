"""Check for the Linux libraries that Qt needs. Qt aborts if one is missing, so this does not import Qt."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

NO_DISPLAY_MESSAGE = "There is no display to open a window on. `workbench run` works in a terminal."

# Maps each library to its (Debian, Arch) package. Fedora and openSUSE install packages by library name.
_COMMON_LIBRARIES = {
    "libGL.so.1": ("libgl1", "libglvnd"),
    "libEGL.so.1": ("libegl1", "libglvnd"),
    "libX11.so.6": ("libx11-6", "libx11"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype2"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libzstd.so.1": ("libzstd1", "zstd"),
}
_LIBRARIES_BY_PLATFORM = {
    "xcb": {
        "libX11-xcb.so.1": ("libx11-xcb1", "libx11"),
        "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
        "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
        "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
        "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
        "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
        "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
        "libxcb-render.so.0": ("libxcb-render0", "libxcb"),
        "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
        "libxcb-shm.so.0": ("libxcb-shm0", "libxcb"),
        "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
        "libxcb-util.so.1": ("libxcb-util1", "xcb-util"),
        "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
        "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
        "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    },
    "wayland": {
        "libwayland-client.so.0": ("libwayland-client0", "wayland"),
        "libwayland-cursor.so.0": ("libwayland-cursor0", "wayland"),
    },
}


def get_qt_error() -> str | None:
    """Return why Qt cannot open a window and how to fix it, or None if it can. Checks only on Linux."""
    if not sys.platform.startswith("linux"):
        return None
    if (platform := _detect_qt_platform()) is None:
        return NO_DISPLAY_MESSAGE
    if not (spec := find_spec("PySide6")) or not spec.origin:
        return "PySide6 is not installed. Install Workbench again, with its dependencies."
    # The plugin is absent if the distribution packages Qt, in which case it also installs Qt's dependencies.
    plugin_path = Path(spec.origin).parent / "Qt" / "plugins" / "platforms" / f"libq{platform}.so"
    if not plugin_path.exists() or (error := _get_library_load_error(str(plugin_path))) is None:
        return None
    required_libraries = _COMMON_LIBRARIES | _LIBRARIES_BY_PLATFORM.get(platform, {})
    missing_libraries = {
        library_name: packages
        for library_name, packages in required_libraries.items()
        if _get_library_load_error(library_name)
    }
    if missing_libraries:
        command = _build_install_command(missing_libraries)
        return f"Qt needs {', '.join(missing_libraries)}, which this system lacks. Run:\n\n    {command}\n"
    return f"Qt cannot start: {error}"


def get_debian_packages() -> list[str]:
    """Return the sorted Debian packages that Qt needs on X11 and Wayland."""
    library_groups = (_COMMON_LIBRARIES, *_LIBRARIES_BY_PLATFORM.values())
    return sorted({debian_name for libraries in library_groups for debian_name, _ in libraries.values()})


def _detect_qt_platform() -> str | None:
    if configured_platform := os.environ.get("QT_QPA_PLATFORM"):
        return configured_platform.partition(";")[0].partition(":")[0]
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wayland"
    return "xcb" if os.environ.get("DISPLAY") else None


def _get_library_load_error(name_or_path: str) -> OSError | None:
    try:
        ctypes.CDLL(name_or_path)
    except OSError as error:
        return error
    return None


def _build_install_command(missing_libraries: dict[str, tuple[str, str]]) -> str:
    from shutil import which

    debian_packages, arch_packages = (
        " ".join(dict.fromkeys(names)) for names in zip(*missing_libraries.values(), strict=True)
    )
    rpm_capabilities = " ".join(f"'{library_name}()(64bit)'" for library_name in missing_libraries)
    commands_by_package_manager = {
        "apt-get": f"sudo apt-get install {debian_packages}",
        "dnf": f"sudo dnf install {rpm_capabilities}",
        "zypper": f"sudo zypper install {rpm_capabilities}",
        "pacman": f"sudo pacman -S {arch_packages}",
    }
    return commands_by_package_manager[next(filter(which, commands_by_package_manager), "apt-get")]
