"""Creation and cleanup of the overlayfs directories that capture a sandboxed command's writes."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from workbench.common.directories import ensure_data_directory, get_data_directory

_DIRECTORY_PREFIX = "workbench-layers-"

if sys.platform == "linux":
    import fcntl

    def is_opaque_directory(path: Path) -> bool:
        """Return whether the upper directory `path` was removed and recreated, hiding its lower entries."""
        with suppress(OSError):
            return os.getxattr(path, "user.overlay.opaque") == b"y"
        return False

    def _create_whiteout(path: Path) -> None:
        os.mknod(path, stat.S_IFCHR)

    def _lock_directory(path: Path) -> int:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

else:

    def _raise_unsupported_platform(path: Path) -> NoReturn:
        raise OSError("Overlays need Linux.")

    is_opaque_directory: Callable[[Path], bool] = _raise_unsupported_platform
    _create_whiteout: Callable[[Path], None] = _raise_unsupported_platform
    _lock_directory: Callable[[Path], int] = _raise_unsupported_platform


@contextmanager
def create_overlay_directory(root: Path | None = None) -> Iterator[Path]:
    """Yield a locked temporary directory with empty `upper` and `work` subdirectories.

    It is in the data directory unless that is inside `root`, the lower layer, because overlay layers must not
    be nested. It is removed in the background on exit.
    """
    parent_directory = ensure_data_directory("sandbox").resolve()
    if root and parent_directory.is_relative_to(root):
        parent_directory = Path(tempfile.gettempdir())
    overlay_directory = Path(tempfile.mkdtemp(prefix=_DIRECTORY_PREFIX, dir=parent_directory))
    lock_descriptor = _lock_directory(overlay_directory)
    try:
        (overlay_directory / "upper").mkdir()
        (overlay_directory / "work").mkdir()
        yield overlay_directory
    finally:
        os.close(lock_descriptor)
        start_overlay_cleanup(parent_directory)


def start_overlay_cleanup(parent_directory: Path | None = None) -> None:
    """Remove the unused overlay directories in a background thread, which delays interpreter exit.

    `parent_directory` defaults to the sandbox subdirectory of the data directory.
    """
    threading.Thread(
        target=_remove_unused_overlays, args=(parent_directory or get_data_directory() / "sandbox",)
    ).start()


def create_whiteouts(relative_paths: Collection[str], root: Path, upper_directory: Path) -> None:
    """Mark `relative_paths` as deleted in `upper_directory`, so that they do not exist for the command."""
    parents = {Path(), *(parent for path in relative_paths for parent in Path(path).parents)}
    for parent in sorted(parents):
        (upper_directory / parent).mkdir(exist_ok=True)
    for relative_path in relative_paths:
        _create_whiteout(upper_directory / relative_path)
    # The overlay presents a directory with the mode that it has in the upper layer.
    for parent in sorted(parents, reverse=True):
        shutil.copymode(root / parent, upper_directory / parent)


def is_whiteout(file_stat: os.stat_result) -> bool:
    """Return whether `file_stat`, of an entry in the upper directory, is an overlayfs deletion marker."""
    return stat.S_ISCHR(file_stat.st_mode)


def _remove_unused_overlays(parent_directory: Path) -> None:
    """Remove every unlocked overlay directory in `parent_directory`, including those left by a crash.

    `chmod` and `rm` are used because they handle any depth of nesting and do not hold the GIL.
    """
    # `upper` is created only after its parent is locked, so this cannot match an overlay before its lock.
    for upper_directory in parent_directory.glob(f"{_DIRECTORY_PREFIX}*/upper"):
        with suppress(OSError):
            lock_descriptor = _lock_directory(upper_directory.parent)
            try:
                for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
                    subprocess.run([*command, upper_directory.parent], stderr=subprocess.DEVNULL, check=False)
            finally:
                os.close(lock_descriptor)
