"""Truncation of long tool results, and the `read_output` tool that reads the omitted part."""

from typing import Annotated

from msgspec import Meta

from workbench.runs.types import Proposal
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult

RESERVED_NOTICE_BYTES = 200


def truncate_output(data: bytes, digest: str, max_bytes: int) -> str:
    """Return the head and tail of UTF-8 `data` in about `max_bytes`, with a truncation notice between them.

    `digest` identifies the blob that stores all of `data`. The notice contains a `read_output` call with it.
    """
    retained_byte_count = max(max_bytes - RESERVED_NOTICE_BYTES, 0)
    head_end = _find_character_start(data, retained_byte_count * 3 // 4)
    tail_start = _find_character_start(data, len(data) - retained_byte_count // 4)
    continuation_call = f'read_output(output="{digest}", offset={head_end})'
    notice = f"[{tail_start - head_end:,} bytes cut. To read on: {continuation_call}]"
    return f"{data[:head_end].decode()}\n{notice}\n{data[tail_start:].decode()}"


def _find_character_start(data: bytes, offset: int) -> int:
    """Return the offset of the first byte of the UTF-8 character that contains `data[offset]`."""
    while 0 < offset < len(data) and data[offset] & 0b1100_0000 == 0b1000_0000:
        offset -= 1
    return offset


class ReadOutputArguments(ToolArguments, frozen=True):
    output: str
    offset: Annotated[int, Meta(ge=0)] = 0


class ReadOutputTool(Tool[ReadOutputArguments]):
    """Reads a truncated result from the blob store, starting at a byte offset."""

    name = "read_output"
    description = "Read on in a result that was cut. Its notice gives `output` and `offset`."
    arguments = ReadOutputArguments
    read_only = True

    async def prepare(self, arguments: ReadOutputArguments, context: ToolContext) -> Proposal:
        return Proposal("none")

    async def apply(
        self, arguments: ReadOutputArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult:
        data = context.blobs.get_masked_bytes(arguments.output)
        start = _find_character_start(data, arguments.offset)
        max_bytes = max(context.max_result_chars - RESERVED_NOTICE_BYTES, RESERVED_NOTICE_BYTES)
        end = _find_character_start(data, start + max_bytes)
        continuation_notice = f"\n[Continues at offset={end} of {len(data)}.]" if end < len(data) else ""
        return ToolResult(
            data[start:end].decode(errors="replace") + continuation_notice, f"from byte {start:,}"
        )
