"""Immutable chat items, each small enough to lay out within one frame, and text chunking."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from workbench.runs.events import TurnEnded
from workbench.runs.types import Attachment
from workbench.ui.chat.markdown.parser import RichText, parse_inline_markdown

MAX_ITEM_CHARS = 3000
MAX_ITEM_LINES = 100
LINE_HEIGHT_PX = 23  # body text, before zoom
_ESTIMATED_CHARS_PER_LINE = 100

# Container markers other than bullets and list numbers.
QUOTE_START_MARKER = "quote start"  # the first block in a quote
QUOTE_MARKER = "quote"  # any later block in a quote
UNCHECKED_MARKER = "[ ]"
CHECKED_MARKER = "[x]"

ColorRole = Literal["text", "muted", "accent", "success", "warning", "danger"]


class ChatItem(Struct, frozen=True, kw_only=True, gc=False):
    """The unit of layout and scrolling in the chat. Items are hashable and key the layout cache."""

    separator: str = "\n"  # inserted between the previous item and this one in copied text

    @property
    def text(self) -> str:
        """The plain text used for selection, copying and search."""
        return ""

    @property
    def estimated_line_count(self) -> float:
        """The approximate height in lines of body text, used for the scroll bar."""
        return 1.2


def estimate_line_count(text: str) -> float:
    """Return the approximate height of `text` in lines, including wrapping and margins."""
    return len(text) // _ESTIMATED_CHARS_PER_LINE + text.count("\n") + 1.4


class MarkdownBlock(ChatItem, frozen=True, kw_only=True):
    """Base class of the items parsed from Markdown."""

    # One marker per enclosing quote or list item, outermost first. Only the first block in a list item has
    # that item's marker; later blocks have "".
    container_markers: tuple[str, ...] = ()
    color_role: ColorRole = "text"


class Paragraph(MarkdownBlock, frozen=True):
    """A paragraph of inline Markdown, or a heading if `heading_level` is nonzero."""

    source: str
    heading_level: int = 0

    @property
    def text(self) -> str:
        return parse_inline_markdown(self.source).text

    @property
    def estimated_line_count(self) -> float:
        return estimate_line_count(self.source)


class CodeBlock(MarkdownBlock, frozen=True):
    """A code block, or one chunk of a long code block."""

    code: str
    language: str = ""
    is_first_chunk: bool = True
    is_last_chunk: bool = True

    @property
    def text(self) -> str:
        return self.code.removesuffix("\n") if self.is_last_chunk else self.code

    @property
    def estimated_line_count(self) -> float:
        return estimate_line_count(self.code)


class TableColumn(Struct, frozen=True, gc=False):
    """Layout properties shared by all cells in a table column."""

    alignment: str
    sizing_text: str  # the longest cell, which determines the preferred width


class TableRow(MarkdownBlock, frozen=True):
    """One row of a table. Each of `cells` is inline Markdown."""

    cells: tuple[str, ...]
    columns: tuple[TableColumn, ...]
    is_header: bool = False

    @property
    def text(self) -> str:
        return "\t".join(parse_inline_markdown(cell).text for cell in self.cells)


class HorizontalRule(MarkdownBlock, frozen=True):
    """A Markdown thematic break."""


class MessageBubble(ChatItem, frozen=True):
    """A user message, or one chunk of a long message."""

    content: str
    is_first_chunk: bool = True
    is_last_chunk: bool = True

    @property
    def text(self) -> str:
        return self.content

    @property
    def estimated_line_count(self) -> float:
        return estimate_line_count(self.content)


class AttachmentList(ChatItem, frozen=True):
    """The attachments of a user message."""

    attachments: tuple[Attachment, ...]


class Caption(ChatItem, frozen=True):
    """A line of small text below a user message."""

    content: str


class StatusLine(ChatItem, frozen=True):
    """A single line for a tool call, a progress indicator or the header of collapsible text."""

    icon: str
    verb: str
    subject: str = ""
    status: str = ""
    color_role: ColorRole = "muted"
    is_collapsible: bool = False

    @property
    def text(self) -> str:
        return f"{self.verb} {self.subject}" if self.subject and not self.is_collapsible else self.verb


class Notice(ChatItem, frozen=True):
    """Word-wrapped text from the application, with an icon unless `icon` is empty."""

    icon: str
    rich_text: RichText
    color_role: ColorRole = "muted"

    @property
    def text(self) -> str:
        return self.rich_text.text


class Spacer(ChatItem, frozen=True):
    """Vertical space of `height` pixels before zoom."""

    height: int

    @property
    def estimated_line_count(self) -> float:
        return self.height / LINE_HEIGHT_PX


class ContinueBarSpacer(Spacer, frozen=True):
    """Space reserved for the `ContinueBar` overlay after a turn that ended early."""

    turn_ended: TurnEnded


def find_chunk_end(text: str, start: int, max_chars: int = MAX_ITEM_CHARS) -> int:
    """Return the end index of the chunk of `text` that begins at `start`.

    A chunk has at most `max_chars` characters and `MAX_ITEM_LINES` lines. It ends after a blank line if
    possible, otherwise after a line break, otherwise after a space.
    """
    window = text[start : start + max_chars + 1]
    *lines, remainder = window.split("\n", MAX_ITEM_LINES)
    max_length = min(len(window) - len(remainder) if len(lines) == MAX_ITEM_LINES else len(window), max_chars)
    if max_length == len(window):
        return len(text)
    for delimiter, min_index in (("\n\n", max_length // 2), ("\n", 0), (" ", max_length // 2)):
        if (index := window.rfind(delimiter, min_index, max_length)) >= 0:
            return start + index + len(delimiter)
    return start + max_length


def iter_chunks(text: str) -> Iterator[tuple[str, bool, bool]]:
    """Split `text` into item-sized chunks and yield `(chunk, is_first, is_last)` for each."""
    start = 0
    while start < len(text):
        end = find_chunk_end(text, start)
        yield text[start:end], start == 0, end == len(text)
        start = end
