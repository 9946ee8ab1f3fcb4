"""Manages the composer's draft: attachments, autosave, and one draft per run."""

import asyncio
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QBuffer, QTimer
from PySide6.QtGui import QImage, QImageWriter

from workbench.runs.types import Attachment
from workbench.ui.composer.completion import FileCompleter
from workbench.ui.composer.view import Composer
from workbench.ui.state.drafts import (
    NEW_RUN_ID,
    MessageDraft,
    PendingMessage,
    copy_attachments,
    get_draft_blob_store,
    load_draft,
    save_draft,
)
from workbench.ui.state.run_manager import RunManager
from workbench.ui.tasks import spawn_task
from workbench.ui.widgets import confirm_action
from workbench.ui.widgets.dialogs import pick_files
from workbench.ui.window.status_bar import StatusBar

AUTOSAVE_DELAY_MS = 800
SECRET_FILE_WARNING_TEMPLATE = "{} may contain secrets. Its contents would be sent to the model."


class DraftController:
    """Keeps the composer in sync with the current run's draft file, and tracks pending messages."""

    def __init__(self, run_manager: RunManager, *, composer: Composer, status_bar: StatusBar) -> None:
        self.run_id = NEW_RUN_ID  # the run whose draft is in the composer
        self._run_manager = run_manager
        self._composer = composer
        self._attachment_bar = composer.attachment_bar
        self._status_bar = status_bar
        self._saved_draft = load_draft(NEW_RUN_ID)
        self.pending_messages: list[PendingMessage] = []
        # While a draft file also contains pending messages, this maps its run id to the draft without them.
        self._drafts_after_send: dict[str, MessageDraft] = {}
        self._autosave_timer = QTimer(composer, singleShot=True, interval=AUTOSAVE_DELAY_MS)
        editor = composer.editor
        self._completer = FileCompleter(editor, lambda: run_manager.workspace)
        composer.set_draft(self._saved_draft)
        self._autosave_timer.timeout.connect(self.save_current_draft)
        self._completer.file_selected.connect(lambda path: self.attach_files([path]))
        composer.draft_edited.connect(self._autosave_timer.start)
        composer.attach_requested.connect(lambda: spawn_task(self.pick_attachments()))
        editor.files_inserted.connect(self.attach_files)
        editor.image_inserted.connect(lambda image: spawn_task(self._attach_image(image)))
        run_manager.run_switched.connect(self._handle_run_switched)

    def save_current_draft(self) -> None:
        """Save the composer's draft now, if it has changed. Raises OSError on failure."""
        self._autosave_timer.stop()
        if (draft := self._composer.draft) != self._saved_draft:
            self._store_draft(self.run_id, draft)
            self._saved_draft = draft

    def pop_draft(self, run_id: str) -> MessageDraft:
        """Clear and return the draft for `run_id`."""
        draft = self._get_draft(run_id)
        if run_id == self.run_id:
            self._composer.set_draft(MessageDraft())
            self.save_current_draft()
        else:
            self._store_draft(run_id, MessageDraft())
        return draft

    def pop_draft_for_new_run(self, run_id: str) -> MessageDraft:
        """Clear and return the draft of the unstarted run `run_id`. Its attachments move to `NEW_RUN_ID`."""
        draft = self.pop_draft(run_id)
        copy_attachments(draft.attachments, get_draft_blob_store(run_id), get_draft_blob_store(NEW_RUN_ID))
        get_draft_blob_store(run_id).delete_all_blobs()
        return draft

    def create_pending_message(self, target_run_id: str) -> PendingMessage:
        """Move the composer's draft into a pending message for `target_run_id`, and return the message.

        The message remains in the draft file until `remove_pending_message`, so a crash cannot lose it.
        """
        message = PendingMessage(self._composer.draft, self.run_id, target_run_id)
        self.pending_messages.append(message)
        self._saved_draft = MessageDraft()
        self._composer.set_draft(self._saved_draft)
        with suppress(OSError):  # If the disk is full, the write to the log reports it.
            self._store_draft(self.run_id, self._saved_draft)
        return message

    def remove_pending_message(self, message: PendingMessage) -> None:
        """Remove `message` from `pending_messages` and from its draft file."""
        self.pending_messages.remove(message)
        with suppress(OSError):
            self._store_draft(message.draft_run_id, self._load_draft(message.draft_run_id))

    def restore_draft(self, run_id: str, draft: MessageDraft) -> None:
        """Prepend `draft` to the current draft for `run_id`."""
        if run_id == self.run_id:
            self._composer.set_draft(draft + self._composer.draft)
        else:
            self._store_draft(run_id, draft + self._load_draft(run_id))

    def delete_unused_attachments(self, run_id: str) -> None:
        """Delete the draft blobs for `run_id`, unless its draft or a pending message has attachments."""
        if not (self._merge_pending_messages(run_id) + self._get_draft(run_id)).attachments:
            get_draft_blob_store(run_id).delete_all_blobs()

    def attach_files(self, paths: list[Path]) -> None:
        """Attach `paths` in the background, asking for confirmation of files that may contain secrets."""
        for path in paths:
            spawn_task(self._add_attachment(path, path.name))

    async def pick_attachments(self) -> None:
        """Show a file dialog and attach the selected files."""
        self.attach_files(await pick_files(self._composer, "Attach files", self._run_manager.workspace))

    async def _attach_image(self, image: QImage) -> None:
        await self._add_attachment(await asyncio.to_thread(_encode_png, image), "Pasted image.png")

    async def _add_attachment(self, source: Path | bytes, file_name: str) -> None:
        run_id = self.run_id
        with self._status_bar.show_progress(f"Attaching {file_name}…"):
            attachment = await asyncio.to_thread(
                _prepare_attachment, source, file_name, self._run_manager.workspace, run_id
            )
        if attachment.secret:
            title, text = "Attach this file?", SECRET_FILE_WARNING_TEMPLATE.format(file_name)
            if not await confirm_action(self._composer, title, text, "Attach", danger=True):
                self.delete_unused_attachments(run_id)
                return
        if run_id != self.run_id:
            self.restore_draft(run_id, MessageDraft("", [attachment]))
        elif attachment not in (attachments := self._attachment_bar.attachments):
            self._attachment_bar.set_attachments([*attachments, attachment])

    def _handle_run_switched(self) -> None:
        try:
            self.save_current_draft()
        finally:
            self.run_id = self._run_manager.current_run_id or NEW_RUN_ID
            self._saved_draft = self._load_draft(self.run_id)
            self._composer.set_draft(self._saved_draft)

    def _merge_pending_messages(self, run_id: str) -> MessageDraft:
        return sum(
            (message.draft for message in self.pending_messages if message.draft_run_id == run_id),
            MessageDraft(),
        )

    def _get_draft(self, run_id: str) -> MessageDraft:
        """Return the draft for `run_id`, from the composer if it is displayed there."""
        return self._composer.draft if run_id == self.run_id else self._load_draft(run_id)

    def _load_draft(self, run_id: str) -> MessageDraft:
        """Return the stored draft for `run_id`, excluding pending messages."""
        return self._drafts_after_send[run_id] if run_id in self._drafts_after_send else load_draft(run_id)

    def _store_draft(self, run_id: str, draft: MessageDraft) -> None:
        """Write the pending messages for `run_id`, followed by `draft`, to the draft file."""
        if pending_draft := self._merge_pending_messages(run_id):
            self._drafts_after_send[run_id] = draft
        else:
            self._drafts_after_send.pop(run_id, None)
        save_draft(run_id, pending_draft + draft)


def _prepare_attachment(
    source: Path | bytes, file_name: str, workspace: Path | None, run_id: str
) -> Attachment:
    from workbench.tools.attachments import create_attachment
    from workbench.workspace.paths import Workspace

    return create_attachment(
        source, file_name, Workspace(workspace) if workspace else None, get_draft_blob_store(run_id)
    )


def _encode_png(image: QImage) -> bytes:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    QImageWriter(buffer, b"png").write(image)
    return bytes(buffer.data().data())
