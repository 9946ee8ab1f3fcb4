"""The tools offered in one turn: built-in, Python and MCP tools, each with a unique name.

Importing this module imports the implementation of every built-in tool.
"""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

from workbench.common.errors import WorkbenchError
from workbench.settings.schema import Settings
from workbench.tools.base import Tool
from workbench.tools.mcp.tool_adapter import McpTool
from workbench.tools.registry import BUILTIN_TOOLS, MCP_TOOL_PREFIX
from workbench.tools.web.fetch import WEB_SEARCH_DEFINITION

_BUILTIN_TOOL_CLASSES: list[type[Tool[Any]]] = [
    resolve_name(f"workbench.tools.{metadata.implementation}") for metadata in BUILTIN_TOOLS
]
_BUILTIN_OWNER_LABEL = "a built-in tool"


class ToolSet:
    """An ordered collection of uniquely named `tools`, with `notices` about those that were skipped."""

    def __init__(self, builtin_tools: list[Tool[Any]]) -> None:
        self.tools = list(builtin_tools)
        self.notices: list[str] = []
        # Unconfigured tools reserve their names too, because saved rules refer to tools by name.
        reserved_names = [*(metadata.name for metadata in BUILTIN_TOOLS), WEB_SEARCH_DEFINITION["name"]]
        self._owner_labels_by_name = dict.fromkeys(reserved_names, _BUILTIN_OWNER_LABEL)

    def add_required_tools(self, tools: Iterable[Tool[Any]], origin: str) -> None:
        """Add `tools`, raising WorkbenchError on a name conflict. `origin` names their source in messages."""
        if conflict_messages := self._add_tools(tools, origin):
            raise WorkbenchError(" ".join(conflict_messages))

    def add_optional_tools(self, tools: Iterable[Tool[Any]], origin: str) -> None:
        """Add `tools`, skipping each one whose name conflicts and recording that in `notices`."""
        self.notices += self._add_tools(tools, origin)

    def _add_tools(self, tools: Iterable[Tool[Any]], origin: str) -> list[str]:
        """Add the `tools` whose names are available, and return an error message for each name conflict."""
        conflict_messages = []
        for tool in tools:
            if tool in self.tools:  # the same tool file was specified twice
                continue
            is_reserved = tool.name.startswith(MCP_TOOL_PREFIX) and not isinstance(tool, McpTool)
            if owner_label := "MCP servers" if is_reserved else self._owner_labels_by_name.get(tool.name):
                conflict_messages.append(
                    f"The tool {tool.name} of {origin} needs another name: "
                    f"the name is reserved for {owner_label}."
                )
            else:
                self.tools.append(tool)
                self._owner_labels_by_name[tool.name] = f"a tool of {origin}"
        return conflict_messages


def create_builtin_tools(settings: Settings) -> list[Tool[Any]]:
    """Return the built-in tools that `settings` configures, including those in `disabled_tools`."""
    return [tool for tool_class in _BUILTIN_TOOL_CLASSES if (tool := tool_class.from_settings(settings))]
