"""Sends messages to the current run, and stops, resumes and compacts it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.common.errors import WorkbenchError, WorkspaceNotFoundError
from workbench.runs.events import LeftOut, MessageSent
from workbench.runs.run import Run
from workbench.ui.composer.view import Composer
from workbench.ui.controllers.draft import DraftController
from workbench.ui.controllers.workspace import WorkspaceController, has_workspace
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.drafts import (
    NEW_RUN_ID,
    MessageDraft,
    PendingMessage,
    copy_attachments,
    get_draft_blob_store,
)
from workbench.ui.state.open_run import AgentJob, OpenRun
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import preload_modules, report_error, spawn_task
from workbench.ui.window.center_pane import CenterPane

if TYPE_CHECKING:
    from workbench.agent.agent import Agent

PENDING_MESSAGE_DELAY_MS = 60  # A message that reaches the log within this delay needs no placeholder.


class MessageController(QObject):
    """Starts agent jobs for the current run. A message that cannot be delivered becomes a draft again."""

    job_started = Signal()
    api_key_required = Signal()

    def __init__(
        self,
        run_manager: RunManager,
        agent_factory: AgentFactory,
        draft_controller: DraftController,
        workspace_controller: WorkspaceController,
        *,
        center_pane: CenterPane,
        composer: Composer,
    ) -> None:
        super().__init__()
        self._run_manager = run_manager
        self._agent_factory = agent_factory
        self._draft_controller = draft_controller
        self._workspace_controller = workspace_controller
        self._center_pane = center_pane
        self._composer = composer
        composer.message_submitted.connect(self.send_message)
        composer.stop_requested.connect(self.stop_run)
        run_manager.state_changed.connect(self._update_busy_state)
        run_manager.run_switched.connect(self._show_pending_messages)

    def send_message(self) -> None:
        """Send the composer's draft in the background, creating a run if there is no current run.

        Asks for a workspace first if there is none. During a turn, the draft is sent as a steering message.
        """
        if not self._composer.draft or self._is_run_starting():
            return
        if not self._has_workspace():
            spawn_task(self._choose_workspace_and_send())
            return
        run_manager = self._run_manager
        open_run = run_manager.current_run or run_manager.add_run(
            Run.create_empty(run_manager.new_run_workspace)
        )
        message = self._draft_controller.create_pending_message(open_run.run.id)
        run_manager.set_current_run(open_run)
        spawn_task(self._deliver_pending_message(open_run.run, message))
        QTimer.singleShot(PENDING_MESSAGE_DELAY_MS, self, self._show_pending_messages)

    def restore_and_send_draft(self, run_id: str, draft: MessageDraft) -> None:
        """Add `draft` to the draft for `run_id`, and send it if that run is current.

        `draft` is sent from the composer, so that it remains in the composer if sending fails.
        """
        self._draft_controller.restore_draft(run_id, draft)
        if self._draft_controller.run_id == run_id:
            self.send_message()

    async def _deliver_message(
        self, run: Run, draft: MessageDraft, logged_callback: Callable[[], None] = lambda: None
    ) -> None:
        """Send `draft` to the active turn of `run` as a steering message, or else start and await a turn.

        The attachments must already be in `run.blobs`. Calls `logged_callback` once the message is in the
        log.
        """
        open_run = self._run_manager.add_run(run)
        initial_stop_count = open_run.stop_count
        agent = await open_run.wait_for_steerable_agent()
        if open_run.stop_count != initial_stop_count:  # Stop also cancels a queued message.
            return
        if agent:
            agent.send_steering_message(draft.text, draft.attachments)
            logged_callback()
        else:
            open_run = self._run_manager.add_run(run)
            self._start_job(open_run, partial(_send_to_agent, draft, logged_callback))
            await open_run.wait_until_idle()

    def stop_run(self) -> None:
        """Stop the current run, if there is one."""
        if open_run := self._run_manager.current_run:
            open_run.stop_agent()

    def resume_run(self) -> None:
        """Resume the current run's turn in the background, if the run is idle."""
        self._start_job_if_idle(lambda agent: agent.resume_turn())

    def compact_context(self) -> None:
        """Compact the current run's history in the background. Raises WorkbenchError if the run is busy."""
        if (open_run := self._run_manager.current_run) and open_run.is_busy:
            raise WorkbenchError(
                "An active run is compacted automatically when needed. To compact now, stop the run first."
            )
        self._start_job_if_idle(lambda agent: agent.compact_history())

    def exclude_from_context(self, seq: int) -> None:
        """Exclude the content of the event `seq` from future requests, if the current run is idle."""
        if (open_run := self._run_manager.current_run) and not open_run.is_busy:
            open_run.run.record_event(LeftOut(seq))

    async def start_demo(self) -> None:
        """Create and open a scripted demo run, and wait for its turn to end."""
        from workbench.agent.demo import DEMO_PROMPT, create_demo_run

        run = create_demo_run()
        self._run_manager.set_current_run(self._run_manager.add_run(run))
        self._composer.setFocus()
        await self._deliver_message(run, MessageDraft(DEMO_PROMPT))

    async def clean_up_unstarted_runs(self) -> None:
        """Delete runs whose first message was never logged, and merge their drafts into the new-run draft.

        Does nothing if the composer is empty, because such a message would have been restored there.
        """
        if not self._composer.draft:
            return
        await preload_modules("workbench.history.search")
        from workbench.history.search import delete_unstarted_runs

        for run_id in await asyncio.to_thread(delete_unstarted_runs):
            if newer_draft := self._draft_controller.pop_draft_for_new_run(run_id):
                merged_draft = self._draft_controller.pop_draft(NEW_RUN_ID) + newer_draft
                self._draft_controller.restore_draft(NEW_RUN_ID, merged_draft)

    def _update_busy_state(self) -> None:
        open_run = self._run_manager.current_run
        self._composer.set_busy_state(open_run is not None and open_run.is_busy)

    def _show_pending_messages(self) -> None:
        open_run = self._run_manager.current_run
        run = open_run.run if open_run else None
        drafts = [
            message.draft
            for message in self._draft_controller.pending_messages
            if run and message.run_id == run.id
        ]
        self._center_pane.show_pending_message(
            sum(drafts, MessageDraft()), is_chat_empty=not (run and run.rows)
        )

    def _is_run_starting(self) -> bool:
        """Return whether the current run is still waiting for its first message to be logged.

        Such a run is deleted if delivery fails, so a second message must remain a draft.
        """
        open_run = self._run_manager.current_run
        return open_run is not None and open_run.is_busy and not open_run.run.rows

    def _has_workspace(self) -> bool:
        workspace = self._run_manager.workspace
        return workspace is not None and workspace.is_dir()

    async def _choose_workspace_and_send(self) -> None:
        open_run = self._run_manager.current_run
        if missing_workspace := self._run_manager.workspace:
            report_error(WorkspaceNotFoundError(missing_workspace))
        if open_run:
            await self._workspace_controller.choose_run_workspace(open_run.run)
        else:
            await self._workspace_controller.open_workspace()
        if self._run_manager.current_run is open_run and self._has_workspace():
            self.send_message()

    async def _deliver_pending_message(self, run: Run, message: PendingMessage) -> None:
        draft, draft_run_id = message.draft, message.draft_run_id
        lock_stack = ExitStack()

        def remove_pending_message() -> None:
            lock_stack.close()
            self._draft_controller.remove_pending_message(message)
            self._show_pending_messages()

        try:
            if draft_run_id == NEW_RUN_ID:
                # Without the lock, another window that is starting up would delete the run as abandoned.
                lock_stack.enter_context(run.acquire_writer())
            if draft.attachments:
                await asyncio.to_thread(
                    copy_attachments, draft.attachments, get_draft_blob_store(draft_run_id), run.blobs
                )
            await self._deliver_message(run, draft, remove_pending_message)
        finally:
            if message in self._draft_controller.pending_messages:
                remove_pending_message()
                self._restore_undelivered_message(run, draft, draft_run_id)
            else:
                self._draft_controller.delete_unused_attachments(draft_run_id)

    def _restore_undelivered_message(self, run: Run, draft: MessageDraft, draft_run_id: str) -> None:
        """Restore the unlogged `draft` for `draft_run_id`. If that is `NEW_RUN_ID`, also delete `run`."""
        from workbench.history.search import delete_run

        if draft_run_id == NEW_RUN_ID:
            newer_draft = self._draft_controller.pop_draft_for_new_run(run.id)
            self._run_manager.close_run(run.id)
            self._draft_controller.restore_draft(NEW_RUN_ID, draft + newer_draft)
            delete_run(run.id)
        else:
            self._draft_controller.restore_draft(draft_run_id, draft)

    def _start_job_if_idle(self, job: AgentJob) -> None:
        if (open_run := self._run_manager.current_run) and not open_run.is_busy:
            self._start_job(open_run, job)

    def _start_job(self, open_run: OpenRun, job: AgentJob) -> None:
        self.job_started.emit()
        open_run.start_job(partial(self._create_agent, open_run), job)

    async def _create_agent(self, open_run: OpenRun) -> "Agent | None":
        if not has_workspace(open_run.run):
            raise WorkbenchError("This run has no workspace. Choose one to continue.")
        await self._agent_factory.get_services()
        from workbench.agent.services import MissingApiKeyError

        try:
            return await self._agent_factory.create_agent(open_run)
        except MissingApiKeyError:
            self.api_key_required.emit()
            return None


async def _send_to_agent(draft: MessageDraft, logged_callback: Callable[[], None], agent: "Agent") -> None:
    """Run a turn for `draft`, and call `logged_callback` as soon as the message is in the log.

    `Agent.send_message` returns only when the turn ends, so a run listener detects the `MessageSent` event.
    """
    run = agent.run

    def handle_rows_changed(changed_row_indexes: Sequence[int]) -> None:
        if isinstance(run.events[-1], MessageSent):
            subscription_stack.close()
            logged_callback()

    with ExitStack() as subscription_stack:
        subscription_stack.callback(run.add_listener(handle_rows_changed))
        await agent.send_message(draft.text, draft.attachments)
