"""Match rule patterns against paths: strictly for allow rules, broadly for deny and ask rules.

Patterns use .gitignore syntax and are relative to the workspace. A pattern that starts with `//` is relative
to the file system root, and one that starts with `~/` to the home directory.
"""

import os
import re
from functools import lru_cache
from pathlib import Path

from workbench.settings.schema import Rule
from workbench.workspace.paths import casefold_name, is_outside_workspace


def escape_path_pattern(path: str) -> str:
    """Return an anchored pattern that matches `path` literally."""
    escaped_path = re.sub(r"[\\*?\[]", r"\\\g<0>", path.removeprefix("./"))
    escaped_path = re.sub(r"\s\Z", r"[\g<0>]", escaped_path)  # unescaped trailing whitespace is stripped
    return "//" + escaped_path.lstrip("/") if is_outside_workspace(path) else "./" + escaped_path


def matches_workspace(rule: Rule, workspace: str) -> bool:
    """Return whether `rule` applies in `workspace`. An empty `rule.workspace` applies everywhere.

    `rule.workspace` may contain `~` or a trailing slash. Symlinks in it are resolved for deny and ask rules
    only.
    """
    if rule.workspace in ("", workspace):
        return True
    # Path.expanduser raises on "~unknown".
    rule_workspace = os.path.expanduser(rule.workspace)  # noqa: PTH111
    if rule.decision != "allow" and "\0" not in rule_workspace:
        rule_workspace = os.path.realpath(rule_workspace)
    return Path(rule_workspace) == Path(workspace)


def matches_allow_pattern(rule: Rule, path: str) -> bool:
    """Return whether the pattern of the allow `rule` matches `path`.

    If `path` is outside the workspace, only an absolute pattern can match it.
    """
    if is_outside_workspace(path) and not _is_absolute_pattern(rule.pattern):
        return False
    if not rule.pattern:
        return True
    return _compile_pattern(rule.pattern, ignore_case=False).search(_normalize_path(rule, path)) is not None


def matches_restriction_pattern(rule: Rule, path: str) -> bool:
    """Return whether the deny or ask `rule` covers `path`, as either a file or a directory.

    The comparison ignores case, because some file systems do.
    """
    if not rule.pattern:
        return True
    normalized_path = casefold_name(_normalize_path(rule, path)) + "/"
    return _compile_pattern(rule.pattern, ignore_case=True).search(normalized_path) is not None


def _is_absolute_pattern(pattern: str) -> bool:
    return pattern.startswith(("//", "~/"))


def _normalize_path(rule: Rule, path: str) -> str:
    path = path.removeprefix("./")
    if _is_absolute_pattern(rule.pattern) and not is_outside_workspace(path):
        path = rule.workspace.replace("\\", "/").rstrip("/") + "/" + path
    return path.lstrip("/")


@lru_cache(maxsize=1024)
def _compile_pattern(pattern: str, *, ignore_case: bool) -> re.Pattern[str]:
    """Compile `pattern` to a regular expression. With `ignore_case`, it matches case-folded paths."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    if pattern.startswith("~/"):
        pattern = escape_path_pattern(Path.home().resolve().as_posix()) + pattern[1:]
    pattern = re.sub(r"^(//|\./)", "/", casefold_name(pattern) if ignore_case else pattern)
    # A rule has no comments or negation, so a leading # or ! is part of the file name.
    pattern = re.sub(r"^[#!]", r"\\\g<0>", pattern)
    try:
        regex_source, _ = GitIgnoreBasicPattern.pattern_to_regex(pattern)
        # A file name can contain newlines, and `$` would also match before a trailing one.
        return re.compile((regex_source or "(?!)").replace("|$)", r"|\Z)"), re.DOTALL)
    except (ValueError, re.error):
        return re.compile(f"^{re.escape(pattern.lstrip('/'))}(?:/|$)")
