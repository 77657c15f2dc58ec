"""DETR (Carion et al. 2020), whose proposals take the place of the multibox ones of Mao et al."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from deixis.data.language.class_names import COCO_CATEGORIES
from deixis.models.checkpoint import Checkpoint, PretrainedLayer
from deixis.models.detectors.detector import Detections
from deixis.models.detectors.settings import DetectorSettings
from deixis.preprocessing.cropping import overlaps

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_WIDEST_ASPECT = 5 / 3  # DETR's own: 1333 by 800.
_CELL = 32  # Pixels to one cell of the backbone's grid.
# On the sample's val photos, 0.7 let an eighth more boxes through and covered half a point more.
_DUPLICATE_IOU = 0.5
_MATCHING_IOUS = (0.25, 0.75)
_LABELS = [COCO_CATEGORIES.get(category_id, "") for category_id in range(max(COCO_CATEGORIES) + 1)]


class DetrDetector:
    """Its labels are COCO's 80 categories."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self.max_boxes = settings.max_boxes
        self.classes: Sequence[str] = list(COCO_CATEGORIES.values()) if settings.classifies else ()
        self.identity: tuple[Any, ...] = (settings.short_side,)

    @cached_property
    def layers(self) -> list[Any]:
        with tf.init_scope():  # The first use may come while a caller is being traced.
            return [Detr(Checkpoint.open(self._settings.origin))]

    def encode(self, photo: Any) -> dict[str, Any]:
        """All 100 proposals, so that another threshold costs nothing: clipped xywh `boxes` [100, 4] in pixels,
        the likeliest COCO `category_ids` [100], and `confidences` [100].
        """
        size = tf.cast(tf.shape(photo)[:2], tf.float32)
        pixels = tf.image.resize(photo, input_size(size, self._settings.short_side), antialias=True)
        boxes, probabilities = self.layers[0](pixels)

        centres, extents, limits = boxes[:, :2], boxes[:, 2:], size[::-1]
        starts = tf.maximum(centres - extents / 2, 0.0) * limits
        ends = tf.minimum(centres + extents / 2, 1.0) * limits
        # DETR has an output for every id up to 90, but COCO uses only 80 of them.
        ids = tf.constant(list(COCO_CATEGORIES))
        return {
            "boxes": tf.concat([starts, ends - starts], axis=1),
            "category_ids": tf.gather(ids, tf.argmax(tf.gather(probabilities, ids, axis=1), axis=1)),
            # Not the best category's probability: a thing outside COCO splits that among its look-alikes.
            "confidences": 1 - probabilities[:, -1],
        }

    def detect(self, encoded: dict[str, Any], size: Any) -> Detections:
        """Keeps the confident proposals, or failing any, weaker ones; never an empty box or a near-duplicate."""
        settings = self._settings
        boxes, confidences = (tf.convert_to_tensor(encoded[name], tf.float32) for name in ("boxes", "confidences"))
        starts, extents = boxes[:, :2], boxes[:, 2:]
        scores = tf.where(tf.reduce_all(extents > 0, axis=1), confidences, -1.0)
        threshold = tf.where(
            tf.reduce_any(scores > settings.min_confidence), settings.min_confidence, settings.fallback_confidence
        )
        kept = tf.image.non_max_suppression(
            tf.concat([starts, starts + extents], axis=1), scores, settings.max_boxes, _DUPLICATE_IOU, threshold
        )
        labels = tf.gather(_LABELS, tf.gather(encoded["category_ids"], kept))
        boxes = tf.gather(boxes, kept)
        class_probs = self.classify(encoded, size, boxes)
        return Detections(boxes, labels, tf.gather(confidences, kept), class_probs, tf.size(kept))

    def classify(self, encoded: dict[str, Any], size: Any, boxes: Any) -> Any:
        """A box takes the classes of the proposals that lie on it. What is left to 1 is the chance of no class."""
        if not self.classes:
            return tf.zeros([tf.shape(boxes)[0], 0])
        least, full = _MATCHING_IOUS
        fits = tf.clip_by_value((overlaps(boxes, encoded["boxes"]) - least) / (full - least), 0.0, 1.0)
        is_class = tf.cast(tf.equal(encoded["category_ids"][:, None], list(COCO_CATEGORIES)), tf.float32)
        chances = tf.reduce_max((fits * encoded["confidences"])[..., None] * is_class, axis=1)
        return chances / tf.maximum(tf.reduce_sum(chances, axis=1, keepdims=True), 1.0)


class Detr(PretrainedLayer):
    """The network."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.backbone = ResNet(checkpoint / "model.backbone.conv_encoder.model")
        self.transformer = DetrTransformer(checkpoint / "model")
        self.class_head = checkpoint.dense("class_labels_classifier")
        self.box_head = [
            checkpoint.dense(f"bbox_predictor.layers.{i}", activation)
            for i, activation in enumerate(("relu", "relu", "sigmoid"))
        ]

    def call(self, pixels: Any) -> tuple[Any, Any]:
        """The network alone, on RGB float32 [H,W,3] from 0 to 255.

        Returns boxes [100,4] as centre x, centre y, width and height in shares of the photo, and
        probabilities [100,92], indexed by COCO category id, of which the last means "no object".
        """
        standardised = (pixels / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        states = self.transformer(self.backbone(standardised[None])[0])
        boxes = states
        for layer in self.box_head:
            boxes = layer(boxes)
        return boxes, tf.nn.softmax(self.class_head(states))


def input_size(size: Any, short_side: int) -> Any:
    """The height and width, int32 [2], at which the network sees a photo of float32 `size` [2].

    DETR limits the long side, which leaves little of a panorama. Limiting the area bounds the cost as well.
    """
    by_side = short_side / tf.reduce_min(size)
    by_area = short_side * tf.sqrt(_WIDEST_ASPECT / tf.reduce_prod(size))
    scaled = tf.round(size * tf.minimum(by_side, by_area))
    # A sliver is stretched. Its boxes still fit, as they come back in shares of each side.
    return tf.cast(tf.clip_by_value(scaled, _CELL, 4 * short_side), tf.int32)


_BLOCKS_BY_STAGE = {1: 3, 2: 4, 3: 6, 4: 3}


class ResNet(PretrainedLayer):
    """Standardised pixels [B,H,W,3] to features [B,H/32,W/32,2048], sizes rounded up."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.stem = checkpoint.convolution("conv1", "bn1", stride=2)
        self.blocks = [
            _Bottleneck(
                checkpoint / f"layer{stage}.{block}", stride=2 if block == 0 and stage > 1 else 1, widens=block == 0
            )
            for stage, blocks in _BLOCKS_BY_STAGE.items()
            for block in range(blocks)
        ]

    def call(self, pixels: Any) -> Any:
        features = self.stem(tf.cast(_pad(pixels, 3), self.stem.precision))
        # Nothing is negative after a ReLU, so padding with zeros can't change a maximum.
        features = tf.nn.max_pool2d(_pad(features, 1), 3, 2, "VALID")
        for block in self.blocks:
            features = block(features)
        return tf.cast(features, tf.float32)


class _Bottleneck(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint, *, stride: int, widens: bool) -> None:
        super().__init__()
        self.stride = stride
        self.narrow = checkpoint.convolution("conv1", "bn1")
        self.mix = checkpoint.convolution("conv2", "bn2", stride=stride)
        self.widen = checkpoint.convolution("conv3", "bn3")
        self.shortcut = (
            checkpoint.convolution("downsample.0", "downsample.1", stride=stride, relu=False) if widens else None
        )

    def call(self, features: Any) -> Any:
        narrow = self.narrow(features)
        mixed = self.mix(narrow if self.stride == 1 else _pad(narrow, 1))
        return self.widen(mixed, features if self.shortcut is None else self.shortcut(features))


def _pad(features: Any, margin: int) -> Any:
    return ops.pad(features, [(0, 0), (margin, margin), (margin, margin), (0, 0)])


_WIDTH = 256
_HEADS = 8
_DEPTH = 6


class DetrTransformer(PretrainedLayer):
    """A grid of features [rows,columns,2048] to a state for each object query [100,256]."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.projection = checkpoint.dense("input_projection")
        self.encoder = [_Block(checkpoint / f"encoder.layers.{i}", reads_memory=False) for i in range(_DEPTH)]
        self.decoder = [_Block(checkpoint / f"decoder.layers.{i}", reads_memory=True) for i in range(_DEPTH)]
        self.norm = checkpoint.layer_norm("decoder.layernorm")
        self.queries = checkpoint.table("query_position_embeddings.weight")

    def call(self, grid: Any) -> Any:
        rows, columns, channels = ops.shape(grid)
        places = _sine_positions(rows, columns)
        memory = self.projection(ops.reshape(grid, (-1, channels)))
        for block in self.encoder:
            memory = block(memory, places)

        queries = ops.convert_to_tensor(self.queries)
        states = ops.zeros_like(queries)
        memory_keys = memory + places
        for block in self.decoder:
            states = block(states, queries, memory_keys, memory)
        return self.norm(states)


class _Block(PretrainedLayer):
    """Self-attention, attention to the encoder's memory if it is a decoder's, and a feed-forward network."""

    def __init__(self, checkpoint: Checkpoint, *, reads_memory: bool) -> None:
        super().__init__()
        self.self_attention = _Attention(checkpoint / "self_attn")
        self.self_norm = checkpoint.layer_norm("self_attn_layer_norm")
        if reads_memory:
            self.memory_attention = _Attention(checkpoint / "encoder_attn")
            self.memory_norm = checkpoint.layer_norm("encoder_attn_layer_norm")
        self.widen = checkpoint.dense("fc1", "relu")
        self.narrow = checkpoint.dense("fc2")
        self.final_norm = checkpoint.layer_norm("final_layer_norm")

    def call(self, states: Any, positions: Any, memory_keys: Any = None, memory: Any = None) -> Any:
        # DETR adds positions to the queries and keys of every attention, and never to the values.
        placed = states + positions
        states = self.self_norm(states + self.self_attention(placed, placed, states))
        if memory is not None:
            states = self.memory_norm(states + self.memory_attention(states + positions, memory_keys, memory))
        return self.final_norm(states + self.narrow(self.widen(states)))


class _Attention(PretrainedLayer):
    """Queries [Q,256], keys and values [K,256] to [Q,256], in plain matrix products that oneDNN fuses."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.to_queries = checkpoint.dense("q_proj")
        self.to_keys = checkpoint.dense("k_proj")
        self.to_values = checkpoint.dense("v_proj")
        self.merge = checkpoint.dense("out_proj")

    def call(self, queries: Any, keys: Any, values: Any) -> Any:
        heads = (-1, _HEADS, _WIDTH // _HEADS)
        queries = ops.transpose(ops.reshape(self.to_queries(queries) * heads[-1] ** -0.5, heads), (1, 0, 2))
        keys = ops.transpose(ops.reshape(self.to_keys(keys), heads), (1, 2, 0))
        values = ops.transpose(ops.reshape(self.to_values(values), heads), (1, 0, 2))
        attended = ops.matmul(ops.softmax(ops.matmul(queries, keys)), values)  # [heads,Q,32]
        return self.merge(ops.reshape(ops.transpose(attended, (1, 0, 2)), (-1, _WIDTH)))


def _sine_positions(rows: Any, columns: Any) -> Any:
    """Each cell's row, then its column, as waves over the grid's height and width: [rows*columns,256]."""
    index = np.arange(_WIDTH // 2)
    frequencies = (2 * math.pi / 10_000 ** (index // 2 * 2 / len(index))).astype("float32")
    phases = (index % 2 * math.pi / 2).astype("float32")  # Every other sine is a cosine.

    cells = ops.arange(rows * columns)
    waves = []
    for place, count in ((cells // columns, rows), (cells % columns, columns)):
        share = ops.cast(place + 1, "float32") / ops.cast(count, "float32")
        waves.append(ops.sin(share[:, None] * frequencies + phases))
    return ops.concatenate(waves, axis=1)
