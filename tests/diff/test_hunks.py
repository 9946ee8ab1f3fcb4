"""Tests for sequence, file and word diffs, hunk selection and editing of proposed text."""

import codecs
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from workbench.common.sequence_diff import diff_sequences
from workbench.diff.hunks import (
    compute_file_diff,
    format_unified_diff,
    get_proposed_text,
    replace_proposed_text,
    select_hunks,
)
from workbench.diff.word_diff import diff_words
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import NEW_DIRECTORY_VERSION, store_file_version
from workbench.runs.types import Change, Version
from workbench.security.masking import register_secret

BOM_ENCODING_PAIRS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "latin-1"),
]
SAMPLE_LINES = ["a\n", "b\r\n", "é\n", "\n", "c\x0cd\r\n"]
text_fragments = st.lists(st.sampled_from(SAMPLE_LINES), max_size=3).map("".join)


@pytest.fixture
def blobs():
    return BlobStore("run")


def build_change(old_data, new_data, blobs):
    return Change(
        "f", *(None if data is None else store_file_version(data, blobs) for data in (old_data, new_data))
    )


@given(
    edits=st.lists(
        st.tuples(text_fragments, text_fragments, st.booleans()).filter(lambda edit: edit[0] != edit[1]),
        min_size=1,
        max_size=5,
    ),
    bom_and_encoding=st.sampled_from(BOM_ENCODING_PAIRS),
    last_line=st.sampled_from(["", "no newline"]),
)
def test_select_hunks_applies_only_selected_hunks_and_preserves_encoding(
    blobs, edits, bom_and_encoding, last_line
):
    bom, encoding = bom_and_encoding

    def encode_file(fragments):
        separators = ("".join(f"fence {n}.{i}\n" for i in range(8)) for n in range(len(edits)))
        return bom + ("".join(map(str.__add__, separators, fragments)) + last_line).encode(encoding)

    change = build_change(
        encode_file(old for old, _, _ in edits), encode_file(new for _, new, _ in edits), blobs
    )
    assert len(compute_file_diff(change, blobs).hunks) == len(edits)
    selected_indexes = [index for index, (_, _, is_selected) in enumerate(edits) if is_selected]
    selected_change = select_hunks(change, selected_indexes, blobs)
    expected = encode_file(new if is_selected else old for old, new, is_selected in edits)
    assert blobs.get_bytes((selected_change.after if selected_change else change.before).digest) == expected


@given(old=st.text("ab\n", max_size=30), new=st.text("ab\n", max_size=30))
def test_diff_blocks_are_non_adjacent_and_transform_old_into_new(old, new):
    blocks = diff_sequences(old, new)
    assert all(a.old_end < b.old_start for a, b in pairwise(blocks))
    for block in reversed(blocks):
        old = old[: block.old_start] + new[block.new_start : block.new_end] + old[block.old_end :]
    assert old == new


@pytest.mark.parametrize("line_count", [20_000, 60_000])
def test_long_repetitive_file_yields_one_hunk_per_edit(blobs, line_count):
    old_lines = [f"line {n % 7}\n" for n in range(line_count)]
    new_lines = [f"edit {n}\n" if n % (line_count // 200) == 50 else line for n, line in enumerate(old_lines)]
    file_diff = compute_file_diff(
        build_change("".join(old_lines).encode(), "".join(new_lines).encode(), blobs), blobs
    )
    assert (len(file_diff.hunks), file_diff.added_count, file_diff.removed_count) == (200, 200, 200)


def test_unified_diff_has_line_numbers_heading_and_no_newline_marker(blobs):
    prefix = b"def total():\n" + b"    pass\n" * 5
    change = build_change(prefix + b"    return 1\n", prefix + b"    return 1", blobs)
    assert format_unified_diff(change, blobs) == (
        "--- a/f\n+++ b/f\n@@ -4,4 +4,4 @@ def total():\n     pass\n     pass\n     pass\n"
        "-    return 1\n+    return 1\n\\ No newline at end of file\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        (b"a\r\nb\r\n", b"a\nb\n", "Line endings change from CRLF to LF"),
        (b"a\rb\r", b"a\nb\n", "Line endings change from CR to LF"),
        (b"a\nb\nc\r\n", b"a\nb\nc\n", "-c\n\\ CRLF\n+c\n\\ LF"),
        (b"a\n", codecs.BOM_UTF8 + b"a\n", "from UTF-8 to UTF-8 with a BOM"),
        (b"\0\1", b"\0\1\2", "Binary file: 2 → 3 bytes"),
        (None, b"", "An empty file"),
    ],
)
def test_unified_diff_describes_invisible_changes(blobs, old, new, expected_text):
    assert expected_text in format_unified_diff(build_change(old, new, blobs), blobs)


def test_full_file_line_ending_conversion_is_reported_once(blobs):
    assert format_unified_diff(build_change(b"a\r\nb\r\n", b"a\nb\n", blobs), blobs).count("CRLF") == 1


def test_diff_describes_modes_symlinks_directories_and_large_or_missing_blobs(blobs):
    version = replace(store_file_version(b"target", blobs), mode=0o644)
    assert compute_file_diff(Change("f", version, replace(version, mode=0o755)), blobs).notes == [
        "The mode changes from 644 to 755."
    ]
    assert "symbolic link" in format_unified_diff(Change("f", None, replace(version, kind="link")), blobs)
    undiffable_versions = (NEW_DIRECTORY_VERSION, replace(version, size=10**9), Version("0" * 64, 1, 0o644))
    reasons = [
        compute_file_diff(Change("f", None, other_version), blobs).no_diff_reason
        for other_version in undiffable_versions
    ]
    assert reasons == ["directory", "too_large", "missing"]


@pytest.mark.parametrize(("bom", "encoding"), BOM_ENCODING_PAIRS)
def test_replace_proposed_text_preserves_encoding_and_line_endings(blobs, bom, encoding):
    change = build_change(None, bom + "café\r\nb\nc\r\n".encode(encoding), blobs)
    edited_change = replace_proposed_text(
        change, get_proposed_text(change, blobs).replace("\nc", "\nC\nD"), blobs
    )
    assert blobs.get_bytes(edited_change.after.digest) == bom + "café\r\nb\nC\r\nD\r\n".encode(encoding)


def test_secret_is_masked_in_diff_and_preserved_in_edited_file(blobs):
    key = "dummy-key-for-the-hunks-test"
    register_secret(key)
    change = build_change(f"{key}\na\n".encode(), f"{key}\nb\n".encode(), blobs)
    assert key not in format_unified_diff(change, blobs) + get_proposed_text(change, blobs)
    edited_change = replace_proposed_text(change, get_proposed_text(change, blobs) + "c\n", blobs)
    assert blobs.get_bytes(edited_change.after.digest) == f"{key}\nb\nc\n".encode()


def test_diff_words_returns_changed_spans_unless_similarity_is_low():
    assert diff_words("total = old price + 1", "total = new cost + 1") == ([(8, 17)], [(8, 16)])
    assert diff_words("something entirely", "different altogether") == ([], [])
