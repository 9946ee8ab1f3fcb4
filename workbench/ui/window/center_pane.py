"""The column between the side panes: header, chat, banners, approval dialog and composer."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Signal
from PySide6.QtWidgets import QFrame, QWidget

from workbench.ui.state.drafts import MessageDraft
from workbench.ui.theme import theme
from workbench.ui.widgets import create_column
from workbench.ui.widgets.layouts import is_in_short_window
from workbench.ui.window.widget_container import WidgetContainer

if TYPE_CHECKING:
    from workbench.ui.window.pending_message import PendingMessageView

# An approval dialog that is not maximized may use this fraction of the window height, so that the response
# that explains the proposal stays visible. The resulting limit is at least MIN_APPROVAL_HEIGHT_LIMIT_PX.
APPROVAL_HEIGHT_FRACTION = 0.62
MIN_APPROVAL_HEIGHT_LIMIT_PX = 440
MIN_COMPOSER_WIDTH_PX = 525
RESERVED_SIDE_WIDTH_PX = 322  # the inspector's minimum width plus the margins


class CenterPane(QFrame):
    """Lays out the center column, and switches its page, approval dialog and input widget.

    The page is the chat view or, while no run is displayed, the idle page (initially `start_page`).
    """

    approval_dialog_opened = Signal()  # emitted before a different dialog is displayed
    approval_layout_changed = Signal()  # the dialog, or whether it is maximized, may have changed

    def __init__(self, header: QWidget, start_page: QWidget, banners: QWidget, composer: QWidget) -> None:
        super().__init__()
        self.page_container = WidgetContainer(start_page)
        self.pending_message_view: PendingMessageView | None = None
        self.approval_container = WidgetContainer()
        self.input_container = WidgetContainer(composer)
        self.is_approval_maximized = False
        self.tab_order = (header, self.page_container, banners, self.approval_container, self.input_container)
        self._header = header
        self._start_page = self._idle_page = start_page
        self._chat_view: QWidget | None = None
        bottom_layout = create_column(
            banners, self.approval_container, self.input_container, spacing=10, margins=(20, 6, 20, 16)
        )
        self._layout = create_column(header, self.page_container, bottom_layout, spacing=0)
        self._layout.setStretchFactor(self.page_container, 1)
        self.page_container.setMinimumHeight(1)  # In a small window, the approval dialog has priority.
        self.setProperty("surface", "window")
        self.setLayout(self._layout)

    @property
    def current_page(self) -> QWidget | None:
        """The chat view or the idle page, whichever is displayed."""
        return self.page_container.current_widget

    def add_page(self, page: QWidget) -> None:
        """Add `page` to `page_container` without displaying it."""
        self.page_container.add_widget(page)

    def set_chat_view(self, chat_view: QWidget | None) -> None:
        """Display `chat_view`, or the idle page if it is None."""
        self._chat_view = chat_view
        self._update_page()

    def set_idle_page(self, page: QWidget | None) -> None:
        """Display `page` whenever there is no chat view. If `page` is None, use the start page."""
        self._idle_page = page or self._start_page
        self._update_page()

    def set_input_widget(self, widget: QWidget) -> None:
        """Display `widget`, the composer or the replay bar, at the bottom of the pane and focus it."""
        self.input_container.set_current_widget(widget)
        widget.setFocus()

    def focus_input_widget(self) -> None:
        """Focus the composer or the replay bar, whichever is displayed."""
        if input_widget := self.input_container.current_widget:
            input_widget.setFocus()

    def add_approval_dialog(self, dialog: QWidget) -> None:
        """Add `dialog` to `approval_container` without displaying it."""
        self.approval_container.add_widget(dialog)

    def show_approval_dialog(self, dialog: QWidget | None, *, is_maximized: bool) -> None:
        """Display `dialog` above the input widget. None hides the current dialog."""
        if dialog and dialog is not self.approval_container.current_widget:
            self.approval_dialog_opened.emit()
        self.approval_container.set_current_widget(dialog)
        self.set_approval_maximized(is_maximized)

    def set_approval_maximized(self, is_maximized: bool) -> None:
        """Maximize the approval dialog if `is_maximized`, which hides the page and the side panes."""
        if is_maximized != self.is_approval_maximized:
            self.is_approval_maximized = is_maximized
            self.page_container.setVisible(not is_maximized)
        self.approval_layout_changed.emit()

    def show_pending_message(self, draft: MessageDraft, *, is_chat_empty: bool) -> None:
        """Display a preview of `draft` below the chat, or instead of the chat if `is_chat_empty`.

        An empty `draft` removes the preview.
        """
        if self.pending_message_view:
            self.pending_message_view.hide()
            self.pending_message_view.deleteLater()
            self.pending_message_view = None
        if draft:
            from workbench.ui.window.pending_message import PendingMessageView

            self.pending_message_view = PendingMessageView(draft, self.width())
            index = self._layout.indexOf(self.page_container) + 1
            self._layout.insertWidget(index, self.pending_message_view, stretch=int(is_chat_empty))
        self.page_container.setVisible(not (self.is_approval_maximized or (draft and is_chat_empty)))

    def update_responsive_layout(self, window_size: QSize) -> None:
        """Hide or constrain the parts of the column to fit a window of `window_size`."""
        width, height = window_size.width(), window_size.height()
        has_approval_dialog = self.approval_container.current_widget is not None
        is_height_constrained = has_approval_dialog and is_in_short_window(self)
        self._header.setVisible(not is_height_constrained)
        self.input_container.setVisible(not (is_height_constrained and self.is_approval_maximized))
        # A minimum derived from the content would shift the panes whenever a button is shown or hidden.
        min_input_width = min(theme.scale_px(MIN_COMPOSER_WIDTH_PX), width - RESERVED_SIDE_WIDTH_PX)
        self.input_container.setMinimumWidth(min_input_width)
        height_limit = max(
            theme.scale_px(MIN_APPROVAL_HEIGHT_LIMIT_PX), round(height * APPROVAL_HEIGHT_FRACTION)
        )
        self.approval_container.setMaximumHeight(height if self.is_approval_maximized else height_limit)

    def _update_page(self) -> None:
        self.page_container.set_current_widget(self._chat_view or self._idle_page)
