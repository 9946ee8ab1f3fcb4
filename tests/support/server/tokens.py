"""Deterministic token counts and a simulated prompt cache."""

import hashlib
import json
from itertools import accumulate

import msgspec

from tests.support.server.request import encode_canonical, flatten_block

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1500  # per image or PDF, regardless of its size
_CACHE_LOOKBACK_BLOCKS = 20


def estimate_tokens(byte_count):
    """Return the token count for `byte_count` bytes, rounded up."""
    return -(-byte_count // BYTES_PER_TOKEN)


def count_block_tokens(block):
    """Return the token count of `block`, excluding its `cache_control` and `signature`."""
    media_payloads = [
        nested_block["source"]["data"]
        for nested_block in flatten_block(block)
        if "data" in nested_block.get("source", ())
    ]
    counted_fields = {key: value for key, value in block.items() if key not in ("cache_control", "signature")}
    text_bytes = len(msgspec.json.encode(counted_fields)) - sum(map(len, media_payloads))
    return estimate_tokens(text_bytes) + MEDIA_TOKENS * len(media_payloads)


def count_prompt_tokens(request):
    """Return the token count of the tools, system prompt and messages in `request`."""
    return sum(count_block_tokens(prompt_block.block) for prompt_block in request.prompt)


class PromptCache:
    """Stores a hash of each prompt prefix that ends at a cache breakpoint."""

    def __init__(self):
        self._prefixes = set()

    def clear(self):
        """Expire all entries."""
        self._prefixes.clear()

    def record_request(self, request, model):
        """Cache the prefixes at the breakpoints in `request`, and return its input token usage."""
        prompt = request.prompt
        cumulative_tokens = list(
            accumulate(count_block_tokens(prompt_block.block) for prompt_block in prompt)
        )
        breakpoints = [
            index for index, prompt_block in enumerate(prompt) if prompt_block.block.get("cache_control")
        ]
        if request.body.get("cache_control"):
            breakpoints.append(len(prompt) - 1)
        breakpoints = [index for index in breakpoints if cumulative_tokens[index] >= model.min_cache_tokens]
        prefixes = _hash_prefixes(request) if breakpoints else []
        lookback_indexes = {
            index
            for breakpoint_index in breakpoints
            for index in range(max(breakpoint_index - _CACHE_LOOKBACK_BLOCKS, 0), breakpoint_index + 1)
        }
        read_tokens = max(
            (cumulative_tokens[index] for index in lookback_indexes if prefixes[index] in self._prefixes),
            default=0,
        )
        cached_tokens = max((cumulative_tokens[index] for index in breakpoints), default=0)
        self._prefixes.update(prefixes[index] for index in breakpoints)
        return {
            "input_tokens": cumulative_tokens[-1] - cached_tokens,
            "cache_creation_input_tokens": cached_tokens - read_tokens,
            "cache_read_input_tokens": read_tokens,
        }


def _hash_prefixes(request):
    """Return, for each block, the cache key of the prefix that ends with it."""
    options = json.dumps([request.body.get(name) for name in ("thinking", "output_config", "tool_choice")])
    hasher = hashlib.sha256(request.body["model"].encode())
    prefixes = []
    for prompt_block in request.prompt:
        if prompt_block.path == "messages.0.content.0":
            hasher.update(options.encode())
        hasher.update(encode_canonical(prompt_block))
        prefixes.append(hasher.digest())
    return prefixes
