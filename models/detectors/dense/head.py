"""The trainable network, on `keras.ops`. Lengths are in cells of the feature map.

Every point proposes a box of any class, as in FCOS (Tian et al. 2019). A refiner then looks at a box as a whole, at a
scale that suits it, to move its edges and to judge how well it fits, as in IoU-Net (Jiang et al. 2018).
"""

from typing import Any, NamedTuple

import keras
from keras import ops

from deixis.models.detectors.dense.geometry import align, picture_of, points, sides
from deixis.models.detectors.dense.orthogonal import OrthogonalConv2D
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS
from deixis.models.detectors.dense.whitening import STEPS_A_DEVIATION

_WIDTH = 64
_FINE_WIDTH = 24
_CHANNEL_DROPOUT = 0.1
_PRIOR_LOGIT = -4.0
_BINS = 9
_MARGIN = 0.25
"""What the refiner sees beyond each edge, in shares of the box's side."""
_OUTWARDS = (-1.0, -1.0, 1.0, 1.0)


class Maps(NamedTuple):
    """For B feature maps of R by C cells. There are four points to a cell, row by row, so P is 4 R C."""

    logits: Any
    """[B, P]: high where the point's box fits an object well."""
    corners: Any
    """[B, P, 4]: left, top, right and bottom of the point's box."""
    class_log_probs: Any
    """[B, R, C, classes], given that the cell is in an object."""
    detail: Any
    """[B, 2 R, 2 C, D], for the refiner."""


class DenseHead(keras.Layer):
    def __init__(self, components: int, classes: int) -> None:
        super().__init__()
        self.seeds = keras.random.SeedGenerator()
        self.stem = _convolution(components, _WIDTH, 1)
        # A small U-Net, since a point must see the far sides of a large object.
        self.down = [_Block() for _ in range(3)]
        self.up = [_Block() for _ in range(3)]
        self.norm = _norm()
        self.split = _convolution(_WIDTH, 4 * _FINE_WIDTH, 1, activation="relu")
        self.edges = _convolution(3, 16, PIXELS // 2 + 2, padding="valid", strides=PIXELS // 2, activation="relu")
        self.outlines = _convolution(16, _FINE_WIDTH, 3)
        self.fine = _convolution(_FINE_WIDTH, _FINE_WIDTH, 3, activation="relu")
        self.boxes = _outputs(_FINE_WIDTH, 5)
        self.classes = _outputs(_WIDTH, classes)
        self.look = _convolution(_FINE_WIDTH, 32, 3, padding="valid", activation="relu")
        self.judge = _convolution(32 * (_BINS - 2) ** 2, 96, 1, activation="relu")
        self.moves = _outputs(96, 5)
        self.built = True

    def call(self, whitened: Any, training: bool = False) -> Maps:
        """`whitened` is int8 [B, R, C, components + PIXEL_CHANNELS], from a `Whitener`."""
        floats = ops.cast(whitened, "float32")
        components, pixels = floats[..., :-PIXEL_CHANNELS], floats[..., -PIXEL_CHANNELS:] / (3 * STEPS_A_DEVIATION)
        count, rows, columns, width = ops.shape(components)
        scale = ops.full((count, 1, 1, width), 0.5 / STEPS_A_DEVIATION)
        if training:
            scale = keras.random.dropout(scale, _CHANNEL_DROPOUT, seed=self.seeds)
        cells = _floats(self.stem(components * scale, training=training))
        levels: list[Any] = []
        for block in self.down:
            cells = block(ops.average_pool(cells, 2, 2, "same") if levels else cells, training=training)
            levels.append(cells)
        cells = self.up[0](levels.pop(), training=training)
        for block, level in zip(self.up[1:], reversed(levels), strict=True):
            cells = block(level + _doubled(cells, level), training=training)
        cells = self.norm(cells)
        quarters = ops.reshape(self.split(cells, training=training), (count, rows, columns, 2, 2 * _FINE_WIDTH))
        detail = ops.reshape(ops.swapaxes(quarters, 2, 3), (count, 2 * rows, 2 * columns, _FINE_WIDTH))
        edges = self.edges(ops.pad(picture_of(pixels), ((0, 0), (1, 1), (1, 1), (0, 0))), training=training)
        detail = ops.relu(detail + self.outlines(edges, training=training))
        outputs = ops.reshape(_floats(self.boxes(self.fine(detail, training=training))), (count, -1, 5))
        reaches = ops.exp(ops.minimum(outputs[..., 1:], 6.0)) * ops.array(_OUTWARDS)
        return Maps(
            logits=outputs[..., 0] + _PRIOR_LOGIT,
            corners=ops.tile(points(rows, columns), (1, 2)) + reaches,
            class_log_probs=ops.log_softmax(_floats(self.classes(cells))),
            detail=_floats(detail),
        )

    def refine(self, maps: Maps, corners: Any, training: bool = False) -> tuple[Any, Any]:
        """For boxes' `corners` [B, N, 4]: better corners, and a logit [B, N] of how well each given box fits."""
        count, boxes, _ = ops.shape(corners)
        seen = align(maps.detail, 2 * (corners + _MARGIN * sides(corners) * ops.array(_OUTWARDS)), _BINS)
        looked = self.look(ops.reshape(seen, (count * boxes, _BINS, _BINS, _FINE_WIDTH)), training=training)
        judged = self.judge(ops.reshape(looked, (count, boxes, 1, self.judge.kernel.shape[2])), training=training)
        outputs = _floats(self.moves(judged))[:, :, 0]
        return corners + 0.2 * outputs[..., 1:] * sides(corners), outputs[..., 0]

    def named_weights(self) -> dict[str, keras.Variable]:
        names = ("stem", "norm", "split", "edges", "outlines", "fine", "boxes", "classes", "look", "judge", "moves")
        parts = {name: getattr(self, name) for name in names}
        for number, block in enumerate([*self.down, *self.up]):
            parts |= {f"block{number}.{name}": getattr(block, name) for name in ("norm", "mix", "out")}
        return {f"{name}.{weight.name}": weight for name, part in parts.items() for weight in part.weights}


class _Block(keras.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.norm = _norm()
        self.mix = _convolution(_WIDTH, _WIDTH, 3, activation="relu")
        self.out = _convolution(_WIDTH, _WIDTH, 1)
        self.built = True

    def call(self, cells: Any, training: bool = False) -> Any:
        return cells + _floats(self.out(self.mix(self.norm(cells), training=training), training=training))


def _doubled(coarse: Any, like: Any) -> Any:
    count, rows, columns, width = ops.shape(coarse)
    spread = ops.reshape(ops.tile(coarse[:, :, None], (1, 1, 2, 1, 2)), (count, 2 * rows, 2 * columns, width))
    return spread[:, : ops.shape(like)[1], : ops.shape(like)[2]]


def _floats(outputs: Any) -> Any:
    """In mixed precision, convolutions give bfloat16."""
    return ops.cast(outputs, "float32")


def _convolution(inputs: int, outputs: int, size: int, padding: str = "same", **options: Any) -> OrthogonalConv2D:
    layer = OrthogonalConv2D(outputs, size, padding=padding, data_format="channels_last", **options)
    layer.build((None, None, None, inputs))
    return layer


def _outputs(inputs: int, outputs: int) -> keras.layers.Conv2D:
    layer = keras.layers.Conv2D(outputs, 1, data_format="channels_last", kernel_initializer="zeros")
    layer.build((None, None, None, inputs))
    return layer


def _norm() -> keras.layers.LayerNormalization:
    layer = keras.layers.LayerNormalization()
    layer.build((None, None, None, _WIDTH))
    return layer
