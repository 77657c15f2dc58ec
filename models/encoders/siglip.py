"""SigLIP (Zhai et al. 2023): a vision transformer whose patches can be pooled by box, and a text transformer.

SigLIP pads every text to 64 tokens and attends to the padding, so it can't be dropped. But most padding
positions hardly vary with the text, and the rest vary together. So only a text's own tokens and a few padding
positions are computed, and the others' keys and values are linear estimates from those. The estimates are
fitted to the weights when the tower is built.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text
from keras import ops

from deixis.models import kernels
from deixis.models.checkpoint import Checkpoint, Embedding, Linear, PretrainedLayer
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.encoders.transformer import EPSILON, Transformer, attend
from deixis.preprocessing.tokens import tokenize

LENGTH = 64
END = 1
"""Also the padding."""
TEXTS_AT_ONCE = 64
_BUSIEST = (15, 19, 21, 25, 27, 32, 34, 41, 46, 47, 51, 53, 56, LENGTH - 1)
TIERS = {4: _BUSIEST, 8: (*_BUSIEST, 8, 9, 20, 24, 28, 31, 40, 50, 54, 59, 60, 61), LENGTH: ()}
"""By the most tokens that a text may have, its END included: the further positions that are computed.

They are those that told most about the others in the published weights, and the last, which is read out.
Longer texts use more of the padding, and are computed in full.
"""
FITTING_TEXTS = (
    *("boy", "right", "bottle", "orange", "a thing", "green car", "middle sheep", "black jacket", "laptop screen"),
    *("kid sitting down", "two small birds", "nearest one", "tall lady wearing a hat", "cat under the table"),
    *("white plate of food", "old person with glasses", "big brown horse in front", "train behind the fence"),
    "the second wooden chair from the far end of the room",
    "a photo of people who are playing a game on the grass",
)


class TextTower(PretrainedLayer):
    """SigLIP's text transformer."""

    def __init__(self, checkpoint: Checkpoint, tokenizer: bytes, exact: bool, compact: bool) -> None:
        super().__init__()
        self.tokenizer = tensorflow_text.FastSentencepieceTokenizer(tokenizer)
        checkpoint /= "text_model"
        self.pieces = Embedding(checkpoint["embeddings.token_embedding.weight"])
        self.positions = checkpoint.table("embeddings.position_embedding.weight")
        self.encoder = Transformer.of_tower(checkpoint, compact)
        self.norm = checkpoint.layer_norm("final_layer_norm", EPSILON)
        self.head = checkpoint.dense("head")
        self.width: int = self.positions.shape[1]
        self._tiers = [LENGTH] if exact else list(TIERS)
        self._is_computed = np.array([[p < tier or p in TIERS[tier] for p in range(LENGTH)] for tier in self._tiers])
        self.usual, self.regression = (keras.Variable(part, trainable=False) for part in self._fit_estimates())

    def call(self, texts: Any) -> Any:
        """string [N] to unit vectors [N, D]. Each text's vector is its own, whatever it comes with."""
        ids, lengths = self.token_ids(texts)
        tiers = tf.searchsorted(tf.constant(self._tiers), lengths)

        def extend(vectors: Any, is_left: Any) -> tuple[Any, Any]:
            tier = tf.reduce_min(tf.boolean_mask(tiers, is_left))
            rows = tf.where(is_left & (tiers == tier))[:TEXTS_AT_ONCE]
            return (
                tf.tensor_scatter_nd_update(vectors, rows, self._encode(tf.gather_nd(ids, rows), tier)),
                tf.tensor_scatter_nd_update(is_left, rows, tf.zeros_like(rows[:, 0], tf.bool)),
            )

        return tf.while_loop(
            lambda _, is_left: tf.reduce_any(is_left),
            extend,
            (tf.zeros([tf.size(texts), self.width]), tf.ones_like(lengths, tf.bool)),
            shape_invariants=(tf.TensorShape([None, self.width]), tf.TensorShape([None])),
            parallel_iterations=1,
        )[0]

    def token_ids(self, texts: Any) -> tuple[Any, Any]:
        """int32 [N, 64], and how many of each row are the text and its END."""
        # SigLIP was trained on lower-case text with the punctuation taken out, apostrophes included.
        plain = tf.strings.regex_replace(tf.strings.reduce_join(tokenize(texts), axis=-1, separator=" "), "'", "")
        pieces = self.tokenizer.tokenize(plain)
        lengths = tf.minimum(tf.cast(pieces.row_lengths(), tf.int32) + 1, LENGTH)
        return tf.pad(pieces.to_tensor(END, shape=[None, LENGTH - 1]), [[0, 0], [0, 1]], constant_values=END), lengths

    def _encode(self, ids: Any, tier: Any) -> Any:
        computed = tf.where(tf.gather(self._is_computed, tier))[:, 0]
        tokens = self.pieces(tf.gather(ids, computed, axis=1)) + tf.gather(self.positions, computed)
        regression = tf.gather(tf.gather(self.regression, tier), computed, axis=-1)
        offsets = self.usual - regression @ tf.gather(self.usual, computed, axis=-2)

        def attention(number: Any, query: Any, *known: Any) -> Any:
            key, value = (
                regression[number, i] @ tf.cast(part, tf.float32) + offsets[number, i] for i, part in enumerate(known)
            )
            return tf.cast(attend(tf.cast(query, tf.float32), key, value), query.dtype)

        return keras.ops.normalize(self.head(self.norm(self.encoder.call(tokens, attention)[:, -1])))

    def _fit_estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """The usual keys and values [layers, 2, 64, D], and for each tier how departures from them spread."""
        if self._is_computed.all():
            parts = (self.encoder.depth, 2)
            identity = np.tile(np.eye(LENGTH, dtype=np.float32), (1, *parts, 1, 1))
            return np.zeros((*parts, LENGTH, self.width), np.float32), identity
        ids, lengths = (part.numpy() for part in self.token_ids(tf.constant(FITTING_TEXTS)))
        kept = []

        def attention(_: Any, query: Any, key: Any, value: Any) -> Any:
            kept.append([key.numpy(), value.numpy()])
            return attend(query, key, value)

        self.encoder.call(self.pieces(ids) + self.positions, attention)
        states = np.array(kept, np.float32)
        usual = states.mean(axis=2)
        departures = (states - usual[:, :, None]).astype(float)
        products = departures @ departures.swapaxes(-1, -2)
        regression = [
            _least_squares(products[:, :, lengths <= tier].sum(axis=2), np.flatnonzero(is_computed))
            for tier, is_computed in zip(self._tiers, self._is_computed, strict=True)
        ]
        return usual, np.array(regression, np.float32)


def _least_squares(products: np.ndarray, computed: Sequence[int] | np.ndarray) -> np.ndarray:
    """From positions' inner products [..., 64, 64], each position as a sum of the computed ones [..., 64, 64]."""
    regression = np.zeros_like(products)
    inverse = np.linalg.pinv(products[..., computed, :][..., computed], 1e-7)
    regression[..., computed] = products[..., computed] @ inverse
    regression[..., computed, :] = np.eye(LENGTH)[computed]
    return regression


PATCH = 16
GRID = 14
SIZE = GRID * PATCH
EDGE_SHARPNESS = 4
"""A patch counts by this power of the share of it that a box covers, since an edge's patches show the neighbours."""


class PhotoTower(PretrainedLayer):
    """SigLIP's vision transformer, without the head that pools its patches."""

    def __init__(self, checkpoint: Checkpoint, compact: bool) -> None:
        super().__init__()
        checkpoint /= "vision_model"
        self.patch = checkpoint.dense("embeddings.patch_embedding")
        self.positions = checkpoint.table("embeddings.position_embedding.weight")
        self.encoder = Transformer.of_tower(checkpoint, compact)
        self.norm = checkpoint.layer_norm("post_layernorm", EPSILON)
        self.width: int = self.positions.shape[1]

    def call(self, pixels: Any) -> Any:
        """RGB squares, float32 [N, 224, 224, 3] in 0..255, to patches [N, 196, D], row by row."""
        cut = ops.reshape(pixels / 127.5 - 1, (-1, GRID, PATCH, GRID, PATCH, 3))
        flat = ops.reshape(ops.transpose(cut, (0, 1, 3, 5, 2, 4)), (-1, 3 * PATCH * PATCH))
        tokens = ops.reshape(self.patch(flat), (-1, GRID**2, self.width)) + self.positions
        return self.norm(self.encoder(tokens))


class Pooler(PretrainedLayer):
    """SigLIP's attention head, which turns patches into a vector that can be compared with a text's."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        head = checkpoint / "vision_model.head"
        self.probe = head.table("probe")
        weights, biases = (np.split(head[f"attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
        self.query, self.key, self.value = map(Linear, weights, biases)
        self.out = head.dense("attention.out_proj")
        self.norm = head.layer_norm("layernorm", EPSILON)
        self.widen, self.narrow = head.dense("mlp.fc1", "gelu_tanh"), head.dense("mlp.fc2")
        self.width: int = self.probe.shape[-1]

    def call(self, patches: Any, parts: Any) -> Any:
        """Patches [196, D] and xywh parts [N, 4] in shares of the photo to unit vectors [N, D].

        The part (0, 0, 1, 1) gives SigLIP's own vector of the photo.
        """
        patches = ops.cast(patches, "float32")
        probes = ops.tile(self.query(self.probe[0]), (ops.shape(parts)[0], 1))
        inputs = (probes, self.key(patches), self.value(patches), self._log_weights(parts))
        pooled = self.out(attend(*(each[None] for each in inputs))[0])
        return ops.normalize(pooled + self.narrow(self.widen(self.norm(pooled))))

    def _log_weights(self, parts: Any) -> Any:
        start, stop = parts[:, :2, None] * GRID, (parts[:, :2] + parts[:, 2:])[..., None] * GRID
        edges = ops.arange(GRID, dtype="float32")
        covered = ops.log(ops.maximum(ops.minimum(stop, edges + 1) - ops.maximum(start, edges), 1e-9))
        return EDGE_SHARPNESS * ops.reshape(covered[:, 1, :, None] + covered[:, 0, None, :], (-1, GRID**2))


class Siglip:
    """SigLIP's `Towers`, each read from the checkpoint on request."""

    size = SIZE

    def __init__(self, settings: ImageTextSettings) -> None:
        self._settings, self._checkpoint = settings, Checkpoint.open(settings.origin)
        self.width = len(self._checkpoint["text_model.head.bias"])
        self._compact = kernels.towers_are_compact()

    def photo_tower(self) -> PhotoTower:
        return PhotoTower(self._checkpoint, self._compact)

    def pooler(self) -> Pooler:
        return Pooler(self._checkpoint)

    def text_tower(self) -> TextTower:
        tokenizer = self._settings.origin.fetch(*self._settings.network.other_files).read_bytes()
        return TextTower(self._checkpoint, tokenizer, self._settings.exact_text, self._compact)
