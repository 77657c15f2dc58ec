"""HTTP/1.1 for the REST API and the metrics, with bounds on connections and bodies, and a way to drain."""

import json
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from deixis.core.errors import DeixisError
from deixis.serving.server import rest_api
from deixis.serving.server.metrics import METRICS_PATH
from deixis.serving.server.service import Service
from deixis.serving.server.settings import REST_TIMEOUT_SECONDS, ServerSettings

_MAX_CONNECTIONS = 256
_PIECE_BYTES = 2**20


class HttpServer(socketserver.ThreadingTCPServer):
    """Listens as soon as it is made, with a thread for each connection."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = _MAX_CONNECTIONS

    def __init__(self, service: Service, settings: ServerSettings, port: int) -> None:
        self.service, self.settings = service, settings
        self.draining = False
        self._connections = threading.BoundedSemaphore(_MAX_CONNECTIONS)
        self._idle = threading.Condition()
        self._requests = 0
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            super().__init__((settings.host, port), _Handler)
        except OSError as error:
            address = settings.address(port)
            raise DeixisError(f"Could not listen on {address} ({error.strerror}). Change --rest-port.") from error
        self.port: int = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def drain(self, seconds: float) -> None:
        """Takes no more requests, and waits for those under way."""
        self.draining = True
        self.shutdown()
        self.server_close()
        with self._idle:
            self._idle.wait_for(lambda: not self._requests, seconds)

    @contextmanager
    def under_way(self) -> Iterator[None]:
        with self._idle:
            self._requests += 1
        try:
            yield
        finally:
            with self._idle:
                self._requests -= 1
                self._idle.notify_all()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if self._connections.acquire(blocking=False):
            return True
        with suppress(OSError):
            request.sendall(b"HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._connections.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up whenever it likes.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    protocol_version = "HTTP/1.1"
    timeout = REST_TIMEOUT_SECONDS
    disable_nagle_algorithm = True  # Otherwise a body waits 40 ms for its header to be acknowledged.

    def do_GET(self) -> None:
        with self.server.under_way():
            turned_away = self.server.draining
            try:
                body = self._read_body()
            except ValueError:
                self.close_connection = True
                return self._send_json(400, {"error": "The body's length is malformed."})
            path = self.path.partition("?")[0]
            if turned_away:
                return self._send_json(503, {"error": "The server is shutting down."})
            if body is None:
                return self._send_json(413, {"error": f"The body is over {self.server.settings.max_request_mb} MB."})
            if path == METRICS_PATH:
                return self._send(200, "text/plain; version=0.0.4", self.server.service.metrics.page())
            return self._send_json(*rest_api.answer(self.server.service, self.command, path, body))

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are counted in the metrics, not logged."""

    def _read_body(self) -> bytes | None:
        """None if it is too large. It is still read, since most clients listen only after sending."""
        pieces, size = [], 0
        for piece in self._pieces():
            size += len(piece)
            if size <= self.server.settings.max_request_bytes:
                pieces.append(piece)
        return b"".join(pieces) if size <= self.server.settings.max_request_bytes else None

    def _pieces(self) -> Iterator[bytes]:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from self._read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(1_024).partition(b";")[0], 16):
            yield from self._read(size)
            self.rfile.readline(2)
        while self.rfile.readline(1_024).strip():  # Trailers.
            pass

    def _read(self, size: int) -> Iterator[bytes]:
        while size:
            if size < 0 or not (piece := self.rfile.read(min(size, _PIECE_BYTES))):
                raise ValueError(size)
            size -= len(piece)
            yield piece

    def _send_json(self, status: int, content: dict[str, Any]) -> None:
        self._send(status, "application/json", json.dumps(content) + "\n")

    def _send(self, status: int, content_type: str, text: str) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Content-Type-Options", "nosniff")
        if self.close_connection or self.server.draining:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)
