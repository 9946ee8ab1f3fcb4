"""Conversion of files and pasted data to message attachments.

Content that the API would reject is rejected here, before it becomes part of the conversation history.
"""

from pathlib import Path, PurePath

from workbench.common.errors import WorkbenchError
from workbench.documents.convert import convert_document_blocking, detect_document_kind
from workbench.documents.text import REPLACEMENT_CHARACTER, DecodedText, normalize_text
from workbench.runs.blob_store import BlobStore
from workbench.runs.file_versions import read_regular_file
from workbench.runs.types import Attachment
from workbench.security.secret_files import is_secret_path
from workbench.workspace.paths import Workspace

MAX_ATTACHMENT_CHARS = 1_000_000
MAX_SCANNED_PAGES = 20
MAX_SCANNED_PDF_BYTES = 5_000_000
_BINARY_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".docx", ".xlsx")
_READ_INSTEAD_MESSAGE = "Name it in your message instead, and the model reads it in parts."


def create_attachment(
    source: Path | bytes, name: str, workspace: Workspace | None, blobs: BlobStore
) -> Attachment:
    """Convert `source`, a file or its content, to an attachment called `name` and store it in `blobs`.

    `workspace`, if given, is used to detect secret files. Blocks. Raises WorkbenchError if the content is
    unreadable, unsupported or too large.
    """
    data = source if isinstance(source, bytes) else _read_source_file(source, name)
    media_type, content = _convert_content(name, data)
    is_secret = is_secret_path(name) or (isinstance(source, Path) and _is_secret_source(source, workspace))
    return Attachment(name, media_type, blobs.put_bytes(content), is_secret)


def _read_source_file(path: Path, name: str) -> bytes:
    if path.is_dir():
        raise WorkbenchError(f"{name} is a folder. Attach the files in it, or name it in your message.")
    try:
        return read_regular_file(path.resolve())
    except (OSError, RuntimeError) as error:  # `resolve` raises RuntimeError for a symlink loop
        raise WorkbenchError(f"{name} cannot be read: {error}") from error


def _is_secret_source(path: Path, workspace: Workspace | None) -> bool:
    if workspace is None:
        return is_secret_path(str(path)) or is_secret_path(str(path.resolve()))
    absolute_path = str(path.absolute())
    return "secret" in workspace.get_cautions(
        workspace.resolve_path(absolute_path), is_write=False, requested_path=absolute_path
    )


def _convert_content(name: str, data: bytes) -> tuple[str, bytes]:
    """Convert `data`, the content of the file `name`, to the media type and bytes to send to the model."""
    if (kind := detect_document_kind(data)) is None:
        return _encode_text_content(name, _decode_text(name, data))
    document = convert_document_blocking(name, kind, data)
    if document.scanned_page_count:
        if (
            document.scanned_page_count > MAX_SCANNED_PAGES
            or len(data) > MAX_SCANNED_PDF_BYTES
            or b"/Encrypt" in data
        ):
            raise WorkbenchError(
                f"{name} is a scanned PDF, which can be attached only up to {MAX_SCANNED_PAGES} pages and "
                f"{MAX_SCANNED_PDF_BYTES // 10**6} MB, and if it is not encrypted. {_READ_INSTEAD_MESSAGE}"
            )
        return "application/pdf", data
    if document.images:
        return document.images[0].media_type, document.images[0].data
    return _encode_text_content(name, document.text)


def _decode_text(name: str, data: bytes) -> str:
    if (suffix := PurePath(name).suffix.lower()) in _BINARY_SUFFIXES:
        raise WorkbenchError(f"{name} cannot be read: it is damaged, or not a valid {suffix} file.")
    if (text := DecodedText.from_bytes(data)) is None:
        raise WorkbenchError(
            f"{name} is binary, or UTF-16 without a byte order mark. "
            "Text, images, PDF, Word and Excel files can be attached."
        )
    if REPLACEMENT_CHARACTER in (content := normalize_text(text.content)):
        return f"{content}\n[{REPLACEMENT_CHARACTER} stands for a byte that is not UTF-8.]"
    return content


def _encode_text_content(name: str, text: str) -> tuple[str, bytes]:
    if len(text) > MAX_ATTACHMENT_CHARS:
        raise WorkbenchError(
            f"{name} has {len(text):,} characters, over the limit of {MAX_ATTACHMENT_CHARS:,}. "
            f"{_READ_INSTEAD_MESSAGE}"
        )
    return "text/plain", text.encode(errors="replace")
