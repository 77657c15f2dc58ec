"""Tensors in the JSON of TF Serving's REST API: by rows (`instances`) or by columns (`inputs`)."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from deixis.serving.runtime.status import invalid
from deixis.serving.runtime.tensors import STRING, type_name

# The JSON values that each kind of array accepts.
_ACCEPTED: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}}


def read_inputs(request: Mapping[str, Any], types: Mapping[str, np.dtype]) -> dict[str, np.ndarray]:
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


def write_outputs(outputs: Mapping[str, np.ndarray], by_rows: bool) -> dict[str, Any]:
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
    return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)


def _lists(name: str, array: np.ndarray) -> Any:
    if array.dtype == np.float32:  # By way of its shortest text, so that 0.1 is not 0.10000000149011612.
        return array.astype(str).astype(float).tolist()
    if array.dtype != STRING:
        return array.tolist()
    wrap = name.endswith("_bytes")
    items = [{"b64": base64.b64encode(item).decode()} if wrap else item.decode(errors="replace") for item in array.flat]
    return np.array(items, object).reshape(array.shape).tolist()
