"""Decodes stored images, which are untrusted input."""

from typing import NamedTuple

from PySide6.QtCore import QBuffer, QSize, Qt
from PySide6.QtGui import QImage, QImageReader

# SVG is excluded because it can reference other files, which the decoder would load.
SUPPORTED_IMAGE_FORMATS = ("png", "jpg", "jpeg", "gif", "webp", "bmp", "ico")


class DecodedImage(NamedTuple):
    """A decoded, possibly downscaled image, and its original size in pixels."""

    image: QImage
    full_size: QSize


def decode_image(data: bytes, image_format: str, max_size: QSize | None = None) -> DecodedImage | None:
    """Decode `data`, downscaled to fit `max_size`. Blocks, so call it in a worker thread.

    Returns None if `image_format` is unsupported or `data` is not a valid image in exactly that format.
    """
    if image_format not in SUPPORTED_IMAGE_FORMATS:
        return None
    buffer = QBuffer()
    buffer.setData(data)
    reader = QImageReader(buffer, image_format.encode())
    reader.setAutoDetectImageFormat(False)
    if not reader.canRead():
        return None
    full_size = reader.size()
    if max_size and full_size.boundedTo(max_size) != full_size:
        scaled_size = full_size.scaled(max_size, Qt.AspectRatioMode.KeepAspectRatio)
        reader.setScaledSize(scaled_size.expandedTo(QSize(1, 1)))
    image = reader.read()
    return None if image.isNull() else DecodedImage(image, full_size)
