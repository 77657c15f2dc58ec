"""DINOv2's vision transformer (Oquab et al. 2023), for pictures of any number of patches.

KerasHub's fixes the picture's shape when it is built, and an exported graph meets every shape.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from keras import ops

from deixis.models.checkpoint import Checkpoint, Pair, PretrainedLayer
from deixis.models.encoders.transformer import EPSILON, Block, Transformer, joined

PATCH = 14
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_CUBIC = -0.75  # PyTorch's bicubic kernel. TensorFlow's has -0.5.


class Dinov2(PretrainedLayer):
    """The frozen backbone of the trained detector."""

    def __init__(self, checkpoint: Checkpoint, depth: float = 1) -> None:
        """Only that share of the blocks is loaded."""
        super().__init__()
        self._all_blocks = checkpoint.count("encoder.layer")
        self.patch = checkpoint.dense("embeddings.patch_embeddings.projection")
        self.class_token = checkpoint.table("embeddings.cls_token")
        self.positions = checkpoint.table("embeddings.position_embeddings")
        blocks = (_block(checkpoint / f"encoder.layer.{i}") for i in range(self._blocks_to(depth)))
        self.encoder = Transformer(blocks, "gelu", EPSILON)
        self.width: int = self.positions.shape[-1]

    def call(self, pixels: Any, depths: Sequence[float] = (1,)) -> list[Any]:
        """RGB float32 [14 R, 14 C, 3] in 0..255 to patches [R, C, D] at rising shares of the depth, not normed."""
        rows, columns = ops.shape(pixels)[0] // PATCH, ops.shape(pixels)[1] // PATCH
        standardised = (pixels / 255 - ops.array(_IMAGENET_MEAN)) / ops.array(_IMAGENET_DEVIATION)
        cut = ops.transpose(ops.reshape(standardised, (rows, PATCH, columns, PATCH, 3)), (0, 2, 4, 1, 3))
        patches = self.patch(ops.reshape(cut, (-1, 3 * PATCH * PATCH))) + self._positions(rows, columns)
        tokens = ops.concatenate([self.class_token[0] + self.positions[0, :1], patches])[None]
        outputs = []
        for start, stop in pairwise([0, *map(self._blocks_to, depths)]):
            tokens = self.encoder.call(tokens, start=start, stop=stop)
            outputs.append(ops.reshape(tokens[0, 1:], (rows, columns, self.width)))
        return outputs

    def _blocks_to(self, depth: float) -> int:
        return max(round(depth * self._all_blocks), 1)

    def _positions(self, rows: Any, columns: Any) -> Any:
        side = math.isqrt(self.positions.shape[1] - 1)
        by_row = ops.matmul(_bicubic(side, rows), ops.reshape(self.positions[0, 1:], (side, -1)))
        resized = ops.matmul(_bicubic(side, columns)[None], ops.reshape(by_row, (rows, side, self.width)))
        return ops.reshape(resized, (-1, self.width))


def _block(checkpoint: Checkpoint) -> Block:
    return Block(
        attention_norm=checkpoint.pair("norm1"),
        projection=joined([checkpoint.pair(f"attention.attention.{name}") for name in ("query", "key", "value")]),
        out=_scaled(checkpoint, "attention.output.dense", "layer_scale1"),
        norm=checkpoint.pair("norm2"),
        widen=checkpoint.pair("mlp.fc1"),
        narrow=_scaled(checkpoint, "mlp.fc2", "layer_scale2"),
    )


def _scaled(checkpoint: Checkpoint, name: str, layer_scale: str) -> Pair:
    """A linear layer with the LayerScale after it folded in."""
    (weight, bias), scale = checkpoint.pair(name), checkpoint[f"{layer_scale}.lambda1"]
    return Pair(weight * scale[:, None], bias * scale)


def _bicubic(old: int, new: Any) -> Any:
    """The matrix [new, old] that resamples one axis."""
    centres = (ops.cast(ops.arange(new), "float32")[:, None] + 0.5) * old / ops.cast(new, "float32") - 0.5
    taps = ops.floor(centres) + ops.arange(-1, 3, dtype="float32")
    away = ops.abs(taps - centres)
    near = ((_CUBIC + 2) * away - (_CUBIC + 3)) * away**2 + 1
    far = _CUBIC * (((away - 5) * away + 8) * away - 4)
    sources = ops.one_hot(ops.cast(ops.clip(taps, 0, old - 1), "int32"), old)
    return ops.sum(ops.where(away <= 1, near, far)[..., None] * sources, axis=1)
