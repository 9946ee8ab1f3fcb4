"""Fixtures for UI tests: the theme, the Qt-backed asyncio loop, widget cleanup and window drivers."""

import inspect
import logging
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QDialog

from tests.support.qt_loop import create_qt_event_loop
from tests.support.window_driver import WindowDriver
from workbench.settings.store import save_settings
from workbench.ui.tasks import cancel_all_tasks
from workbench.ui.theme import theme


def pytest_asyncio_loop_factories():
    """Run async tests on the same kind of event loop as the application."""
    return {"qt": create_qt_event_loop}


@pytest.fixture(scope="session", autouse=True)
def application(qapp):
    """The QApplication, configured for tests."""
    qapp.setQuitOnLastWindowClosed(False)  # quitting would stop the loop under a running test
    qapp.setDoubleClickInterval(60_000)  # so that triple clicks register under any CPU load
    return qapp


@pytest.fixture(autouse=True)
def applied_theme(application, caplog):
    """Apply the light theme, and fail the test if it leaves a dialog open or logs an error."""
    theme.apply_theme(application, "light")
    yield
    open_dialogs = [
        widget
        for widget in application.topLevelWidgets()
        if isinstance(widget, QDialog) and widget.isVisible()
    ]
    titles = [dialog.windowTitle() for dialog in open_dialogs]
    for dialog in open_dialogs:
        dialog.close()
    _flush_deferred_deletes()
    assert not titles, "dialogs were left open"
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not [error.getMessage() for error in errors]


@pytest.fixture(autouse=True)
def async_contexts(request, monkeypatch, show_widget):
    """A list of async context managers to wrap an async test in.

    Between fixture setup and the test, Qt events are processed without a running asyncio loop, so anything
    that can start a task must be created and destroyed inside the test coroutine.
    """
    test_function, contexts = request.node.obj, []

    async def run_wrapped_test(**fixtures):
        try:
            async with AsyncExitStack() as stack:
                for context in contexts:
                    await stack.enter_async_context(context)
                await test_function(**fixtures)
        finally:
            await cancel_all_tasks()
            show_widget.clear()

    if inspect.iscoroutinefunction(test_function):
        monkeypatch.setattr(request.node, "obj", run_wrapped_test)
    return contexts


class WidgetTracker:
    """Shows widgets and keeps them alive until `clear` is called."""

    def __init__(self):
        self._widgets = []

    def __call__(self, widget, width, height):
        """Show `widget` at the given size and return it."""
        self._widgets.append(widget)
        widget.resize(width, height)
        widget.show()
        return widget

    def clear(self):
        """Delete all tracked widgets."""
        while self._widgets:
            self._widgets.pop().deleteLater()
        _flush_deferred_deletes()


@pytest.fixture
def show_widget(applied_theme):
    """A function that shows a widget until the test ends: `show_widget(CodeView(), 400, 200)`."""
    tracker = WidgetTracker()
    yield tracker
    tracker.clear()


def _flush_deferred_deletes():
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(scope="session", autouse=True)
def preloaded_sdk():
    """Import the SDK up front, so that the slow import does not count against the first test's timeouts."""
    import_module("anthropic")


@pytest.fixture
def driver(server, monkeypatch, async_contexts):
    """A WindowDriver with no open window. It uses the scripted server and sends no desktop notifications."""
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    driver = WindowDriver()
    async_contexts.append(quit_application_on_exit(driver))
    return driver


@pytest.fixture
def app(driver, workspace, async_contexts):
    """`driver`, with a window open on `workspace`."""
    save_settings(recent_workspaces=[str(workspace)])
    async_contexts.append(open_window_on_enter(driver))
    return driver


@asynccontextmanager
async def quit_application_on_exit(driver):
    """Quit the application on exit, if `driver` has started it."""
    try:
        yield
    finally:
        if driver.composition_root:
            await driver.quit_application()


@asynccontextmanager
async def open_window_on_enter(driver):
    """Open the main window on entry."""
    await driver.open_window()
    driver.window.resize(1400, 900)
    yield
