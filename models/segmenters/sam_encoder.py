"""The image encoder of Segment Anything (Kirillov et al. 2023): a ViT with windows and relative positions.

KerasHub's has no converter for the published weights, and holds every head's attention at once: 0.8 GB a layer.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.checkpoint import Checkpoint, Linear, PretrainedLayer
from deixis.models.encoders.transformer import EPSILON

PATCH = 16
_MEAN = (123.675, 116.28, 103.53)
_DEVIATION = (58.395, 57.12, 57.375)


class SamEncoder(PretrainedLayer):
    """From a photo to its embeddings."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.patch = checkpoint.dense("patch_embed.projection")
        self.positions = checkpoint.table("pos_embed")
        self.grid: int = self.positions.shape[1]
        self.blocks = [_Block(checkpoint / f"layers.{i}", self.grid) for i in range(checkpoint.count("layers"))]
        self.narrow = Linear(checkpoint["neck.conv1.weight"])
        self.kernel = checkpoint.table("neck.conv2.weight")
        self.norms = [checkpoint.layer_norm(f"neck.layer_norm{number}", EPSILON) for number in (1, 2)]

    def fitted_size(self, size: Any) -> Any:
        """A photo's height and width, int32 [2], once its longer side fills the input."""
        sides = tf.cast(size, tf.float64)
        return tf.maximum(tf.cast(sides * (self.grid * PATCH / tf.reduce_max(sides)) + 0.5, tf.int32), 1)

    def call(self, photo: Any) -> Any:
        """uint8 [H, W, 3] to an embedding for each cell of the square grid, [G * G, D]."""
        side, size = self.grid * PATCH, self.fitted_size(tf.shape(photo)[:2])
        pixels = (_resized(photo, size) - _MEAN) / _DEVIATION
        square = tf.pad(pixels, [[0, side - size[0]], [0, side - size[1]], [0, 0]])
        cut = tf.transpose(tf.reshape(square, (self.grid, PATCH, self.grid, PATCH, 3)), (0, 2, 4, 1, 3))
        tokens = self.patch(tf.reshape(cut, (self.grid**2, -1))) + tf.reshape(self.positions, (self.grid**2, -1))
        for block in self.blocks:
            tokens = block(tokens)
        cells = tf.reshape(self.norms[0](self.narrow(tokens)), (1, self.grid, self.grid, -1))
        cells = tf.nn.conv2d(cells, tf.transpose(self.kernel, (2, 3, 1, 0)), 1, "SAME")
        return self.norms[1](tf.reshape(cells, (self.grid**2, -1)))


def _resized(photo: Any, size: Any) -> Any:
    """Across and then down, rounding after each as Pillow does. One level's difference can move 3% of a mask."""
    for shape in ((tf.shape(photo)[0], size[1]), size):
        photo = tf.floor(tf.image.resize(photo, shape, antialias=True) + 0.5)
    return photo


class _Block(PretrainedLayer):
    """Attends within square windows. A global block has one window as large as the grid."""

    def __init__(self, checkpoint: Checkpoint, grid: int) -> None:
        super().__init__()
        self.attention_norm = checkpoint.layer_norm("layer_norm1", EPSILON)
        self.project = checkpoint.dense("attn.qkv")
        self.offsets = [checkpoint.table(f"attn.rel_pos_{axis}") for axis in "hw"]
        self.out = checkpoint.dense("attn.proj")
        self.norm = checkpoint.layer_norm("layer_norm2", EPSILON)
        self.widen = checkpoint.dense("mlp.lin1", "gelu")
        self.narrow = checkpoint.dense("mlp.lin2")
        self.grid, self.window, self.head_size = grid, (self.offsets[0].shape[0] + 1) // 2, self.offsets[0].shape[1]

    def call(self, tokens: Any) -> Any:
        """Tokens [G * G, D] to the same shape."""
        grid, window, width = self.grid, self.window, tokens.shape[-1]
        across, heads = -(-grid // window), width // self.head_size
        margin = across * window - grid
        cells = tf.pad(tf.reshape(self.attention_norm(tokens), (grid, grid, width)), [[0, margin], [0, margin], [0, 0]])
        projected = self.project(tf.reshape(cells, (-1, width)))
        parts = tf.reshape(projected, (across, window, across, window, 3, heads, self.head_size))
        by_head = tf.transpose(parts, (5, 4, 0, 2, 1, 3, 6))
        attended = tf.map_fn(self._attend, by_head, parallel_iterations=1)
        joined = tf.transpose(tf.reshape(attended, (heads, across, across, window, window, -1)), (1, 3, 2, 4, 0, 5))
        cells = tf.reshape(joined, (across * window, across * window, width))[:grid, :grid]
        tokens += self.out(tf.reshape(cells, (-1, width)))
        return tokens + self.narrow(self.widen(self.norm(tokens)))

    def _attend(self, head: Any) -> Any:
        """One head's queries, keys and values, [3, A, A, S, S, C] for windows of side S, to [A * A, S * S, C]."""
        side = self.window
        query, key, value = tf.unstack(tf.reshape(head, (3, -1, side * side, self.head_size)))
        logits = tf.matmul(query * self.head_size**-0.5, key, transpose_b=True)
        distances = np.arange(side)[:, None] - np.arange(side) + side - 1
        down, along = (tf.gather(table, distances) for table in self.offsets)
        cells = tf.reshape(query, (-1, side, side, self.head_size))
        by_row = tf.reshape(tf.einsum("nyxc,ykc->nyxk", cells, down), (-1, side, 1))
        by_column = tf.reshape(tf.einsum("nyxc,xkc->nyxk", cells, along), (-1, 1, side))
        biased = tf.reshape(tf.reshape(logits, (-1, side, side)) + by_row + by_column, logits.shape)
        return tf.matmul(tf.nn.softmax(biased), value)
