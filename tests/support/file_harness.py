"""Calls the file tools directly against a real run, without a model or approval."""

from dataclasses import replace

from workbench.runs.events import CallFinished
from workbench.runs.file_versions import snapshot_path, store_file_version
from workbench.runs.run import Run
from workbench.runs.types import Change
from workbench.tools.base import ToolContext
from workbench.tools.files.list import ListFilesTool
from workbench.tools.files.move import DeleteFileTool, MoveFileTool
from workbench.tools.files.read import ReadFileTool
from workbench.tools.files.search import SearchFilesTool
from workbench.tools.files.write import EditFileTool, WriteFileTool
from workbench.workspace.apply import apply_changes
from workbench.workspace.paths import Workspace

FILE_TOOLS = {
    tool.name: tool()
    for tool in (
        ReadFileTool,
        ListFilesTool,
        SearchFilesTool,
        WriteFileTool,
        EditFileTool,
        MoveFileTool,
        DeleteFileTool,
    )
}


class FileToolHarness:
    """Calls file tools in the workspace `root`, and tracks the file versions that they have seen."""

    def __init__(self, root, run=None):
        self.root = root
        self.run = run or Run.create_empty(root)
        self.blobs = self.run.blobs
        self.workspace = Workspace(root)
        self.seen_versions = {}
        self.context = ToolContext(self.workspace, self.blobs, self.seen_versions)

    def update_context(self, **fields):
        """Replace `fields` in the `ToolContext` that later calls receive."""
        self.context = replace(self.context, **fields)

    async def prepare_call(self, tool, /, **arguments):
        """Return the `Proposal` for a call to `tool`."""
        return await FILE_TOOLS[tool].prepare(FILE_TOOLS[tool].parse_arguments(arguments), self.context)

    async def apply_call(self, tool, proposal, /, **arguments):
        """Apply `proposal`, record the file versions that the call saw, and return its `ToolResult`."""
        result = await FILE_TOOLS[tool].apply(
            FILE_TOOLS[tool].parse_arguments(arguments), proposal, self.context
        )
        self.seen_versions.update(result.seen)
        return result

    async def call_read_tool(self, tool, /, **arguments):
        """Prepare and apply a call to a read-only `tool`, and return the result text."""
        return (await self.apply_call(tool, await self.prepare_call(tool, **arguments), **arguments)).text

    async def call_write_tool(self, tool, /, **arguments):
        """Prepare a call to `tool`, and pass its changes to `apply_and_record`."""
        return self.apply_and_record((await self.prepare_call(tool, **arguments)).changes)

    async def edit_file(self, path, old_text, new_text, **arguments):
        """Call the `edit_file` tool and apply its change."""
        return await self.call_write_tool(
            "edit_file", path=path, old_text=old_text, new_text=new_text, **arguments
        )

    def build_change(self, name, data):
        """Return a `Change` from the current content of the path `name` to `data`. None deletes the file."""
        before = snapshot_path(self.workspace.to_absolute_path(name), self.blobs)
        template_version = before if before and before.kind == "file" else None
        return Change(
            name, before, None if data is None else store_file_version(data, self.blobs, template_version)
        )

    def apply_changes(self, *changes):
        """Apply `changes` to the workspace without recording an event, and return the applied changes."""
        return apply_changes(self.workspace, changes, self.blobs)

    def apply_and_record(self, changes):
        """Apply `changes`, mark the new versions as seen, and record and return a `CallFinished` event."""
        applied = self.apply_changes(*changes)
        self.seen_versions.update({change.path: change.after for change in applied})
        return self.run.record_event(CallFinished(f"call{len(self.run.events)}", "ok", "", changes=applied))
