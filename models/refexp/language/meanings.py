"""Which of a model's names a said name means, by meaning and with no list: a "worker" is a `person`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.encoders.minilm import shared_minilm
from deixis.models.refexp.language.entailment import SENSES, shipped_entailment


class Meant(NamedTuple):
    """What each of T texts is to each of W names, bool [T, W]. At most one holds."""

    same: Any
    broader: Any
    """As "animal" is to `dog`."""
    narrower: Any
    """As "woman" is to `person`."""


class Meanings:
    """For W `names`, of which there may be none. An export must keep `layers`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._encoder, self._head = shared_minilm(), shipped_entailment()
        self.layers = [self._encoder, self._head]
        with tf.init_scope():
            self._vectors = self._encoder.embed(tf.constant([*names, "thing"]))[:-1].numpy()

    def of(self, texts: Any, least: Any, is_allowed: Any = True) -> Meant:
        """For `texts` [T]. A name that `is_allowed` [T, W] counts from the chance `least`, which is [] or [T]."""
        chances = tf.nn.softmax(self._head(self._encoder.embed(texts), self._vectors))
        is_related = (chances[..., SENSES.index("other")] <= 1 - tf.reshape(least, [-1, 1])) & is_allowed
        senses = tf.gather(chances, list(map(SENSES.index, Meant._fields)), axis=2)
        return Meant(*tf.unstack(tf.one_hot(tf.argmax(senses, axis=2), 3, True, False) & is_related[..., None], 3, 2))
