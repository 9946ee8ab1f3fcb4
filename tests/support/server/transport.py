"""HTTP/1.1 transport with keep-alive, and with scripted delays and faults in event streams."""

import json
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from tests.support.server.request import Request
from tests.support.server.responses import StreamFault, StreamGate

_POLL_INTERVAL_SECONDS = 0.01  # between checks for shutdown


class HttpListener(socketserver.ThreadingTCPServer):
    """Serves loopback on background threads, calling `request_callback(request, handler)` per request."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, request_callback, port):
        super().__init__(("127.0.0.1", port), ConnectionHandler)
        self.request_callback = request_callback
        self.is_closing = False
        self.sockets = []
        threading.Thread(target=self.serve_forever, args=[_POLL_INTERVAL_SECONDS], daemon=True).start()

    def drop_connections(self):
        """Shut down every client connection."""
        for connection in tuple(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        """Stop serving, abort the streams that are paused at a gate, and close all sockets."""
        self.is_closing = True
        self.shutdown()
        self.drop_connections()
        self.server_close()


class ConnectionHandler(BaseHTTPRequestHandler):
    """Reads the requests on one connection and writes their responses."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sockets.append(self.connection)
        with suppress(ConnectionError):  # Clients disconnect when a turn is stopped.
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.request_callback(Request(self.command, self.path, headers, body), self)

    do_GET = do_POST

    def send_json(self, value, status=200, headers=None):
        """Send `value` as a complete JSON response."""
        self.send_bytes(json.dumps(value).encode(), "application/json", status, headers)

    def send_bytes(self, body, content_type, status=200, headers=None):
        """Send `body` as a complete response."""
        content_headers = {"content-type": content_type, "content-length": len(body)}
        self.wfile.write(_encode_headers(status, content_headers | (headers or {})) + body)

    def send_events(self, events, chunk_interval):
        """Stream `events`, with `chunk_interval` seconds after each delta.

        Events are buffered and sent in one write, up to the next gate or delay.
        """
        header_bytes = _encode_headers(
            200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        )
        pending_events, deadline = [], time.monotonic()

        def flush_events(terminator=b""):
            nonlocal header_bytes
            if pending_events or terminator:
                data = b"".join(pending_events)
                self.wfile.write(
                    header_bytes + (b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + terminator
                )
                header_bytes = b""
                pending_events.clear()

        for event in events:
            match event:
                case StreamGate():
                    flush_events()
                    self._wait_for_release(event)
                    deadline = time.monotonic()
                case StreamFault(kind="disconnect"):
                    flush_events()
                    raise ConnectionAbortedError
                case StreamFault():
                    if event.error:
                        pending_events.append(_encode_event({"type": "error", "error": event.error}))
                    break
                case {"type": "content_block_delta"} if chunk_interval:
                    pending_events.append(_encode_event(event))
                    flush_events()
                    deadline += chunk_interval
                    time.sleep(max(deadline - time.monotonic(), 0))
                case _:
                    pending_events.append(_encode_event(event))
        flush_events(terminator=b"0\r\n\r\n")

    def _wait_for_release(self, gate):
        gate.reached.set()
        while not gate.released.wait(_POLL_INTERVAL_SECONDS):
            if self.server.is_closing:
                raise ConnectionAbortedError


def _encode_headers(status, headers):
    lines = [f"HTTP/1.1 {status} Scripted", "request-id: req_scripted"]
    return "\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode()


def _encode_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
