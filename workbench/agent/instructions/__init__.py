"""Load a workspace's additions to the system prompt: plain text that grants no rights and runs no code."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workbench.agent.instructions.agents_md import build_instructions_section
from workbench.agent.instructions.reader import InstructionReader
from workbench.agent.instructions.skills import build_skills_section
from workbench.common.formatting import join_paragraphs
from workbench.workspace.paths import Workspace


@dataclass(frozen=True)
class Instructions:
    """The `text` to append to the system prompt, and `notices` about files that were not fully loaded."""

    text: str
    notices: list[str]


def load_instructions(workspace_root: Path, can_read: Callable[[str], bool]) -> Instructions:
    """Read the instruction files and skills in `workspace_root`. Blocks on disk I/O.

    `can_read` receives a workspace-relative path and returns whether the rules allow reading it.
    """
    reader = InstructionReader(Workspace(workspace_root), can_read)
    return Instructions(
        join_paragraphs(build_instructions_section(reader), build_skills_section(reader)), reader.notices
    )
