"""Resolution, validation and security classification of paths in and around a workspace."""

import os
import re
import stat
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath

from workbench.common.directories import get_data_directory
from workbench.common.errors import WorkbenchError, WorkspaceNotFoundError
from workbench.runs.types import Caution
from workbench.security.protected_paths import is_protected_path, is_registered_protected_path
from workbench.security.secret_files import SECRET_DIRECTORY_NAMES, is_secret_path

MAX_PATH_CHARS = 4096
_TIMESTAMP_TOLERANCE_SECONDS = 0.05  # how far file timestamps may lag behind the system clock

_WINDOWS_DEVICE_PATTERN = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE
)
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def is_utf8_encodable(path: str) -> bool:
    """Return whether `path` can be encoded as UTF-8, which logging and undoing a change to it require."""
    return _SURROGATE_PATTERN.search(path) is None


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode normalisation form C."""
    return unicodedata.normalize("NFC", text)


def casefold_name(name: str) -> str:
    """Return the key by which a case-insensitive file system compares `name`."""
    return normalize_nfc(name).casefold()


def get_windows_path_error(path: str, root: str) -> str:
    """Return why `path`, relative to `root`, is unsafe to access on Windows, or "" if it is safe.

    The check is lexical and must precede any file system call on `path`.
    """
    full_path = PureWindowsPath(root, path)
    drive, root_drive = full_path.drive.casefold(), PureWindowsPath(root).drive.casefold()
    if drive.startswith("\\\\") and drive != root_drive:
        # Even resolving a UNC path would authenticate to the remote host.
        return "it refers to another computer or a device"
    parts = full_path.parts[1:]
    if any(_WINDOWS_DEVICE_PATTERN.fullmatch(part) or ":" in part or part == "??" for part in parts):
        return "it refers to a device or an alternate data stream"
    return ""


def should_confirm_workspace(directory: Path) -> bool:
    """Return whether `directory` is a file system root, the home directory or one of its ancestors."""
    directory = directory.resolve()
    user_home = Path.home().resolve()
    return directory == directory.parent or any(
        _is_same_file(directory, ancestor) for ancestor in (user_home, *user_home.parents)
    )


def is_outside_workspace(relative_path: str) -> bool:
    """Return whether the canonical `relative_path` (see `Workspace`) is absolute, so outside the root."""
    return relative_path.startswith("/") or relative_path[1:3] == ":/"


def walk_files(directory: Path) -> Iterator[os.DirEntry[str]]:
    """Yield every non-directory entry under `directory`, including git-ignored ones.

    Symlinks are not followed, and unreadable directories are skipped.
    """
    directories = [str(directory)]
    while directories:
        with suppress(OSError), os.scandir(directories.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    directories.append(entry.path)
                else:
                    yield entry


class Workspace:
    """The root directory of a run, with conversion and classification of paths.

    A *canonical path* has its symlinks resolved and uses forward slashes. It is relative to `root` inside the
    workspace and absolute outside it. Every `relative_path` parameter is a canonical path.
    """

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self._root_prefix = self.root.as_posix().rstrip("/") + "/"
        self._secret_inodes: set[int] = set()
        self._secret_scan_time = 0.0

    def resolve_path(self, path: str, *, follow_symlinks: bool = True) -> str:
        """Return the canonical form of `path`, which need not exist. A leading `~` is the home directory.

        If `follow_symlinks` is false, a symlink in the last component is not resolved. Raise WorkbenchError
        if `path` is invalid, or unsafe on Windows.
        """
        if "\0" in path or len(path) > MAX_PATH_CHARS:
            raise WorkbenchError(f"{path[:200]!r} is not a valid path.")
        if sys.platform == "win32" and (error_message := get_windows_path_error(path, str(self.root))):
            raise WorkbenchError(f"{path} cannot be used because {error_message}.")
        full_path = self.root / (Path.home() / path[2:] if path == "~" or path.startswith("~/") else path)
        if not path.isascii():
            full_path = _resolve_on_disk_normalization(full_path)
        if follow_symlinks or full_path.name in ("", ".."):
            resolved_path = os.path.realpath(full_path)
        else:
            resolved_path = f"{os.path.realpath(full_path.parent).rstrip(os.sep)}/{full_path.name}"
        return self.to_relative_path(self._resolve_on_disk_case(resolved_path))

    def to_relative_path(self, resolved_path: str) -> str:
        """Return the canonical form of `resolved_path`, an absolute path without symlinks."""
        posix_path = resolved_path.replace(os.sep, "/")
        if not (posix_path + "/").startswith(self._root_prefix):
            return posix_path
        relative_path = posix_path[len(self._root_prefix) :] or "."
        is_ambiguous = is_outside_workspace(relative_path) or relative_path.partition("/")[0] == "~"
        return f"./{relative_path}" if is_ambiguous else relative_path

    def to_absolute_path(self, relative_path: str) -> Path:
        """Return the absolute form of `relative_path`."""
        return self.root / relative_path

    def require_root(self) -> None:
        """Raise WorkspaceNotFoundError if `root` is not a directory, or WorkbenchError if it is not UTF-8."""
        if not self.root.is_dir():
            raise WorkspaceNotFoundError(self.root)
        if not is_utf8_encodable(str(self.root)):
            raise WorkbenchError(f"The workspace path {str(self.root)!a} is not UTF-8. Rename the folder.")

    def get_cautions(self, relative_path: str, *, is_write: bool, requested_path: str = "") -> list[Caution]:
        """Return the cautions for reading `relative_path` or, if `is_write`, for writing it.

        `requested_path` is the path before resolution. It is checked too, so that a symlink named `.env` is
        treated like a file with that name.
        """
        requested_path = requested_path.replace(os.sep, "/").removeprefix(self._root_prefix)
        cautions: list[Caution] = ["outside"] if is_outside_workspace(relative_path) else []
        if self.is_secret_file(relative_path) or (
            requested_path != relative_path and is_secret_path(requested_path)
        ):
            cautions.append("secret")
        if is_write and (self.is_protected_file(relative_path) or is_protected_path(requested_path)):
            cautions.append("protected")
        return cautions

    def is_secret_file(self, relative_path: str) -> bool:
        """Return whether `relative_path` is a secret file, a hard link to one, or in the data directory.

        For a file with hard links, this may scan the entire workspace.
        """
        if is_secret_path(relative_path) or self._is_application_data(relative_path):
            return True
        if not self.has_hard_links(relative_path):
            return False
        file_stat = self.to_absolute_path(relative_path).lstat()
        # Linking or renaming a file updates its ctime, so a scan made after that ctime is still valid for it.
        if file_stat.st_ctime >= self._secret_scan_time:
            scan_time = time.time() - _TIMESTAMP_TOLERANCE_SECONDS
            self._secret_inodes, self._secret_scan_time = self._find_secret_inodes(), scan_time
        return file_stat.st_ino in self._secret_inodes

    def has_hard_links(self, relative_path: str) -> bool:
        """Return whether `relative_path` is a regular file with more than one hard link."""
        try:
            file_stat = self.to_absolute_path(relative_path).lstat()
        except OSError:
            return False
        return file_stat.st_nlink > 1 and stat.S_ISREG(file_stat.st_mode)

    def is_protected_file(self, relative_path: str) -> bool:
        """Return whether writing to `relative_path` could make a program run code or grant permissions."""
        is_outside = is_outside_workspace(relative_path)
        if is_registered_protected_path(relative_path if is_outside else self._root_prefix + relative_path):
            return True
        return (
            is_protected_path(relative_path)
            or self._is_application_data(relative_path)
            or ".git" in self._root_prefix.casefold().split("/")
        )

    def _is_application_data(self, relative_path: str) -> bool:
        """Return whether `relative_path` is in the data directory, excluding a workspace nested in it."""
        data_prefix = self._data_directory_prefix
        if not is_outside_workspace(relative_path):
            root_prefix = self._root_prefix
            if root_prefix.casefold().startswith(data_prefix) and len(root_prefix) > len(data_prefix):
                return False
            relative_path = root_prefix + relative_path
        return f"{relative_path}/".casefold().startswith(data_prefix)

    @cached_property
    def _data_directory_prefix(self) -> str:
        return get_data_directory().resolve().as_posix().casefold() + "/"

    def _find_secret_inodes(self) -> set[int]:
        directories = [self.root, *(Path.home() / name for name in SECRET_DIRECTORY_NAMES)]
        entries = (entry for directory in directories for entry in walk_files(directory))
        return {entry.inode() for entry in entries if is_secret_path(self.to_relative_path(entry.path))}

    @cached_property
    def _is_case_insensitive(self) -> bool:
        return _is_same_file(self.root, Path(str(self.root).swapcase()))

    def _resolve_on_disk_case(self, resolved_path: str) -> str:
        """Return `resolved_path` in its on-disk letter case, so that a file has one canonical path."""
        if not self._is_case_insensitive:
            return resolved_path
        path = Path(resolved_path)
        on_disk_path = self.root if path.is_relative_to(self.root) else Path(path.anchor)
        for part in path.relative_to(on_disk_path).parts:
            on_disk_path /= _find_on_disk_name(on_disk_path, part, casefold_name)
            if _is_same_file(on_disk_path, self.root):
                on_disk_path = self.root
        return str(on_disk_path)


def _resolve_on_disk_normalization(path: Path) -> Path:
    """Return `path` with each component in the Unicode normalisation form that it has on disk.

    Names from macOS are often decomposed (NFD). They look the same as the composed form that a model
    produces, but compare unequal.
    """
    on_disk_path = Path()
    for part in path.parts:
        on_disk_path /= part if part.isascii() else _find_on_disk_name(on_disk_path, part, normalize_nfc)
    return on_disk_path


def _find_on_disk_name(directory: Path, part: str, normalize: Callable[[str], str]) -> str:
    try:
        names = [path.name for path in directory.iterdir()]
    except OSError:
        return part
    if part in names:
        return part
    return next((name for name in names if normalize(name) == normalize(part)), part)


def _is_same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:
        return False
