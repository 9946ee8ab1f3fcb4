"""Syntax highlighting. Pygments is slow to import and run, so views use a worker thread and repaint later."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtGui import QColor

from workbench.ui.jobs import BackgroundWorker
from workbench.ui.theme import theme

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_HIGHLIGHTED_LINE_CHARS = 1000  # some lexers take quadratic time in the line length
LINES_PER_SECTION = 2000
MAX_HIGHLIGHT_CPU_SECONDS = 1.0

# Maps a prefix of a Pygments token type to its (light theme, dark theme) colours. The first match is used.
_TOKEN_COLORS = {
    "Comment.Preproc": ("#7030b8", "#cbaaff"),
    "Comment": ("#565e6b", "#a3abb9"),
    "Keyword.Constant": ("#8f4300", "#f2b880"),
    "Keyword.Type": ("#05616e", "#7fd6e0"),
    "Keyword": ("#7030b8", "#cbaaff"),
    "Operator.Word": ("#7030b8", "#cbaaff"),
    "Literal.String": ("#17642f", "#a5d9a0"),
    "Literal.Number": ("#8f4300", "#f2b880"),
    "Name.Function": ("#2450bd", "#9db8ff"),
    "Name.Tag": ("#2450bd", "#9db8ff"),
    "Name.Class": ("#05616e", "#7fd6e0"),
    "Name.Builtin": ("#05616e", "#7fd6e0"),
    "Name.Attribute": ("#05616e", "#7fd6e0"),
    "Name.Decorator": ("#8f4300", "#f2b880"),
    "Generic.Heading": ("#2450bd", "#9db8ff"),
    "Generic.Subheading": ("#2450bd", "#9db8ff"),
    "Generic.Prompt": ("#565e6b", "#a3abb9"),
    "Generic.Inserted": ("#17642f", "#a5d9a0"),
    "Generic.Deleted": ("#ab2323", "#ffa3a3"),
}

highlight_worker = BackgroundWorker("highlight")


class ColorSpan(NamedTuple):
    """A coloured range of one line, in Python string indices."""

    start: int
    end: int
    token_category: str

    @property
    def color_name(self) -> str:
        """The hexadecimal colour for the current theme."""
        return _TOKEN_COLORS[self.token_category][theme.is_dark]

    @property
    def color(self) -> QColor:
        return QColor(self.color_name)


def highlight_lines(lines: Sequence[str], language: str) -> list[list[ColorSpan]]:
    """Return the colour spans of each of `lines`. `language` is a lexer name or a file name.

    Blocks the calling thread. Lines longer than `MAX_HIGHLIGHTED_LINE_CHARS`, and lines not reached within
    `MAX_HIGHLIGHT_CPU_SECONDS`, have no spans.
    """
    spans_by_line: list[list[ColorSpan]] = [[] for _ in lines]
    if (lexer := _find_lexer(language)) is None:
        return spans_by_line
    deadline = time.thread_time() + MAX_HIGHLIGHT_CPU_SECONDS
    text = "".join(line + "\n" if len(line) <= MAX_HIGHLIGHTED_LINE_CHARS else "\n" for line in lines)
    line_index = column_index = 0
    for _, token_type, token_text in lexer.get_tokens_unprocessed(text):
        for part_index, part in enumerate(token_text.split("\n")):
            if part_index:
                line_index, column_index = line_index + 1, 0
                # Release the GIL. Otherwise the UI thread waits for the 5 ms switch interval.
                time.sleep(0)
            if line_index >= len(lines):
                return spans_by_line
            if part and (token_category := _get_token_category(token_type)):
                spans_by_line[line_index].append(
                    ColorSpan(column_index, column_index + len(part), token_category)
                )
            column_index += len(part)
        if "\n" in token_text and time.thread_time() > deadline:
            break
    return spans_by_line


@lru_cache(maxsize=256)
def _find_lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        try:
            return get_lexer_for_filename(language)
        except ClassNotFound:
            return None


@cache
def _get_token_category(token_type: tuple[str, ...]) -> str:
    return next((category for category in _TOKEN_COLORS if ".".join(token_type).startswith(category)), "")


class LazyHighlighter:
    """Highlights `lines` on demand, one section at a time. The caller may append to `lines`."""

    def __init__(self, lines: Sequence[str], language: str) -> None:
        self._lines = lines
        self._language = language
        self._section_jobs: dict[int, Future[list[list[ColorSpan]]]] = {}

    def get_spans(self, line_index: int) -> list[ColorSpan] | None:
        """Return the colour spans of the line at `line_index` without blocking.

        None means that they are not ready: call again on `highlight_worker.job_finished`.
        """
        if not self._language or line_index >= len(self._lines):
            return []
        offset = line_index % LINES_PER_SECTION
        section_start = line_index - offset
        if job := self._section_jobs.get(section_start):
            if not job.done():
                return None
            if job.exception():  # display plain text if the lexer failed
                return []
            if offset < len(job.result()):
                return job.result()[offset]
        section_lines = self._lines[section_start : section_start + LINES_PER_SECTION]
        if job := highlight_worker.submit_if_idle(partial(highlight_lines, section_lines, self._language)):
            self._section_jobs[section_start] = job
        return None
