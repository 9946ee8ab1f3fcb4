"""Tests syntax highlighting, selection and scrolling in CodeView."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.polling import wait_until
from workbench.common.formatting import escape_control_characters
from workbench.ui.code.highlight import MAX_HIGHLIGHTED_LINE_CHARS, LazyHighlighter, highlight_lines
from workbench.ui.code.view import CodeView


@pytest.fixture
def view(show_widget):
    return show_widget(CodeView(), 400, 200)


def get_visible_lines(view):
    return [view.get_fragment(row_index, 0).text for row_index, _ in view.iter_visible_rows()]


@pytest.mark.parametrize("language", ["python", "invoice.py"])
def test_highlight_lines_continues_multiline_string(language):
    spans = highlight_lines(['x = """one', "def", '"""', "def f(): ..."], language)
    assert [span.token_category for span in spans[1]] == ["Literal.String"]
    assert spans[3][0] == (0, 3, "Keyword")


def test_highlight_lines_skips_unknown_language_and_overlong_line():
    assert highlight_lines(["def f(): ..."], "no such language") == [[]]
    long_line_spans, short_line_spans = highlight_lines(
        ["1+" * MAX_HIGHLIGHTED_LINE_CHARS + "1", "1"], "python"
    )
    assert (long_line_spans, len(short_line_spans)) == ([], 1)


async def test_lazy_highlighter_computes_spans_asynchronously():
    highlighter = LazyHighlighter(["pass"] * 50_000, "python")
    assert highlighter.get_spans(49_999) is None
    assert await wait_until(lambda: highlighter.get_spans(49_999)) == [(0, 4, "Keyword")]


@given(st.text(st.sampled_from("ab \t\n😀\u202e\x1b"), max_size=60))
def test_select_all_returns_displayed_text(view, text):
    view.set_text(text)
    view.select_all()
    assert view.get_selected_text() == escape_control_characters(text).removesuffix("\n")


def test_drag_selection_is_copied_to_clipboard(view):
    view.set_text("😀 first\r\nsecond\r\nthird")
    QTest.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(1, 5))
    QTest.mouseMove(view.viewport(), QPoint(300, view.get_row_height(0) + 5))
    QTest.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton)
    QTest.keySequence(view, QKeySequence.StandardKey.Copy)
    assert QApplication.clipboard().text() == "😀 first\nsecond"


def test_double_click_selects_word(view):
    view.set_text("invoice_total = 1")
    QTest.mouseDClick(view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(30, 5))
    assert view.get_selected_text() == "invoice_total"


def test_long_line_can_be_scrolled_to_end_and_selected(view):
    text = "x" * 2_000_000 + "END"
    view.set_text(text, "python")
    QTest.keyClick(view, Qt.Key.Key_End)
    assert get_visible_lines(view)[-1] == "END"
    view.select_all()
    assert view.get_selected_text() == text


async def test_down_key_scrolls_one_line_and_scroll_bar_scrolls_to_last_line(view):
    view.set_text("\n".join(map(str, range(30_000))))
    await wait_until(lambda: view.get_row_count() == 30_000)
    QTest.keyClick(view, Qt.Key.Key_Down)
    assert get_visible_lines(view)[0] == "1"
    view.verticalScrollBar().setValue(view.verticalScrollBar().maximum())
    assert get_visible_lines(view)[-1] == "29999"


def test_view_auto_scrolls_on_append_only_when_at_end(view):
    text = "".join(f"{number}\n" for number in range(100))
    view.set_text("0\n")
    view.set_text(text)
    assert get_visible_lines(view)[-1] == "99"
    QTest.keyClick(view, Qt.Key.Key_Home)
    view.set_text(text + "more")
    assert get_visible_lines(view)[0] == "0"
