"""Tests that deleting a widget ends its subscriptions and tasks."""

import asyncio

import pytest
import shiboken6
from PySide6.QtWidgets import QWidget

from tests.support.run_builder import create_long_run_builder
from workbench.runs.events import MessageSent
from workbench.ui.changes.pane import ChangesPane
from workbench.ui.chat.view import ChatView
from workbench.ui.details.pane import DetailsPane
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.timeline.view import TimelineView
from workbench.ui.window.status_bar import StatusBar


@pytest.mark.parametrize("pane_class", [ChatView, TimelineView, DetailsPane, ChangesPane, StatusBar])
async def test_run_records_events_after_subscribed_pane_is_deleted(pane_class):
    run, pane = create_long_run_builder(2).save_run(), pane_class()
    pane.set_event_source(run)
    pane.show()

    shiboken6.delete(pane)

    assert run.record_event(MessageSent("Still there?")) == run.events[-1]


async def test_latest_task_runner_cancels_task_on_restart_or_owner_deletion():
    async def await_future(future):
        await future

    owner = QWidget()
    task_runner = LatestTaskRunner(owner)
    futures = [asyncio.Future(), asyncio.Future()]
    for future in futures:
        task_runner.start_task(await_future(future))
        await asyncio.sleep(0)
    assert [future.cancelled() for future in futures] == [True, False]

    shiboken6.delete(owner)

    assert futures[1].cancelled()
