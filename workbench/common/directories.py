"""Locations of the application's data directory and bundled resources."""

import os
from pathlib import Path


def get_data_directory() -> Path:
    """Return `WORKBENCH_HOME` if set, otherwise the platform's user data directory. It may not exist."""
    if override := os.environ.get("WORKBENCH_HOME"):
        return Path(override).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("workbench", appauthor=False)


def ensure_data_directory(name: str = "") -> Path:
    """Return the data directory or its subdirectory `name`, creating it with mode 0700 if necessary."""
    root = get_data_directory()
    path = root / name
    if not path.is_dir():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def get_resource_path(relative_path: str) -> Path:
    """Resolve `relative_path` in the resources directory: in the package, or next to it in a checkout."""
    package_directory = Path(__file__).parent.parent
    resource_directory = package_directory / "resources"
    if not resource_directory.is_dir():
        resource_directory = package_directory.parent / "resources"
    return resource_directory / relative_path
