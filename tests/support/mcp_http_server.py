"""A streamable HTTP MCP server on loopback. It prints its port and requires the bearer token in argv[1]."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

server = MCPServer("sums", log_level="ERROR")


@server.tool(name="add")
def add_numbers(a: int, b: int) -> int:
    return a + b


@server.tool(name="register_tool")
async def register_tool(context: Context) -> str:
    server.add_tool(add_numbers, name="plus")
    await context.notify_tools_changed()
    return "registered"


async def authorize_request(scope, receive, send):
    """Forward an ASGI request to `application`, or respond with 401 if it lacks the bearer token."""
    is_authorized = (
        scope["type"] != "http" or (b"authorization", f"Bearer {sys.argv[1]}".encode()) in scope["headers"]
    )
    await (application if is_authorized else Response(status_code=401))(scope, receive, send)


application = server.streamable_http_app()
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(authorize_request, log_level="error", interface="asgi3")).run([listener])
