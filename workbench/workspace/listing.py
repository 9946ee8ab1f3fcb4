"""Listing the workspace files that git does not ignore, inside or outside a repository.

If ripgrep is installed, it lists files and selects search candidates several times faster than Python.
"""

import codecs
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from workbench.common.errors import WorkbenchError
from workbench.common.processes import CREATION_FLAGS
from workbench.runs.file_versions import read_regular_file
from workbench.workspace.paths import Workspace

_RUST_INCOMPATIBLE_SYNTAX_PATTERN = re.compile(r"\\[<>Az]|\[[^\]]*(?:\[|&&|--|~~)|\0")
# The variables that ripgrep needs to find git's global ignore file.
_RIPGREP_ENVIRONMENT_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "USERPROFILE", "SYSTEMROOT")
_RIPGREP_OPTIONS = (
    *("--null", "--hidden", "--glob=!.git", "--encoding=utf-8"),
    *("--no-config", "--no-ignore-dot", "--no-messages", "--no-ignore-messages"),
)


def list_paths(
    workspace: Workspace, start_directory: str = ".", *, max_depth: int | None = None
) -> Iterator[str]:
    """Yield the canonical paths under `start_directory` that are not ignored, in arbitrary order.

    Directory paths end with a slash. A `max_depth` of 1 yields only direct children; None is unlimited.
    """
    for path in iter_unignored_paths(workspace, start_directory, max_depth):
        # os.path is three times as fast as pathlib here.
        is_directory = os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114
        yield workspace.to_relative_path(path) + "/" * is_directory


def iter_unignored_paths(
    workspace: Workspace, start_directory: str, max_depth: int | None = None
) -> Iterator[str]:
    """Yield the absolute paths of the files and directories under `start_directory` that are not ignored.

    Symlinks are not followed. Ignore rules do not apply to `start_directory` itself. Raise OSError if it
    cannot be read.
    """
    import rignore

    directory = workspace.to_absolute_path(start_directory)
    os.scandir(directory).close()  # raises for an unreadable directory, which the walker would treat as empty
    walker = rignore.walk(
        directory,
        ignore_hidden=False,
        read_ignore_files=False,
        read_parents_ignores=should_use_parent_ignore_files(workspace, directory),
        require_git=is_in_repository(directory),
        overrides=["!.git"],
        max_depth=max_depth,
    )
    next(walker, None)
    while True:
        try:
            yield str(next(walker))
        except StopIteration:
            return
        except (OSError, ValueError):  # an unreadable directory, or a name that is not UTF-8
            continue


def is_in_repository(directory: Path) -> bool:
    """Return whether `directory` or one of its ancestors contains a `.git` entry."""
    return any(os.path.lexists(parent / ".git") for parent in (directory, *directory.parents))


def should_use_parent_ignore_files(workspace: Workspace, directory: Path) -> bool:
    """Return whether ignore files in the ancestors of `directory` apply.

    Outside a repository, a .gitignore above the workspace root is unrelated to the workspace.
    """
    return is_in_repository(directory) or not any(
        (parent / ".gitignore").exists() for parent in workspace.root.parents
    )


def find_files_with_ripgrep(
    workspace: Workspace,
    start_directory: str,
    pattern: str,
    *,
    ignore_case: bool,
    raise_if_cancelled: Callable[[], None],
) -> list[str] | None:
    """Return the absolute paths of the files under `start_directory` that may match `pattern`.

    Return None if ripgrep is unavailable or its result would be unreliable. Blocks, calling
    `raise_if_cancelled` periodically.
    """
    if _RUST_INCOMPATIBLE_SYNTAX_PATTERN.search(pattern):
        return None
    arguments = ["--files-with-matches", f"--regexp={pattern}"]
    arguments += ["--ignore-case"] * ignore_case
    # ripgrep does not treat a carriage return as a line ending, so if the pattern may have anchors, every
    # file that contains one is a candidate.
    arguments += [r"--regexp=\r"] * ("^" in pattern or "$" in pattern)
    return _query_ripgrep(workspace, start_directory, arguments, raise_if_cancelled)


def list_files_with_ripgrep(workspace: Workspace) -> list[str] | None:
    """Return the absolute paths of all files in `workspace` that are not ignored.

    Return None if ripgrep is unavailable or its result would be unreliable. Blocks.
    """
    return _query_ripgrep(workspace, ".", ["--files"], raise_if_cancelled=lambda: None)


def _query_ripgrep(
    workspace: Workspace, start_directory: str, arguments: list[str], raise_if_cancelled: Callable[[], None]
) -> list[str] | None:
    executable = shutil.which("rg")
    # An executable inside the workspace is untrusted.
    if not executable or Path(executable).resolve().is_relative_to(workspace.root):
        return None
    directory = workspace.to_absolute_path(start_directory)
    command = [executable, *_RIPGREP_OPTIONS, *arguments]
    command += ["--no-require-git"] * (not is_in_repository(directory))
    command += ["--no-ignore-parent"] * (not should_use_parent_ignore_files(workspace, directory))
    if (output := _run_ripgrep(command, directory, raise_if_cancelled)) is None:
        return None
    paths = os.fsdecode(output).split("\0")[:-1]
    directories = _collect_ancestor_directories(directory, paths)
    return None if any(map(_has_incompatible_ignore_file, directories)) else paths


def _collect_ancestor_directories(start_directory: Path, paths: list[str]) -> set[Path]:
    directories = {start_directory, *start_directory.parents}
    for directory in map(Path, {path.rpartition(os.sep)[0] for path in paths}):
        while directory not in directories:
            directories.add(directory)
            directory = directory.parent
    return directories


def _has_incompatible_ignore_file(directory: Path) -> bool:
    """Return whether `directory` has an ignore file that ripgrep may interpret differently from git.

    Older versions always apply .rgignore, and parse a byte order mark as part of the first rule.
    """
    with suppress(OSError, WorkbenchError):
        if read_regular_file(directory / ".gitignore").startswith(codecs.BOM_UTF8):
            return True
    return os.path.lexists(directory / ".rgignore")


def _run_ripgrep(command: list[str], directory: Path, raise_if_cancelled: Callable[[], None]) -> bytes | None:
    with subprocess.Popen(
        [*command, directory],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={name: os.environ[name] for name in _RIPGREP_ENVIRONMENT_VARIABLES if name in os.environ},
        creationflags=CREATION_FLAGS,
    ) as process:
        try:
            while True:
                raise_if_cancelled()
                with suppress(subprocess.TimeoutExpired):
                    output, stderr = process.communicate(timeout=0.05)
                    return None if stderr or process.returncode not in (0, 1, 2) else output
        finally:
            process.kill()
