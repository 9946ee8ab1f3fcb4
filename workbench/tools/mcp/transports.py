"""The MCP transports: stdio to a child process, and streamable HTTP."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from workbench.common.http_config import create_ssl_context, get_proxy_url
from workbench.common.processes import build_supervised_command
from workbench.common.threads import run_in_daemon_thread
from workbench.tools.mcp.config import ServerConfig

EXITED_MESSAGE = "The server process exited."
UNAUTHORIZED_MESSAGE = (
    "The server returned 401 Unauthorized. Check its headers: signing in with OAuth is not supported."
)
CONNECT_TIMEOUT_SECONDS = 30.0
STDERR_DRAIN_TIMEOUT_SECONDS = 1.0
MAX_SSE_EVENT_BYTES = 32 * 2**20  # a screenshot arrives as a single event

OutputCallback = Callable[[bytes], None]
CloseCallback = Callable[[str], None]


def open_transport(
    config: ServerConfig, log_output: OutputCallback, request_close: CloseCallback
) -> AbstractAsyncContextManager[Transport]:
    """Return a context manager that provides the transport for the resolved `config`.

    `log_output` receives error output. `request_close` receives the reason when the server becomes unusable.
    Both may be called on any thread.
    """
    if config.url:
        return _open_http_transport(config, log_output, request_close)
    return _open_stdio_transport(config, log_output, request_close)


@asynccontextmanager
async def _open_stdio_transport(
    config: ServerConfig, log_output: OutputCallback, request_close: CloseCallback
) -> AsyncIterator[Transport]:
    def read_stderr() -> None:
        """Forward stderr until EOF, which means that all of the server's processes have exited."""
        with os.fdopen(read_descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(65_536):
                log_output(chunk)
        # An exit during shutdown may result from another error, which must remain the close reason.
        if not closing_event.is_set():
            request_close(EXITED_MESSAGE)

    @asynccontextmanager
    async def open_streams() -> AsyncIterator[Any]:
        async with stdio_client(server_parameters, stderr_file) as streams:
            stderr_file.close()
            try:
                yield streams
            finally:
                closing_event.set()

    command, *args = build_supervised_command([config.command, *config.args])
    server_parameters = StdioServerParameters(command=command, args=args, env=config.env, cwd=config.cwd)
    closing_event = threading.Event()
    read_descriptor, write_descriptor = os.pipe()
    stderr_reader = run_in_daemon_thread(read_stderr)
    stderr_file = os.fdopen(write_descriptor, "w", encoding="utf-8")
    try:
        yield open_streams()
    finally:
        closing_event.set()
        stderr_file.close()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([stderr_reader], timeout=STDERR_DRAIN_TIMEOUT_SECONDS)


@asynccontextmanager
async def _open_http_transport(
    config: ServerConfig, log_output: OutputCallback, request_close: CloseCallback
) -> AsyncIterator[Transport]:
    async def handle_response(response: httpx2.Response) -> None:
        """Report HTTP error statuses, which the SDK does not expose."""
        if response.request.method == "POST" and response.is_error:
            log_output(f"HTTP {response.status_code} {response.reason_phrase}\n".encode())
            if response.status_code == httpx2.codes.UNAUTHORIZED:
                request_close(UNAUTHORIZED_MESSAGE)

    async with httpx2.AsyncClient(
        headers=config.headers,
        timeout=httpx2.Timeout(CONNECT_TIMEOUT_SECONDS, read=None),
        event_hooks={"response": [handle_response]},
        verify=create_ssl_context(),
        proxy=get_proxy_url(config.url),
        trust_env=False,
    ) as http_client:
        yield streamable_http_client(
            config.url,
            http_client=http_client,
            max_sse_event_size=MAX_SSE_EVENT_BYTES,
            keep_open_on_network_error=True,
        )
