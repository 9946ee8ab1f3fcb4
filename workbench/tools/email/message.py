"""Construction of a MIME message, with an optional iCalendar invitation, from a proposal's fields.

The approved fields and attachments are the only content of the message.
"""

import mimetypes
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.errors import HeaderParseError
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import localtime, make_msgid
from uuid import uuid4

from icalendar import Calendar, Event, vCalAddress

from workbench.common.errors import WorkbenchError
from workbench.tools.email.datetimes import parse_datetime

MAX_RECIPIENTS = 100
MAX_HEADER_CHARS = 10_000
_SMTP_POLICY = policy.SMTP.clone(cte_type="7bit")
# Python has had several bugs in folding address lists, so fold headers only at the SMTP line length limit.
_LONG_LINE_POLICY = _SMTP_POLICY.clone(max_line_length=998)
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_ENCODED_WORD_PATTERN = re.compile(r"=\?[^?]*\?[bq]\?", re.IGNORECASE)


@dataclass(frozen=True)
class OutgoingEmail:
    """A serialised message and its SMTP envelope. `recipients` includes Bcc addresses."""

    sender: str
    recipients: list[str]
    data: bytes


def build_message(fields: dict[str, str], files: list[tuple[str, bytes]]) -> OutgoingEmail:
    """Build the message from proposal `fields` and `files`, given as (name, content) pairs.

    A "Starts" field adds a calendar invitation. Raises WorkbenchError if a field is invalid.
    """
    sender = parse_sender_address(fields["From"])
    to_addresses, cc_addresses, bcc_addresses = (
        _parse_addresses(label, fields[label]) for label in ("To", "Cc", "Bcc")
    )
    recipients = list(
        dict.fromkeys(address.addr_spec for address in (*to_addresses, *cc_addresses, *bcc_addresses))
    )
    if not 0 < len(recipients) <= MAX_RECIPIENTS:
        raise WorkbenchError(
            f"A message needs between 1 and {MAX_RECIPIENTS} recipients, not {len(recipients)}."
        )
    message = EmailMessage(_SMTP_POLICY)
    for name, value in (("From", [sender]), ("To", to_addresses), ("Cc", cc_addresses)):
        if value:
            message[name] = value
    message["Subject"] = _validate_header_value("Subject", fields["Subject"])
    message["Date"] = localtime()
    message["Message-ID"] = make_msgid(domain=sender.domain)
    message.set_content(fields["Body"])
    if "Starts" in fields:
        _add_invite(message, _build_calendar_invite(fields, sender, to_addresses, cc_addresses))
    for name, data in files:
        _add_attachment(message, _validate_header_value("An attachment name", name), data)
    return OutgoingEmail(sender.addr_spec, recipients, message.as_bytes(policy=_LONG_LINE_POLICY))


def parse_sender_address(text: str) -> Address:
    """Parse `text` as exactly one email address, raising WorkbenchError otherwise."""
    if len(addresses := _parse_addresses("From", text)) != 1:
        raise WorkbenchError("The sender must be one address.")
    return addresses[0]


def _parse_addresses(label: str, text: str) -> list[Address]:
    if not (line := _validate_header_value(label, text).rstrip(",; ")):
        return []
    try:
        header = _SMTP_POLICY.header_factory("To", line)
        addresses = [
            Address(address.display_name, address.username, address.domain.encode("idna").decode())
            for address in header.addresses
        ]
    except (HeaderParseError, ValueError, IndexError, AttributeError, TypeError, RecursionError) as error:
        # The parser raises each of these exception types on some malformed input.
        raise _create_address_error(label, line) from error
    # A period in an unquoted display name, as in J. Smith, is obsolete syntax but still valid.
    has_defects = any("period in 'phrase'" not in str(defect) for defect in header.defects)
    if has_defects or not addresses or not all(address.username and address.domain for address in addresses):
        raise _create_address_error(label, line)
    return addresses


def _create_address_error(label: str, line: str) -> WorkbenchError:
    return WorkbenchError(
        f"{label} is not valid: {line[:200]}. Write name@example.com or Name <name@example.com>, "
        "with commas between several."
    )


def _validate_header_value(label: str, text: str) -> str:
    """Return `text` stripped, raising WorkbenchError unless it is one line of plain text.

    RFC 2047 encoded words are rejected because they would be decoded after approval and could inject a
    header.
    """
    text = text.strip()
    if (
        _CONTROL_CHARACTER_PATTERN.search(text)
        or _ENCODED_WORD_PATTERN.search(text)
        or len(text) > MAX_HEADER_CHARS
    ):
        raise WorkbenchError(f"{label} must be one line of plain text.")
    return text


def _build_calendar_invite(
    fields: dict[str, str], sender: Address, to_addresses: list[Address], cc_addresses: list[Address]
) -> bytes:
    # UTC times need no time zone definitions, so every calendar client can read them.
    start, end = (parse_datetime(label, fields[label]).astimezone(UTC) for label in ("Starts", "Ends"))
    if end <= start:
        raise WorkbenchError("The meeting must end after it starts.")
    event = Event()
    event.add("uid", f"{uuid4()}@{sender.domain}")
    event.add("dtstamp", datetime.now(UTC))
    event.add("dtstart", start)
    event.add("dtend", end)
    event.add("sequence", 0)
    event.add("summary", fields["Subject"].strip())
    event.add("description", fields["Body"])
    if location := fields["Location"].strip():
        event.add("location", location)
    event.add("organizer", _build_calendar_address(sender))
    for role, attendees in (("REQ-PARTICIPANT", to_addresses), ("OPT-PARTICIPANT", cc_addresses)):
        for address in attendees:
            event.add(
                "attendee", _build_calendar_address(address, ROLE=role, PARTSTAT="NEEDS-ACTION", RSVP="TRUE")
            )
    calendar = Calendar()
    calendar.add("prodid", "-//Workbench//Workbench//EN")
    calendar.add("version", "2.0")
    calendar.add("method", "REQUEST")
    calendar.add_component(event)
    return bytes(calendar.to_ical())


def _build_calendar_address(address: Address, **parameters: str) -> vCalAddress:
    name_parameter = {"CN": address.display_name} if address.display_name else {}
    return vCalAddress(f"mailto:{address.addr_spec}", params=name_parameter | parameters)


def _add_invite(message: EmailMessage, invite: bytes) -> None:
    """Add `invite` to `message` as an alternative part for Outlook and Gmail, and as an .ics attachment."""
    parameters = {"method": "REQUEST", "charset": "utf-8"}
    message.add_alternative(invite, "text", "calendar", params=parameters)
    message.add_attachment(invite, "application", "ics", filename="invite.ics")


def _add_attachment(message: EmailMessage, file_name: str, data: bytes) -> None:
    media_type, compression = mimetypes.guess_type(file_name)
    if media_type is None or compression or media_type.startswith(("message/", "multipart/")):
        media_type = "application/octet-stream"
    message.add_attachment(data, *media_type.split("/"), filename=file_name)
