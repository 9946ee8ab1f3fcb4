"""List a workspace's skills in the system prompt. The model reads a skill's file when it needs the skill."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from workbench.agent.instructions.reader import InstructionReader
from workbench.common.errors import WorkbenchError

MAX_SKILL_LIST_CHARS = 16_000
MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
MAX_FRONT_MATTER_CHARS = 20_000
_SKILL_DIRECTORIES = (".agents/skills", ".claude/skills")
_FRONT_MATTER_PATTERN = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.MULTILINE | re.DOTALL)
_SKILLS_PROMPT = (
    "The workspace has these skills. When a task fits one, or the user names it, read its file first and "
    "follow it. Paths in a skill start from its folder."
)


def build_skills_section(reader: InstructionReader) -> str:
    """Return the system prompt section that lists the skills that `reader` loads, or "" if none."""
    lines_by_skill_name: dict[str, str] = {}
    for path in _iter_skill_paths(reader):
        if not (text := reader.read_file(path)):
            continue
        try:
            name, description = _parse_skill_metadata(PurePosixPath(path).parent.name, text)
        except WorkbenchError as error:
            reader.record_skipped_file(path, str(error))
            continue
        if sum(map(len, lines_by_skill_name.values())) > MAX_SKILL_LIST_CHARS:
            reason = (
                f"The skill list is full at {len(lines_by_skill_name)} skills, "
                "so all later skills were skipped too."
            )
            reader.record_skipped_file(path, reason)
            break
        lines_by_skill_name.setdefault(name, f"- {name} ({path}): {description}")
    return "\n".join([_SKILLS_PROMPT, *lines_by_skill_name.values()]) if lines_by_skill_name else ""


def _iter_skill_paths(reader: InstructionReader) -> Iterator[str]:
    for parent_directory in _SKILL_DIRECTORIES:
        for skill_directory in reader.list_children(parent_directory):
            yield from reader.find_paths(skill_directory, "SKILL.md")


def _parse_skill_metadata(directory_name: str, text: str) -> tuple[str, str]:
    """Return the name and description in the front matter of the skill file content `text`.

    The name defaults to `directory_name`, and the description to the first paragraph.
    """
    front_matter_match = _FRONT_MATTER_PATTERN.match(text)
    fields = _parse_front_matter(front_matter_match[1]) if front_matter_match else {}
    body = text[front_matter_match.end() :] if front_matter_match else text
    description = fields.get("description") or body.strip().partition("\n\n")[0].lstrip("# ")
    if fields.get("disable-model-invocation", "").lower() == "true":
        description = "Use it only when the user names it."
    name = fields.get("name") or directory_name
    return " ".join(name.split())[:MAX_NAME_CHARS], " ".join(description.split())[:MAX_DESCRIPTION_CHARS]


def _parse_front_matter(front_matter: str) -> dict[str, str]:
    import yaml

    if len(front_matter) > MAX_FRONT_MATTER_CHARS:
        raise WorkbenchError(f"The front matter is longer than {MAX_FRONT_MATTER_CHARS:,} characters.")
    try:
        fields = yaml.load(front_matter, yaml.BaseLoader)  # constructs only strings, lists and dicts
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split()).partition(' in "')[0]
        raise WorkbenchError(
            f"The front matter is not valid YAML ({reason}). Quote any value that contains a colon."
        ) from error
    if not isinstance(fields, dict):
        return {}
    return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}
