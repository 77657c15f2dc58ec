"""OWL-ViT (Minderer et al. 2022), an open-vocabulary detector. Each patch gives a box, and a vector for nouns."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from deixis.models import kernels
from deixis.models.checkpoint import Checkpoint, Embedding, Linear, PretrainedLayer, frozen
from deixis.models.detectors.settings import OpenDetectorSettings
from deixis.models.encoders.transformer import Transformer, attend
from deixis.preprocessing.cropping import PHOTO, clip_boxes, stretch, whole_box

PATCH = 32
PROMPT = "a photo of a "
_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_DEVIATION = (0.26862954, 0.26130258, 0.27577711)
_BYTES = 256
_NO_MERGE = 2**20


class OwlVit:
    """Each tower is loaded when it is first used. An export must keep `layers` and `tables`."""

    def __init__(self, settings: OpenDetectorSettings) -> None:
        self._settings, self._compact = settings, kernels.towers_are_compact()
        self.encode = tf.function(self._encode, [PHOTO], autograph=False)
        """A photo to xywh `boxes` [P, 4] in pixels, and float16 `vectors` [P, D + 1]."""
        self.embed = tf.function(lambda nouns: self._text(nouns), [tf.TensorSpec([None], tf.string)], autograph=False)
        """Nouns [K] to [K, D + 1], whose product with a box's vector is the log-odds that it shows one."""

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.open(self._settings.origin)

    @cached_property
    def _photo(self) -> "BoxTower":
        with tf.init_scope():  # The first use may come while a caller is being traced.
            return BoxTower(self._checkpoint, self._settings.side // PATCH, self._compact)

    @cached_property
    def _text(self) -> "NounTower":
        merges = self._settings.origin.fetch(*self._settings.network.other_files).read_text("utf-8")
        with tf.init_scope():
            return NounTower(self._checkpoint / "owlvit", BytePairs(merges), self._compact)

    @property
    def layers(self) -> list[Any]:
        return [self._photo, self._text]

    @property
    def tables(self) -> list[Any]:
        return [self._text.tokenizer.merged]

    def _encode(self, photo: Any) -> dict[str, Any]:
        whole = whole_box(photo)
        boxes, vectors = self._photo(stretch(photo, whole, self._settings.side)[0])
        boxes = tf.concat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]], axis=1) * tf.tile(whole[0, 2:], [2])
        return {"boxes": clip_boxes(boxes, whole[0, 2], whole[0, 3]), "vectors": tf.cast(vectors, tf.float16)}


class BoxTower(PretrainedLayer):
    """OWL-ViT's vision transformer, with its heads for boxes and classes."""

    def __init__(self, checkpoint: Checkpoint, grid: int, compact: bool) -> None:
        super().__init__()
        vision, self._grid = checkpoint / "owlvit.vision_model", grid
        kernel, positions = vision["embeddings.patch_embedding.weight"], vision["embeddings.position_embedding.weight"]
        self.patch = Linear(kernel)
        trained = math.isqrt(len(positions) - 1)
        resized = tf.image.resize(positions[1:].reshape(trained, trained, -1), (grid, grid), "bicubic").numpy()
        start = np.vstack([positions[0] + vision["embeddings.class_embedding"], resized.reshape(grid**2, -1)])
        self.start = frozen(start)
        self.encoder = Transformer.of_tower(vision, compact, is_clip=True)
        self.norms = [*map(vision.layer_norm, ("pre_layernorm", "post_layernorm")), checkpoint.layer_norm("layer_norm")]
        self.box_head = [checkpoint.dense(f"box_head.dense{i}", "gelu" if i < 2 else None) for i in range(3)]
        self.class_head = [checkpoint.dense(f"class_head.{name}") for name in ("dense0", "logit_shift", "logit_scale")]
        # Each box starts out as its own patch.
        rows, columns = np.divmod(np.arange(grid**2), grid)
        prior = np.stack([columns + 1, rows + 1, *np.ones((2, grid**2))], axis=1) / grid
        self._box_bias = np.float32(np.log(prior + 1e-4) - np.log1p(1e-4 - prior))

    def call(self, pixels: Any) -> tuple[Any, Any]:
        """An RGB square in 0..255 to centres and extents [P, 4] in shares of it, and vectors [P, D + 1]."""
        cut = ops.reshape((pixels / 255 - _CLIP_MEAN) / _CLIP_DEVIATION, (self._grid, PATCH, self._grid, PATCH, 3))
        patches = self.patch(ops.reshape(ops.transpose(cut, (0, 2, 4, 1, 3)), (self._grid**2, -1)))
        tokens = self.norms[0](ops.pad(patches, [(1, 0), (0, 0)]) + self.start)[None]
        tokens = self.norms[1](self.encoder(tokens)[0])
        boxes = states = self.norms[2](tokens[1:] * tokens[:1])
        for layer in self.box_head:
            boxes = layer(boxes)
        vectors, shift, scale = (head(states) for head in self.class_head)
        vectors = ops.concatenate([ops.normalize(vectors), shift], axis=1) * (ops.elu(scale) + 1)
        return ops.sigmoid(boxes + self._box_bias), vectors


class BytePairs:
    """CLIP's tokenizer, for lower-case ASCII words. A token's id is its place among the bytes and merges."""

    def __init__(self, merges: str) -> None:
        letters = [chr(code) for code in range(ord("!"), ord("~") + 1)]
        ids = {
            letter + end: index + start
            for end, start in (("", 0), ("</w>", _BYTES))
            for index, letter in enumerate(letters)
        }
        table = {}
        for merged, (left, right) in enumerate(map(str.split, merges.strip().split("\n")[1:]), 2 * _BYTES):
            if left in ids and right in ids:
                ids[left + right] = table[ids[left] * _NO_MERGE + ids[right]] = merged
        pairs = tf.lookup.KeyValueTensorInitializer(list(table), list(table.values()), tf.int64, tf.int64)
        self.merged = tf.lookup.StaticHashTable(pairs, _NO_MERGE)

    def __call__(self, text: Any) -> Any:
        """int64 [L], without the start and the end."""
        spaced = tf.strings.regex_replace(tf.strings.regex_replace(text, "[^a-z0-9]+", " "), r"(\d)", r" \1 ")
        codes = tf.cast(tf.io.decode_raw(spaced + " ", tf.uint8), tf.int64)
        is_letter = codes != ord(" ")
        ids = tf.boolean_mask(codes[:-1] - ord("!") + _BYTES * tf.cast(~is_letter[1:], tf.int64), is_letter[:-1])

        def merges(ids: Any) -> Any:
            return tf.concat([self.merged.lookup(ids[:-1] * _NO_MERGE + ids[1:]), [_NO_MERGE]], axis=0)

        def merge_first(ids: Any, offers: Any) -> tuple[Any, Any]:
            at = tf.argmin(offers)
            ids = tf.concat([ids[:at], offers[at : at + 1], ids[at + 2 :]], axis=0)
            return ids, merges(ids)

        shapes = (tf.TensorShape([None]),) * 2
        return tf.while_loop(
            lambda _, offers: tf.reduce_min(offers) < _NO_MERGE, merge_first, (ids, merges(ids)), shapes
        )[0]


class NounTower(PretrainedLayer):
    """CLIP's text transformer, from nouns [K] to what boxes' vectors are multiplied with."""

    def __init__(self, checkpoint: Checkpoint, tokenizer: BytePairs, compact: bool) -> None:
        super().__init__()
        self.tokenizer, text = tokenizer, checkpoint / "text_model"
        self.pieces = Embedding(text["embeddings.token_embedding.weight"])
        self.positions = text.table("embeddings.position_embedding.weight")
        self.encoder = Transformer.of_tower(text, compact, is_clip=True)
        self.norm = text.layer_norm("final_layer_norm")
        self.head = Linear(checkpoint["text_projection.weight"])

    def call(self, nouns: Any) -> Any:
        longest, (start, end) = self.positions.shape[0], range(self.pieces.table.shape[0])[-2:]

        def padded(noun: Any) -> Any:
            ids = tf.concat(
                [
                    [start],
                    self.tokenizer(PROMPT + noun)[: longest - 2],
                    tf.fill([longest], tf.int64.as_numpy_dtype(end)),
                ],
                axis=0,
            )
            return ids[:longest]

        ids = tf.map_fn(padded, nouns, fn_output_signature=tf.TensorSpec([None], tf.int64))
        # No token attends to a later one, so nothing after the last end is needed.
        ends = tf.argmax(ids, axis=1, output_type=tf.int32)
        places = tf.range(tf.reduce_max(ends) + 1)
        tokens = self.pieces(ids[:, : tf.size(places)]) + tf.gather(self.positions, places)
        is_earlier = tf.where(places <= places[:, None], 0.0, -1e9)[None]
        tokens = self.encoder.call(tokens, lambda _, query, key, value: attend(query, key, value, is_earlier))
        vectors = ops.normalize(self.head(self.norm(tf.gather(tokens, ends, batch_dims=1))))
        return tf.pad(vectors, [[0, 0], [0, 1]], constant_values=1.0)
