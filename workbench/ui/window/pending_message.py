"""The placeholder for a submitted message that is not in the log yet because the agent is still starting."""

from PySide6.QtWidgets import QProgressBar, QWidget

from workbench.common.formatting import format_single_line
from workbench.ui.chat.canvas import MAX_COLUMN_WIDTH_PX
from workbench.ui.state.drafts import MessageDraft
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    create_column,
    create_label,
    create_row,
    create_surface,
    set_accessible_name,
)

STARTING_MESSAGE = "Connecting to the model and starting the tools…"
MAX_PREVIEW_CHARS = 300
MAX_BUBBLE_WIDTH_FRACTION = 0.75  # relative to the chat column


class PendingMessageView(QWidget):
    """A preview of `draft` and a progress indicator, aligned like a chat that is `width` pixels wide."""

    def __init__(self, draft: MessageDraft, width: int) -> None:
        super().__init__()
        attachment_names = ", ".join(attachment.name for attachment in draft.attachments)
        preview_text = format_single_line(draft.text.strip() or attachment_names, MAX_PREVIEW_CHARS)
        self.text_label = create_label(preview_text, wrap=True)
        bubble = create_surface(create_row(self.text_label, margins=(16, 10, 16, 10)), "card")
        progress_bar = set_accessible_name(QProgressBar(maximum=0), "Starting")
        progress_bar.setFixedWidth(theme.scale_px(28))
        status_layout = create_row(progress_bar, create_label(STARTING_MESSAGE, "small"), STRETCH)
        # The margins match those of the chat.
        side_margin = max(theme.scale_px(32), (width - theme.scale_px(MAX_COLUMN_WIDTH_PX)) // 2)
        # Without a fixed width, a word-wrapping label wraps well before it fills the available space.
        text_width = self.text_label.fontMetrics().horizontalAdvance(self.text_label.text()) + 2
        max_text_width = round((width - 2 * side_margin) * MAX_BUBBLE_WIDTH_FRACTION)
        self.text_label.setFixedWidth(min(text_width, max_text_width))
        bubble_layout, margins = create_row(STRETCH, bubble), (side_margin, 22, side_margin, 6)
        self.setLayout(create_column(bubble_layout, status_layout, STRETCH, spacing=14, margins=margins))
        self.setMinimumWidth(1)
