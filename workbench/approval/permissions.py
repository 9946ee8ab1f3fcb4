"""Split a proposal into individual permissions, and match rules against them."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from workbench.approval import command_patterns, path_patterns
from workbench.approval.shell_parser import SimpleCommand, parse_script
from workbench.runs.types import Proposal
from workbench.settings.schema import Rule
from workbench.tools.registry import get_tool_metadata, get_tool_names
from workbench.workspace.paths import is_outside_workspace

READ_TOOL_NAMES = get_tool_names("read")
CHANGE_TOOL_NAMES = get_tool_names("write", "delete", "move")

_PORT_PATTERN = re.compile(r":\d+$")


class Permission(Struct, frozen=True):
    """One action on one target. The kind "call" stands for the tool call as a whole."""

    kind: Literal["read", "write", "delete", "run", "connect", "call"]
    target: str = ""  # the path, command or domain
    tokens: tuple[str, ...] = ()  # for "run": the tokens of the command as typed


def get_required_permissions(proposal: Proposal) -> list[Permission]:
    """Return the permissions that allow rules must all cover for `proposal` to be allowed by rule."""
    read_permissions = [Permission("read", path) for path in proposal.paths if is_outside_workspace(path)]
    match proposal.effect:
        case "change":
            file_changes = [
                change
                for change in proposal.changes
                if (version := change.after or change.before) and version.kind != "folder"
            ]
            return read_permissions + [
                Permission("write" if change.after else "delete", change.path)
                for change in file_changes or proposal.changes
            ]
        case "command":
            return _get_run_permissions(proposal)
        case "network":
            return [*read_permissions, Permission("connect", proposal.domain)]
        case "external":
            return [*read_permissions, Permission("call")]
        case _:
            return read_permissions


def get_potential_permissions(proposal: Proposal) -> list[Permission]:
    """Return every permission that `proposal` might use. A deny or ask rule on any of them applies."""
    permissions = [Permission("call"), *(Permission("read", path) for path in proposal.paths)]
    permissions += [Permission("write", change.path) for change in proposal.changes]
    if proposal.domain:
        permissions.append(Permission("connect", proposal.domain))
    if proposal.effect in ("command", "sandboxed"):
        permissions += _get_run_permissions(proposal)
    # Sandboxed commands are exempt: the sandbox hides restricted paths and holds writes for approval.
    if proposal.effect == "command":
        permissions += [Permission("read", path) for path in extract_command_paths(proposal.command)]
        write_paths = parse_script(proposal.command).write_paths
        permissions += [Permission("write", posixpath.normpath(path)) for path in write_paths]
    return permissions


def extract_command_paths(command: str) -> list[str]:
    """Return all arguments and input redirects of `command`, since any argument might be a path."""
    script = parse_script(command)
    arguments = [
        value.rpartition("=")[2] for simple_command in script.commands for value in simple_command.argv[1:]
    ]
    return [posixpath.normpath(path) for path in arguments + script.read_paths if path]


def matches_allow_rule(rule: Rule, tool_name: str, permission: Permission) -> bool:
    """Return whether the allow `rule` grants `permission` to a call of `tool_name`."""
    is_same_tool = fnmatchcase(tool_name, rule.tool)
    match permission.kind:
        case "read":
            is_applicable = is_same_tool or _matches_any_tool(rule.tool, READ_TOOL_NAMES)
            return is_applicable and path_patterns.matches_allow_pattern(rule, permission.target)
        case "write" | "delete":
            is_same_file_tool = is_same_tool and not _is_command_tool(tool_name)
            is_equivalent_tool = _matches_any_tool(rule.tool, get_tool_names(permission.kind))
            is_applicable = is_same_file_tool or (is_equivalent_tool and bool(rule.pattern))
            return is_applicable and path_patterns.matches_allow_pattern(rule, permission.target)
        case "run":
            command = SimpleCommand(permission.tokens)
            return is_same_tool and command_patterns.matches_allow_pattern(rule.pattern or "*", command)
        case "connect":
            return is_same_tool and _matches_domain(rule.pattern or "*", permission.target)
        case "call":
            return is_same_tool and not rule.pattern


def matches_restriction_rule(rule: Rule, tool_name: str, permission: Permission) -> bool:
    """Return whether the deny or ask `rule` applies to `permission` in a call of `tool_name`.

    A path rule applies whichever tool accesses the path, and a rule on reading also restricts changes.
    """
    is_same_tool = matches_restricted_tool(rule, tool_name)
    if not rule.pattern:
        return is_same_tool
    match permission.kind:
        case "read" | "write" | "delete":
            related_tool_names = (
                READ_TOOL_NAMES if permission.kind == "read" else READ_TOOL_NAMES + CHANGE_TOOL_NAMES
            )
            is_same_file_tool = is_same_tool and not _is_command_tool(tool_name)
            is_applicable = is_same_file_tool or _matches_any_tool(rule.tool.lower(), related_tool_names)
            return is_applicable and path_patterns.matches_restriction_pattern(rule, permission.target)
        case "run":
            command = SimpleCommand(permission.tokens)
            return is_same_tool and command_patterns.matches_restriction_pattern(rule.pattern, command)
        case "connect":
            return is_same_tool and _matches_domain(rule.pattern, permission.target)
        case "call":
            return False


def matches_restricted_tool(rule: Rule, tool_name: str) -> bool:
    """Return whether the tool pattern of the deny or ask `rule` matches `tool_name`, ignoring case."""
    return fnmatchcase(tool_name.lower(), rule.tool.lower())


def _is_command_tool(tool_name: str) -> bool:
    return get_tool_metadata(tool_name).permission_kind == "run"


def _get_run_permissions(proposal: Proposal) -> list[Permission]:
    return [
        Permission("run", simple_command.text, simple_command.tokens)
        for simple_command in parse_script(proposal.command).commands
    ]


@lru_cache(maxsize=256)
def _matches_any_tool(pattern: str, tool_names: tuple[str, ...]) -> bool:
    return any(fnmatchcase(tool_name, pattern) for tool_name in tool_names)


def _matches_domain(pattern: str, domain: str) -> bool:
    pattern, domain = pattern.lower().removeprefix("domain:"), domain.lower()
    host = _PORT_PATTERN.sub("", domain).removesuffix(".")
    return any(candidate == pattern or fnmatchcase(candidate, pattern) for candidate in (domain, host))
