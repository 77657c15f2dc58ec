"""An image-text encoder as traced functions, the same in Beam and in an exported graph."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import keras
import tensorflow as tf

from deixis.models.encoders.settings import ImageTextSettings, Window
from deixis.preprocessing.chunks import in_chunks
from deixis.preprocessing.cropping import PHOTO, stretch, windows_in

PASSES_AT_ONCE = 8
WHOLE = [[0.0, 0.0, 1.0, 1.0]]
"""All of a photo, for `pool`."""


class Towers(Protocol):
    """What a row of `ENCODERS` names. It is made from its `ImageTextSettings`, and builds each part on request."""

    size: int
    """S, the side in pixels of the squares that it takes."""
    width: int
    """D, the size of every vector."""

    def photo_tower(self) -> keras.Layer:
        """From RGB float32 [N, S, S, 3] in 0..255 to patches [N, P, D]."""

    def pooler(self) -> keras.Layer:
        """From patches [P, D], and xywh parts [N, 4] in shares of what they show, to unit vectors [N, D]."""

    def text_tower(self) -> keras.Layer:
        """From raw texts, string [N], to unit vectors [N, D]."""


class ImageTextEncoder:
    """Each part is loaded when it is first used. `Towers` has their shapes."""

    def __init__(self, settings: ImageTextSettings) -> None:
        self._towers: Towers = settings.build()
        self.width, size = self._towers.width, self._towers.size
        self.layers: list[keras.Layer] = []
        """The parts loaded so far."""
        self.squares = tf.function(
            lambda photo, boxes: stretch(photo, boxes, size), [PHOTO, tf.TensorSpec([None, 4])], autograph=False
        )
        """What `encode` takes, from a photo and xywh boxes [N, 4] in pixels."""

    @cached_property
    def encode(self) -> Any:
        """The photo tower, which gives float16 so that patches can be cached."""
        tower, spec = self._load(self._towers.photo_tower), tf.TensorSpec([None, *[self._towers.size] * 2, 3])
        return tf.function(lambda pixels: tf.cast(tower(pixels), tf.float16), [spec], autograph=False)

    @cached_property
    def pool(self) -> Any:
        specs = [tf.TensorSpec([None, self.width], tf.float16), tf.TensorSpec([None, 4])]
        return tf.function(self._load(self._towers.pooler).call, specs, autograph=False)

    @cached_property
    def embed_texts(self) -> Any:
        specs = [tf.TensorSpec([None], tf.string)]
        return tf.function(self._load(self._towers.text_tower).call, specs, autograph=False)

    def patches(self, photo: Any, box: Any) -> Any:
        """uint8 [H, W, 3] and an xywh box [4] in pixels to that region's patches [P, D]."""
        return self.encode(self.squares(photo, box[None]))[0]

    def crops(self, photo: Any, boxes: Any) -> Any:
        """Unit vectors [N, D] of one or more xywh `boxes` [N, 4] in pixels, each from a pass over that box alone."""

        def vectors(rows: slice) -> Any:
            patches, spec = self.encode(self.squares(photo, boxes[rows])), tf.TensorSpec([self.width])
            return tf.map_fn(lambda each: self.pool(each, WHOLE)[0], patches, fn_output_signature=spec)

        return in_chunks(vectors, tf.shape(boxes)[0], PASSES_AT_ONCE, tf.TensorSpec([None, self.width]))

    def features(self, patches: Any, parts: Any, windows: Sequence[Window]) -> Any:
        """The vectors of each of `windows` in each of `parts`, xywh [N, 4] in shares of the photo: [N, windows * D]."""
        return tf.reshape(self.pool(patches, windows_in(parts, windows)), [-1, len(windows) * self.width])

    def load_all(self) -> list[keras.Layer]:
        _ = self.encode, self.pool, self.embed_texts
        return self.layers

    def _load(self, build: Callable[[], keras.Layer]) -> keras.Layer:
        # The first use may come while a caller is being traced, and variables can't be made there.
        with tf.init_scope():
            self.layers.append(build())
        return self.layers[-1]
