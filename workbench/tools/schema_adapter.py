"""Conversion of third-party JSON Schemas to the subset that the model API accepts.

One invalid tool schema would fail every request. The adapted schema has no references and only standard
keywords. It may accept more values than the original, never fewer.
"""

import re
from typing import Any
from urllib.parse import unquote

import msgspec
from jsonschema import Draft202012Validator, SchemaError

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import format_single_line
from workbench.runs.types import Json

MAX_SCHEMA_NODES = 2000  # counted after inlining references, which can expand a small schema greatly
MAX_SCHEMA_DEPTH = 40
MAX_LENGTH_CONSTRAINT = 100

_ARGUMENT_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_LENGTH_KEYWORDS = ("minLength", "maxLength", "minItems", "maxItems")
_PASSTHROUGH_KEYWORDS = {
    *_LENGTH_KEYWORDS,
    *("type", "description", "default", "examples", "format", "enum", "const", "required"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("uniqueItems", "minProperties", "maxProperties"),
}
_SUBSCHEMA_KEYWORDS = {"items", "additionalProperties", "propertyNames"}
_SUBSCHEMA_LIST_KEYWORDS = {"prefixItems", "allOf", "anyOf"}
_LEGACY_BOOLEAN_KEYWORDS = {"required", "exclusiveMinimum", "exclusiveMaximum"}
_RECURSION_PLACEHOLDER_SCHEMA = {"description": "Has the same shape as the value that holds it."}


def adapt_schema(schema: object) -> Json:
    """Return `schema` as an object schema that the API accepts, or raise WorkbenchError with the reason."""
    if not isinstance(schema, dict):
        raise WorkbenchError("The input schema is not a JSON object.")
    inlined_schema = _SchemaInliner(schema).inline_node(schema, ("#",), 0)
    # Validate the schema as a request would encode it. For example, an infinite limit becomes null.
    adapted_schema: Json = msgspec.json.decode(msgspec.json.encode(inlined_schema))
    try:
        Draft202012Validator.check_schema(adapted_schema)
    except SchemaError as error:
        raise WorkbenchError(f"The input schema is not valid: {format_single_line(error.message)}") from error
    adapted_schema = _flatten_object_schema(adapted_schema)
    for name in adapted_schema["properties"]:
        if not _ARGUMENT_NAME_PATTERN.fullmatch(name):
            raise WorkbenchError(
                f"The model API does not accept an argument named {format_single_line(name)!r}."
            )
    return adapted_schema


class _SchemaInliner:
    """Copies one schema, expanding local references and dropping unsupported keywords."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._node_count = 0

    def inline_node(self, node: Any, reference_stack: tuple[str, ...], depth: int) -> Any:
        """Return a copy of `node` without references.

        `reference_stack` lists the references being expanded. A recursive one is replaced with a placeholder.
        """
        self._node_count += 1
        if self._node_count > MAX_SCHEMA_NODES or depth > MAX_SCHEMA_DEPTH:
            raise WorkbenchError(
                f"The input schema has more than {MAX_SCHEMA_NODES:,} nodes or {MAX_SCHEMA_DEPTH} levels."
            )
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            if reference in reference_stack:
                return _RECURSION_PLACEHOLDER_SCHEMA
            sibling_keywords = {key: value for key, value in node.items() if key != "$ref"}
            target_node = self._resolve_reference(reference) | sibling_keywords
            return self.inline_node(target_node, (*reference_stack, reference), depth + 1)
        inlined_node: Json = {}
        for key, value in _move_constraints_to_description(_upgrade_legacy_keywords(node)).items():
            if key in _SUBSCHEMA_KEYWORDS:
                inlined_node[key] = self.inline_node(value, reference_stack, depth + 1)
            elif key in _SUBSCHEMA_LIST_KEYWORDS and isinstance(value, list):
                inlined_node[key] = [self.inline_node(item, reference_stack, depth + 1) for item in value]
            elif key == "properties" and isinstance(value, dict):
                inlined_node[key] = {
                    name: self.inline_node(item, reference_stack, depth + 1) for name, item in value.items()
                }
            elif key in _PASSTHROUGH_KEYWORDS and _is_valid_keyword_value(key, value):
                inlined_node[key] = value
        return inlined_node

    def _resolve_reference(self, reference: str) -> Json:
        base, *segments = unquote(reference).split("/")
        node: Any = self._root if base == "#" else None
        try:
            for segment in segments:
                key = segment.replace("~1", "/").replace("~0", "~")
                node = node[int(segment) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            node = None
        if not isinstance(node, dict):
            raise WorkbenchError(
                f"The input schema has an unresolved reference: {format_single_line(reference)}."
            )
        return node


def _upgrade_legacy_keywords(original_node: Json) -> Json:
    node = dict(original_node)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    # Once unsupported keywords are dropped, a valid value may match more than one alternative.
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if node.get("nullable") is True and isinstance(node.get("type"), str) and node["type"] != "null":
        node["type"] = [node["type"], "null"]
    if "patternProperties" in node:
        node.pop("additionalProperties", None)
    return node


def _move_constraints_to_description(node: Json) -> Json:
    """Return `node` with `pattern` and length limits above MAX_LENGTH_CONSTRAINT moved to its description.

    Local model servers compile a schema to a grammar, and fail on these constraints.
    """
    unsupported_keywords = [
        key
        for key in _LENGTH_KEYWORDS
        if isinstance(node.get(key), int) and node[key] > MAX_LENGTH_CONSTRAINT
    ]
    unsupported_keywords += ["pattern"] if isinstance(node.get("pattern"), str) else []
    if not unsupported_keywords:
        return node
    constraints_text = ", ".join(f"{key}: {node[key]}" for key in unsupported_keywords)
    supported_keywords = {key: value for key, value in node.items() if key not in unsupported_keywords}
    description = f"{node.get('description') or ''} ({constraints_text})".strip()
    return supported_keywords | {"description": description}


def _is_valid_keyword_value(key: str, value: Any) -> bool:
    if value is None:
        return key in ("default", "const")
    return not (key in _LEGACY_BOOLEAN_KEYWORDS and isinstance(value, bool))


def _flatten_object_schema(schema: Json) -> Json:
    """Merge the top-level `allOf` and `anyOf` of `schema`, which the API rejects, into one object schema."""
    if not _is_object_schema(schema):
        raise WorkbenchError("The input schema does not describe an object.")
    all_of_schemas = [
        _flatten_object_schema(subschema)
        for subschema in schema.get("allOf", [])
        if isinstance(subschema, dict)
    ]
    any_of_schemas = [
        _flatten_object_schema(alternative)
        for alternative in schema.get("anyOf", [])
        if _is_object_schema(alternative)
    ]
    merged_schema = {key: value for key, value in schema.items() if key not in ("allOf", "anyOf")}
    merged_schema |= {
        "type": "object",
        "properties": _merge_properties([*all_of_schemas, *any_of_schemas]) | schema.get("properties", {}),
    }
    required_names = [
        name for subschema in (schema, *all_of_schemas) for name in subschema.get("required", [])
    ]
    if required_by_alternative := [alternative.get("required", []) for alternative in any_of_schemas]:
        required_names += [
            name
            for name in required_by_alternative[0]
            if all(name in other_names for other_names in required_by_alternative)
        ]
        if all(set(names) - set(required_names) for names in required_by_alternative):
            alternatives_text = "; or ".join(" and ".join(names) for names in required_by_alternative)
            merged_schema["description"] = (
                f"{schema.get('description', '')} Give {alternatives_text}.".strip()
            )
    return (
        merged_schema | {"required": list(dict.fromkeys(required_names))} if required_names else merged_schema
    )


def _is_object_schema(schema: object) -> bool:
    return isinstance(schema, dict) and "object" in schema.get("type", "object")


def _merge_properties(object_schemas: list[Json]) -> Json:
    schemas_by_name: dict[str, list[Any]] = {}
    for object_schema in object_schemas:
        for name, schema in object_schema["properties"].items():
            if schema not in schemas_by_name.setdefault(name, []):
                schemas_by_name[name].append(schema)
    return {
        name: schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        for name, schemas in schemas_by_name.items()
    }
