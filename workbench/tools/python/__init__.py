"""User-defined tools: Python functions decorated with `@tool`."""
