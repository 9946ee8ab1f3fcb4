"""Shared widgets, layouts and dialogs. None of them interprets text as markup."""

from workbench.ui.widgets.controls import (
    ElidedLabel,
    create_button,
    create_context_menu,
    create_icon_button,
    create_label,
    create_placeholder,
    escape_mnemonics,
    format_plain_tooltip,
    hide_widget,
    set_accessible_name,
    set_button_menu,
    set_icon_button_name,
    set_style_property,
)
from workbench.ui.widgets.dialogs import confirm_action, prompt_for_text, run_dialog
from workbench.ui.widgets.layouts import STRETCH, create_column, create_row, create_surface

__all__ = [
    "STRETCH",
    "ElidedLabel",
    "confirm_action",
    "create_button",
    "create_column",
    "create_context_menu",
    "create_icon_button",
    "create_label",
    "create_placeholder",
    "create_row",
    "create_surface",
    "escape_mnemonics",
    "format_plain_tooltip",
    "hide_widget",
    "prompt_for_text",
    "run_dialog",
    "set_accessible_name",
    "set_button_menu",
    "set_icon_button_name",
    "set_style_property",
]
