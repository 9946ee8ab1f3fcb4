"""Configures the Markdown parser and parses inline markup: emphasis, code and links."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from threading import Thread
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Limits nested brackets, because each level multiplies the time spent on unclosed ones.
_MAX_INLINE_NESTING_DEPTH = 6
_MARKUP_PATTERN = re.compile(r"[*_`~\[<&\\\n]|://")
_BARE_URL_PATTERN = re.compile(r"\bhttps?://(?:[^\s<>()]|\([^\s<>()]*\))+(?<![.,;:!?'\"])")
_OPENABLE_SCHEME_PATTERN = re.compile(r"https?://|mailto:", re.IGNORECASE)


class StyleSpan(Struct, frozen=True, gc=False):
    """The formatting of the characters from `start` up to `end` in a `RichText`."""

    start: int
    end: int
    styles: frozenset[str] = frozenset()  # a subset of "strong", "em", "s" and "code"
    link: str = ""
    color: str = ""


class RichText(Struct, frozen=True, gc=False):
    """Plain text with formatting spans."""

    text: str
    spans: tuple[StyleSpan, ...] = ()


@cache
def get_parser(max_nesting: int = 100) -> "MarkdownIt":
    """Return the cached parser with the nesting limit `max_nesting`. It treats HTML as plain text.

    markdown-it is imported on the first call, to reduce startup time.
    """
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": False, "tasklists": True, "maxNesting": max_nesting})
    # A link definition could change sections that are already parsed, so it is displayed literally.
    return parser.disable("reference")


@cache
def preload_parser() -> None:
    """Load the parser once on a background thread, so that the first response does not block the UI."""
    Thread(target=get_parser, name="markdown").start()


def can_open_url(url: str) -> bool:
    """Return whether `url` has a scheme that a click may open: http, https or mailto."""
    return _OPENABLE_SCHEME_PATTERN.match(url) is not None


@lru_cache(maxsize=512)
def parse_inline_markdown(source: str) -> RichText:
    """Parse the inline Markdown in `source`. An image becomes a text label and is never loaded."""
    if not _MARKUP_PATTERN.search(source):
        return RichText(source)
    text, spans = "", []
    tokens = get_parser(_MAX_INLINE_NESTING_DEPTH).parseInline(source)[0].children or []
    for segment, styles, url in _iter_styled_segments(tokens):
        if segment and (styles or url):
            spans.append(StyleSpan(len(text), len(text) + len(segment), frozenset(styles), url))
        text += segment
    return RichText(text, tuple(spans))


def _iter_styled_segments(tokens: "list[Token]") -> Iterator[tuple[str, list[str], str]]:
    """Yield `(text, styles, url)` for each uniformly formatted segment of `tokens`."""
    styles: list[str] = []
    explicit_url = openable_url = ""
    for token in tokens:
        match token.type:
            case "strong_open" | "em_open" | "s_open":
                styles.append(token.tag)
            case "strong_close" | "em_close" | "s_close":
                styles.remove(token.tag)
            case "link_open":
                explicit_url = "" if token.markup == "autolink" else str(token.attrs["href"])
                openable_url = _get_openable_url(str(token.attrs["href"]))
            case "link_close":
                yield _format_url_suffix(explicit_url), styles, ""
                explicit_url = openable_url = ""
            case "image":
                image_url = str(token.attrs["src"])
                yield (
                    f"Image: {token.content or image_url}",
                    styles,
                    openable_url or _get_openable_url(image_url),
                )
                yield _format_url_suffix(image_url) if token.content else "", styles, ""
            case "code_inline":
                yield token.content, [*styles, "code"], openable_url
            case "softbreak" | "hardbreak":
                yield "\n", styles, openable_url
            case _ if openable_url:
                yield token.content, styles, openable_url
            case _:
                for segment, bare_url in _split_at_urls(token.content):
                    yield segment, styles, bare_url


def _get_openable_url(url: str) -> str:
    return url if can_open_url(url) else ""


def _format_url_suffix(url: str) -> str:
    """Return `url` in parentheses if it is not openable and so has no tooltip, or else an empty string."""
    return f" ({url})" if url and not can_open_url(url) else ""


def _split_at_urls(text: str) -> Iterator[tuple[str, str]]:
    """Yield `(segment, url)` pairs that cover `text`. `url` is empty unless the segment is a bare URL."""
    offset = 0
    for match in _BARE_URL_PATTERN.finditer(text):
        yield text[offset : match.start()], ""
        yield match[0], match[0]
        offset = match.end()
    yield text[offset:], ""
