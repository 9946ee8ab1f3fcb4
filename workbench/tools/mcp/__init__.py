"""Tools provided by MCP servers. The MCP SDK is imported only when a server starts."""
