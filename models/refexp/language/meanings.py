"""Which of a model's names a said name means, by meaning and with no list: a "worker" is a `person`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.encoders.minilm import shared_minilm
from deixis.models.refexp.language.entailment import SENSES, shipped_entailment


class Meant(NamedTuple):
    names: Any
    """bool [T, W]: the names that each text means."""
    is_narrower: Any
    """bool [T]: it says more than they do, as "woman" does of `person`."""


class Meanings:
    """For W `names`, of which there may be none. An export must keep `layers`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._encoder, self._head = shared_minilm(), shipped_entailment()
        self.layers = [self._encoder, self._head]
        with tf.init_scope():
            self._vectors = self._encoder.embed(tf.constant([*names, "thing"]))[:-1].numpy()

    def of(self, texts: Any, least: Any, is_allowed: Any = True) -> Meant:
        """For `texts` [T]. A name that `is_allowed` [T, W] counts from the chance `least`, which is [] or [T]."""
        other, same, broader, narrower = tf.unstack(
            tf.nn.softmax(self._head(self._encoder.embed(texts), self._vectors)), len(SENSES), axis=-1
        )
        is_related = (other <= 1 - tf.reshape(least, [-1, 1])) & is_allowed
        is_narrower = tf.reduce_all(~is_related | (narrower > tf.maximum(same, broader)), axis=1)
        return Meant(is_related, is_narrower & tf.reduce_any(is_related, axis=1))
