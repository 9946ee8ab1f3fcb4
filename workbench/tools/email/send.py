"""The `send_email` tool.

The proposal lists the hash of each attachment, and the message is sent only if the files still match.
"""

import asyncio
from datetime import timedelta
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.blob_store import compute_digest
from workbench.runs.file_versions import read_regular_file
from workbench.runs.types import Proposal
from workbench.security.masking import mask_bytes, mask_text
from workbench.settings.schema import Settings, SmtpSettings
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.email.datetimes import parse_datetime
from workbench.tools.email.smtp import send_message
from workbench.tools.files.read_helpers import create_read_proposal
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.tools.email.message import OutgoingEmail

MAX_TOTAL_ATTACHMENT_BYTES = 25_000_000  # few servers accept more
_READ_ONLY_FIELDS = ("From", "Attachments")

AttachmentFile = tuple[str, bytes]  # file name and content


class InviteArguments(ToolArguments, frozen=True):
    start: Annotated[str, Meta(description="ISO 8601; with no offset if in the user's time zone")]
    minutes: Annotated[int, Meta(gt=0)] = 60
    location: str = ""


class SendEmailArguments(ToolArguments, frozen=True):
    to: str | list[str]
    subject: str
    body: str
    cc: str = ""
    bcc: str = ""
    attachments: list[str] = []  # noqa: RUF012 (msgspec copies it)
    invite: InviteArguments | None = None


class SendEmailTool(Tool[SendEmailArguments]):
    """Sends an email or invitation that the user can edit first. Requires SMTP settings."""

    name = "send_email"
    description = (
        "Send a plain-text email from the user's account; they see and may edit it first. Separate addresses "
        "with commas. `attachments` are paths. `invite` adds a calendar invitation named after the subject."
    )
    arguments = SendEmailArguments

    def __init__(self, account: SmtpSettings) -> None:
        self._account = account

    @classmethod
    def from_settings(cls, settings: Settings) -> Self | None:
        return cls(settings.smtp) if settings.smtp else None

    async def prepare(self, arguments: SendEmailArguments, context: ToolContext) -> Proposal:
        read_proposals = [await create_read_proposal(path, "", context) for path in arguments.attachments]
        relative_paths = [read_proposal.paths[0] for read_proposal in read_proposals]
        cautions = sorted({caution for read_proposal in read_proposals for caution in read_proposal.cautions})
        fields = self._build_fields(arguments)
        try:
            files = await asyncio.to_thread(_read_attachments, relative_paths, context.workspace)
        except WorkbenchError:
            if not cautions and all(map(context.can_read, relative_paths)):
                raise
            # The error reveals information about a restricted file, so `apply` raises it after the verdict.
            files = []
        if relative_paths:
            fields["Attachments"] = _describe_attachments(files) or "(cannot be read)"
        await asyncio.to_thread(_build_masked_message, fields, [])  # validates the fields
        # Sort empty fields last, so that the body is visible without scrolling.
        fields = dict(sorted(fields.items(), key=lambda field: not field[1]))
        title = "Send this invitation?" if arguments.invite else "Send this email?"
        editable_labels = [label for label in fields if label not in _READ_ONLY_FIELDS]
        return Proposal(
            "external", title, relative_paths, cautions=cautions, fields=fields, editable=editable_labels
        )

    async def apply(
        self, arguments: SendEmailArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult | Proposal:
        files = await asyncio.to_thread(_read_attachments, proposal.paths, context.workspace)
        if _describe_attachments(files) != proposal.fields.get("Attachments", ""):
            raise WorkbenchError("Nothing was sent, because an attachment changed after it was shown.")
        try:
            message = await asyncio.to_thread(_build_masked_message, proposal.fields, files)
        except WorkbenchError as error:
            if "Not sent" in proposal.fields:
                raise
            # The fields were valid in `prepare`, so return the user's invalid edit for correction.
            return replace(proposal, fields={"Not sent": str(error)} | proposal.fields)
        refusal_reasons = await send_message(self._account, message.sender, message.recipients, message.data)
        accepted_recipients = [
            recipient for recipient in message.recipients if recipient not in refusal_reasons
        ]
        return _build_result(accepted_recipients, refusal_reasons)

    def _build_fields(self, arguments: SendEmailArguments) -> dict[str, str]:
        to_text = arguments.to if isinstance(arguments.to, str) else ", ".join(arguments.to)
        fields = {"From": self._account.sender, "To": to_text, "Cc": arguments.cc, "Bcc": arguments.bcc}
        invite_fields = _build_invite_fields(arguments.invite) if arguments.invite else {}
        return fields | {"Subject": arguments.subject} | invite_fields | {"Body": arguments.body}


def _read_attachments(relative_paths: list[str], workspace: Workspace) -> list[AttachmentFile]:
    files: list[AttachmentFile] = []
    for relative_path in relative_paths:
        try:
            data = read_regular_file(workspace.to_absolute_path(relative_path))
        except OSError as error:
            raise WorkbenchError(f"{relative_path} cannot be attached: {error.strerror}.") from error
        if mask_bytes(data) != data:
            raise WorkbenchError(
                f"{relative_path} contains one of Workbench's keys or passwords, so it cannot be sent."
            )
        files.append((PurePosixPath(relative_path).name, data))
        if sum(len(data) for _, data in files) > MAX_TOTAL_ATTACHMENT_BYTES:
            raise WorkbenchError(f"The attachments total more than {MAX_TOTAL_ATTACHMENT_BYTES // 10**6} MB.")
    return files


def _describe_attachments(files: list[AttachmentFile]) -> str:
    return "\n".join(
        f"{name} ({format_count(len(data), 'byte')}, SHA-256 {compute_digest(data)[:16]})"
        for name, data in files
    )


def _build_invite_fields(invite: InviteArguments) -> dict[str, str]:
    start = parse_datetime("The invite's start", invite.start)
    try:
        end = start + timedelta(minutes=invite.minutes)
    except OverflowError as error:
        raise WorkbenchError(f"The meeting is too long: {invite.minutes:,} minutes.") from error
    start_text, end_text = (timestamp.isoformat(" ", "minutes") for timestamp in (start, end))
    return {"Starts": start_text, "Ends": end_text, "Location": invite.location}


def _build_masked_message(fields: dict[str, str], files: list[AttachmentFile]) -> "OutgoingEmail":
    from workbench.tools.email.message import build_message

    return build_message({label: mask_text(text) for label, text in fields.items()}, files)


def _build_result(accepted_recipients: list[str], refusal_reasons: dict[str, str]) -> ToolResult:
    lines = [f"The server accepted the message for {', '.join(accepted_recipients)}."]
    lines += [f"The server refused {recipient}: {reason}" for recipient, reason in refusal_reasons.items()]
    summary = f"sent to {', '.join(accepted_recipients)}"
    if refusal_reasons:
        summary += f"; {len(refusal_reasons)} refused"
    return ToolResult("\n".join(lines), summary)
