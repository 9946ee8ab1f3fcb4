"""Fixtures for the tests of the mock API server."""

import pytest
from anthropic import Anthropic


@pytest.fixture
def client(server):
    """An official SDK client for `server`, with retries disabled."""
    with Anthropic(api_key=server.key, base_url=server.url, max_retries=0, timeout=30) as client:
        yield client
