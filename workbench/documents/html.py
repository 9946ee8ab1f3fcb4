"""Conversion of HTML's visible content to Markdown, preserving headings, lists, tables and links."""

import re

from bs4 import BeautifulSoup, UnicodeDammit
from html_to_markdown import ConversionOptions, PreprocessingOptions, WarningKind, convert

_EXCLUDED_SELECTORS = ["head", "template", "svg", "canvas", "iframe", "select"]
_TITLE_PATTERN = re.compile(r"<title[\s>].{0,2000}?</title", re.IGNORECASE | re.DOTALL)


class _UrlPruningVisitor:
    """Omits the URLs of images and of same-page, `javascript:` and `data:` links, to reduce token count."""

    def __init__(self, page_url: str | None) -> None:
        self._ignored_url_prefixes = ("#", f"{page_url}#", "javascript:", "data:")

    def visit_link(self, context: object, url: str, text: str, title: str) -> dict[str, str]:
        if url.startswith(self._ignored_url_prefixes):
            return {"type": "custom", "output": text}
        return {"type": "continue"}

    def visit_image(self, context: object, url: str, alt: str, title: str) -> dict[str, str]:
        return {"type": "custom", "output": f"[Image: {alt}]" if alt else ""}


def convert_html_to_markdown(html: str, url: str | None = None) -> str:
    """Convert `html` to Markdown, resolving relative links against `url`.

    Falls back to plain text if the elements are nested too deeply.
    """
    options = ConversionOptions(
        base_url=url,
        bullets="-",
        compact_tables=True,
        exclude_selectors=_EXCLUDED_SELECTORS,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        preprocessing=PreprocessingOptions(enabled=False),  # preprocessing would remove forms and menus
        sub_symbol="~",
        sup_symbol="^",  # otherwise 10<sup>3</sup> would become "103"
    )
    # The visitor's declared type requires every hook, but all of them are optional at run time.
    conversion_result = convert(html, options, _UrlPruningVisitor(url))  # type: ignore[arg-type]
    if any(warning.kind == WarningKind.DEPTH_LIMIT_EXCEEDED for warning in conversion_result.warnings):
        # Unclosed tags can nest a page beyond the converter's depth limit.
        return _extract_plain_text(html)
    return (conversion_result.content or "").strip()


def convert_page_to_markdown(data: bytes, charset: str | None, url: str) -> str:
    """Decode `data`, the HTML page at `url`, and convert it to Markdown, preceded by its title.

    `charset` is the encoding that the server declared. If it is None or cannot decode `data`, the encoding is
    detected.
    """
    html = UnicodeDammit(data, [charset] if charset else [], is_html=True).unicode_markup or ""
    title_match = _TITLE_PATTERN.search(html)
    heading = (
        f"Title: {' '.join(_extract_plain_text(title_match[0] + '>').split())}\n\n" if title_match else ""
    )
    return heading + convert_html_to_markdown(html, url)


def _extract_plain_text(html: str) -> str:
    return BeautifulSoup(html, "html.parser").get_text("\n", strip=True)
