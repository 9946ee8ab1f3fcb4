"""Model capabilities, and their representation in the Models API."""

from dataclasses import dataclass

EFFORTS = ("low", "medium", "high", "xhigh", "max")
THINKING_TYPES = ("adaptive", "enabled", "disabled", "between_tools")


@dataclass(frozen=True)
class ModelSpec:
    """The limits and features of one model. The defaults match the newest models."""

    context_window: int = 1_000_000
    max_output_tokens: int = 128_000
    thinking: tuple = ("adaptive",)
    thinks_by_default: bool = True
    efforts: tuple = EFFORTS
    efforts_without_thinking: tuple = EFFORTS
    forced_tools: bool = False
    binds_prefix: bool = True
    prefill: bool = False
    system_messages: bool = True
    min_cache_tokens: int = 1024
    has_metadata: bool = (
        True  # If False, the Models API reports null limits and capabilities, like a gateway.
    )


_EFFORTS_UP_TO_HIGH = EFFORTS[:3]
_OPTIONAL_THINKING_TYPES = ("adaptive", "disabled")
_UNBOUND_OPTIONS = {"forced_tools": True, "binds_prefix": False}
_LEGACY_OPTIONS = _UNBOUND_OPTIONS | {"thinks_by_default": False, "system_messages": False}
_V4_6_OPTIONS = _LEGACY_OPTIONS | {
    "thinking": (*_OPTIONAL_THINKING_TYPES, "enabled"),
    "efforts": (*_EFFORTS_UP_TO_HIGH, "max"),
}
_V4_5_OPTIONS = _LEGACY_OPTIONS | {
    "thinking": ("enabled", "disabled"),
    "context_window": 200_000,
    "max_output_tokens": 64_000,
    "prefill": True,
    "min_cache_tokens": 4096,
}

MODELS = {
    "claude-sonnet-5-6": ModelSpec(),
    "claude-opus-5-6": ModelSpec(),
    "claude-fable-5-2": ModelSpec(),
    "claude-haiku-5-5": ModelSpec(
        thinking=_OPTIONAL_THINKING_TYPES, efforts_without_thinking=_EFFORTS_UP_TO_HIGH, forced_tools=True
    ),
    "claude-sonnet-5-5": ModelSpec(
        thinking=("adaptive", "between_tools"), efforts_without_thinking=_EFFORTS_UP_TO_HIGH
    ),
    "claude-opus-5-5": ModelSpec(),
    "claude-fable-5-1": ModelSpec(),
    "claude-fable-5": ModelSpec(**_UNBOUND_OPTIONS, min_cache_tokens=512),
    "claude-sonnet-5": ModelSpec(**_UNBOUND_OPTIONS, thinking=_OPTIONAL_THINKING_TYPES),
    "claude-opus-5": ModelSpec(
        **_UNBOUND_OPTIONS,
        thinking=_OPTIONAL_THINKING_TYPES,
        efforts_without_thinking=_EFFORTS_UP_TO_HIGH,
        min_cache_tokens=512,
    ),
    "claude-opus-4-8": ModelSpec(
        **_UNBOUND_OPTIONS, thinking=_OPTIONAL_THINKING_TYPES, thinks_by_default=False
    ),
    "claude-opus-4-7": ModelSpec(**_LEGACY_OPTIONS, thinking=_OPTIONAL_THINKING_TYPES, min_cache_tokens=2048),
    "claude-opus-4-6": ModelSpec(**_V4_6_OPTIONS, min_cache_tokens=4096),
    "claude-sonnet-4-6": ModelSpec(**_V4_6_OPTIONS),
    "claude-haiku-4-5": ModelSpec(**_V4_5_OPTIONS, efforts=()),
    "claude-opus-4-5": ModelSpec(**_V4_5_OPTIONS, efforts=_EFFORTS_UP_TO_HIGH),
}


def describe_model(model_id, model):
    """Return the Models API entry for `model`."""
    family, _, version = model_id.removeprefix("claude-").partition("-")
    name = f"Claude {family.title()} {version.replace('-', '.')}"
    return {
        "type": "model",
        "id": model_id,
        "display_name": name if model_id.startswith("claude-") else model_id,
        "created_at": "2026-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": model.context_window if model.has_metadata else None,
        "max_tokens": model.max_output_tokens if model.has_metadata else None,
        "capabilities": _build_capabilities(model) if model.has_metadata else None,
    }


def describe_llama_model(model_id, model):
    """Return the llama.cpp model list entry for `model`."""
    return {
        "id": model_id,
        "object": "model",
        "owned_by": "llamacpp",
        "meta": {"n_ctx": model.context_window},
    }


def _build_capabilities(model):
    features = ("image_input", "pdf_input", "structured_outputs", "citations", "batch", "code_execution")
    return _build_support_flags(features, features) | {
        "thinking": {"supported": True, "types": _build_support_flags(THINKING_TYPES, model.thinking)},
        "effort": {"supported": bool(model.efforts)} | _build_support_flags(EFFORTS, model.efforts),
        "server_tools": {"supported": True}
        | _build_support_flags(("web_search", "code_execution"), ("web_search",)),
        "context_management": {"supported": False},
        "async_tools": {"supported": False},
    }


def _build_support_flags(names, supported):
    return {name: {"supported": name in supported} for name in names}
