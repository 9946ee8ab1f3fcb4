"""Fixtures and hooks for the custom Python tool tests."""

from tests.support.extension_harness import application, empty_secret_registry, pytest_asyncio_loop_factories  # noqa: F401 (fixtures and a hook)
