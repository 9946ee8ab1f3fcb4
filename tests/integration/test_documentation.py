"""Tests the links in README.md and docs/."""

import re
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]


def get_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda page_path: page_path.name)
def test_relative_links_and_anchors_resolve(page_path):
    for relative_path, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page_path.read_text(encoding="utf-8")
    ):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or anchor in get_anchors(target_path), f"{relative_path}#{anchor}"


def test_readme_links_to_every_page():
    readme_text = PAGE_PATHS[0].read_text(encoding="utf-8")
    assert [
        page_path.name for page_path in PAGE_PATHS[1:] if f"(docs/{page_path.name})" not in readme_text
    ] == []
