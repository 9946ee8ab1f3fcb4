"""The list of configured endpoints, and the selection of one of them."""

from msgspec.structs import replace

from workbench.settings.schema import ANTHROPIC_URL, Settings


def list_endpoints(settings: Settings) -> list[str]:
    """Return ANTHROPIC_URL, followed by all other endpoints in `settings` in sorted order."""
    return [ANTHROPIC_URL, *sorted({settings.endpoint, *settings.other_endpoints} - {ANTHROPIC_URL})]


def select_endpoint(settings: Settings, endpoint: str) -> Settings:
    """Return `settings` with `endpoint` selected. The previous selection remains in `list_endpoints`."""
    other_endpoints = [other for other in list_endpoints(settings) if other not in (endpoint, ANTHROPIC_URL)]
    return replace(settings, endpoint=endpoint, other_endpoints=other_endpoints)


def remove_endpoint(settings: Settings, endpoint: str) -> Settings:
    """Return `settings` with `endpoint` removed from `other_endpoints`.

    `settings.endpoint` is not changed, so that requests are sent only to a server that the user selected.
    """
    other_endpoints = [other for other in settings.other_endpoints if other != endpoint]
    return replace(settings, other_endpoints=other_endpoints)
