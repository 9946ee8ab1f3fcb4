"""Presents pending approval requests."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication

from workbench.common.formatting import format_count, format_single_line
from workbench.ui.composer.view import Composer
from workbench.ui.controllers.run_view import RunViewController
from workbench.ui.state.approval_queue import ApprovalQueue, PendingApproval
from workbench.ui.tasks import spawn_task
from workbench.ui.widgets.layouts import is_in_short_window
from workbench.ui.window.banners import BannerArea
from workbench.ui.window.center_pane import CenterPane
from workbench.ui.window.notifications import show_desktop_notification

if TYPE_CHECKING:
    from workbench.ui.approval.dialog import ApprovalDialog

_BANNER_TOPIC = "pending_approvals"


class ApprovalController(QObject):
    """Displays the current run's oldest request above the composer, and a banner for all other requests."""

    dialog_changed = Signal()

    def __init__(
        self,
        approval_queue: ApprovalQueue,
        view_controller: RunViewController,
        *,
        center_pane: CenterPane,
        composer: Composer,
        banners: BannerArea,
    ) -> None:
        super().__init__()
        self.dialog: ApprovalDialog | None = None  # the visible dialog
        self._approval_queue = approval_queue
        self._view_controller = view_controller
        self._center_pane = center_pane
        self._composer = composer
        self._banners = banners
        # Hidden dialogs are retained too, to preserve the user's edits.
        self._dialogs: dict[PendingApproval, ApprovalDialog] = {}
        approval_queue.request_added.connect(self._notify_approval_requested)
        approval_queue.request_added.connect(lambda request: spawn_task(self._build_dialog(request)))
        approval_queue.queue_changed.connect(self._update_dialogs)
        view_controller.source_changed.connect(self._update_dialogs)

    def approve_proposal(self) -> None:
        """Approve the proposal in the visible dialog, if there is one."""
        if self.dialog:
            self.dialog.approve_proposal()

    def reject_proposal(self) -> None:
        """Reject the proposal in the visible dialog, if there is one."""
        if self.dialog:
            self.dialog.reject_proposal()

    async def focus_dialog(self) -> None:
        """Focus the visible dialog. If there is none, first open the oldest pending request and its run."""
        if not self.dialog and self._approval_queue.pending_requests:
            await self._reopen_request(self._approval_queue.pending_requests[0])
        if self.dialog:
            self.dialog.setFocus()

    def toggle_dialog_maximized(self) -> None:
        """Maximize or restore the visible dialog, and focus it."""
        if self.dialog:
            self.dialog.maximize_button.toggle()
            self.dialog.setFocus()

    def restore_dialog_size(self) -> None:
        """Restore the visible dialog to its normal size if it is maximized."""
        if self.dialog:
            self.dialog.maximize_button.setChecked(False)

    def _set_dialog_maximized(self, is_maximized: bool) -> None:
        if self.dialog and is_maximized and is_in_short_window(self._center_pane):
            self.dialog.setFocus()  # The composer is about to be hidden.
        self._center_pane.set_approval_maximized(is_maximized)

    def _notify_approval_requested(self, request: PendingApproval) -> None:
        title = format_single_line(request.question.run_title, 60)
        show_desktop_notification(self._center_pane.window(), title, "This run is waiting for your approval.")

    def _update_dialogs(self) -> None:
        pending_requests = [
            request for request in self._approval_queue.pending_requests if request in self._dialogs
        ]
        run = self._view_controller.run
        oldest_request = next(
            (request for request in pending_requests if run and request.question.run_id == run.id), None
        )
        visible_request = (
            oldest_request
            if oldest_request and not oldest_request.is_dismissed and not self._view_controller.replay
            else None
        )
        self._show_dialog(self._dialogs[visible_request] if visible_request else None)
        for resolved_request in self._dialogs.keys() - set(pending_requests):
            self._dialogs.pop(resolved_request).deleteLater()
        self._update_pending_banner(
            [request for request in pending_requests if request is not visible_request], visible_request
        )
        self.dialog_changed.emit()

    def _show_dialog(self, dialog: "ApprovalDialog | None") -> None:
        focused_widget = QApplication.focusWidget()
        if (
            self.dialog
            and dialog is not self.dialog
            and focused_widget
            and self.dialog.isAncestorOf(focused_widget)
        ):
            self._center_pane.set_approval_maximized(False)  # A maximized dialog may hide the composer.
            self._composer.setFocus()  # Otherwise Qt could move the focus to a button.
        self.dialog = dialog
        self._center_pane.show_approval_dialog(
            dialog, is_maximized=dialog is not None and dialog.maximize_button.isChecked()
        )

    async def _build_dialog(self, request: PendingApproval) -> None:
        """Build and display the dialog for `request`.

        Logging a large proposal, building its dialog and displaying it are each slow, so each runs in a
        separate event loop iteration.
        """
        from workbench.ui.approval.dialog import ApprovalDialog

        dialog = self._dialogs[request] = ApprovalDialog(request.question)
        self._center_pane.add_approval_dialog(dialog)
        dialog.answer_submitted.connect(request.set_answer)
        dialog.maximize_button.toggled.connect(self._set_dialog_maximized)
        dialog.dismiss_requested.connect(partial(self._dismiss_request, request))
        await asyncio.sleep(0)
        self._update_dialogs()

    def _dismiss_request(self, request: PendingApproval) -> None:
        request.is_dismissed = True
        self._update_dialogs()

    def _update_pending_banner(
        self, hidden_requests: list[PendingApproval], visible_request: PendingApproval | None
    ) -> None:
        visible_run_id = visible_request.question.run_id if visible_request else None
        other_requests = (request for request in hidden_requests if request.question.run_id != visible_run_id)
        if target_request := next(other_requests, None):
            title = format_single_line(target_request.question.run_title, 50)
            text = f"A proposal in “{title}” is waiting for your approval."
            if len(hidden_requests) > 1:
                text += f" {format_count(len(hidden_requests) - 1, 'more proposal')} pending."
            actions = {"Review": lambda: spawn_task(self._reopen_request(target_request))}
            self._banners.show_banner(_BANNER_TOPIC, text, actions, severity="warning", closable=False)
        elif hidden_requests:
            text = f"{format_count(len(hidden_requests), 'more proposal')} after this one."
            self._banners.show_banner(_BANNER_TOPIC, text, closable=False)
        else:
            self._banners.remove_banner(_BANNER_TOPIC)

    async def _reopen_request(self, request: PendingApproval) -> None:
        request.is_dismissed = False
        await self._view_controller.open_run(request.question.run_id)
        if self._view_controller.replay:
            self._view_controller.toggle_replay()
        self._update_dialogs()
