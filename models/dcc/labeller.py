"""The lexical classifier's labels."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.formats.concepts import Concept
from deixis.formats.tokens import tokenize


class Labeller:
    """A photo shows a concept if any of its captions names it (section 4.1)."""

    def __init__(self, concepts: Sequence[Concept]) -> None:
        self._count = len(concepts)
        indices = {name: index for index, concept in enumerate(concepts) for name in sorted(concept.names)}
        initializer = tf.lookup.KeyValueTensorInitializer(list(indices), list(indices.values()))
        self._table = tf.lookup.StaticHashTable(initializer, default_value=-1)

    def __call__(self, captions: Any, word: Any) -> dict[str, Any]:
        """Captions [S] and a folder's word [] to `labels` and `is_known` [C].

        A folder's photo says nothing about concepts other than its own.
        """
        named = self._table.lookup(tokenize(tf.concat([captions, word[None]], axis=0)).flat_values)
        is_named = tf.reduce_any(named[:, None] == tf.range(self._count), axis=0)
        return {"labels": tf.cast(is_named, tf.float32), "is_known": is_named | (word == "")}
