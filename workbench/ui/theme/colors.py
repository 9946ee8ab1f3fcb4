"""The light and dark colour schemes. Every text colour meets WCAG AA contrast on every surface."""

from dataclasses import dataclass

from PySide6.QtGui import QColor, QPalette


@dataclass(frozen=True)
class ThemeColors:
    """The colours of one scheme. The style sheet refers to each field as `$name`."""

    window: QColor  # the chat background
    pane: QColor  # the side panes and the status bar
    raised: QColor  # cards, menus, the composer
    border: QColor
    border_strong: QColor  # the border of popups and active elements
    outline: QColor  # the border of a control that has no other visible boundary
    text: QColor
    muted: QColor
    accent: QColor
    accent_hover: QColor
    on_accent: QColor
    hover: QColor
    selected: QColor
    highlight: QColor  # the background of selected text
    success: QColor
    warning: QColor
    danger: QColor
    added: QColor
    added_word: QColor
    removed: QColor
    removed_word: QColor


DARK_COLORS = ThemeColors(
    window=QColor("#16181d"),
    pane=QColor("#111317"),
    raised=QColor("#1f222a"),
    border=QColor("#2b2f3a"),
    border_strong=QColor("#454c5c"),
    outline=QColor("#6b7383"),
    text=QColor("#e6e8ec"),
    muted=QColor("#9aa2b1"),
    accent=QColor("#7c9cff"),
    accent_hover=QColor("#96b0ff"),
    on_accent=QColor("#0e1222"),
    hover=QColor("#1b1e25"),
    selected=QColor("#272b36"),
    highlight=QColor("#33436f"),
    success=QColor("#5fc08b"),
    warning=QColor("#e6b450"),
    danger=QColor("#f07f7f"),
    added=QColor("#173024"),
    added_word=QColor("#24553b"),
    removed=QColor("#382023"),
    removed_word=QColor("#672f34"),
)
LIGHT_COLORS = ThemeColors(
    window=QColor("#ffffff"),
    pane=QColor("#f7f8fa"),
    raised=QColor("#f3f4f7"),
    border=QColor("#dcdfe6"),
    border_strong=QColor("#b9bfcb"),
    outline=QColor("#848b99"),
    text=QColor("#1b1e25"),
    muted=QColor("#59616f"),
    accent=QColor("#3556d4"),
    accent_hover=QColor("#2a47b8"),
    on_accent=QColor("#ffffff"),
    hover=QColor("#eef0f4"),
    selected=QColor("#e6e9f1"),
    highlight=QColor("#c7d4fc"),
    success=QColor("#17703f"),
    warning=QColor("#875a00"),
    danger=QColor("#b92c2c"),
    added=QColor("#e4f6ea"),
    added_word=QColor("#b2e6c3"),
    removed=QColor("#fdebeb"),
    removed_word=QColor("#f8c3c3"),
)


def build_palette(colors: ThemeColors) -> QPalette:
    """Return a palette of `colors` for the elements that Qt paints without the style sheet."""
    role = QPalette.ColorRole
    roles_by_color = (
        (colors.window, [role.Window, role.Base]),
        (colors.raised, [role.Button, role.AlternateBase, role.ToolTipBase]),
        (colors.border, [role.Light, role.Midlight, role.Mid, role.Dark]),
        (colors.text, [role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText]),
        (colors.muted, [role.PlaceholderText]),
        (colors.accent, [role.Accent, role.Link, role.LinkVisited]),
        (colors.highlight, [role.Highlight]),
    )
    palette = QPalette(colors.raised, colors.window)
    for color, color_roles in roles_by_color:
        for color_role in color_roles:
            palette.setColor(color_role, color)
    for color_role in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, colors.outline)
    return palette
