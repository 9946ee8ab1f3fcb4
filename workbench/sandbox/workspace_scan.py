"""Scanning a workspace before a sandboxed command, to record its files and select the paths to hide."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from workbench.common.directories import get_data_directory
from workbench.security.secret_files import SECRET_DIRECTORY_NAMES, is_secret_path
from workbench.workspace.paths import Workspace

# Some file systems have a timestamp resolution of 2 s, so a more recently changed directory could change
# again without a new ctime.
MIN_CACHEABLE_AGE_NS = 2_000_000_000


@dataclass(frozen=True)
class DirectoryListing:
    """The entries of one directory."""

    signature: tuple[int, int] | None  # the directory's inode and ctime; None if it is too recent to cache
    directory_names: list[str]
    file_inodes: dict[str, int]  # the inode of each non-directory entry, by name
    secret_file_names: list[str]


@dataclass
class WorkspaceScan:
    """The contents of a workspace before a command, and the paths hidden from that command.

    Paths are relative to the workspace root. A prefix is a directory's path with a trailing slash, or "" for
    the root.
    """

    listings: dict[str, DirectoryListing] = field(default_factory=dict)  # by prefix
    hidden_paths: set[str] = field(default_factory=set)
    git_paths: list[str] = field(default_factory=list)  # the visible .git files and directories
    virtualenv_prefixes: list[str] = field(default_factory=list)

    def contains_file(self, relative_path: str) -> bool:
        """Return whether the scan found a non-directory entry at `relative_path`."""
        directory, slash, basename = relative_path.rpartition("/")
        listing = self.listings.get(directory + slash)
        return listing is not None and basename in listing.file_inodes


def scan_workspace(workspace: Workspace, can_read: Callable[[str], bool]) -> WorkspaceScan:
    """Scan `workspace`, listing only the directories that changed since the previous scan. Blocks.

    The hidden paths are secret files and directories, Workbench's data directory, paths for which `can_read`
    is false, and hard links to hidden files.
    """
    scan, listing_cache = WorkspaceScan(), _get_listing_cache(workspace.root)
    data_directory = workspace.to_relative_path(os.path.realpath(get_data_directory()))
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with suppress(OSError):
            listing = _list_directory(workspace.root, prefix, listing_cache.get(prefix))
            scan.listings[prefix] = listing
            _classify_files(scan, prefix, listing, can_read)
            for basename in listing.directory_names:
                relative_path = prefix + basename
                if (
                    relative_path == data_directory
                    or basename.casefold() in SECRET_DIRECTORY_NAMES
                    or not can_read(relative_path)
                ):
                    scan.hidden_paths.add(relative_path)
                elif basename != ".git":
                    prefixes.append(relative_path + "/")
                elif can_read(f"{relative_path}/config"):  # .git is either fully visible or hidden
                    scan.git_paths.append(relative_path)
                else:
                    scan.hidden_paths.add(relative_path)
    _hide_hard_links(scan, workspace.root)
    listing_cache.clear()
    listing_cache.update(scan.listings)
    return scan


@lru_cache(maxsize=2)
def _get_listing_cache(root: Path) -> dict[str, DirectoryListing]:
    return {}


def _list_directory(root: Path, prefix: str, cached_listing: DirectoryListing | None) -> DirectoryListing:
    path = f"{root}/{prefix}"
    file_stat = os.lstat(path)
    signature = (file_stat.st_ino, file_stat.st_ctime_ns)
    if cached_listing and cached_listing.signature == signature:
        return cached_listing
    is_cacheable = time.time_ns() - file_stat.st_ctime_ns > MIN_CACHEABLE_AGE_NS
    directory_names, file_inodes = [], {}
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                directory_names.append(entry.name)
            else:
                file_inodes[entry.name] = entry.inode()
    secret_file_names = [basename for basename in file_inodes if is_secret_path(prefix + basename)]
    if "/site-packages/" in prefix:  # .pem files here are public certificates that HTTP libraries need
        secret_file_names = [basename for basename in secret_file_names if not basename.endswith(".pem")]
    return DirectoryListing(
        signature if is_cacheable else None, directory_names, file_inodes, secret_file_names
    )


def _classify_files(
    scan: WorkspaceScan, prefix: str, listing: DirectoryListing, can_read: Callable[[str], bool]
) -> None:
    scan.hidden_paths.update(prefix + basename for basename in listing.secret_file_names)
    scan.hidden_paths.update(
        prefix + basename for basename in listing.file_inodes if not can_read(prefix + basename)
    )
    if ".git" in listing.file_inodes and prefix + ".git" not in scan.hidden_paths:
        scan.git_paths.append(prefix + ".git")
    if "pyvenv.cfg" in listing.file_inodes:
        scan.virtualenv_prefixes.append(prefix)


def _hide_hard_links(scan: WorkspaceScan, root: Path) -> None:
    inodes = set()
    for relative_path in scan.hidden_paths:
        with suppress(OSError):
            if (
                scan.contains_file(relative_path)
                and (file_stat := (root / relative_path).lstat()).st_nlink > 1
            ):
                inodes.add(file_stat.st_ino)
    for prefix, listing in scan.listings.items() if inodes else ():
        scan.hidden_paths.update(
            prefix + basename for basename, inode in listing.file_inodes.items() if inode in inodes
        )
