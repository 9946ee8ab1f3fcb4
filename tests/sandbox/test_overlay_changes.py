"""Tests for converting the overlay writes of a sandboxed command into proposed changes."""

import asyncio
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sandbox.conftest import ShellHarness
from tests.support.file_trees import create_files, snapshot_tree
from tests.support.polling import wait_until
from workbench.runs.file_versions import invert_changes


def classify_changes(proposal):
    return {
        change.path: "modified" if change.before and change.after else "added" if change.after else "deleted"
        for change in proposal.changes
    }


async def test_workspace_is_unchanged_until_changes_are_applied(sandboxed_shell, workspace):
    create_files(workspace, {"a": "old\n", "b": "b", "same": "same"})
    original_tree = snapshot_tree(workspace)
    proposal = await sandboxed_shell("echo new > a; rm b; echo c > c; touch same; cat a; exit 1")
    assert snapshot_tree(workspace) == original_tree
    assert (proposal.effect, proposal.output) == ("change", "new\n\nExit code 1.")
    assert classify_changes(proposal) == {"a": "modified", "b": "deleted", "c": "added"}
    sandboxed_shell.apply_changes(proposal.changes)
    assert (workspace / "a").read_text() == "new\n"


async def test_changes_are_sorted_by_path(sandboxed_shell, workspace):
    create_files(workspace, {"a/x": "", "b": "", "c/x": ""})
    proposal = await sandboxed_shell("echo 1 | tee c/x b a/x")
    assert list(classify_changes(proposal)) == ["a/x", "b", "c/x"]


async def test_touch_or_identical_rewrite_produces_no_change(sandboxed_shell, workspace):
    create_files(workspace, {"d/a": "same\n"})
    await sandboxed_shell.get_output("touch d/a; cp -r d e; rm -r d; mv e d; echo same > d/a")


paths = st.sampled_from(["a", "d", "d/b", "d/e", "d/e/c", "link", "link/b", "new", "-odd \u00e9"]).map(
    "'./{}'".format
)
shell_commands = st.one_of(
    *(
        paths.map(template.format)
        for template in ("rm -rf {}", "mkdir -p {}", "echo x >> {}", "chmod 750 {}")
    ),
    paths.map("rm -rf {0}; mkdir {0}".format),
    paths.map("ln -sfn d {}".format),
    st.builds("mv -T {} {}".format, paths, paths),
)


@pytest.mark.usefixtures("sandboxed_shell")
@settings(max_examples=40)
@given(st.lists(shell_commands, min_size=2, max_size=6))
def test_applied_changes_match_direct_execution_and_are_invertible(tmp_path, commands):
    sandboxed_root, direct_root = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    for root in (sandboxed_root, direct_root):
        create_files(root, {"a": "a", "d/b": "b", "d/e/c": "c"})
        (root / "link").symlink_to("d")
    original_tree, script, shell = (
        snapshot_tree(sandboxed_root),
        "\n".join([*commands, "echo > last"]),
        ShellHarness(sandboxed_root),
    )
    subprocess.run(["bash", "-c", script], cwd=direct_root, capture_output=True, check=True)
    applied_changes = shell.apply_changes(asyncio.run(shell(script)).changes)
    assert snapshot_tree(sandboxed_root) == snapshot_tree(direct_root)
    shell.apply_changes(invert_changes(applied_changes))
    assert snapshot_tree(sandboxed_root) == original_tree


async def test_rename_is_reported_as_move(sandboxed_shell, workspace):
    create_files(workspace, {"d/a": "text"})
    proposal = await sandboxed_shell("mv d e")
    moves = {change.path: change.moved_from for change in proposal.changes if change.moved_from}
    assert moves == {"e/a": "d/a"}


async def test_only_new_gitignored_files_are_marked_ignored(sandboxed_shell, workspace):
    create_files(
        workspace, {".gitignore": "build/\n*.log\n", "build/old": "1", "a.log": "2", "sub/.gitignore": "x"}
    )
    command = "rm build/old; mkdir -p build/d __pycache__; touch __pycache__/m; echo mine >> .gitignore"
    proposal = await sandboxed_shell(
        f"{command}; for f in a.log b.log build/d/new sub/x x mine; do echo > $f; done"
    )
    ignored_paths = {change.path for change in proposal.changes if change.ignored}
    other_paths = {change.path for change in proposal.changes if not change.ignored}
    assert ignored_paths == {"b.log", "build/d", "build/d/new", "sub/x"}
    assert other_paths == {".gitignore", "a.log", "build/old", "x", "mine"}


async def test_cache_deletion_produces_changes_but_cache_write_does_not(sandboxed_shell, workspace):
    create_files(workspace, {"__pycache__/m.pyc": "1"})
    await sandboxed_shell.get_output("echo 2 > __pycache__/m.pyc")
    assert classify_changes(await sandboxed_shell("rm -r __pycache__")) == {
        "__pycache__": "deleted",
        "__pycache__/m.pyc": "deleted",
    }


async def test_hidden_files_are_excluded_from_changes(sandboxed_shell, workspace):
    create_files(workspace, {".env": "private", "app/.env": "private", "app/a": "a"})
    proposal = await sandboxed_shell("echo new > .env; rm -r app")
    assert classify_changes(proposal) == {"app/a": "deleted"}
    assert "Discarded because a hidden file has the same path: .env" in proposal.output
    assert "Not removed because hidden files inside were neither moved nor deleted: app" in proposal.output


async def test_new_secret_and_protected_files_have_cautions_and_are_not_ignored(sandboxed_shell, workspace):
    create_files(workspace, {".gitignore": ".env\n.mcp.json\n"})
    proposal = await sandboxed_shell("echo a > .env; echo b > .mcp.json")
    assert proposal.cautions == ["protected", "secret"]
    assert [(change.path, change.secret, change.ignored) for change in proposal.changes] == [
        (".env", True, False),
        (".mcp.json", False, False),
    ]


async def test_symlinks_are_recorded_without_being_followed(sandboxed_shell, workspace, tmp_path):
    create_files(tmp_path, {"outside/a": "private"})
    (workspace / "out").symlink_to(tmp_path / "outside")
    proposal = await sandboxed_shell(f"ln -s {tmp_path}/outside/a peek; rm out; mkdir out; echo > out/a")
    assert classify_changes(proposal) == {"peek": "added", "out": "modified", "out/a": "added"}
    sandboxed_shell.apply_changes(proposal.changes)
    assert (tmp_path / "outside/a").read_text() == "private"


async def test_fifo_is_skipped_mode_zero_is_preserved_and_setuid_bit_is_cleared(sandboxed_shell):
    proposal = await sandboxed_shell(
        "mkfifo pipe; mkdir d; echo > d/shut; echo > s; chmod 4755 s; chmod 0 d/shut d"
    )
    modes = {change.path: change.after.mode for change in proposal.changes}
    assert modes == {"d": 0, "d/shut": 0, "s": 0o755}
    assert "pipes and sockets are not supported: pipe" in proposal.output


@pytest.mark.parametrize(
    ("file_name", "modify_file"),
    [
        ("a", lambda path: path.write_text("mine")),
        ("new", lambda path: path.write_text("mine")),
        ("a", os.unlink),
    ],
    ids=["modified", "created", "deleted"],
)
async def test_concurrent_user_modification_causes_conflict(
    sandboxed_shell, workspace, file_name, modify_file
):
    create_files(workspace, {"a": "old", "gate/shut": ""})
    written = asyncio.Event()
    command = f"echo theirs >> {file_name}; echo written; while [ ! -s gate/shut ]; do :; done"
    task = asyncio.create_task(sandboxed_shell(command, report_output=lambda text: written.set()))
    await written.wait()
    modify_file(workspace / file_name)
    (workspace / "gate/shut").write_text("open")
    result = await task
    assert result.failed
    assert result.text.startswith("written")
    assert f"later changes to {file_name}." in result.text


async def test_timeout_discards_file_changes(sandboxed_shell):
    result = await sandboxed_shell("echo half > a; sleep 300", timeout=0.5)
    assert "None of its file changes were kept" in result.text


async def test_exceeding_limit_discards_changes_and_preserves_output(sandboxed_shell, monkeypatch):
    monkeypatch.setattr("workbench.sandbox.overlay_changes.MAX_CHANGED_PATHS", 5)
    for command, expected_error in [
        ("truncate -s 1T big", "big is over the limit"),
        ("touch {1..6}", "more than 5 paths"),
    ]:
        result = await sandboxed_shell(f"{command}; echo done")
        assert result.failed
        assert result.text.startswith("done")
        assert expected_error in result.text


async def test_oversized_ignored_files_do_not_discard_other_changes(sandboxed_shell, workspace):
    create_files(workspace, {".gitignore": "target/"})
    proposal = await sandboxed_shell("mkdir target; truncate -s 1T target/big; echo > Cargo.lock")
    assert classify_changes(proposal) == {"Cargo.lock": "added"}
    assert "git-ignored paths to stay within the limits" in proposal.output


async def test_stale_overlay_directories_are_removed(sandboxed_shell, home):
    create_files(home, {"sandbox/workbench-layers-old/upper/a": "left"})
    await sandboxed_shell("echo > a")
    await wait_until(lambda: not list((home / "sandbox").iterdir()))


async def test_changes_include_hard_links_of_modified_file(sandboxed_shell, workspace):
    create_files(workspace, {"a": "old\n"})
    for name in ("hard_link", "removed"):
        (workspace / name).hardlink_to(workspace / "a")
    proposal = await sandboxed_shell("echo more >> a; rm removed")
    assert classify_changes(proposal) == {"a": "modified", "hard_link": "modified", "removed": "deleted"}
    sandboxed_shell.apply_changes(proposal.changes)
    assert (workspace / "hard_link").samefile(workspace / "a")


@pytest.mark.parametrize(
    "command", ["mkdir -p new/deep; touch new/deep/f; chmod -R a-w new", "echo more >> d/f; chmod a-w d"]
)
async def test_read_only_directory_changes_apply_and_revert(sandboxed_shell, workspace, command):
    """Directory modes are enforced only when the test runs as a non-root user."""
    create_files(workspace, {"d/f": "old"})
    original_tree = snapshot_tree(workspace)
    applied_changes = sandboxed_shell.apply_changes((await sandboxed_shell(command)).changes)
    assert not list(workspace.rglob("*.tmp"))
    assert any(mode.startswith("dr-x") for mode, _ in snapshot_tree(workspace).values())
    sandboxed_shell.apply_changes(invert_changes(applied_changes))
    assert snapshot_tree(workspace) == original_tree
