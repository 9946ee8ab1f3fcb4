"""Tests for the fetch_url tool against loopback HTTP servers, and for the web_search setting."""

import gzip
import socket
import ssl

import pytest
import trustme

from tests.support.agent_harness import APPROVE, REJECT, block_forever
from tests.support.documents import build_image, build_pdf
from tests.support.http_server import StaticHttpServer
from tests.support.polling import wait_until
from tests.support.server import emit_text, emit_tool_call
from workbench.settings.schema import Rule
from workbench.settings.store import save_settings
from workbench.tools.web import request_proposal
from workbench.tools.web.request_proposal import is_private_host

HTML_PAGE = """<html><head><meta charset="windows-1252"><title>Menu</title><style>p {}</style></head><body>
<script>hidden()</script><h1>Café</h1><p hidden>Unseen</p><p>See <a href="../more">more</a>
<img src="/logo.png" alt="Logo"><ul><li>Tea<li>Cake</ul></body></html>"""


@pytest.fixture
def http_server():
    with StaticHttpServer() as http_server:
        yield http_server


@pytest.fixture
def other_server():
    with StaticHttpServer() as http_server:
        yield http_server


@pytest.fixture
def fetch_url(harness, call_tool):
    def fetch_url(url, *answers):
        harness.queue_answers(*answers)
        return call_tool("fetch_url", url=url)

    return fetch_url


@pytest.fixture
def dns_lookups(monkeypatch):
    """Resolve every hostname to 127.0.0.1 without querying DNS, and return the list of requested names."""
    hostnames, original_getaddrinfo = [], socket.getaddrinfo

    def resolve_to_loopback(host, *arguments, **options):
        if (name := host.decode() if isinstance(host, bytes) else host) != "127.0.0.1":
            hostnames.append(name)
        return original_getaddrinfo("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
    return hostnames


async def test_fetch_converts_html_to_markdown(harness, fetch_url, http_server):
    url = http_server.add_page("/a/menu", HTML_PAGE.encode("cp1252"), Content_Type="text/html")
    result = await fetch_url(url, APPROVE)
    assert result.text == (
        f"[{url}: 200 OK]\nTitle: Menu\n\n# Café\n\n"
        f"See [more](http://{http_server.host}/more) [Image: Logo]\n\n- Tea\n- Cake"
    )
    assert harness.questions[0].proposal.cautions == ["private_address"]
    assert len(http_server.requests) == 1
    assert not {"x-api-key", "authorization", "cookie"} & {
        name.lower() for name in http_server.requests[0].headers
    }


async def test_html_conversion_retains_text_of_long_lists_links_and_unclosed_tags(fetch_url, http_server):
    items_html = '<li><a href="#top">Up</a> <a href="javascript:go()">Go</a>' * 10_000
    list_result = await fetch_url(
        http_server.add_page("/list", f"<ol>{items_html}</ol>", Content_Type="text/html"), APPROVE
    )
    assert list_result.text.endswith("\n10000. Up Go")
    nested_result = await fetch_url(
        http_server.add_page("/deep", "<div>" * 3000 + "End", Content_Type="text/html"), APPROVE
    )
    assert nested_result.text.endswith("\nEnd")


async def test_fetch_decodes_text_pdf_and_image_and_reports_binary_and_http_error(fetch_url, http_server):
    latin1_url = http_server.add_page(
        "/text", "é".encode("latin-1"), Content_Type="text/plain; charset=ISO-8859-1"
    )
    assert (await fetch_url(latin1_url, APPROVE)).text.endswith("\né")
    pdf_url = http_server.add_page("/pdf", build_pdf("Sales rose"))
    assert "Sales rose" in (await fetch_url(pdf_url, APPROVE)).text
    image_result = await fetch_url(http_server.add_page("/png", build_image()), APPROVE)
    assert image_result.attachments[0].media_type == "image/png"
    assert "is binary" in (await fetch_url(http_server.add_page("/bin", b"\0\1"), APPROVE)).text
    not_found_result = await fetch_url(http_server.add_page("/gone", "No such page", 404), APPROVE)
    assert (not_found_result.outcome, not_found_result.summary) == ("error", "404 Not Found")


async def test_fetch_performs_no_dns_lookup_before_approval(fetch_url, dns_lookups):
    assert (await fetch_url("https://private-words.example.com/", REJECT)).outcome == "rejected"
    assert not dns_lookups


async def test_host_resolving_to_private_address_requires_approval_despite_rule(
    harness, fetch_url, http_server, dns_lookups
):
    save_settings(rules=[Rule("allow", "fetch_url", "docs.example.com")])
    url = http_server.add_page("/", "Inside").replace("127.0.0.1", "docs.example.com")
    assert (await fetch_url(url, REJECT)).outcome == "rejected"
    assert not http_server.requests
    proposal = harness.questions[0].proposal
    assert (proposal.cautions, proposal.fields["Resolves to"]) == (["private_address"], "127.0.0.1")
    assert (await fetch_url(url, APPROVE)).text.endswith("Inside")
    assert http_server.requests[0].headers["Host"] == f"docs.example.com:{http_server.server_port}"


async def test_only_cross_host_redirect_requires_new_approval(harness, fetch_url, http_server, other_server):
    http_server.add_page("/second", status=302, Location=other_server.add_page("/end", "Arrived"))
    url = http_server.add_page("/first", status=301, Location="/second")
    rejected_result = await fetch_url(url, APPROVE, REJECT)
    assert f"redirects to http://{other_server.host}/end" in rejected_result.text
    assert not other_server.requests
    assert [question.proposal.domain for question in harness.questions] == [
        http_server.host,
        other_server.host,
    ]
    approved_result = await fetch_url(url, APPROVE, APPROVE)
    assert approved_result.text.endswith("Arrived")
    assert approved_result.summary.endswith(f" from {other_server.host}")


async def test_pending_redirect_resumes_after_restart_without_refetch(
    harness, server, http_server, other_server
):
    url = http_server.add_page("/", status=302, Location=other_server.add_page("/", "Arrived"))
    server.queue_responses(emit_tool_call("fetch_url", url=url), emit_text("Done."))
    harness.queue_answers(APPROVE, block_forever, APPROVE)
    turn_task = harness.start_turn()
    await wait_until(lambda: len(harness.questions) == 2)
    harness.agent.suspend_turn()
    await turn_task
    await (await harness.open_run(harness.run)).agent.resume_turn()
    assert harness.calls[0].finished.text.endswith("Arrived")
    assert len(http_server.requests) == 1


async def test_fetch_rejects_redirect_loop_and_non_http_redirect(fetch_url, http_server, other_server):
    save_settings(rules=[Rule("allow", "fetch_url", "127.0.0.1")])
    url = http_server.add_page(
        "/",
        status=302,
        Location=other_server.add_page("/", status=302, Location=f"http://{http_server.host}/"),
    )
    assert "more than 10 times" in (await fetch_url(url)).text
    url = http_server.add_page("/file", status=302, Location="file:///notes.txt")
    assert "not an http" in (await fetch_url(url)).text


async def test_fetch_enforces_size_limit_and_timeout(fetch_url, http_server, monkeypatch):
    gzip_url = http_server.add_page("/big", gzip.compress(b"x" * 21_000_000, 1), Content_Encoding="gzip")
    assert "larger than 20 MB" in (await fetch_url(gzip_url, APPROVE)).text
    monkeypatch.setattr(request_proposal, "REQUEST_TIMEOUT_SECONDS", 0.3)
    slow_url = http_server.add_page("/slow", "Start", should_stall=True)
    assert "timed out after 0.3 s" in (await fetch_url(slow_url, APPROVE)).text


async def test_fetch_verifies_certificate_hostname(fetch_url, dns_lookups, tmp_path, monkeypatch):
    authority, ssl_context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("right.internal").configure_cert(ssl_context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with StaticHttpServer(ssl_context) as http_server:
        url = http_server.add_page("/", "Secure")
        assert (await fetch_url(url.replace("127.0.0.1", "right.internal"), APPROVE)).text.endswith("Secure")
        assert "certificate" in (await fetch_url(url.replace("127.0.0.1", "wrong.internal"), APPROVE)).text
    assert dns_lookups == ["right.internal", "wrong.internal"]


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "example.com", "http://", "http://me:pw@example.com/", "http://["]
)
async def test_invalid_url_fails_before_approval(harness, fetch_url, url):
    result = await fetch_url(url)
    assert (result.outcome, harness.questions) == ("error", [])
    assert "URL" in result.text


def test_is_private_host_classifies_private_and_public_hosts():
    private_hosts = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.169.254 100.64.0.1 0.0.0.0 224.0.0.1
        ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2130706433 0x7f.1
        LOCALHOST. printer nas.local db.internal"""
    assert [host for host in private_hosts.split() if not is_private_host(host)] == []
    assert not any(
        map(is_private_host, ["example.com", "8.8.8.8", "2606:4700::1", "64:ff9b::808:808", "local.com"])
    )


async def test_web_search_is_offered_only_when_enabled(harness, server):
    server.queue_responses(emit_text("Hi"), emit_text("Hi"))
    await harness.send_message()
    save_settings(web_search=True, disabled_tools=["fetch_url"])
    await (await harness.open_run()).send_message()
    tools_before, tools_after = (set(request.tool_names) for request in server.requests)
    assert (tools_after - tools_before, tools_before - tools_after) == ({"web_search"}, {"fetch_url"})
