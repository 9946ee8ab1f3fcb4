"""Model limits and capabilities, as reported by the server or inferred from the model ID."""

import re
from dataclasses import dataclass, replace
from typing import Any, get_args

import msgspec

from workbench.runs.validation import Count
from workbench.settings.schema import Effort

EFFORT_LEVELS: tuple[Effort, ...] = get_args(Effort)
_CLAUDE_ID_PATTERN = re.compile(r"claude-([a-z]+)-(\d)(?:[-.](\d)(?!\d))?")  # gateways write 4.6 for 4-6


@dataclass(frozen=True)
class ModelInfo:
    """A model's display name, token limits and capabilities. `context_window` is None if unknown."""

    id: str
    name: str
    context_window: int | None = None
    max_output_tokens: int = 16_000
    supports_thinking: bool = False  # whether the model accepts thinking of type "adaptive"
    effort_levels: tuple[Effort, ...] = ()


class _ModelListEntry(msgspec.Struct):
    id: str
    display_name: str | None = None
    max_input_tokens: Count | None = None
    max_tokens: Count | None = None
    n_ctx: Count | None = None
    capabilities: Any = None


def infer_model_info(model_id: str) -> ModelInfo:
    """Infer limits and capabilities from the Claude version in `model_id`, or use defaults if it has none."""
    if not (match := _CLAUDE_ID_PATTERN.search(model_id)):
        return ModelInfo(model_id, model_id)
    version = int(match[2]), int(match[3] or 0)
    name = f"{match[1].title()} {match[2]}" + (f".{match[3]}" if match[3] else "")
    if version < (4, 6):
        return ModelInfo(model_id, name, 200_000, 32_000)
    effort_levels = tuple(effort for effort in EFFORT_LEVELS if effort != "xhigh" or version > (4, 6))
    return ModelInfo(model_id, name, 1_000_000, 128_000, supports_thinking=True, effort_levels=effort_levels)


def parse_model_info(raw_entry: Any) -> ModelInfo | None:
    """Parse `raw_entry`, one entry of a model list, or return None if it is malformed.

    Null or missing fields are inferred from the ID. llama.cpp reports the context window as `meta.n_ctx`.
    """
    context_size = _get_nested_value(raw_entry, "meta", "n_ctx")
    try:
        entry = msgspec.convert(raw_entry | {"n_ctx": context_size}, _ModelListEntry)
    except (TypeError, ValueError):
        return None
    inferred_info = infer_model_info(entry.id)
    model_info = replace(
        inferred_info,
        name=(entry.display_name or inferred_info.name).removeprefix("Claude "),
        context_window=entry.max_input_tokens or entry.n_ctx or inferred_info.context_window,
        max_output_tokens=entry.max_tokens or inferred_info.max_output_tokens,
    )
    if not (capabilities := entry.capabilities) or not isinstance(capabilities, dict):
        return model_info
    return replace(
        model_info,
        supports_thinking=bool(_get_nested_value(capabilities, "thinking", "types", "adaptive", "supported")),
        effort_levels=tuple(
            effort
            for effort in EFFORT_LEVELS
            if _get_nested_value(capabilities, "effort", effort, "supported")
        ),
    )


def find_model_info(model_id: str, available_models: list[ModelInfo]) -> ModelInfo:
    """Return the entry of `available_models` for `model_id`, or infer one if none matches.

    `model_id` may omit the entry's date suffix. If the only entry is not a Claude model, it matches any ID.
    """
    for model_info in available_models:
        if model_id in (model_info.id, re.sub(r"-\d{8}$", "", model_info.id)):
            return replace(model_info, id=model_id)
    # A local server that has a single model accepts any model ID.
    if len(available_models) == 1 and not _CLAUDE_ID_PATTERN.search(available_models[0].id):
        return replace(available_models[0], id=model_id)
    return infer_model_info(model_id)


def _get_nested_value(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
