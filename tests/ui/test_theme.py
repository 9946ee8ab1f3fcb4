"""Tests theme colors, zoom, icons and shared widget helpers."""

import asyncio
from dataclasses import asdict

import pytest
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFontInfo, QTextDocumentFragment
from PySide6.QtWidgets import QDialog, QWidget

from tests.support.polling import wait_until
from workbench.common.directories import get_resource_path
from workbench.ui.theme import get_icon, theme
from workbench.ui.theme.colors import DARK_COLORS, LIGHT_COLORS
from workbench.ui.widgets import confirm_action, create_label, format_plain_tooltip

BACKGROUND_ROLES = ["window", "pane", "raised", "hover", "selected", "added", "removed"]
FOREGROUND_ROLES = ["text", "muted", "accent", "success", "warning", "danger"]
COLOR_ROLE_PAIRS = [
    (foreground, background) for foreground in FOREGROUND_ROLES for background in BACKGROUND_ROLES
] + [
    ("on_accent", "accent"),
    ("on_accent", "accent_hover"),
    ("text", "added_word"),
    ("text", "removed_word"),
    ("text", "highlight"),
]


def compute_contrast_ratio(first_color, second_color):
    def compute_luminance(color):
        r, g, b = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color.getRgbF()[:3])
        return 0.2126 * r + 0.7152 * g + 0.0722 * b

    min_luminance, max_luminance = sorted([compute_luminance(first_color), compute_luminance(second_color)])
    return (max_luminance + 0.05) / (min_luminance + 0.05)


@pytest.mark.parametrize("palette", [LIGHT_COLORS, DARK_COLORS], ids=["light", "dark"])
def test_palette_meets_wcag_aa_contrast(palette):
    colors = asdict(palette)
    assert [
        pair for pair in COLOR_ROLE_PAIRS if compute_contrast_ratio(colors[pair[0]], colors[pair[1]]) < 4.5
    ] == []
    assert (
        min(compute_contrast_ratio(palette.outline, colors[role]) for role in ("window", "pane", "raised"))
        >= 3
    )


def test_theme_applies_system_color_scheme_only_in_system_mode(qapp):
    qapp.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert not theme.is_dark
    theme.apply_theme(qapp, "system")
    qapp.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert theme.is_dark
    assert qapp.palette().window().color() == DARK_COLORS.window


def test_zoom_applies_to_existing_labels(qapp, qtbot):
    labels = [create_label("Hello"), create_label("Hello", "small")]
    for widget in labels:
        qtbot.addWidget(widget)
        widget.show()
    theme.apply_theme(qapp, "light", zoom=1.5)
    assert [QFontInfo(widget.font()).pixelSize() for widget in labels] == [21, 18]


def test_icons_render_at_device_pixel_ratio():
    for path in get_resource_path("icons").glob("*.svg"):
        image = get_icon(path.stem).pixmap(QSize(16, 16), 2.0).toImage()
        assert image.size() == QSize(32, 32)
        assert any(image.pixelColor(x, y).alpha() for x in range(32) for y in range(32)), path.name


def test_format_plain_tooltip_preserves_text_exactly():
    text = '<img src="file:///etc/passwd">  &amp;\nsecond line'
    assert QTextDocumentFragment.fromHtml(format_plain_tooltip(text)).toPlainText() == text


async def test_confirm_action_closes_dialog_when_cancelled(qtbot):
    parent = QWidget()
    qtbot.addWidget(parent)
    confirm_task = asyncio.create_task(confirm_action(parent, "Delete?", "For good.", "Delete"))
    await wait_until(lambda: parent.findChild(QDialog))
    confirm_task.cancel()
    await wait_until(lambda: not parent.findChild(QDialog))
