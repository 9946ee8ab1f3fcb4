"""Masking of every secret that this process has loaded, to keep them out of logs, requests and the UI."""

import hashlib
import re

MIN_SECRET_CHARS = 16  # masking a shorter value, such as a local server's "dummy", would alter normal text
_MASK_PATTERN = re.compile(r"\[hidden key [0-9a-f]{8}\]")
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")

# Maps each secret to its mask. It is rebound rather than mutated, because worker threads iterate over it.
_masks: dict[str, str] = {}


def register_secret(secret: str) -> None:
    """Mask `secret` from now on, unless it is shorter than MIN_SECRET_CHARS."""
    global _masks
    if len(secret) >= MIN_SECRET_CHARS:
        fingerprint = hashlib.sha256(secret.encode()).hexdigest()[:8]
        _masks = _masks | {secret: f"[hidden key {fingerprint}]"}


def mask_text(text: str) -> str:
    """Replace each registered secret in `text` with its mask."""
    for secret, replacement in _masks.items():
        text = text.replace(secret, replacement)
    return text


def mask_bytes(data: bytes) -> bytes:
    """Replace each registered secret in `data`, whether encoded as UTF-8 or UTF-16, with its mask."""
    for secret, replacement in _masks.items():
        for encoding in _ENCODINGS:
            data = data.replace(secret.encode(encoding), replacement.encode(encoding))
    return data


def unmask_bytes(data: bytes) -> bytes:
    """Replace each mask in `data` with its secret, if that secret is registered in this process."""
    for secret, replacement in _masks.items():
        for encoding in _ENCODINGS:
            data = data.replace(replacement.encode(encoding), secret.encode(encoding))
    return data


def contains_mask(text: str) -> bool:
    """Return whether `text` contains the mask of any secret, registered or not."""
    return _MASK_PATTERN.search(text) is not None
