"""A listener that knows only a phrase's words and where the boxes are. It has no classes, so it serves any."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from deixis.core.files import read_stored, write_stored
from deixis.models.graph_functions import string_table
from deixis.models.token_ids import PAD, SPECIAL_TOKENS, UNKNOWN, token_ids
from deixis.models.weights import load_weights, save_weights

SHIPPED_LAYOUT = Path(__file__).with_name("trained")
WORD_WIDTH, STATE = 64, 128
MOST_RIVALS = 128
"""A box is compared with this many of the largest boxes of the kind, so that the cost is linear in the boxes."""
_RANK_SHARPNESS = 40.0
"""A lead of a twentieth of the photo counts as 0.88 of a place in a rank."""
_LEAST_SIDE = 1e-3
"""As a share of the photo's. It keeps the logarithms finite for an empty box."""
_KEYS = 9
FEATURES = 17 + 7 * _KEYS + 11


def layout_features(boxes: Any, sizes: Any, kinds: Any) -> Any:
    """[B, N, FEATURES], from boxes [B, N, 4], photos' sizes [B, 2] and `kinds` [B, N]. None depends on the scale."""
    sizes = tf.maximum(sizes, 1.0)[:, None]
    starts = tf.clip_by_value(boxes[..., :2] / sizes, 0.0, 1 - _LEAST_SIDE)
    ends = tf.clip_by_value((boxes[..., :2] + boxes[..., 2:]) / sizes, starts + _LEAST_SIDE, 1.0)
    extents, centres = ends - starts, (starts + ends - 1) / 2
    sides = tf.sqrt(tf.reduce_prod(extents, axis=2, keepdims=True))
    aspects = tf.matmul(tf.math.log(extents * sizes), [[1.0], [-1.0]])
    off_centre = tf.norm(centres, axis=2, keepdims=True)
    # What boxes are ranked by. The logarithms are scaled to vary about as much as the places do.
    keys = tf.concat([centres, starts - 0.5, ends - 0.5, tf.math.log(sides) / 4 + 0.4, aspects / 4, off_centre], axis=2)
    # Something is of the kind that the phrase names, so only the ratios of the chances count.
    members = (kinds[..., None] + 1e-4) / (tf.reduce_max(kinds, axis=1)[:, None, None] + 1e-4)
    contacts = tf.exp(-50 * tf.concat([starts, 1 - ends], axis=2))
    own = [4 * keys, 3 * extents - 1, contacts, members, tf.math.log(members + 0.02) / 2]

    # People pass over small boxes when they count, so each comparison is also made with the large ones alone.
    salience = members**2 * sides
    weights = tf.concat([members**2, salience / tf.reduce_max(salience, axis=1, keepdims=True)], axis=2)
    rivals = tf.math.top_k(salience[..., 0], tf.minimum(tf.shape(kinds)[1], MOST_RIVALS)).indices
    is_other = tf.cast(tf.range(tf.shape(kinds)[1])[:, None] != rivals[:, None], tf.float32)[:, None]
    theirs = tf.gather(tf.concat([keys, weights, 1 - members], axis=2), rivals, batch_dims=1)
    their_keys, their_weights = tf.transpose(theirs[..., :_KEYS], [0, 2, 1]), theirs[:, None, :, _KEYS:]
    mine, other = tf.transpose(keys, [0, 2, 1])[..., None], their_keys[:, :, None]
    leads = tf.sigmoid(_RANK_SHARPNESS * (mine - other)) * is_other
    before = tf.matmul(leads, their_weights[..., :2])
    totals = tf.matmul(is_other, their_weights[..., :2])
    offsets = mine - tf.matmul(other, their_weights[..., :2]) / tf.reduce_sum(their_weights[..., :2], 2, keepdims=True)
    by_key = tf.concat([2 / (1 + before) - 1, 2 / (1 + totals - before) - 1, 4 * offsets], axis=3)
    shares = 2 * (before[..., 1:] + 0.05) / (totals[..., 1:] + 0.1) - 1

    shared = tf.nn.relu(tf.minimum(mine[:, 4:6], other[:, 4:6]) - tf.maximum(mine[:, 2:4], other[:, 2:4]))
    shared = tf.reduce_prod(shared, axis=1, keepdims=True) * is_other
    covered = shared / sides[:, None] ** 2
    covering = shared / tf.gather(sides[..., 0], rivals, batch_dims=1)[:, None, None] ** 2
    # Of two boxes that overlap, the one whose bottom is lower usually hides the other.
    overlaps = tf.matmul(tf.concat([covered, covering, covered * (1 - leads[:, 5:6])], axis=1), their_weights)

    def by_box(values: Any) -> Any:
        count = values.shape[1] * values.shape[3]
        return tf.reshape(tf.transpose(values, [0, 2, 1, 3]), [tf.shape(kinds)[0], tf.shape(kinds)[1], count])

    compared = [by_box(tf.concat([by_key, shares], axis=3)), by_box(tf.tanh(overlaps)), 2 / (1 + totals[:, 0]) - 1]
    return tf.concat([*own, *compared], axis=2)


class LayoutNetwork(keras.Model):
    """The phrase scales and shifts the layers of an MLP over each box's features (FiLM, Perez et al. 2018)."""

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__(name="layout")
        self.words = tuple(words)
        self.embedding = keras.layers.Embedding(len(SPECIAL_TOKENS) + len(words), WORD_WIDTH)
        self.dropout = keras.layers.Dropout(0.25)
        self.trigrams = keras.layers.Dense(STATE + 1)
        self.phrase = keras.layers.Dense(STATE, "relu")
        self.modulation = keras.layers.Dense(4 * STATE)
        self.first, self.second = keras.layers.Dense(STATE), keras.layers.Dense(STATE)
        self.embedding.build()
        self.trigrams.build((None, 3 * WORD_WIDTH))
        self.first.build((None, FEATURES))
        for layer in (self.phrase, self.modulation, self.second):
            layer.build((None, STATE))
        self.built = True

    def call(self, tokens: Any, boxes: Any, sizes: Any, kinds: Any, training: bool = False) -> Any:
        """Log-probabilities [B, N], for padded `tokens` [B, L] and the inputs of `layout_features`."""
        modulation = self.modulation(self._read(tokens, training))
        scale, shift, second_shift, query = tf.split(modulation[:, None], 4, axis=2)
        states = tf.nn.relu(self.first(layout_features(boxes, sizes, kinds)) * (1 + scale) + shift)
        states += tf.nn.relu(self.second(states) + second_shift)
        return tf.nn.log_softmax(tf.matmul(states, query, transpose_b=True)[..., 0] / STATE**0.5)

    def _read(self, tokens: Any, training: bool) -> Any:
        """[B, STATE]: a weighted mean over each word with its two neighbours."""
        places, padded = tf.where(tokens != PAD), tf.pad(tokens, [[0, 0], [1, 1]], constant_values=PAD)
        windows = tf.gather_nd(tf.stack([padded[:, :-2], tokens, padded[:, 2:]], axis=2), places)
        vectors = tf.reshape(tf.gather(self.embedding.embeddings, windows), [-1, 3 * WORD_WIDTH])
        states, gates = tf.split(self.trigrams(self.dropout(vectors, training=training)), [STATE, 1], axis=1)
        gates = tf.sigmoid(gates)
        weighted = tf.concat([tf.nn.relu(states) * gates, gates], axis=1)
        sums = tf.math.unsorted_segment_sum(weighted, places[:, 0], tf.shape(tokens)[0])
        return self.phrase(4 * sums[:, :-1] / (1 + sums[:, -1:]))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {str(index): weight for index, weight in enumerate(self.trainable_weights)}

    def write(self, folder: Path) -> None:
        write_stored(folder / "layout.json", {"words": list(self.words)})
        save_weights(self.named_weights(), folder / "layout.safetensors", "float16")

    @classmethod
    def read(cls, folder: Path) -> "LayoutNetwork":
        network = cls(read_stored(folder / "layout.json")["words"])
        load_weights(network.named_weights(), folder / "layout.safetensors")
        return network


class LayoutListener:
    """An export must keep `layers` and `tables`."""

    def __init__(self, network: LayoutNetwork) -> None:
        self._network, self._tokens = network, string_table({"": PAD, **token_ids(network.words)}, UNKNOWN)
        self.layers, self.tables = [self._network], [self._tokens]

    def log_probs(self, words: Any, boxes: Any, size: Any, kinds: Any) -> Any:
        """[N]: of each box being the one that `words` [L] mean. Empty strings at their end are padding.

        `boxes` [N, 4] are x, y, width and height in pixels, and `size` is the photo's width and height. `kinds` [N] is
        the chance that each box is of the kind that the phrase names.
        """
        geometry = (tf.cast(each, tf.float32)[None] for each in (boxes, size, kinds))
        return self._network(self._tokens.lookup(words)[None], *geometry)[0]


@functools.cache
def shipped_layout_listener() -> LayoutListener:
    """One for the process, so that an export holds its weights once.

    It learnt from phrases of every official split of RefCOCO and RefCOCO+, so it can't be scored on those splits.
    """
    with tf.init_scope():
        return LayoutListener(LayoutNetwork.read(SHIPPED_LAYOUT))
