"""What all signatures share: checked inputs, and rows that are answered one by one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

IMAGE_BYTES = tf.TensorSpec([None], tf.string)
STRING_ROWS = tf.TensorSpec([None, None], tf.string)
COUNTS = tf.TensorSpec([None], tf.int32)


def signature(function: Callable[..., dict[str, Any]], **inputs: Any) -> Any:
    """Traces `function`, whose named `inputs` all have the batch axis first."""
    specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in inputs.items()]

    def checked(*tensors: Any) -> dict[str, Any]:
        with tf.control_dependencies(_shape_checks(specs, tensors)):
            tensors = tuple(map(tf.identity, tensors))
        rows = tf.shape(tensors[0])[0]
        same_rows = tf.reduce_all([tf.shape(tensor)[0] == rows for tensor in tensors])
        return function(*after([require(same_rows, "every input must have one row for each photo")], *tensors))

    return tf.function(checked, autograph=False).get_concrete_function(*specs)


def _shape_checks(specs: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    """A server does not enforce declared shapes. Unlike an assertion, `ensure_shape` is never folded away."""
    return [
        tf.ensure_shape(tensor, spec.shape, name=f"{spec.name}_shape")
        for spec, tensor in zip(specs, tensors, strict=True)
    ]


def require(condition: Any, message: str) -> Any:
    """Fails the request with INVALID_ARGUMENT."""
    return tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])


def after(checks: Sequence[Any], *tensors: Any) -> list[Any]:
    """The same tensors, which can be used only once `checks` have passed."""
    with tf.control_dependencies(checks):
        return [tf.identity(tensor) for tensor in tensors]


def for_each_row(answer: Callable[..., dict[str, Any]], inputs: Sequence[Any], outputs: Mapping[str, Any]) -> Any:
    """One photo is decoded at a time, and no row can affect another. `outputs` are specs of one row."""
    return tf.map_fn(lambda row: answer(*row), tuple(inputs), fn_output_signature=dict(outputs), parallel_iterations=1)


def output_specs(function: Any) -> dict[str, Any]:
    """The type and rank of each named output of a `tf.function` with an input signature."""
    outputs = function.get_concrete_function().structured_outputs
    named = outputs if isinstance(outputs, dict) else outputs._asdict()
    return {name: tf.TensorSpec([None] * output.shape.rank, output.dtype) for name, output in named.items()}
