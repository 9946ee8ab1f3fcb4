"""Non-modal banners that display a message and offer actions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFrame, QLabel, QWidget

from workbench.common.formatting import format_single_line
from workbench.ui.widgets import (
    create_button,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    create_surface,
)

BannerSeverity = Literal["info", "warning", "danger"]
BannerActions = Mapping[str, Callable[[], object]]

MAX_BANNER_TEXT_CHARS = 400
_ERROR_BANNER_TOPIC = "error"


class BannerArea(QWidget):
    """A column of banners with at most one per topic. Hidden while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self._banners: dict[str, tuple[str, QFrame]] = {}
        self._layout = create_column(spacing=6)
        self.setLayout(self._layout)
        self.hide()

    @property
    def texts(self) -> list[str]:
        """The untruncated text of each banner, from top to bottom."""
        return [text for text, _ in self._banners.values()]

    def show_banner(
        self,
        topic: str,
        text: str,
        actions: BannerActions | None = None,
        *,
        severity: BannerSeverity = "info",
        closable: bool = True,
    ) -> None:
        """Display `text`, replacing any banner for `topic`, and announce it to screen readers.

        `actions` maps button labels to callbacks. `closable` adds a Dismiss button.
        """
        self.remove_banner(topic)
        text_label = create_label(format_single_line(text, MAX_BANNER_TEXT_CHARS), wrap=True)
        text_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = create_row(spacing=6, margins=(12, 6, 6, 6))
        layout.addWidget(text_label, 1)
        for action_label, callback in (actions or {}).items():
            layout.addWidget(create_button(action_label, callback, variant="quiet"))
        if closable:
            layout.addWidget(create_icon_button("close", "Dismiss", partial(self.remove_banner, topic)))
        banner = create_surface(layout)
        banner.setProperty("banner", severity)
        self._banners[topic] = text, banner
        self._layout.addWidget(banner)
        self.show()
        _announce_to_screen_reader(text_label)

    def show_error_banner(self, text: str, details: str) -> None:
        """Display `text` as the error banner, with a button that copies `details` unless that is empty."""
        copy_actions = {"Copy details": lambda: QGuiApplication.clipboard().setText(details)}
        self.show_banner(_ERROR_BANNER_TOPIC, text, copy_actions if details else None, severity="danger")

    def remove_error_banner(self) -> None:
        """Remove the banner from `show_error_banner`, if there is one."""
        self.remove_banner(_ERROR_BANNER_TOPIC)

    def remove_banner(self, topic: str) -> None:
        """Remove the banner for `topic`, if there is one."""
        if topic in self._banners:
            _, banner = self._banners.pop(topic)
            banner.hide()
            banner.deleteLater()
            self.setVisible(bool(self._banners))


def _announce_to_screen_reader(text_label: QLabel) -> None:
    from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent  # too slow to load at start-up

    QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(text_label, text_label.text()))
