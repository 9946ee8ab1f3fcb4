"""Tests how EventSubscription batches row notifications."""

import pytest
from PySide6.QtCore import QObject

from tests.support.polling import wait_until
from workbench.runs import events as e
from workbench.runs.run import Run
from workbench.settings.schema import Limits
from workbench.ui.subscription import EventSubscription

EVENT_COUNT = 200


@pytest.fixture
def event_burst(qapp, tmp_path, monkeypatch):
    """A run whose events all have the same timestamp, and the row batches that its subscriber received."""
    monkeypatch.setattr("time.time", lambda: 1_800_000_000.0)
    run, owner, batches = Run.create_empty(tmp_path), QObject(), []
    subscription = EventSubscription(owner, lambda row_indexes: batches.append(list(row_indexes)))
    subscription.set_event_source(run)
    with run.acquire_writer():
        run.record_event(e.TurnStarted(Limits()))
        for index in range(EVENT_COUNT):
            run.record_event(e.Noted(f"Note {index}"))
    yield run, batches
    subscription.set_event_source(None)


def flatten_batches(batches):
    return [row_index for row_indexes in batches for row_index in row_indexes]


async def test_subscription_batches_event_burst_without_dropping_rows(event_burst):
    _, batches = event_burst
    await wait_until(lambda: flatten_batches(batches) == list(range(EVENT_COUNT)))
    assert len(batches) < EVENT_COUNT / 5


def test_subscription_flushes_pending_rows_when_turn_ends(event_burst):
    run, batches = event_burst
    run.record_event(e.TurnEnded("done"))
    assert flatten_batches(batches) == list(range(EVENT_COUNT))
