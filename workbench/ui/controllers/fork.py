"""Creates runs from an existing run, whose history is preserved: fork, edit and resend, and rerun."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtWidgets import QCheckBox, QComboBox, QPlainTextEdit, QWidget

from workbench.agent.config import load_default_system_prompt
from workbench.runs.events import Chosen
from workbench.runs.fork import fork_before_message, fork_run
from workbench.runs.rows import Message
from workbench.runs.run import Run
from workbench.ui.composer.view import Composer
from workbench.ui.controllers.message import MessageController
from workbench.ui.controllers.run_management import RunManagementController
from workbench.ui.controllers.run_selection import RunSelectionController
from workbench.ui.controllers.workspace import has_workspace
from workbench.ui.state.agent_factory import AgentFactory
from workbench.ui.state.drafts import MessageDraft, copy_attachments, get_draft_blob_store
from workbench.ui.state.open_run import OpenRun, RunSelection
from workbench.ui.state.preferences import PreferenceStore
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import preload_modules, spawn_task
from workbench.ui.theme import theme
from workbench.ui.widgets import create_label, hide_widget, run_dialog, set_accessible_name
from workbench.ui.widgets.dialogs import PromptDialog
from workbench.ui.window.status_bar import StatusBar
from workbench.workspace.change_history import iter_change_events
from workbench.workspace.undo import plan_undo_after_event

if TYPE_CHECKING:
    from workbench.agent.agent import Agent


class ForkDialogLabels(NamedTuple):
    """The text that distinguishes the fork, resend and rerun dialogs."""

    title: str
    explanation: str
    action_label: str


FORK_DIALOG_LABELS = ForkDialogLabels(
    "Fork from here", "A new run starts with the history up to this point. The original is unchanged.", "Fork"
)
RESEND_DIALOG_LABELS = ForkDialogLabels(
    "Edit and resend", "A new run continues from here with this message. The original is unchanged.", "Send"
)
RERUN_DIALOG_LABELS = ForkDialogLabels(
    "Rerun",
    "The same prompts are sent again, using a temporary copy of the files, and the two runs are compared. "
    "Nothing outside that copy changes, but the requests are billed as usual.",
    "Rerun",
)


class ForkDialog(PromptDialog):
    """Asks for the model and system prompt of the new run.

    The message editor and `revert_checkbox` are hidden until the caller shows them.
    """

    def __init__(
        self,
        parent: QWidget,
        labels: ForkDialogLabels,
        selection: RunSelection,
        model_ids: list[str],
        system_prompt: str,
    ) -> None:
        title, explanation, action_label = labels
        message_editor = hide_widget(set_accessible_name(QPlainTextEdit(tabChangesFocus=True), "Message"))
        model_combo_box = set_accessible_name(QComboBox(editable=True), "Model")
        model_combo_box.addItems(model_ids)
        model_combo_box.setCurrentText(selection.model)
        custom_prompt_checkbox = QCheckBox("Use another system prompt")
        system_prompt_editor = hide_widget(
            set_accessible_name(QPlainTextEdit(system_prompt, tabChangesFocus=True), "System prompt")
        )
        system_prompt_editor.setMinimumHeight(theme.scale_px(180))
        custom_prompt_checkbox.toggled.connect(system_prompt_editor.setVisible)
        revert_checkbox = hide_widget(QCheckBox("Revert the files to this point, after a preview"))
        content_widgets = (
            create_label(explanation, "muted", wrap=True),
            message_editor,
            create_label("Model", "small"),
            model_combo_box,
            custom_prompt_checkbox,
            system_prompt_editor,
            revert_checkbox,
        )
        super().__init__(parent, title, action_label, *content_widgets)
        self.message_editor = message_editor
        self.model_combo_box = model_combo_box
        self.custom_prompt_checkbox = custom_prompt_checkbox
        self.system_prompt_editor = system_prompt_editor
        self.revert_checkbox = revert_checkbox
        self.message_text = ""  # remains readable after the dialog's widgets are deleted
        self._initial_selection = selection
        self.setMinimumWidth(theme.scale_px(520))
        custom_prompt_checkbox.toggled.connect(self.adjustSize)

    @property
    def selection(self) -> RunSelection:
        """The initial selection, with the model and system prompt that the user chose."""
        system_prompt = (
            self.system_prompt_editor.toPlainText()
            if self.custom_prompt_checkbox.isChecked()
            else self._initial_selection.system_prompt
        )
        model_id = self.model_combo_box.currentText().strip() or self._initial_selection.model
        return replace(self._initial_selection, model=model_id, system_prompt=system_prompt)

    def show_message_editor(self, text: str) -> None:
        """Show an editor that contains `text`. Read the edited text from `message_text`."""
        self.message_text = text
        self.message_editor.setPlainText(text)
        self.message_editor.textChanged.connect(self._handle_message_changed)
        self.message_editor.show()
        self.message_editor.setFocus()

    def _handle_message_changed(self) -> None:
        self.message_text = self.message_editor.toPlainText()
        self.action_button.setEnabled(bool(self.message_text.strip()))


class ForkController:
    """Shows a `ForkDialog`, creates the new run, and makes it the current run."""

    def __init__(
        self,
        run_manager: RunManager,
        preferences: PreferenceStore,
        agent_factory: AgentFactory,
        selection_controller: RunSelectionController,
        message_controller: MessageController,
        run_management_controller: RunManagementController,
        *,
        composer: Composer,
        status_bar: StatusBar,
        dialog_parent: QWidget,
    ) -> None:
        self._run_manager = run_manager
        self._preferences = preferences
        self._agent_factory = agent_factory
        self._selection_controller = selection_controller
        self._message_controller = message_controller
        self._run_management_controller = run_management_controller
        self._composer = composer
        self._status_bar = status_bar
        self._dialog_parent = dialog_parent

    async def fork_at_event(self, source_run: OpenRun, seq: int) -> None:
        """Fork `source_run` at the event `seq`, if the user confirms."""
        dialog = self._create_dialog(source_run, FORK_DIALOG_LABELS)
        await self._confirm_and_fork(source_run, seq, dialog, lambda run: fork_run(run, seq))

    async def resend_message(self, source_run: OpenRun, row_index: int) -> None:
        """Let the user edit the message at `row_index` of `source_run`, and send the result in a fork.

        The fork contains the history that precedes the original message.
        """
        message = source_run.run.rows[row_index]
        assert isinstance(message, Message)
        dialog = self._create_dialog(source_run, RESEND_DIALOG_LABELS)
        dialog.show_message_editor(message.sent.text)
        if forked_run := await self._confirm_and_fork(
            source_run, message.seq, dialog, lambda run: fork_before_message(run, message.seq)
        ):
            attachments = message.sent.attachments
            await asyncio.to_thread(
                copy_attachments, attachments, source_run.run.blobs, get_draft_blob_store(forked_run.id)
            )
            self._message_controller.restore_and_send_draft(
                forked_run.id, MessageDraft(dialog.message_text, attachments)
            )

    async def start_rerun(self, source_run: OpenRun) -> None:
        """Rerun `source_run` if the user confirms, then compare the two runs in a dialog.

        The comparison is skipped if the rerun raises an exception, is cancelled or is stopped.
        """
        await preload_modules("workbench.evals.rerun")
        from workbench.evals.rerun import (
            execute_rerun,
            get_recorded_base_prompt,
            get_recorded_model,
            get_recorded_system_prompt,
        )

        run = source_run.run
        dialog = self._create_dialog(source_run, RERUN_DIALOG_LABELS)
        if base_prompt := get_recorded_base_prompt(run):
            dialog.system_prompt_editor.setPlainText(base_prompt)
        if run.state.has_origin("import"):
            dialog.model_combo_box.setCurrentText(get_recorded_model(run) or source_run.selection.model)
        if not await run_dialog(dialog):
            return
        selection = dialog.selection
        uses_recorded_system_prompt = not dialog.custom_prompt_checkbox.isChecked()
        with self._status_bar.show_progress("Preparing the rerun…"), TemporaryDirectory() as empty_directory:
            workspace = run.state.workspace if has_workspace(run) else empty_directory
            config = await self._agent_factory.create_rerun_config(selection, Path(str(workspace)))
        if uses_recorded_system_prompt:
            config.system_prompt = get_recorded_system_prompt(run) or config.system_prompt

        def handle_agent_created(agent: "Agent") -> None:
            open_run = self._run_manager.add_run(agent.run)
            open_run.selection = selection
            open_run.set_active_task(task, agent)
            self._run_manager.set_current_run(open_run)

        task = spawn_task(execute_rerun(run, config, handle_agent_created))
        await asyncio.wait([task])
        if not task.cancelled() and not task.exception() and task.result().metrics.status != "stopped":
            await self._run_management_controller.show_comparison(run.id, task.result().id)

    def _create_dialog(self, source_run: OpenRun, labels: ForkDialogLabels) -> ForkDialog:
        settings = self._preferences.settings
        candidate_prompts = source_run.selection.system_prompt, settings.system_prompt
        system_prompt = next(
            (prompt for prompt in candidate_prompts if prompt is not None), load_default_system_prompt()
        )
        return ForkDialog(
            self._dialog_parent,
            labels,
            source_run.selection,
            self._selection_controller.model_ids,
            system_prompt,
        )

    async def _confirm_and_fork(
        self, source_run: OpenRun, seq: int, dialog: ForkDialog, create_fork: Callable[[Run], Run]
    ) -> Run | None:
        """Run `dialog`, then open and return the result of `create_fork`. Return None if the user cancels."""
        run = source_run.run
        dialog.revert_checkbox.setVisible(
            has_workspace(run) and any(event.seq > seq for event in iter_change_events(run.events))
        )
        if not await run_dialog(dialog):
            return None
        selection = dialog.selection
        if dialog.revert_checkbox.isChecked() and not await self._revert_files(run, seq):
            return None
        with self._status_bar.show_progress("Forking…"):
            open_run = self._run_manager.add_run(await asyncio.to_thread(create_fork, run))
        open_run.selection = selection
        open_run.run.record_event(Chosen(selection.model, selection.system_prompt))
        self._run_manager.set_current_run(open_run)
        self._composer.setFocus()
        return open_run.run

    async def _revert_files(self, run: Run, seq: int) -> bool:
        """Preview and undo the file changes of `run` after `seq`.

        Returns True if there is nothing to undo, or if the user confirms and at least one file is changed.
        """
        from workbench.ui.changes.undo_preview import confirm_and_apply_undo

        undo_plan = await asyncio.to_thread(plan_undo_after_event, run, seq)
        if not (undo_plan.changes or undo_plan.conflicts):
            return True
        return await confirm_and_apply_undo(self._dialog_parent, run, undo_plan)
