"""aiohttp in a thread of its own, with bounds and a way to drain. It carries both the REST API and the page."""

import asyncio
import functools
import json
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

MAX_CONNECTIONS = 256
_SILENCE_SECONDS = 30

# A malformed request is answered 400, and is the caller's business.
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class HttpServer:
    """Listens as soon as it is made, on `port`, or raises `OSError`.

    Args:
        answer: gets each request before its body is read, must not block, and is cancelled if the caller hangs up.
            aiohttp's HTTP exceptions are sent as `{"error": their text}`.
        port: 0 for any free one.
        max_bytes, max_fields: the largest body, and the most parts of a form. More is answered 413, with `too_large`.
        headers: added to every answer.
    """

    def __init__(
        self,
        answer: Callable[[web.BaseRequest], Awaitable[web.Response]],
        host: str,
        port: int,
        *,
        max_bytes: int,
        max_fields: int = 1_000,
        too_large: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._answer, self._too_large = answer, too_large
        self._limits: dict[str, Any] = {"client_max_size": max_bytes, "client_max_fields": max_fields}
        self._headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
        self._under_way: set[asyncio.Task[Any]] = set()
        self._draining = False
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, dualstack_ipv6=host == "::"
        )
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="http", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()

    def drain(self, seconds: float) -> None:
        """Takes no more requests, gives those under way `seconds` to finish, and stops."""
        asyncio.run_coroutine_threadsafe(self._drain(seconds), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, listener: socket.socket) -> None:
        server = _BoundedServer(
            self._handle,
            request_factory=functools.partial(web.BaseRequest, loop=self._loop, **self._limits),
            handler_cancellation=True,
            keepalive_timeout=_SILENCE_SECONDS,
            lingering_time=_SILENCE_SECONDS,  # A refused body is skipped, since most clients listen only after sending.
            auto_decompress=False,
            access_log=None,
            logger=_log,
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        self._site = web.SockSite(self._runner, listener, backlog=MAX_CONNECTIONS)
        await self._site.start()

    async def _drain(self, seconds: float) -> None:
        self._draining = True
        await self._site.stop()
        if self._under_way:  # aiohttp's own shutdown stops reading, which would strand an upload.
            await asyncio.wait(self._under_way, timeout=seconds)
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        task = asyncio.current_task()  # It goes on to send the answer.
        assert task is not None
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        try:
            if self._draining:
                raise web.HTTPServiceUnavailable(text="The server is shutting down.")
            if (request.content_length or 0) > request.client_max_size:
                raise web.HTTPRequestEntityTooLarge(request.client_max_size)
            response = await self._answer(request)
        except web.HTTPException as error:
            response = json_response({"error": self._too_large if error.status == 413 else error.text}, error.status)
        response.headers.update(self._headers)
        if self._draining:
            response.force_close()
        return response


class _BoundedServer(web.Server):
    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.write(b"HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            transport.close()


async def invite_body(request: web.BaseRequest) -> None:
    """Call before reading a body: some clients, such as curl, hold a large one back until they are asked for it."""
    if request.version == HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # The answer itself has not begun.


async def read_body(request: web.BaseRequest) -> bytearray:
    """The whole body. Unlike `request.read`, it gives up on a caller who falls silent."""
    await invite_body(request)
    body = bytearray()
    try:
        while piece := await asyncio.wait_for(request.content.readany(), _SILENCE_SECONDS):
            body += piece
            if len(body) > request.client_max_size:
                raise web.HTTPRequestEntityTooLarge(request.client_max_size)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"No more of the body came for {_SILENCE_SECONDS} seconds.") from None
    except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise web.HTTPBadRequest(text="The body's length is malformed.") from None
    return body


def json_response(content: Any, status: int = 200) -> web.Response:
    """`content` as one line of JSON, with dataclasses as objects."""
    return web.Response(
        body=f"{json.dumps(content, default=vars)}\n".encode(), status=status, content_type="application/json"
    )
