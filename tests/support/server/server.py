"""The mock API server: its configuration, response queue and recorded requests."""

import threading
import traceback
from collections import Counter, deque
from dataclasses import replace
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from tests.support.server.media_validation import check_media
from tests.support.server.message_validation import check_history
from tests.support.server.models import MODELS, ModelSpec, describe_llama_model, describe_model
from tests.support.server.option_validation import (
    BINDING_BETA,
    check_cache_breakpoints,
    check_options,
    is_thinking_enabled,
)
from tests.support.server.request import RequestRejectedError, require_condition
from tests.support.server.responses import HttpErrorResponse, RawResponse, build_http_error, build_response
from tests.support.server.stream import ResponseStream, accumulate_message
from tests.support.server.thinking_signatures import check_binding
from tests.support.server.tokens import PromptCache, count_prompt_tokens, estimate_tokens
from tests.support.server.transport import HttpListener

API_KEY = "sk-ant-dummy-for-the-scripted-server"
LLAMA_MODEL = "local.gguf"
_MAX_BODY_BYTES = 32_000_000


class MockApiServer:
    """Listens from construction until its `with` block exits. Its attributes may be changed at any time."""

    def __init__(self, *, strict=True, port=0):
        # If False, requests are not validated and tokens are estimated from the body size, for benchmarks.
        self.strict = strict
        self.key = API_KEY  # None accepts any key.
        self.models = dict(MODELS)
        self.context_window = None  # in tokens; overrides the value of every model
        self.page_size = 1000  # the maximum models per page, regardless of the client's `limit`
        self.cache = PromptCache()
        self.requests = []  # POST /v1/messages, including rejected requests
        self.other_requests = []
        self.rejections = []  # the error message of each rejected entry in `requests`
        self._is_llama = False
        self._response_queue = deque()
        self._default_response = None
        self._allowed_rejections = []
        self._recorded_streams = []
        self._lock = threading.RLock()
        self._listener = HttpListener(self._handle_request, port)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def queue_responses(self, *responses):
        """Queue one item per request: a response, a fault, or a function from a `Request` to either."""
        self._response_queue.extend(responses)

    def set_default_response(self, response):
        """Send `response` whenever the queue is empty. With None, such requests are rejected."""
        self._default_response = response

    def allow_rejection(self, fragment):
        """Exclude rejections whose message contains `fragment` from `unexpected_rejections`."""
        self._allowed_rejections.append(fragment)

    def emulate_llama(self, context_window=8192):
        """Emulate llama.cpp: accept any model name, key and history, and stream overlapping blocks."""
        self._is_llama, self.key = True, None
        self.models = {LLAMA_MODEL: ModelSpec(context_window=context_window)}

    def drop_connections(self):
        """Shut down every client connection."""
        self._listener.drop_connections()

    @property
    def environment(self):
        """The environment variables that direct a client to this server."""
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": self.key or API_KEY}

    @property
    def connection_count(self):
        """The number of connections accepted so far, including closed ones."""
        return len(self._listener.sockets)

    @property
    def pending_response_count(self):
        return len(self._response_queue)

    @property
    def usage(self):
        """The token counts of all `requests`, summed by API field name."""
        totals = Counter()
        for request in self.requests:
            totals.update({name: value for name, value in request.usage.items() if isinstance(value, int)})
        return totals

    @property
    def unexpected_rejections(self):
        """The `rejections` that no `allow_rejection` call covers."""
        return [
            text
            for text in self.rejections
            if not any(fragment in text for fragment in self._allowed_rejections)
        ]

    def _handle_request(self, request, connection):
        path = urlsplit(request.path).path
        is_message_request = (request.method, path) == ("POST", "/v1/messages")
        (self.requests if is_message_request else self.other_requests).append(request)
        try:
            if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
                raise RequestRejectedError("invalid bearer token", 401)
            if is_message_request:
                self._send_response(request, connection)
            else:
                connection.send_json(self._handle_metadata_request(path, request))
        except RequestRejectedError as rejection:
            if is_message_request:
                self.rejections.append(str(rejection))
            error_fields = {"type": "exceed_context_size_error"} if "context size" in str(rejection) else {}
            self._send_error(connection, build_http_error(rejection.status, str(rejection), **error_fields))

    def _send_error(self, connection, response):
        envelope = {} if self._is_llama else {"type": "error", "request_id": "req_scripted"}
        connection.send_json(envelope | {"error": response.error}, response.status, response.headers)

    def _send_response(self, request, connection):
        with self._lock:
            stream = self._validate_request(request)
        response = self._pop_response(request)
        if isinstance(response, HttpErrorResponse):
            self._send_error(connection, response)
        elif isinstance(response, RawResponse):
            self._recorded_streams.append(response.body)
            connection.send_bytes(response.body, response.content_type, response.status)
        else:
            scripted_response = build_response(response)
            events = _record_usage(stream.iter_events(scripted_response), request)
            if _decode_request_summary(request).stream:
                connection.send_events(events, scripted_response.chunk_interval)
            else:
                connection.send_json(accumulate_message(events))

    def _pop_response(self, request):
        with self._lock:
            response = self._response_queue.popleft() if self._response_queue else self._default_response
        try:
            response = response(request) if callable(response) else response
        except Exception as error:
            raise RequestRejectedError(
                f"The response callback raised an exception: {traceback.format_exc()}"
            ) from error
        require_condition(response is not None, f"No response is queued for request {len(self.requests)}.")
        return response

    def _validate_request(self, request):
        if not self.strict:
            usage = {"input_tokens": estimate_tokens(len(request.raw_body))}
            return ResponseStream(_decode_request_summary(request).model, usage)
        if len(request.raw_body) > _MAX_BODY_BYTES:
            raise RequestRejectedError("Request exceeds the maximum size", 413)
        try:
            if self._is_llama:
                return self._validate_llama_request(request)
            return self._validate_anthropic_request(request)
        except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise RequestRejectedError(f"The request body is malformed: {error!r}") from error

    def _validate_llama_request(self, request):
        token_count = count_prompt_tokens(request)
        context_window = self._get_model(LLAMA_MODEL).context_window
        require_condition(
            token_count <= context_window,
            f"request ({token_count} tokens) exceeds the available context size ({context_window} tokens)",
        )
        return ResponseStream(
            LLAMA_MODEL, {"input_tokens": token_count, "cache_read_input_tokens": 0}, is_llama=True
        )

    def _validate_anthropic_request(self, request):
        body = request.body
        model = self._get_model(body["model"])
        check_options(request, model)
        check_history(request, model)
        check_cache_breakpoints(request)
        check_media(request, model)
        position, dropped_paths = check_binding(request, model, self._recorded_streams)
        token_count = count_prompt_tokens(request)
        require_condition(
            token_count <= model.context_window,
            f"prompt is too long: {token_count} tokens > {model.context_window} maximum",
        )
        default_display = "omitted" if model.thinks_by_default else "summarized"
        display = body.get("thinking", {}).get("display") or default_display
        transformations = [
            {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
            for path in dropped_paths
        ]
        return ResponseStream(
            body["model"],
            self.cache.record_request(request, model),
            position,
            display if is_thinking_enabled(body, model) else "off",
            {"input_transformations": transformations} if BINDING_BETA in request.betas else {},
        )

    def _get_model(self, model_id):
        if model_id not in self.models:
            raise RequestRejectedError(f"model: {model_id}", 404)
        model = self.models[model_id]
        return replace(model, context_window=self.context_window or model.context_window)

    def _handle_metadata_request(self, path, request):
        if path == "/v1/messages/count_tokens":
            return {"input_tokens": count_prompt_tokens(request)}
        if path == "/v1/models":
            return self._build_model_page(parse_qs(urlsplit(request.path).query))
        if path.startswith("/v1/models/") and not self._is_llama:
            model_id = unquote(path.removeprefix("/v1/models/"))
            return describe_model(model_id, self._get_model(model_id))
        raise RequestRejectedError("Not found", 404)

    def _build_model_page(self, query):
        model_ids = list(self.models)
        if self._is_llama:
            return {
                "object": "list",
                "data": [describe_llama_model(name, self._get_model(name)) for name in model_ids],
            }
        start = model_ids.index(query["after_id"][0]) + 1 if "after_id" in query else 0
        page = model_ids[start : start + min(int(query.get("limit", [20])[0]), self.page_size)]
        return {
            "data": [describe_model(name, self._get_model(name)) for name in page],
            "has_more": start + len(page) < len(model_ids),
            "first_id": page[0] if page else None,
            "last_id": page[-1] if page else None,
        }


class _RequestSummary(msgspec.Struct):
    model: str
    stream: bool = False


def _decode_request_summary(request):
    """Decode only `model` and `stream`. Decoding the messages would add to the benchmark timings."""
    return msgspec.json.decode(request.raw_body, type=_RequestSummary)


def _record_usage(events, request):
    for event in events:
        if isinstance(event, dict):
            request.usage = event.get("message", event).get("usage", request.usage)
        yield event
