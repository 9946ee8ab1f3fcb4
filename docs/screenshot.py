"""Capture the README's screenshot: the real window, with the demo waiting for its first verdict.

usage: xvfb-run -s "-screen 0 1600x1000x24" .venv/bin/python docs/screenshot.py
"""

import asyncio
import os
import tempfile
from pathlib import Path

from PySide6.QtWidgets import QApplication

from workbench.settings.store import save_settings
from workbench.ui.app import open_window
from workbench.ui.event_loop import EventLoop

WINDOW_SIZE_PX = 1500, 960
CAPTURE_DELAY_SECONDS = 2  # so that the timeline shows a bar for the pending approval


async def capture_screenshot(application: QApplication) -> None:
    """Open the demo, wait for its approval dialog, and save the window as screenshot.png."""
    save_settings(theme="dark")
    composition_root = open_window(application, demo=True)
    composition_root.window.resize(*WINDOW_SIZE_PX)
    while composition_root.approval_controller.dialog is None:
        await asyncio.sleep(0.1)
    await asyncio.sleep(CAPTURE_DELAY_SECONDS)
    composition_root.window.grab().save(str(Path(__file__).with_suffix(".png")))
    await composition_root.shutdown_controller.perform_shutdown()


def main() -> None:
    """Capture the screenshot with a temporary WORKBENCH_HOME, and with no keyring or API key."""
    application = QApplication([])
    application.setQuitOnLastWindowClosed(False)
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("ANTHROPIC_API_KEY", None)
        os.environ.update(WORKBENCH_HOME=home, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
        with asyncio.Runner(loop_factory=lambda: EventLoop(application)) as runner:
            runner.run(capture_screenshot(application))


if __name__ == "__main__":
    main()
