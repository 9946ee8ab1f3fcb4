"""Thumbnails of image attachments, decoded on a worker thread."""

from concurrent.futures import Future
from functools import partial

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QImage

from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Attachment
from workbench.ui.images import decode_image
from workbench.ui.jobs import BackgroundWorker

THUMBNAIL_SIZE_PX = QSize(120, 84)
_OVERSAMPLING_FACTOR = 3  # stored pixels per logical pixel, enough for a zoomed high-DPI screen

thumbnail_worker = BackgroundWorker("thumbnails")


class ThumbnailCache:
    """The thumbnails of one run, keyed by blob digest."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._jobs: dict[str, Future[QImage]] = {}

    def get_thumbnail(self, attachment: Attachment) -> QImage | None:
        """Return the thumbnail of `attachment`, or a null image if it is not a decodable image.

        Never blocks. Returns None if the thumbnail is not ready: call again on
        `thumbnail_worker.job_finished`.
        """
        if not attachment.media_type.startswith("image/"):
            return QImage()
        job = self._jobs.get(attachment.digest) or thumbnail_worker.submit_if_idle(
            partial(self._load_thumbnail, attachment)
        )
        if job is None:
            return None
        self._jobs[attachment.digest] = job
        if not job.done():
            return None
        return QImage() if job.exception() else job.result()

    def _load_thumbnail(self, attachment: Attachment) -> QImage:
        data = self._blobs.get_masked_bytes(attachment.digest)
        decoded_image = decode_image(data, attachment.media_type.removeprefix("image/"))
        if not decoded_image:
            return QImage()
        return _crop_and_scale_image(decoded_image.image, THUMBNAIL_SIZE_PX * _OVERSAMPLING_FACTOR)


def _crop_and_scale_image(image: QImage, size: QSize) -> QImage:
    crop_rect = QRect(image.rect().topLeft(), size.scaled(image.size(), Qt.AspectRatioMode.KeepAspectRatio))
    crop_rect.moveCenter(image.rect().center())
    return image.copy(crop_rect).scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
