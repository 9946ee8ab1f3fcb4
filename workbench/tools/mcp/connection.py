"""One session with an MCP server, through the official SDK.

The session runs on a background event loop, so that a server that sends many or large messages cannot block
the window.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AsyncExitStack, suppress

import anyio
from mcp import Client, MCPError, types
from mcp.client import MCPMessage, SendNext, Transport
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from workbench import __version__
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_duration, format_single_line
from workbench.common.threads import BackgroundEventLoop, bind_to_running_loop, run_in_daemon_thread
from workbench.runs.types import Json
from workbench.security.masking import mask_text
from workbench.tools.mcp.config import ServerConfig
from workbench.tools.mcp.tool_list import McpToolInfo, parse_tool_list
from workbench.tools.mcp.transports import EXITED_MESSAGE, open_transport

STARTUP_TIMEOUT_SECONDS = 120.0  # npx and uvx download the server first
IDLE_TIMEOUT_SECONDS = 120.0  # per call; each progress notification resets it
CALL_TIMEOUT_SECONDS = 1800.0
CLOSE_TIMEOUT_SECONDS = 8.0
TOOL_LIST_DEBOUNCE_SECONDS = 0.2
MAX_TOOL_LIST_PAGES = 100
MAX_INVALID_LINES = 10_000

_background_loop = BackgroundEventLoop()
# The SDK logs a traceback for each invalid line. `_handle_notification` logs only the line instead.
for _logger_name in ("mcp", "client"):
    logging.getLogger(_logger_name).setLevel(logging.CRITICAL)


class McpConnection:
    """A single-use connection to one server. To reconnect, create a new instance."""

    def __init__(self, server_name: str, config: ServerConfig, log_output: Callable[[bytes], None]) -> None:
        """Create an unopened connection to the server `server_name` from its resolved `config`.

        `log_output` receives the server's error output, on any thread.
        """
        self._server_name, self._config, self._log_output = server_name, config, log_output
        self._close_reason: Future[str] = Future()  # only the first reason is recorded
        self._tool_list_changed = asyncio.Event()
        self._pages_by_cursor: dict[str | None, Json] = {}
        self._invalid_line_count = 0
        self._client: Client

    @property
    def is_open(self) -> bool:
        return not self._close_reason.done()

    async def run_connection(self, handle_tool_list: Callable[[list[McpToolInfo]], None]) -> str:
        """Connect, run the session until it closes, and return the reason.

        `handle_tool_list` is called on the caller's event loop with the initial tool list and after each
        change. Even when cancelled, this waits up to CLOSE_TIMEOUT_SECONDS for the server's processes to
        exit.
        """
        session_future = _background_loop.run_coroutine(
            self._run_until_closed(bind_to_running_loop(handle_tool_list))
        )
        try:
            await asyncio.wait([session_future])
        finally:
            self._request_close("The server was stopped.")
            await asyncio.wait([session_future], timeout=CLOSE_TIMEOUT_SECONDS)
        return self._close_reason.result()

    async def call_tool(
        self, tool_name: str, arguments: Json, report_progress: Callable[[str], None]
    ) -> types.CallToolResult:
        """Call `tool_name`, passing progress messages to `report_progress` on the caller's event loop.

        Raises WorkbenchError on a timeout, a lost connection or a protocol error.
        """
        try:
            return await _background_loop.run_coroutine(
                self._send_tool_call(tool_name, arguments, bind_to_running_loop(report_progress))
            )
        except TimeoutError as error:
            raise WorkbenchError(
                f"The MCP server {self._server_name} sent no response or progress for "
                f"{format_duration(IDLE_TIMEOUT_SECONDS)}. The call may still take effect."
            ) from error
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._request_close(self._describe_error(error))
            raise WorkbenchError(
                f"The MCP server {self._server_name} disconnected during the call, which may or may not "
                "have taken effect. The next call reconnects."
            ) from error
        except (MCPError, ValidationError, RuntimeError) as error:
            raise WorkbenchError(
                f"The MCP server {self._server_name} failed: {self._describe_error(error)}"
            ) from error

    async def _send_tool_call(
        self, tool_name: str, arguments: Json, report_progress: Callable[[str], object]
    ) -> types.CallToolResult:
        async def handle_progress(progress: float, total: float | None, message: str | None) -> None:
            # Extending the deadline of a cancelled scope would suppress its TimeoutError.
            if not idle_scope.cancel_called:
                idle_scope.deadline = anyio.current_time() + IDLE_TIMEOUT_SECONDS
            report_progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        with anyio.fail_after(IDLE_TIMEOUT_SECONDS) as idle_scope:
            return await self._client.call_tool(tool_name, arguments, CALL_TIMEOUT_SECONDS, handle_progress)

    def _request_close(self, reason: str) -> None:
        with suppress(InvalidStateError):
            self._close_reason.set_result(reason)

    async def _run_until_closed(self, handle_tool_list: Callable[[list[McpToolInfo]], object]) -> None:
        """Run the session, then cancel it via anyio. Cancelling via asyncio breaks the SDK's shutdown."""
        async with anyio.create_task_group() as task_group:
            task_group.start_soon(self._run_session, handle_tool_list)
            await asyncio.wrap_future(self._close_reason)
            task_group.cancel_scope.cancel()

    async def _run_session(self, handle_tool_list: Callable[[list[McpToolInfo]], object]) -> None:
        timeout_message = f"The server did not respond within {format_duration(STARTUP_TIMEOUT_SECONDS)}."
        startup_timer = asyncio.get_running_loop().call_later(
            STARTUP_TIMEOUT_SECONDS, self._request_close, timeout_message
        )
        try:
            async with AsyncExitStack() as stack:
                transport = await stack.enter_async_context(
                    open_transport(self._config, self._log_output, self._request_close)
                )
                self._client = await stack.enter_async_context(self._create_client(transport))
                task_group = await stack.enter_async_context(anyio.create_task_group())
                task_group.start_soon(self._subscribe_to_tool_changes)
                while True:
                    self._tool_list_changed.clear()
                    handle_tool_list(await self._list_tools())
                    startup_timer.cancel()
                    await self._tool_list_changed.wait()
                    await anyio.sleep(TOOL_LIST_DEBOUNCE_SECONDS)
        except Exception as error:  # a faulty server must not affect anything else
            self._request_close(self._describe_error(error))
        finally:
            startup_timer.cancel()

    def _create_client(self, transport: Transport) -> Client:
        return Client(
            transport,
            client_info=types.Implementation(name="workbench", version=__version__),
            message_handler=self._handle_notification,
            middleware=[self._capture_tool_list_page],
            validate_tool_results=False,
        )

    async def _list_tools(self) -> list[McpToolInfo]:
        if self._client.server_capabilities.tools is None:
            return []
        entries: list[object] = []
        cursor = None
        for _ in range(MAX_TOOL_LIST_PAGES):
            # The SDK rejects an entire page if one tool is invalid, so use the captured raw page instead.
            with suppress(ValidationError):
                await self._client.list_tools(cursor=cursor)
            page = self._pages_by_cursor.pop(cursor)
            entries += page.get("tools") or []
            if not (cursor := page.get("nextCursor")):
                return await run_in_daemon_thread(parse_tool_list, self._server_name, entries)
        raise WorkbenchError(f"The server's tool list has more than {MAX_TOOL_LIST_PAGES} pages.")

    async def _capture_tool_list_page(self, message: MCPMessage, call_next: SendNext) -> Json:
        result = await call_next(message)
        if message.method == "tools/list":
            self._pages_by_cursor[message.params.get("cursor")] = result
        return result

    async def _subscribe_to_tool_changes(self) -> None:
        """Subscribe to tool list changes, which newer servers send only on request.

        Older servers send them without a subscription, and `_handle_notification` receives those.
        """
        with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
            async with self._client.listen(tools_list_changed=True) as notifications:
                async for _ in notifications:
                    self._tool_list_changed.set()

    async def _handle_notification(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tool_list_changed.set()
        elif isinstance(message, ValidationError):
            invalid_line = mask_text(str(message.errors()[0]["input"]))
            self._log_output(f"{format_single_line(invalid_line, 2000)}\n".encode())
            self._invalid_line_count += 1
            if self._invalid_line_count > MAX_INVALID_LINES:
                self._request_close(
                    f"The server printed more than {MAX_INVALID_LINES:,} lines that are not MCP messages."
                )

    def _describe_error(self, error: BaseException) -> str:
        match error:
            case BaseExceptionGroup():
                return self._describe_error(error.exceptions[0])
            case ConnectionClosedError() if not self._config.url:
                return EXITED_MESSAGE
            case ConnectionClosedError():
                return f"The server cannot be reached: {str(error.__cause__ or '') or error.message}"
            case ValidationError():
                return f"The server's response is not valid MCP: {error.errors()[0]['msg']}"
            case _:
                return str(error) or type(error).__name__
