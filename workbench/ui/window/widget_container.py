"""A container that displays one of several widgets."""

from PySide6.QtWidgets import QWidget

from workbench.ui.widgets import create_column


class WidgetContainer(QWidget):
    """Like QStackedWidget, but sized by the current widget alone, and hidden when there is none."""

    def __init__(self, initial_widget: QWidget | None = None) -> None:
        super().__init__()
        self.current_widget: QWidget | None = None
        self._layout = create_column()
        self.setLayout(self._layout)
        if initial_widget:
            self.set_current_widget(initial_widget)
        else:
            self.hide()

    def add_widget(self, widget: QWidget) -> None:
        """Add `widget` to the container as a hidden child, unless it is already a child."""
        if widget.parentWidget() is not self:
            widget.hide()
            self._layout.addWidget(widget)

    def set_current_widget(self, widget: QWidget | None) -> None:
        """Display `widget`, adding it if necessary. None hides the container."""
        if widget is self.current_widget:
            return
        if self.current_widget:
            self.current_widget.hide()
        self.current_widget = widget
        if widget:
            self.add_widget(widget)
            widget.show()
        if self.parentWidget():
            self.setVisible(widget is not None)
