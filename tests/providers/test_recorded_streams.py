"""Tests that recorded API streams, if present, parse to the same result as with the SDK's stream helper."""

from pathlib import Path

import anthropic
import pytest

from tests.support.server import build_raw_response
from workbench.providers.anthropic.stream_parser import ResponseAccumulator
from workbench.providers.factory import create_client
from workbench.runs.types import INVALID_JSON_KEY

RECORDED_STREAM_PATHS = sorted((Path(__file__).parents[3] / "shared" / "recorded").glob("*.sse"))
REQUEST = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}

if RECORDED_STREAM_PATHS:

    @pytest.mark.parametrize("path", RECORDED_STREAM_PATHS, ids=lambda path: path.stem)
    async def test_recorded_stream_parses_identically_to_sdk(server, path):
        stream = build_raw_response(path.read_bytes() + b"\n\n")
        server.queue_responses(stream, stream)
        async with (
            anthropic.AsyncAnthropic(api_key=server.key, base_url=server.url) as sdk,
            sdk.beta.messages.stream(**REQUEST) as sdk_stream,
        ):
            expected = (await sdk_stream.get_final_message()).to_dict(warnings=False)
        client, accumulator = await create_client(server.url, server.key), ResponseAccumulator()
        async for event in client.stream_response(server.requests[0].raw_body):
            accumulator.apply_event(event)
        await client.close()

        assert accumulator.stop_reason == expected["stop_reason"]
        iterations = expected["usage"].get("iterations") or [expected["usage"]]
        assert accumulator.usage.output == sum(usage["output_tokens"] for usage in iterations)
        assert accumulator.usage.input == sum(usage["input_tokens"] for usage in iterations)
        if incomplete_blocks := expected.get("incomplete_content"):
            assert [block["text"] for block in accumulator.build_blocks()] == [
                block["text"] for block in incomplete_blocks
            ]
            return
        for block, expected_block in zip(accumulator.build_blocks(), expected["content"], strict=True):
            # The SDK completes truncated JSON, whereas ResponseAccumulator marks it as invalid.
            if INVALID_JSON_KEY in block.get("input", {}):
                assert accumulator.stop_reason == "max_tokens"
            else:
                assert omit_none_values(block) == omit_none_values(expected_block)


def omit_none_values(block):
    return {name: value for name, value in block.items() if value is not None}
