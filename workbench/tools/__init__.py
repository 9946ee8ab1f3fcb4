"""The tool protocol, the built-in tools, and adapters for Python and MCP tools."""
