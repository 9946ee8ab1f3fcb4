"""Dialogs of the Changes pane: a larger diff view, and a viewer for complete file versions."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from PySide6.QtCore import QSize, QStringListModel
from PySide6.QtWidgets import QComboBox, QDialog, QWidget

from workbench.common.formatting import format_single_line
from workbench.documents.text import DecodedText
from workbench.runs.blob_store import BlobNotFoundError, BlobStore
from workbench.runs.file_versions import is_directory_version
from workbench.runs.types import Change, Version
from workbench.security.masking import mask_bytes
from workbench.ui.code.view import CodeView
from workbench.ui.diff.view import DiffView
from workbench.ui.tasks import LatestTaskRunner
from workbench.ui.theme import theme
from workbench.ui.widgets import STRETCH, create_button, create_column, create_label, create_row


class ChangesDialog(QDialog):
    """Shows the diff of `changes` in a separate window, for when the pane is too narrow."""

    def __init__(self, parent: QWidget, changes: Sequence[Change], blobs: BlobStore) -> None:
        super().__init__(parent)
        self.diff_view = DiffView()
        self.diff_view.set_changes(changes, blobs)
        footer_layout = create_row(
            self.diff_view.create_side_by_side_button(), STRETCH, create_button("Close", self.reject)
        )
        self.setLayout(create_column(self.diff_view, footer_layout, margins=12))
        self.setWindowTitle("Changes")
        self.resize(QSize(theme.scale_px(1100), theme.scale_px(800)).boundedTo(parent.window().size() * 0.95))
        self.diff_view.setFocus()


class FileViewerDialog(QDialog):
    """Shows the full content of the files that a run read or changed, at one point in the run.

    `versions_by_path` maps each path to its version, or to None if the file did not exist at that point.
    `initial_path` is selected initially if it is listed.
    """

    def __init__(
        self,
        parent: QWidget,
        versions_by_path: Mapping[str, Version | None],
        blobs: BlobStore,
        initial_path: str,
    ) -> None:
        super().__init__(parent)
        self._versions_by_path, self._blobs = versions_by_path, blobs
        self._paths = sorted(
            file_path for file_path, version in versions_by_path.items() if not is_directory_version(version)
        )
        self._load_runner = LatestTaskRunner(self)
        self.file_combo = QComboBox()
        self.file_combo.setAccessibleName("File")
        self.file_combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.file_combo.setModel(QStringListModel(list(map(format_single_line, self._paths)), self))
        self.content_view = CodeView(show_line_numbers=True)
        self.content_view.setAccessibleName("Content")
        self.status_label = create_label("This run has not read or changed any file.", "muted", wrap=True)
        footer_layout = create_row(self.status_label, create_button("Close", self.reject))
        footer_layout.setStretchFactor(self.status_label, 1)
        self.setLayout(create_column(self.file_combo, self.content_view, footer_layout, margins=16))
        self.setWindowTitle("File viewer")
        self.resize(theme.scale_px(720), theme.scale_px(520))
        if self._paths:
            self.file_combo.setCurrentIndex(
                self._paths.index(initial_path) if initial_path in self._paths else 0
            )
            self.file_combo.currentIndexChanged.connect(self._handle_file_selection)
            self._handle_file_selection(self.file_combo.currentIndex())

    def _handle_file_selection(self, index: int) -> None:
        self._load_runner.start_task(self._show_file(self._paths[index]))

    async def _show_file(self, path: str) -> None:
        text, status_text = await asyncio.to_thread(
            _read_file_version, self._versions_by_path[path], self._blobs
        )
        # Clear first: if the previous file is a prefix of this one, CodeView would treat it as an append.
        self.content_view.set_text("")
        self.content_view.set_text(text, PurePath(path).name)
        self.status_label.setText(status_text)


def _read_file_version(version: Version | None, blobs: BlobStore) -> tuple[str, str]:
    """Return the masked text of `version` and a status message. The text is empty if it is unavailable."""
    if version is None:
        return "", "The file did not exist at this point."
    try:
        decoded_text = DecodedText.from_bytes(mask_bytes(blobs.get_masked_bytes(version.digest)))
    except BlobNotFoundError as error:
        return "", str(error)
    if decoded_text is None:
        return "", f"Binary file, {version.size:,} bytes"
    return (
        decoded_text.content,
        "Symbolic link to this path" if version.kind == "link" else f"{version.size:,} bytes",
    )
