"""Tests rendering, lazy loading and navigation in DiffView."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.diffs import (
    NEW_TEXT,
    OLD_TEXT,
    build_change,
    click_row,
    get_row_texts,
    get_visible_row_texts,
    scroll_to_row,
)
from tests.support.polling import wait_until
from tests.support.widgets import build_png
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import NEW_DIRECTORY_VERSION, store_file_version
from workbench.runs.types import Version
from workbench.ui.diff.row_model import MAX_AUTO_DIFF_BYTES
from workbench.ui.diff.view import DiffView
from workbench.ui.theme import theme


@pytest.fixture
def blobs():
    return BlobStore("run")


@pytest.fixture
def show_diff(show_widget, blobs):
    def show_diff(*changes):
        view = DiffView()
        view.set_changes(changes, blobs)
        return show_widget(view, 700, 500)

    return show_diff


def test_diff_view_toggles_between_unified_and_side_by_side(show_diff, blobs):
    view = show_diff(build_change(blobs, "a.txt", "same\nold\n", "same\nnew\nmore\n"))
    assert get_row_texts(view.canvas)[2:] == [" same", "-old", "+new", "+more"]
    view.create_side_by_side_button().click()
    assert get_row_texts(view.canvas)[2:] == [" same |  same", "-old | +new", " | +more"]


def test_file_list_selects_file_at_scroll_position(show_diff, blobs):
    view = show_diff(*(build_change(blobs, name, None, "line\n" * 100) for name in ("a.txt", "b.txt")))
    QTest.keyClick(view.canvas, Qt.Key.Key_End)
    assert view.current_entry.change.path == view.file_list.current_entry.change.path == "b.txt"
    view.canvas.scroll_by_pixels(-100_000)
    assert view.current_entry.change.path == view.file_list.current_entry.change.path == "a.txt"


def test_word_diff_highlights_only_changed_word(show_diff, blobs):
    canvas = show_diff(
        build_change(blobs, "a.txt", "keep all of this old\n", "keep all of this new\n")
    ).canvas
    y = scroll_to_row(canvas, "+keep", 0).y() - 6
    image = canvas.viewport().grab().toImage()
    x_positions = [x for x in range(image.width()) if image.pixelColor(x, y) == theme.colors.added_word]
    cell = canvas.get_cells(3)[0]
    assert cell.left + (cell.right - cell.left) * 0.8 < x_positions[0] < x_positions[-1] <= cell.right


def test_word_diff_highlights_last_right_to_left_word_on_left(show_diff, blobs):
    canvas = show_diff(
        build_change(blobs, "a.txt", "(שלום שלום שלום עולם)\n", "(שלום שלום שלום חבר)\n")
    ).canvas
    y = scroll_to_row(canvas, "+(", 0).y() - 6
    image = canvas.viewport().grab().toImage()
    x_positions = [x for x in range(image.width()) if image.pixelColor(x, y) == theme.colors.added_word]
    cell = canvas.get_cells(3)[0]
    assert cell.left < x_positions[0] < x_positions[-1] < cell.left + (cell.right - cell.left) * 0.3


def test_control_characters_are_escaped_in_lines_and_paths(show_diff, blobs):
    canvas = show_diff(build_change(blobs, "a\u202e\n.txt", None, "safe\u202e\x1b[2K\n")).canvas
    canvas.select_all()
    assert canvas.get_selected_text() == "a⟨U+202E⟩⟨U+000A⟩.txt\nsafe⟨U+202E⟩⟨U+001B⟩[2K"


def test_text_after_long_whitespace_wraps_into_view(show_diff, blobs):
    canvas = show_diff(build_change(blobs, "a.sh", None, "echo hi" + " " * 400 + "; rm -r data\n")).canvas
    assert canvas.get_row_height(1) > canvas.get_row_height(0)
    assert canvas.get_cells(1)[0].right < canvas.viewport().width()


def test_diff_view_labels_each_change_kind(show_diff, blobs):
    script_version = store_file_version(b"#!/bin/sh\n", blobs)
    view = show_diff(
        build_change(blobs, "old.txt", "text\n", None),
        build_change(blobs, "new.txt", None, "text\n", moved_from="old.txt"),
        build_change(
            blobs, "run.sh", replace(script_version, mode=0o644), replace(script_version, mode=0o755)
        ),
        build_change(blobs, "data.bin", b"\0\1", b"\0\1\2"),
        build_change(blobs, "link", None, replace(store_file_version(b"/etc/hosts", blobs), kind="link")),
        build_change(blobs, "empty", None, NEW_DIRECTORY_VERSION),
        build_change(blobs, "lost.txt", Version("0" * 64, 5, 0o644), None),
    )
    displayed_text = "\n".join(get_row_texts(view.canvas))
    for expected_text in ("from old.txt", "644 to 755", "Binary", "+/etc/hosts", "A folder", "not stored"):
        assert expected_text in displayed_text
    assert "+text" not in displayed_text
    assert [entry.status_label for entry in view.selection.entries] == [
        "moved",
        "",
        "",
        "new",
        "new folder",
        "deleted",
    ]


async def test_image_preview_shows_new_image_when_old_image_is_invalid(show_diff, blobs):
    view = show_diff(build_change(blobs, "logo.PNG", b"\0 no image", build_png(30, 20)))
    await wait_until(lambda: "After · 30 × 20" in get_row_texts(view.canvas))


async def test_diff_is_displayed_if_job_finishes_immediately(show_diff, blobs, monkeypatch):
    submit = ThreadPoolExecutor.submit

    def submit_and_finish(*arguments):
        wait([job := submit(*arguments)])
        return job

    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_and_finish)
    view = show_diff(build_change(blobs, "logo.png", None, build_png(30, 20)))

    await wait_until(lambda: "After · 30 × 20" in get_row_texts(view.canvas))


async def test_large_file_loads_on_request(show_diff, blobs):
    canvas = show_diff(build_change(blobs, "big.txt", None, "x" * MAX_AUTO_DIFF_BYTES + "END\n")).canvas
    assert get_row_texts(canvas) == ["big.txt", "Show this large file (4.0 MB)"]
    click_row(canvas, "Show this")
    await wait_until(lambda: get_row_texts(canvas)[-1] == "+END")


async def test_ignored_files_collapse_into_expandable_row(show_diff, blobs):
    canvas = show_diff(
        *(build_change(blobs, f"out/{n}.js", None, "built\n", ignored=True) for n in range(3))
    ).canvas
    assert get_row_texts(canvas) == ["3 new files that git ignores"]
    click_row(canvas, "3 new")
    click_row(canvas, "out/1.js")
    await wait_until(lambda: get_row_texts(canvas)[1:] == ["out/0.js", "out/1.js", "+built", "out/2.js"])


async def test_file_list_jumps_to_file_and_only_visible_files_are_diffed(show_diff, blobs):
    template_change = build_change(blobs, "", OLD_TEXT, NEW_TEXT)
    view = show_diff(*(replace(template_change, path=f"file{n}.txt") for n in range(2000)))
    click_row(view.file_list, "file1500.txt")
    await wait_until(lambda: "+line two" in get_visible_row_texts(view.canvas))
    assert get_visible_row_texts(view.canvas)[0] == "file1500.txt"
    assert sum(entry.diff is not None for entry in view.selection.entries) < 100


@pytest.fixture
def many_files_view(show_diff, blobs):
    template_change = build_change(blobs, "", None, "line\n" * 100 + "last\n")
    return show_diff(*(replace(template_change, path=f"file{n:02}.txt") for n in range(40)))


async def test_end_key_scrolls_to_last_row_while_files_load(many_files_view):
    QTest.keyClick(many_files_view.canvas, Qt.Key.Key_End)
    await wait_until(lambda: get_visible_row_texts(many_files_view.canvas)[-1] == "+last")
    assert many_files_view.canvas.is_at_end
    assert many_files_view.current_entry.change.path == "file39.txt"


async def test_revealed_file_remains_at_top_while_preceding_files_load(many_files_view):
    many_files_view.reveal_file("file39.txt")
    await wait_until(lambda: "+line" in get_visible_row_texts(many_files_view.canvas))
    assert get_visible_row_texts(many_files_view.canvas)[0] == "file39.txt"


def test_arrow_keys_navigate_hunks_and_files(show_diff, blobs):
    view = show_diff(
        build_change(blobs, "a.txt", OLD_TEXT, NEW_TEXT), build_change(blobs, "b.txt", OLD_TEXT, NEW_TEXT)
    )
    for _ in range(3):
        QTest.keyClick(view.canvas, Qt.Key.Key_Right)
    assert view.current_entry.change.path == view.file_list.current_entry.change.path == "b.txt"
    QTest.keyClick(view.canvas, Qt.Key.Key_Return)
    assert get_row_texts(view.canvas)[-1] == "b.txt"
    QTest.keyClick(view.canvas, Qt.Key.Key_Left)
    assert view.canvas.accessibleDescription().startswith("Hunk 2 of 2")


def test_read_only_diff_ignores_hunk_deselection(show_diff, blobs):
    view = show_diff(build_change(blobs, "a.txt", OLD_TEXT, NEW_TEXT))
    click_row(view.canvas, "Hunk 1")
    QTest.keyClick(view.canvas, Qt.Key.Key_Space)
    assert view.selection.is_fully_accepted
