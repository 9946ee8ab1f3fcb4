"""Desktop notifications for a user who is working in another application."""

import asyncio
import sys
from contextlib import suppress

from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from workbench.ui.tasks import spawn_task
from workbench.ui.theme.icons import load_app_icon

NOTIFICATION_TIMEOUT_SECONDS = 10


def show_desktop_notification(window: QWidget, title: str, body: str) -> None:
    """Show a notification and request attention for `window`, unless the application is active.

    Only `title` may contain text from a run, because Linux desktops interpret `body` as markup.
    """
    if QApplication.activeWindow() is not None:
        return
    QApplication.alert(window)
    if sys.platform == "linux":
        spawn_task(asyncio.to_thread(_send_dbus_notification, title, body))
    else:
        tray_icon = QSystemTrayIcon(load_app_icon(), window)
        tray_icon.messageClicked.connect(window.activateWindow)
        tray_icon.show()
        tray_icon.showMessage(title, body, load_app_icon(), NOTIFICATION_TIMEOUT_SECONDS * 1000)
        asyncio.get_running_loop().call_later(NOTIFICATION_TIMEOUT_SECONDS, tray_icon.deleteLater)


def _send_dbus_notification(title: str, body: str) -> None:
    """Send the notification over D-Bus. Qt can notify only through a tray icon, and GNOME has no tray."""
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    service_name = "org.freedesktop.Notifications"
    dbus_address = DBusAddress("/org/freedesktop/Notifications", service_name, service_name)
    timeout_ms = NOTIFICATION_TIMEOUT_SECONDS * 1000
    # Application name, id to replace, icon, summary, body, actions, hints and expiration timeout.
    arguments: tuple[object, ...] = ("Workbench", 0, "workbench", title, body, [], {}, timeout_ms)
    # These errors occur when there is no session bus.
    with suppress(KeyError, OSError, RuntimeError), open_dbus_connection() as bus:
        bus.send_and_get_reply(new_method_call(dbus_address, "Notify", "susssasa{sv}i", arguments), timeout=2)
