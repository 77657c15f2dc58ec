"""Strings inside a graph."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf


def string_table(entries: Mapping[str, Any], default: Any) -> Any:
    """A lookup table that an export must keep."""
    entries = entries or {"": default}  # TensorFlow refuses an empty one.
    keys = sorted(entries)
    values = tf.constant([entries[key] for key in keys], tf.constant(default).dtype)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.constant(keys, tf.string), values), default)


def joined(words: Any, is_kept: Any = True) -> Any:
    """The kept ones of `words` along their last axis, with a space between each two that are not empty."""
    spaced = tf.strings.reduce_join(tf.where(is_kept, words, ""), axis=-1, separator=" ")
    return tf.strings.strip(tf.strings.regex_replace(spaced, " +", " "))
