"""The page of the plain HTTP routes, from their OpenAPI description."""

import json
from collections.abc import Iterator
from typing import Any

from deixis.web.forms import FORMS
from deixis.web.openapi import description
from docs.generator.markdown import table
from docs.generator.python import link

INTRODUCTION = """\
[`deixis serve`](../how-to/serve.md) has these routes, which take a multipart form and return what `--json` prints.
`GET /v1/openapi.json` describes them in OpenAPI 3.1.

The server never opens a URL or a path, and takes no clips here. `masks` needs a server that was started with `--masks`.
The routes share the other ones' [errors](serving.md#the-built-in-server)."""


def blocks() -> Iterator[str]:
    yield "# Plain HTTP routes"
    yield INTRODUCTION
    routes, fields = [], {}
    for path, methods in description()["paths"].items():
        operation, result = methods["post"], link(FORMS[path].result, "python.md")
        form = operation["requestBody"]["content"]["multipart/form-data"]["schema"]
        routes.append([f"`POST {path}`", operation["summary"], result])
        for name, field in form["properties"].items():
            row = (f"`{name}`", "required" if name in form["required"] else _default(field), field["description"])
            fields.setdefault(row, []).append(path.rpartition("/")[2])
    yield table(["route", "what it does", "returns a list of"], routes)
    rows = ([name, ", ".join(owners), *rest] for (name, *rest), owners in fields.items())
    yield table(["field", "of", "default", "meaning"], rows)


def _default(field: dict[str, Any]) -> str:
    default = field.get("default")
    return "" if default in (None, []) else "`" + json.dumps(default).strip('"') + "`"
