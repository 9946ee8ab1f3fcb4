"""A single HTTP GET request. Import this module lazily, because `httpx2` is slow to load."""

import asyncio
from dataclasses import dataclass

import httpx2

from workbench import __version__
from workbench.common.errors import WorkbenchError
from workbench.common.http_config import create_ssl_context

MAX_RESPONSE_BYTES = 20_000_000  # after decompression
CONNECT_TIMEOUT_SECONDS = 10
_DEFAULT_HEADERS = {"User-Agent": f"Workbench/{__version__}", "Accept": "text/markdown, text/html, */*;q=0.8"}


@dataclass(frozen=True)
class HttpResponse:
    """A response with its complete body. For a redirect, only `url` and `location` are set."""

    url: str
    status: str = ""
    failed: bool = False
    location: str = ""  # the absolute redirect target, or empty
    media_type: str = ""
    charset: str | None = None  # None unless Content-Type specifies one
    content: bytes = b""


async def fetch_response(url: httpx2.URL, ip_addresses: list[str]) -> HttpResponse:
    """Send a GET request for `url` without following redirects.

    Connects to the already checked `ip_addresses`, in order, because a second DNS lookup could return
    different ones. Raises WorkbenchError on a network error or an oversized body. An HTTP error status sets
    `failed` instead.
    """
    tls_context = await asyncio.to_thread(create_ssl_context)
    try:
        async with httpx2.AsyncHTTPTransport(verify=tls_context) as transport:
            response = await _send_request(transport, url, ip_addresses)
            if response.has_redirect_location:
                return HttpResponse(str(url), location=str(url.join(response.headers["Location"])))
            return HttpResponse(
                str(url),
                f"{response.status_code} {response.reason_phrase}".strip(),
                not response.is_success,
                media_type=response.headers.get("Content-Type", "").partition(";")[0].strip().lower(),
                charset=response.encoding if response.charset_encoding else None,
                content=await _read_body(response),
            )
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        reason = str(error).rstrip(".") or type(error).__name__
        raise WorkbenchError(f"The request to {url.netloc.decode()} failed: {reason}.") from error


async def _send_request(
    transport: httpx2.AsyncHTTPTransport, url: httpx2.URL, ip_addresses: list[str]
) -> httpx2.Response:
    request = httpx2.Request(
        "GET",
        url.copy_with(host=ip_addresses[0]),
        headers={"Host": url.netloc.decode(), "Accept-Encoding": "gzip", **_DEFAULT_HEADERS},
        extensions={"sni_hostname": url.raw_host.decode(), "timeout": {"connect": CONNECT_TIMEOUT_SECONDS}},
    )
    try:
        return await transport.handle_async_request(request)
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        if len(ip_addresses) == 1 or "certificate" in str(error).lower():
            raise
        return await _send_request(transport, url, ip_addresses[1:])


async def _read_body(response: httpx2.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise WorkbenchError(f"The response is larger than {MAX_RESPONSE_BYTES // 10**6} MB.")
    return bytes(content)
