"""Tests for tab order, accessible names, right-to-left text and layout in a small window."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextLayout, QTextOption
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QListWidget, QMenu

from tests.support.polling import wait_until
from tests.support.server import StreamGate, emit_text, emit_tool_call
from workbench.ui.theme import theme
from workbench.ui.widgets.text_rendering import break_lines


def collect_tab_stops():
    """Press Tab until the focus cycles, and return the focused widgets in order."""
    tab_stops = []
    while (stop := QApplication.focusWidget()) not in tab_stops:
        tab_stops.append(stop)
        QTest.keyClick(stop, Qt.Key.Key_Tab)
    return tab_stops


def get_accessible_name(widget):
    return widget.accessibleName() or (widget.text() if isinstance(widget, QAbstractButton) else "")


def find_unnamed_widget_types(tab_stops):
    return [type(stop) for stop in tab_stops if not get_accessible_name(stop)]


async def test_tab_order_matches_pane_order_and_all_stops_have_accessible_names(app, server):
    server.queue_responses(emit_tool_call("list_files"), emit_tool_call("write_file", path="a", content="a"))
    await app.send_message("Write it")
    await app.wait_for_approval_dialog()
    await wait_until(lambda: app.run_entries)
    window = app.window
    app.find_button("New run").setFocus()

    tab_stops = collect_tab_stops()

    panes = [
        window.runs_pane,
        window.header,
        window.center_pane.page_container,
        window.center_pane.approval_container,
        window.center_pane.input_container,
        window.inspector,
        window.status_bar,
    ]
    visited_panes = [pane for stop in tab_stops for pane in panes if pane.isAncestorOf(stop)]
    assert visited_panes == sorted(visited_panes, key=panes.index) and set(visited_panes) == set(panes)
    assert find_unnamed_widget_types(tab_stops) == []
    assert tab_stops[0].hasFocus()
    app.press_keys("Shift+Tab")
    assert tab_stops[-1].hasFocus()


async def test_tab_stops_are_within_each_settings_page_and_have_accessible_names(app):
    app.press_keys("Ctrl+,")
    dialog = await app.wait_for_dialog()
    await wait_until(dialog.isActiveWindow)
    page_list = next(
        view for view in dialog.findChildren(QListWidget) if get_accessible_name(view) == "Pages"
    )
    for row_index in range(page_list.count()):
        page_list.setCurrentRow(row_index)
        await wait_until(lambda: not dialog.current_page.pending_actions)
        page_list.setFocus()
        _, *page_stops, last_stop = collect_tab_stops()
        assert (
            all(map(dialog.current_page.isAncestorOf, page_stops))
            and get_accessible_name(last_stop) == "Close"
        )
        assert find_unnamed_widget_types(page_stops) == []
    dialog.close()


async def test_zoom_in_small_window_hides_side_panes_until_requested(app):
    app.window.resize(800, 600)
    app.press_keys("Ctrl+=", "Ctrl++")
    await wait_until(app.window.runs_pane.isHidden)
    app.press_keys("Ctrl+B")
    assert app.window.runs_pane.isVisible()


async def test_view_menu_checks_selected_theme(app):
    await app.run_palette_command("dark")
    await wait_until(lambda: theme.is_dark)
    menu = next(menu for menu in app.window.findChildren(QMenu) if menu.title() == "View")
    menu.aboutToShow.emit()
    assert [action.text() for action in menu.actions() if action.isChecked()] == ["Dark theme"]


async def test_right_to_left_title_starts_at_right_edge(app):
    app.window.header.show_run("תקן invoice.py עכשיו", None, "", is_saved=False)
    layout = QTextLayout(title_text := app.window.header.title_label.text())
    options = QTextOption()
    options.setTextDirection(Qt.LayoutDirection.LeftToRight)
    layout.setTextOption(options)
    break_lines(layout, 1000, 20, 15)
    first_word_x, last_word_x = (layout.lineAt(0).cursorToX(title_text.index(letter))[0] for letter in "קכ")
    assert first_word_x > last_word_x


async def test_composer_aligns_right_to_left_text_to_right(app):
    editor = app.window.composer.editor
    for text, is_right_aligned in (("שלום", True), ("Hello", False)):
        editor.setPlainText(text)
        assert (editor.cursorRect().x() > editor.width() / 2) == is_right_aligned


async def test_narrow_window_elides_or_hides_labels_without_clipping(app, server):
    server.queue_responses(emit_text("Hello"))
    await app.run_turn("Hi")
    window = app.window
    window.resize(800, 600)
    app.composition_root.preferences.update_settings(zoom=2.0)
    await wait_until(
        lambda: (
            window.composer.mode_picker.text().endswith("…") and window.status_bar.key_indicator.isHidden()
        )
    )
    indicators = [
        indicator for indicator in window.status_bar.findChildren(QAbstractButton) if indicator.isVisible()
    ]
    await wait_until(
        lambda: all(indicator.width() >= indicator.sizeHint().width() for indicator in indicators)
    )
    assert window.header.title_label.width() >= window.header.title_label.sizeHint().width()

    app.press_keys("Ctrl+0")
    await wait_until(
        lambda: (
            window.composer.mode_picker.text() == "Ask before changes"
            and window.status_bar.key_indicator.isVisible()
        )
    )


async def test_inspector_width_is_stable_when_composer_buttons_change(app, server):
    server.queue_responses(emit_text(gate := StreamGate(), "Hello"))
    app.window.resize(1100, 700)
    await wait_until(lambda: app.window.inspector.geometry().right() < 1100)
    initial_width = app.window.inspector.width()
    await app.send_message("Hi")
    app.type_text("And then")
    await gate.wait_until_reached()
    assert (
        app.find_button("Stop") and app.find_button("Send") and app.window.inspector.width() == initial_width
    )
    gate.release_stream()


async def test_hiding_focused_pane_moves_focus_to_composer(app):
    app.press_keys("Ctrl+1", "Ctrl+J")
    assert app.window.composer.editor.hasFocus()
