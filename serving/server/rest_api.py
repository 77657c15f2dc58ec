"""TF Serving's REST API: from a method, a path and a body to a status and JSON."""

import json
import re
from typing import Any
from urllib.parse import unquote

from google.protobuf import json_format

from deixis.serving.runtime import protos
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.server import json_tensors
from deixis.serving.server.service import Service
from deixis.serving.server.settings import REST_TIMEOUT_SECONDS

_ROUTE = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata)?"
)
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


def answer(service: Service, method: str, path: str, body: bytes) -> tuple[int, dict[str, Any]]:
    try:
        return 200, _route(service, method, path, body)
    except ServingError as error:
        return _HTTP_STATUS.get(error.code, 500), {"error": error.message}


def _route(service: Service, method: str, path: str, body: bytes) -> dict[str, Any]:
    route = _ROUTE.fullmatch(path)
    if route is None or (method == "POST") != (route["action"] == ":predict"):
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
            with service.counted(spec, "REST"):
                return _predict(service, spec, body)
        case "/metadata":
            spec, definitions = service.metadata(spec)
            return {"model_spec": _as_json(spec), "metadata": {"signature_def": _as_json(definitions)}}
        case _:
            return _as_json(service.status(spec))


def _predict(service: Service, spec: Any, body: bytes) -> dict[str, Any]:
    try:
        request = json.loads(body)
        spec.signature_name = request.get("signature_name", "")
    except (ValueError, RecursionError) as error:
        raise invalid(f"The body is not valid JSON: {error}.") from None
    except (AttributeError, TypeError):
        raise invalid("The body must be a JSON object, and its 'signature_name' a string.") from None
    _, outputs = service.predict(
        spec, lambda signature: json_tensors.read_inputs(request, signature.inputs), REST_TIMEOUT_SECONDS
    )
    return json_tensors.write_outputs(outputs, by_rows="instances" in request)


def _as_json(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
