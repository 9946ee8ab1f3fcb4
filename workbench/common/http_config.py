"""TLS certificates and proxy configuration from the environment. This module is slow to import."""

import ipaddress
import ssl
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from workbench.common.errors import WorkbenchError


def create_ssl_context() -> ssl.SSLContext:
    """Create a context that trusts SSL_CERT_FILE or SSL_CERT_DIR, or else the system's certificates.

    Blocks while the certificates load. Raise WorkbenchError if they cannot be loaded.
    """
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise WorkbenchError(
            f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded ({error}). "
            "Correct the variable, or unset it."
        ) from error


def get_proxy_url(request_url: str) -> str | None:
    """Return the URL of the proxy for `request_url`, or None to connect directly.

    Raise WorkbenchError if the proxy is not HTTP or HTTPS. This replaces httpx2's environment handling,
    which fails on variables that do not apply to the request and also proxies requests to localhost.
    """
    url_parts = urlsplit(request_url)
    if _is_local_host(url_parts.hostname or "") or proxy_bypass(url_parts.netloc):
        return None
    proxies = getproxies()
    scheme = url_parts.scheme if url_parts.scheme in proxies else "all"
    if not (proxy_url := proxies.get(scheme)):
        return None
    proxy_url = proxy_url if "://" in proxy_url else f"http://{proxy_url}"
    try:
        is_supported = httpx2.URL(proxy_url).scheme in ("http", "https")
    except httpx2.InvalidURL:
        is_supported = False
    if not is_supported:
        # The message omits the variable's value, which may contain a password.
        raise WorkbenchError(
            f"{scheme.upper()}_PROXY is not an http:// or https:// URL, and no other proxy type is "
            f"supported. Set {url_parts.scheme.upper()}_PROXY to such a URL, "
            f"or add {url_parts.hostname} to NO_PROXY."
        )
    return proxy_url


def _is_local_host(host: str) -> bool:
    try:
        ip_address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return ip_address.is_loopback or ip_address.is_unspecified
