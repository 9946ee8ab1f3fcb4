"""The state and lifecycle of one configured MCP server."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.common.startup import PYDANTIC_LOCK
from workbench.runs.types import Json
from workbench.sandbox.process import OutputBuffer
from workbench.security.masking import mask_text
from workbench.tools.mcp.config import ServerConfig
from workbench.tools.mcp.launch import resolve_config
from workbench.tools.mcp.server_store import load_server_secrets
from workbench.tools.mcp.tool_list import McpToolInfo

if TYPE_CHECKING:
    from mcp.types import CallToolResult

    from workbench.tools.mcp.connection import McpConnection

STARTUP_WAIT_SECONDS = 15.0  # from a server's start; after that, turns continue without it
MAX_OUTPUT_BYTES = 30_000
MAX_STDERR_TAIL_LINES = 20
_ERROR_LINE_PATTERN = re.compile(r"error\b.*:", re.IGNORECASE)

ServerSource = Literal["settings", "file", "workspace"]
ServerState = Literal["off", "starting", "ready", "failed"]


class ManagedServer:
    """A configured server with its connection, state and tools. Use it only on the event loop."""

    def __init__(
        self,
        name: str,
        source: ServerSource,
        config: ServerConfig,
        working_directory: Path,
        notify_changed: Callable[[], None],
    ) -> None:
        """Create a stopped server. `notify_changed` is called on any thread when state or output changes."""
        self.name, self.source, self.config = name, source, config
        self.state: ServerState = "off"
        self.error_message = ""  # the first failure since the server was last ready
        self.tools: list[McpToolInfo] = []  # retained after a crash, because a call restarts the server
        self._working_directory, self._notify_changed = working_directory, notify_changed
        self._output = OutputBuffer(MAX_OUTPUT_BYTES)
        self._connection: McpConnection | None = None
        self._lifecycle_task: asyncio.Task[None] | None = None
        self._startup_finished = asyncio.Event()
        self._startup_finished.set()
        self._start_time = 0.0

    @property
    def output(self) -> str:
        """The server's error output since it last started, truncated to MAX_OUTPUT_BYTES."""
        return self._output.get_text(is_finished=self.state in ("off", "failed"))

    def start(self) -> None:
        """Start the server in the background, unless it is disabled, starting or ready."""
        if not self.config.disabled and self.state in ("off", "failed"):
            self._output, self._start_time = OutputBuffer(MAX_OUTPUT_BYTES), time.monotonic()
            self._lifecycle_task = asyncio.create_task(self._run_until_closed())
            self._set_state("starting")

    async def stop(self) -> None:
        """Stop the server, wait for its shutdown, and clear `tools` and `error_message`."""
        while self._lifecycle_task and not self._lifecycle_task.done():
            # A second cancellation would interrupt the task's cleanup.
            if not self._lifecycle_task.cancelling():
                self._lifecycle_task.cancel()
            await asyncio.wait([self._lifecycle_task])
        self.error_message, self.tools = "", []
        self._set_state("off")

    async def restart_server(self) -> None:
        """Stop the server and start it again, without waiting for it to be ready."""
        await self.stop()
        self.start()

    async def wait_for_startup(self) -> None:
        """Wait until `state` is no longer "starting"."""
        await self._startup_finished.wait()

    async def wait_for_startup_with_timeout(self) -> None:
        """Wait for startup, but return once STARTUP_WAIT_SECONDS have passed since `start`."""
        if self.state == "starting":
            with suppress(TimeoutError):
                async with asyncio.timeout(self._start_time + STARTUP_WAIT_SECONDS - time.monotonic()):
                    await self.wait_for_startup()

    async def call_tool(
        self, tool_name: str, arguments: Json, report_progress: Callable[[str], None]
    ) -> "CallToolResult":
        """Call the tool whose original name is `tool_name`, first restarting the server if it has failed.

        Raises WorkbenchError if the server is unavailable, no longer lists the tool, or fails during the
        call.
        """
        if self._lifecycle_task and self._connection and not self._connection.is_open:
            await asyncio.wait([self._lifecycle_task])
        if self.state == "failed":
            self.start()
        await self.wait_for_startup_with_timeout()
        if self.state != "ready" or self._connection is None:
            raise WorkbenchError(f"The MCP server {self.name} is not running. {self.error_message}".strip())
        if not any(tool_info.original_name == tool_name for tool_info in self.tools):
            raise WorkbenchError(f"The MCP server {self.name} no longer offers the tool {tool_name}.")
        return await self._connection.call_tool(tool_name, arguments, report_progress)

    async def _run_until_closed(self) -> None:
        try:
            config = self.config
            if self.source == "settings":
                config = await load_server_secrets(self.name, config)
            self._connection = await asyncio.to_thread(self._create_connection, config)
            reason = await self._connection.run_connection(self._handle_tool_list)
        except (WorkbenchError, OSError, ValueError, RuntimeError) as error:  # such as a NUL in a path
            reason = str(error)
        finally:
            self._connection = None
        if self.state == "starting":
            self.tools = []
        self.error_message = self.error_message or self._append_stderr_summary(reason)
        self._set_state("failed")

    def _create_connection(self, config: ServerConfig) -> "McpConnection":
        resolved_config = resolve_config(config, self._working_directory)
        with PYDANTIC_LOCK:
            from workbench.tools.mcp.connection import McpConnection
        return McpConnection(self.name, resolved_config, self._append_output)

    def _handle_tool_list(self, tool_infos: list[McpToolInfo]) -> None:
        if self._connection:
            self.error_message, self.tools = "", tool_infos
            self._set_state("ready")

    def _append_stderr_summary(self, reason: str) -> str:
        """Return `reason` followed by the last stderr line that names an error, or else the last line.

        The last line alone is not enough, because Node ends a crash report with its version number.
        """
        reversed_lines = [line for line in self._output.get_text().splitlines() if line.strip()][::-1]
        error_line = next(
            (line for line in reversed_lines[:MAX_STDERR_TAIL_LINES] if _ERROR_LINE_PATTERN.search(line)),
            reversed_lines[0] if reversed_lines else "",
        )
        reason = format_single_line(mask_text(reason), 400).removesuffix(".")
        return f"{reason}. Server output: {format_single_line(error_line)}" if error_line else f"{reason}."

    def _append_output(self, chunk: bytes) -> None:
        self._output.append(chunk)
        self._notify_changed()

    def _set_state(self, state: ServerState) -> None:
        self.state = state
        if state == "starting":
            self._startup_finished.clear()
        else:
            self._startup_finished.set()
        self._notify_changed()
