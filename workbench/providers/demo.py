"""The demo provider, which streams scripted responses in the Messages API's event format."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterator

from workbench.providers.entries import build_text_block
from workbench.providers.model_info import ModelInfo
from workbench.runs.types import Json, Usage

DEMO_MODEL = "scripted-demo"
DELTA_CHARS = 8

FINDINGS_TABLE = """\
| Bill | Total | Shown now | Should be |
|---|---|---|---|
| Dinner | 100.00 | 33.33 three times | **33.34**, 33.33, 33.33 |
| Taxi | 24.10 | 12.5 twice | **12.05** twice |
"""
SPLIT_FIX_SOURCE = """\
    share, left_over = divmod(cents, people)
    return [share + 1] * left_over + [share] * (people - left_over)
"""
NEXT_STEPS_MESSAGE = (
    "Press **Replay** to watch this run again, or add a key in Settings to give Claude a task of your own."
)


class DemoProvider:
    """A `Provider` that plays the demo script, waiting `delta_delay_seconds` before each block event."""

    def __init__(self, delta_delay_seconds: float = 0.02) -> None:
        self._delta_delay_seconds = delta_delay_seconds

    async def stream_response(self, body: bytes) -> AsyncGenerator[Json, None]:
        blocks = build_next_response(json.loads(body))
        usage = {"input_tokens": len(body) // 4, "output_tokens": len(json.dumps(blocks)) // 4}
        yield {"type": "message_start", "message": {"model": DEMO_MODEL, "usage": usage}}
        for index, block in enumerate(blocks):
            for event in _iter_block_events(block):
                await asyncio.sleep(self._delta_delay_seconds)
                yield event | {"index": index}
        stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}}
        yield {"type": "message_stop"}

    async def list_models(self) -> list[ModelInfo]:
        return [ModelInfo(DEMO_MODEL, "Scripted demo", 200_000)]

    def calculate_cost(self, model_id: str, usage: Usage) -> float | None:
        return 0.0


def build_next_response(request: Json) -> list[Json]:
    """Return the content blocks of the scripted response to the conversation in `request`."""
    blocks = [block for message in request["messages"] for block in message["content"]]
    called_tool_names = [block["name"] for block in blocks if block["type"] == "tool_use"]
    results = [block for block in request["messages"][-1]["content"] if block["type"] == "tool_result"]
    if "tool_choice" in request:
        return [build_text_block("The scripted demo looked into two bugs in split.py.")]
    if not called_tool_names:
        return _build_exploration_response()
    if not results:
        return [build_text_block(f"I am only a script, so I cannot answer that. {NEXT_STEPS_MESSAGE}")]
    if called_tool_names[-1] == "search_files":
        return [
            _build_tool_use_block("read_file", path="split.py"),
            _build_tool_use_block("read_file", path="bills.csv"),
        ]
    if called_tool_names[-1] == "read_file":
        return _build_fix_response()
    failed_results = [result for result in results if result.get("is_error")]
    if called_tool_names[-1] == "edit_file":
        is_amended = any("amended" in result["content"] for result in results)
        if len(failed_results) == len(results):
            return _build_notes_response()
        return _build_final_response(bool(failed_results) or is_amended)
    outcome = "Understood: nothing was written." if failed_results else "The findings are in `NOTES.md`."
    return [build_text_block(f"{outcome} `split.py` is unchanged.\n\n{NEXT_STEPS_MESSAGE}")]


def _build_exploration_response() -> list[Json]:
    thinking_text = "Money that goes missing in a split is usually lost to division. First, what is here?"
    return [
        {"type": "thinking", "thinking": thinking_text},
        build_text_block(
            "This is a **scripted demo**: my replies are fixed, but the tools and files are real."
        ),
        _build_tool_use_block("list_files"),
        _build_tool_use_block("search_files", pattern="//"),
    ]


def _build_fix_response() -> list[Json]:
    diagnosis = (
        "There are two bugs. `shares` drops the cents that do not divide, and `euros` drops a leading zero."
    )
    return [
        build_text_block(
            f"{diagnosis}\n\n{FINDINGS_TABLE}\n"
            "Here is a fix for each. Approve both, keep just one, or reject them."
        ),
        _build_tool_use_block(
            "edit_file",
            path="split.py",
            old_text="    return [cents // people] * people\n",
            new_text=SPLIT_FIX_SOURCE,
        ),
        _build_tool_use_block(
            "edit_file", path="split.py", old_text="{cents % 100}", new_text="{cents % 100:02}"
        ),
    ]


def _build_notes_response() -> list[Json]:
    return [
        build_text_block("All right, I will leave the code alone. May I write down what I found instead?"),
        _build_tool_use_block(
            "write_file", path="NOTES.md", content=f"# Bugs in split.py\n\n{FINDINGS_TABLE}"
        ),
    ]


def _build_final_response(is_amended: bool) -> list[Json]:
    if is_amended:
        outcome = "You changed my fix, and only your version was applied."
    else:
        outcome = "Both fixes are in `split.py`."
    text = f"{outcome} The **Changes** tab shows the result, and can undo it.\n\n{NEXT_STEPS_MESSAGE}"
    return [build_text_block(text)]


def _build_tool_use_block(tool_name: str, **arguments: str) -> Json:
    return {"type": "tool_use", "name": tool_name, "input": arguments}


def _iter_block_events(block: Json) -> Iterator[Json]:
    if (kind := block["type"]) == "tool_use":
        delta_type, field_name, text = "input_json_delta", "partial_json", json.dumps(block["input"])
        yield {"type": "content_block_start", "content_block": block | {"input": {}}}
    else:
        delta_type, field_name, text = f"{kind}_delta", kind, block[kind]
        yield {"type": "content_block_start", "content_block": block | {kind: ""}}
    for offset in range(0, len(text), DELTA_CHARS):
        yield {
            "type": "content_block_delta",
            "delta": {"type": delta_type, field_name: text[offset : offset + DELTA_CHARS]},
        }
