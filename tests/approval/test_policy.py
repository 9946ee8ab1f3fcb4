"""Tests for the approval policy: modes, rule precedence, scopes and suggested rules."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.documentation import extract_code_blocks
from workbench.approval.policy import (
    Policy,
    can_read_path,
    describe_rule,
    evaluate_policy,
    get_active_rules,
    suggest_rules,
)
from workbench.runs.types import Change, Proposal, Version
from workbench.settings.schema import Rule
from workbench.settings.store import get_settings_path, load_settings

FILE_VERSION = Version("0" * 64, 1, 0o644)
MODES = ("read_only", "ask", "edits", "all")


def build_read_proposal(path, *cautions):
    return Proposal("read", paths=[path], cautions=list(cautions))


def build_write_proposal(path, *cautions):
    return Proposal("change", changes=[Change(path, None, FILE_VERSION)], cautions=list(cautions))


def build_delete_proposal(path):
    return Proposal("change", changes=[Change(path, FILE_VERSION, None)])


def build_fetch_proposal(domain, *cautions):
    return Proposal("network", domain=domain, cautions=list(cautions))


def get_decision(tool_name, proposal, *rules, mode="ask"):
    return evaluate_policy(
        tool_name, proposal, Policy(mode, get_active_rules(rules, "/srv/site", "run"))
    ).decision


@pytest.mark.parametrize(
    ("tool_name", "proposal", "expected_decisions"),
    [
        ("calculate", Proposal("none"), "allow allow allow allow"),
        ("read_file", build_read_proposal("a"), "allow allow allow allow"),
        ("read_file", build_read_proposal("/srv/other", "outside"), "ask ask ask allow"),
        ("read_file", build_read_proposal(".env", "secret"), "ask ask ask allow"),
        ("write_file", build_write_proposal("a"), "deny ask allow allow"),
        ("write_file", build_write_proposal("/srv/other", "outside"), "deny ask ask allow"),
        ("write_file", build_write_proposal(".env", "secret"), "deny ask ask allow"),
        ("write_file", build_write_proposal(".git/config", "protected"), "deny ask ask allow"),
        ("remember", build_write_proposal("/data/workbench/notes.md"), "deny ask ask allow"),
        ("run_command", Proposal("sandboxed", command="rm -r $(ls) > x"), "allow allow allow allow"),
        ("run_command", build_write_proposal("a"), "deny ask allow allow"),
        ("run_command", Proposal("command", command="ls"), "deny ask ask allow"),
        ("fetch_url", build_fetch_proposal("example.com"), "ask ask ask allow"),
        ("send_email", Proposal("external"), "deny ask ask allow"),
    ],
)
def test_default_decision_depends_on_mode_effect_and_cautions(tool_name, proposal, expected_decisions):
    assert [get_decision(tool_name, proposal, mode=mode) for mode in MODES] == expected_decisions.split()


def test_documented_rules_produce_documented_decisions(home):
    [example] = extract_code_blocks("approvals.md", "json")
    home.mkdir(exist_ok=True)
    get_settings_path().write_text(f"{{{example}}}")
    rules = load_settings().rules
    assert get_decision("edit_file", build_write_proposal("docs/index.md"), *rules) == "allow"
    assert get_decision("read_file", build_read_proposal("data/shop.sqlite"), *rules) == "ask"
    assert get_decision("run_command", Proposal("sandboxed", command="git push origin"), *rules) == "deny"
    assert get_decision("fetch_url", build_fetch_proposal("docs.python.org"), *rules) == "allow"
    assert get_decision("mcp__time__get_current_time", Proposal("external"), *rules) == "allow"


def test_rule_precedence_is_deny_then_ask_then_allow():
    allow_rule, ask_rule, deny_rule = (
        Rule(decision, "write_file", "*.py") for decision in ("allow", "ask", "deny")
    )
    assert get_decision("write_file", build_write_proposal("a.py"), allow_rule) == "allow"
    assert (
        get_decision("write_file", build_write_proposal("a.py"), allow_rule, ask_rule, mode="edits") == "ask"
    )
    assert get_decision("write_file", build_write_proposal("a.py"), allow_rule, ask_rule, deny_rule) == "deny"


def test_allow_rule_does_not_override_read_only_mode():
    assert (
        get_decision("write_file", build_write_proposal("a"), Rule("allow", "write_file"), mode="read_only")
        == "deny"
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("tool_name", ["write_file", "edit_file", "move_file", "delete_file", "run_command"])
@pytest.mark.parametrize("rule_tool_name", ["edit_file", "read_file"])
def test_path_deny_rule_applies_to_all_writing_tools_and_modes(mode, tool_name, rule_tool_name):
    for proposal in (
        build_write_proposal("data/a"),
        build_delete_proposal("data/a"),
        build_write_proposal("DATA/a\nb"),
        build_delete_proposal("data"),
    ):
        assert get_decision(tool_name, proposal, Rule("deny", rule_tool_name, "data/"), mode=mode) == "deny"


@pytest.mark.parametrize("tool_name", ["read_file", "search_files", "search_database", "send_email"])
def test_read_deny_rule_applies_to_all_reading_tools(tool_name):
    assert (
        get_decision(tool_name, build_read_proposal("hr/pay.db"), Rule("deny", "read_file", "/hr")) == "deny"
    )
    assert (
        get_decision(tool_name, build_read_proposal("hr/pay.db"), Rule("deny", "write_file", "/hr"))
        == "allow"
    )


def test_can_read_path_is_false_for_paths_matching_deny_or_ask_rules():
    policy = Policy("all", [Rule("deny", "read_file", "*.db"), Rule("ask", "search_files", "hr/")])
    assert [can_read_path(path, policy) for path in ("a/b.db", "hr/a", "a.txt")] == [False, False, True]


@pytest.mark.parametrize("pattern", ["", "*", "/.env", "/.git/config"])
def test_allow_rule_does_not_cover_secret_or_protected_path(pattern):
    rules = Rule("allow", "write_file", pattern), Rule("allow", "read_file", pattern)
    for tool_name, proposal in [
        ("read_file", build_read_proposal(".env", "secret")),
        ("write_file", build_write_proposal(".git/config", "protected")),
    ]:
        assert get_decision(tool_name, proposal, *rules) == "ask"
        assert suggest_rules(tool_name, proposal) == []


def test_allow_rule_for_path_outside_workspace_requires_absolute_pattern():
    proposal = build_write_proposal("/srv/other/a", "outside")
    for pattern in ("", "*", "/srv/other/a"):
        assert get_decision("write_file", proposal, Rule("allow", "write_file", pattern)) == "ask"
    assert get_decision("write_file", proposal, Rule("allow", "write_file", "//srv/other")) == "allow"


def test_absolute_patterns_match_workspace_and_home_paths():
    assert (
        get_decision("read_file", build_read_proposal("hr/a"), Rule("deny", "read_file", "//srv/site/hr"))
        == "deny"
    )
    taxes_path = (Path.home().resolve() / "taxes" / "a").as_posix()
    assert (
        get_decision(
            "read_file", build_read_proposal(taxes_path, "outside"), Rule("deny", "read_file", "~/taxes")
        )
        == "deny"
    )


def test_edit_allow_rule_does_not_cover_deletion():
    rule = Rule("allow", "edit_file", "src/")
    assert get_decision("run_command", build_write_proposal("src/a"), rule) == "allow"
    assert get_decision("run_command", build_delete_proposal("src/a"), rule) == "ask"


def test_command_allow_rule_does_not_cover_file_changes():
    assert get_decision("run_command", build_write_proposal("a"), Rule("allow", "run_command", "*")) == "ask"


def test_allow_rules_must_cover_every_change():
    proposal = Proposal(
        "change", changes=build_write_proposal("src/a").changes + build_write_proposal("b").changes
    )
    assert get_decision("write_file", proposal, Rule("allow", "write_file", "src/")) == "ask"


def test_rule_applies_only_within_scope():
    for scope, expected in [
        ({"workspace": "/srv/site"}, "allow"),
        ({"workspace": "/srv/site2"}, "ask"),
        ({"run": "run"}, "allow"),
        ({"run": "another"}, "ask"),
    ]:
        assert (
            get_decision("write_file", build_write_proposal("a"), Rule("allow", "write_file", **scope))
            == expected
        )


def test_domain_rule_matches_exact_host_only():
    rule = Rule("allow", "fetch_url", "example.com")
    assert get_decision("fetch_url", build_fetch_proposal("Example.com"), rule) == "allow"
    for other_domain in ("a.example.com", "example.com.invalid", "notexample.com"):
        assert get_decision("fetch_url", build_fetch_proposal(other_domain), rule) == "ask"
    assert (
        get_decision(
            "fetch_url", build_fetch_proposal("example.com.:81"), Rule("deny", "fetch_url", "example.com")
        )
        == "deny"
    )


def test_allowed_domain_resolving_to_private_address_requires_approval():
    for domain, expected in [("example.com", "ask"), ("127.0.0.1:8000", "allow"), ("[::1]", "allow")]:
        rules = suggest_rules("fetch_url", build_fetch_proposal(domain))
        assert get_decision("fetch_url", build_fetch_proposal(domain, "private_address"), *rules) == expected
    assert (
        get_decision(
            "fetch_url", build_fetch_proposal("127.0.0.1", "private_address"), Rule("allow", "fetch_url")
        )
        == "ask"
    )


def test_wildcard_rule_matches_all_tools_of_mcp_server():
    rule = Rule("allow", "mcp__git__*")
    assert get_decision("mcp__git__log", Proposal("external"), rule) == "allow"
    assert get_decision("mcp__mail__send", Proposal("external"), rule) == "ask"


def test_decision_reason_names_matching_rule():
    rule = Rule("deny", "edit_file", "*.lock")
    policy_decision = evaluate_policy("write_file", build_write_proposal("uv.lock"), Policy("all", [rule]))
    assert policy_decision.source == "rule"
    assert policy_decision.reason == "The rule “Deny changing *.lock” applies to uv.lock."


def test_rule_description_escapes_bidi_control_characters():
    assert describe_rule(Rule("allow", "run_command", "ls \u202e")) == "Allow running ls ⟨U+202E⟩"


file_names = st.text("ab*?[]!#\\ \n-é", min_size=1, max_size=5)


@given(file_names, file_names)
def test_suggested_rule_matches_only_original_file(name, other_name):
    rules = suggest_rules("write_file", build_write_proposal(name))
    assert get_decision("write_file", build_write_proposal(name), *rules) == "allow"
    assert get_decision("write_file", build_write_proposal(other_name), *rules) == (
        "allow" if other_name == name else "ask"
    )
    assert get_decision("write_file", build_write_proposal(f"sub/{name}"), *rules) == "ask"


@given(file_names)
def test_arbitrary_pattern_is_evaluated_without_error(pattern):
    assert get_decision("read_file", build_read_proposal("z"), Rule("ask", "read_file", pattern)) in (
        "allow",
        "ask",
    )


def test_no_rule_is_suggested_for_email_or_large_change_set():
    assert suggest_rules("send_email", Proposal("external")) == []
    proposal = Proposal("change", changes=[Change(f"f{n}", None, FILE_VERSION) for n in range(50)])
    assert suggest_rules("run_command", proposal) == []


@pytest.mark.parametrize(
    ("workspace_template", "expected_decisions"),
    [("{}/", ["allow", "deny"]), ("~/project", ["allow", "deny"]), ("~/link", ["deny"]), ("~", [])],
)
def test_rule_workspace_path_is_normalized(workspace, monkeypatch, workspace_template, expected_decisions):
    monkeypatch.setenv("HOME", str(workspace.parent))
    workspace.with_name("link").symlink_to(workspace)
    rules = [
        Rule(decision, "*", workspace=workspace_template.format(workspace)) for decision in ("allow", "deny")
    ]
    assert [rule.decision for rule in get_active_rules(rules, str(workspace), "run")] == expected_decisions


def test_tool_name_is_case_insensitive_in_deny_rules_but_not_allow_rules():
    proposal = Proposal("command", command="git push")
    for decision, expected_decision in (("deny", "deny"), ("allow", "ask")):
        policy = Policy("ask", [Rule(decision, "Run_Command", "git push")])
        assert evaluate_policy("run_command", proposal, policy).decision == expected_decision
    assert not can_read_path("pay.csv", Policy("ask", [Rule("deny", "READ_FILE", "*.csv")]))
