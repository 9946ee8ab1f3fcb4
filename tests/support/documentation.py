"""Reads examples from the manual."""

import re

from tests.support.cli_runner import REPOSITORY_ROOT


def extract_code_blocks(page, language):
    """Return the contents of the fenced `language` code blocks in the file `docs/<page>`."""
    markdown = (REPOSITORY_ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL)
