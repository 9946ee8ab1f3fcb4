"""Displays and logs unhandled exceptions, so that they do not terminate the window."""

import asyncio
import logging
import sys
import threading
from contextlib import suppress
from typing import Any

from workbench.common.directories import ensure_data_directory
from workbench.security.masking import mask_text
from workbench.ui.tasks import logger, report_error

ERROR_LOG_FILE_NAME = "errors.log"
MAX_ERROR_LOG_BYTES = 1_000_000


class _ErrorLogHandler(logging.Handler):
    """Appends records to the error log with secrets masked. The file is created by the first record."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            path = ensure_data_directory() / ERROR_LOG_FILE_NAME
            if path.exists() and path.stat().st_size > MAX_ERROR_LOG_BYTES:
                path.replace(path.with_suffix(".old.log"))
            with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                print(mask_text(self.format(record)), file=file)


def install_exception_handlers(loop: asyncio.AbstractEventLoop) -> None:
    """Report unhandled exceptions from Qt slots, threads and `loop`, and log warnings to the error log."""
    handler = _ErrorLogHandler(logging.WARNING)
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    # PySide passes an exception raised in a slot to `sys.excepthook`.
    sys.excepthook = lambda exception_type, error, traceback: report_error(error)
    threading.excepthook = lambda hook_args: report_error(
        hook_args.exc_value or RuntimeError(hook_args.exc_type)
    )
    loop.set_exception_handler(_handle_loop_exception)


def _handle_loop_exception(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if error := context.get("exception"):
        report_error(error)
    else:
        logger.error("%s", context["message"])
