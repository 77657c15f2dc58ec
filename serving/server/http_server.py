"""aiohttp in a thread of its own, with bounds and a way to drain. It carries both the REST API and the page."""

import asyncio
import functools
import json
import logging
import socket
import tempfile
import threading
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import IO, Any

from aiohttp import BadContentDispositionHeader, BodyPartReader, HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError, RawRequestMessage
from aiohttp.streams import EMPTY_PAYLOAD

from deixis.core.limits import MAX_BOXES, MAX_PHRASES

MAX_CONNECTIONS = 256
_SILENCE_SECONDS = 30
_PIECE_BYTES = 2**18

# A malformed request is answered 400, and is the caller's business.
_log = logging.getLogger(__name__)
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))
warnings.simplefilter("ignore", BadContentDispositionHeader)  # `read_form` parses that header itself.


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
        max_fields: int = MAX_BOXES + MAX_PHRASES + 100,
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
        for task in (left := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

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


class _Connection(web.RequestHandler):
    """aiohttp queues a fault in a body behind its request, whose handler would wait for the rest of that body."""

    _body: StreamReader = EMPTY_PAYLOAD

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        for message, body in self._messages:
            if isinstance(message, RawRequestMessage):
                self._body = body
            elif not self._body.is_eof():
                self._body.set_exception(message.exc)


class _BoundedServer(web.Server):
    def __call__(self) -> web.RequestHandler:
        return _Connection(self, loop=self._loop, **self._kwargs)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.write(b"HTTP/1.1 503 Too Many Connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            transport.close()


@dataclass(frozen=True)
class Upload:
    """A file from a form: its field's name, the sender's name for it, and where it was saved."""

    field: str
    filename: str
    path: Path


@asynccontextmanager
async def spooled_body(request: web.BaseRequest) -> AsyncIterator[IO[bytes]]:
    """The whole body. A large one waits on disk: a queue full of them would stretch the heap, which seldom shrinks."""
    with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as body:
        try:
            async with _reading(request) as pieces:
                async for piece in pieces(request.content.readany):
                    body.write(piece)
            body.seek(0)
        except OSError as error:
            raise web.HTTPServiceUnavailable(text=f"The server can't store the body: {error.strerror}.") from None
        yield body


async def read_form(request: web.BaseRequest, folder: Path) -> tuple[dict[str, str], list[Upload]]:
    """A multipart form's text fields, and its files, saved in `folder` under numbers. Any other body has neither."""
    fields, uploads = await read_parts(request, folder)
    return dict(fields), uploads


async def read_parts(request: web.BaseRequest, folder: Path) -> tuple[list[tuple[str, str]], list[Upload]]:
    """`read_form`, for a form whose fields may be repeated."""
    fields: list[tuple[str, str]] = []
    uploads: list[Upload] = []
    if request.content_type != "multipart/form-data":
        return fields, uploads
    async with _reading(request) as pieces:
        parts, count = await request.multipart(), 0
        while isinstance(part := await asyncio.wait_for(parts.next(), _SILENCE_SECONDS), BodyPartReader):
            if (count := count + 1) > request.client_max_fields:
                raise web.HTTPRequestEntityTooLarge(request.client_max_fields)
            header = Message()  # aiohttp's own parser fails on a file name with two semicolons.
            header["Content-Disposition"] = (
                part.headers.get("Content-Disposition", "").encode(errors="replace").decode()
            )
            name = str(header.get_param("name", "", "Content-Disposition"))
            content = pieces(functools.partial(part.read_chunk, _PIECE_BYTES))
            if (filename := header.get_filename()) is None:
                fields.append((name, b"".join([piece async for piece in content]).decode(errors="replace")))
                continue
            uploads.append(Upload(name, filename, folder / f"{len(uploads):04}"))
            with uploads[-1].path.open("wb") as file:
                async for piece in content:
                    file.write(piece)
    return fields, uploads


@asynccontextmanager
async def _reading(request: web.BaseRequest) -> AsyncIterator[Callable[..., AsyncIterator[bytes]]]:
    """Yields a way to call a reader until its end. aiohttp's own would wait for ever on a caller who falls silent."""

    async def pieces(read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
        while piece := await asyncio.wait_for(read(), _SILENCE_SECONDS):
            if request.content.total_bytes > request.client_max_size:
                raise web.HTTPRequestEntityTooLarge(request.client_max_size)
            yield piece

    # Some clients, such as curl, hold a large body back until they are asked for it.
    if request.version == HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # The answer itself has not begun.
    try:
        yield pieces
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"No more of the body came for {_SILENCE_SECONDS} seconds.") from None
    except (HttpProcessingError, web.RequestPayloadError, ConnectionError, ValueError):
        raise web.HTTPBadRequest(text="The body is malformed.") from None


def json_response(content: Any, status: int = 200) -> web.Response:
    """`content` as one line of JSON, with dataclasses as objects."""
    return web.Response(
        body=f"{json.dumps(content, default=vars)}\n".encode(), status=status, content_type="application/json"
    )
