"""The PyInstaller specification that build.py runs. The macOS and Windows branches are untested."""

import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from workbench import __version__
from workbench.common.directories import get_resource_path

# These packages import modules dynamically or ship data files. PyInstaller has hooks for the other libraries.
COLLECTED_PACKAGES = [
    "anthropic",
    "currency_converter",
    "genai_prices",
    "icalendar",
    "mammoth",
    "mcp",
    "mcp_types",
    "tree_sitter_bash",
    "workbench",
]
EXCLUDED_MODULES = [
    *("antigravity", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "test", "this", "venv"),
    *("_tkinter", "tkinter", "turtle", "turtledemo", "distutils", "pkg_resources", "setuptools"),
    *("PySide6.QtNetwork", "PySide6.QtOpenGL", "PySide6.QtTest"),
]
# The libraries that the standard library links to. Graphics and font libraries must come from the host.
BUNDLED_SYSTEM_LIBRARIES = [
    f"lib{name}.so*"
    for name in ("bz2", "crypto", "expat", "ffi", "lzma", "readline", "sqlite3", "ssl", "tinfo", "uuid", "z")
]
EXCLUDED_QT_PATHS = (
    "egl",
    "libqgtk3",
    "libqlinuxfb",
    "libqvnc",
    "libqvkkhr",
    "plugins/generic",
    "translations",
)


def should_collect_module(module):
    """Return whether to bundle the module named `module`. Libraries' tests and CLIs are excluded."""
    excluded_names = {"test", "tests", "cli", "httpx_aiohttp", "__main__"}
    return module.startswith("workbench") or excluded_names.isdisjoint(module.split("."))


def exclude_unused_qt_files(files):
    """Return the PyInstaller entries in `files`, without PySide6 files that match EXCLUDED_QT_PATHS."""
    return [
        file
        for file in files
        if not ("PySide6" in file[1] and any(part in file[0].lower() for part in EXCLUDED_QT_PATHS))
    ]


def render_icon():
    """Render the app icon as a PNG and return its path. PyInstaller converts it to the native format."""
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(get_resource_path("icons/app.svg")))
    reader.setScaledSize(reader.size() * 16)
    path = Path(workpath) / "icon.png"
    reader.read().save(str(path))
    return str(path)


def create_executable(name, *, console):
    """Return the `EXE` target called `name`. `console` selects a console or a windowed executable."""
    icon = None if sys.platform == "linux" else render_icon()
    options = {"name": name, "console": console, "icon": icon}
    return EXE(archive, analysis.scripts, exclude_binaries=True, upx=False, **options)


# Bundle the entire standard library, because the user's tool files may import any module.
hidden_imports = []
for spec in filter(None, map(find_spec, sorted(sys.stdlib_module_names - set(EXCLUDED_MODULES)))):
    is_package = bool(spec.submodule_search_locations)
    hidden_imports += collect_submodules(spec.name, should_collect_module) if is_package else [spec.name]
data_files = copy_metadata("workbench", recursive=True)  # includes each library's licence
for package in COLLECTED_PACKAGES:
    hidden_imports += collect_submodules(package, should_collect_module)
    data_files += collect_data_files(package, excludes=["tests"])
# The demo's .py file is data, which collect_data_files omits.
data_files.append((str(get_resource_path("demo")), "workbench/resources/demo"))

analysis = Analysis(
    [Path(SPECPATH) / "entry.py"], hiddenimports=hidden_imports, datas=data_files, excludes=EXCLUDED_MODULES
)
if sys.platform == "linux":
    analysis.exclude_system_libraries(BUNDLED_SYSTEM_LIBRARIES)
    analysis.binaries = exclude_unused_qt_files(analysis.binaries)
    analysis.datas = exclude_unused_qt_files(analysis.datas)
    # This hook would load Qt in every subcommand and child process. On Linux, PySide6 finds its plugins
    # without it.
    analysis.scripts = [script for script in analysis.scripts if script[0] != "pyi_rth_pyside6"]

archive = PYZ(analysis.pure)
executables = [create_executable("workbench", console=sys.platform != "darwin")]
if sys.platform == "win32":  # A Windows executable either opens a console or cannot print to one.
    executables.append(create_executable("workbench-window", console=False))
collection = COLLECT(*executables, analysis.binaries, analysis.datas, name="workbench", upx=False)

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="Workbench.app",
        icon=render_icon(),
        bundle_identifier="localhost.workbench.Workbench",
        version=__version__,
        info_plist={"NSHighResolutionCapable": True, "NSRequiresAquaSystemAppearance": False},
    )
