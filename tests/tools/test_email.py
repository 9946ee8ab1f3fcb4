"""Tests for the send_email tool against a loopback SMTP server."""

import time
from datetime import UTC, datetime

import pytest
from icalendar import Calendar
from msgspec.structs import replace

from tests.support.agent_harness import APPROVE, REJECT
from tests.support.file_trees import find_files_containing
from tests.support.server import emit_text
from tests.support.smtp_server import PASSWORD, SmtpServer
from workbench.approval.requests import Answer
from workbench.common.errors import WorkbenchError
from workbench.settings.store import save_settings
from workbench.tools.email.smtp import check_account


@pytest.fixture
async def smtp_server(harness, tmp_path, monkeypatch, request):
    with SmtpServer(tmp_path, monkeypatch, **getattr(request, "param", {})) as smtp_server:
        await smtp_server.save_account()
        await harness.open_run()
        yield smtp_server


@pytest.fixture
def send_email(harness, call_tool):
    def send_email(*answers, **arguments):
        harness.queue_answers(*answers)
        return call_tool(
            "send_email", **{"to": "alice@example.com", "subject": "Hi", "body": "Hello"} | arguments
        )

    return send_email


async def test_send_email_is_not_offered_without_smtp_account(harness, server):
    server.queue_responses(emit_text("Hi"))
    await harness.send_message()
    assert "send_email" not in server.requests[0].tool_names


@pytest.mark.parametrize("smtp_server", [{"security": "starttls"}, {"security": "tls"}], indirect=True)
async def test_approved_email_is_delivered(smtp_server, send_email, home):
    recipients = ["J. Smith <j@example.com>", '"Müller, Zoë" <zoe@bücher.example>']
    result = await send_email(
        APPROVE, to=recipients, cc="c@example.com", bcc="hidden@example.com", subject="Grüße", body="½\n.\n"
    )
    assert result.outcome == "ok"
    (envelope,) = smtp_server.envelopes
    assert envelope.rcpt_tos == [
        "j@example.com",
        "zoe@xn--bcher-kva.example",
        "c@example.com",
        "hidden@example.com",
    ]
    assert b"hidden" not in envelope.content
    message = smtp_server.get_message()
    assert [address.display_name for address in message["To"].addresses] == ["J. Smith", "Müller, Zoë"]
    assert (message["Subject"], message.get_content().splitlines()) == ("Grüße", ["½", "."])
    assert not find_files_containing(PASSWORD, home)


async def test_rejected_email_causes_no_smtp_login(smtp_server, send_email):
    assert (await send_email(REJECT)).outcome == "rejected"
    assert not smtp_server.logins


async def test_user_edits_apply_to_sent_email_except_sender(smtp_server, send_email):
    result = await send_email(
        Answer(True, fields={"To": "bob@example.com", "Body": "Mine", "From": "x@example.com"})
    )
    assert (smtp_server.envelopes[0].mail_from, smtp_server.envelopes[0].rcpt_tos) == (
        "me@example.com",
        ["bob@example.com"],
    )
    assert smtp_server.get_message().get_content().strip() == "Mine"
    assert "Body: Mine" in result.text


async def test_invalid_user_edit_requests_approval_again(harness, smtp_server, send_email):
    await send_email(
        Answer(True, fields={"To": "bob", "Body": "Mine"}), Answer(True, fields={"To": "bob@example.com"})
    )
    assert "To is not valid" in harness.questions[1].proposal.fields["Not sent"]
    assert smtp_server.get_message().get_content().strip() == "Mine"


@pytest.mark.parametrize(
    "arguments",
    [
        {"subject": "Hi\r\nBcc: eve@example.com"},
        {"subject": "Hi\u2028Bcc: eve@example.com"},
        {"subject": "=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?="},
        {"to": "a@example.com\nBcc: eve@example.com"},
        {"to": "a@example.com; eve@example.com"},
        {"to": "a@example.com <eve@example.com>"},
        {"to": "a@"},
        {"to": "Alice"},
        {"to": ""},
        {"attachments": ["missing.txt"]},
        {"invite": {"start": "tomorrow"}},
        {"invite": {"start": "2030-01-31"}},
        {"invite": {"start": "2030-01-31+02:00"}},
    ],
)
async def test_invalid_arguments_fail_before_approval(harness, smtp_server, send_email, arguments):
    result = await send_email(**arguments)
    assert (result.outcome, harness.questions) == ("error", [])
    assert "unexpectedly" not in result.text


async def test_invite_is_valid_icalendar_request(smtp_server, send_email):
    invite = {"start": "2030-01-31T14:00+01:00", "minutes": 30, "location": "Room 1; east\nATTENDEE:x"}
    edited_answer = Answer(True, fields={"Ends": "2030-01-31 15:00+01:00"})
    await send_email(edited_answer, to="Alice <alice@example.com>", bcc="hidden@example.com", invite=invite)
    (part,) = (
        part for part in smtp_server.get_message().walk() if part.get_content_type() == "text/calendar"
    )
    calendar = Calendar.from_ical(part.get_content())
    (event,) = calendar.events
    assert part.get_param("method") == calendar["METHOD"] == "REQUEST"
    assert (event.start, event.end) == tuple(
        datetime(2030, 1, 31, utc_hour, tzinfo=UTC) for utc_hour in (13, 14)
    )
    assert (event["ORGANIZER"], event["ATTENDEE"]) == ("mailto:me@example.com", "mailto:alice@example.com")
    assert (event["SUMMARY"], event["LOCATION"]) == ("Hi", invite["location"])


@pytest.fixture
def central_european_timezone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("central_european_timezone")
@pytest.mark.parametrize(("month", "utc_hour"), [(1, 13), (7, 12)])
async def test_invite_local_time_uses_utc_offset_of_event_date(smtp_server, send_email, month, utc_hour):
    await send_email(APPROVE, invite={"start": f"2030-{month:02}-15T14:00"})
    (part,) = (
        part for part in smtp_server.get_message().walk() if part.get_content_type() == "text/calendar"
    )
    event = Calendar.from_ical(part.get_content()).events[0]
    assert event.start == datetime(2030, month, 15, utc_hour, tzinfo=UTC)


@pytest.mark.usefixtures("central_european_timezone")
async def test_invite_rejects_nonexistent_or_missing_time(harness, smtp_server, send_email):
    assert "clocks go forward" in (await send_email(invite={"start": "2030-03-31T02:30"})).text
    await send_email(
        Answer(True, fields={"Starts": "2030-01-30"}), REJECT, invite={"start": "2030-01-31T14:00"}
    )
    assert "date and time" in harness.questions[-1].proposal.fields["Not sent"]
    assert not smtp_server.envelopes


async def test_attachment_bytes_are_preserved(smtp_server, send_email, workspace):
    (workspace / "résumé.txt").write_bytes(b"a\nb\r\n\xff")
    await send_email(APPROVE, attachments=["résumé.txt"])
    (attachment,) = smtp_server.get_message().iter_attachments()
    assert (attachment.get_filename(), attachment.get_payload(decode=True)) == ("résumé.txt", b"a\nb\r\n\xff")


async def test_attachment_modified_during_approval_is_not_sent(smtp_server, send_email, workspace):
    (workspace / "a.txt").write_text("one")
    result = await send_email(
        lambda _: (workspace / "a.txt").write_text("two") and APPROVE, attachments=["a.txt"]
    )
    assert "changed after it was shown" in result.text
    assert not smtp_server.envelopes


async def test_secret_and_outside_attachments_have_cautions_even_if_missing(
    harness, smtp_server, send_email, workspace
):
    (workspace / ".env").write_text("TOKEN=1")
    assert (await send_email(REJECT, attachments=[".env", "../missing.txt"])).outcome == "rejected"
    assert harness.questions[0].proposal.cautions == ["outside", "secret"]


async def test_attachment_containing_registered_secret_is_rejected(smtp_server, send_email, workspace):
    (workspace / "a.txt").write_text(PASSWORD)
    assert "contains one of Workbench's keys or passwords" in (await send_email(attachments=["a.txt"])).text


@pytest.mark.parametrize(
    "smtp_server",
    [
        {"security": "none"},
        {"certificate_host": "other.test"},
        {"security": "tls", "certificate_host": "other.test"},
    ],
    indirect=True,
)
async def test_unverified_tls_blocks_login_and_delivery(smtp_server, send_email):
    assert "secure connection" in (await send_email(APPROVE)).text
    assert (smtp_server.logins, smtp_server.envelopes) == ([], [])


async def test_password_is_scoped_to_host_and_username(harness, smtp_server, send_email):
    await check_account(smtp_server.account)
    for other_account in (
        replace(smtp_server.account, host="localhost"),
        replace(smtp_server.account, username="you"),
    ):
        save_settings(smtp=other_account)
        await harness.open_run()
        assert "No password is saved" in (await send_email(APPROVE)).text
    assert (smtp_server.logins, smtp_server.envelopes) == (["me"], [])


async def test_check_account_raises_on_wrong_password(smtp_server):
    await smtp_server.save_account("wrong")
    with pytest.raises(WorkbenchError, match="rejected the user name or password"):
        await check_account(smtp_server.account)


async def test_result_reports_refused_partial_and_unknown_delivery(smtp_server, send_email):
    assert "Nothing was sent" in (await send_email(APPROVE, to="nobody@example.com")).text
    partial_result = await send_email(APPROVE, cc="nobody@example.com")
    assert partial_result.summary == "sent to alice@example.com; 1 refused"
    smtp_server.should_disconnect = True
    assert "may have been delivered" in (await send_email(APPROVE)).text
