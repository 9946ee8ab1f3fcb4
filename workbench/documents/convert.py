"""Document type detection, and conversion in an isolated subprocess."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal, assert_never

from workbench.common.errors import WorkbenchError
from workbench.documents.types import Document
from workbench.security.isolated_call import run_in_subprocess, run_in_subprocess_async

DocumentKind = Literal["pdf", "image", "office"]
CONVERSION_TIMEOUT_SECONDS = 60

_SIGNATURE_PATTERNS: dict[DocumentKind, re.Pattern[bytes]] = {
    "pdf": re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-\d"),
    "image": re.compile(
        rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,800}\0|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*"
        rb"|\0\0..ftyp(avi[fs]|hei[cx]|mif1)",
        re.DOTALL,
    ),
    "office": re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
}


def detect_document_kind(data: bytes) -> DocumentKind | None:
    """Identify the kind of document from the file signature in `data`, or return None if it is unknown."""
    return next((kind for kind, pattern in _SIGNATURE_PATTERNS.items() if pattern.match(data)), None)


async def convert_document(
    source_name: str, kind: DocumentKind, data: bytes, page_number: int = 0
) -> Document:
    """Convert `data`, a document of type `kind`, in a subprocess.

    A non-zero `page_number` (1-based) renders only that page of a PDF, as an image. On failure, raises a
    WorkbenchError whose message starts with `source_name`, a file name or URL.
    """
    with _prefix_errors(source_name):
        return await run_in_subprocess_async(
            partial(_parse_document, kind, data, page_number), CONVERSION_TIMEOUT_SECONDS
        )


def convert_document_blocking(source_name: str, kind: DocumentKind, data: bytes) -> Document:
    """Convert all of `data` like `convert_document`, blocking the calling thread."""
    with _prefix_errors(source_name):
        return run_in_subprocess(partial(_parse_document, kind, data, 0), CONVERSION_TIMEOUT_SECONDS)


@contextmanager
def _prefix_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        raise WorkbenchError(f"{source_name} cannot be read. {error}") from error


def _parse_document(kind: DocumentKind, data: bytes, page_number: int) -> Document:
    """Parse `data`. Runs in the subprocess, so that the main process never imports the parsers."""
    match kind:
        case "pdf":
            from workbench.documents.pdf import read_pdf

            return read_pdf(data, page_number)
        case "image":
            from workbench.documents.images import read_image

            return read_image(data)
        case "office":
            from workbench.documents.office import read_office_file

            return read_office_file(data)
        case _:
            assert_never(kind)
