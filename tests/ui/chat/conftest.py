"""Fixtures for chat view tests."""

from functools import partial

import pytest

from tests.support.chat_driver import ChatDriver
from tests.support.polling import WAIT_TIMEOUT_SECONDS
from workbench.ui.chat.view import ChatView


@pytest.fixture
def wait_until_sync(qtbot):
    """The equivalent of `wait_until` for tests without an asyncio loop."""
    return partial(qtbot.waitUntil, timeout=WAIT_TIMEOUT_SECONDS * 1000)


@pytest.fixture
def chat(qtbot, show_widget):
    """A ChatDriver for a visible, empty ChatView."""
    view = ChatView()
    with qtbot.waitExposed(view):
        show_widget(view, 700, 500)
    return ChatDriver(view)
