"""The routes' OpenAPI description, made from their forms and from the results' own types."""

import functools
from typing import Any

from pydantic import TypeAdapter

from deixis import __version__
from deixis.web.forms import FORMS, Form

_IMAGE = {
    "type": "string",
    "format": "binary",
    "contentMediaType": "application/octet-stream",
    "description": "The photo's file: JPEG, PNG, HEIC, TIFF, AVIF, WebP, GIF or BMP.",
}
_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_REFUSALS = {
    "400": "A field is wrong, or the photo can't be read.",
    "404": "The model or version is not served.",
    "408": "The body stopped coming.",
    "413": "The request is too large.",
    "503": "The queue is full, or the server is stopping.",
    "504": "The answer took too long.",
}


@functools.cache
def description() -> dict[str, Any]:
    results, shared = TypeAdapter.json_schemas(
        [(path, "serialization", TypeAdapter(form.result)) for path, form in FORMS.items()],
        ref_template="#/components/schemas/{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "deixis", "version": __version__, "description": "Boxes are x, y, width, height in pixels."},
        "paths": {path: {"post": _operation(path, FORMS[path], result)} for (path, _), result in results.items()},
        "components": {"schemas": shared["$defs"] | {"Error": _ERROR}},
    }


def _operation(path: str, form: type[Form], result: dict[str, Any]) -> dict[str, Any]:
    fields = form.model_json_schema()
    fields |= {"properties": {"image": _IMAGE} | fields["properties"], "additionalProperties": False}
    fields["required"] = ["image", *fields.get("required", ())]
    refusals = {code: _response(why, {"$ref": "#/components/schemas/Error"}) for code, why in _REFUSALS.items()}
    return {
        "operationId": path.rpartition("/")[2],
        "summary": fields.pop("description"),
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": fields}}},
        "responses": {"200": _response("What `--json` prints.", {"type": "array", "items": result})} | refusals,
    }


def _response(meaning: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}
