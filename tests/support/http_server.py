"""A static HTTP or HTTPS server on loopback."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StaticHttpServer(ThreadingHTTPServer):
    """Serves the pages from `add_page` until its `with` block exits. `tls` is an optional `SSLContext`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self._scheme = "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add_page(self, path, body=b"", status=200, should_stall=False, **headers):
        """Serve `body` at `path`, and return its URL.

        Underscores in the names of `headers` become hyphens. If `should_stall` is true, the connection
        remains open after the body until the server closes.
        """
        self.pages[path] = (body.encode() if isinstance(body, str) else body, status, should_stall, headers)
        return f"{self._scheme}://{self.host}{path}"


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        body, status, should_stall, headers = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
        if should_stall:
            self.server.closing.wait()

    def log_message(self, *_):
        pass
