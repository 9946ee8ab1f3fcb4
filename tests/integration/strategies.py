"""Hypothesis strategies for model responses, server faults and user actions."""

from hypothesis import strategies as st

from tests.support.server import (
    build_http_error,
    build_response,
    drop_connection,
    emit_error_event,
    emit_raw_tool_call,
    emit_redacted_thinking,
    emit_text,
    emit_thinking,
    emit_tool_call,
    reach_max_tokens,
    truncate_stream,
)
from workbench.sandbox.bubblewrap import get_sandbox_error

PATHS = ["a.txt", "b.txt", "c.txt", "notes/d.txt"]
FILE_CONTENT = "top\n" + "".join(f"line {number}\n" for number in range(12)) + "bottom\n"

FAULTS = [
    build_http_error(429, retry_after=0),
    build_http_error(529),
    build_http_error(400),
    build_http_error(401),
    emit_text("Half of", drop_connection()),
    emit_thinking("Half a", emit_error_event()),
    emit_tool_call("list_files") + truncate_stream(),
    emit_raw_tool_call("write_file", '{"path": "a.txt", "content": "ha', reach_max_tokens()),
    emit_text("Cut", reach_max_tokens()),
    emit_text(""),
    emit_text("No.", stop_reason="refusal"),
]
ANSWERS = st.sampled_from(["approve", "approve part", "reject", "save, then approve", "stop", "quit"])
INTERRUPTIONS = st.sampled_from(["stop", "steer", "quit", "one failed write", "full disk"])

_paths = st.sampled_from(PATHS)
_search_texts = st.sampled_from(["top", "bottom", "line"])
_FILE_CALLS = [
    st.builds(lambda path: emit_tool_call("read_file", path=path), _paths),
    st.builds(
        lambda path, marker: emit_tool_call(
            "write_file", path=path, content=f"{marker}{FILE_CONTENT}{marker}"
        ),
        _paths,
        st.integers(0, 9),
    ),
    st.builds(
        lambda path, old_text: emit_tool_call(
            "edit_file", path=path, old_text=old_text, new_text=old_text + "+", replace_all=True
        ),
        _paths,
        _search_texts,
    ),
    st.builds(
        lambda source, target: emit_tool_call("move_file", source=source, destination=target), _paths, _paths
    ),
    st.builds(lambda path: emit_tool_call("delete_file", path=path), _paths),
]
_OTHER_CALLS = [
    emit_tool_call("delegate", task="Help."),
    emit_tool_call("delegate", task="One half.") + emit_tool_call("delegate", task="The other."),
    emit_tool_call("list_files"),
    emit_tool_call("no_such_tool"),
    emit_raw_tool_call("read_file", "{oops"),
]
_COMMAND_CALL = emit_tool_call(
    "run_command", command="sed -i 's/top/top-/; s/bottom/bottom-/' *.txt; echo more >> c.txt"
)
_RESPONSE_PREFIXES = [
    build_response(),
    emit_thinking("Let me see."),
    emit_redacted_thinking() + emit_text("\n"),
    emit_text("At length. " * 300),
]


def responses():
    """Return a strategy for scripted responses: tool calls, or about one time in four one of FAULTS."""
    other_calls = _OTHER_CALLS if get_sandbox_error() else [*_OTHER_CALLS, _COMMAND_CALL]
    call_lists = st.lists(st.one_of(*_FILE_CALLS, st.sampled_from(other_calls)), min_size=1, max_size=4)
    successful_responses = st.builds(
        lambda prefix, calls: build_response(prefix, *calls), st.sampled_from(_RESPONSE_PREFIXES), call_lists
    )
    return st.integers(0, 3).flatmap(
        lambda choice: successful_responses if choice < 3 else st.sampled_from(FAULTS)
    )
