"""Creation of Messages API clients. Defers importing the SDK, which takes about a second."""

import asyncio
from typing import TYPE_CHECKING

from workbench.common.startup import PYDANTIC_LOCK
from workbench.providers.base import KEY_HINT_MESSAGE, ProviderError
from workbench.providers.model_info import ModelInfo
from workbench.settings.schema import Settings

if TYPE_CHECKING:
    from workbench.providers.anthropic.client import AnthropicClient


async def create_client(
    endpoint: str, api_key: str, idle_timeout_seconds: float = Settings().silence_seconds
) -> "AnthropicClient":
    """Create a client for `endpoint` in a worker thread. The caller must close it.

    Raises ProviderError if `api_key` is malformed or the proxy or certificate configuration is invalid.
    """
    return await asyncio.to_thread(lambda: import_client_class()(endpoint, api_key, idle_timeout_seconds))


def import_client_class() -> "type[AnthropicClient]":
    """Import and return `AnthropicClient`. The first call blocks while the SDK loads."""
    with PYDANTIC_LOCK:
        from workbench.providers.anthropic.client import AnthropicClient
    return AnthropicClient


async def validate_api_key(endpoint: str, api_key: str) -> list[ModelInfo] | None:
    """Check `api_key` by listing models, which costs no tokens.

    Returns the models, or None if the server has no model list. Raises ProviderError if the server is
    unreachable or rejects the key.
    """
    # Use a new client, because a shared one may have cached the model list.
    client = await create_client(endpoint, api_key)
    try:
        return await client.list_models()
    except ProviderError as error:
        if error.kind == "key":
            # The user is already entering a key, so the hint on where to change it does not apply.
            hint = "Check that the key is complete and is for this server."
            raise ProviderError("key", str(error).replace(KEY_HINT_MESSAGE, hint)) from error
        # A gateway without a model list returns one of these errors after accepting the key.
        if error.kind not in ("model", "invalid"):
            raise
        return None
    finally:
        await client.close()
