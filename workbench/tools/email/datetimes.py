"""Parsing of the meeting times that the model or the user enters."""

import re
from datetime import UTC, datetime

from workbench.common.errors import WorkbenchError

_TIME_OF_DAY_PATTERN = re.compile(r"\d[T ]\d\d:\d\d", re.IGNORECASE)


def parse_datetime(label: str, text: str) -> datetime:
    """Parse ISO 8601 `text` as an aware datetime, in the local time zone unless it has an offset.

    Raises WorkbenchError if `text` is invalid or is skipped by a daylight saving transition. `label` names
    the field in the error message.
    """
    try:
        if not _TIME_OF_DAY_PATTERN.search(text):  # `fromisoformat` would accept a bare date as midnight
            raise ValueError(text)
        parsed_datetime = datetime.fromisoformat(text.strip())
        aware_datetime = parsed_datetime if parsed_datetime.tzinfo else parsed_datetime.astimezone()
        aware_datetime.astimezone(UTC)  # raises OverflowError near `datetime.min` and `datetime.max`
    except (ValueError, OverflowError, OSError) as error:
        raise WorkbenchError(f"{label} must be a date and time, such as 2030-01-31 14:00.") from error
    if aware_datetime.time() != parsed_datetime.time():
        raise WorkbenchError(
            f"There is no {parsed_datetime:%H:%M} on {parsed_datetime:%Y-%m-%d} in the local time zone: "
            "the clocks go forward."
        )
    return aware_datetime
