"""Colours, fonts, icons and the style sheet."""

from workbench.ui.theme.icons import get_icon
from workbench.ui.theme.manager import theme

__all__ = ["get_icon", "theme"]
