"""The SDK-based Messages API client. Slow to import, so create one with `factory.create_client`."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anthropic
import msgspec

from workbench.common.errors import WorkbenchError
from workbench.common.http_config import create_ssl_context, get_proxy_url
from workbench.providers.anthropic.errors import translate_status_error
from workbench.providers.anthropic.stream_parser import synthesize_stream_events
from workbench.providers.base import ProviderError
from workbench.providers.model_info import ModelInfo, parse_model_info
from workbench.providers.pricing import calculate_usage_cost
from workbench.providers.stream_throttle import StreamThrottle
from workbench.runs.types import Json, Usage
from workbench.security.environment import get_environment_headers
from workbench.settings.keys import is_environment_endpoint

CONNECT_TIMEOUT_SECONDS = 10
LIST_MODELS_TIMEOUT_SECONDS = 15
DRAIN_TIMEOUT_SECONDS = 1


class AnthropicClient:
    """A `Provider` for Anthropic's API or a compatible server. It never retries a request.

    The constructor blocks while certificates load, and raises ProviderError if `api_key` is malformed or the
    proxy or certificate configuration is invalid.
    """

    def __init__(self, endpoint: str, api_key: str, idle_timeout_seconds: float) -> None:
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise ProviderError("key", "The API key is empty or contains invalid characters.")
        try:
            proxy_url, ssl_context = get_proxy_url(endpoint), create_ssl_context()
        except WorkbenchError as error:
            raise ProviderError("other", str(error)) from error
        self._endpoint_label = f"{endpoint} (through your proxy)" if proxy_url else endpoint
        self._idle_timeout_seconds = idle_timeout_seconds
        self._models: list[ModelInfo] | None = None
        self._sdk = anthropic.AsyncAnthropic(
            api_key=api_key,
            base_url=endpoint,
            max_retries=0,  # the agent loop retries instead, visibly and cancellably
            timeout=anthropic.Timeout(idle_timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
            open_telemetry=False,
            default_headers=_build_custom_headers(endpoint, api_key),
            http_client=anthropic.DefaultAsyncHttpxClient(
                # A redirect could send the conversation to a server that the user did not select.
                follow_redirects=False,
                verify=ssl_context,
                proxy=proxy_url,
                trust_env=False,
            ),
        )

    async def stream_response(self, body: bytes) -> AsyncGenerator[Json, None]:
        # Pass encoded bytes and read plain dicts: the SDK's typed layers cost more than the rest of a step.
        with self._translate_errors():
            event_stream = await self._sdk.post(
                "/v1/messages",
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with event_stream:
                if not await _is_streamed_response(event_stream):
                    for buffered_event in await self._read_unstreamed_events(event_stream):
                        yield buffered_event
                    return
                throttle, event_iterator = StreamThrottle(), aiter(event_stream)
                async for event in event_iterator:
                    if isinstance(event, dict):
                        yield event
                        if event.get("type") == "message_stop":
                            await _drain_stream(event_iterator)
                            return
                    await throttle.yield_to_event_loop()

    async def _read_unstreamed_events(self, event_stream: anthropic.AsyncStream[object]) -> list[Json]:
        """Convert the non-streamed JSON response of `event_stream` to stream events.

        The body is used instead of retrying, because a retry would be billed and return the same format.
        Raises APIStatusError for an error body, and ProviderError for any other body that is not a message.
        """
        with suppress(msgspec.DecodeError):
            match body := msgspec.json.decode(await event_stream.response.aread()):
                case {"content": list()}:
                    return synthesize_stream_events(body)
                case {"error": _}:
                    raise anthropic.APIStatusError("", response=event_stream.response, body=body)
        raise self._create_protocol_error()

    async def list_models(self) -> list[ModelInfo]:
        """Return the server's models, cached after the first success. Raises ProviderError on failure."""
        if self._models is None:
            with self._translate_errors():
                page = await self._sdk.get(
                    "/v1/models",
                    cast_to=object,
                    options={"params": {"limit": 1000}, "timeout": LIST_MODELS_TIMEOUT_SECONDS},
                )
            if not isinstance(page, dict) or not isinstance(page.get("data"), list):
                raise self._create_protocol_error()
            self._models = [model_info for entry in page["data"] if (model_info := parse_model_info(entry))]
        return self._models

    def calculate_cost(self, model_id: str, usage: Usage) -> float | None:
        return calculate_usage_cost(model_id, usage)

    async def close(self) -> None:
        """Close the client's HTTP connections."""
        await self._sdk.close()

    def _create_protocol_error(self) -> ProviderError:
        return ProviderError(
            "other", f"{self._endpoint_label} did not return a Messages API response. Check the endpoint URL."
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            raise translate_status_error(error) from error
        except anthropic.APITimeoutError as error:
            raise ProviderError(
                "transient",
                f"The request to {self._endpoint_label} timed out (idle timeout: "
                f"{self._idle_timeout_seconds:g} s, connect timeout: {CONNECT_TIMEOUT_SECONDS} s).",
            ) from error
        except anthropic.APIConnectionError as error:
            cause = str(error.__cause__ or "").rstrip(".") or "it was closed unexpectedly"
            raise ProviderError(
                "transient", f"The connection to {self._endpoint_label} failed: {cause}."
            ) from error
        except ValueError as error:  # invalid UTF-8 or JSON
            raise ProviderError("transient", f"{self._endpoint_label} sent a malformed response.") from error


async def _is_streamed_response(event_stream: anthropic.AsyncStream[object]) -> bool:
    """Return whether the HTTP response of `event_stream` consists of server-sent events.

    Some gateways label a stream with their framework's default content type, so for a JSON or HTML content
    type the start of the body is checked.
    """
    content_type = event_stream.response.headers.get("content-type", "")
    has_document_content_type = re.search("/json|/html", content_type)
    return not has_document_content_type or (await event_stream.response.aread()).startswith(b"event:")


async def _drain_stream(events: AsyncIterator[object]) -> None:
    """Discard the remaining `events` for up to DRAIN_TIMEOUT_SECONDS, so that the connection is reused."""
    with suppress(anthropic.APIError, ValueError, TimeoutError):
        async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
            async for _ in events:
                pass


def _build_custom_headers(endpoint: str, api_key: str) -> dict[str, Any]:
    """Return the custom headers to send to `endpoint`.

    The environment's custom headers often contain a gateway's key, and by default the SDK sends them to every
    endpoint. Unless `endpoint` is the environment's endpoint, each one is therefore overridden: Authorization
    with `api_key`, and the others with `anthropic.omit`.
    """
    headers = get_environment_headers()
    if is_environment_endpoint(endpoint):
        return headers
    return {
        name: f"Bearer {api_key}" if name.lower() == "authorization" else anthropic.omit for name in headers
    }
