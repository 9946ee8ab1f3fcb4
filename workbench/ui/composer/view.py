"""The composer card and its attachment bar."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QApplication, QFrame, QScrollArea, QWidget

from workbench.common.formatting import format_single_line
from workbench.runs.types import Attachment
from workbench.ui.composer.editor import MessageEditor
from workbench.ui.composer.picker import OptionPicker
from workbench.ui.state.drafts import MessageDraft
from workbench.ui.theme import theme
from workbench.ui.widgets import (
    STRETCH,
    create_button,
    create_column,
    create_icon_button,
    create_row,
    create_surface,
    set_style_property,
)

MODE_LABELS = {"read_only": "Read only", "ask": "Ask before changes", "edits": "Accept edits"}
EFFORT_LABELS = {"low": "Low", "medium": "Medium", "high": "High", "xhigh": "Extra high", "max": "Maximum"}
_IDLE_PLACEHOLDER_LABEL = "Describe a task, or type @ to attach a file"
_BUSY_PLACEHOLDER_LABEL = "Add a message; it is delivered at the next step"


class AttachmentBar(QScrollArea):
    """A row with one button per attachment, which removes it when clicked. Hidden while empty."""

    attachments_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.attachments: list[Attachment] = []
        self.setAccessibleName("Attachments")
        self.setWidgetResizable(True)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hide()

    def set_attachments(self, attachments: list[Attachment]) -> None:
        """Show `attachments`, and emit `attachments_changed` if they differ from the current ones."""
        if attachments == self.attachments:
            return
        self.attachments = attachments
        remove_buttons = []
        for attachment in attachments:
            name = format_single_line(attachment.name, 40)
            remove_button = create_button(
                name,
                partial(self._remove_attachment, attachment),
                icon_name="close",
                tooltip=f"Remove {name}",
            )
            remove_button.setProperty("size_class", "small")
            remove_button.setAccessibleName(f"Remove {name}")
            remove_buttons.append(remove_button)
        if previous_widget := self.takeWidget():
            # Deletion is deferred because the click handler of one of its buttons may be the caller.
            previous_widget.deleteLater()
        self.setWidget(create_surface(create_row(*remove_buttons, STRETCH, spacing=6)))
        self.setFixedHeight(theme.scale_px(34))
        self.setVisible(bool(attachments))
        self.attachments_changed.emit()

    def _remove_attachment(self, attachment: Attachment) -> None:
        self.set_attachments([other for other in self.attachments if other != attachment])


class Composer(QFrame):
    """A card with the message editor, its attachments, the run option pickers, and Send and Stop."""

    draft_edited = Signal()
    message_submitted = Signal()
    stop_requested = Signal()
    attach_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._is_busy = False
        self.editor = MessageEditor()
        self.attachment_bar = AttachmentBar()
        self.model_picker = OptionPicker("Model")
        self.effort_picker = OptionPicker("Effort")
        self.mode_picker = OptionPicker("Approval mode", MODE_LABELS)
        attach_button = create_icon_button("plus", "Attach files", self.attach_requested.emit)
        self._send_button = create_button("Send", self.message_submitted.emit, variant="primary")
        self._stop_button = create_button("Stop", self.stop_requested.emit, icon_name="stop")
        controls_layout = create_row(
            attach_button,
            self.model_picker,
            self.effort_picker,
            self.mode_picker,
            STRETCH,
            self._stop_button,
            4,
            self._send_button,
            spacing=2,
        )
        editor_layout = create_row(4, self.editor, spacing=0)
        self.setLayout(
            create_column(self.attachment_bar, editor_layout, controls_layout, margins=(8, 10, 10, 9))
        )
        self.setProperty("surface", "card")
        self.setFocusProxy(self.editor)
        self.editor.message_submitted.connect(self.message_submitted)
        self.editor.textChanged.connect(self.draft_edited)
        self.attachment_bar.attachments_changed.connect(self.draft_edited)
        self.draft_edited.connect(self._update_buttons)
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._handle_focus_change)
        self.set_busy_state(False)

    @property
    def draft(self) -> MessageDraft:
        """The current text and attachments."""
        return MessageDraft(self.editor.toPlainText(), self.attachment_bar.attachments)

    def set_draft(self, draft: MessageDraft) -> None:
        """Replace the text and attachments with those of `draft`, and move the cursor to the end."""
        self.editor.setPlainText(draft.text)
        self.editor.moveCursor(QTextCursor.MoveOperation.End)
        self.attachment_bar.set_attachments(draft.attachments)

    def set_busy_state(self, is_busy: bool) -> None:
        """Update the placeholder and buttons for `is_busy`. The Stop button is visible only if it is true."""
        self._is_busy = is_busy
        self.editor.setPlaceholderText(_BUSY_PLACEHOLDER_LABEL if is_busy else _IDLE_PLACEHOLDER_LABEL)
        self.editor.viewport().update()  # Qt does not repaint when the placeholder changes
        self._update_buttons()

    def _update_buttons(self) -> None:
        has_content = not self.editor.document().isEmpty() or bool(self.attachment_bar.attachments)
        self._stop_button.setVisible(self._is_busy)
        self._send_button.setVisible(has_content or not self._is_busy)
        self._send_button.setEnabled(has_content)

    def _handle_focus_change(self, old_widget: QWidget | None, new_widget: QWidget | None) -> None:
        set_style_property(self, "active", new_widget is self.editor)
