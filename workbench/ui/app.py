"""Entry point of the window: creates the Qt application and runs its event loop until shutdown."""

import asyncio
import signal
import sys
from pathlib import Path

from PySide6.QtWidgets import QApplication

from workbench.ui.actions.menus import MenuManager
from workbench.ui.composition_root import CompositionRoot
from workbench.ui.event_loop import EventLoop
from workbench.ui.exception_handler import install_exception_handlers
from workbench.ui.preload import warm_up_application
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.window_state import load_window_state
from workbench.ui.tasks import spawn_task
from workbench.ui.theme import theme
from workbench.ui.window.main_window import MainWindow


def main(target_path: Path | None, demo: bool) -> int:
    """Run the window until the user quits, and return the exit code.

    `target_path` is a workspace directory to open or a run file to import. `demo` starts the scripted demo
    instead. Unhandled exceptions are displayed and logged, and do not end the process.
    """
    # Each call into Qt can release the GIL to a worker thread, which then holds it for this many seconds.
    sys.setswitchinterval(0.0005)
    # Calling `setStyle` instead would make PySide initialize QStyle, which slows start-up.
    application = QApplication(["workbench", "-style", "fusion"])
    application.setApplicationName("Workbench")
    application.setDesktopFileName("workbench")
    application.setCursorFlashTime(0)  # A blinking cursor would be an idle window's only CPU use.
    application.setQuitOnLastWindowClosed(False)
    with asyncio.Runner(loop_factory=lambda: EventLoop(application)) as runner:
        install_exception_handlers(runner.get_loop())
        try:
            runner.run(_run_application(application, target_path, demo))
        finally:
            sys.excepthook = sys.__excepthook__  # The window can no longer display errors.
    return 0


def open_window(
    application: QApplication, target_path: Path | None = None, demo: bool = False
) -> CompositionRoot:
    """Build and show the main window, and return its composition root.

    Requires a running event loop. `target_path` and `demo` (see `main`) take effect after the first paint.
    """
    preferences, window_state = PreferenceStore(), load_window_state()
    theme.apply_theme(application, preferences.settings.theme, preferences.settings.zoom)
    root = CompositionRoot(application, MainWindow(window_state.layout), preferences)
    root.workspace_controller.reopen_last_workspace()
    MenuManager(root)
    root.window.first_painted.connect(
        lambda: spawn_task(root.finish_startup(target_path, demo, window_state.run))
    )
    root.window.show()
    return root


async def _run_application(application: QApplication, target_path: Path | None, demo: bool) -> None:
    root = open_window(application, target_path, demo)
    root.window.first_painted.connect(lambda: spawn_task(warm_up_application(application, root)))
    shutdown_controller = root.shutdown_controller
    if sys.platform != "win32":
        loop = asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(signal_number, shutdown_controller.shutdown_requested.set)
    await shutdown_controller.shutdown_requested.wait()
    await shutdown_controller.perform_shutdown()
