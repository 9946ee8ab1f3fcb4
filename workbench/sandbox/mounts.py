"""The mounts and environment variables of a sandboxed command.

Only the system directories, the toolchains, the workspace and its git directory are visible.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from workbench.common.directories import get_data_directory
from workbench.sandbox.toolchains import SYSTEM_DIRECTORIES, find_toolchain_paths
from workbench.sandbox.workspace_scan import WorkspaceScan
from workbench.security.secret_files import (
    NON_SECRET_SUFFIXES,
    SECRET_DIRECTORY_NAMES,
    SECRET_FILE_GLOBS,
    is_secret_path,
)

TMPFS_SIZE_BYTES = 2_000_000_000  # the size limit of each in-memory temporary directory

_SECRET_VARIABLE_PATTERN = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|COOKIE|(^|_)(API)?(KEY|PASS|PAT|AUTH)(_|$)", re.I
)
_URL_CREDENTIALS_PATTERN = re.compile(r"://[^/\s]*@")
_HOST_VARIABLE_PATTERN = re.compile(
    r"(WAYLAND_)?DISPLAY|DBUS_\w+|XDG_\w+_(DIR|HOME)|TMPDIR|TMP|TEMP|GIT_CONFIG_\w+"
)
_GLOB_SPECIAL_CHARACTER_PATTERN = re.compile(r"[\s*\[\\]", re.ASCII)  # special in a gitattributes pattern
_GIT_ATTRIBUTES_PATH = "/.gitattributes"
_GIT_CONFIG_VARIABLES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": _GIT_ATTRIBUTES_PATH,
}


def build_sandbox_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` without likely secrets and host-specific variables, plus git configuration.

    Secrets are removed because a sandboxed command runs without approval and the model reads its output.
    """
    return _GIT_CONFIG_VARIABLES | {
        name: value
        for name, value in environment.items()
        if not (
            _SECRET_VARIABLE_PATTERN.search(name)
            or _HOST_VARIABLE_PATTERN.fullmatch(name)
            or _URL_CREDENTIALS_PATTERN.search(value)
        )
    }


def build_mount_options(
    root: Path, overlay_directory: Path, scan: WorkspaceScan, environment: Mapping[str, str]
) -> list[str]:
    """Return bubblewrap's mount options, and write the gitattributes file to `overlay_directory`.

    The order matters: each mount can hide or expose part of the preceding ones.
    """
    virtualenvs = (root / prefix for prefix in scan.virtualenv_prefixes)
    toolchain_paths = find_toolchain_paths(environment, root, virtualenvs)
    user_home, data_directory = Path.home(), get_data_directory().resolve()
    options: list[str | Path] = [*_iter_system_mount_options(), "--proc", "/proc", "--dev", "/dev"]
    tmpfs_directories = [Path("/tmp"), Path("/var/tmp"), Path("/run"), user_home.resolve(), user_home]
    for directory in dict.fromkeys(tmpfs_directories):
        if directory != Path("/"):
            options += ["--size", str(TMPFS_SIZE_BYTES), "--tmpfs", directory]
    attributes_path = overlay_directory / "attributes"
    attributes_path.write_bytes(os.fsencode(build_no_diff_attributes(scan.hidden_paths)))
    options += ["--ro-bind", attributes_path, _GIT_ATTRIBUTES_PATH]
    for path in toolchain_paths:
        options += ["--ro-bind-try", path, path]
    mounted_paths = (*map(Path, SYSTEM_DIRECTORIES), *toolchain_paths)
    for path in [
        *_list_private_config_paths(),
        *_iter_toolchain_secret_paths(toolchain_paths),
        data_directory,
    ]:
        if any(path.is_relative_to(mounted_path) for mounted_path in mounted_paths):
            options += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", os.devnull, path]
    if git_directory := find_linked_git_directory(root):
        options += ["--ro-bind", git_directory, git_directory]
    options += ["--overlay-src", root]
    options += ["--overlay", overlay_directory / "upper", overlay_directory / "work", root]
    for path in (root / git_path for git_path in scan.git_paths):
        if not path.is_symlink():
            options += ["--ro-bind", path, path]
    return [str(option) for option in (*options, "--remount-ro", "/", "--chdir", root)]


def find_linked_git_directory(root: Path) -> Path | None:
    """Return the git directory of the worktree or submodule at `root`, or None if it is neither.

    The `.git` file is trusted only if the directory that it names refers back to `root` and does not contain
    it.
    """
    if not (git_directory := _read_path_field(root / ".git", rb"gitdir: ")):
        return None
    if (
        _read_path_field(git_directory / "gitdir", rb"") == root / ".git"
        and git_directory.parent.name == "worktrees"
    ):
        git_directory = git_directory.parent.parent
    elif _read_path_field(git_directory / "config", rb"\s*worktree = ") != root:
        return None
    return None if root.is_relative_to(git_directory) else git_directory


def has_external_repository(root: Path) -> bool:
    """Return whether `root` belongs to a repository that the sandbox does not mount.

    For example, if `root` is a subdirectory of a repository, mounting the git directory would expose every
    committed file outside the workspace.
    """
    if os.path.isfile(root / ".git"):  # noqa: PTH113 (never raises)
        return find_linked_git_directory(root) is None
    repository_roots = (path for path in (root, *root.parents) if os.access(path / ".git", os.F_OK))
    return next(repository_roots, root) != root


def build_no_diff_attributes(hidden_paths: Iterable[str]) -> str:
    """Return gitattributes text that marks secret files and `hidden_paths` as `-diff` (binary)."""
    directory_patterns = (f"**/{name}/**" for name in SECRET_DIRECTORY_NAMES)
    lines = [f"{pattern} -diff" for pattern in (*SECRET_FILE_GLOBS.split(), *directory_patterns)]
    lines += (f"*{suffix} !diff" for suffix in NON_SECRET_SUFFIXES)
    for path in hidden_paths:
        pattern = _GLOB_SPECIAL_CHARACTER_PATTERN.sub("?", path)
        lines += f"/{pattern} -diff", f"/{pattern}/** -diff"
    return "\n".join(lines)


def _read_path_field(path: Path, prefix_pattern: bytes) -> Path | None:
    """Return the resolved path that follows `prefix_pattern` on a line of the file `path`, or None."""
    line_pattern = rb"(?m)^%b([^\r\n\0]+)" % prefix_pattern
    with suppress(OSError):
        if path.is_file() and (match := re.search(line_pattern, path.read_bytes())):
            return Path(os.path.realpath(path.parent / os.fsdecode(match[1])))
    return None


def _iter_system_mount_options() -> Iterator[str | Path]:
    for directory in map(Path, SYSTEM_DIRECTORIES):
        if directory.is_symlink() and directory.resolve().is_relative_to("/usr"):
            yield from ("--symlink", directory.resolve(), directory)
        else:
            yield from ("--ro-bind-try", directory, directory)


def _list_private_config_paths() -> list[Path]:
    return [path for path in _find_privileged_paths("/etc") if path.exists()]


@cache
def _find_privileged_paths(directory: str) -> list[Path]:
    """Return the paths under `directory` that this user can read but that are not world-readable.

    For root, these include password hashes and host keys.
    """
    paths = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
                paths += [Path(entry.path)] if os.access(entry.path, os.R_OK) else []
            elif entry.is_dir(follow_symlinks=False):
                paths += _find_privileged_paths(entry.path)
    return paths


def _iter_toolchain_secret_paths(toolchain_paths: list[Path]) -> Iterator[Path]:
    """Yield the secret files directly inside `toolchain_paths`, where users store keys next to scripts."""
    for directory in toolchain_paths:
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if is_secret_path(entry.name) and not entry.is_symlink():
                    yield Path(entry.path)
