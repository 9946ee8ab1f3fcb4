"""Image decoding and downscaling for model requests.

An image is downscaled once, when it enters a run, because rescaling it later would alter the history.
"""

from io import BytesIO

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from workbench.common.errors import WorkbenchError
from workbench.documents.types import Document, EncodedImage

MAX_IMAGE_SIDE_PX = 2000
MAX_IMAGE_BYTES = 1_000_000  # every later request resends the image
_SUPPORTED_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")


def read_image(data: bytes) -> Document:
    """Decode `data`, apply its EXIF orientation, and return a document with the downscaled image.

    Raises WorkbenchError if the format is not recognised or the image has too many pixels.
    """
    try:
        image = _open_image(data)
    except UnidentifiedImageError:
        raise WorkbenchError(
            "The image is corrupt, or in an unsupported format such as HEIC. Save it as PNG or JPEG."
        ) from None
    except Image.DecompressionBombError:
        raise WorkbenchError("The image has too many pixels. Save a smaller copy.") from None
    is_photo = image.format in ("JPEG", "MPO")
    ImageOps.exif_transpose(image, in_place=True)
    encoded_image = downscale_image(image, is_photo=is_photo)
    return Document(f"{image.width} × {image.height} image", images=[encoded_image])


def _open_image(data: bytes) -> Image.Image:
    """Open `data`, ignoring invalid checksums on PNG metadata. Truncated pixel data still fails on load."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        return Image.open(BytesIO(data), formats=_SUPPORTED_FORMATS)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def downscale_image(image: Image.Image, *, is_photo: bool) -> EncodedImage:
    """Encode `image` within MAX_IMAGE_SIDE_PX and MAX_IMAGE_BYTES, without metadata such as GPS location.

    The result is JPEG if `is_photo` is true or a PNG would be too large, and otherwise PNG. Every server
    accepts both formats.
    """
    image = _convert_to_rgb(image)
    image.info.clear()
    image.thumbnail((MAX_IMAGE_SIDE_PX, MAX_IMAGE_SIDE_PX))
    if not is_photo and len(data := _encode_image(image, "PNG")) <= MAX_IMAGE_BYTES:
        return EncodedImage(data, "image/png")
    opaque_image = Image.new("RGB", image.size, "white")
    opaque_image.paste(image, mask=image if image.mode == "RGBA" else None)
    while len(data := _encode_image(opaque_image, "JPEG")) > MAX_IMAGE_BYTES:
        opaque_image = ImageOps.scale(opaque_image, 0.8)
    return EncodedImage(data, "image/jpeg")


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # direct conversion would clip 16-bit levels instead of scaling them
        image = image.convert("I").point(lambda level: level / 257)
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    buffer = BytesIO()
    image.save(buffer, image_format, quality=85)
    return buffer.getvalue()
