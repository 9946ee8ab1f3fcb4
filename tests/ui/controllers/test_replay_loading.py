"""Tests for preparing the replay of a long run in a worker thread."""

import asyncio

from tests.support.polling import wait_until
from tests.support.run_builder import create_long_run_builder


async def request_long_run_replay(app):
    run = create_long_run_builder(600).save_run()
    await app.composition_root.view_controller.open_run(run.id)
    await app.click_button("Replay")
    assert app.composition_root.view_controller.replay is None, "The run is too short to use a worker thread."
    return run


async def test_long_run_replay_opens_after_background_preparation(app):
    run = await request_long_run_replay(app)
    replay = await wait_until(lambda: app.composition_root.view_controller.replay)
    app.press_keys("End")
    assert list(replay.rows) == list(run.rows)


async def test_leaving_long_run_discards_pending_replay(app):
    await request_long_run_replay(app)
    preparation_tasks = [task for task in asyncio.all_tasks() if "_prepare_replay" in repr(task)]
    app.composition_root.view_controller.show_new_run_page()
    await asyncio.wait(preparation_tasks)
    assert app.composition_root.view_controller.replay is None and app.window.composer.isVisible()
