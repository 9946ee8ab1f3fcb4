"""The settings pages for built-in and custom Python tools, and the checklist that enables tools."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QFrame

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import escape_control_characters, format_count, format_single_line
from workbench.security.masking import mask_text
from workbench.settings.schema import Settings
from workbench.tools.python.file_cache import ToolFileCache
from workbench.tools.tool_set import create_builtin_tools
from workbench.ui.jobs import IncrementalJob
from workbench.ui.settings.cards import (
    ListCard,
    create_card,
    create_paragraph,
    create_path_label,
    create_setting_row,
)
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_column,
    create_icon_button,
    create_row,
    escape_mnemonics,
    format_plain_tooltip,
    set_style_property,
)
from workbench.ui.widgets.dialogs import pick_files

MAX_TOOLTIP_CHARS = 1000
ROWS_PER_BATCH = 6  # creating a hundred rows at once would block the UI thread
_WEB_SEARCH_HINT_LABEL = "Searches run on the endpoint without approval, and each may be billed."


class ToolDescriptor(Protocol):
    """The attributes of a built-in, custom or MCP tool that `ToolToggleList` displays."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...


class ToolToggleList(ListCard[tuple[str, str], "_ToolToggleRow"]):
    """A card with one checkbox per tool, saved to `Settings.disabled_tools`. Hidden while empty."""

    def __init__(self, page: SettingsPage) -> None:
        super().__init__(lambda tool: _ToolToggleRow(page, *tool))
        self._page = page
        self._populate_job = IncrementalJob(self)
        self.hide()

    def set_tools(self, tools: Iterable[ToolDescriptor]) -> None:
        """Show `tools`. The rows of a long list are created over several event loop iterations."""
        self._populate_job.start(self._populate_rows([(tool.name, tool.description) for tool in tools]))

    def _populate_rows(self, tools: list[tuple[str, str]]) -> Iterator[None]:
        for end_index in range(len(self.row_widgets) + ROWS_PER_BATCH, len(tools), ROWS_PER_BATCH):
            self._show_tools(tools[:end_index])
            yield
        self._show_tools(tools)

    def _show_tools(self, tools: list[tuple[str, str]]) -> None:
        self.set_items(tools)
        self.setVisible(bool(self.row_widgets))
        for (tool_name, _), toggle_row in self.row_widgets.items():
            toggle_row.checkbox.setChecked(tool_name not in self._page.settings.disabled_tools)


class _ToolToggleRow(QFrame):
    def __init__(self, page: SettingsPage, tool_name: str, description: str) -> None:
        super().__init__()
        description = format_single_line(description, MAX_TOOLTIP_CHARS)
        self.checkbox = QCheckBox(escape_mnemonics(tool_name))
        self.checkbox.setAccessibleDescription(description)
        self.checkbox.setMinimumWidth(self.checkbox.fontMetrics().horizontalAdvance("n" * 19))
        self.checkbox.clicked.connect(
            lambda is_enabled: page.save_update(partial(_set_tool_enabled, tool_name, is_enabled))
        )
        summary_label = ElidedLabel(description.partition(". ")[0].removesuffix("."), "small")
        layout = create_row(self.checkbox, summary_label, margins=(14, 7, 14, 7))
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setToolTip(format_plain_tooltip(description))


def _set_tool_enabled(tool_name: str, is_enabled: bool, settings: Settings) -> Settings:
    other_tool_names = [name for name in settings.disabled_tools if name != tool_name]
    return replace(
        settings, disabled_tools=other_tool_names if is_enabled else [*other_tool_names, tool_name]
    )


class BuiltInToolsPage(SettingsPage):
    """Enables and disables web search and the built-in tools."""

    title = "Tools"
    description = "The model can use only the tools that are enabled."

    def __init__(self, editor: SettingsEditor) -> None:
        super().__init__(editor)
        self._web_search_checkbox = QCheckBox()
        self._web_search_checkbox.clicked.connect(lambda is_enabled: self.save_fields(web_search=is_enabled))
        self._tool_list = ToolToggleList(self)
        web_search_row = create_setting_row("Web search", _WEB_SEARCH_HINT_LABEL, self._web_search_checkbox)
        self.set_body(create_card(web_search_row), 4, self._tool_list, STRETCH)

    def refresh_controls(self) -> None:
        self._web_search_checkbox.setChecked(self.settings.web_search)
        self._tool_list.set_tools(create_builtin_tools(self.settings))


class CustomToolsPage(SettingsPage):
    """Adds and removes Python tool files, and shows each file's tools or load error."""

    title = "Custom tools"
    description = "Python files with functions marked @tool. They run as your user, so add only trusted ones."

    def __init__(self, editor: SettingsEditor, tool_file_cache: ToolFileCache) -> None:
        super().__init__(editor)
        self._tool_file_cache = tool_file_cache
        self._file_list = ListCard[str, _ToolFileRow](partial(_ToolFileRow, self), "No files yet.")
        add_button = create_button(
            "Add file…", lambda: self.start_action(self._add_tool_files()), icon_name="plus"
        )
        button_row = create_row(add_button, create_button("Reload", self.refresh_controls), STRETCH)
        self.set_body(self._file_list, button_row, STRETCH)

    def refresh_controls(self) -> None:
        self._file_list.set_items(self.settings.tool_files)
        for file_path in self._file_list.row_widgets:
            self.start_loading(self._load_file_tools(file_path))

    async def _load_file_tools(self, file_path: str) -> None:
        try:
            tools, error_message = await self._tool_file_cache.get_tools(Path(file_path)), ""
        except WorkbenchError as error:
            tools, error_message = [], mask_text(str(error))
        if file_row := self._file_list.row_widgets.get(file_path):
            file_row.tool_list.set_tools(tools)
            file_row.status_label.setText(
                escape_control_characters(error_message) or format_count(len(tools), "tool")
            )
            set_style_property(file_row.status_label, "role", "danger" if error_message else "small")

    async def _add_tool_files(self) -> None:
        if paths := await pick_files(self, "Add tools", name_filter="Python (*.py)"):
            self.save_update(partial(_add_tool_file_paths, paths))


class _ToolFileRow(QFrame):
    def __init__(self, page: SettingsPage, file_path: str) -> None:
        super().__init__()
        self.status_label = create_paragraph("Loading…", "small")
        self.tool_list = ToolToggleList(page)
        remove_button = create_icon_button("close", f"Remove {format_single_line(Path(file_path).name)}")
        remove_button.clicked.connect(lambda: page.save_update(partial(_remove_tool_file_path, file_path)))
        heading_layout = create_row(create_path_label(file_path), STRETCH, remove_button)
        self.setLayout(
            create_column(
                heading_layout, self.status_label, self.tool_list, spacing=6, margins=(14, 10, 14, 14)
            )
        )


def _add_tool_file_paths(paths: list[Path], settings: Settings) -> Settings:
    return replace(settings, tool_files=list(dict.fromkeys([*settings.tool_files, *map(str, paths)])))


def _remove_tool_file_path(file_path: str, settings: Settings) -> Settings:
    return replace(settings, tool_files=[path for path in settings.tool_files if path != file_path])
