"""The lookup table that a graph loads its taught words as."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.models.few_shot.words import ENDING, WORDS_FILE, TaughtWord, write_taught
from deixis.preprocessing.tokens import ngrams

LONGEST_NAME = 5
"""In words."""


class TaughtTable:
    """K >= 0 words, where K is not known while tracing. An export must track `table`."""

    def __init__(self, words: Sequence[TaughtWord] = ()) -> None:
        # A folder of its own, since TensorFlow shares one table among all readers of a path.
        folder = Path(tempfile.mkdtemp(prefix="deixis-"))
        write_taught(folder, words)
        lines = tf.lookup.TextFileInitializer(str(folder / WORDS_FILE), tf.string, 0, tf.string, 1)
        self.table = tf.lookup.StaticHashTable(lines, default_value="")
        weakref.finalize(self.table, shutil.rmtree, folder, ignore_errors=True)

    def logits(self, vectors: Any) -> Any:
        """Unit vectors [N, D] to the log-odds [N, K] that each shows each word."""
        numbers = tf.io.decode_raw(tf.io.decode_base64(self.table.lookup(tf.constant("weights"))), tf.float32)
        weights = tf.reshape(numbers, [-1, vectors.shape[-1] + 1])
        return tf.matmul(vectors, weights[:, :-1], transpose_b=True) + weights[:, -1]

    def texts(self, field: str) -> Any:
        """string [K]: one of the `TEXT_FIELDS` of each `TaughtWord`."""
        joined = self.table.lookup(tf.constant([field]))
        return tf.raw_ops.StringSplitV2(input=joined, sep=ENDING).values[:-1]

    def spelt(self, words: Any) -> tuple[Any, Any]:
        """For each of L words: the taught word that it helps to spell, counted from 1, or 0, and where that ends."""
        forms = tf.stack([self.texts("word"), self.texts("plural")], axis=1)
        is_spelt = tf.reduce_any(ngrams(words, LONGEST_NAME)[..., None, None] == forms, axis=3)
        numbers = tf.maximum(tf.reduce_max(tf.where(is_spelt, tf.range(1, tf.shape(forms)[0] + 1), 0), axis=2), 0)
        lengths = tf.reduce_max(tf.where(numbers > 0, tf.range(1, LONGEST_NAME + 1), 0), axis=1)
        # Each word goes with the first name that reaches it, and that is the longest one to start there.
        places, numbers = tf.range(tf.size(words)), tf.gather(numbers, tf.maximum(lengths - 1, 0), batch_dims=1)
        reaches = (places <= places[:, None]) & (places + lengths > places[:, None])
        starts = tf.argmax(tf.cast(reaches, tf.int32), axis=1, output_type=tf.int32)
        numbers = tf.where(tf.reduce_any(reaches, axis=1), tf.gather(numbers, starts), 0)
        return numbers, starts + tf.gather(lengths, starts) - 1
