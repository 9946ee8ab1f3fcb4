"""A stdio MCP server with configurable faults. It does not use the SDK, so it starts quickly.

The first argument is the path of a JSON file, which may have these keys:

- `tools`: tool definitions to list after those in TOOL_NAMES.
- `stdout`, `stderr`: text to print at start-up, repeated `repeat_count` times.
- `exit_on_start`: exit with code 1 after printing that text.
- `wait_for_signal_file`: read no requests until a file with the same stem and the suffix `.ready` exists.
- `initialize_error`: the error message with which `initialize` fails.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

BEHAVIOR = json.loads(Path(sys.argv[1]).read_text())
TOOL_NAMES = ["echo", "reply", "raw", "get_process_info", "spawn", "crash", "hang", "change"]
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOL_NAMES] + BEHAVIOR.get("tools", [])


def send_message(**message):
    """Write one JSON-RPC message to stdout."""
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def build_text_result(value):
    """Return a tool result with one text block. A `value` that is not a string is encoded as JSON."""
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def handle_tool_call(request, name, arguments):
    """Return the result of the tool `name`, or None to leave `request` without a response."""
    match name:
        case "reply":
            return arguments
        case "raw":
            return build_text_result(json.loads(arguments["json"]))
        case "get_process_info":
            return build_text_result({"env": dict(os.environ), "args": sys.argv[2:], "cwd": str(Path.cwd())})
        case "spawn":
            child = subprocess.Popen(
                [sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True
            )
            return build_text_result([os.getpid(), child.pid])
        case "crash":
            sys.exit("RuntimeError: out of cheese")
        case "hang":
            progress_token = request["params"]["_meta"]["progressToken"]
            params = {"progressToken": progress_token, "progress": 1, "total": 9}
            send_message(method="notifications/progress", params=params)
            return None
        case "change":
            tools[:] = [tool for tool in tools if tool["name"] != "echo"]
            tools.append({"name": "added", "inputSchema": {"type": "object"}})
            send_message(method="notifications/tools/list_changed")
            return build_text_result("changed")
    return build_text_result({"tool": name, "arguments": arguments})


def handle_request(request):
    """Return the result for `request`, or None if an error was sent or no response is due."""
    params = request.get("params", {})
    match request["method"]:
        case "initialize" if BEHAVIOR.get("initialize_error"):
            return send_message(
                id=request["id"], error={"code": -32000, "message": BEHAVIOR["initialize_error"]}
            )
        case "initialize":
            server_info = {"name": "child", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server_info}
        case "tools/list":
            start = int(params.get("cursor", 0))
            pagination = {"nextCursor": str(start + 5)} if start + 5 < len(tools) else {}
            return {"tools": tools[start : start + 5], **pagination}
        case "tools/call":
            return handle_tool_call(request, params["name"], params.get("arguments", {}))
    return send_message(id=request["id"], error={"code": -32601, "message": "Method not found"})


def main():
    Path(sys.argv[1]).with_suffix(".pid").write_text(str(os.getpid()))
    print(BEHAVIOR.get("stderr", "") * BEHAVIOR.get("repeat_count", 1), end="", file=sys.stderr, flush=True)
    print(BEHAVIOR.get("stdout", "") * BEHAVIOR.get("repeat_count", 1), end="", flush=True)
    if BEHAVIOR.get("exit_on_start"):
        sys.exit(1)
    while BEHAVIOR.get("wait_for_signal_file") and not Path(sys.argv[1]).with_suffix(".ready").exists():
        time.sleep(0.01)
    for request in map(json.loads, sys.stdin):
        if "id" in request and (result := handle_request(request)) is not None:
            send_message(id=request["id"], result=result)


main()
