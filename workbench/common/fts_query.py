"""Text normalisation, query terms and result snippets for SQLite full-text search."""

import re

from workbench.common.formatting import format_single_line

PASSAGE_SEPARATOR = "\x1e"  # separates the passages of one indexed text
MATCH_DELIMITER = "\x1f"  # SQLite inserts it before and after each match
ZERO_WIDTH_SPACE = "\u200b"
MAX_QUERY_TERMS = 32
MAX_SNIPPET_PREFIX_CHARS = 30
MAX_SNIPPET_CHARS = 160

# Scripts written without spaces between words (Thai to Khmer, Chinese, Japanese, Korean), and emoji. Each
# character is indexed as a token, so that a phrase query can match in the middle of a sentence.
_UNSPACED_SCRIPT_PATTERN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U0001f300-\U0001faff\U00020000-\U0003ffff]"
)
_RESERVED_CHARACTER_PATTERN = re.compile(f"[\x00{PASSAGE_SEPARATOR}{MATCH_DELIMITER}\ud800-\udfff]")
_ALPHANUMERIC_PATTERN = re.compile(r"[^\W_]")
_TERM_PATTERN = re.compile(r'"([^"]+)"|(\S+)')
_SUFFIX_PATTERN = re.compile(r"(?<=\w{4})(ing|ed|es|s)$")


def normalize_for_index(text: str) -> str:
    """Replace reserved characters in `text` with spaces, and delimit each character of an unspaced script."""
    text = _RESERVED_CHARACTER_PATTERN.sub(" ", text)
    if text.isascii():
        return text
    return _UNSPACED_SCRIPT_PATTERN.sub(rf"{ZERO_WIDTH_SPACE}\g<0>{ZERO_WIDTH_SPACE}", text)


def build_prefix_terms(query: str) -> list[str]:
    """Return a prefix term for each word of `query`, and an exact term for each double-quoted phrase.

    Duplicates are removed, and at most MAX_QUERY_TERMS terms are returned.
    """
    terms = (
        _quote_term(phrase) if phrase else _quote_term(word) + "*"
        for phrase, word in _TERM_PATTERN.findall(query)
        if _ALPHANUMERIC_PATTERN.search(phrase or word) or _UNSPACED_SCRIPT_PATTERN.search(phrase or word)
    )
    return list(dict.fromkeys(terms))[:MAX_QUERY_TERMS]


def build_stemmed_terms(question: str) -> list[str]:
    """Return a term for each word of a natural-language `question`, ignoring common English suffixes.

    Duplicates are removed, and at most MAX_QUERY_TERMS terms are returned.
    """
    words = re.findall(r"[^\W_]+", normalize_for_index(question.lower()))
    stems = (_SUFFIX_PATTERN.sub("", word) for word in words)
    return list(dict.fromkeys(_quote_term(stem) + "*" * (len(stem) > 3) for stem in stems))[:MAX_QUERY_TERMS]


def find_best_passage(highlighted_text: str) -> tuple[int, str]:
    """Return the index of the passage with the most distinct matches, and a snippet around its first match.

    `highlighted_text` consists of passages joined by PASSAGE_SEPARATOR, with each match enclosed in
    MATCH_DELIMITER.
    """
    passages = highlighted_text.split(PASSAGE_SEPARATOR)
    match_counts = [len(set(map(str.lower, passage.split(MATCH_DELIMITER)[1::2]))) for passage in passages]
    index = match_counts.index(max(match_counts))
    prefix, _, remainder = passages[index].replace(ZERO_WIDTH_SPACE, "").partition(MATCH_DELIMITER)
    if len(prefix) > MAX_SNIPPET_PREFIX_CHARS:
        prefix = "…" + prefix[-MAX_SNIPPET_PREFIX_CHARS:].split(" ", 1)[-1]
    return index, format_single_line(prefix + remainder.replace(MATCH_DELIMITER, ""), MAX_SNIPPET_CHARS)


def _quote_term(text: str) -> str:
    return '"' + normalize_for_index(text).replace('"', '""') + '"'
