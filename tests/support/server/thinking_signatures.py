"""Signs and verifies thinking blocks. Signatures are stateless, so any server instance can verify them."""

import hashlib
from dataclasses import astuple, dataclass, replace

from tests.support.server.request import THINKING_BLOCK_TYPES, encode_canonical, require_condition

_SIGNATURE_PREFIX = "signed"


@dataclass(frozen=True)
class ThinkingPosition:
    """The position of a thinking block in its conversation, which its signature encodes."""

    prefix: str  # a hash of the system prompt, tools and messages before its turn, excluding thinking
    previous: str = ""  # a hash of the signature of the preceding thinking block
    depth: int = 0  # the number of preceding thinking blocks

    def sign_text(self, text):
        """Return the signature of a thinking block with `text` at this position."""
        fields = ".".join(map(str, astuple(self)))
        return f"{_SIGNATURE_PREFIX}.{fields}.{_compute_digest(fields + text)}"

    def advance_position(self, signature):
        """Return the position that follows the block with `signature`."""
        return replace(self, previous=_compute_digest(signature), depth=self.depth + 1)

    def accepts_position(self, signed_position):
        """Return whether a block signed at `signed_position` is valid at this position.

        The oldest thinking blocks may have been removed since it was signed. Removing an intermediate block
        or restoring a removed one invalidates it.
        """
        is_contiguous = self.depth == 0 or self.previous == signed_position.previous
        return self.prefix == signed_position.prefix and self.depth <= signed_position.depth and is_contiguous


def check_binding(request, model, recorded_streams):
    """Verify the thinking signatures in `request`, raising `RequestRejectedError` for an invalid one.

    Return the position of the response's first thinking block, and the paths of the dropped blocks.
    Signatures that occur in `recorded_streams` are accepted, because their positions are unknown.
    """
    binding = request.body.get("thinking", {}).get("block_binding") or {}
    should_drop = binding.get("prefix_mismatch_behavior") == "drop_block"
    history_hash = hashlib.sha256()
    position, dropped_paths = ThinkingPosition(prefix=""), []
    for prompt_block in request.prompt:
        path, role, block = prompt_block
        if block.get("type") not in THINKING_BLOCK_TYPES:
            if not block.get("defer_loading"):
                history_hash.update(encode_canonical(prompt_block))
            if role != "assistant":
                position = replace(position, prefix=history_hash.hexdigest()[:16])
            continue
        signature = block.get("signature", block.get("data"))
        if signature and any(signature.encode() in stream for stream in recorded_streams):
            continue
        signed_position = _verify_signature(path, signature, block.get("thinking", ""))
        if position.accepts_position(signed_position) or not model.binds_prefix:
            position = position.advance_position(signature)
        else:
            require_condition(
                should_drop,
                f"{_format_signature_error(path)}. The block is bound to a different conversation.",
            )
            dropped_paths.append(path)
    return position, dropped_paths


def _verify_signature(path, signature, text):
    fields = signature.split(".")
    require_condition(
        len(fields) == 5 and fields[0] == _SIGNATURE_PREFIX and fields[3].isdigit(),
        _format_signature_error(path),
    )
    signed_position = ThinkingPosition(fields[1], fields[2], int(fields[3]))
    require_condition(signed_position.sign_text(text) == signature, _format_signature_error(path))
    return signed_position


def _format_signature_error(path):
    return f"{path}: Invalid `signature` in `thinking` block"


def _compute_digest(text):
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
