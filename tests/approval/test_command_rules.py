"""Tests for matching approval rules against shell commands."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.system_requirements import require_program
from workbench.approval.policy import Policy, evaluate_policy, suggest_rules
from workbench.runs.types import Proposal
from workbench.settings.schema import Rule


def build_allow_rule(pattern):
    return Rule("allow", "run_command", pattern)


def get_decision(command, *rules, mode="ask", effect="command"):
    return evaluate_policy("run_command", Proposal(effect, command=command), Policy(mode, rules)).decision


def suggest_command_rules(command):
    return suggest_rules("run_command", Proposal("command", command=command))


@pytest.mark.parametrize(
    "command",
    [
        "echo",
        "echo a && echo b || echo c; echo d | echo e &",
        "echo 'a && touch m' \"; $HOME\" \\;",
        'echo "$(echo a)" # touch m',
        "echo a 2>&1 >/dev/null",
        "echo a \\\n  b\necho c\n",
        "timeout 5 echo a",
    ],
)
def test_command_is_allowed_when_all_subcommands_match(command):
    assert get_decision(command, build_allow_rule("echo *")) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo a {operator} touch m" for operator in ("&&", "||", ";", "|", "|&", "&", "\n")),
        *(f"echo a {redirect} m" for redirect in (">", ">>", "&>", ">&", ">|", "2>", "<>")),
        "echo $(touch m)",
        'echo "`touch m`"',
        "echo <(touch m)",
        "echo ${x:-`touch m`}",
        "echo <<E\n`touch m`\nE",
        "echo a\n\\touch m",
        "echo a\n\\\ntouch m",
        "echo a 2>&1\r",
        "echo a|-2>&1",
        "echo $((x))",
        "echo 'a",
        "echoes",
        "PATH=. echo a",
        "PATH=.; echo a",
        "for PATH in .; do echo a; done",
        "echo() { touch m; }; echo",
        "echo .env",
        "echo < .env",
        "echo --to=.git/config",
        "echo " + "a" * 50_000,
    ],
    ids=lambda command: command[:40],
)
def test_chained_or_unsafe_command_requires_approval_despite_allow_rule(command):
    assert get_decision(command, build_allow_rule("echo *")) == "ask"


def test_allowed_command_executes_no_other_program_in_bash(workspace):
    bash = require_program("bash")
    separators = [" ", " ", "\n", "\\", ";", "&", "|"]
    tokens = ["echo", "create_marker", *separators, "'", '"', "`", "$", "$(", "(", ")", "#", "\r"]
    prelude = "create_marker() { : > marker; }; PATH=; trap wait EXIT\n"

    @settings(max_examples=1500)
    @given(
        st.lists(st.sampled_from([*tokens, "{", "}", ">", "=", "\\\n"]), max_size=6), st.sampled_from(tokens)
    )
    def check_command(prefix_tokens, suffix_token):
        command = f"echo {''.join(prefix_tokens)}create_marker{suffix_token}"
        if get_decision(command, build_allow_rule("echo *")) == "allow":
            subprocess.run([bash, "-c", prelude + command], cwd=workspace, capture_output=True, check=False)
            assert not list(workspace.iterdir())

    check_command()


def test_find_wildcard_rule_does_not_allow_delete_exec_or_fprint():
    assert get_decision("find . -name a", build_allow_rule("find *")) == "allow"
    for action in ("-delete", "'-exec' rm {} +", "-fprint m"):
        assert get_decision(f"find . {action}", build_allow_rule("find *")) == "ask"


@pytest.mark.parametrize("effect", ["command", "sandboxed"])
@pytest.mark.parametrize("mode", ["ask", "edits", "all"])
@pytest.mark.parametrize(
    "command",
    [
        "ls && rm x",
        "A=1 rm x",
        "/bin/rm x",
        "'r'm x",
        "sudo -u me rm x",
        "ls | xargs rm",
        "bash -c 'ls; rm x'",
        "for f in *; do rm $f; done",
        "echo $(rm x)",
    ],
)
def test_deny_rule_matches_wrapped_and_quoted_commands(command, mode, effect):
    assert (
        get_decision(
            command, build_allow_rule("*"), Rule("deny", "run_command", "rm *"), mode=mode, effect=effect
        )
        == "deny"
    )


def test_deny_rule_ignores_program_name_in_arguments():
    assert get_decision("grep rm a", Rule("deny", "run_command", "rm *"), effect="sandboxed") == "allow"


def test_dynamic_command_does_not_bypass_deny_rule():
    rule = Rule("deny", "run_command", "rm *")
    assert get_decision("$program x", rule, effect="sandboxed") == "ask"
    assert get_decision("$program x", rule, effect="sandboxed", mode="all") == "deny"
    assert get_decision("$program x", mode="all") == "allow"


def test_path_deny_rules_apply_to_redirects_and_arguments():
    assert get_decision("echo a > ./data/x", Rule("deny", "edit_file", "/data"), mode="all") == "deny"
    assert get_decision("cat data/x", Rule("deny", "read_file", "/data"), mode="all") == "deny"


def test_suggested_rules_match_each_subcommand_exactly():
    rules = suggest_command_rules("echo a && rm x")
    assert rules == [build_allow_rule("echo a"), build_allow_rule("rm x")]
    commands = ("echo a && rm x", "rm y", "rm x y")
    assert [get_decision(command, *rules) for command in commands] == ["allow", "ask", "ask"]


@pytest.mark.parametrize("command", ["rm *", "rm '*'", "rm ?", "rm [xy]", "rm:*"])
def test_glob_in_command_does_not_broaden_suggested_rule(command):
    assert [
        get_decision(other_command, *suggest_command_rules(command))
        for other_command in ("rm x", "rm 'x'", "rm")
    ] == ["ask"] * 3


@pytest.mark.parametrize("command", ["rm *.o", "A=1 make", "find . -delete", "export A=1; [ -f x ] && make"])
def test_suggested_rule_allows_original_command(command):
    assert get_decision(command, *suggest_command_rules(command)) == "allow"


@pytest.mark.parametrize("command", ["echo a > m", "python - <<E\n1\nE", "cat .env", "echo 'a"])
def test_no_rule_is_suggested_for_unmatchable_command(command):
    assert suggest_command_rules(command) == []


@pytest.mark.parametrize("command", ["ls", "ls > m", "ls 'a"])
def test_command_approval_reason_warns_of_irreversible_effects(command):
    policy_decision = evaluate_policy("run_command", Proposal("command", command=command), Policy("ask"))
    assert "cannot be previewed or undone" in policy_decision.reason
