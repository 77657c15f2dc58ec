"""Whether a said name means a class: a small head over MiniLM's vectors of the two names.

The cosine alone can't say, since siblings ("dog", "cat") lie as close together as synonyms do.
`deploy.parser.train_entailment` makes the weights.
"""

import functools
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from deixis.models.encoders.minilm import WIDTH
from deixis.models.weights import NamedWeights, load_weights

SENSES = ("other", "same", "broader", "narrower")
"""What the said name is to the class's name: "animal" is broader than `dog`, and "puppy" is narrower."""
WEIGHTS = Path(__file__).parent / "trained" / "entailment.safetensors"
_WIDE, _NARROW, _HIDDEN = 1024, 96, 128


class Entailment(keras.Model):
    """Most of the work is done once for each name, so that a pair costs little."""

    def __init__(self) -> None:
        super().__init__()
        self.widen = _dense(WIDTH, _WIDE, "relu")
        self.narrow = _dense(_WIDE, _NARROW)
        self.shortcut = _dense(WIDTH, _NARROW)
        self.compare = _dense(3 * _NARROW + 1, _HIDDEN, "relu")
        self.judge = _dense(_HIDDEN, len(SENSES))
        self.built = True

    def call(self, said: Any, names: Any) -> Any:
        """From unit vectors [K, D] and [C, D] to the logits [K, C, senses]."""
        cosines = tf.matmul(said, names, transpose_b=True)
        return self.judged(self.meanings(said)[:, None], self.meanings(names)[None], cosines)

    def meanings(self, vectors: Any) -> Any:
        """From unit vectors [N, D] to the learnt features [N, F] that pairs are compared by."""
        vectors = vectors * WIDTH**0.5
        return self.narrow(self.widen(vectors)) + self.shortcut(vectors)

    def judged(self, said: Any, names: Any, cosines: Any) -> Any:
        """The logits [..., senses] of `meanings` [..., F] that broadcast to the shape of `cosines` [...]."""
        features = [said * names, tf.nn.relu(said - names), tf.nn.relu(names - said), 10 * cosines[..., None]]
        return self.judge(self.compare(tf.concat(features, -1)))

    def named_weights(self) -> NamedWeights:
        layers = {name: getattr(self, name) for name in ("widen", "narrow", "shortcut", "compare", "judge")}
        return {f"{name}.{weight.name}": weight for name, layer in layers.items() for weight in layer.weights}


def _dense(inputs: int, outputs: int, activation: str | None = None) -> keras.layers.Dense:
    layer = keras.layers.Dense(outputs, activation, dtype="float32")
    layer.build((None, inputs))
    return layer


@functools.cache
def shipped_entailment() -> Entailment:
    """One for the process, so that an export holds its weights once."""
    with tf.init_scope():
        head = Entailment()
        load_weights(head.named_weights(), WEIGHTS)
        return head
