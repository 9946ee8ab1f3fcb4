"""Tests for `--approve ask` in a pseudoterminal."""

import signal

from tests.support.server import StreamGate, emit_text, emit_tool_call
from workbench.settings.store import load_settings

NO_COLOR_ENVIRONMENT = {"NO_COLOR": "1"}
READ_CALL = emit_tool_call("read_file", path="a.txt")


def emit_edit(old_text, new_text):
    return emit_tool_call("edit_file", path="a.txt", old_text=old_text, new_text=new_text)


def test_prompt_shows_diff_and_accepts_feedback_or_always_allow(workbench, server, workspace):
    file_path = workspace / "a.txt"
    file_path.write_bytes(b"one\r\ntwo\r\n")
    gate = StreamGate()
    server.queue_responses(
        READ_CALL,
        gate + emit_edit("two", "2\x1b[2K\u202e"),
        emit_edit("two", "zwei"),
        emit_edit("one", "eins"),
        emit_text("Done."),
    )
    terminal = workbench.start_in_terminal("run", "Edit", env=NO_COLOR_ENVIRONMENT)
    gate.wait_until_reached_sync()
    terminal.type_text("y\n")  # input typed before the prompt must be discarded
    gate.release_stream()

    output = terminal.read_until("Approve?")
    assert "a.txt  changed, +1 −1" in output
    assert " one\r\n-two\r\n+2⟨U+001B⟩[2K⟨U+202E⟩\r\n" in output
    terminal.type_text("\n")
    terminal.read_until("Approve?")
    terminal.type_text("n use German\n")

    assert "Allow writing" in terminal.read_until("Approve?")
    assert file_path.read_bytes() == b"one\r\ntwo\r\n"
    assert "use German" in server.requests[-1].result_texts[0]
    terminal.type_text("a\n")

    result = terminal.wait_for_exit()
    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert file_path.read_bytes() == b"eins\r\nzwei\r\n"
    assert [rule.workspace for rule in load_settings().rules] == [str(workspace)]


def test_prompt_lists_all_files_and_shows_move_as_one_entry(workbench, server, workspace):
    for file_name in ("old.txt", "obsolete.txt"):
        (workspace / file_name).write_text(f"text of {file_name}\n")
    move_call = emit_tool_call("move_file", source="old.txt", destination="new.txt")
    server.queue_responses(move_call + emit_tool_call("delete_file", path="obsolete.txt"), emit_text("Done."))
    terminal = workbench.start_in_terminal("run", "Tidy", env=NO_COLOR_ENVIRONMENT)
    output = terminal.read_until("Approve?")
    assert "new.txt  moved, +0 −0\r\nMoved from old.txt." in output and "text of old.txt" not in output
    assert "obsolete.txt  deleted" in output and "-text of obsolete.txt" in output
    terminal.type_text("y\n")
    assert terminal.wait_for_exit().returncode == 0
    assert [path.name for path in workspace.iterdir()] == ["new.txt"]


def test_change_is_applied_on_yes_but_not_on_eof_or_sigint(workbench, server, workspace):
    server.queue_responses(
        *(emit_tool_call("write_file", path=name, content="hi\n") for name in ("yes", "ended", "stopped"))
    )
    terminal = workbench.start_in_terminal("run", "Write")
    for input_text in ("Y\n", "\x04"):
        assert "\x1b[32m+hi" in terminal.read_until("Approve?")
        terminal.type_text(input_text)
    terminal.read_until("Approve?")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.wait_for_exit().returncode == 130
    assert [path.name for path in workspace.iterdir()] == ["yes"]
