"""The `fetch_url` tool, and the definition of the API's server-side web search tool."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_count
from workbench.documents.convert import CONVERSION_TIMEOUT_SECONDS, convert_document, detect_document_kind
from workbench.documents.types import Document
from workbench.runs.types import Json, Proposal
from workbench.security.isolated_call import run_in_subprocess_async
from workbench.tools.base import Tool, ToolArguments, ToolContext, ToolResult
from workbench.tools.web.request_proposal import REDIRECTED_FROM_LABEL, execute_request, propose_request

if TYPE_CHECKING:
    from workbench.tools.web.http_client import HttpResponse

# The version is pinned because later ones also execute code on the server.
WEB_SEARCH_DEFINITION: Json = {"type": "web_search_20250305", "name": "web_search", "max_uses": 10}


class FetchUrlArguments(ToolArguments, frozen=True):
    url: str


class FetchUrlTool(Tool[FetchUrlArguments]):
    """Downloads a URL and converts the response to text and images."""

    name = "fetch_url"
    description = (
        "GET an http(s) address. A page comes back as Markdown, without running its scripts; "
        "text, PDFs and images work too."
    )
    arguments = FetchUrlArguments
    read_only = True

    async def prepare(self, arguments: FetchUrlArguments, context: ToolContext) -> Proposal:
        return await propose_request(arguments.url, "Fetch this page?")

    async def apply(
        self, arguments: FetchUrlArguments, proposal: Proposal, context: ToolContext
    ) -> ToolResult | Proposal:
        if isinstance(response := await execute_request(proposal), Proposal):
            return response
        document = await _convert_response(response)
        summary = response.status if response.failed else document.summary
        return ToolResult(
            f"[{response.url}: {response.status}]\n{document.text}",
            f"{summary} from {proposal.domain}" if REDIRECTED_FROM_LABEL in proposal.fields else summary,
            response.failed,
            await asyncio.to_thread(document.store_images, response.url, context.blobs),
        )


async def _convert_response(response: "HttpResponse") -> Document:
    if kind := detect_document_kind(response.content):
        return await convert_document(response.url, kind, response.content)
    if response.media_type in ("text/html", "application/xhtml+xml"):
        text = await run_in_subprocess_async(
            partial(_convert_html_page, response.content, response.charset, response.url),
            CONVERSION_TIMEOUT_SECONDS,
        )
    elif "\0" in (text := response.content.decode(response.charset or "utf-8-sig", errors="replace")):
        raise WorkbenchError(f"{response.url} is binary ({response.media_type}), so it cannot be read.")
    return Document(format_count(len(text), "character"), text)


def _convert_html_page(content: bytes, charset: str | None, url: str) -> str:
    """Convert HTML to Markdown. Runs in the worker process, so only that process imports the parser."""
    from workbench.documents.html import convert_page_to_markdown

    return convert_page_to_markdown(content, charset, url)
