"""Conversion of an MCP call result to text and attachments."""

import base64
import json
from contextlib import suppress

from mcp import types

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.runs.types import Attachment
from workbench.tools.attachments import create_attachment
from workbench.tools.base import ToolContext, ToolResult
from workbench.tools.external import NO_OUTPUT_MESSAGE, format_json_value

MAX_ATTACHMENTS = 10


def convert_call_result(response: types.CallToolResult, tool_name: str, context: ToolContext) -> ToolResult:
    """Convert `response`, storing its files as attachments named after `tool_name`. Blocks."""
    attachments: list[Attachment] = []

    def add_attachment(base64_data: str, media_type: str | None) -> str:
        """Attach base64 `data` and return "", or return a notice that it was omitted."""
        type_label = media_type or "unknown type"
        # The API accepts only text in an error result.
        if response.is_error or len(attachments) == MAX_ATTACHMENTS:
            return f"[A file ({type_label}) was omitted.]"
        try:
            attachment_name = f"{tool_name}-{len(attachments) + 1}"
            attachments.append(
                create_attachment(
                    base64.b64decode(base64_data), attachment_name, context.workspace, context.blobs
                )
            )
        except (WorkbenchError, ValueError) as error:
            return f"[A file ({type_label}) was omitted: {error}]"
        return ""

    texts = []
    for block in response.content:
        match block:
            case types.TextContent():
                texts.append(block.text)
            case types.ImageContent():
                texts.append(add_attachment(block.data, block.mime_type))
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                texts.append(f"{resource.uri}:\n{resource.text}")
            case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
                texts.append(add_attachment(resource.blob, resource.mime_type))
            case types.ResourceLink():
                texts.append(f"{block.name}: {block.uri} {block.description or ''}".strip())
            case _:
                texts.append(f"[The {block.type} in this result was omitted.]")
    texts = [text for text in texts if text.strip()]
    structured_content = response.structured_content
    if structured_content is not None and not _is_content_duplicated(structured_content, texts):
        texts.append(format_json_value(structured_content))
    if not texts and attachments:
        texts.append(f"The tool returned {format_count(len(attachments), 'file')}.")
    text = "\n\n".join(texts) or (
        "The tool failed without an error message." if response.is_error else NO_OUTPUT_MESSAGE
    )
    return ToolResult(text, failed=response.is_error, attachments=attachments)


def _is_content_duplicated(structured_content: object, texts: list[str]) -> bool:
    """Return whether `texts` already contains `structured_content`.

    Most servers repeat it as text, and their SDKs wrap a plain value as {"result": …}.
    """
    only_item = (
        isinstance(structured_content, dict)
        and len(structured_content) == 1
        and next(iter(structured_content.items()))
    )
    if texts and only_item and (only_item[0] == "result" or only_item[1] in texts):
        return True
    for text in texts:
        with suppress(ValueError, RecursionError):
            if json.loads(text) == structured_content:
                return True
    return False
