"""Loading and saving of the settings file, which several processes may share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import read_json, write_file_atomically
from workbench.settings.schema import SETTINGS_FORMAT_VERSION, Limits, Settings

LOCK_TIMEOUT_SECONDS = 10


class _FormatHeader(msgspec.Struct):
    format: int = SETTINGS_FORMAT_VERSION


def get_settings_path() -> Path:
    """Return the path of the settings file, which may not exist."""
    return get_data_directory() / "settings.json"


def load_settings() -> Settings:
    """Read the settings file, or return the defaults if it does not exist.

    An invalid file raises WorkbenchError instead of yielding the defaults, because it may contain deny rules.
    """
    return _read_settings_file()[0]


def update_settings(transform: Callable[[Settings], Settings]) -> Settings:
    """Apply `transform` to the latest saved settings, then save and return the result.

    Blocks on a file lock for up to LOCK_TIMEOUT_SECONDS, so that no process overwrites another's update.
    On failure, raise WorkbenchError and leave the file unchanged.
    """
    from filelock import FileLock

    try:
        with FileLock(ensure_data_directory("locks") / "settings", timeout=LOCK_TIMEOUT_SECONDS):
            current_settings, raw_settings = _read_settings_file()
            updated_settings = transform(current_settings)
            fields = msgspec.to_builtins(updated_settings)
            msgspec.convert(fields, Settings)  # validate, so that the saved file can be loaded again
            text = json.dumps(raw_settings | fields, indent=2, ensure_ascii=False) + "\n"
            # An unpaired surrogate, as in a path that is not UTF-8, is written as a JSON escape.
            write_file_atomically(get_settings_path().resolve(), text.encode(errors="backslashreplace"))
    except (OSError, msgspec.ValidationError) as error:
        raise WorkbenchError(f"The settings could not be saved and are unchanged: {error}") from error
    return updated_settings


def save_settings(**fields: Any) -> Settings:
    """Set `fields` through `update_settings`, and return the new settings."""
    return update_settings(lambda settings: msgspec.structs.replace(settings, **fields))


def _read_settings_file() -> tuple[Settings, dict[str, Any]]:
    """Return the settings and the raw JSON object, whose unknown keys are preserved on saving."""
    path = get_settings_path()
    try:
        raw_settings = read_json(path)
        if msgspec.convert(raw_settings, _FormatHeader).format > SETTINGS_FORMAT_VERSION:
            raise WorkbenchError(f"{path} was saved by a newer Workbench. Update Workbench to use it.")
        settings = msgspec.convert(raw_settings, Settings)
        _reject_misspelled_keys(raw_settings)
        return settings, raw_settings
    except FileNotFoundError:
        return Settings(), {}
    except (OSError, ValueError) as error:
        raise WorkbenchError(f"{path} cannot be used: {error}. Correct or move the file.") from error


def _reject_misspelled_keys(raw_settings: dict[str, Any]) -> None:
    """Raise ValueError if `raw_settings` has an unknown limit, or an unknown key similar to a known one.

    Otherwise a typo such as "Rules" would silently disable the user's deny rules.
    """
    # `Limits` cannot forbid unknown fields, because run logs also store it and must tolerate them.
    if unknown_keys := raw_settings.get("limits", {}).keys() - Limits.__struct_fields__:
        raise ValueError(f'"{min(unknown_keys)}" is not one of the limits')
    for key in raw_settings.keys() - Settings.__struct_fields__:
        from difflib import get_close_matches

        if close_matches := get_close_matches(key.lower(), Settings.__struct_fields__, n=1, cutoff=0.85):
            raise ValueError(f'"{key}" should be "{close_matches[0]}"')
