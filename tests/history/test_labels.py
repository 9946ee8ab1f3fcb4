"""Tests for the human-readable labels of tool calls."""

from tests.support.server import emit_text, emit_tool_call
from workbench.history.labels import format_call_verb, get_call_subject


async def test_exchange_rate_and_mcp_calls_are_labeled_with_verb_and_subject(harness, server):
    rate_call = emit_tool_call("get_exchange_rate", to="EUR", **{"from": "USD"})
    server.queue_responses(rate_call + emit_tool_call("mcp__git__git_log", repo="."), emit_text("Done."))
    await harness.send_message()
    labels = [(format_call_verb(call), get_call_subject(call)) for call in harness.calls]
    assert labels == [("Looked up rate", "USD → EUR"), ("git: git_log", ".")]
