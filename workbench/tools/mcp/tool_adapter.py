"""The adapter from an MCP server's tool to the tool protocol."""

import asyncio

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.runs.types import Json, Proposal
from workbench.tools.base import Tool, ToolContext, ToolResult
from workbench.tools.external import propose_call
from workbench.tools.mcp.server import ManagedServer
from workbench.tools.mcp.tool_list import McpToolInfo


class McpTool(Tool[Json]):
    """A tool of an MCP server. Its definition is fixed, even if the server's tool list changes later.

    Never `read_only`, because a server's read-only hint cannot be verified.
    """

    def __init__(self, server: ManagedServer, tool_info: McpToolInfo) -> None:
        self.name, self.description = tool_info.name, tool_info.description
        self._server, self._tool_info = server, tool_info

    def get_schema(self) -> Json:
        return self._tool_info.schema

    def parse_arguments(self, arguments: Json) -> Json:
        return arguments

    async def prepare(self, arguments: Json, context: ToolContext) -> Proposal:
        await asyncio.to_thread(self._validate_arguments, arguments)
        tool_name = format_single_line(self._tool_info.original_name, 80)
        server_name = format_single_line(self._server.name, 64)
        return propose_call("external", f"Call {tool_name} on the MCP server {server_name}?", arguments)

    async def apply(self, arguments: Json, proposal: Proposal, context: ToolContext) -> ToolResult:
        from workbench.tools.mcp.results import convert_call_result

        response = await self._server.call_tool(
            self._tool_info.original_name, arguments, context.report_output
        )
        return await asyncio.to_thread(convert_call_result, response, self.name, context)

    def _validate_arguments(self, arguments: Json) -> None:
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match

        if validation_error := best_match(Draft202012Validator(self.get_schema()).iter_errors(arguments)):
            error_message = format_single_line(validation_error.message, 400)
            raise WorkbenchError(
                f"Invalid arguments for {self.name}: {error_message} - at `{validation_error.json_path}`"
            )
