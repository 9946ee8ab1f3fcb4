"""Tests the tabs of the details pane."""

import json

import pytest
from PySide6.QtCore import QSize
from PySide6.QtWidgets import QApplication, QTabBar, QTableView

from tests.support.polling import wait_until
from tests.support.run_builder import RunBuilder, build_tool_use, create_long_run_builder
from tests.support.widgets import build_png, find_button, get_label_texts
from workbench.history.replay import Replay
from workbench.providers.conversation import rebuild_request_body
from workbench.runs import events as e
from workbench.runs.blob_store import BlobStore
from workbench.runs.event_source import StreamingBlock
from workbench.runs.run import Run
from workbench.runs.types import Attachment, Change, Proposal, Verdict, Version
from workbench.ui.details.content import PlaceholderContent, TextContent
from workbench.ui.details.pane import DetailsPane

RUN_ID = "0123456789ab"
STEP_ROW_INDEX, CALL_ROW_INDEX = 1, 2


@pytest.fixture
def pane(show_widget):
    return show_widget(DetailsPane(), 420, 400)


def create_builder_with_call(tool_name, **arguments):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response("On it.", build_tool_use("c", tool_name, **arguments))
    return builder


async def open_tab(pane, tab_title):
    tab_bar = pane.findChild(QTabBar)
    tab_bar.setCurrentIndex([tab_bar.tabText(index) for index in range(tab_bar.count())].index(tab_title))
    await wait_until(lambda: pane.content != PlaceholderContent("Loading…"))
    pane.grab()
    return pane.content


async def test_details_pane_shows_latest_call_without_selection(pane):
    run = Run.create_empty(None)
    pane.set_event_source(run)
    assert get_label_texts(pane) == ["Select a reply or a call to see its details."]
    run.record_event(e.StepStarted("claude-test"))
    run.record_event(
        e.StepFinished(
            [build_tool_use("c", "run_command", command="make"), build_tool_use("r", "read_file", path="a")]
        )
    )
    run.record_event(e.CallStarted("c"))
    run.set_streaming_blocks(1, [StreamingBlock("output", text="compiling")])
    await wait_until(lambda: pane.content == TextContent("$ make\ncompiling"))
    run.record_event(e.CallFinished("c", "ok", "built"))
    run.record_event(e.CallFinished("r", "ok", "contents"))
    await wait_until(lambda: pane.content == TextContent("contents"))
    pane.show_row(1)
    assert pane.content == TextContent("$ make\nbuilt")
    find_button(pane, "Follow the latest call").click()
    assert pane.content == TextContent("contents")


async def test_details_pane_shows_selected_call_at_replay_position(pane):
    replay = Replay(create_long_run_builder(2).save_run())
    replay.seek_to_end()
    pane.set_event_source(replay)
    pane.show_row(CALL_ROW_INDEX)
    assert pane.content == TextContent("text of part 0")
    replay.seek_to_seq(7)
    await wait_until(lambda: pane.content == PlaceholderContent("No output yet."))
    replay.seek_to_start()
    await wait_until(lambda: "read_file" not in get_label_texts(pane))


@pytest.mark.parametrize("is_stored", [True, False])
async def test_result_tab_shows_full_text_of_truncated_result_if_stored(pane, is_stored):
    full_text = "line\n" * 400_000
    builder = create_builder_with_call("read_file", path="big.txt")
    builder.finish_call(
        "c", "line…", full_text=BlobStore(RUN_ID).put_bytes(full_text.encode()) if is_stored else "0" * 64
    )
    pane.set_event_source(builder.save_run(RUN_ID))
    result = await open_tab(pane, "Result")
    assert result.text == (full_text if is_stored else "line…")
    assert ("received 5 characters" if is_stored else "not stored") in result.note


async def test_table_tab_shows_ragged_table_and_copies_tab_separated_cells(pane):
    builder = create_builder_with_call("search_database")
    builder.finish_call("c", table=[["id", "name"], ["1", "<b>Alice</b>"], ["2"]])
    pane.set_event_source(builder.save_run())
    await open_tab(pane, "Table")
    model = pane.findChild(QTableView).model()
    assert [model.index(row_index, 1).data() for row_index in range(model.rowCount())] == ["<b>Alice</b>", ""]
    find_button(pane, "Copy").click()
    assert QApplication.clipboard().text() == "id\tname\n1\t<b>Alice</b>\n2\n"


async def test_image_tab_shows_image_or_missing_blob_placeholder(pane):
    digests = [BlobStore(RUN_ID).put_bytes(build_png(30, 20)), "0" * 64]
    builder = create_builder_with_call("read_file")
    builder.finish_call("c", attachments=[Attachment("a.png", "image/png", digest) for digest in digests])
    pane.set_event_source(builder.save_run(RUN_ID))
    assert (await open_tab(pane, "Image 1")).image.size() == QSize(30, 20)
    assert await open_tab(pane, "Image 2") == PlaceholderContent("This content is not stored with the run.")


@pytest.mark.parametrize("media_type", ["image/png", "image/svg+xml"])
async def test_image_tab_never_renders_svg(pane, media_type):
    """SVG attachments are not rendered, because an SVG can reference local files."""
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9"/></svg>'
    builder = create_builder_with_call("read_file")
    builder.finish_call("c", attachments=[Attachment("a", media_type, BlobStore(RUN_ID).put_bytes(svg))])
    pane.set_event_source(builder.save_run(RUN_ID))

    assert await open_tab(pane, "Image") == PlaceholderContent("a cannot be shown as an image.")


async def test_verdict_tab_lists_source_of_each_verdict(pane):
    change = Change("a.txt", None, Version(BlobStore(RUN_ID).put_bytes(b"new\n"), 4, 0o644))
    builder = create_builder_with_call("run_command", command="format")
    builder.add_event(e.CallProposed("c", Proposal("sandboxed")))
    builder.add_event(e.CallDecided("c", Verdict("approved", "rule", "Allow format")))
    builder.add_approval(
        "c", Proposal("change", changes=[change]), verdict=Verdict("rejected", "user", feedback="No")
    )
    builder.add_event(e.CallFinished("c", "rejected", "Nothing was written"))
    pane.set_event_source(builder.save_run(RUN_ID))
    assert (await open_tab(pane, "Verdict")).pairs == [
        ("Verdict", "Approved by a rule"),
        ("Rule", "Allow format"),
        ("Asked", "It changes a file."),
        ("Verdict", "Rejected by you"),
        ("Feedback", "No"),
        ("Wait time", "3.0 s"),
    ]
    diff = await open_tab(pane, "Diff")
    assert (diff.changes, diff.note) == ([change], "As proposed. Not applied.")


async def test_tabs_show_original_arguments_and_amended_fields(pane):
    builder = create_builder_with_call("send_email", to="a@example.com", body="Hi\nBye")
    proposal = Proposal("external", fields={"To": "a@example.com", "Body": "Hi\nBye"})
    builder.add_approval("c", proposal, verdict=Verdict("amended", "user", fields={"Body": "Hello"}))
    pane.set_event_source(builder.save_run())
    assert (await open_tab(pane, "Arguments")).text == "to: a@example.com\nbody: |\n  Hi\n  Bye"
    assert (await open_tab(pane, "Proposal")).text == "To: a@example.com\nBody: Hello"
    events = json.loads((await open_tab(pane, "JSON")).text)
    assert [event["type"] for event in events] == ["tool_use", "call_proposed", "call_decided"]


async def test_step_tabs_show_response_text_usage_and_exact_request(pane):
    run = create_builder_with_call("read_file", path="é.txt").save_run()
    pane.set_event_source(run)
    pane.show_row(STEP_ROW_INDEX)
    assert pane.content.text.startswith("On it.\n\n[read_file]")
    usage = dict((await open_tab(pane, "Usage")).pairs)
    assert (usage["First token"], usage["Input tokens"], usage["Cost"]) == ("1.0 s", "2,000", "$0.02")
    body = rebuild_request_body(run.events, run.rows[STEP_ROW_INDEX].seq, run.blobs)
    assert json.loads((await open_tab(pane, "Request")).text) == json.loads(body)
    find_button(pane, "Copy as JSON").click()
    assert QApplication.clipboard().text().encode() == body


async def test_delta_tab_omits_unchanged_messages(pane):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(*(build_tool_use(f"c{index}", "read_file") for index in range(15)))
    for index in range(15):
        builder.finish_call(f"c{index}")
    builder.add_event(e.Configured("Be thorough.", []))
    builder.add_response("Done")
    run = builder.save_run()
    pane.set_event_source(run)
    pane.show_row(len(run.rows) - 1)
    delta = await open_tab(pane, "Delta")
    assert delta.note == "2 new messages after 1 unchanged. Also changed: system."
    assert [message["role"] for message in json.loads(delta.text)["messages"]] == ["assistant", "user"]
    pane.show_row(STEP_ROW_INDEX)
    await wait_until(lambda: "first request" in pane.content.note)


async def test_usage_tab_sums_nested_subagents_of_delegate_call(pane):
    builder = create_builder_with_call("delegate", task="Look")
    builder.add_response(build_tool_use("inner", "delegate", task="Deeper"), agent="c")
    builder.add_response("Found", agent="inner")
    builder.add_response("Unrelated")
    pane.set_event_source(builder.save_run())
    pane.show_row(CALL_ROW_INDEX)
    usage = dict((await open_tab(pane, "Usage")).pairs)
    assert (usage["Steps"], usage["Cost"]) == ("2", "$0.04")
