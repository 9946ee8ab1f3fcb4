"""The base class of the settings pages."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QScrollArea, QWidget

from workbench.common.errors import WorkbenchError
from workbench.security.masking import mask_text
from workbench.settings.schema import Settings
from workbench.ui.settings.cards import create_paragraph
from workbench.ui.settings.editor import SettingsEditor, SettingsUpdate
from workbench.ui.tasks import spawn_task
from workbench.ui.widgets import (
    create_column,
    create_label,
    create_row,
    create_surface,
    hide_widget,
    set_style_property,
)
from workbench.ui.widgets.layouts import LayoutItem

MAX_MESSAGE_CHARS = 600


class SettingsPage(QWidget):
    """A page with a heading, a scrolling body and a footer that shows the last action's result.

    Subclasses define `title` and `description`, call `set_body` once, and implement `refresh_controls`.
    """

    title: str
    description: str
    action_failed = Signal()  # an action passed to `start_action` failed

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__()
        self.editor = editor
        self.message_label = create_paragraph()
        self._footer = hide_widget(create_surface(create_row(self.message_label, margins=(24, 10, 24, 10))))
        self._footer.setProperty("edge", "top")
        self.pending_actions: set[asyncio.Task[bool]] = set()  # each task returns whether it succeeded
        self._pending_futures: set[asyncio.Future[Any]] = set()
        self.destroyed.connect(partial(_cancel_futures, self._pending_futures))

    @property
    def settings(self) -> Settings:
        """The settings as last read from the settings file."""
        return self.editor.settings

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether a form on the page contains input that has not been submitted."""
        return False

    def refresh_controls(self) -> None:
        """Update the controls from `settings`.

        The dialog calls this when the page becomes current, and after each change while it is current.
        """
        raise NotImplementedError

    def set_body(self, *items: LayoutItem) -> None:
        """Lay out `items` in a scrolling column below the heading."""
        heading_layout = create_column(
            create_label(self.title, "title"), create_paragraph(self.description, "muted"), spacing=4
        )
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(
            create_surface(create_column(heading_layout, 6, *items, margins=(24, 20, 24, 20)))
        )
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(create_column(scroll_area, self._footer, spacing=0))

    def show_message(self, text: str, role: str = "muted") -> None:
        """Show `text` in the footer, with secrets masked, and announce it to screen readers.

        `role` selects the label style. An empty `text` hides the footer.
        """
        self.message_label.setText(mask_text(text)[:MAX_MESSAGE_CHARS])
        set_style_property(self.message_label, "role", role)
        self._footer.setVisible(bool(text))
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, self.message_label.text()))

    def save_fields(self, **fields: Any) -> None:
        """Save new values for the `Settings` fields in `fields`, as `save_update` does."""
        self.save_update(lambda settings: replace(settings, **fields))

    def save_update(self, update: SettingsUpdate) -> None:
        """Start saving `update`, and report the result in the footer."""
        self.start_action(self.editor.apply_update(update), "Saved.")

    def start_action(self, action: Awaitable[object], success_message: str | None = None) -> None:
        """Run a user-initiated `action` in the background. The dialog waits for it before closing.

        On `WorkbenchError` or `OSError`, show the error and emit `action_failed`. On success, show
        `success_message` unless it is None.
        """
        task = spawn_task(self._report_action_result(self._create_tracked_future(action), success_message))
        _track_future(self._create_tracked_future(task), self.pending_actions)

    def start_loading(self, awaitable: Awaitable[object]) -> None:
        """Run `awaitable` in the background. Unlike an action, it does not delay closing the dialog.

        A `WorkbenchError` or `OSError` is shown in the footer. Destroying the page cancels `awaitable`.
        """
        self._create_tracked_future(
            spawn_task(self._await_and_report_error(self._create_tracked_future(awaitable)))
        )

    def _create_tracked_future(self, awaitable: Awaitable[object]) -> asyncio.Future[object]:
        """Wrap `awaitable` in a future that is cancelled as soon as the page is destroyed."""
        future = asyncio.ensure_future(awaitable)
        _track_future(future, self._pending_futures)
        return future

    async def _report_action_result(self, awaitable: Awaitable[object], success_message: str | None) -> bool:
        if not (succeeded := await self._await_and_report_error(awaitable)):
            self.action_failed.emit()
        elif success_message is not None:
            self.show_message(success_message)
        return succeeded

    async def _await_and_report_error(self, awaitable: Awaitable[object]) -> bool:
        """Return whether `awaitable` succeeded, and show its error in the footer if it did not."""
        try:
            await awaitable
        except (WorkbenchError, OSError) as error:
            self.show_message(str(error), "danger")
            return False
        return True


def _track_future(future: asyncio.Future[Any], futures: set[Any]) -> None:
    """Add `future` to `futures`, and remove it when it is done."""
    futures.add(future)
    future.add_done_callback(futures.discard)


def _cancel_futures(futures: set[asyncio.Future[Any]]) -> None:
    for future in futures:
        future.cancel()
