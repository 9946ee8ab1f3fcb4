"""The settings page for the approval mode and the allow, ask and deny rules."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCompleter, QHeaderView, QTreeWidget, QTreeWidgetItem

from workbench.approval.policy import describe_rule
from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count, format_single_line
from workbench.settings.schema import Decision, Rule, Settings
from workbench.tools.registry import MCP_TOOL_PREFIX
from workbench.tools.tool_set import create_builtin_tools
from workbench.ui.composer.view import MODE_LABELS
from workbench.ui.jobs import IncrementalJob
from workbench.ui.settings.cards import create_card, create_setting_row
from workbench.ui.settings.editor import SettingsEditor
from workbench.ui.settings.fields import OptionComboBox, create_form_field
from workbench.ui.settings.page import SettingsPage
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_row,
    create_surface,
    format_plain_tooltip,
    set_accessible_name,
)

_DECISION_LABELS: dict[Decision, str] = {"deny": "Deny", "ask": "Ask", "allow": "Allow"}


class RulesPage(SettingsPage):
    """Edits the default approval mode, and lists, adds and removes approval rules.

    A new rule applies to all workspaces, or only to `workspace` if one is open and the user selects it.
    """

    title = "Rules"
    description = "Deny overrides Ask, and Ask overrides Allow. Each “Always allow” adds a rule here."

    def __init__(self, editor: SettingsEditor, workspace: Path | None) -> None:
        super().__init__(editor)
        self._rules: list[Rule] = []
        self._built_in_tool_names = [tool.name for tool in create_builtin_tools(self.settings)]
        self._mode_combo = OptionComboBox(MODE_LABELS, lambda mode: self.save_fields(mode=mode))
        self.table = _create_rules_table()
        self._populate_job = IncrementalJob(self)
        self.table.itemSelectionChanged.connect(self._update_remove_button)
        QShortcut(
            QKeySequence.StandardKey.Delete,
            self.table,
            self._remove_selected_rules,
            context=Qt.ShortcutContext.WidgetShortcut,
        )
        self._count_label = create_label(role="small")
        self._remove_button = create_button("Remove", self._remove_selected_rules, variant="danger")
        self._decision_combo = set_accessible_name(OptionComboBox(_DECISION_LABELS), "Decision")
        self._tool_field = create_form_field("Tool", "Tool, such as run_command")
        self._tool_field.setCompleter(
            QCompleter(self._built_in_tool_names, self._tool_field, filterMode=Qt.MatchFlag.MatchContains)
        )
        scope_labels = (
            {str(workspace.resolve()): f"In {format_single_line(workspace.name, 14)}"} if workspace else {}
        )
        self._scope_combo = set_accessible_name(
            OptionComboBox(scope_labels | {"": "All workspaces"}), "Scope"
        )
        self._pattern_field = create_form_field(
            "Pattern", "Path, command or domain (optional), such as git push *"
        )
        for field in (self._tool_field, self._pattern_field):
            field.returnPressed.connect(self._handle_add_request)
        form_rows = (
            create_row(self._decision_combo, self._tool_field, self._scope_combo),
            create_row(self._pattern_field, create_button("Add rule", self._handle_add_request)),
        )
        self.set_body(
            create_card(
                create_setting_row("Mode", "Used by new runs when no rule applies.", self._mode_combo)
            ),
            create_surface(create_column(self.table, margins=4), "inset"),
            create_row(self._count_label, STRETCH, self._remove_button),
            create_surface(create_column(*form_rows, margins=14), "card"),
        )

    @property
    def has_unsaved_changes(self) -> bool:
        return bool(self._pattern_field.text().strip()) or self._tool_field.isModified()

    def refresh_controls(self) -> None:
        self._mode_combo.set_value(self.settings.mode)
        rules = sorted(self.settings.rules, key=lambda rule: list(_DECISION_LABELS).index(rule.decision))
        if rules != self._rules:
            self._rules = rules
            self._populate_job.start(self._populate_table())
        self._count_label.setText(
            format_count(len(rules), "rule") if rules else "No rules yet. Add one below."
        )
        self._update_remove_button()

    def _populate_table(self) -> Iterator[None]:
        self.table.clear()
        for rule in self._rules:
            self.table.addTopLevelItem(_create_rule_item(rule))
            yield

    def _update_remove_button(self) -> None:
        self._remove_button.setEnabled(bool(self.table.selectedItems()))

    def _remove_selected_rules(self) -> None:
        removed_rules = {self._rules[index.row()] for index in self.table.selectedIndexes()}

        def remove_rules(settings: Settings) -> Settings:
            return replace(settings, rules=[rule for rule in settings.rules if rule not in removed_rules])

        if removed_rules:
            self.save_update(remove_rules)

    def _handle_add_request(self) -> None:
        self.start_action(self._add_rule())

    async def _add_rule(self) -> None:
        tool_name = self._tool_field.text().strip()
        if len(tool_name.split()) != 1:
            raise WorkbenchError("Enter one tool name, such as read_file. Use * as a wildcard.")
        pattern = self._pattern_field.text().strip()
        rule = Rule(self._decision_combo.value, tool_name, pattern, self._scope_combo.value)
        await self.editor.apply_update(
            lambda settings: replace(settings, rules=list(dict.fromkeys([*settings.rules, rule])))
        )
        self._pattern_field.clear()
        self._tool_field.setModified(False)  # the tool name is kept for the next rule
        matches_built_in_tool = any(fnmatchcase(name, tool_name) for name in self._built_in_tool_names)
        if matches_built_in_tool or tool_name.startswith(MCP_TOOL_PREFIX):
            self.show_message(f"Added: {describe_rule(rule)}")
        else:
            self.show_message(
                f"Added, but no built-in tool is named {format_single_line(tool_name)}. Check the spelling.",
                "warning",
            )


def _create_rules_table() -> QTreeWidget:
    table = set_accessible_name(QTreeWidget(), "Rules")
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.setHeaderLabels(["Rule", "Scope"])
    table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
    table.setAllColumnsShowFocus(True)
    table.header().setStretchLastSection(False)
    table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    table.header().resizeSection(1, theme.scale_px(130))
    return table


def _create_rule_item(rule: Rule) -> QTreeWidgetItem:
    scope_label = format_single_line(Path(rule.workspace).name or rule.workspace) or "All workspaces"
    item = QTreeWidgetItem([description := describe_rule(rule), "One run" if rule.run else scope_label])
    item.setToolTip(0, format_plain_tooltip(description))
    item.setToolTip(1, format_plain_tooltip(rule.run or rule.workspace))
    return item
