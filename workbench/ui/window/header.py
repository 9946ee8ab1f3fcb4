"""The header above the chat."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QMenu

from workbench.common.formatting import format_path, format_single_line
from workbench.ui.formatting import isolate_bidi_text
from workbench.ui.widgets import (
    STRETCH,
    ElidedLabel,
    create_button,
    create_icon_button,
    create_label,
    create_row,
    format_plain_tooltip,
)

# The title and the workspace label each keep this fraction of the header width, however long the other is.
MIN_LABEL_WIDTH_FRACTION = 0.15


class RunHeader(QFrame):
    """Displays the run's title, workspace and badge, with buttons for the run and the side panes."""

    def __init__(self) -> None:
        super().__init__()
        self.title_label = ElidedLabel(role="strong")
        self.workspace_label = ElidedLabel(role="small", elide=Qt.TextElideMode.ElideLeft)
        self.badge_label = create_label(role="badge")
        self.replay_button = create_button("Replay", variant="quiet")
        self.replay_button.setCheckable(True)
        self.export_button = create_button("Export", variant="quiet")
        self.more_button = create_icon_button("more", "More actions")
        self.more_button.setMenu(QMenu(self))
        self.runs_button = create_icon_button("left-pane", "Show or hide the runs")
        self.inspector_button = create_icon_button("right-pane", "Show or hide the timeline")
        left_items = self.runs_button, 6, self.title_label, 10, self.workspace_label, 8
        layout = create_row(
            *left_items,
            STRETCH,
            self.replay_button,
            self.export_button,
            self.more_button,
            self.inspector_button,
            spacing=2,
        )
        layout.insertWidget(len(left_items), self.badge_label, alignment=Qt.AlignmentFlag.AlignVCenter)
        layout.setContentsMargins(10, 0, 10, 0)
        self.setLayout(layout)
        self.setProperty("edge", "bottom")
        self.setProperty("size_class", "header")
        self.setMinimumWidth(1)

    def show_run(self, title: str, workspace: Path | None, badge_text: str, *, is_saved: bool) -> None:
        """Update the labels. An empty `badge_text` hides the badge; `is_saved` shows the run's buttons."""
        self.title_label.setText(isolate_bidi_text(format_single_line(title)))
        self.title_label.setToolTip(format_plain_tooltip(title))
        self.workspace_label.setText(format_path(workspace) if workspace else "No workspace")
        self._update_label_widths()
        self.workspace_label.setToolTip(format_plain_tooltip(str(workspace or "")))
        self.badge_label.setText(badge_text)
        self.badge_label.setVisible(bool(badge_text))
        for control in (self.replay_button, self.export_button, self.more_button):
            control.setVisible(is_saved)

    def set_replay_button_checked(self, is_replaying: bool) -> None:
        """Set the checked state of `replay_button` to `is_replaying`."""
        self.replay_button.setChecked(is_replaying)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_label_widths()

    def _update_label_widths(self) -> None:
        reserved_width = round(self.width() * MIN_LABEL_WIDTH_FRACTION)
        for label_widget in (self.title_label, self.workspace_label):
            label_widget.setMinimumWidth(0)  # Otherwise the size hint is at least the previous minimum.
            label_widget.setMinimumWidth(min(label_widget.sizeHint().width(), reserved_width))
