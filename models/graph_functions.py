"""Tracing a function once, for tensors of any size, and running it on one row at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf


def for_each(function: Callable[..., Any], rows: Sequence[Any], shared: Sequence[Any] = ()) -> Any:
    """`function` of one row of each of its first arguments, and of the rest whole, as a function of all the rows.

    `rows` and `shared` are the specs of those arguments. There must be a row. One at a time bounds the memory.
    """
    one_row = tf.nest.map_structure(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), list(rows))
    one = tf.function(lambda *given: function(*given), [*one_row, *shared], autograph=False)

    def every(*arguments: Any) -> Any:
        stacked, whole = arguments[: len(rows)], arguments[len(rows) :]
        specs = specs_of(one)
        return tf.map_fn(lambda row: one(*row, *whole), stacked, fn_output_signature=specs, parallel_iterations=1)

    return tf.function(every, [*rows, *shared], autograph=False)


def specs_of(function: Any) -> Any:
    """Those of what a `tf.function` with an input signature returns."""
    outputs = function.get_concrete_function().structured_outputs
    return tf.nest.map_structure(lambda output: tf.TensorSpec(output.shape, output.dtype), outputs)


def after_zeros(rows: Any) -> Any:
    """With a first row of zeros, false or empty strings, for the index 0 to mean "none"."""
    return tf.pad(rows, [[1, 0], *[[0, 0]] * (len(rows.shape) - 1)], constant_values=tf.zeros([], rows.dtype))


def pad_to(tensor: Any, size: Any, axis: int = 0) -> Any:
    """Pads with zeros, false or empty strings."""
    paddings = [[0, 0] for _ in tensor.shape]
    paddings[axis][1] = size - tf.shape(tensor)[axis]
    return tf.pad(tensor, paddings, constant_values=tf.zeros([], tensor.dtype))


@contextmanager
def unoptimised() -> Iterator[None]:
    """Turns off TensorFlow's graph optimiser, which takes seconds over thousands of small ops and saves little.

    It holds for the functions that are called or traced inside. `unoptimised()(function)` wraps one.
    """
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})


def string_table(entries: Mapping[str, Any], default: Any) -> Any:
    """A lookup table that an export must keep."""
    entries = entries or {"": default}  # TensorFlow refuses an empty one.
    keys = sorted(entries)
    values = tf.constant([entries[key] for key in keys], tf.constant(default).dtype)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.constant(keys, tf.string), values), default)


def joined_words(words: Any, is_kept: Any = True) -> Any:
    """The kept ones of `words` along their last axis, with a space between each two that are not empty."""
    spaced = tf.strings.reduce_join(tf.where(is_kept, words, ""), axis=-1, separator=" ")
    return tf.strings.strip(tf.strings.regex_replace(spaced, " +", " "))
