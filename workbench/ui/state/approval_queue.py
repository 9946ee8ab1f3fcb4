"""The queue of approval requests from all runs and subagents."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

if TYPE_CHECKING:
    from workbench.approval.requests import Answer, Question


@dataclass(eq=False)
class PendingApproval:
    """An approval request that awaits the user's answer."""

    question: "Question"
    answer_future: "asyncio.Future[Answer]"
    is_dismissed: bool = False  # whether the user hid its dialog without answering

    def set_answer(self, answer: "Answer") -> None:
        """Resolve the request with `answer`, unless it is already answered or cancelled."""
        if not self.answer_future.done():
            self.answer_future.set_result(answer)


class ApprovalQueue(QObject):
    """Holds the unanswered approval requests, oldest first."""

    request_added = Signal(object)  # the PendingApproval
    queue_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.pending_requests: list[PendingApproval] = []

    async def request_approval(self, question: "Question") -> "Answer":
        """Queue `question` and wait for the user's answer. This is the window's `Approver`."""
        request = PendingApproval(question, asyncio.get_running_loop().create_future())
        self.pending_requests.append(request)
        self.request_added.emit(request)
        self.queue_changed.emit()
        try:
            return await request.answer_future
        finally:
            self.pending_requests.remove(request)
            self.queue_changed.emit()
