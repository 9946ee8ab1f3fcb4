"""User interactions to time. `BenchmarkHarness.run_scenario(name)` runs the function `run_<name>`.

Workbench modules are imported inside functions, so that a scenario does not preload them for the product.
"""

import asyncio
import time
from random import Random

from PySide6.QtWidgets import QApplication, QDialog, QListView, QWidget

from benchmarks.programs.ui_driver import UiDriver

IDLE_SECONDS = 5
SEEK_COUNT = 50


async def run_first_reply(driver: UiDriver) -> None:
    """Record "reply" for the first turn, then "idle" for IDLE_SECONDS without input."""
    async with driver.measure_time("reply"):
        await driver.run_turn()
    await asyncio.sleep(1)  # The draft is saved after a debounce delay.
    await driver.wait_until_idle()
    async with driver.measure_time("idle", detect_stalls=False):
        await asyncio.sleep(IDLE_SECONDS)


async def run_second_reply(driver: UiDriver, run_id: str = "") -> None:
    """Record "reply" for the turn after a warm-up turn, in the saved run `run_id` or in a new run."""
    await _run_warmup_turn(driver, run_id)
    async with driver.measure_time("reply"):
        await driver.run_turn()


async def run_second_reply_no_heartbeat(driver: UiDriver, run_id: str = "") -> None:
    """Like `run_second_reply`, but without the CPU cost of stall detection."""
    await _run_warmup_turn(driver, run_id)
    async with driver.measure_time("reply", detect_stalls=False):
        await driver.run_turn()


async def run_typing_during_reply(driver: UiDriver) -> None:
    """Record "reply" for a turn during which a character is typed every 100 ms."""
    await _run_warmup_turn(driver)
    async with driver.measure_time("reply"):
        await driver.send_message()
        while driver.composition_root.current_run.is_busy:
            driver.type_text(driver.window.composer.editor, "a")
            await asyncio.sleep(0.1)


async def run_browsing(driver: UiDriver, run_id: str) -> None:
    """Record "open", "resize", "dark", "light", "replay" and "seek <n>" for the saved run `run_id`."""
    view_controller, window = driver.composition_root.view_controller, driver.window
    async with driver.measure_time("open"):
        await driver.open_run(run_id)
    await driver.wait_until_idle()
    async with driver.measure_time("resize"):
        for width in range(1440, 1140, -15):
            window.resize(width, 900)
            await asyncio.sleep(0.016)
    for theme_name in ("dark", "light"):
        await driver.wait_until_idle()
        async with driver.measure_time(theme_name):
            driver.composition_root.preferences.update_settings(theme=theme_name)
    await driver.wait_until_idle()
    async with driver.measure_time("replay"):
        window.header.replay_button.click()
        replay = await driver.wait_until(lambda: view_controller.replay)
    random = Random(0)
    for number, fraction in enumerate([1, 0, *(random.random() for _ in range(SEEK_COUNT - 2))]):
        await asyncio.sleep(0.12)  # The details pane updates 0.1 s after a seek.
        async with driver.measure_time(f"seek {number}", detect_stalls=False):
            replay.seek_to_time(fraction * replay.duration_seconds)
            await driver.wait_for_signal(view_controller.chat_view.chat_widget.layout_updated)


async def run_search(driver: UiDriver, *queries: str) -> None:
    """Type each of `queries`, recording "search <prefix>" for each keystroke."""
    runs_pane = driver.window.runs_pane
    driver.window.open_search()
    for query in queries:
        runs_pane.search_field.clear()
        await driver.wait_until_idle()
        for length, character in enumerate(query, 1):
            async with driver.measure_time(f"search {query[:length]}", detect_stalls=False):
                driver.type_text(runs_pane.search_field, character)
                await runs_pane.schedule_refresh.wait_until_idle()
            await asyncio.sleep(0.1)
        assert runs_pane.model.items


async def run_approval(driver: UiDriver) -> None:
    """Record "propose", "show", "apply", "preview undo" and "undo" for one proposal.

    "propose" starts when the message is sent, and "show" when the proposal is logged. Both end when the diff
    is visible.
    """
    composition_root = driver.composition_root
    await _run_warmup_turn(driver)
    async with driver.measure_time("propose"):
        await driver.send_message()
        dialog = await driver.wait_until(lambda: composition_root.approval_controller.dialog)
        await driver.wait_until(lambda: _is_diff_visible(dialog))
    proposal_time = composition_root.current_run.run.events[-1].time or 0
    driver.samples["show"] = driver.samples["propose"]._replace(seconds=time.time() - proposal_time)
    await driver.wait_until(lambda: dialog.can_submit_answer)
    async with driver.measure_time("apply"):
        dialog.approve_button.click()
        await driver.wait_for_turns()
    await driver.wait_until_idle()
    await _undo_all_changes(driver)


async def run_mention_completion(driver: UiDriver) -> None:
    """Record "first" for opening the `@` completion popup, and "narrow" for filtering it."""
    editor = driver.window.composer.editor
    async with driver.measure_time("first"):
        driver.type_text(editor, "@")
        popup = await driver.wait_until(QApplication.activePopupWidget)
    await driver.wait_until_idle()
    async with driver.measure_time("narrow"):
        previous_completion = _get_first_completion(popup)
        driver.type_text(editor, "_999.")
        await driver.wait_until(lambda: _get_first_completion(popup) != previous_completion)


async def run_comparison(driver: UiDriver, first_run_id: str, second_run_id: str) -> None:
    """Record "compare" for opening the comparison of two saved runs."""
    async with driver.measure_time("compare"):
        compare_task = asyncio.create_task(
            driver.composition_root.run_management_controller.show_comparison(first_run_id, second_run_id)
        )
        dialog = await driver.wait_for_window(QDialog)
    dialog.reject()
    await compare_task


async def run_concurrent_runs(driver: UiDriver, run_count: str) -> None:
    """Record "runs" for starting `run_count` runs and waiting until all of them finish."""
    await _run_warmup_turn(driver)
    async with driver.measure_time("runs"):
        for _ in range(int(run_count)):
            driver.composition_root.view_controller.show_new_run_page()
            await driver.wait_for_paint()
            await driver.send_message()
        await driver.wait_for_turns()


async def _run_warmup_turn(driver: UiDriver, run_id: str = "") -> None:
    if run_id:
        await driver.open_run(run_id)
    await driver.run_turn()
    await driver.wait_until_idle()


async def _undo_all_changes(driver: UiDriver) -> None:
    from workbench.runs.events import Undone
    from workbench.ui.changes.undo_preview import UndoPreviewDialog

    async with driver.measure_time("preview undo"):
        driver.window.inspector.get_changes_pane().undo_after_event(0)
        preview = await driver.wait_for_window(UndoPreviewDialog)
    async with driver.measure_time("undo"):
        preview.action_button.click()
        await driver.wait_until(
            lambda: isinstance(driver.composition_root.current_run.run.events[-1], Undone)
        )


def _is_diff_visible(dialog: QWidget) -> bool:
    """Return whether `dialog` shows the diff or, above MAX_AUTO_DIFF_BYTES, the prompt to load it."""
    from workbench.ui.diff.row_model import MAX_AUTO_DIFF_BYTES, get_entry_size
    from workbench.ui.diff.view import DiffView

    view = dialog.findChild(DiffView)
    assert view
    entry = view.selection.entries[0]
    return entry.diff is not None or get_entry_size(entry) > MAX_AUTO_DIFF_BYTES


def _get_first_completion(popup: QWidget) -> object:
    assert isinstance(popup, QListView)
    return popup.model().index(0, 0).data()
