"""Classification of Messages API errors, and the messages that explain them to the user."""

import re

from anthropic import APIStatusError

from workbench.providers.base import KEY_HINT_MESSAGE, ProviderError

# An error inside a stream has status 200, so only its type shows whether it is transient.
_TRANSIENT_ERROR_TYPES = (
    "overloaded_error",
    "rate_limit_error",
    "api_error",
    "timeout_error",
    "server_error",
)
_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"(prompt|input) is too long|exceed\w* (the )?(available )?context|context (length|size|window)", re.I
)
_CONTEXT_WINDOW_PATTERN = re.compile(r"(?:\d(?: tokens)? > |context size \(|maximum context length is )(\d+)")
_THINKING_BINDING_PATTERN = re.compile(
    r"bound to a different conversation|Invalid `signature`|cannot be modified"
)


def translate_status_error(error: APIStatusError) -> ProviderError:
    """Convert `error`, an HTTP error or in-stream error event, to a ProviderError of the matching kind."""
    status_code = error.status_code
    details = _unwrap_error_body(error.body)
    server_message = _extract_error_message(details)[:1000].strip().rstrip(".") or f"HTTP {status_code}"
    if error.error_code == "enforced_spend_limit_reached":
        return ProviderError(
            "billing", f"The account's spend limit is reached ({server_message}). Raise it, then continue."
        )
    if status_code == 402 or "credit balance is too low" in server_message:
        return ProviderError(
            "billing", f"The account's balance is empty ({server_message}). Add credit, then continue."
        )
    if status_code in (401, 403):
        return ProviderError("key", f"The server rejected the key ({server_message}). {KEY_HINT_MESSAGE}")
    if 300 <= status_code < 400:
        return ProviderError(
            "other", f"The endpoint returned a redirect ({server_message}). Use the final URL instead."
        )
    if status_code == 404:
        hint = "The model may be retired. Choose another, or check the endpoint URL."
        return ProviderError("model", f"The server did not find the model ({server_message}). {hint}")
    if status_code == 413 or (status_code != 429 and _CONTEXT_OVERFLOW_PATTERN.search(server_message)):
        match = _CONTEXT_WINDOW_PATTERN.search(server_message)
        context_window = int(match[1]) if match else None
        return ProviderError(
            "overflow",
            f"The request is too large for the model ({server_message}).",
            context_window=context_window,
        )
    is_transient = isinstance(details, dict) and details.get("type") in _TRANSIENT_ERROR_TYPES
    if status_code in (408, 409, 429) or status_code >= 500 or is_transient:
        return ProviderError(
            "transient",
            f"The server could not complete the request ({server_message}).",
            retry_after_seconds=_parse_retry_after(error),
        )
    if _THINKING_BINDING_PATTERN.search(server_message):
        return ProviderError(
            "binding", f"The server rejected the model's previous thinking ({server_message})."
        )
    return ProviderError("invalid", f"The server rejected the request: {server_message}.")


def _unwrap_error_body(body: object) -> object:
    """Return the error inside `body`. In a stream, llama.cpp omits the envelope and Ollama sends a string."""
    return body.get("error") or body if isinstance(body, dict) else body


def _extract_error_message(details: object) -> str:
    if isinstance(details, dict):
        return str(details.get("message") or details.get("detail") or details or "")
    text = str(details or "")
    return "" if text.lstrip().startswith("<") else text  # omit a proxy's HTML error page


def _parse_retry_after(error: APIStatusError) -> float | None:
    header_value = error.response.headers.get("retry-after", "")
    return float(header_value) if re.fullmatch(r"\d+(\.\d+)?", header_value) else None
