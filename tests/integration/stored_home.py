"""Installs the home directory that version 0.1 saved in storage format 1."""

import shutil
from pathlib import Path

STORED_HOME_DIRECTORY = Path(__file__).with_name("format-1")


def install_stored_home(home):
    """Copy STORED_HOME_DIRECTORY into `home` and return the path of its run log."""
    shutil.copytree(STORED_HOME_DIRECTORY, home, dirs_exist_ok=True)
    return next(home.glob("runs/*"))
