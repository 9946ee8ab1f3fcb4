"""Tests for the read_file, list_files and search_files tools."""

import asyncio
import os
import re
import shutil
import threading

import pytest

from tests.support.file_trees import create_files
from tests.support.server import emit_text, emit_tool_call
from tests.support.system_requirements import drop_root_capabilities, require_program
from workbench.common.errors import WorkbenchError
from workbench.security.masking import register_secret
from workbench.tools.files import search


@pytest.fixture(params=["without_ripgrep", "with_ripgrep"])
def search_files(request, file_harness, monkeypatch):
    if request.param == "without_ripgrep":
        monkeypatch.setattr(shutil, "which", lambda name: None)
    else:
        require_program("rg")

    async def search_files(pattern, **arguments):
        return (await file_harness.call_read_tool("search_files", pattern=pattern, **arguments)).splitlines()

    return search_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_read_file_normalizes_encoding_and_newlines(file_harness, encoding, newline):
    create_files(file_harness.root, {"a": f"café{newline}{newline}😀{newline}".encode(encoding)})
    assert await file_harness.call_read_tool("read_file", path="a") == "1\tcafé\n2\t\n3\t😀"
    assert (
        file_harness.blobs.get_bytes(file_harness.seen_versions["a"].digest)
        == (file_harness.root / "a").read_bytes()
    )


async def test_read_file_returns_line_range_and_rejects_offset_past_end(file_harness):
    create_files(file_harness.root, {"a": "a\nb\nc\nd"})
    assert await file_harness.call_read_tool("read_file", path="a", offset=2, limit=2) == (
        "2\tb\n3\tc\n[Lines 2-3 of 4. Read on with offset=4.]"
    )
    with pytest.raises(WorkbenchError, match="only 4 lines"):
        await file_harness.call_read_tool("read_file", path="a", offset=5)


async def test_read_file_pagination_returns_every_character_once(file_harness):
    content = "short\n" * 20_000 + "0123456789" * 200_000 + "\nlast"
    create_files(file_harness.root, {"a": content})
    lines, position = {}, {"offset": 1}
    while position:
        text = await file_harness.call_read_tool("read_file", path="a", **position)
        assert len(text) <= file_harness.context.max_result_chars
        for line_number, line in re.findall(r"^(\d+)\t(.*)", text, re.MULTILINE):
            lines[line_number] = lines.get(line_number, "") + line
        position = {name: int(value) for name, value in re.findall(r"(offset|column)=(\d+)", text)}
    assert "\n".join(lines.values()) == content


async def test_read_file_reports_why_path_is_unreadable(file_harness):
    create_files(file_harness.root, {"d/binary": b"\0\1", "huge": b""})
    os.truncate(file_harness.root / "huge", 10**10)
    os.mkfifo(file_harness.root / "pipe")
    (file_harness.root / "loop").symlink_to("loop")
    assert "is binary" in await file_harness.call_read_tool("read_file", path="d/binary")
    error_patterns = {
        "d": "folder",
        "pipe": "not a regular",
        "huge": "limit",
        "no": "not exist",
        "loop": "not exist",
    }
    for path, error_pattern in error_patterns.items():
        with pytest.raises(WorkbenchError, match=error_pattern):
            await file_harness.call_read_tool("read_file", path=path)


async def test_read_proposal_does_not_reveal_file_existence(file_harness):
    proposal = await file_harness.prepare_call("read_file", path="../missing/.env")
    assert proposal.cautions == ["outside", "secret"]


async def test_read_file_rejects_path_replaced_by_symlink_after_approval(file_harness):
    create_files(file_harness.root, {".env": "TOKEN=1"})
    proposal = await file_harness.prepare_call("read_file", path="a")
    (file_harness.root / "a").symlink_to(".env")
    with pytest.raises(WorkbenchError, match="no longer resolves to the approved path"):
        await file_harness.apply_call("read_file", proposal, path="a")


async def test_read_and_search_do_not_leak_partial_secret(file_harness, search_files):
    register_secret("dummy-key-for-the-reading-test")
    create_files(file_harness.root, {"a": "dummy-key-for-the-reading-test"})
    assert "reading" not in await file_harness.call_read_tool("read_file", path="a", column=3)
    assert (await search_files("dummy-key"))[0].startswith("[No matches")


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("is_repository", [False, True])
async def test_gitignore_applies_at_every_level_but_not_above_workspace(
    file_harness, search_files, is_repository, bom
):
    ignore_files = {
        ".gitignore": f"{bom}*.log\r\nbuild/\r\n",
        "src/.gitignore": "!keep.log\ngen.py",
        "../.gitignore": "*",
    }
    paths = ["a.log", "build/x", "src/keep.log", "src/gen.py", "src/.hidden"] + [".git/HEAD"] * is_repository
    create_files(file_harness.root, ignore_files | dict.fromkeys(paths, "needle"))
    expected_entries = [".gitignore", "src/", "src/.gitignore", "src/.hidden", "src/keep.log"]
    assert (await file_harness.call_read_tool("list_files")).splitlines() == expected_entries
    assert await search_files("needle") == ["src/.hidden:1:needle", "src/keep.log:1:needle"]
    assert await search_files("needle", path="build") == ["build/x:1:needle"]


async def test_root_gitignore_applies_to_subdirectory(file_harness, search_files):
    create_files(file_harness.root, {".gitignore": "*.log", "src/a.log": "needle", "src/b": "needle"})
    assert await file_harness.call_read_tool("list_files", path="src") == "src/b"
    assert await search_files("needle", path="src") == ["src/b:1:needle"]


async def test_list_and_search_skip_restricted_files_and_symlink_targets(file_harness, search_files):
    create_files(
        file_harness.root,
        dict.fromkeys([".env", "private/a", "../beside/a", "ok"], "needle") | {"bin": "needle\0"},
    )
    (file_harness.root / "soft").symlink_to(".env")
    (file_harness.root / "hard").hardlink_to(file_harness.root / ".env")
    (file_harness.root / "out").symlink_to("../beside")
    os.mkfifo(file_harness.root / "pipe")
    file_harness.update_context(can_read=lambda path: not path.startswith("private"))
    assert await search_files("needle") == ["ok:1:needle"]
    entries = (await file_harness.call_read_tool("list_files")).split()
    assert entries == ["bin", "hard", "ok", "out", "pipe", "soft"]


@pytest.mark.parametrize("pattern", ["^b.t$", r"(?<=b).t", r"b\w+\b", r"\<?b[^[]t"])
async def test_search_normalizes_encoding_and_newlines(file_harness, search_files, pattern):
    files = {"cr": b"a\rbet\r", "crlf": b"a\r\nbet\r\n", "wide": "a\nbet".encode("utf-16")}
    create_files(file_harness.root, files)
    assert await search_files(pattern) == [f"{name}:2:bet" for name in files]


async def test_search_applies_glob_ignore_case_and_path_arguments(file_harness, search_files):
    create_files(file_harness.root, dict.fromkeys(["a.py", "src/b.ts", "src/deep/c.js"], "Needle"))
    assert await search_files("needle", glob="*.{ts,js}", ignore_case=True) == [
        "src/b.ts:1:Needle",
        "src/deep/c.js:1:Needle",
    ]
    assert await search_files("Needle", path="src", glob="deep/*") == ["src/deep/c.js:1:Needle"]
    assert await search_files("Needle", path="a.py") == ["a.py:1:Needle"]


async def test_search_finds_matches_in_files_with_special_characters_in_name(file_harness, search_files):
    names = ["-a b", "é\t*"]
    create_files(file_harness.root, dict.fromkeys(names, "-needle") | {os.fsdecode(b"\xff"): "other"})
    assert await search_files("-needle") == [f"{name}:1:-needle" for name in names]


async def test_search_truncates_long_lines_and_excess_matches(file_harness, search_files):
    create_files(file_harness.root, {"long": "x" * 10**6 + "needle" + "x" * 10**6, "many": "needle\n" * 5000})
    file_harness.update_context(max_result_chars=2000)
    matches = await search_files("needle")
    assert re.fullmatch("long:1:…x+needlex+…", matches[0])
    assert matches[-1].startswith("[There are more")
    assert len("\n".join(matches)) <= 2000


@pytest.mark.parametrize(
    ("pattern", "error_pattern"),
    [("(", "not a valid"), ("((a{999}){999}){999}", "too large"), (r"(a|aa)+\1$", "too long")],
)
async def test_search_rejects_invalid_oversized_or_slow_pattern(
    file_harness, search_files, monkeypatch, pattern, error_pattern
):
    monkeypatch.setattr(search, "MATCH_TIMEOUT_SECONDS", 0.05)
    create_files(file_harness.root, {"a": "a" * 200 + "!"})
    with pytest.raises(WorkbenchError, match=error_pattern):
        await search_files(pattern)


async def test_cancelled_search_stops_reading_files(file_harness, search_files):
    create_files(file_harness.root, {f"f{n}": "needle" for n in range(5)})
    search_started, cancelled, checked_paths = threading.Event(), threading.Event(), []
    file_harness.update_context(
        can_read=lambda path: (checked_paths.append(path), search_started.set(), cancelled.wait(10))
    )
    task = asyncio.ensure_future(search_files("needle"))
    await asyncio.to_thread(search_started.wait, 10)
    task.cancel()
    await asyncio.wait([task])
    cancelled.set()
    await asyncio.get_running_loop().shutdown_default_executor()
    assert checked_paths == ["f0"]


async def test_list_files_truncates_large_tree_breadth_first(file_harness):
    create_files(file_harness.root, {f"a/deep/{n}": "" for n in range(1100)} | {"z/last.txt": ""})
    entries = (await file_harness.call_read_tool("list_files")).splitlines()
    assert {"a/", "a/deep/", "z/", "z/last.txt"} < set(entries)
    assert entries[-1].startswith("[There is more")
    assert await file_harness.call_read_tool("list_files", depth=1) == "a/\nz/"
    assert await file_harness.call_read_tool("list_files", glob="*.txt") == "z/last.txt"


@pytest.mark.parametrize("pattern", [r"\Abet", r"bet\Z", r"(?<!\s)bet", r"bet(?!\s)"])
async def test_search_matches_each_line_independently(file_harness, search_files, pattern):
    create_files(file_harness.root, {"f": "a\nbet\nc\n"})
    assert await search_files(pattern) == ["f:2:bet"]


@pytest.mark.parametrize(
    ("ignore_files", "expected_paths"),
    [({"src/.gitignore": "\ufeffa"}, ["b"]), ({".rgignore": "a"}, ["b", "src/deep/a"])],
)
async def test_search_ignores_same_files_with_and_without_ripgrep(
    file_harness, search_files, ignore_files, expected_paths
):
    create_files(file_harness.root, ignore_files | {"b": "needle", "src/deep/a": "needle"})
    assert await search_files("needle") == [f"{path}:1:needle" for path in expected_paths]


async def test_search_excludes_files_matching_negated_glob(file_harness, search_files):
    create_files(file_harness.root, dict.fromkeys(["a.py", "src/b.md"], "needle"))
    assert await search_files("needle", glob="!*.md") == ["a.py:1:needle"]


def test_list_and_search_report_unreadable_directory(workbench, server, workspace):
    (workspace / "closed").mkdir(0)
    tool_calls = emit_tool_call("list_files", path="closed") + emit_tool_call(
        "search_files", pattern="needle", path="closed"
    )
    server.queue_responses(tool_calls, emit_text("It is closed."))
    workbench("run", "Look", preexec_fn=drop_root_capabilities)
    assert ["Permission denied" in text for text in server.requests[-1].result_texts] == [True, True]
