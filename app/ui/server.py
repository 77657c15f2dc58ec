"""Serves the page on loopback, and takes requests only from it."""

import json
import logging
import secrets
import socket
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from werkzeug.exceptions import Forbidden, HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.serving import BaseWSGIServer, make_server
from werkzeug.wrappers import Request, Response

from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.ui.actions import Actions, Form

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**30
MAX_FILES = 1_000

_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("page", "asking", "stage")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Request(Request):
    max_content_length = MAX_REQUEST_BYTES
    max_form_parts = MAX_FILES + 10
    # Another site could point a name of its own at loopback, and so count as the page's origin.
    trusted_hosts = [HOST, "localhost"]  # noqa: RUF012


class _Site:
    """The page's files are no secret. Every action needs the token, which only the printed address holds."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions.by_name()
        self.token = secrets.token_urlsafe(24)

    def __call__(self, environ: Any, start_response: Any) -> Any:
        with _Request(environ) as request:
            try:
                response = self._answer(request)
            except RequestEntityTooLarge:
                limits = f"{MAX_REQUEST_BYTES // 2**30} GiB and {MAX_FILES:,} photos"
                response = _json({"error": f"That is too much at once. The limit is {limits}."}, 413)
            except HTTPException as error:
                response = _json({"error": error.description}, error.code or 400)
            except (DeixisError, OSError) as error:
                response = _json({"error": str(error)}, 400)
            except Exception as error:  # The page must hear of a bug too, or it could only say that nothing came.
                say(traceback.format_exc())
                response = _json({"error": f"deixis failed ({error!r}). Its terminal has the details."}, 500)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        _ = request.host  # Raises for one that is not trusted.
        if request.method == "GET" and request.path in _FILES:
            name, kind = _FILES[request.path]
            return Response((resources.files("deixis.ui") / name).read_bytes(), mimetype=kind)
        if not secrets.compare_digest(request.headers.get("Deixis-Token", "").encode(), self.token.encode()):
            raise Forbidden("This page's address is out of date. Open the whole address that `deixis ui` printed.")
        if request.method != "POST" or not (action := self._actions.get(request.path.removeprefix("/"))):
            raise NotFound
        with _saved(request) as form:
            return _json(action(form), 200)


@contextmanager
def _saved(request: Request) -> Iterator[Form]:
    """The photos as files, under names of our own. Errors get the user's names back."""
    with tempfile.TemporaryDirectory(prefix="deixis-ui-") as scratch:
        uploads = {Path(scratch, f"{i:04}.jpg"): each for i, each in enumerate(request.files.getlist("photo"))}
        for path, upload in uploads.items():
            upload.save(path)  # The bytes decide the format, not the name.
        try:
            yield Form(request.form, list(uploads))
        except DeixisError as error:
            message = str(error)
            for path, upload in uploads.items():
                message = message.replace(str(path), upload.filename or "The photo")
            raise DeixisError(message.replace(scratch, "The choice of photos")) from error


def _json(content: Any, status: int) -> Response:
    return Response(json.dumps(content, default=vars), status, mimetype="application/json")


def listen(actions: Actions, port: int) -> tuple[BaseWSGIServer, str]:
    """A server that is ready for `serve_forever`, and the page's address. Browsers never send what follows `#`."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    site = _Site(actions)
    try:
        listener = socket.create_server((HOST, port))  # Werkzeug would end the program on a failure of its own.
    except (OSError, OverflowError) as error:
        raise DeixisError(f"Could not listen on {HOST}:{port} ({error}). Change --port.") from error
    with listener:
        server = make_server(HOST, port, site, threaded=True, fd=listener.fileno())
        return server, f"http://{HOST}:{listener.getsockname()[1]}/#{site.token}"
