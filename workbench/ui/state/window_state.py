"""Saves and restores the window layout and the last run. The state is not critical, so errors are ignored."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.files import write_file_atomically
from workbench.runs.log import encode_line

_STATE_FILE_NAME = "window.json"


class WindowLayout(Struct):
    """The window geometry, splitter positions and side pane visibility. Field names are stored."""

    geometry: bytes = b""
    columns: bytes = b""  # the state of the main splitter
    inspector_rows: bytes = b""  # the state of the splitter between the timeline and the details
    runs_shown: bool = True
    inspector_shown: bool = True


class WindowState(Struct):
    """The content of the window state file. Field names are stored."""

    layout: WindowLayout = msgspec.field(default_factory=WindowLayout)
    run: str = ""  # the id of the run that was current at exit


def load_window_state() -> WindowState:
    """Return the saved state, or the defaults if the file is missing or invalid."""
    try:
        return msgspec.json.decode((get_data_directory() / _STATE_FILE_NAME).read_bytes(), type=WindowState)
    except (OSError, ValueError):
        return WindowState()


def save_window_state(state: WindowState) -> None:
    """Save `state`, ignoring write errors."""
    with suppress(OSError):
        write_file_atomically(ensure_data_directory() / _STATE_FILE_NAME, encode_line(state), sync=False)
