"""Validates the options, tools and cache breakpoints in a request."""

import json
import re
from functools import cache

from tests.support.server.request import (
    THINKING_BLOCK_TYPES,
    RequestRejectedError,
    flatten_block,
    require_condition,
)

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_DISPLAY_BETAS = {
    "updates": "thinking-display-updates-2026-08-18",
    "titles": "thinking-display-titles-2026-12-01",
}
_REQUEST_FIELDS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("stream", "cache_control", "metadata", "stop_sequences", "service_tier", "diagnostics", "container"),
}
_TOOL_FIELDS = {
    *("name", "description", "input_schema", "type", "cache_control", "strict", "defer_loading"),
    *("eager_input_streaming", "input_examples", "allowed_callers"),
}


def check_fields(path, value, allowed, required=()):
    """Reject the dict `value` if it lacks a `required` key or has a key that is not in `allowed`.

    `path` prefixes the key in the error message.
    """
    for name in required:
        require_condition(name in value, f"{path}{name}: Field required")
    for name in value:
        require_condition(name in allowed, f"{path}{name}: Extra inputs are not permitted")


def check_options(request, model):
    """Raise `RequestRejectedError` if a header, option or tool in `request` is invalid for `model`."""
    body = request.body
    require_condition("anthropic-version" in request.headers, "anthropic-version: header is required")
    check_fields("", body, _REQUEST_FIELDS, required=("max_tokens", "messages"))
    require_condition(
        0 <= body["max_tokens"] <= model.max_output_tokens,
        f"max_tokens: {body['max_tokens']} > {model.max_output_tokens}, the output token limit of this model",
    )
    _check_thinking(request, model)
    _check_effort(body, model)
    _check_tool_choice(request, model)
    _check_tools(request)


def is_thinking_enabled(body, model):
    """Return whether the request `body` enables thinking, explicitly or by the default of `model`."""
    if "thinking" in body:
        return body["thinking"]["type"] in ("adaptive", "enabled")
    return model.thinks_by_default


def _check_thinking(request, model):
    if (thinking := request.body.get("thinking")) is None:
        return
    kind = thinking["type"]
    if kind == "adaptive":
        require_condition(kind in model.thinking, "adaptive thinking is not supported on this model")
    require_condition(kind in model.thinking, f'"thinking.type.{kind}" is not supported for this model.')
    binding_fields = ["block_binding"] if BINDING_BETA in request.betas else []
    optional_fields = {"adaptive": ["display", *binding_fields], "enabled": ["display", "budget_tokens"]}
    check_fields(f"thinking.{kind}.", thinking, ["type", *optional_fields.get(kind, [])])
    display = thinking.get("display")
    require_condition(
        display in (None, "summarized", "omitted") or _DISPLAY_BETAS.get(display) in request.betas,
        f"thinking.{kind}.display: Input should be 'summarized' or 'omitted'",
    )
    if kind == "enabled":
        budget = thinking.get("budget_tokens", 0)
        require_condition(budget >= 1024, "thinking.enabled.budget_tokens: Input should be at least 1024")
        require_condition(
            budget < request.body["max_tokens"], "`max_tokens` must be greater than the thinking budget"
        )


def _check_effort(body, model):
    config = body.get("output_config", {})
    check_fields("output_config.", config, ("effort", "format"))
    if effort := config.get("effort"):
        require_condition(effort in model.efforts, f"This model does not support effort level '{effort}'.")
        require_condition(
            is_thinking_enabled(body, model) or effort in model.efforts_without_thinking,
            f"This model does not support effort level '{effort}' with thinking off.",
        )


def _check_tool_choice(request, model):
    choice = request.body.get("tool_choice", {"type": "auto"})
    require_condition(
        choice["type"] in ("auto", "none", "any", "tool"), "tool_choice: Input tag is not valid"
    )
    if choice["type"] in ("any", "tool"):
        require_condition(
            model.forced_tools, 'tool_choice: type "tool" and "any" are not supported for this model.'
        )
        require_condition(
            "budget_tokens" not in request.body.get("thinking", {}),
            "Thinking may not be enabled when tool_choice forces tool use.",
        )
    if choice["type"] == "tool":
        require_condition(
            choice["name"] in request.tool_names, f"Tool '{choice['name']}' not found in provided tools"
        )


def _check_tools(request):
    names = request.tool_names
    require_condition(len(set(names)) == len(names), "tools: Tool names must be unique.")
    for index, tool in enumerate(request.body.get("tools", [])):
        path = f"tools.{index}.custom."
        require_condition(
            re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]),
            f"{path}name: String should match pattern '^[a-zA-Z0-9_-]{{1,64}}$'",
        )
        if tool.get("type") in (None, "custom"):
            check_fields(path, tool, _TOOL_FIELDS, required=["input_schema"])
            _check_schema(f"{path}input_schema", json.dumps(tool["input_schema"]))


@cache
def _check_schema(path, schema_json):
    from jsonschema import Draft202012Validator, SchemaError

    schema = json.loads(schema_json)
    require_condition(
        not schema.keys() & {"oneOf", "allOf", "anyOf"},
        f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level",
    )
    require_condition(schema.get("type") == "object", f"{path}.type: Input should be 'object'")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise RequestRejectedError(f"{path}: JSON schema is invalid: {error.message}") from error
    for name in schema.get("properties", {}):
        require_condition(
            re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name),
            f"{path}.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'",
        )


def check_cache_breakpoints(request):
    """Raise `RequestRejectedError` if the position, count or TTL of the cache breakpoints is invalid."""
    breakpoints = []
    for path, _, block in request.prompt:
        for child in flatten_block(block)[1:]:
            require_condition(
                "cache_control" not in child, f"{path}: cache_control cannot be set inside a tool result"
            )
        if cache_control := block.get("cache_control"):
            require_condition(
                block.get("type") not in THINKING_BLOCK_TYPES,
                f"{path}: cache_control cannot be set on thinking",
            )
            breakpoints.append(cache_control)
    if cache_control := request.body.get("cache_control"):
        breakpoints.append(cache_control)
    require_condition(
        len(breakpoints) <= 4,
        f"A maximum of 4 blocks with cache_control may be provided. Found {len(breakpoints)}.",
    )
    ttls = [cache_control.get("ttl", "5m") for cache_control in breakpoints]
    require_condition(
        all(cache_control.get("type") == "ephemeral" for cache_control in breakpoints)
        and set(ttls) <= {"5m", "1h"},
        "cache_control: Input should be 'ephemeral', with a ttl of '5m' or '1h'",
    )
    require_condition(
        ttls == sorted(ttls), "a ttl='1h' cache_control block must not come after a ttl='5m' one"
    )
