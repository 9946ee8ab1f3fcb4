"""Tests for the settings dialog's layout, validation and saving, and its agent and rule pages."""

import pytest
from filelock import FileLock
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QScrollArea

from tests.support.polling import wait_until
from tests.support.window_driver import WindowDriver
from workbench.agent.config import load_default_system_prompt
from workbench.common.directories import ensure_data_directory
from workbench.settings.schema import Limits, Rule
from workbench.settings.store import get_settings_path, load_settings, save_settings
from workbench.ui.settings.dialog import SettingsDialog
from workbench.ui.theme import theme

PAGE_IDS = "endpoints model prompt limits rules tools custom_tools email mcp memory appearance doctor".split()  # noqa: SIM905


async def test_pages_fit_800_by_600_with_named_tab_reachable_controls(dialog):
    save_settings(other_endpoints=["http://localhost:1/" + "long/" * 60], tool_files=["/no/" + "such" * 60])
    for page_id in PAGE_IDS:
        await dialog.show_page(page_id)
        scroll_area = dialog.window.current_page.findChild(QScrollArea)
        assert (dialog.window.width(), dialog.window.height()) == (800, 600)
        assert scroll_area.widget().minimumSizeHint().width() <= scroll_area.viewport().width(), page_id
        tab_stops = []
        while (focused_widget := QApplication.focusWidget()) not in tab_stops:
            tab_stops.append(focused_widget)
            assert focused_widget.accessibleName() or focused_widget.text(), (page_id, focused_widget)
            dialog.press_keys("Tab")
        buttons = [
            button
            for button in dialog.window.findChildren(QAbstractButton)
            if button.isVisible() and button.isEnabled()
        ]
        assert {button for button in buttons if not button.group()} <= set(tab_stops), page_id


@pytest.mark.parametrize(
    ("field_name", "input_text", "expected_limits"),
    [
        ("Steps", " 1,200 ", Limits(steps=1200)),
        ("Steps", "", Limits(steps=None)),
        ("Tokens", "1.1M", Limits(tokens=1_100_000)),
        ("Cost", "$.50", Limits(cost=0.5)),
    ],
)
async def test_limit_field_parses_formatted_numbers(dialog, field_name, input_text, expected_limits):
    await dialog.show_page("limits")
    await dialog.submit_field(field_name, input_text)
    assert load_settings().limits == expected_limits


@pytest.mark.parametrize(
    ("field_name", "input_text"),
    [("Steps", "0"), ("Steps", "2.5"), ("Steps", "9" * 500), ("Cost", "1,50"), ("Cost", "nan")],
)
async def test_invalid_limit_shows_error_and_restores_previous_value(dialog, field_name, input_text):
    await dialog.show_page("limits")
    previous_text = dialog.find_control(field_name).text()
    await dialog.submit_field(field_name, input_text)
    assert (
        f"“{input_text[:20]}" in dialog.visible_text
        and dialog.find_control(field_name).text() == previous_text
    )
    assert load_settings().limits == Limits()


async def test_close_saves_field_being_edited(dialog):
    await dialog.show_page("prompt")
    dialog.fill_field("System prompt", "Réponds\u00a0: <b>vite</b>\n")
    await dialog.close_dialog()
    assert load_settings().system_prompt == "Réponds\u00a0: <b>vite</b>\n"


async def test_prompt_save_failure_shows_error_and_preserves_dialog_and_text(dialog, home):
    await dialog.show_page("prompt")
    ensure_data_directory().joinpath("locks").write_text("in the way")
    dialog.fill_field("System prompt", "Hard work")
    dialog.press_keys("Escape")
    await dialog.wait_for_text("could not be saved")
    assert dialog.window.isVisible() and dialog.find_control("System prompt").toPlainText() == "Hard work"


async def test_prompt_reset_can_be_undone(dialog):
    save_settings(system_prompt="Mine")
    await dialog.show_page("prompt")
    await dialog.run_action("Restore default")
    assert load_settings().system_prompt is None
    assert dialog.find_control("System prompt").toPlainText() == load_default_system_prompt()
    dialog.press_keys("Ctrl+Z")
    await dialog.close_dialog()
    assert load_settings().system_prompt == "Mine"


async def test_saves_wait_for_settings_lock_asynchronously_and_apply_in_order(dialog):
    await dialog.show_page("limits")
    with FileLock(ensure_data_directory("locks") / "settings"):
        for steps in ("7", "8"):
            dialog.fill_field("Steps", steps)
            dialog.press_keys("Return")
        get_settings_path().write_text('{"model": "theirs"}')
    await dialog.wait_until_idle()
    assert (load_settings().model, load_settings().limits.steps) == ("theirs", 8)


async def test_corrupt_settings_file_is_reported_and_not_modified(dialog):
    ensure_data_directory().joinpath("settings.json").write_text("{broken")
    await dialog.show_page("limits")
    await dialog.wait_for_text("is not valid JSON")
    assert not dialog.window.current_page.isEnabled()
    await dialog.show_page("doctor")
    await dialog.wait_for_text("1 error to fix")
    assert get_settings_path().read_text() == "{broken"


async def test_model_page_saves_model_and_disables_effort_for_unknown_model(dialog, server):
    await dialog.show_page("model")
    await dialog.select_option("Effort", "High")
    await dialog.submit_field("Assumed context", "32K")
    await dialog.submit_field("Model ID", "qwen3:8b")
    settings = load_settings()
    assert (settings.model, settings.effort, settings.assumed_context) == ("qwen3:8b", "high", 32_000)
    assert not dialog.find_control("Effort").isEnabled()
    await dialog.select_option("Model", "Sonnet 5.6")
    assert load_settings().model == "claude-sonnet-5-6"


async def test_rules_are_added_without_duplicates_and_removed(dialog, workspace):
    existing_rule = Rule("allow", "fetch_url", "example.org")
    save_settings(rules=[existing_rule])
    await dialog.show_page("rules")
    dialog.fill_field("Tool", "run_c")
    dialog.press_keys("Down", "Return")  # Select the first completion.
    for _ in range(2):
        await dialog.submit_field("Pattern", "git push *")
    assert load_settings().rules == [existing_rule, Rule("deny", "run_command", "git push *", str(workspace))]
    table = dialog.find_control("Rules")
    assert table.topLevelItem(0).text(0) == "Deny running git push *"
    table.setCurrentItem(table.topLevelItem(0))
    await dialog.activate_window()
    table.setFocus()
    dialog.press_keys("Delete")
    await dialog.wait_until_idle()
    assert load_settings().rules == [existing_rule]


async def test_rule_requires_tool_name_and_warns_about_unknown_tool(dialog):
    await dialog.show_page("rules")
    await dialog.submit_field("Pattern", "rm *")
    assert "Enter one tool name" in dialog.visible_text and not load_settings().rules
    await dialog.submit_field("Tool", "run_comand")
    assert "no built-in tool is named run_comand" in dialog.visible_text


async def test_window_opens_settings_and_applies_theme_and_zoom(server, monkeypatch, dialog):
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    app = await WindowDriver().open_window()
    app.press_keys("Ctrl+,")
    dialog.window = await app.wait_for_dialog(SettingsDialog)
    await dialog.show_page("appearance")
    await dialog.select_option("Theme", "Dark")
    await dialog.select_option("Zoom", "120%")
    await wait_until(lambda: theme.is_dark and theme.zoom == 1.2)
    dialog.window = None
    await app.quit_application()


async def test_pages_fit_800_by_600_at_double_zoom(dialog, application):
    theme.apply_theme(application, "light", 2.0)
    for page_id in PAGE_IDS:
        await dialog.show_page(page_id)
        scroll_area = dialog.window.current_page.findChild(QScrollArea)
        assert dialog.window.width() == 800
        assert scroll_area.widget().minimumSizeHint().width() <= scroll_area.viewport().width(), page_id
    page_selector = next(
        combo_box
        for combo_box in dialog.window.findChildren(QComboBox)
        if combo_box.accessibleName() == "Page"
    )
    QTest.keyClick(page_selector, Qt.Key.Key_Up)
    assert dialog.window.current_page.title == page_selector.currentText() == "Appearance"


async def test_leaving_page_with_invalid_value_shows_validation_error(dialog):
    await dialog.show_page("limits")
    dialog.fill_field("Cost", "1,50")
    dialog.window.show_page("appearance")
    await dialog.wait_for_text("“1,50” is not a number")


@pytest.mark.parametrize(
    ("page_id", "field_name"),
    [
        ("endpoints", "API key"),
        ("rules", "Pattern"),
        ("email", "SMTP server"),
        ("mcp", "Server configuration"),
        ("memory", "Note"),
    ],
)
async def test_close_with_unsaved_form_warns_once(dialog, page_id, field_name):
    await dialog.show_page(page_id)
    await dialog.wait_for_text("API_KEY" if page_id == "endpoints" else "")
    dialog.fill_field(field_name, "half done")
    await dialog.show_page("appearance")
    dialog.press_keys("Escape")
    assert "has unsaved changes" in dialog.visible_text and dialog.find_control(field_name).isVisible()
    dialog.press_keys("Escape")
    assert dialog.window.isHidden()


async def test_api_key_in_model_field_is_not_saved(dialog, server):
    save_settings()
    await dialog.show_page("model")
    await dialog.wait_for_text("has a context window of 1M tokens")
    await dialog.submit_field("Model ID", server.key)
    assert "was not saved" in dialog.visible_text and server.key not in get_settings_path().read_text()
