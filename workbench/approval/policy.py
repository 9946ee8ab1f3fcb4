"""Decide whether a proposal is allowed, denied, or needs the user's approval."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from workbench.approval import command_patterns, path_patterns
from workbench.approval.permissions import (
    CHANGE_TOOL_NAMES,
    READ_TOOL_NAMES,
    Permission,
    extract_command_paths,
    get_potential_permissions,
    get_required_permissions,
    matches_allow_rule,
    matches_restricted_tool,
    matches_restriction_rule,
)
from workbench.approval.shell_parser import parse_script
from workbench.common.formatting import format_single_line
from workbench.runs.types import Caution, Effect, Proposal
from workbench.security.protected_paths import is_protected_path
from workbench.security.secret_files import is_secret_path
from workbench.settings.schema import Decision, Mode, Rule
from workbench.tools.registry import PermissionKind, get_tool_metadata, get_tool_names
from workbench.workspace.paths import is_outside_workspace

MAX_SUGGESTED_RULES = 8  # users would save a longer list without reading it

EFFECT_MESSAGES: dict[Effect, str] = {
    "read": "The call reads outside the workspace.",
    "change": "Nothing is written until you approve.",
    "command": "The command runs outside the sandbox, so its effects cannot be previewed or undone.",
    "network": "The call makes a network request.",
    "external": "Workbench cannot undo the effects of this call.",
}
CAUTION_MESSAGES: dict[Caution, str] = {
    "outside": "The call accesses a path outside the workspace.",
    "secret": "The call accesses a file that usually contains secrets.",
    "protected": "The call accesses a file that can make other programs run code or grant permissions.",
    "private_address": "The call connects to a private address, on this computer or its local network.",
}
_ACTION_LABELS: dict[PermissionKind, str] = {
    "read": "reading",
    "write": "writing",
    "delete": "deleting",
    "move": "moving",
    "run": "running",
    "fetch": "fetching from",
}
_IP_OR_LOCALHOST_PATTERN = re.compile(r"localhost(:\d+)?|[\d.]+(:\d+)?|\[?[\da-f]*:[\da-f]*:[\da-f:.\]]*")


@dataclass(frozen=True)
class Policy:
    """An approval mode and the rules from `get_active_rules`. The mode "all" allows whatever would ask."""

    mode: Mode | Literal["all"]
    rules: Sequence[Rule] = ()


@dataclass(frozen=True)
class PolicyDecision:
    """The outcome of evaluating a policy, its `source`, and a `reason` to display."""

    decision: Decision
    source: Literal["rule", "mode", "default"]
    reason: str


def get_active_rules(rules: Iterable[Rule], workspace: str, run_id: str) -> list[Rule]:
    """Return the `rules` that apply to `workspace` and `run_id`.

    Each returned rule has its workspace set, so that `//` and `~/` patterns can match relative paths.
    """
    active_rules = (
        rule
        for rule in rules
        if rule.run in ("", run_id) and path_patterns.matches_workspace(rule, workspace)
    )
    return [replace(rule, workspace=workspace) for rule in active_rules]


def evaluate_policy(tool_name: str, proposal: Proposal, policy: Policy) -> PolicyDecision:
    """Return the decision of `policy` on a `proposal` of `tool_name`.

    Deny takes precedence over ask, and ask over allow.
    """
    policy_decision = (
        _match_deny_rules(tool_name, proposal, policy)
        or _match_ask_rules(tool_name, proposal, policy)
        or _match_allow_rules(tool_name, proposal, policy)
    )
    if policy_decision.decision == "ask" and policy.mode == "all":
        return PolicyDecision("allow", "mode", "The mode accepts every call that needs approval.")
    return policy_decision


def can_read_path(path: str, policy: Policy) -> bool:
    """Return False if a deny or ask rule in `policy` has a pattern that restricts reading `path`.

    Rules without a pattern are ignored. This is fast enough to call for every file in a directory tree.
    """
    for rule in policy.rules:
        if (
            rule.decision != "allow"
            and rule.pattern
            and matches_restriction_rule(rule, READ_TOOL_NAMES[0], Permission("read", path))
        ):
            return False
    return True


def suggest_rules(tool_name: str, proposal: Proposal) -> list[Rule]:
    """Return the narrowest allow rules that cover `proposal`, for "Always allow".

    Returns [] if approval is mandatory, the tool opts out, or more than MAX_SUGGESTED_RULES are needed.
    """
    if _get_mandatory_approval_reason(proposal) or not get_tool_metadata(tool_name).can_suggest_rules:
        return []
    permissions = list(dict.fromkeys(get_required_permissions(proposal)))
    if len(permissions) > MAX_SUGGESTED_RULES:
        return []
    return [_build_minimal_rule(tool_name, permission) for permission in permissions]


def describe_rule(rule: Rule) -> str:
    """Return a one-line description of `rule`, such as "Allow running git status"."""
    prefix = {"allow": "Allow", "ask": "Ask before", "deny": "Deny"}[rule.decision]
    if not rule.pattern:
        return f"{prefix} any call of {format_single_line(rule.tool)}"
    if rule.tool in CHANGE_TOOL_NAMES and rule.decision != "allow":
        action = "changing"
    else:
        permission_kind = get_tool_metadata(rule.tool).permission_kind
        action = _ACTION_LABELS.get(permission_kind, f"{format_single_line(rule.tool)} on")
    return f"{prefix} {action} {format_single_line(rule.pattern, 2000)}"


def _match_deny_rules(tool_name: str, proposal: Proposal, policy: Policy) -> PolicyDecision | None:
    if policy_decision := _match_restriction_rules("deny", tool_name, proposal, policy):
        return policy_decision
    if policy.mode == "read_only" and proposal.effect in ("change", "command", "external"):
        return PolicyDecision("deny", "mode", "The mode is Read only, so nothing may be changed.")
    if policy.mode == "all" and (rule := _find_unverifiable_rule(("deny",), tool_name, proposal, policy)):
        reason = f"The command cannot be checked against the rule {_quote_rule(rule)}. Simplify the command."
        return PolicyDecision("deny", "rule", reason)
    return None


def _match_ask_rules(tool_name: str, proposal: Proposal, policy: Policy) -> PolicyDecision | None:
    """Return an "ask" decision if `proposal` needs approval despite allow rules and Accept edits mode."""
    warning = f" {EFFECT_MESSAGES['command']}" if proposal.effect == "command" else ""
    if policy_decision := _match_restriction_rules("ask", tool_name, proposal, policy):
        return PolicyDecision("ask", "rule", policy_decision.reason + warning)
    if reason := _get_mandatory_approval_reason(proposal):
        return PolicyDecision("ask", "default", reason + warning)
    if rule := _find_unverifiable_rule(("deny", "ask"), tool_name, proposal, policy):
        reason = f"The command cannot be checked against the rule {_quote_rule(rule)}."
        return PolicyDecision("ask", "rule", reason)
    return None


def _match_allow_rules(tool_name: str, proposal: Proposal, policy: Policy) -> PolicyDecision:
    permissions = get_required_permissions(proposal)
    has_outside_access = "outside" in proposal.cautions or any(
        is_outside_workspace(permission.target) for permission in permissions if permission.kind != "run"
    )
    if proposal.effect in ("none", "read", "sandboxed") and not has_outside_access:
        return PolicyDecision("allow", "default", "The call changes nothing and stays inside the workspace.")
    if proposal.effect == "change" and policy.mode == "edits" and not has_outside_access:
        return PolicyDecision("allow", "mode", "The mode is Accept edits.")
    allow_rules = [rule for rule in policy.rules if rule.decision == "allow"]
    if "private_address" in proposal.cautions:
        allow_rules = [rule for rule in allow_rules if rule.pattern.strip("*")]
    matched_rules = [
        next((rule for rule in allow_rules if matches_allow_rule(rule, tool_name, permission)), None)
        for permission in permissions
    ]
    if matched_rules and None not in matched_rules:
        reason = "; ".join(describe_rule(rule) for rule in dict.fromkeys(matched_rules) if rule)
        return PolicyDecision("allow", "rule", reason)
    if reason := get_tool_metadata(tool_name).approval_reason:
        return PolicyDecision("ask", "default", reason)
    if proposal.effect == "change" and has_outside_access:
        return PolicyDecision("ask", "default", "The call changes a file outside the workspace.")
    return PolicyDecision("ask", "default", EFFECT_MESSAGES.get(proposal.effect, EFFECT_MESSAGES["read"]))


def _match_restriction_rules(
    decision: Decision, tool_name: str, proposal: Proposal, policy: Policy
) -> PolicyDecision | None:
    rules = [rule for rule in policy.rules if rule.decision == decision]
    for permission in get_potential_permissions(proposal) if rules else []:
        for rule in rules:
            if matches_restriction_rule(rule, tool_name, permission):
                target = format_single_line(permission.target) or "this call"
                return PolicyDecision(decision, "rule", f"The rule {_quote_rule(rule)} applies to {target}.")
    return None


def _find_unverifiable_rule(
    decisions: tuple[Decision, ...], tool_name: str, proposal: Proposal, policy: Policy
) -> Rule | None:
    """Return a rule of `policy` that cannot be checked because `proposal.command` is not fully parsed.

    Only rules that match `tool_name` and have one of `decisions` are considered. Returns None if there is no
    such rule.
    """
    if proposal.effect not in ("command", "sandboxed"):
        return None
    rules = (
        rule
        for rule in policy.rules
        if rule.decision in decisions and matches_restricted_tool(rule, tool_name)
    )
    return next((rule for rule in rules if not parse_script(proposal.command).is_fully_parsed), None)


def _get_mandatory_approval_reason(proposal: Proposal) -> str:
    """Return why no allow rule may cover `proposal`, or "" if one may."""
    if "secret" in proposal.cautions or any(change.secret for change in proposal.changes):
        return CAUTION_MESSAGES["secret"]
    if "protected" in proposal.cautions:
        return CAUTION_MESSAGES["protected"]
    # A host name that was public when it was allowed can resolve to a private address now; an IP cannot.
    if "private_address" in proposal.cautions and not _IP_OR_LOCALHOST_PATTERN.fullmatch(proposal.domain):
        return CAUTION_MESSAGES["private_address"]
    return _get_command_approval_reason(proposal.command) if proposal.effect == "command" else ""


def _get_command_approval_reason(command: str) -> str:
    script, argument_paths = parse_script(command), extract_command_paths(command)
    if not script.is_fully_parsed:
        return "The command is too complex to check against the rules."
    if script.write_paths:
        return f"The command writes to {format_single_line(script.write_paths[0])}."
    if any(map(is_secret_path, argument_paths)):
        return CAUTION_MESSAGES["secret"]
    return CAUTION_MESSAGES["protected"] if any(map(is_protected_path, argument_paths)) else ""


def _build_minimal_rule(tool_name: str, permission: Permission) -> Rule:
    match permission.kind:
        case "read":
            read_tool_name = tool_name if tool_name in READ_TOOL_NAMES else READ_TOOL_NAMES[0]
            return Rule("allow", read_tool_name, path_patterns.escape_path_pattern(permission.target))
        case "write" | "delete":
            change_tool_name = (
                tool_name if tool_name in CHANGE_TOOL_NAMES else get_tool_names(permission.kind)[0]
            )
            return Rule("allow", change_tool_name, path_patterns.escape_path_pattern(permission.target))
        case "run" | "connect" | "call":
            return Rule(
                "allow",
                command_patterns.escape_command_pattern(tool_name),
                command_patterns.escape_command_pattern(permission.target),
            )


def _quote_rule(rule: Rule) -> str:
    return f"“{describe_rule(rule)}”"
