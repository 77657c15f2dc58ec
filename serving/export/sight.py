"""What one request knows of a photo: its pixels, and what the networks have seen in it, which a caller may keep.

A caller who sends that back is spared the networks, and often needn't send the photo. It goes into a table of the
request's own, so whatever a caller sends can't reach anyone else's answer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.preprocessing.cropping import PHOTO
from deixis.serving.export.memo import parsed
from deixis.serving.export.rows import after, require

_HEAVY_BYTES = 2**16
"""Boxes, colours and crops take less than this each, and a network's patches more."""


class Sight(NamedTuple):
    """A request's photo, and its table of what has been seen."""

    pixels: Any
    """uint8 [H, W, 3], which is empty if the photo was not sent. Use `photo`."""
    seen: Any
    """The table: from a hash of the name and inputs of each `recall`, to its results."""

    @classmethod
    def of(cls, pixels: Any, kept: Any = None) -> "Sight":
        """`kept` [2] is what `to_keep` gave. Either string may be empty."""
        table = tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.string)
        if kept is not None:
            parts = tf.unstack(tf.where(kept == "", tf.io.serialize_tensor(tf.zeros([0, 2], tf.string)), kept), 2)
            entries = [tf.ensure_shape(tf.io.parse_tensor(part, tf.string), [None, 2]) for part in parts]
            keys, values = tf.unstack(tf.concat(entries, axis=0), axis=1)
            tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=tf.strings.to_number(keys, tf.int64), values=values)
        return cls(pixels, table)

    def photo(self) -> Any:
        """The pixels. It fails the request if they were not sent."""
        return after([require(tf.size(self.pixels) > 0, "this answer needs the photo: send image_bytes")], self.pixels)[
            0
        ]

    def recall(self, name: str, function: Callable[..., Any], *inputs: Any) -> Any:
        """`function` of the photo and of small `inputs`. It runs only if the table lacks its results."""
        identity = tf.strings.join([name, *map(tf.io.serialize_tensor, inputs)])
        key, traced = tf.strings.to_hash_bucket_fast(identity, tf.int64.max), []
        stored = tf.raw_ops.LookupTableFindV2(table_handle=self.seen, keys=key, default_value="")

        def computed() -> Any:
            traced.append(results := function(self.photo(), *inputs))
            value = tf.io.serialize_tensor(tf.stack(list(map(tf.io.serialize_tensor, tf.nest.flatten(results)))))
            tf.raw_ops.LookupTableInsertV2(table_handle=self.seen, keys=key, values=value)
            return results

        def recalled() -> Any:
            """The other branch is traced first, and tells the types and shapes."""
            parts = parsed(tf.io.parse_tensor(stored, tf.string), tf.nest.flatten(traced[0]))
            return tf.nest.pack_sequence_as(traced[0], parts)

        return tf.cond(stored == "", computed, recalled)

    def to_keep(self) -> Any:
        """string [2]: the light entries, and the heavy ones."""
        keys, values = tf.raw_ops.LookupTableExportV2(table_handle=self.seen, Tkeys=tf.int64, Tvalues=tf.string)
        entries = tf.stack([tf.as_string(tf.reshape(keys, [-1])), tf.reshape(values, [-1])], axis=1)
        is_heavy = tf.cast(tf.strings.length(entries[:, 1]) >= _HEAVY_BYTES, tf.int32)
        return tf.stack(list(map(tf.io.serialize_tensor, tf.dynamic_partition(entries, is_heavy, 2))))


SIGHT = Sight(PHOTO, tf.TensorSpec([], tf.resource))
