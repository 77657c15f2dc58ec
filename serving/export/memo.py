"""Memoisation inside a graph, so that a new question about the last photos does not encode them again.

It is made of stock ops, so it works in any server. A result is the same bytes whether it is computed or recalled.
Hashes only choose a slot: a result is recalled only if the photo and every other input equal those that made it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

SLOTS = 8
PIXEL_BUDGET = 128 * 2**20
"""In bytes. A photo may take only as many different slots as this would hold copies of it, and at least the first.

So however large the photos are, all slots but the first hold less than twice this between them.
"""


class Memos:
    """Makes memoised functions. An export must keep its `tables`, which are saved empty."""

    def __init__(self) -> None:
        # An entry is a photo and its token. As a variant it shares the decoder's buffer, and is never copied.
        self._photos = tf.lookup.experimental.MutableHashTable(tf.int64, tf.variant, tf.raw_ops.OptionalNone())
        self._token_of = tf.function(self._token, [tf.TensorSpec([None, None, 3], tf.uint8)], autograph=False)
        self.tables: list[Any] = [self._photos]

    def of(self, function: Callable[..., Any], specs: Sequence[Any], slots: int = SLOTS) -> Any:
        """`function`, traced now. It takes a photo, uint8 [H, W, 3], and then any small tensors.

        A result takes the slot that the hash of its inputs picks, whatever was there.
        """
        return self._memoised(function, specs, slots, lambda photo, *others: [self._token_of(photo), *others])

    def of_texts(self, function: Callable[[Any], Any], slots: int = SLOTS) -> Any:
        """As `of`, for a function of texts [T] alone, which are the same for every photo of a folder."""
        return self._memoised(function, [tf.TensorSpec([None], tf.string)], slots, lambda texts: [texts])

    def _memoised(
        self, function: Callable[..., Any], specs: Sequence[Any], slots: int, identity: Callable[..., list[Any]]
    ) -> Any:
        compute = tf.function(function, specs, autograph=False)
        shapes = compute.get_concrete_function().structured_outputs
        parts = tf.nest.flatten(shapes)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, [""] * (1 + len(parts)))
        self.tables.append(table)

        def recall(*inputs: Any) -> Any:
            key = tf.io.serialize_tensor(tf.stack(list(map(tf.io.serialize_tensor, identity(*inputs)))))
            slot = tf.strings.to_hash_bucket_fast([key], slots)
            stored = table.lookup(slot)[0]

            def computed() -> list[Any]:
                results = tf.nest.flatten(compute(*inputs))
                # One entry, so that no other request can see a key beside another's results.
                table.insert(slot, [[key, *map(tf.io.serialize_tensor, results)]])
                return results

            results = tf.cond(stored[0] == key, lambda: parsed(stored[1:], parts), computed)
            return tf.nest.pack_sequence_as(shapes, tf.nest.flatten(results))

        return tf.function(recall, specs, autograph=False)

    def _token(self, photo: Any) -> Any:
        """int64 [2]: a random name that the photo keeps until it loses its slot. No caller can see or choose it."""
        slots = tf.clip_by_value(PIXEL_BUDGET // tf.maximum(tf.size(photo, tf.int64), 1), 1, SLOTS)
        slot, handle = _fingerprint(photo) % slots, self._photos.resource_handle
        entry = tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=slot, default_value=tf.raw_ops.OptionalNone())

        def remembered() -> Any:
            # The raw op ignores training's global seed, with which each copy of it would draw the same tokens.
            token = tf.raw_ops.RandomUniformInt(shape=[2], minval=tf.zeros([], tf.int64), maxval=tf.int64.max)
            new_entry = tf.raw_ops.OptionalFromValue(components=[photo, token])
            tf.raw_ops.LookupTableInsertV2(table_handle=handle, keys=slot, values=new_entry)
            return token

        def compared() -> Any:
            held, token = tf.raw_ops.OptionalGetValue(
                optional=entry, output_types=[tf.uint8, tf.int64], output_shapes=[photo.shape, [2]]
            )
            has_same_shape = tf.reduce_all(tf.shape(held) == tf.shape(photo))
            is_same = tf.cond(has_same_shape, lambda: tf.reduce_all(held == photo), lambda: tf.constant(False))
            return tf.cond(is_same, lambda: token, remembered)

        return tf.cond(tf.raw_ops.OptionalHasValue(optional=entry), compared, remembered)


def parsed(serialised: Any, like: Sequence[Any]) -> list[Any]:
    """From a string for each of the tensors `like`, to tensors of their types and shapes."""
    pairs = zip(tf.unstack(serialised, len(like)), like, strict=True)
    return [tf.ensure_shape(tf.io.parse_tensor(text, part.dtype), part.shape) for text, part in pairs]


def _fingerprint(photo: Any) -> Any:
    return tf.bitcast(tf.fingerprint(photo[None]), tf.int64)[0]
