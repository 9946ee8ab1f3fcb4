"""Tests for the proxy, certificate and header environment variables that the HTTP libraries read."""

import asyncio
import os
import socket

import pytest

from tests.support.http_server import StaticHttpServer
from tests.support.server import MockApiServer, emit_text, emit_tool_call
from workbench.providers.base import ProviderError
from workbench.providers.factory import create_client, validate_api_key

REMOTE_URL = "http://gateway.invalid"  # only requested through a proxy on loopback


@pytest.fixture(autouse=True)
def proxy_free_environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def closed_port():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        yield unused_socket.getsockname()[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTP_PROXY", "http://127.0.0.1:{}"),
        ("ALL_PROXY", "socks5://127.0.0.1:{}"),
        ("all_proxy", "socks://127.0.0.1:{}/"),
        ("NO_PROXY", "localhost,[::1],fe80::/10"),
    ],
)
async def test_loopback_endpoint_bypasses_proxy(server, monkeypatch, closed_port, name, value):
    monkeypatch.setenv(name, value.format(closed_port))
    await validate_api_key(os.environ["ANTHROPIC_BASE_URL"], server.key)
    assert len(server.other_requests) == 1


async def test_remote_endpoint_uses_proxy_for_its_scheme(monkeypatch, closed_port):
    models_json = '{"data": [{"id": "far"}]}'
    with StaticHttpServer() as proxy:
        proxy.add_page(f"{REMOTE_URL}/v1/models?limit=1000", models_json, Content_Type="application/json")
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{closed_port}")
        client = await create_client(REMOTE_URL, "dummy")
        assert [model_info.id for model_info in await client.list_models()] == ["far"]
        await client.close()


async def test_connection_error_mentions_unreachable_proxy(monkeypatch, closed_port):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{closed_port}")
    with pytest.raises(ProviderError, match="through your proxy"):
        await validate_api_key(REMOTE_URL, "dummy")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks5://me:hunter2@127.0.0.1:1"),
        ("HTTP_PROXY", "http://me:hunter2@127.0.0.1:port"),
        ("SSL_CERT_FILE", "/no/such.pem"),
    ],
)
async def test_invalid_variable_raises_error_with_name_but_no_credentials(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ProviderError, match=name) as error_info:
        await create_client(REMOTE_URL, "dummy")
    assert "hunter2" not in str(error_info.value)


async def test_custom_headers_are_not_exposed_to_other_endpoints_or_commands(server, monkeypatch, workbench):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: sesame")
    server.queue_responses(emit_tool_call("run_command", command="env"), emit_text("Done."))
    assert (await asyncio.to_thread(workbench, "run", "Go", "--approve", "all")).returncode == 0
    assert server.requests[-1].headers["x-gateway"] == "sesame"
    assert "PATH=" in server.requests[-1].result_texts[0] and b"sesame" not in server.requests[-1].raw_body

    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: sesame\nauthorization: Bearer sesame")
    with MockApiServer() as other_server:
        await validate_api_key(other_server.environment["ANTHROPIC_BASE_URL"], other_server.key)
    assert "sesame" not in str(other_server.other_requests[0].headers)
