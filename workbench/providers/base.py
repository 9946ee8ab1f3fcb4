"""The interface between the agent loop and a model provider, real or scripted."""

from collections.abc import AsyncGenerator
from typing import Protocol

from workbench.common.errors import WorkbenchError
from workbench.providers.model_info import ModelInfo
from workbench.runs.types import FailureKind, Json, Usage

KEY_HINT_MESSAGE = (
    "Change it in Settings or with “workbench key set”, or in ANTHROPIC_API_KEY if that is set."
)


class ProviderError(WorkbenchError):
    """A failed provider request. `kind` classifies the failure and determines whether it is retried.

    `retry_after_seconds` is the server's Retry-After delay, and `context_window` is the size in tokens that
    an overflow error reported. Each is None if the response did not specify it.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        retry_after_seconds: float | None = None,
        context_window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind
        self.retry_after_seconds = retry_after_seconds
        self.context_window = context_window


class Provider(Protocol):
    """A source of model responses, model metadata and prices."""

    def stream_response(self, body: bytes) -> AsyncGenerator[Json, None]:
        """Send the JSON request `body` and yield raw Messages API events. Raises ProviderError on failure."""

    async def list_models(self) -> list[ModelInfo]:
        """Return the available models. Raises ProviderError if the request fails."""

    def calculate_cost(self, model_id: str, usage: Usage) -> float | None:
        """Return the cost of `usage` in US dollars, or None if the prices of `model_id` are unknown."""
