"""Memoisation inside a graph, so that a new question about the last photos does not encode them again.

It is made of stock ops, so it works in any server. A result is the same bytes whether it is computed or recalled.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

SLOTS = 8


class Memos:
    """Makes memoised functions. An export must keep its `tables`, which are saved empty."""

    def __init__(self) -> None:
        self.tables: list[Any] = []

    def of(self, function: Callable[..., Any], specs: Sequence[Any], slots: int = SLOTS) -> Any:
        """`function`, traced now. A result takes the slot that its inputs' fingerprint picks, whatever was there."""
        compute = tf.function(function, specs, autograph=False)
        shapes = compute.get_concrete_function().structured_outputs
        parts = tf.nest.flatten(shapes)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, [""] * (1 + len(parts)))
        self.tables.append(table)

        def recall(*inputs: Any) -> Any:
            key = tf.io.serialize_tensor(tf.concat([*map(_fingerprint, inputs), *map(_shape, inputs)], axis=0))
            slot = tf.strings.to_hash_bucket_fast([key], slots)
            stored = table.lookup(slot)[0]

            def recalled() -> list[Any]:
                return [
                    tf.ensure_shape(tf.io.parse_tensor(stored[1 + index], part.dtype), part.shape)
                    for index, part in enumerate(parts)
                ]

            def computed() -> list[Any]:
                results = tf.nest.flatten(compute(*inputs))
                # One entry, so that no other request can see a key beside another's results.
                table.insert(slot, [[key, *map(tf.io.serialize_tensor, results)]])
                return results

            results = tf.cond(stored[0] == key, recalled, computed)
            return tf.nest.pack_sequence_as(shapes, tf.nest.flatten(results))

        return tf.function(recall, specs, autograph=False)


def _fingerprint(tensor: Any) -> Any:
    return tf.bitcast(tf.fingerprint(tensor[None]), tf.int64)


def _shape(tensor: Any) -> Any:
    return tf.shape(tensor, tf.int64)
