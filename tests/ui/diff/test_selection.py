"""Tests which changes ChangeSelection accepts and how it labels them."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.diffs import NEW_TEXT, OLD_TEXT, build_change
from workbench.diff.hunks import compute_file_diff
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import NEW_DIRECTORY_VERSION
from workbench.ui.diff.selection import ChangeSelection


def get_accepted_paths(changes, rejected_paths):
    selection = ChangeSelection(changes)
    for entry in selection.entries:
        if entry.change.path in rejected_paths:
            entry.set_accepted(False)
    return [change.path for change in selection.build_accepted_changes(BlobStore("run"))]


def test_rejecting_move_excludes_source_and_destination():
    blobs = BlobStore("run")
    changes = [
        build_change(blobs, "from", "a", None),
        build_change(blobs, "to", None, "a", moved_from="from"),
        build_change(blobs, "other", None, "b"),
    ]
    assert get_accepted_paths(changes, {"to"}) == ["other"]
    assert get_accepted_paths(changes, {"other"}) == ["from", "to"]


def test_partially_accepted_edited_move_creates_destination():
    blobs = BlobStore("run")
    selection = ChangeSelection(
        [
            build_change(blobs, "from", OLD_TEXT, None),
            build_change(blobs, "to", None, NEW_TEXT, moved_from="from"),
        ]
    )
    (entry,) = selection.entries
    entry.diff = compute_file_diff(entry.displayed_change, blobs)
    entry.toggle_hunk(1)
    _, destination_change = selection.build_accepted_changes(blobs)
    assert destination_change.before is None
    assert blobs.get_bytes(destination_change.after.digest).decode() == OLD_TEXT.replace(
        "line 2\n", "line two\n"
    )


@given(st.sets(st.sampled_from(["new/a", "new/deep/b", "old/a", "old/deep/b"])))
def test_directory_is_created_if_any_file_is_accepted_and_deleted_if_all_are(rejected_paths):
    blobs = BlobStore("run")
    changes = [
        *(build_change(blobs, path, None, NEW_DIRECTORY_VERSION) for path in ("new", "new/deep")),
        *(build_change(blobs, path, None, "text") for path in ("new/a", "new/deep/b")),
        *(build_change(blobs, path, "text", None) for path in ("old/a", "old/deep/b")),
        *(build_change(blobs, path, NEW_DIRECTORY_VERSION, None) for path in ("old/deep", "old")),
    ]
    accepted_paths = get_accepted_paths(changes, rejected_paths)
    assert ("new" in accepted_paths) == (not {"new/a", "new/deep/b"} <= rejected_paths)
    assert ("new/deep" in accepted_paths) == ("new/deep/b" not in rejected_paths)
    assert ("old" in accepted_paths) == (not {"old/a", "old/deep/b"} & rejected_paths)
    assert ("old/deep" in accepted_paths) == ("old/deep/b" not in rejected_paths)


def test_file_to_directory_change_is_rejected_together_with_contents():
    blobs = BlobStore("run")
    changes = [
        build_change(blobs, "docs", "text", NEW_DIRECTORY_VERSION),
        build_change(blobs, "docs/index", None, "text"),
    ]
    assert get_accepted_paths(changes, {"docs"}) == get_accepted_paths(changes, {"docs/index"}) == []


def test_secret_and_protected_entries_have_warning_labels():
    blobs = BlobStore("run")
    changes = [
        build_change(blobs, "plain", None, "a"),
        build_change(blobs, "token", None, "b", secret=True),
        build_change(blobs, ".husky/hook", "c", None),
        build_change(blobs, "moved", None, "c", moved_from=".husky/hook"),
    ]
    assert [entry.warning_label for entry in ChangeSelection(changes).entries] == ["", "secret", "protected"]
