"""The results and errors of document conversion."""

from dataclasses import dataclass, field

from workbench.common.errors import WorkbenchError
from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Attachment

MAX_TEXT_CHARS = 20_000_000


@dataclass(frozen=True)
class EncodedImage:
    """A PNG or JPEG image. `page` is its 1-based page number if it was rendered from a PDF."""

    data: bytes
    media_type: str
    page: int | None = None


@dataclass(frozen=True)
class Document:
    """The text and images extracted from a file. Raises WorkbenchError if `text` exceeds MAX_TEXT_CHARS."""

    summary: str  # such as "12 pages"
    text: str = ""
    images: list[EncodedImage] = field(default_factory=list)
    scanned_page_count: int = 0  # the total page count of a PDF that is mostly scans, otherwise 0

    def __post_init__(self) -> None:
        if len(self.text) > MAX_TEXT_CHARS:
            raise WorkbenchError(f"The document contains more than {MAX_TEXT_CHARS:,} characters.")

    def store_images(self, source_name: str, blobs: BlobStore) -> list[Attachment]:
        """Write `images` to `blobs`, and return attachments named after `source_name`, a path or URL."""
        return [
            Attachment(
                f"{source_name}, page {image.page}" if image.page else source_name,
                image.media_type,
                blobs.put_bytes(image.data),
            )
            for image in self.images
        ]


class EncryptedDocumentError(WorkbenchError):
    """The document cannot be opened without a password."""

    def __init__(self) -> None:
        super().__init__("The document is protected by a password. Save a copy without one.")
