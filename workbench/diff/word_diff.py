"""Word-level diff of two versions of a line."""

import re
from itertools import accumulate

from workbench.common.sequence_diff import diff_sequences

MAX_LINE_CHARS = 5_000
_TOKEN_PATTERN = re.compile(r"\w+|\s+|.")

Span = tuple[int, int]


def diff_words(old_line: str, new_line: str) -> tuple[list[Span], list[Span]]:
    """Return the (start, end) character spans that differ, in `old_line` and in `new_line`.

    Both lists are empty if a line exceeds `MAX_LINE_CHARS` or less than a quarter of the shorter line is
    unchanged.
    """
    if max(len(old_line), len(new_line)) > MAX_LINE_CHARS:
        return [], []
    old_tokens, new_tokens = _TOKEN_PATTERN.findall(old_line), _TOKEN_PATTERN.findall(new_line)
    blocks = diff_sequences(old_tokens, new_tokens)
    old_spans = _compute_character_spans(old_tokens, [(block.old_start, block.old_end) for block in blocks])
    new_spans = _compute_character_spans(new_tokens, [(block.new_start, block.new_end) for block in blocks])
    unchanged_char_count = len(old_line) - sum(end - start for start, end in old_spans)
    if unchanged_char_count * 4 < min(len(old_line), len(new_line)):
        return [], []
    return old_spans, new_spans


def _compute_character_spans(tokens: list[str], token_ranges: list[Span]) -> list[Span]:
    """Convert `token_ranges` to character spans, merging those that only whitespace separates."""
    offsets = [0, *accumulate(map(len, tokens))]
    spans: list[Span] = []
    for start, end in token_ranges:
        if start == end:
            continue
        is_whitespace_gap = spans and tokens[start - 1].isspace() and spans[-1][1] == offsets[start - 1]
        spans.append((spans.pop()[0] if is_whitespace_gap else offsets[start], offsets[end]))
    return spans
