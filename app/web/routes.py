"""From an upload to its answer, through the server's queue. The models are its own, or another server's."""

import functools
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aiohttp import web

from deixis.api.images import picture_in
from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.predictor import Predictor, require_signature, task_of
from deixis.serving.runtime.status import ServingError, invalid
from deixis.serving.server.http_server import Upload, json_response, read_parts
from deixis.serving.server.rest_api import Routes, outcome_of, rest_deadline
from deixis.serving.server.service import Service
from deixis.serving.server.workers import Job
from deixis.web.forms import FORMS, Form
from deixis.web.openapi import description

_UPLOAD_IT = "Upload one photo as the file `image` of a multipart form, as in: curl -F image=@photo.jpg"


def plain_routes(upstream: str | None = None) -> Routes:
    """With `upstream`, grpc[s]://HOST:PORT, they ask that server's models."""
    if upstream:
        try:
            Client.from_url(f"{upstream.rstrip('/')}/name", "").close()
        except DeixisError:
            raise DeixisError(f"--upstream can't be {upstream}. Write grpc[s]://HOST:PORT.") from None
    asking = {path: functools.partial(_ask, form, upstream) for path, form in FORMS.items()}
    return {**asking, "/v1/openapi.json": _describe_routes}


async def _describe_routes(_: Service, __: web.BaseRequest) -> web.Response:
    return json_response(description())


async def _ask(kind: type[Form], upstream: str | None, service: Service, request: web.BaseRequest) -> web.Response:
    if request.method != "POST":
        raise invalid(f"Send POST. {_UPLOAD_IT}")
    spec = protos.ModelSpec(name=task_of(request.path.rpartition("/")[2]))
    # As on TF Serving's routes, a request has its place in the queue before its body is read.
    with service.admitted(spec, "REST"), tempfile.TemporaryDirectory(prefix="deixis-upload-") as scratch:
        try:
            fields, uploads = await read_parts(request, Path(scratch))
            upload, form = _only_photo(fields, uploads), kind.read(fields)
            spec.name = form.model.partition("@")[0]
            work = functools.partial(_answer, form, upload, upstream, service, rest_deadline())
            with service.in_line(work) as future:
                return await outcome_of(future)
        except ServingError:
            raise
        except DeixisError as error:
            raise invalid(str(error)) from None


def _only_photo(fields: Sequence[tuple[str, str]], uploads: Sequence[Upload]) -> Upload:
    if any(name == "image" for name, _ in fields):
        raise invalid(f"The field `image` is text, and the server opens no URL or path. {_UPLOAD_IT}")
    if [each.field for each in uploads] != ["image"]:
        raise invalid(_UPLOAD_IT)
    return uploads[0]


def _answer(
    form: Form, upload: Upload, upstream: str | None, service: Service, deadline: float, job: Job[Any]
) -> web.Response:
    with ExitStack() as models:

        def opened(name: str, signature: str) -> Predictor:
            model: Predictor
            if upstream:
                client = Client.from_url(f"{upstream.rstrip('/')}/{name}", "", timeout=deadline - time.monotonic())
                model = models.enter_context(client)
            else:
                model = models.enter_context(service.turn(_spec_of(name), deadline, job))
            require_signature(signature, model.signatures(), name)
            return model

        # The sender's name for the file is only ever shown.
        return json_response(form.answer(picture_in(upload.path.read_bytes(), upload.filename), opened).to_dict())


def _spec_of(model: str) -> Any:
    name, _, version = model.partition("@")
    if version.isascii() and version.isdigit() and len(version) <= 18:
        return protos.ModelSpec(name=name, version={"value": int(version)})
    return protos.ModelSpec(name=name, version_label=version or None)
