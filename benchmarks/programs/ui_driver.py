"""Sends input to the window and measures its response."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, SignalInstance
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QWidget

from benchmarks.sample import Sample, get_peak_memory
from workbench.ui.composition_root import CompositionRoot

T = TypeVar("T")
W = TypeVar("W", bound=QWidget)

HEARTBEAT_INTERVAL_MS = 2


class UiDriver:
    """Drives the window from inside its process, and collects `samples` by name."""

    def __init__(self, composition_root: CompositionRoot) -> None:
        self.composition_root = composition_root
        self.window = composition_root.window
        self.samples: dict[str, Sample] = {}

    @asynccontextmanager
    async def measure_time(self, name: str, *, detect_stalls: bool = True) -> AsyncIterator[None]:
        """Store the cost of the `with` block and the following paint in `samples[name]`.

        `detect_stalls` runs a heartbeat timer that measures event loop stalls, at some cost in CPU time.
        """
        timestamps, cpu_start = [time.perf_counter()], time.process_time()
        timer = QTimer(interval=HEARTBEAT_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: timestamps.append(time.perf_counter()))
        if detect_stalls:
            timer.start()
        yield
        await self.wait_for_paint()
        timestamps.append(time.perf_counter())
        timer.stop()
        gaps = sorted(end - start for start, end in pairwise(timestamps)) if detect_stalls else [0]
        self.samples[name] = Sample(
            timestamps[-1] - timestamps[0],
            time.process_time() - cpu_start,
            get_peak_memory(),
            gaps[-1],
            gaps[len(gaps) * 99 // 100],
        )

    async def wait_for_paint(self) -> None:
        """Wait for pending repaints: panes update in the next loop iteration, and Qt paints after that."""
        for _ in range(3):
            await asyncio.sleep(0)
        QApplication.sendPostedEvents()

    async def wait_until_idle(self) -> None:
        """Wait until the process uses less than 2 ms of CPU time in 250 ms."""
        while True:
            cpu_start = time.process_time()
            await asyncio.sleep(0.25)
            if time.process_time() - cpu_start < 0.002:
                return

    async def wait_until(self, condition: Callable[[], T | None]) -> T:
        """Poll until `condition()` is truthy, and return that value. There is no timeout."""
        while not (result := condition()):
            await asyncio.sleep(HEARTBEAT_INTERVAL_MS / 1000)
        return result

    async def wait_for_signal(self, signal: SignalInstance) -> None:
        """Wait for the next emission of `signal`."""
        emitted_event = asyncio.Event()
        connection = signal.connect(lambda: emitted_event.set())
        await emitted_event.wait()
        QObject.disconnect(connection)

    async def wait_for_window(self, widget_type: type[W]) -> W:
        """Wait for a visible top-level widget of `widget_type`, and return it."""

        def find_window() -> W | None:
            for widget in QApplication.topLevelWidgets():
                if isinstance(widget, widget_type) and widget.isVisible():
                    return widget
            return None

        return await self.wait_until(find_window)

    def type_text(self, widget: QWidget, text: str) -> None:
        """Send `widget` one key press per character of `text`. A newline presses Return."""
        for character in text:
            key = Qt.Key.Key_Return if character == "\n" else Qt.Key.Key_unknown
            QApplication.sendEvent(
                widget, QKeyEvent(QEvent.Type.KeyPress, key, Qt.KeyboardModifier(0), character)
            )

    async def send_message(self, text: str = "Go") -> None:
        """Submit `text` from the composer, and wait until the turn starts."""
        self.type_text(self.window.composer.editor, f"{text}\n")
        root = self.composition_root
        await self.wait_until(lambda: root.run_manager.current_run and root.current_run.is_busy)

    async def wait_for_turns(self) -> None:
        """Wait until every busy run is idle, and assert that each has the status "done"."""
        for open_run in self.composition_root.run_manager.busy_runs:
            await open_run.wait_until_idle()
            assert open_run.run.metrics.status == "done", open_run.run.events[-1]

    async def run_turn(self) -> None:
        """Send a message and wait until its turn ends."""
        await self.send_message()
        await self.wait_for_turns()

    async def open_run(self, run_id: str) -> None:
        """Select the saved run `run_id`, and wait until the chat has visible items."""
        self.window.runs_pane.run_selected.emit(run_id, None)
        controller = self.composition_root.view_controller
        await self.wait_until(lambda: controller.run and controller.chat_view.chat_widget.visible_items)
