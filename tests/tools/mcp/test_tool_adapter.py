"""Tests for adapting MCP tool names and input schemas to the model API."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.support.mcp_config import build_server_config
from tests.support.server import emit_tool_call
from workbench.common.errors import WorkbenchError
from workbench.tools.mcp.tool_list import build_tool_name
from workbench.tools.schema_adapter import adapt_schema

STRING_SCHEMA, NUMBER_SCHEMA = {"type": "string"}, {"type": "number"}


def build_object_schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


async def test_sanitized_tool_names_route_to_original_tools(extension_harness, tmp_path):
    names = ["a.b", "a_b", "a b", "x" * 200, "x" * 201]
    await extension_harness.add_servers(
        build_server_config(
            tmp_path, tools=[{"name": name, "inputSchema": {"type": "object"}} for name in names]
        )
    )
    results = await extension_harness.run_turn(
        *(emit_tool_call(build_tool_name("lab", name)) for name in names)
    )
    assert [json.loads(result.text)["tool"] for result in results] == names
    assert "mcp__lab__a_b" in extension_harness.offered_tools


@given(st.sets(st.tuples(*[st.text("a_. é", min_size=1, max_size=4) | st.text(min_size=1, max_size=90)] * 2)))
def test_tool_names_are_valid_and_unique(pairs):
    names = {build_tool_name(*pair) for pair in pairs}
    assert len(names) == len(pairs) and all(re.fullmatch(r"mcp__[a-zA-Z0-9_-]{1,59}", name) for name in names)


def test_tool_names_are_unique_when_parts_contain_separator():
    pairs = [("a__b", "c"), ("a", "b__c"), ("a_", "b"), ("a", "_b")]
    assert len({build_tool_name(*pair) for pair in pairs}) == 4


async def test_nonconforming_schema_is_adapted_or_only_its_tool_is_skipped(extension_harness, tmp_path):
    schemas = {
        "either": {"anyOf": [build_object_schema(id=NUMBER_SCHEMA), build_object_schema(name=STRING_SCHEMA)]},
        "untyped": {"properties": {"a": True}},
        "none": None,
        "list": {"type": "array"},
        "invalid": build_object_schema(a={"type": "text"}),
        "remote": build_object_schema(a={"$ref": "other.json#/a"}),
        "dollar": build_object_schema(**{"$filter": STRING_SCHEMA}),
        "huge": build_object_schema(a={"enum": [f"value {n}" for n in range(30_000)]}),
    }
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    await extension_harness.add_servers(build_server_config(tmp_path, tools=[*tools, {"nameless": True}]))
    assert (await extension_harness.call_tool("mcp__lab__either", name="x")).outcome == "ok"

    offered_names = {name for name in schemas if f"mcp__lab__{name}" in extension_harness.offered_tools}
    assert offered_names == {"either", "untyped", "none"}
    input_schema = extension_harness.offered_tools["mcp__lab__either"]["input_schema"]
    assert input_schema["description"] == "Give id; or name."
    notice_text = " ".join(extension_harness.notices)
    assert all(f": {name}. " in notice_text for name in ("list", "invalid", "remote", "dollar", "huge"))


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ({"$ref": "#/definitions/n", "title": "A", "x-vendor": 1}, NUMBER_SCHEMA),
        ({"type": "array", "items": [STRING_SCHEMA]}, {"type": "array", "prefixItems": [STRING_SCHEMA]}),
        (
            NUMBER_SCHEMA | {"minimum": 0, "exclusiveMinimum": True, "required": True},
            NUMBER_SCHEMA | {"minimum": 0},
        ),
        (STRING_SCHEMA | {"nullable": True}, {"type": ["string", "null"]}),
        (
            STRING_SCHEMA | {"pattern": r"\p{L}", "maxLength": 9000},
            STRING_SCHEMA | {"description": r"(maxLength: 9000, pattern: \p{L})"},
        ),
        (
            build_object_schema(title=STRING_SCHEMA, pattern=STRING_SCHEMA),
            build_object_schema(title=STRING_SCHEMA, pattern=STRING_SCHEMA),
        ),
        ({"$ref": "#"}, {"description": "Has the same shape as the value that holds it."}),
    ],
)
def test_adapt_schema_converts_other_dialects_to_draft_2020_12(original, expected):
    schema = build_object_schema(a=original) | {"definitions": {"n": NUMBER_SCHEMA}}
    assert adapt_schema(schema) == build_object_schema(a=expected)


def test_adapt_schema_rejects_exponential_reference_expansion():
    definitions = {
        str(n): build_object_schema(a={"$ref": f"#/$defs/{n + 1}"}, b={"$ref": f"#/$defs/{n + 1}"})
        for n in range(18)
    }
    with pytest.raises(WorkbenchError, match="more than"):
        adapt_schema({"$ref": "#/$defs/0", "$defs": definitions | {"18": STRING_SCHEMA}})


SCHEMA_KEYWORDS = (
    "type properties required items anyOf oneOf allOf $ref enum pattern maxLength description nullable"
)
schema_tokens = st.sampled_from(
    [*SCHEMA_KEYWORDS.split(), "object", "string", "#", "#/properties", "#/anyOf/0"]
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | schema_tokens,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(schema_tokens, children, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(schema_tokens, json_values, max_size=4))
def test_adapt_schema_returns_valid_schema_or_raises_workbench_error(schema):
    try:
        adapted = adapt_schema(schema)
    except WorkbenchError:
        return
    Draft202012Validator.check_schema(adapted)
    assert adapted["type"] == "object" and not adapted.keys() & {"anyOf", "oneOf", "allOf"}
