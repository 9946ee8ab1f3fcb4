"""Stores message drafts, in one file per run so that two windows do not overwrite each other's drafts."""

from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.files import write_file_atomically
from workbench.runs.blob_store import BlobStore
from workbench.runs.log import encode_line
from workbench.runs.types import Attachment

NEW_RUN_ID = "new"  # identifies the draft of a run that does not exist yet


class MessageDraft(Struct, frozen=True):
    """The text and attachments of an unsent message. False if blank; `+` concatenates two drafts."""

    text: str = ""
    attachments: list[Attachment] = []

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.attachments)

    def __add__(self, other: "MessageDraft") -> "MessageDraft":
        text = "\n\n".join(filter(None, [self.text, other.text]))
        return MessageDraft(text, self.attachments + other.attachments)


class PendingMessage(Struct, frozen=True, eq=False):
    """A message that has left the composer but is not in the run's log yet."""

    draft: MessageDraft
    draft_run_id: str  # identifies the draft file that holds it; NEW_RUN_ID for a run's first message
    run_id: str  # the run that receives it


def load_draft(run_id: str) -> MessageDraft:
    """Return the saved draft for `run_id`, or an empty draft if its file is missing or invalid."""
    try:
        return msgspec.json.decode(_get_draft_path(run_id).read_bytes(), type=MessageDraft)
    except (OSError, ValueError):
        return MessageDraft()


def save_draft(run_id: str, draft: MessageDraft) -> None:
    """Save `draft` for `run_id`, or delete the file if `draft` is empty. Raises OSError on failure."""
    if draft:
        ensure_data_directory("drafts")
        write_file_atomically(_get_draft_path(run_id), encode_line(draft), sync=False)
    else:
        _get_draft_path(run_id).unlink(missing_ok=True)


def get_draft_blob_store(run_id: str) -> BlobStore:
    """Return the store that holds the attachments of the draft for `run_id` until it is sent."""
    return BlobStore(f"draft-{run_id}")


def copy_attachments(attachments: list[Attachment], source: BlobStore, target: BlobStore) -> None:
    """Copy the content of `attachments` from `source` to `target`. Blocks on file I/O."""
    for attachment in attachments:
        target.put_masked_bytes(attachment.digest, source.get_masked_bytes(attachment.digest))


def _get_draft_path(run_id: str) -> Path:
    return get_data_directory() / "drafts" / f"{run_id}.json"
