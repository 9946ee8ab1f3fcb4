"""End-to-end tests in the main window, with real tools and mock responses derived from tool results."""

import re
import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from icalendar import Calendar
from PySide6.QtWidgets import QLabel

from tests.support.documents import build_pdf
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from tests.support.smtp_server import SmtpServer
from workbench.settings.store import save_settings
from workbench.tools.memory.notes import list_notes
from workbench.ui.approval.editors import FieldEditor


def extract_from_tool_result(pattern, request):
    """Return the first match of `pattern` in the first tool result of `request`."""
    return re.search(pattern, request.result_texts[0])[0]


async def test_exchange_rate_result_is_used_in_calculation(app, server):
    rate_pattern = r"(?<== )[\d.]+"
    server.queue_responses(
        emit_tool_call("get_exchange_rate", **{"from": "USD", "to": "EUR"}),
        lambda request: emit_tool_call(
            "calculate", expression=f"500 * {extract_from_tool_result(rate_pattern, request)} * (1 - 0.2)"
        ),
        lambda request: emit_text(f"{request.result_texts[0]} euros are left."),
    )
    await app.run_turn("How much is $500 in euros, and what is left after 20% tax?")
    expected_euros = Decimal(extract_from_tool_result(rate_pattern, server.requests[1])) * 400
    await wait_until(lambda: f"{expected_euros.normalize():f} euros are left." in app.chat_text)


async def test_database_result_is_used_in_edited_email_invite(
    driver, server, workspace, tmp_path, monkeypatch
):
    with closing(sqlite3.connect(workspace / "contacts.db")) as database:
        database.executescript(
            "CREATE TABLE people (name, email); INSERT INTO people VALUES ('Alice', 'alice@example.com')"
        )
    start_time = datetime.combine(date.today() + timedelta(days=1), time(10))
    server.queue_responses(
        emit_tool_call(
            "search_database", database="contacts.db", query="SELECT email FROM people WHERE name = 'Alice'"
        ),
        lambda request: emit_tool_call(
            "send_email",
            to=extract_from_tool_result(r"\S+@\S+", request),
            subject="Planning",
            body="Can you make it?",
            invite={"start": start_time.isoformat()},
        ),
        emit_text("Invited."),
    )
    with SmtpServer(tmp_path, monkeypatch) as smtp_server:
        await smtp_server.save_account()
        save_settings(recent_workspaces=[str(workspace)])
        await driver.open_window()
        await driver.send_message("Find Alice and send her a meeting invite for tomorrow")
        editors = {
            editor.accessibleName(): editor
            for editor in (await driver.wait_for_approval_dialog()).findChildren(FieldEditor)
        }
        assert (editors["To"].get_raw_text(), smtp_server.envelopes) == ("alice@example.com", [])
        editors["Subject"].setPlainText("Planning for May")
        await driver.click_button("Approve as edited")
        await driver.wait_until_idle()
    assert smtp_server.envelopes[0].rcpt_tos == ["alice@example.com"]
    (part,) = (
        part for part in smtp_server.get_message().walk() if part.get_content_type() == "text/calendar"
    )
    (event,) = Calendar.from_ical(part.get_content()).events
    assert (event["SUMMARY"], event.start) == ("Planning for May", start_time.astimezone())


async def test_dropped_pdf_is_summarised_into_file(app, server, workspace, tmp_path):
    (tmp_path / "report.pdf").write_bytes(build_pdf("Sales rose by a tenth."))

    def emit_summary_call(request):
        sentence = re.search(r"Sales[^.]*\.", request.raw_body.decode())[0]
        return emit_tool_call("write_file", path="notes.md", content=f"# Summary\n\n{sentence}\n")

    server.queue_responses(emit_summary_call, emit_text("Written."))
    app.drop_file(tmp_path / "report.pdf")
    await wait_until(lambda: app.window.composer.attachment_bar.attachments)
    await app.send_message("Summarise this PDF into notes.md")
    (await app.wait_for_approval_dialog()).approve_proposal()
    await app.wait_until_idle()
    assert (workspace / "notes.md").read_text() == "# Summary\n\nSales rose by a tenth.\n"


async def test_memory_note_approval_has_no_outside_workspace_warning(app, server, workspace):
    server.queue_responses(
        emit_tool_call("remember", note="Invoices go out on Fridays."), emit_text("Noted.")
    )
    await app.send_message("Remember that")
    dialog = await app.wait_for_approval_dialog()
    assert dialog.accessibleName() == "Remember this for later runs?"
    assert not any("outside the workspace" in label.text() for label in dialog.findChildren(QLabel))
    dialog.approve_proposal()
    await app.wait_until_idle()
    assert list_notes(workspace) == ["Invoices go out on Fridays."]
