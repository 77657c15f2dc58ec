"""Segment Anything's prompt encoder and mask decoder, for a box as the prompt."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.checkpoint import Checkpoint, Linear, PretrainedLayer
from deixis.models.encoders.transformer import EPSILON

_HEADS = 8
_MASKS = (1, 2, 3)
"""SAM's three readings of a prompt. The best of them is better than its mask 0, which has to commit to one."""


class SamDecoder(PretrainedLayer):
    """From a photo's embeddings and a box to the logits of its mask."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.frequencies = checkpoint.table("shared_image_embedding.positional_embedding")
        self.corners = [checkpoint.table(f"prompt_encoder.point_embed.{number}.weight") for number in (2, 3)]
        self.no_mask = checkpoint.table("prompt_encoder.no_mask_embed.weight")
        own = checkpoint / "mask_decoder"
        self.output_tokens = [own.table("iou_token.weight"), own.table("mask_tokens.weight")]
        layers = range(own.count("transformer.layers"))
        self.blocks = [_TwoWayBlock(own / f"transformer.layers.{i}", is_first=i == 0) for i in layers]
        self.last_attention = _Attention(own / "transformer.final_attn_token_to_image")
        self.last_norm = own.layer_norm("transformer.layer_norm_final_attn")
        self.upscalers = [_upscaler(own, f"upscale_conv{number}") for number in (1, 2)]
        self.upscale_norm = own.layer_norm("upscale_layer_norm", EPSILON)
        self.mask_heads = [_Perceptron(own / f"output_hypernetworks_mlps.{number}") for number in _MASKS]
        self.iou_head = _Perceptron(own / "iou_prediction_head")

    def call(self, embeddings: Any, corners: Any) -> tuple[Any, Any]:
        """A photo's embeddings [G * G, D], and a box's two corners [2, 2] as x, y in shares of the encoder's square.

        Returns the logits [4 G, 4 G] of the mask that SAM expects the highest IoU of, and that IoU [].
        """
        grid = math.isqrt(embeddings.shape[0])
        centres = (np.arange(grid, dtype=np.float32) + 0.5) / grid
        places = self._encode_points(np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2))
        prompt = tf.concat([*self.output_tokens, self._encode_points(corners) + tf.concat(self.corners, 0)], 0)
        tokens, cells = prompt, embeddings + self.no_mask
        for block in self.blocks:
            tokens, cells = block(tokens, cells, prompt, places)
        tokens = self.last_norm(tokens + self.last_attention(tokens + prompt, cells + places, cells))

        # Each upscaler splits a cell into four, which stay in consecutive rows until the end.
        cells = tf.nn.gelu(self.upscale_norm(tf.reshape(self.upscalers[0](cells), (4 * grid**2, -1))))
        cells = tf.nn.gelu(tf.reshape(self.upscalers[1](cells), (16 * grid**2, -1)))
        expected = tf.gather(self.iou_head(tokens[:1])[0], _MASKS)
        queries = [head(tokens[1 + number, None]) for number, head in zip(_MASKS, self.mask_heads, strict=True)]
        logits = tf.matmul(cells, tf.stack(queries)[tf.argmax(expected)], transpose_b=True)
        logits = tf.transpose(tf.reshape(logits, (grid, grid, 2, 2, 2, 2)), (0, 2, 4, 1, 3, 5))
        return tf.reshape(logits, (4 * grid, -1)), tf.reduce_max(expected)

    def _encode_points(self, points: Any) -> Any:
        angles = 2 * math.pi * tf.matmul(2 * points - 1, self.frequencies)
        return tf.concat([tf.sin(angles), tf.cos(angles)], axis=1)


class _TwoWayBlock(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.among_tokens = _Attention(checkpoint / "self_attn")
        self.to_cells = _Attention(checkpoint / "cross_attn_token_to_image")
        self.to_tokens = _Attention(checkpoint / "cross_attn_image_to_token")
        self.widen, self.narrow = checkpoint.dense("mlp.lin1", "relu"), checkpoint.dense("mlp.lin2")
        self.norms = [checkpoint.layer_norm(f"layer_norm{number}", EPSILON) for number in range(1, 5)]

    def call(self, tokens: Any, cells: Any, prompt: Any, places: Any) -> tuple[Any, Any]:
        """The tokens [T, D] and cells [G * G, D], updated. `prompt` and `places` are their positional encodings."""
        if self.is_first:
            tokens = self.norms[0](self.among_tokens(tokens, tokens, tokens))
        else:
            tokens = self.norms[0](tokens + self.among_tokens(tokens + prompt, tokens + prompt, tokens))
        tokens = self.norms[1](tokens + self.to_cells(tokens + prompt, cells + places, cells))
        tokens = self.norms[2](tokens + self.narrow(self.widen(tokens)))
        return tokens, self.norms[3](cells + self.to_tokens(cells + places, tokens + prompt, tokens))


class _Attention(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.projections = [checkpoint.dense(f"{name}_proj") for name in "qkv"]
        self.out = checkpoint.dense("out_proj")

    def call(self, query: Any, key: Any, value: Any) -> Any:
        query, key, value = (
            tf.transpose(tf.reshape(projection(rows), (rows.shape[0], _HEADS, -1)), (1, 0, 2))
            for projection, rows in zip(self.projections, (query, key, value), strict=True)
        )
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * query.shape[-1] ** -0.5)
        return self.out(tf.reshape(tf.transpose(tf.matmul(weights, value), (1, 0, 2)), (query.shape[1], -1)))


class _Perceptron(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.hidden = [checkpoint.dense(name, "relu") for name in ("proj_in", "layers.0")]
        self.out = checkpoint.dense("proj_out")

    def call(self, rows: Any) -> Any:
        return self.out(self.hidden[1](self.hidden[0](rows)))


def _upscaler(checkpoint: Checkpoint, name: str) -> Any:
    """A transposed convolution of size and stride 2, as the linear layer from a cell to its four parts."""
    weight = checkpoint[f"{name}.weight"].transpose(2, 3, 1, 0)
    return Linear(weight.reshape(-1, weight.shape[-1]), np.tile(checkpoint[f"{name}.bias"], 4))
