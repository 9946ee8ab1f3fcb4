"""Render untrusted text, Markdown and diffs as HTML that runs no scripts and loads no resources."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from workbench.common.formatting import escape_control_characters

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_HIGHLIGHT_CHARS = 50_000
_HUNK_HEADER_PATTERN = re.compile(r"@@ -(\d+),\d+ \+(\d+),")


def escape_html(content: str) -> str:
    """Escape HTML syntax and control characters in `content`, and convert CRLF to LF."""
    return html.escape(escape_control_characters(content.replace("\r\n", "\n")))


def render_markdown(markdown: str) -> str:
    """Render `markdown` as HTML. Raw HTML is escaped, images become text, and links show their URL."""
    return str(_get_markdown_renderer().render(escape_control_characters(markdown.replace("\r\n", "\n"))))


def render_diff_table(unified_diff: str) -> str:
    """Render `unified_diff`, the output of `format_unified_diff`, as an HTML table with line numbers."""
    return f'<table class="diff">{"".join(_render_diff_rows(unified_diff))}</table>'


def _render_diff_rows(unified_diff: str) -> Iterator[str]:
    old_line_number = new_line_number = -1  # negative before the first hunk, to skip the file header
    for line in unified_diff.removesuffix("\n").split("\n"):
        if header_match := _HUNK_HEADER_PATTERN.match(line):
            old_line_number, new_line_number = int(header_match[1]), int(header_match[2])
            yield f'<tr class="hunk"><td colspan="3">{escape_html(line)}'
        elif line.startswith(("# ", "\\ ")):
            yield f'<tr class="hunk"><td colspan="3">{escape_html(line[2:])}'
        elif old_line_number >= 0:
            kind = {"+": "added", "-": "removed"}.get(line[:1], "context")
            old_cell = f"<td>{old_line_number if kind != 'added' else ''}"
            new_cell = f"<td>{new_line_number if kind != 'removed' else ''}"
            text_cell = f"<td>{escape_html(line[:1])} {escape_html(line[1:])}"
            yield f'<tr class="{kind}">{old_cell}{new_cell}{text_cell}'
            old_line_number += kind != "added"
            new_line_number += kind != "removed"


@cache
def _get_markdown_renderer() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    renderer = MarkdownIt("commonmark", {"html": False, "highlight": _highlight_code})
    renderer.enable(["table", "strikethrough"])
    renderer.add_render_rule("image", _render_image)
    renderer.add_render_rule("link_open", _render_link_open)
    renderer.add_render_rule("link_close", _render_link_close)
    return renderer


def _highlight_code(code: str, language: str, attributes: str) -> str:
    """Return `code` as highlighted HTML, or "" to make markdown-it escape it without highlighting."""
    highlighter = _get_highlighter(language) if language and len(code) <= MAX_HIGHLIGHT_CHARS else None
    return highlighter(code) if highlighter else ""


@cache
def _get_highlighter(language: str) -> Callable[[str], str] | None:
    """Return a highlighter for `language`, or None if it is unknown.

    The result is cached because creating a lexer takes longer than highlighting a short block.
    """
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        lexer, formatter = get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True)
    except ClassNotFound:
        return None
    return lambda code: highlight(code, lexer, formatter)


def _render_image(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    image_token = tokens[index]
    url = str(image_token.attrs["src"])[:200]
    return f'[image: {escape_html(image_token.content)}] <span class="url">({escape_html(url)})</span>'


def _render_link_open(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    url = str(tokens[index].attrs["href"])
    is_allowed_scheme = url.lower().startswith(("https://", "http://", "mailto:"))
    return f'<a href="{escape_html(url)}" rel="noreferrer">' if is_allowed_scheme else "<a>"


def _render_link_close(renderer: Any, tokens: Sequence["Token"], index: int, *_: object) -> str:
    open_token = next(tokens[i] for i in reversed(range(index)) if tokens[i].type == "link_open")
    url = str(open_token.attrs["href"])
    return (
        "</a>" if open_token.markup == "autolink" else f'</a> <span class="url">({escape_html(url)})</span>'
    )
