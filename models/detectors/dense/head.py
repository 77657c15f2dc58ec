"""The trainable network, on `keras.ops`. Lengths are in cells of the feature map.

Every point proposes a box in each tier of classes, as in FCOS (Tian et al. 2019). The `Refiner` then looks at each box.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from deixis.models.detectors.dense.convolutions import convolution, floats, outputs, weights_of
from deixis.models.detectors.dense.geometry import OUTWARDS, picture_of, points, running_sums
from deixis.models.detectors.dense.refiner import USUAL_BINS, Bins, Refiner
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS
from deixis.models.detectors.dense.whitening import STEM_SCALE, STEPS_A_DEVIATION

_WIDTH, _FINE_WIDTH, _GRAIN_WIDTH = 64, 24, 12
_CHANNEL_DROPOUT = 0.1
_PRIOR_LOGIT = -4.0
_NEVER = -1e4


class Maps(NamedTuple):
    """For B feature maps of R by C cells, and T tiers. There are four points to a cell, row by row, so P is 4 R C."""

    logits: Any
    """[B, T, P]: high where the point's box fits an object of that tier well."""
    corners: Any
    """[B, T, P, 4]: left, top, right and bottom of the point's box."""
    class_log_probs: Any
    """[B, R, C, classes], given that the cell is in an object of the class's tier."""
    detail: Any
    """[B, 2 R, 2 C, D], for the refiner."""
    picture_sums: Any
    """The `running_sums` of the picture, for the refiner."""


class DenseHead(keras.Layer):
    """From whitened features to a box and a score at every point, and class probabilities in every cell."""

    def __init__(self, components: int, tiers: Sequence[int], bins: Bins = USUAL_BINS) -> None:
        """`tiers` has each class's, from `tiers_of`."""
        super().__init__()
        self.tiers, self.tier_count = tuple(map(int, tiers)), int(max(tiers)) + 1
        self.seeds = keras.random.SeedGenerator()
        self.stem = convolution(components, _WIDTH, 1)
        # A small U-Net, since a point must see the far sides of a large object.
        self.down = [_Block() for _ in range(3)]
        self.up = [_Block() for _ in range(3)]
        self.norm = _norm()
        self.split = convolution(_WIDTH, 4 * _FINE_WIDTH, 1, activation="relu")
        self.grain = convolution(3, _GRAIN_WIDTH, 4, strides=2, activation="relu")
        self.edges = convolution(_GRAIN_WIDTH, _FINE_WIDTH, 5, strides=PIXELS // 4, activation="relu")
        self.outlines = convolution(_FINE_WIDTH, _FINE_WIDTH, 3)
        self.fine = convolution(_FINE_WIDTH, _FINE_WIDTH, 3, activation="relu")
        self.boxes = outputs(_FINE_WIDTH, 5 * self.tier_count)
        self.classes = outputs(_WIDTH, len(tiers))
        self.refiner = Refiner(_FINE_WIDTH, self.tier_count, bins)
        self.built = True

    def call(self, whitened: Any, training: bool = False) -> Maps:
        """`whitened` is int8 [B, R, C, components + PIXEL_CHANNELS], from a `Whitener`."""
        count, rows, columns, _ = ops.shape(whitened)
        picture = floats(picture_of(whitened[..., -PIXEL_CHANNELS:])) / (3 * STEPS_A_DEVIATION)
        scale = ops.full((count, 1, 1, self.stem.kernel.shape[2]), STEM_SCALE)
        if training:
            scale = keras.random.dropout(scale, _CHANNEL_DROPOUT, seed=self.seeds)
        components = floats(whitened[..., :-PIXEL_CHANNELS]) * scale
        cells = self._u_net(floats(self.stem(components, training=training)), training)

        quarters = ops.reshape(self.split(cells, training=training), (count, rows, columns, 2, 2 * _FINE_WIDTH))
        detail = ops.reshape(ops.swapaxes(quarters, 2, 3), (count, 2 * rows, 2 * columns, _FINE_WIDTH))
        edges = self.edges(self.grain(picture, training=training), training=training)
        detail = ops.relu(detail + self.outlines(edges, training=training))

        proposed = floats(self.boxes(self.fine(detail, training=training)))
        proposed = ops.swapaxes(ops.reshape(proposed, (count, -1, self.tier_count, 5)), 1, 2)
        reaches = ops.exp(ops.minimum(proposed[..., 1:], 6.0)) * ops.array(OUTWARDS)
        return Maps(
            logits=proposed[..., 0] + _PRIOR_LOGIT,
            corners=ops.tile(points(rows, columns), (1, 2)) + reaches,
            class_log_probs=self._log_softmax_in_tiers(floats(self.classes(cells))),
            detail=floats(detail),
            picture_sums=running_sums(picture),
        )

    def refine(self, maps: Maps, corners: Any, training: bool = False) -> tuple[Any, Any]:
        """For boxes' `corners` [B, N, 4] and each tier: better corners [B, N, T, 4], and a logit [B, N, T] of fit."""
        return self.refiner(maps.detail, maps.picture_sums, corners, training=training)

    def named_weights(self) -> dict[str, keras.Variable]:
        names = ("stem", "norm", "split", "grain", "edges", "outlines", "fine", "boxes", "classes")
        parts = {name: getattr(self, name) for name in names} | self.refiner.parts
        for number, block in enumerate([*self.down, *self.up]):
            parts |= {f"block{number}.{name}": getattr(block, name) for name in ("norm", "mix", "out")}
        return weights_of(parts)

    def start_from(self, other: "DenseHead", sources: Sequence[int]) -> None:
        """Takes its weights but for the classes'. Each tier starts as the one of the other's that `sources` names."""
        own = self.named_weights()
        for name, weight in other.named_weights().items():
            part, value = name.partition(".")[0], weight.numpy()
            if part in ("boxes", *Refiner.PARTS_BY_TIER):
                value = np.concatenate([np.split(value, other.tier_count, -1)[source] for source in sources], -1)
            if part != "classes":
                own[name].assign(value)

    def _u_net(self, cells: Any, training: bool) -> Any:
        levels: list[Any] = []
        for block in self.down:
            cells = block(ops.average_pool(cells, 2, 2, "same") if levels else cells, training=training)
            levels.append(cells)
        cells = self.up[0](levels.pop(), training=training)
        for block, level in zip(self.up[1:], reversed(levels), strict=True):
            cells = block(level + _doubled(cells, level), training=training)
        return self.norm(cells)

    def _log_softmax_in_tiers(self, logits: Any) -> Any:
        members = (np.equal(self.tiers, tier) for tier in range(self.tier_count))
        return sum(ops.where(each, ops.log_softmax(ops.where(each, logits, _NEVER)), 0.0) for each in members)


class _Block(keras.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.norm = _norm()
        self.mix = convolution(_WIDTH, _WIDTH, 3, activation="relu")
        self.out = convolution(_WIDTH, _WIDTH, 1)
        self.built = True

    def call(self, cells: Any, training: bool = False) -> Any:
        return cells + floats(self.out(self.mix(self.norm(cells), training=training), training=training))


def _doubled(coarse: Any, like: Any) -> Any:
    count, rows, columns, width = ops.shape(coarse)
    spread = ops.reshape(ops.tile(coarse[:, :, None], (1, 1, 2, 1, 2)), (count, 2 * rows, 2 * columns, width))
    return spread[:, : ops.shape(like)[1], : ops.shape(like)[2]]


def _norm() -> keras.layers.LayerNormalization:
    layer = keras.layers.LayerNormalization()
    layer.build((None, None, None, _WIDTH))
    return layer
