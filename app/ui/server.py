"""Serves the page on loopback, and takes requests only from it."""

import asyncio
import functools
import secrets
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from importlib import resources
from pathlib import Path
from typing import Any

from aiohttp import web

from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.serving.server.http_server import HttpServer, Upload, json_response, read_form
from deixis.ui.actions import Actions, Form

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**30
MAX_FILES = 1_000

_TOO_LARGE = f"That is too much at once. The limit is {MAX_REQUEST_BYTES // 2**30} GiB and {MAX_FILES:,} photos."
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("page", "asking", "stage")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def listen(actions: Actions, port: int) -> tuple[HttpServer, str]:
    """Starts to serve on `port`, or on any for 0. Returns the server, and the page's address with its token."""
    token = secrets.token_urlsafe(24)
    try:
        server = HttpServer(
            functools.partial(_answer, actions.by_name(), token),
            HOST,
            port,
            max_bytes=MAX_REQUEST_BYTES,
            max_fields=MAX_FILES + 10,
            too_large=_TOO_LARGE,
            headers=_HEADERS,
        )
    except (OSError, OverflowError) as error:
        raise DeixisError(f"Could not listen on {HOST}:{port} ({error}). Change --port.") from error
    return server, f"http://{HOST}:{server.port}/#{token}"  # Browsers never send what follows `#`.


async def _answer(actions: Mapping[str, Callable[[Form], Any]], token: str, request: web.BaseRequest) -> web.Response:
    """The page's files are no secret. Every action needs the token, which only the printed address holds."""
    # Another site could point a name of its own at loopback, and so count as the page's origin.
    if request.headers.get("Host", HOST).partition(":")[0].lower() not in (HOST, "localhost"):
        raise web.HTTPBadRequest(text=f"The page answers only as {HOST} or localhost.")
    if request.method == "GET" and request.path in _FILES:
        name, kind = _FILES[request.path]
        return web.Response(body=(resources.files("deixis.ui") / name).read_bytes(), content_type=kind, charset="utf-8")
    if not secrets.compare_digest(request.headers.get("Deixis-Token", "").encode(errors="replace"), token.encode()):
        raise web.HTTPForbidden(
            text="This page's address is out of date. Open the whole address that `deixis ui` printed."
        )
    if request.method != "POST" or not (action := actions.get(request.path.removeprefix("/"))):
        raise web.HTTPNotFound
    answer: Future[web.Response] = Future()
    answer.set_running_or_notify_cancel()
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="deixis-ui-"))
        try:
            fields, uploads = await read_form(request, Path(scratch))
        except OSError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        removal = cleanup.pop_all()  # The action keeps its photos even if the page is closed.

    def act() -> None:
        with removal:
            response = _act(action, fields, uploads, scratch)
        answer.set_result(response)

    threading.Thread(target=act, daemon=True).start()  # Ctrl-C would have to wait for a pool's thread.
    return await asyncio.wrap_future(answer)


def _act(action: Callable[[Form], Any], fields: dict[str, str], uploads: list[Upload], scratch: str) -> web.Response:
    """The action gets the photos under names of our own. Errors get the user's names back."""
    names = {each.path.with_suffix(".jpg"): each for each in uploads if each.field == "photo"}
    try:
        # The bytes decide the format, not the name.
        return json_response(action(Form(fields, [upload.path.rename(path) for path, upload in names.items()])))
    except (DeixisError, OSError) as error:
        message = str(error)
        for path, upload in names.items():
            message = message.replace(str(path), upload.filename or "The photo")
        return json_response({"error": message.replace(scratch, "The choice of photos")}, 400)
    except Exception as error:  # The page must hear of a bug too, or it could only say that nothing came.
        say(traceback.format_exc())
        return json_response({"error": f"deixis failed ({error!r}). Its terminal has the details."}, 500)
