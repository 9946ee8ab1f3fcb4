"""Tests incremental Markdown parsing and chunking."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.ui.chat.items import (
    CHECKED_MARKER,
    MAX_ITEM_CHARS,
    QUOTE_MARKER,
    QUOTE_START_MARKER,
    UNCHECKED_MARKER,
    CodeBlock,
)
from workbench.ui.chat.markdown.blocks import parse_leaf_blocks
from workbench.ui.chat.markdown.document import MarkdownDocument
from workbench.ui.chat.markdown.parser import parse_inline_markdown

FRAGMENTS = [
    *("\n", "\n\n", "\r\n", "  ", "\t"),
    *("> ", "- ", "1. ", "# ", "- [x] ", "---\n", "===\n", "```\n", "~~~py\n"),
    *("| a | b |\n", "|-|:-:|\n"),
    *("**bold** ", "`code`", "[a](https://b.c)", "שלום 🎉", "words " * 150, "\n" * 60),
]
COMPLETE_BLOCKS = [
    "A paragraph with **bold** words.\nAnd a second line.\n\n",
    "## A heading\n\n",
    "1. one\n1. two\n   - nested\n\n     more of it\n1. three\n\n",
    "> quoted\n>\n> - item\n> - [ ] task\n\n",
    "- item\n\n  ```py\n  x = 1\n\n  y = 2\n  ```\n\n",
    "| a | b |\n|-|-:|\n| 1 | 2 |\n\n",
    "```\n# not a heading\n\n- nor a list\n```\n\n",
    "***\n\n",
]


def parse_blocks(text):
    document = MarkdownDocument()
    document.parse_text(text, math.inf)
    return document.blocks


def join_blocks(blocks):
    return blocks[0].text + "".join(block.separator + block.text for block in blocks[1:])


@given(st.lists(st.sampled_from(FRAGMENTS), min_size=20, max_size=80).map("".join), st.data())
def test_incremental_parse_matches_single_parse(text, data):
    document = MarkdownDocument()
    for end in sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=12))):
        document.parse_text(text[:end], data.draw(st.sampled_from([0, math.inf])))
    document.parse_text(text, math.inf)
    assert document.blocks == parse_blocks(text)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(COMPLETE_BLOCKS), min_size=30, max_size=80).map("".join))
def test_sectioned_parse_matches_unsectioned_parse(text):
    assert parse_blocks(text) == [block for leaf in parse_leaf_blocks(text, 0, []) for block in leaf.blocks]


def test_shortened_text_is_reparsed():
    text = "".join(COMPLETE_BLOCKS) * 20
    document = MarkdownDocument()
    document.parse_text(text, math.inf)
    document.parse_text(text[:100], math.inf)
    assert document.blocks == parse_blocks(text[:100])


def test_parse_text_stops_at_deadline():
    document = MarkdownDocument()
    document.parse_text("word\n\n" * 500, 0)
    assert not document.is_complete
    assert 0 < len(document.blocks) < 500


def test_nested_lists_and_quotes_have_container_markers():
    blocks = parse_blocks("3. a\n   - [x] b\n   - [ ] c\n4.\n\n> d\n>\n> e")
    assert [block.container_markers for block in blocks] == [
        ("3.",),
        ("", CHECKED_MARKER),
        ("", UNCHECKED_MARKER),
        ("4.",),
        (QUOTE_START_MARKER,),
        (QUOTE_MARKER,),
    ]


def test_long_ordered_list_is_numbered_continuously():
    assert [block.container_markers[0] for block in parse_blocks("1. item\n" * 350)] == [
        f"{n}." for n in range(1, 351)
    ]


@pytest.mark.parametrize(("first_line_prefix", "indent"), [("", ""), ("- ", "  "), ("> ", "> ")])
def test_long_code_block_is_chunked_losslessly(first_line_prefix, indent):
    lines = [f"    # line {n}" if n % 7 else "" for n in range(1000)] + ["x " * 4000]
    text = (
        f"{first_line_prefix}```py\n" + "".join(f"{indent}{line}\n" for line in [*lines, "```"]) + "\nafter"
    )
    *code_blocks, trailing_block = parse_blocks(text)
    assert all(isinstance(block, CodeBlock) and len(block.text) <= MAX_ITEM_CHARS for block in code_blocks)
    assert [(block.is_first_chunk, block.is_last_chunk) for block in code_blocks[1:-1]] == [
        (False, False)
    ] * (len(code_blocks) - 2)
    assert join_blocks(code_blocks).removesuffix("\n") == "\n".join(lines)
    assert trailing_block.text == "after"


def test_long_table_has_single_header_and_shared_columns():
    rows = parse_blocks("| n | name |\n|-|-|\n" + "".join(f"| {n} | x |\n" for n in range(500)))
    assert [row.cells[0] for row in rows] == ["n", *map(str, range(500))]
    assert [row.is_header for row in rows] == [True] + [False] * 500
    assert len({row.columns for row in rows}) == 1


@pytest.mark.parametrize(
    "text",
    ["word " * 5000 + "end", "x" * 25_000, "line\n" * 500 + "end"],
    ids=["spaces", "unbroken", "newlines"],
)
def test_long_paragraph_is_chunked_losslessly(text):
    blocks = parse_blocks(text)
    assert len(blocks) > 1
    assert join_blocks(blocks) == text


@pytest.mark.parametrize(
    ("source", "expected_text", "expected_links"),
    [
        ("<img src=x> <b>bold</b>", "<img src=x> <b>bold</b>", []),
        ("[docs](https://a.org/x)", "docs", ["https://a.org/x"]),
        ("see https://a.org/x_(y).", "see https://a.org/x_(y).", ["https://a.org/x_(y)"]),
        ("<a@b.org>", "a@b.org", ["mailto:a@b.org"]),
        ("[run](file:///bin/sh)", "[run](file:///bin/sh)", []),
        ("[call](ssh://host)", "call (ssh://host)", []),
        ("![chart](https://a.org/c.png)", "Image: chart", ["https://a.org/c.png"]),
        ("![chart](/home/c.png)", "Image: chart (/home/c.png)", []),
    ],
)
def test_parse_inline_treats_html_as_text_and_links_only_web_and_mail_urls(
    source, expected_text, expected_links
):
    rich_text = parse_inline_markdown(source)
    assert (rich_text.text, [span.link for span in rich_text.spans if span.link]) == (
        expected_text,
        expected_links,
    )
