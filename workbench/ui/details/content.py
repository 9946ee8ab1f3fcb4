"""The types of content that a details tab can show. In each, `note` is a caption above the content."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from PySide6.QtGui import QImage

from workbench.runs.blob_store import BlobStore
from workbench.runs.types import Change


@dataclass(frozen=True)
class TextContent:
    """Text, with syntax highlighting if `language` is set."""

    text: str
    language: str = ""
    note: str = ""
    clipboard_text: str = ""  # copied instead of `text`, if `text` was reformatted for display


@dataclass(frozen=True)
class PropertiesContent:
    """A list of names and values."""

    pairs: list[tuple[str, str]]
    note: str = ""


@dataclass(frozen=True)
class TableContent:
    """A table of strings."""

    rows: list[list[str]]  # the first row is the header
    note: str = ""


@dataclass(frozen=True)
class DiffContent:
    """File changes, whose contents are in `blobs`."""

    changes: list[Change]
    blobs: BlobStore
    note: str = ""


@dataclass(frozen=True)
class ImageContent:
    """A decoded image."""

    image: QImage
    note: str = ""


@dataclass(frozen=True)
class PlaceholderContent:
    """An explanation of why there is no content."""

    note: str


TabContent = TextContent | PropertiesContent | TableContent | DiffContent | ImageContent | PlaceholderContent


@dataclass(frozen=True)
class DetailsTab:
    """A tab whose content is built only when the tab is shown."""

    build_content: Callable[[], TabContent]
    is_slow: bool = False  # if true, `build_content` runs in a worker thread


def build_json_content(value: object, note: str = "") -> TextContent:
    """Return `value` as indented JSON text."""
    return TextContent(msgspec.json.format(msgspec.json.encode(value)).decode(), "json", note)
