"""TF Serving's REST API and metrics page. Tensors come as JSON, by rows (`instances`) or by columns (`inputs`)."""

import asyncio
import base64
import functools
import json
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
from aiohttp import web
from google.protobuf import json_format

from deixis.core.errors import DeixisError
from deixis.serving.runtime import protos
from deixis.serving.runtime.session import DEFAULT_SIGNATURE
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.runtime.tensors import STRING, type_name
from deixis.serving.server.http_server import HttpServer, json_response, spooled_body
from deixis.serving.server.service import Service, Turn, expired
from deixis.serving.server.settings import METRICS_PATH, ServerSettings

Routes = Mapping[str, Callable[[Service, web.BaseRequest], Awaitable[web.Response]]]
"""Handlers by path, beside TF Serving's own. They raise `ServingError` to refuse."""

_DEADLINE_SECONDS = 30  # TF Serving's own.
_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata)?"
)
_BASE64 = re.compile(rb"(data:[\w/+.-]*;base64,)?[\w+/\r\n-]{32,}=*\s*")
_HTTP_STATUS = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.NOT_FOUND: 404,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
}
# The JSON values that each kind of array accepts.
_ACCEPTED: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}}


def start_rest(service: Service, settings: ServerSettings, port: int, routes: Routes | None = None) -> HttpServer:
    """Starts to answer on `port` of the settings' host, and returns the running server."""
    too_large = f"The body is over {settings.max_request_mb} MB."
    try:
        answer = functools.partial(_answer, service, routes or {})
        return HttpServer(answer, settings.host, port, max_bytes=settings.max_request_bytes, too_large=too_large)
    except OSError as error:
        address = settings.address(port)
        raise DeixisError(f"Could not listen on {address} ({error.strerror}). Change --rest-port.") from error


async def _answer(service: Service, routes: Routes, request: web.BaseRequest) -> web.Response:
    if request.method not in ("GET", "POST"):
        raise web.HTTPNotImplemented(text="Send GET or POST.")
    if request.path == METRICS_PATH:
        return web.Response(text=service.metrics.page(), content_type="text/plain; version=0.0.4")
    try:
        return await routes.get(request.path, _route)(service, request)
    except ServingError as error:
        error.__traceback__ = None  # With the future it makes a cycle, which would keep a refused photo in memory.
        return json_response({"error": error.message}, _HTTP_STATUS.get(error.code, 500))


async def _route(service: Service, request: web.BaseRequest) -> web.Response:
    path = request.rel_url.raw_path
    route = _ROUTE.fullmatch(path)
    if route is None or (request.method == "POST") != (route["action"] == ":predict"):
        raise ServingError(
            Code.INVALID_ARGUMENT if path.startswith("/v1/") else Code.NOT_FOUND,
            "Send POST /v1/models/NAME:predict, GET /v1/models/NAME or GET /v1/models/NAME/metadata.",
        )
    spec = protos.ModelSpec(name=unquote(route["name"]))
    if route["version"]:
        spec.version.value = int(route["version"])
    elif route["label"]:
        spec.version_label = unquote(route["label"])
    match route["action"]:
        case ":predict":
            return await _queue(service, spec, request)
        case "/metadata":
            spec, definitions = service.metadata(spec)
            return json_response({"model_spec": _as_json(spec), "metadata": {"signature_def": _as_json(definitions)}})
        case _:
            return json_response(_as_json(service.status(spec)))


async def _queue(service: Service, spec: Any, request: web.BaseRequest) -> web.Response:
    with service.admitted(spec, "REST"):  # First, so that only as many bodies are held as the queue has places.
        async with spooled_body(request) as body:
            with service.queued(spec, functools.partial(_predict, body), _DEADLINE_SECONDS) as future:
                return await outcome_of(future)


def rest_deadline() -> float:
    """By `time.monotonic`, for a request that is queued now."""
    return time.monotonic() + _DEADLINE_SECONDS


async def outcome_of(future: Future[web.Response]) -> web.Response:
    """Waits for queued work, which is refused if it has not begun by the deadline."""
    answer = asyncio.wrap_future(future)
    try:
        await asyncio.wait([answer], timeout=_DEADLINE_SECONDS)
        if future.cancel():
            raise expired()
        return await answer
    finally:
        answer.cancel()  # Or asyncio would log the error of a caller who has gone.


def _predict(body: IO[bytes], turn: Turn) -> web.Response:
    """A worker parses the body too, so that a waiting request takes no memory."""
    try:
        request = json.load(body)
    except (ValueError, RecursionError) as error:
        raise invalid(f"The body is not valid JSON: {error}.") from None
    if not isinstance(request, dict) or not isinstance(name := request.get("signature_name", ""), str):
        raise invalid("The body must be a JSON object, and its 'signature_name' a string.")
    name = name or DEFAULT_SIGNATURE
    inputs = _read_inputs(request, turn.session.signature(name).inputs)
    try:
        outputs = turn.predict(name, inputs)
    except ServingError as error:
        # Only after a refusal, since another model may well decode base64 itself.
        if error.code == Code.INVALID_ARGUMENT and (key := _left_in_base64(inputs)):
            raise invalid(f'{error} The input {key!r} holds base64 as plain text. Send {{"b64": "..."}}.') from None
        raise
    return json_response(_write_outputs(outputs, by_rows="instances" in request))


def _left_in_base64(inputs: Mapping[str, np.ndarray]) -> str | None:
    files = {name: array for name, array in inputs.items() if name.endswith("_bytes") and array.dtype == STRING}
    return next((name for name, array in files.items() if any(map(_BASE64.fullmatch, array.flat))), None)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _read_inputs(request: Mapping[str, Any], types: Mapping[str, np.dtype]) -> dict[str, np.ndarray]:
    if ("instances" in request) == ("inputs" in request):
        raise invalid("Send exactly one of 'instances' and 'inputs'.")
    if "inputs" in request:
        columns = _named(request["inputs"], types)
    else:
        if not isinstance(request["instances"], list) or not request["instances"]:
            raise invalid("'instances' must be a list with at least one row.")
        rows = [_named(row, types) for row in request["instances"]]
        columns = {name: [row[name] for row in rows] for name in types}
    return {name: _array(name, columns[name], dtype) for name, dtype in types.items()}


def _write_outputs(outputs: Mapping[str, np.ndarray], by_rows: bool) -> dict[str, Any]:
    """The response's body. A lone output loses its name."""
    columns = {name: _lists(name, array) for name, array in outputs.items()}
    if not by_rows:
        return {"outputs": next(iter(columns.values())) if len(columns) == 1 else columns}
    sizes = {array.shape[:1] for array in outputs.values()}
    if len(sizes) > 1 or () in sizes:
        raise invalid("The outputs share no first axis, so they have no rows. Send 'inputs', not 'instances'.")
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [row[0] if len(row) == 1 else dict(zip(columns, row, strict=True)) for row in rows]}


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"} and isinstance(value["b64"], str)


def _named(value: Any, types: Mapping[str, np.dtype]) -> dict[str, Any]:
    """Inputs by name. A lone input need not be named."""
    if len(types) == 1 and (not isinstance(value, dict) or _is_base64(value)):
        return dict.fromkeys(types, value)
    if not isinstance(value, dict) or value.keys() != types.keys():
        sent = ", ".join(sorted(value)) if isinstance(value, dict) else ""
        raise invalid(f"The signature takes the inputs {', '.join(types)}, but the request names {sent or 'none'}.")
    return value


def _array(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    shape, items = [], [value]
    while items and isinstance(items[0], list):
        shape.append(len(items[0]))
        if not all(isinstance(item, list) and len(item) == shape[-1] for item in items):
            raise invalid(f"The lists of the input {name!r} differ in length. Pad them to one shape.")
        items = [part for item in items for part in item]
    try:
        if dtype == STRING:
            items = [_bytes(item) for item in items]
        elif not set(map(type, items)) <= _ACCEPTED[dtype.kind]:
            raise ValueError("it has a value of another type")
        with np.errstate(over="ignore"):
            return np.array(items, dtype).reshape(shape)
    except (ValueError, OverflowError) as error:
        raise invalid(f"The input {name!r} must be {type_name(dtype)}: {error}.") from None


def _bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if not _is_base64(item):
        raise ValueError('a value is neither text nor {"b64": "..."}')
    digits = "".join(item["b64"].split())
    if digits.startswith("data:"):
        raise ValueError("its base64 is a data URL. Send only what follows the comma")
    if "-" in digits or "_" in digits:
        raise ValueError("its base64 is the URL-safe kind. Send the standard kind, with + and / for - and _")
    return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)


def _lists(name: str, array: np.ndarray) -> Any:
    if array.dtype == np.float32:  # By way of its shortest text, so that 0.1 is not 0.10000000149011612.
        return array.astype(str).astype(float).tolist()
    if array.dtype != STRING:
        return array.tolist()
    wrap = name.endswith("_bytes")
    items = [{"b64": base64.b64encode(item).decode()} if wrap else item.decode(errors="replace") for item in array.flat]
    return np.array(items, object).reshape(array.shape).tolist()
