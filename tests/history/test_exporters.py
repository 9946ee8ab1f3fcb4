"""Tests for exporting runs as JSON, Markdown, HTML, ATIF and OTLP."""

import base64
import json
import subprocess
from html.parser import HTMLParser

import pytest
from google.protobuf.json_format import ParseDict
from markdown_it import MarkdownIt
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.agent_harness import APPROVE
from tests.support.run_builder import RunBuilder, build_tool_use
from tests.support.sample_runs import EDITED_SOURCE, create_chat_run, create_invoice_run, export_sample_run
from tests.support.server import emit_text, emit_thinking, emit_tool_call
from tests.support.system_requirements import require_program
from workbench.history.exporters import EXPORT_FORMATS
from workbench.history.importers import import_file
from workbench.runs import events as e
from workbench.runs.blob_store import compute_digest
from workbench.runs.run_copy import collect_digests
from workbench.runs.types import INVALID_JSON_KEY, Attachment
from workbench.security.masking import register_secret


def create_markup_injection_run(url):
    text = (
        f"![pixel]({url}/a.png) <img src='{url}/b.png'> <script>document.title='ran'</script>\n"
        f"[click]({url}/c) [bad](javascript:alert(1)) </pre></details>\x1b[2J\u202e\n```\nleft open"
    )
    builder = RunBuilder()
    builder.add_user_message(text)
    builder.add_response({"type": "thinking", "thinking": text}, text, build_tool_use("a", text, path=text))
    builder.finish_call("a", text, summary=text)
    builder.add_event(e.Noted(text))
    builder.add_response(f"![unresolved][later]\n\n\t<img src='{url}/d.png'>")
    builder.add_response(f"[later]: {url}/e.png")
    return builder.save_run()


def parse_start_tags(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_json_export_round_trips_events_and_blobs(tmp_path, monkeypatch):
    run = create_invoice_run()
    contents = {digest: run.blobs.get_bytes(digest) for digest in collect_digests(run.events)}
    (path := tmp_path / "run.json").write_bytes(export_sample_run(run, "json"))
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "another machine"))
    import_result = import_file(path)
    imported_run = import_result.run
    assert (import_result.warnings, imported_run.events[1:], imported_run.rows) == (
        [],
        run.events[1:],
        run.rows,
    )
    assert {digest: imported_run.blobs.get_bytes(digest) for digest in contents} == contents
    assert EDITED_SOURCE in contents.values()


async def test_exports_omit_secret_file_contents(harness, server, workspace, tmp_path):
    secret = b"TOKEN=swordfish\n" + b"PADDING=swordfish\n" * 9000
    (workspace / ".env").write_bytes(secret)
    attachment = Attachment(
        "id_rsa", "text/plain", harness.run.blobs.put_bytes(b"swordfish key"), secret=True
    )
    server.queue_responses(
        emit_thinking("Look.") + emit_tool_call("read_file", path=".env"),
        emit_tool_call("edit_file", path=".env", old_text="TOKEN=swordfish", new_text="TOKEN=swordfish2"),
        emit_tool_call("edit_file", path=".env", old_text="no swordfish", new_text="a swordfish"),
        emit_tool_call("write_file", path="new.pem", content="swordfish")
        + emit_tool_call("write_file", path="a", content="open"),
        emit_text("Done."),
    )
    harness.queue_answers(APPROVE, APPROVE, APPROVE)
    await harness.agent.send_message("Go", [attachment])
    assert harness.outcomes == ["ok", "ok", "error", "ok", "ok"]
    for format_name in EXPORT_FORMATS:
        data = export_sample_run(harness.run, format_name)
        assert b"swordfish" not in data and compute_digest(secret).encode() not in data
        assert b"leaves out the contents" in data and b"open" in data
    document = export_sample_run(harness.run, "json")
    assert {base64.b64decode(blob) for blob in json.loads(document)["blobs"].values()} == {b"open"}

    (path := tmp_path / "run.json").write_bytes(document)
    imported_run = import_file(path).run
    imported_run.record_event(e.WorkspaceChosen(str(workspace)))
    await harness.open_run(imported_run)
    server.queue_responses(emit_text("Going on."))
    assert (await harness.send_message()).ending == "done"


def test_export_omits_full_text_of_truncated_secret_result():
    builder, digest = RunBuilder(), compute_digest(b"swordfish")
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("a", "run_command", command="cat ./.env"))
    builder.finish_call("a", "sword…", full_text=digest)
    builder.add_response(build_tool_use("b", "read_output", output=digest))
    builder.finish_call("b", "swordfish")
    run = builder.save_run()
    run.blobs.put_bytes(b"swordfish")
    document = export_sample_run(run, "json")
    assert b"sword" not in document and json.loads(document)["blobs"] == {}


@pytest.mark.parametrize(
    "arguments",
    [
        {INVALID_JSON_KEY: '{"path": ".env", "content": "KEY=swordfish'},
        {"target_file": ".env", "file_text": "swordfish"},
        {"filePaths": ["a.txt", "id_rsa"]},
        {"pattern": "KEY", "glob": "*.env"},
        {"cmd": "echo swordfish >> .env"},
        {"path": ".env", "new_file": "KEY=swordfish\n"},
    ],
)
def test_export_omits_secret_when_common_or_truncated_argument_names_secret_path(arguments):
    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("a", "tool", **arguments))
    builder.finish_call("a", "KEY=swordfish")
    run = builder.save_run()
    assert not [
        format_name for format_name in EXPORT_FORMATS if b"swordfish" in export_sample_run(run, format_name)
    ]


@pytest.mark.parametrize("format_name", ["markdown", "html"])
def test_export_includes_web_searches_and_sources(format_name):
    builder = RunBuilder()
    builder.add_user_message("Go")
    search_block = {
        "type": "server_tool_use",
        "id": "s",
        "name": "web_search",
        "input": {"query": "walrus size"},
    }
    builder.add_response(
        search_block, {"type": "text", "text": "Big.", "citations": [{"url": "https://a.example/w"}]}
    )
    text = export_sample_run(builder.save_run(), format_name).decode()
    assert "Searched the web: walrus size" in text and "Source: https://a.example/w" in text


@pytest.mark.parametrize("format_name", EXPORT_FORMATS)
def test_export_masks_secret_registered_after_recording(format_name):
    api_key = f"sk-ant-dummy-known-later-{format_name}"
    run = create_invoice_run(after=api_key.encode(), answer=api_key)
    register_secret(api_key)
    data = export_sample_run(run, format_name)
    assert api_key.encode() not in data and base64.b64encode(api_key.encode()) not in data


@pytest.mark.parametrize("format_name", EXPORT_FORMATS)
def test_export_of_empty_or_untimed_run_succeeds_without_timestamps(format_name):
    untimed_builder = RunBuilder(has_timestamps=False)
    untimed_builder.add_user_message("Hello")
    untimed_builder.add_response(build_tool_use("a", "read_file", path="a"))
    assert export_sample_run(RunBuilder().save_run(), format_name)
    data = export_sample_run(untimed_builder.save_run(), format_name)
    assert b"Hello" in data and b"1970" not in data and b"UnixNano" not in data


def test_markdown_export_has_title_subagent_diff_verdict_and_answer():
    text = export_sample_run(create_invoice_run(), "markdown").decode()
    assert text.startswith("# Invoice totals are sometimes a cent off. Fix it.\n")
    for part in ("> ## Task", "+    return sum(x.price", "Approved by the user.", "rounded **once**"):
        assert part in text


def test_markdown_export_escapes_images_html_and_control_characters():
    text = export_sample_run(create_markup_injection_run("http://127.0.0.1:1"), "markdown").decode()
    tags = {tag for tag, _ in parse_start_tags(MarkdownIt("commonmark").render(text))}
    assert not tags & {"img", "script", "details"} and "h3" in tags
    assert "\x1b" not in text and "\u202e" not in text


def test_html_export_has_chat_timeline_and_diffs():
    page = export_sample_run(create_invoice_run(), "html").decode()
    tags = parse_start_tags(page)
    link_target_ids = [attributes["href"][1:] for tag, attributes in tags if tag == "a"]
    element_ids = {attributes["id"] for _, attributes in tags if "id" in attributes}
    assert len(link_target_ids) == 11 and set(link_target_ids) == element_ids
    classes = {attributes.get("class") for _, attributes in tags}
    assert {"message", "subagent", "added", "removed", "waiting", "running", "reply"} <= classes
    assert "<strong>once</strong>" in page

    builder = RunBuilder()
    builder.add_user_message("Go")
    builder.add_response(build_tool_use("a", "read_file", path="a"))
    builder.finish_call("a")
    page_without_subagents = export_sample_run(builder.save_run(), "html").decode()
    assert '<div class="subagent">' not in page_without_subagents


def test_html_export_escapes_untrusted_markup():
    page = export_sample_run(create_markup_injection_run("http://127.0.0.1:1"), "html").decode()
    tags = parse_start_tags(page)
    assert not {tag for tag, _ in tags} & {"img", "script"}
    assert not [link for _, attributes in tags if (link := attributes.get("href", "")).startswith("java")]
    assert "(http://127.0.0.1:1/c)" in page and "\u202e" not in page


def test_html_export_makes_no_requests_and_runs_no_scripts_in_browser(server, tmp_path):
    (path := tmp_path / "run.html").write_bytes(
        export_sample_run(create_markup_injection_run(server.url), "html")
    )
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    options += [
        f"--user-data-dir={tmp_path}/profile",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    require_program("chromium")
    command = ["chromium", *options, path.as_uri()]
    rendered_dom = subprocess.run(command, capture_output=True, check=True).stdout
    assert b"left open" in rendered_dom and b"<title>ran" not in rendered_dom
    assert server.other_requests == []


def test_atif_export_nests_results_in_steps_and_embeds_subagents():
    trajectory = json.loads(export_sample_run(create_invoice_run(), "atif"))
    steps = trajectory["steps"]
    assert trajectory["schema_version"] == "ATIF-v1.7"
    assert [(step["step_id"], step["source"]) for step in steps] == list(
        enumerate(["system", "user", *["agent"] * 4], 1)
    )
    results = steps[2]["observation"]["results"]
    call_ids = [call["tool_call_id"] for call in steps[2]["tool_calls"]]
    assert [result["source_call_id"] for result in results] == call_ids
    (subagent,) = trajectory["subagent_trajectories"]
    assert results[1]["subagent_trajectory_ref"] == [{"trajectory_id": subagent["trajectory_id"]}]
    assert steps[3]["observation"]["results"][0]["extra"]["waiting_seconds"] == 3
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 12_000


def test_atif_export_omits_unknown_token_counts(tmp_path):
    (path := tmp_path / "loop.json").write_text('[{"role": "assistant", "content": "Hi"}]')
    assert json.loads(export_sample_run(import_file(path).run, "atif"))["final_metrics"] == {"total_steps": 1}


def test_otlp_export_nests_spans_and_follows_genai_conventions():
    run = create_invoice_run()
    spans = json.loads(export_sample_run(run, "otlp"))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans_by_id = {span["spanId"]: span for span in spans}

    def get_span_path(span):
        return [
            *(get_span_path(spans_by_id[span["parentSpanId"]]) if "parentSpanId" in span else []),
            span["name"],
        ]

    root_name = "invoke_agent workbench"
    expected_path = [root_name, "execute_tool delegate", root_name, "execute_tool search_files"]
    assert expected_path in map(get_span_path, spans)
    assert len(spans_by_id) == len(spans) == 13
    attributes = {item["key"]: item["value"] for item in spans[1]["attributes"]}
    assert attributes["gen_ai.operation.name"] == {"stringValue": "chat"}
    assert attributes["gen_ai.usage.input_tokens"] == {"intValue": "2000"}
    assert int(spans[1]["endTimeUnixNano"]) - int(spans[1]["startTimeUnixNano"]) == 2 * 10**9


def test_otlp_export_parses_as_opentelemetry_protobuf():
    document = json.loads(export_sample_run(create_invoice_run(), "otlp"))
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        # OTLP JSON encodes ids as hex, whereas `ParseDict` expects base64.
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    spans = ParseDict(document, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans
    assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
    assert all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in spans)
    assert {(span.name.split()[0], span.SpanKind.Name(span.kind)) for span in spans} == {
        ("invoke_agent", "SPAN_KIND_INTERNAL"),
        ("chat", "SPAN_KIND_CLIENT"),
        ("execute_tool", "SPAN_KIND_INTERNAL"),
    }


def test_otlp_export_has_one_trace_per_turn():
    run = create_chat_run("One")
    for event in (e.TurnStarted(run.metrics.limits), e.MessageSent("Two"), e.TurnEnded("failed", "No key.")):
        run.record_event(event)
    spans = json.loads(export_sample_run(run, "otlp"))["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert len({span["traceId"] for span in spans}) == 2
    assert spans[-1]["status"] == {"code": 2, "message": "No key."}
