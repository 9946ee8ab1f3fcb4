"""Tests that the published event schema and docs/run-format.md match the code."""

import json
import re
from pathlib import Path

import jsonschema

from tests.support.documentation import extract_code_blocks
from tests.support.run_builder import create_long_run_builder
from workbench.runs.events import Event, Unknown
from workbench.runs.rows import get_last_answer
from workbench.runs.run import Run
from workbench.runs.schema import generate_event_schema

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
RUN_FORMAT_PAGE = (DOCS_DIRECTORY / "run-format.md").read_text(encoding="utf-8")


def test_published_schema_matches_generated_schema_and_validates_saved_run():
    published_schema = json.loads((DOCS_DIRECTORY / "run.schema.json").read_text(encoding="utf-8"))
    assert published_schema == json.loads(generate_event_schema())
    validator = jsonschema.Draft202012Validator(published_schema)
    for line in create_long_run_builder(2).save_run().path.read_bytes().splitlines():
        validator.validate(json.loads(line))


def test_manual_lists_all_event_types():
    event_tags = [
        event_type.__struct_config__.tag for event_type in Event.__args__ if event_type is not Unknown
    ]
    assert re.findall(r"^\| `(\w+)` \|", RUN_FORMAT_PAGE, re.MULTILINE) == event_tags


def test_manual_example_log_loads_with_expected_answer():
    example = extract_code_blocks("run-format.md", "json")[0]
    assert get_last_answer(Run.from_lines("example", [example.encode()]).rows) == "Hello."
