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
from deixis.serving.server.http_server import HttpServer, json_response, read_form
from deixis.ui.actions import Actions
from deixis.ui.form import ActionForm
from deixis.ui.wording import in_page_words

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**30
MAX_FILES = 1_000

_TOO_LARGE = f"That is too much at once. The limit is {MAX_REQUEST_BYTES // 2**30} GiB and {MAX_FILES:,} photos."
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_FILES = {
    f"/{file.name}".replace("/page.html", "/"): file
    for file in (resources.files("deixis.ui") / "static").iterdir()
    if file.name.rpartition(".")[2] in _TYPES
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data: blob:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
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


async def _answer(
    actions: Mapping[str, Callable[[ActionForm], Any]], token: str, request: web.BaseRequest
) -> web.Response:
    """The page's files are no secret. Every action needs the token, which only the printed address holds."""
    # Another site could point a name of its own at loopback, and so count as the page's origin.
    if request.headers.get("Host", HOST).partition(":")[0].lower() not in (HOST, "localhost"):
        raise web.HTTPBadRequest(text=f"The page answers only as {HOST} or localhost.")
    if request.method == "GET" and request.path in _FILES:
        file = _FILES[request.path]
        return web.Response(body=file.read_bytes(), content_type=_TYPES[file.name.rpartition(".")[2]], charset="utf-8")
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
            response = _act(action, ActionForm(fields, uploads), scratch)
        answer.set_result(response)

    threading.Thread(target=act, daemon=True).start()  # Ctrl-C would have to wait for a pool's thread.
    return await asyncio.wrap_future(answer)


def _act(action: Callable[[ActionForm], Any], form: ActionForm, scratch: str) -> web.Response:
    """400 tells the page that asking again won't help, and 503 that it may: the disk was full, say."""
    try:
        answer = action(form)
        return (
            web.Response(body=answer, content_type="image/jpeg") if isinstance(answer, bytes) else json_response(answer)
        )
    except (DeixisError, OSError) as error:
        message = in_page_words(str(error).replace(scratch, "your choice of photos"))
        return json_response({"error": message}, 400 if isinstance(error, DeixisError) else 503)
    except Exception as error:  # The page must hear of a bug too, or it could only say that nothing came.
        say(traceback.format_exc())
        return json_response({"error": f"deixis failed ({error!r}). Its terminal has the details."}, 500)
