"""Matching gitignore rules against paths that need not exist.

Git itself is not used, because it would run the workspace's hooks.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from workbench.common.errors import WorkbenchError
from workbench.runs.file_versions import read_regular_file


class GitignoreMatcher:
    """Evaluates the ignore files under `root`, reading each at most once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._get_cached_rules = cache(self._read_rules)
        self._is_directory_ignored = cache(self.is_path_ignored)

    def is_path_ignored(self, relative_path: str) -> bool:
        """Return whether git would ignore `relative_path`. A directory's path must end with a slash."""
        slash_indexes = (index for index, character in enumerate(relative_path[:-1]) if character == "/")
        prefixes = ["", *(relative_path[: index + 1] for index in slash_indexes)]
        if prefixes[-1] and self._is_directory_ignored(prefixes[-1]):
            return True
        for prefix in reversed(prefixes):
            result = self._get_cached_rules(prefix).check_file(relative_path.removeprefix(prefix))
            if result.include is not None:
                return result.include
        return False

    def _read_rules(self, prefix: str) -> GitIgnoreSpec:
        patterns = []
        for ignore_file in (".git/info/exclude", ".gitignore"):
            for line in _read_lines(self._root / prefix / ignore_file):
                with suppress(ValueError):  # git also skips invalid patterns
                    patterns.append(GitIgnoreSpecPattern(line))
        return GitIgnoreSpec(patterns)


def _read_lines(path: Path) -> list[str]:
    try:
        return read_regular_file(path).decode("utf-8-sig", errors="replace").splitlines()
    except (OSError, WorkbenchError):
        return []
