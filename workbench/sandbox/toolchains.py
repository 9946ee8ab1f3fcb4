"""Finding the paths, beyond the system directories, that programs on PATH need inside the sandbox.

Toolchains store credentials next to their programs, so only subpaths with known names are mounted.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

SYSTEM_DIRECTORIES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"),
    *("/nix/store", "/gnu/store", "/snap", "/sys/devices/system/cpu"),
)

_EXECUTABLE_DIRECTORY_NAMES = ("bin", "sbin", "shims", "condabin")
_INSTALLATION_SUBPATHS = (
    # Any installation.
    *("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"),
    # Version managers.
    *("shims", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs", "tools"),
    # Packages downloaded by Cargo and Go.
    *("registry", "git/db", "git/checkouts", "pkg"),
    # Homebrew, conda and the JDK.
    *("Cellar", "opt", "conda-meta", "boot", "jmods", "release", "conf/security", "conf/logging"),
)
_RUSTUP_SUBPATHS = ("toolchains", "settings.toml")
_HOME_CONFIG_FILES = (".tool-versions", ".python-version", ".config/git/ignore")
_INTERPRETER_NAME_PATTERN = re.compile(r"(python|pypy)[\d.]*t?")
MAX_SYMLINK_DEPTH = 10


def find_toolchain_paths(
    environment: Mapping[str, str], root: Path, virtualenvs: Iterable[Path]
) -> list[Path]:
    """Return the paths to mount for the PATH in `environment` and for the interpreters of `virtualenvs`.

    No returned path is inside another one or inside the workspace `root`.
    """
    user_home = Path.home()
    path_entries = {Path(os.path.normpath(entry)) for entry in environment.get("PATH", "").split(os.pathsep)}
    path_entries = {
        entry for entry in path_entries if entry.is_absolute() and not _is_within_root(entry, root)
    }
    executables = {
        link_target
        for entry in path_entries
        for link in _list_symlinks(entry)
        for link_target in _iter_symlink_chain(link)
    }
    executables.update(
        link_target for directory in virtualenvs for link_target in _find_interpreter_paths(directory)
    )
    executables = {executable for executable in executables if not _is_within_root(executable.parent, root)}
    candidates = {*path_entries, *executables, *(user_home / name for name in _HOME_CONFIG_FILES)}
    for directory in path_entries | {executable.parent for executable in executables}:
        candidates.update(_list_installation_paths(directory, user_home))
    if any(entry.parent.name == ".cargo" for entry in path_entries) or "RUSTUP_HOME" in environment:
        rustup_home = Path(environment.get("RUSTUP_HOME", user_home / ".rustup"))
        candidates.update(rustup_home / subpath for subpath in _RUSTUP_SUBPATHS)
    mountable_paths = {path for path in candidates if _is_mountable_path(path, root, user_home)}
    return sorted(path for path in mountable_paths if mountable_paths.isdisjoint(path.parents))


def _list_installation_paths(directory: Path, user_home: Path) -> list[Path]:
    if directory.name not in _EXECUTABLE_DIRECTORY_NAMES or directory.parent in (user_home, Path("/")):
        return []
    if directory.parent == user_home / ".local":  # ~/.local/share contains private application data
        return [directory.parent / "lib"]
    if "node_modules" in directory.parts:
        return [Path(*directory.parts[: directory.parts.index("node_modules") + 1])]
    if (directory.parent / "go.env").exists():  # Go compiles its standard library from source
        return [directory.parent]
    return [directory.parent / subpath for subpath in _INSTALLATION_SUBPATHS]


def _list_symlinks(directory: Path) -> list[Path]:
    """Return the symlinks in `directory`.

    System directories other than /usr/local are skipped, because their symlinks point to system paths, which
    are already mounted.
    """
    if _is_system_path(directory) and not directory.is_relative_to("/usr/local"):
        return []
    with suppress(OSError), os.scandir(directory) as entries:
        return [Path(entry.path) for entry in entries if entry.is_symlink()]
    return []


def _iter_symlink_chain(executable: Path) -> Iterator[Path]:
    """Yield `executable` and each successive symlink target, as long as they are executable files."""
    for _ in range(MAX_SYMLINK_DEPTH):
        if not (os.access(executable, os.X_OK) and executable.is_file()):
            return
        yield executable
        if not executable.is_symlink():
            yield executable.resolve()
            return
        executable = Path(os.path.normpath(executable.parent / executable.readlink()))


def _find_interpreter_paths(virtualenv: Path) -> list[Path]:
    """Return the symlink chain of the Python interpreter of `virtualenv`.

    The workspace controls its symlinks and pyvenv.cfg, so only executables with a Python interpreter's name
    are accepted.
    """
    candidates = [virtualenv / "bin" / "python"]
    with suppress(OSError):
        if (config_path := virtualenv / "pyvenv.cfg").is_file():
            home_values = re.findall(rb"(?m)^home *= *(/[^\r\n\0]*)", config_path.read_bytes())
            candidates += [Path(os.path.normpath(os.fsdecode(value)), "python3") for value in home_values]
    return [
        link_target
        for candidate in candidates
        for link_target in _iter_symlink_chain(candidate)
        if _INTERPRETER_NAME_PATTERN.fullmatch(link_target.name)
    ]


def _is_mountable_path(path: Path, root: Path, user_home: Path) -> bool:
    if (_is_system_path(path) and not path.is_relative_to(user_home)) or not os.access(path, os.R_OK):
        return False
    resolved_path = path.resolve()
    exposes_private_path = any(
        private_path.is_relative_to(resolved_path)
        for private_path in (user_home.resolve(), root, Path("/tmp"))
    )
    return not exposes_private_path and not resolved_path.is_relative_to(root)


def _is_system_path(path: Path) -> bool:
    return f"{path}/".startswith(tuple(f"{directory}/" for directory in SYSTEM_DIRECTORIES))


def _is_within_root(directory: Path, root: Path) -> bool:
    return directory.is_relative_to(root) or Path(os.path.realpath(directory)).is_relative_to(root)
