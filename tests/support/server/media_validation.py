"""Validates the images and PDFs in a request."""

import base64
import io
from functools import lru_cache

from tests.support.server.request import flatten_block, require_condition

_IMAGE_FORMATS = {"image/jpeg": "JPEG", "image/png": "PNG", "image/gif": "GIF", "image/webp": "WEBP"}
_MAX_IMAGE_BYTES = 10 * 1024 * 1024  # the size after base64 encoding
_MAX_FULL_SIZE_IMAGES = 20


def check_media(request, model):
    """Raise `RequestRejectedError` if an image or PDF in `request` is invalid or exceeds a limit."""
    blocks = [
        (path, nested_block) for path, _, block in request.prompt for nested_block in flatten_block(block)
    ]
    images = [(path, block["source"]) for path, block in blocks if block.get("type") == "image"]
    max_images = 600 if model.context_window > 200_000 else 100
    require_condition(
        len(images) <= max_images, f"A maximum of {max_images} images may be provided. Found {len(images)}."
    )
    for path, source in images:
        _check_image(f"{path}.image.source", source, 2000 if len(images) > _MAX_FULL_SIZE_IMAGES else 8000)
    for path, block in blocks:
        if block.get("type") == "document" and block["source"]["type"] == "base64":
            _check_pdf(f"{path}.document.source", block["source"])


def _check_image(path, source, max_dimension):
    media_type = source["media_type"]
    require_condition(
        media_type in _IMAGE_FORMATS, f"{path}.media_type: Input should be one of {', '.join(_IMAGE_FORMATS)}"
    )
    require_condition(len(source["data"]) <= _MAX_IMAGE_BYTES, f"{path}: image exceeds 10 MB maximum")
    image_format, size = _read_image_info(source["data"])
    require_condition(
        image_format == _IMAGE_FORMATS[media_type],
        f"{path}: The image does not appear to be a valid {media_type.removeprefix('image/')} image",
    )
    require_condition(
        max(size) <= max_dimension,
        f"{path}: image dimensions exceed max allowed size: {max_dimension} pixels",
    )


@lru_cache(maxsize=64)
def _read_image_info(data):
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(data, validate=True))) as image:
            return image.format, image.size
    except (OSError, ValueError):
        return None, (0, 0)


def _check_pdf(path, source):
    require_condition(
        source["media_type"] == "application/pdf", f"{path}.media_type: Input should be 'application/pdf'"
    )
    header = base64.b64decode(source["data"])[:1024]
    require_condition(b"%PDF-" in header, f"{path}: The PDF specified was not valid.")
