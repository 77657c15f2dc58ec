"""The parser's network: a tagger and a head selector (Zhang et al. 2017) on MiniLM's word vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import ops

from deixis.models.encoders.minilm import LONGEST_WORD, PRODUCTS, WIDTH, Adapter, MiniLm, framed
from deixis.models.refexp.language.labels import FLAGS, RELATIONS, ROLES
from deixis.models.refexp.language.program import stems_of
from deixis.models.weights import load_weights, save_weights

SHIPPED = Path(__file__).with_name("trained")
LAYERS_READ = (0, 2, 5)
"""Of MiniLM's states. The first tells "left" from "right", which later ones blur, and those know the sentence."""
FEATURES = len(LAYERS_READ) * WIDTH
STATE, POINTER, RANK = 320, 96, 32
ADAPTER_SCALE = 0.5
"""Under 1, so that the pretrained blocks change more slowly than the new layers do."""
FARTHEST = 12
"""A word's distance from its head counts up to this many words."""


class Logits(NamedTuple):
    """For B phrases of L words."""

    roles: Any
    """[B, L, ROLES]"""
    flags: Any
    """[B, L, FLAGS], each a yes or no."""
    relations: Any
    """[B, L, 1 + RELATIONS]: a word that heads a landmark has its relation, and any other has 0."""
    heads: Any
    """[B, L, 1 + L]: what a word speaks of: 0 for the subject, or 1 + the index of a landmark's head.

    A landmark's own head points at the thing whose landmark it is.
    """
    is_plural: Any
    """[B]"""


def _word_vectors(encoder: MiniLm, adapters: Sequence[Adapter], words: Any, marks: Any) -> Any:
    """[B, L, FEATURES] for words [B, L] and the punctuation after each: the mean over each word's pieces."""
    shape = tf.shape(words)
    pieces = encoder.pieces(tf.reshape(words + marks, [-1]))[:, :LONGEST_WORD]
    by_phrase = tf.RaggedTensor.from_row_splits(pieces.values, pieces.row_splits[:: shape[1]], validate=False)
    by_layer = encoder.call(framed(by_phrase), adapters)
    states = tf.concat([by_layer[number] for number in LAYERS_READ], axis=-1)
    own = tf.boolean_mask(states[:, 1:-1], tf.sequence_mask(by_phrase.row_lengths()))
    means = tf.math.unsorted_segment_mean(own, pieces.value_rowids(), shape[0] * shape[1])
    return tf.reshape(means, [shape[0], shape[1], FEATURES])


class LowRank(keras.Layer):
    """What one frozen block learns: a LoRA (Hu et al. 2021) for each of its products."""

    def __init__(self) -> None:
        super().__init__()
        self.downs = [self.add_weight((inputs, RANK), "lecun_normal") for inputs, _ in PRODUCTS]
        self.ups = [self.add_weight((RANK, outputs), "zeros") for _, outputs in PRODUCTS]
        self.built = True

    def added(self, number: int, inputs: Any) -> Any:
        down, up = (tf.cast(each[number].value, inputs.dtype) for each in (self.downs, self.ups))
        return tf.matmul(tf.matmul(inputs, down) * ADAPTER_SCALE, up)


class ParserNetwork(keras.Model):
    """Gives each word its role, the word that it attaches to, and its relation."""

    def __init__(self) -> None:
        super().__init__(name="parser")
        self.projection = keras.layers.Dense(STATE)
        self.name_marks = keras.layers.Embedding(2, STATE)
        self.dropout = keras.layers.Dropout(0.2)
        self.recurrent = [
            keras.layers.Bidirectional(keras.layers.LSTM(STATE // 2, return_sequences=True, use_cudnn=False))
            for _ in range(2)
        ]
        self.hidden = keras.layers.Dense(STATE, "relu")
        self.labels = keras.layers.Dense(len(ROLES) + len(FLAGS) + 1 + len(RELATIONS) + 1)
        self.pointers = keras.layers.Dense(2 * POINTER + 2 * FARTHEST + 2)
        self.repeat_marks = keras.layers.Embedding(2, STATE, "zeros")
        self.adapters = [LowRank() for _ in range(max(LAYERS_READ))]
        self.repeat_marks.build()
        self.projection.build((None, FEATURES))
        self.name_marks.build()
        for layer in self.recurrent:
            layer.build((None, None, STATE))
        for layer in (self.hidden, self.labels, self.pointers):
            layer.build((None, STATE))
        self.built = True

    def logits(self, encoder: MiniLm, words: Any, marks: Any, is_name: Any, training: bool = False) -> Logits:
        """From words [B, L] without padding, the punctuation after each, and which spell one of the model's classes."""
        vectors = _word_vectors(encoder, [each.added for each in self.adapters], words, marks)
        states = self.projection(vectors) + self.name_marks(ops.cast(is_name, "int32"))
        # A noun that is said twice is often one thing, and a recurrent layer can hardly see that it is the same.
        stems = stems_of(words)
        states += self.repeat_marks(tf.cast(tf.math.count_nonzero(stems[..., None] == stems[:, None], 2) > 1, tf.int32))
        for layer in self.recurrent:
            states += layer(self.dropout(states, training=training))
        states += self.hidden(self.dropout(states, training=training))
        sizes = [len(ROLES), len(FLAGS), 1 + len(RELATIONS), 1]
        roles, flags, relations, plural = tf.split(self.labels(states), sizes, axis=-1)
        queries, keys, by_offset, subject = tf.split(self.pointers(states), [POINTER, POINTER, 2 * FARTHEST + 1, 1], -1)
        places = tf.range(tf.shape(states)[1])
        offsets = tf.one_hot(
            tf.clip_by_value(places - places[:, None], -FARTHEST, FARTHEST) + FARTHEST, 2 * FARTHEST + 1
        )
        heads = tf.matmul(queries, keys, transpose_b=True) / POINTER**0.5 + tf.einsum(
            "bio,ijo->bij", by_offset, offsets
        )
        heads -= 1e4 * tf.eye(tf.size(places))
        return Logits(roles, flags, relations, tf.concat([subject, heads], -1), tf.reduce_max(plural, axis=[1, 2]))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {str(index): weight for index, weight in enumerate(self.trainable_weights)}

    def write(self, folder: Path) -> None:
        save_weights(self.named_weights(), folder / "parser.safetensors", "float16")

    @classmethod
    def read(cls, folder: Path) -> "ParserNetwork":
        network = cls()
        load_weights(network.named_weights(), folder / "parser.safetensors")
        return network
