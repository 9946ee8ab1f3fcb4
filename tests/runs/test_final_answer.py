"""Tests for how `get_last_answer` selects and joins text blocks."""

import pytest

from tests.support.run_builder import RunBuilder, build_tool_use
from workbench.runs.rows import get_last_answer

SEARCH_BLOCK = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tides"}}
THINKING_BLOCK = {"type": "thinking", "thinking": "Where was I?", "signature": "s"}
TOOL_USE_BLOCK = build_tool_use("c1", "write_file", path="a")


def build_text_block(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(
    ("previous_responses", "last_blocks", "expected_answer"),
    [
        ([([build_text_block("Writing"), TOOL_USE_BLOCK], "max_tokens")], [build_text_block("Done")], "Done"),
        (
            [([build_text_block("I will")], "max_tokens"), ([TOOL_USE_BLOCK], "tool_use")],
            [build_text_block("Done")],
            "Done",
        ),
        (
            [([build_text_block("One, t")], "max_tokens")],
            [THINKING_BLOCK, build_text_block("wo.")],
            "One, two.",
        ),
        (
            [([build_text_block("Looking."), SEARCH_BLOCK], "pause_turn")],
            [build_text_block("At six.")],
            "Looking.\n\nAt six.",
        ),
        (
            [],
            [build_text_block("Looking."), SEARCH_BLOCK, build_text_block("At "), build_text_block("six.")],
            "Looking.\n\nAt six.",
        ),
    ],
)
def test_last_answer_concatenates_only_continued_text(previous_responses, last_blocks, expected_answer):
    builder = RunBuilder()
    builder.add_user_message("Go")
    for blocks, stop_reason in [*previous_responses, (last_blocks, "end_turn")]:
        builder.add_response(*blocks, stop_reason=stop_reason)
    assert get_last_answer(builder.save_run().rows) == expected_answer
