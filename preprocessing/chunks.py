"""Running a function over many rows in bounded memory, inside a graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_is_unchunked = ContextVar("is_unchunked", default=False)


@contextmanager
def unchunked() -> Iterator[None]:
    """What is traced inside takes all its rows at once, since ONNX has no loop whose results differ in size."""
    token = _is_unchunked.set(True)
    try:
        yield
    finally:
        _is_unchunked.reset(token)


def in_chunks(function: Callable[[slice], Any], rows: Any, at_once: Any, specs: Any) -> Any:
    """Joins what `function` gives for each slice of one or more `rows`. `specs` is its result's structure."""
    if _is_unchunked.get():
        return function(slice(None))
    at_once = tf.maximum(at_once, 1)
    count = (rows + at_once - 1) // at_once

    def extend(index: Any, arrays: list[Any]) -> tuple[Any, list[Any]]:
        parts = tf.nest.flatten(function(slice(index * at_once, (index + 1) * at_once)))
        return index + 1, [array.write(index, part) for array, part in zip(arrays, parts, strict=True)]

    flat = tf.nest.flatten(specs)
    empty = [tf.TensorArray(spec.dtype, count, infer_shape=False, element_shape=spec.shape) for spec in flat]
    _, arrays = tf.while_loop(lambda index, _: index < count, extend, (0, empty), parallel_iterations=1)
    joined = [tf.ensure_shape(array.concat(), spec.shape) for array, spec in zip(arrays, flat, strict=True)]
    return tf.nest.pack_sequence_as(specs, joined)
