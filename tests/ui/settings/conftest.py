"""Fixtures for the settings dialog tests."""

from contextlib import asynccontextmanager

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from tests.support.settings_driver import SettingsDriver
from workbench.agent.services import Services
from workbench.ui.tasks import cancel_all_tasks


@pytest.fixture
def dialog(server, workspace, async_contexts):
    """A SettingsDriver. The first `show_page` creates the dialog, so a test can save settings before that."""
    driver = SettingsDriver(Services(), workspace)
    async_contexts.append(close_dialog_on_exit(driver))
    return driver


@asynccontextmanager
async def close_dialog_on_exit(driver):
    """On exit, cancel all tasks, delete the dialog of `driver` and close its services."""
    try:
        yield
    finally:
        await cancel_all_tasks()  # A pending action that fails would keep the dialog open.
        if driver.window:
            await driver.close_dialog()
            driver.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        await cancel_all_tasks()
        await driver.services.close()
