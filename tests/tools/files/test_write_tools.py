"""Tests for the write_file, edit_file, move_file and delete_file tools."""

import codecs

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.file_harness import FILE_TOOLS
from tests.support.file_trees import create_files, snapshot_tree
from workbench.common.errors import WorkbenchError
from workbench.documents.text import DecodedText, normalize_text
from workbench.security.masking import mask_text, register_secret


async def apply_call_batch(file_harness, *calls):
    """Prepare `calls`, (tool name, arguments) pairs, as one model response and apply their changes."""
    changes = []
    for tool_name, arguments in calls:
        file_harness.update_context(pending_versions={change.path: change.after for change in changes})
        changes += (await file_harness.prepare_call(tool_name, **arguments)).changes
    file_harness.apply_and_record(changes)


@pytest.mark.parametrize(
    ("before", "old_text", "new_text", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"\xfe\xff\0a\0\r\0\n", "a\n", "é\n", b"\xfe\xff\0\xe9\0\r\0\n"),
        (b"a\n\x99\n", "a", "b", b"b\n\x99\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"a.*b\\1", ".*b\\1", "\\2", b"a\\2"),
        (b"", "", "first", b"first"),
    ],
)
async def test_edit_file_preserves_unedited_bytes(file_harness, before, old_text, new_text, after):
    create_files(file_harness.root, {"f": before})
    await file_harness.edit_file("f", old_text, new_text)
    assert (file_harness.root / "f").read_bytes() == after


@given(
    st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\r\n", b"\x99", "é".encode(), codecs.BOM_UTF8])).map(
        b"".join
    )
)
def test_decoded_text_round_trips_bytes(data):
    assert DecodedText.from_bytes(data).to_bytes() == data


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\x99", "é".encode()])).map(b"".join))
def test_replacing_content_with_normalized_text_preserves_bytes(data):
    text = DecodedText.from_bytes(data)
    assert text.replace_content(normalize_text(text.content)).to_bytes() == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_write_file_preserves_encoding_newlines_mode_and_symlink(file_harness, encoding):
    create_files(file_harness.root, {"run.sh": "a\r\n".encode(encoding)})
    (file_harness.root / "run.sh").chmod(0o755)
    (file_harness.root / "link").symlink_to("run.sh")
    await file_harness.call_write_tool("write_file", path="link", content="é\nb\n")
    assert snapshot_tree(file_harness.root)["run.sh"] == ("-rwxr-xr-x", "é\r\nb\r\n".encode(encoding))
    assert (file_harness.root / "link").is_symlink()


@pytest.mark.parametrize(
    ("content", "old_text", "new_text", "error_pattern"),
    [
        ("a\n", "b", "c", "not in f"),
        ("a\nb\na\n", "a", "c", "2 times, first at lines 1, 3"),
        ("aaa", "aa", "c", "2 times"),
        ("\tx = 1\n", "    x = 1", "c", "different whitespace"),
        ("a\n", "1\ta", "c", "line numbers"),
        ("a\n", "", "c", "is empty"),
        ("a\0", "a", "c", "binary"),
        (b"caf\xe9 a", " a", " é", "legacy encoding"),
    ],
)
async def test_edit_file_rejects_invalid_edit_with_reason(
    file_harness, content, old_text, new_text, error_pattern
):
    create_files(file_harness.root, {"f": content})
    with pytest.raises(WorkbenchError, match=error_pattern):
        await file_harness.prepare_call("edit_file", path="f", old_text=old_text, new_text=new_text)


async def test_replace_all_modifies_file_only_when_applied(file_harness):
    create_files(file_harness.root, {"f": "a\nb\na\n"})
    proposal = await file_harness.prepare_call(
        "edit_file", path="f", old_text="a", new_text="c", replace_all=True
    )
    assert (proposal.summary, (file_harness.root / "f").read_text()) == ("+2 −2", "a\nb\na\n")
    file_harness.apply_and_record(proposal.changes)
    assert (file_harness.root / "f").read_text() == "c\nb\nc\n"


@pytest.mark.parametrize(
    ("tool_name", "arguments"),
    [
        ("write_file", {"path": "f", "content": "x"}),
        ("edit_file", {"path": "f", "old_text": "a", "new_text": "x"}),
        ("delete_file", {"path": "f"}),
        ("move_file", {"source": "f", "destination": "g"}),
    ],
)
async def test_change_to_file_modified_since_read_raises_until_file_is_reread(
    file_harness, tool_name, arguments
):
    create_files(file_harness.root, {"f": "a"})
    await file_harness.call_read_tool("read_file", path="f")
    create_files(file_harness.root, {"f": "a, then mine"})
    with pytest.raises(WorkbenchError, match="Read it again"):
        await file_harness.prepare_call(tool_name, **arguments)
    await file_harness.call_read_tool("read_file", path="f")
    assert (await file_harness.prepare_call(tool_name, **arguments)).changes


async def test_calls_in_one_response_are_prepared_against_pending_changes(file_harness):
    create_files(file_harness.root, {"d/a": "1 2", "d/gone": "", "target": "kept"})
    (file_harness.root / "link").symlink_to("target")
    await apply_call_batch(
        file_harness,
        ("edit_file", {"path": "d/a", "old_text": "1", "new_text": "one"}),
        ("edit_file", {"path": "d/a", "old_text": "2", "new_text": "two"}),
        ("write_file", {"path": "d/sub/new", "content": "new"}),
        ("delete_file", {"path": "d/gone"}),
        ("move_file", {"source": "d", "destination": "e"}),
        ("delete_file", {"path": "link"}),
        ("write_file", {"path": "link", "content": "file"}),
    )
    contents_by_path = {path: content for path, (_, content) in snapshot_tree(file_harness.root).items()}
    assert contents_by_path == {
        "e": None,
        "e/a": b"one two",
        "e/sub": None,
        "e/sub/new": b"new",
        "link": b"file",
        "target": b"kept",
    }


@pytest.mark.parametrize("path", [".env", "../beside", "guarded"])
async def test_edit_of_restricted_file_raises_until_file_is_read(file_harness, path):
    create_files(file_harness.root, {path: "TOKEN=1"})
    file_harness.update_context(can_read=lambda checked_path: checked_path != "guarded")
    for old_text in ("TOKEN=1", "TOKEN=2"):
        with pytest.raises(WorkbenchError, match="needs approval"):
            await file_harness.edit_file(path, old_text, "x")
    await file_harness.call_read_tool("read_file", path=path)
    assert (await file_harness.edit_file(path, "1", "2")).changes[0].secret == (path == ".env")


async def test_move_file_rejects_non_secret_destination_for_secret_file(file_harness):
    create_files(file_harness.root, {".env": "TOKEN=1", ".ssh/config": ""})
    for source in (".env", ".ssh"):
        with pytest.raises(WorkbenchError, match="may hold secrets"):
            await file_harness.prepare_call("move_file", source=source, destination="notes")
    proposal = await file_harness.prepare_call("move_file", source=".env", destination=".env.old")
    assert (proposal.cautions, [change.secret for change in proposal.changes]) == (["secret"], [True, True])


async def test_edit_preserves_secret_and_write_rejects_placeholder(file_harness):
    key = "dummy-key-for-the-editing-test"
    register_secret(key)
    create_files(file_harness.root, {"f": f"{key}\ndebug"})
    with pytest.raises(WorkbenchError, match="placeholder"):
        await file_harness.prepare_call("write_file", path="f", content=mask_text(key))
    await file_harness.edit_file("f", "debug", "quiet")
    assert (file_harness.root / "f").read_text() == f"{key}\nquiet"


async def test_move_file_preserves_inode(file_harness):
    create_files(file_harness.root, {"a": b"\0"})
    (file_harness.root / "twin").hardlink_to(file_harness.root / "a")
    await file_harness.call_write_tool("move_file", source="a", destination="d/b")
    assert (file_harness.root / "d/b").samefile(file_harness.root / "twin")
    assert not (file_harness.root / "a").exists()


@pytest.mark.parametrize(
    ("tool_name", "arguments", "error_pattern"),
    [
        ("move_file", {"source": "f", "destination": "d/a"}, "exists"),
        ("move_file", {"source": "d", "destination": "d/e"}, "into itself"),
        ("move_file", {"source": "no", "destination": "g"}, "does not exist"),
        ("delete_file", {"path": "d"}, "not empty"),
        ("delete_file", {"path": ".", "recursive": True}, "workspace itself"),
        ("delete_file", {"path": "lib", "recursive": True}, "git repository"),
        ("write_file", {"path": "d", "content": ""}, "is a folder"),
        ("write_file", {"path": "f/x", "content": ""}, "not a folder"),
    ],
)
async def test_invalid_move_delete_or_write_raises_with_reason(
    file_harness, tool_name, arguments, error_pattern
):
    create_files(file_harness.root, {"f": "", "d/a": "", "lib/.git/HEAD": ""})
    with pytest.raises(WorkbenchError, match=error_pattern):
        await file_harness.prepare_call(tool_name, **arguments)


def test_file_tool_definitions_are_under_4_kb():
    assert len(msgspec.json.encode([tool_name.get_definition() for tool_name in FILE_TOOLS.values()])) < 4000


@pytest.mark.parametrize(("stored_name", "input_name"), [("e\u0301", "\u00e9"), ("\u00e9", "e\u0301")])
async def test_path_lookup_ignores_unicode_normalization(file_harness, stored_name, input_name):
    create_files(file_harness.root, {f"{stored_name}/{stored_name}.txt": stored_name})
    assert (
        await file_harness.call_read_tool("list_files", glob=f"{input_name}.*")
        == f"{stored_name}/{stored_name}.txt"
    )
    assert (
        await file_harness.call_read_tool("read_file", path=f"{input_name}/{input_name}.txt")
        == f"1\t{stored_name}"
    )
    with pytest.raises(WorkbenchError, match="accents"):
        await file_harness.edit_file(f"{input_name}/{input_name}.txt", input_name, "x")
    await file_harness.call_write_tool("write_file", path=f"{input_name}/{input_name}.txt", content="new")
    assert list(snapshot_tree(file_harness.root)) == [stored_name, f"{stored_name}/{stored_name}.txt"]
    assert (file_harness.root / stored_name / f"{stored_name}.txt").read_text() == "new"


async def test_symlink_cautions_use_target_regardless_of_unicode_normalization(file_harness):
    (file_harness.root / "e\u0301").symlink_to("../.env")
    assert (await file_harness.prepare_call("read_file", path="\u00e9")).cautions == ["outside", "secret"]
