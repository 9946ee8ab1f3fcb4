"""Starts Workbench with a callback that runs when the window has been created."""

import pkgutil
import sys
from typing import Any

from workbench.__main__ import main
from workbench.diagnostics import qt_libraries


def launch_application(callback_name: str) -> None:
    """Run the `workbench` entry point, and pass its `CompositionRoot` to `callback_name` ("module:name").

    The hook is installed from `get_qt_error`, the last call before Qt is imported, so that Qt is imported
    under the same conditions as in a normal start.
    """
    original_check = qt_libraries.get_qt_error

    def check_qt_and_install_hook() -> str | None:
        if (error_message := original_check()) is None:
            _install_hook(callback_name)
        return error_message

    qt_libraries.get_qt_error = check_qt_and_install_hook
    del sys.argv[1:]
    main()


def _install_hook(callback_name: str) -> None:
    from workbench.ui import app

    original_open_window = app.open_window

    def open_window_and_notify(*arguments: Any, **options: Any) -> Any:
        composition_root = original_open_window(*arguments, **options)
        pkgutil.resolve_name(callback_name)(composition_root)
        return composition_root

    app.open_window = open_window_and_notify
