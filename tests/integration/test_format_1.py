"""Tests backward compatibility with a run and settings saved by version 0.1."""

import hashlib

import pytest

from tests.integration.stored_home import install_stored_home
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.server import emit_text
from workbench.providers.conversation import rebuild_request_body
from workbench.runs.events import StepStarted, Unknown
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.run_copy import collect_digests
from workbench.settings.schema import Limits, McpServerSettings, Rule, SmtpSettings
from workbench.settings.store import load_settings, save_settings
from workbench.workspace.change_history import collect_net_changes

# Digest of the concatenated request bodies that version 0.1 sends.
REQUESTS_SHA256 = "8aef96a3cffd055f5ab5169a625bf473dafa0c7de30ed6ddd64f8bd3ec73390f"


@pytest.fixture
def run(home):
    return Run(install_stored_home(home).stem)


def test_stored_run_loads_all_events_metrics_and_blobs(run):
    assert (len(run.events), run.corrupt_line_count) == (88, 0)
    assert not any(isinstance(event, Unknown) for event in run.events)
    assert (run.state.title, run.metrics.status) == ("VAT change", "stopped")
    assert (run.metrics.run_totals.step_count, run.metrics.run_totals.usage.total) == (10, 32_946)
    decisions = [row.verdict.decision for row in run.rows if isinstance(row, Call)]
    assert {"approved", "amended", "rejected"} == set(decisions)
    assert all(run.blobs.get_bytes(digest) is not None for digest in collect_digests(run.events))


def test_stored_run_requests_are_rebuilt_byte_for_byte(run):
    steps = [event for event in run.events if isinstance(event, StepStarted)]
    bodies = b"".join(rebuild_request_body(run.events, step.seq, run.blobs) for step in steps)
    assert hashlib.sha256(bodies).hexdigest() == REQUESTS_SHA256


def test_stored_run_can_be_listed_replayed_resumed_and_undone(run, workbench, workspace, server, home):
    (home / "settings.json").unlink()
    applied_changes = [
        change for change in collect_net_changes(run.events) if change.after and change.after.kind == "file"
    ]
    create_files(
        workspace,
        {change.path: run.blobs.get_bytes(change.after.digest).decode() for change in applied_changes},
    )
    assert "VAT change" in workbench("list", "invoices").stdout
    assert "Grüße 🙂" in workbench("replay", run.id).stdout
    server.queue_responses(emit_text("Still here."))
    assert workbench("run", "Hi", "--resume", run.id, "--workspace", workspace).stdout == "Still here.\n"
    assert workbench("undo", run.id).returncode == 0
    assert sorted(snapshot_tree(workspace)) == ["old.txt", "run.sh", "tax.py"]
    assert (workspace / "tax.py").read_text().startswith("RATE = 0.19\n")


def test_stored_settings_are_preserved_by_save_and_load(run):
    save_settings(theme="dark")
    settings = load_settings()
    assert (settings.endpoint, settings.effort, settings.mode) == ("http://localhost:8080", "high", "edits")
    assert settings.limits == Limits(steps=20, tokens=500_000, cost=2.5)
    assert settings.rules == [
        Rule("deny", "read_file", "secrets/**"),
        Rule("allow", "run_command", "pytest *", workspace="/tmp/billing"),
        Rule("ask", "fetch_url", "example.com", run=run.id),
    ]
    assert settings.smtp == SmtpSettings("localhost", "billing@example.com", 465, "billing", "tls")
    assert settings.mcp_servers["ledger"] == McpServerSettings(
        command="ledger-mcp", args=["--read-only"], env=["LEDGER_TOKEN"], disabled=True
    )
    assert (settings.disabled_tools, list(settings.trusted_mcp_files)) == (
        ["delegate"],
        ["/tmp/billing/.mcp.json"],
    )
