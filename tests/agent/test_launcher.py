"""Tests that the launcher accesses rules and runs only through the stores that it is given."""

import pytest

from tests.support.server import emit_text, emit_tool_call
from workbench.agent.launcher import RunLauncher, RunOptions
from workbench.agent.services import MissingApiKeyError, Services
from workbench.approval.requests import Answer
from workbench.history.run_store import RunStore
from workbench.history.search import list_runs
from workbench.settings.rule_store import MemoryRuleStore
from workbench.settings.schema import Rule, Settings
from workbench.settings.store import load_settings, save_settings


async def approve_always(question):
    return Answer(True, always="workspace")


async def test_run_reads_and_saves_rules_only_in_injected_store(harness, server, workspace):
    saved_rules = save_settings(rules=[Rule("deny", "write_file")]).rules
    rule_store = MemoryRuleStore()
    launcher = RunLauncher(harness.services, rule_store, RunStore())
    server.queue_responses(emit_tool_call("write_file", path="a.txt", content="a"), emit_text("Done."))

    agent = await launcher.start_run(RunOptions(load_settings(), workspace, approve_always))
    await agent.send_message("Write a.txt")

    assert (workspace / "a.txt").read_text() == "a"
    assert [(rule.decision, rule.pattern) for rule in rule_store.get_rules()] == [("allow", "./a.txt")]
    assert load_settings().rules == saved_rules


async def test_recall_searches_injected_run_store(harness, server, workspace):
    class FixedRunStore(RunStore):
        def summarize_past_runs(self, query, workspace):
            return [f"A past run about {query}"]

    launcher = RunLauncher(harness.services, MemoryRuleStore(), FixedRunStore())
    server.queue_responses(emit_tool_call("recall", query="rounding"), emit_text("Done."))

    agent = await launcher.start_run(RunOptions(Settings(), workspace, approve_always))
    await agent.send_message("What did we decide?")

    assert b"A past run about rounding" in server.requests[-1].raw_body


async def test_start_run_without_api_key_raises_and_saves_no_run(workspace):
    launcher = RunLauncher(Services(), MemoryRuleStore(), RunStore())
    with pytest.raises(MissingApiKeyError):
        await launcher.start_run(RunOptions(Settings(), workspace, approve_always))
    assert list_runs() == []
