"""SigLIP as traced functions, the same in Beam and in an exported graph. Each part is loaded when first used."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import keras
import tensorflow as tf

from deixis.models.checkpoint import Checkpoint
from deixis.models.encoders.settings import SiglipSettings, Window
from deixis.models.encoders.siglip import SIZE, PhotoTower, Pooler, TextTower
from deixis.preprocessing.cropping import stretch, windows_in

PHOTO = tf.TensorSpec([None, None, 3], tf.uint8)
WHOLE = [[0.0, 0.0, 1.0, 1.0]]
"""All of a photo, for `pool`."""

squares = tf.function(
    lambda photo, boxes: stretch(photo, boxes, SIZE), [PHOTO, tf.TensorSpec([None, 4])], autograph=False
)
"""What `Siglip.encode` takes, from a photo and xywh boxes [N, 4] in pixels."""


class Siglip:
    def __init__(self, settings: SiglipSettings) -> None:
        self._settings = settings
        self.layers: list[keras.Layer] = []
        """The parts loaded so far."""

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.open(self._settings.origin)

    @cached_property
    def width(self) -> int:
        """D, the size of every vector."""
        return len(self._checkpoint["text_model.head.bias"])

    @cached_property
    def encode(self) -> Any:
        """From RGB squares [N, 224, 224, 3] to patches [N, 196, D], in float16 so that they can be cached."""
        spec = tf.TensorSpec([None, SIZE, SIZE, 3])
        return self._traced(PhotoTower, lambda tower: lambda pixels: tf.cast(tower(pixels), tf.float16), spec)

    def patches(self, photo: Any, box: Any) -> Any:
        """uint8 [H, W, 3] and an xywh box [4] in pixels to that region's patches [196, D]."""
        return self.encode(squares(photo, box[None]))[0]

    def features(self, patches: Any, parts: Any, windows: Sequence[Window]) -> Any:
        """The vectors of each of `windows` in each of `parts`, xywh [N, 4] in shares of the photo: [N, windows * D]."""
        return tf.reshape(self.pool(patches, windows_in(parts, windows)), [-1, len(windows) * self.width])

    @cached_property
    def pool(self) -> Any:
        """From patches, and xywh parts [N, 4] in shares of what they show, to unit vectors [N, D]."""
        patches = tf.TensorSpec([None, self.width], tf.float16)
        return self._traced(Pooler, lambda pooler: pooler.call, patches, tf.TensorSpec([None, 4]))

    @cached_property
    def read(self) -> Any:
        """From texts, string [N], to unit vectors [N, D]."""
        return self._traced(
            lambda checkpoint: TextTower(checkpoint, self._settings.exact_text),
            lambda tower: tower.call,
            tf.TensorSpec([None], tf.string),
        )

    def load_all(self) -> list[keras.Layer]:
        _ = self.encode, self.pool, self.read
        return self.layers

    def _traced(self, build: Any, method: Any, *specs: Any) -> Any:
        # The first use may come while a caller is being traced, and variables can't be made there.
        with tf.init_scope():
            self.layers.append(build(self._checkpoint))
        return tf.function(method(self.layers[-1]), specs, autograph=False)
