"""Proposal and execution of GET requests, including redirects and private address checks.

Nothing is sent before the proposal is approved, not even a DNS query.
"""

import asyncio
import importlib
import ipaddress
import re
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.runs.types import Caution, Proposal

if TYPE_CHECKING:
    from httpx2 import URL

    from workbench.tools.web.http_client import HttpResponse

REQUEST_TIMEOUT_SECONDS = 30
MAX_REDIRECTS = 10
MAX_URL_CHARS = 8000
REDIRECTED_FROM_LABEL = "Redirected from"  # a key of `Proposal.fields`
_HOST_PATTERN = re.compile(rb"[\w.:-]+")
_LOCAL_DOMAIN_SUFFIXES = (
    *(".localhost", ".local", ".internal", ".intranet"),
    *(".lan", ".home", ".corp", ".home.arpa"),
)
_NAT64_NETWORK = ipaddress.IPv6Network("64:ff9b::/96")


async def propose_request(url_text: str, title: str) -> Proposal:
    """Return the proposal to fetch `url_text`, raising WorkbenchError if it is not a valid HTTP(S) URL."""
    await asyncio.to_thread(importlib.import_module, "workbench.tools.web.http_client")
    return _build_request_proposal(_parse_url(url_text.strip()), title, [])


async def execute_request(proposal: Proposal) -> "HttpResponse | Proposal":
    """Send the request in the approved `proposal`, following redirects within `proposal.domain`.

    Return the response, or a new proposal if the request redirects to another host or the host unexpectedly
    resolves to a private address. Raises WorkbenchError on a network error or after REQUEST_TIMEOUT_SECONDS.
    """
    await asyncio.to_thread(importlib.import_module, "workbench.tools.web.http_client")
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            return await _follow_redirects(proposal)
    except TimeoutError:
        raise WorkbenchError(
            f"The request to {proposal.domain} timed out after {REQUEST_TIMEOUT_SECONDS} s."
        ) from None


async def _follow_redirects(proposal: Proposal) -> "HttpResponse | Proposal":
    from workbench.tools.web.http_client import fetch_response

    url = _parse_url(proposal.fields["URL"])
    redirect_chain = proposal.fields.get(REDIRECTED_FROM_LABEL, "").split()
    ip_addresses = await _resolve_host(url)
    private_addresses = list(filter(is_private_host, ip_addresses))
    if private_addresses and "private_address" not in proposal.cautions:
        return replace(
            proposal,
            title="Contact this private address?",
            cautions=["private_address"],
            fields=proposal.fields | {"Resolves to": ", ".join(private_addresses)},
            output=f"{proposal.domain} is a private address.",
        )
    while (response := await fetch_response(url, ip_addresses)).location:
        redirect_chain.append(str(url))
        if len(redirect_chain) > MAX_REDIRECTS:
            raise WorkbenchError(f"{redirect_chain[0]} redirects more than {MAX_REDIRECTS} times.")
        if _get_domain(url := _parse_url(response.location)) != proposal.domain:
            redirect_proposal = _build_request_proposal(
                url, "Follow this redirect to another host?", redirect_chain
            )
            return replace(redirect_proposal, output=f"{redirect_chain[-1]} redirects to {url}.")
    return response


def _build_request_proposal(url: "URL", title: str, redirect_chain: list[str]) -> Proposal:
    cautions: list[Caution] = ["private_address"] if is_private_host(url.raw_host.decode()) else []
    fields = {"URL": str(url)}
    if redirect_chain:
        fields[REDIRECTED_FROM_LABEL] = "\n".join(redirect_chain)
    return Proposal("network", title, domain=_get_domain(url), cautions=cautions, fields=fields)


def _parse_url(url_text: str) -> "URL":
    from httpx2 import URL, InvalidURL

    if len(url_text) > MAX_URL_CHARS:
        raise WorkbenchError(f"The URL is longer than {MAX_URL_CHARS:,} characters.")
    try:
        url = URL(url_text)
    except (InvalidURL, UnicodeError) as error:
        raise WorkbenchError(f"The URL is not valid: {error}") from error
    if (
        url.scheme not in ("http", "https")
        or not _HOST_PATTERN.fullmatch(url.raw_host)
        or not 0 <= (url.port or 0) < 2**16
    ):
        raise WorkbenchError(f"{url_text[:200]} is not an http:// or https:// URL.")
    if url.userinfo:
        raise WorkbenchError("The URL must not contain a user name or password.")
    return url.copy_with(fragment=None)


def _get_domain(url: "URL") -> str:
    """Return the host and any non-default port of `url`, in Punycode so that homoglyphs are visible."""
    return url.netloc.decode()


async def _resolve_host(url: "URL") -> list[str]:
    try:
        address_infos = await asyncio.to_thread(
            socket.getaddrinfo, url.raw_host, None, type=socket.SOCK_STREAM
        )
    except OSError as error:
        raise WorkbenchError(f"{_get_domain(url)} was not found: {error.strerror or error}.") from error
    return list(dict.fromkeys(str(address_info[4][0]) for address_info in address_infos))


def is_private_host(host: str) -> bool:
    """Return whether `host`, a name or IP address, is local or not publicly routable. Does not query DNS."""
    host = host.lower().removesuffix(".")
    with suppress(ValueError):
        return not _is_public_address(ipaddress.ip_address(host))
    with suppress(OSError, ValueError):  # the resolver also accepts legacy IPv4 forms such as 0x7f.1
        return not _is_public_address(ipaddress.IPv4Address(socket.inet_aton(host)))
    return "." not in host or host.endswith(_LOCAL_DOMAIN_SUFFIXES)


def _is_public_address(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64_NETWORK:
            return _is_public_address(ipaddress.IPv4Address(address.packed[-4:]))
        if embedded_ipv4 := address.ipv4_mapped or address.sixtofour:
            return _is_public_address(embedded_ipv4)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
