"""Match rule patterns against shell commands: strictly for allow rules, broadly for deny and ask rules."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import dropwhile

from workbench.approval.shell_parser import SimpleCommand, parse_script

_SAFE_PREFIX_PATTERN = re.compile(r"(?:(?:timeout \d[\d.]*[smh]?|time|nohup|nice(?: -n \d+)?|stdbuf -\w+) )*")
_FIND_ACTION_PATTERN = re.compile(r"-(?:exec|ok|delete|fprint|fls)")
_ASSIGNMENT_PATTERN = re.compile(r"\w+\+?=")
_SHELL_PROGRAMS = {"sh", "bash", "dash", "zsh", "eval", "watch", "trap"}
_WRAPPER_PROGRAMS = {
    *("timeout", "time", "nohup", "nice", "stdbuf", "setsid", "env", "command", "builtin", "exec"),
    *("sudo", "doas", "xargs", "find", "coproc", "busybox"),
}


def escape_command_pattern(text: str) -> str:
    """Return a glob pattern that matches `text` literally."""
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def matches_allow_pattern(pattern: str, command: SimpleCommand) -> bool:
    """Return whether `pattern` matches `command` as typed, or without prefixes such as `timeout 5`.

    A `find` command with an action such as `-exec` or `-delete` matches only its exact text.
    """
    if pattern == escape_command_pattern(command.text):
        return True
    if "find" in command.argv and any(map(_FIND_ACTION_PATTERN.match, command.argv)):
        return False
    unprefixed_text = _SAFE_PREFIX_PATTERN.sub("", command.text, count=1)
    return _matches_glob(pattern, command.text) or _matches_glob(pattern, unprefixed_text)


def matches_restriction_pattern(pattern: str, command: SimpleCommand) -> bool:
    """Return whether `pattern` matches `command` or a command that it starts, ignoring case and quoting."""
    return any(_matches_glob(pattern.casefold(), text.casefold()) for text in _iter_command_variants(command))


def _matches_glob(pattern: str, text: str) -> bool:
    """Return whether `pattern` matches `text`. `ls *` and `ls:*` match a bare `ls`, but not `lsof`."""
    pattern = re.sub(r":\*$", " *", pattern.strip())
    return fnmatchcase(text, pattern) or fnmatchcase(text, pattern.removesuffix(" *"))


def _iter_command_variants(command: SimpleCommand, remaining_depth: int = 3) -> Iterator[str]:
    """Yield `command` as typed, followed by normalised forms of it and of each command that it starts.

    Normalising removes quotes and variable assignments, and optionally the program's directory.
    `remaining_depth` limits the recursion into nested shell scripts.
    """
    yield command.text
    argv = list(dropwhile(_ASSIGNMENT_PATTERN.match, command.argv))
    is_wrapper = bool(argv) and _get_program_name(argv[0]) in _WRAPPER_PROGRAMS
    for index, token in enumerate(argv if is_wrapper else argv[:1]):
        arguments = argv[index + 1 :]
        yield " ".join([token, *arguments])
        yield " ".join([_get_program_name(token), *arguments])
        if remaining_depth and _get_program_name(token) in _SHELL_PROGRAMS:
            for script in (*arguments, " ".join(arguments)):
                for nested_command in parse_script(script).commands:
                    yield from _iter_command_variants(nested_command, remaining_depth - 1)


def _get_program_name(program_path: str) -> str:
    return program_path.rpartition("/")[2].removesuffix(".exe")
