"""Builds configurations for the MCP server in `mcp_stdio_server.py`."""

import json
import os
import subprocess
import sys
from pathlib import Path

SUPPORT_DIRECTORY = Path(__file__).parent


def build_server_config(directory, name="lab", *, args=(), env=None, **behavior):
    """Return an `mcpServers` mapping with one entry. `mcp_stdio_server.py` lists the `behavior` keys.

    At start-up, the server writes its PID to `<name>.pid` in `directory`.
    """
    (directory / f"{name}.json").write_text(json.dumps(behavior))
    argv = ["-I", str(SUPPORT_DIRECTORY / "mcp_stdio_server.py"), str(directory / f"{name}.json"), *args]
    return {name: {"command": sys.executable, "args": argv, "env": env or {}}}


def encode_server_configs(servers):
    """Return the text of an MCP configuration file that contains `servers`."""
    return json.dumps({"mcpServers": servers}, indent=2)


def is_process_alive(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    ps_result = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return ps_result.returncode == os.EX_OK and not ps_result.stdout.strip().startswith("Z")
