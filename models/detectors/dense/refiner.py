"""The head's second stage, on `keras.ops`, which looks at a box as a whole and at a scale that suits it.

It sees the head's detail and a crop of the picture. It judges how well the box fits, as in IoU-Net (Jiang et al. 2018).
It finds each edge as a peak in a map, as in LocNet (Gidaris and Komodakis 2016), which is more exact than regression.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from scipy import special

from deixis.models.detectors.dense.convolutions import convolution, floats, outputs
from deixis.models.detectors.dense.geometry import OUTWARDS, align, crop_means, sides
from deixis.models.detectors.dense.views import PIXELS

_WIDTH, _PIXEL_WIDTH, _SUMMARY_WIDTH = 32, 16, 96
_MARGIN = 0.25
"""What it sees beyond each edge, in shares of the box's side."""
_USUAL_MISS = 0.15
"""How far from the true edge a proposed one is expected to be, in the same unit."""
_MOVE = 0.2


class Bins(NamedTuple):
    """How finely a box is seen. A stored refiner keeps those that it was made with."""

    coarse: int
    """Along a side of the grid that the box's summary is made from."""
    pooled: int
    """Along a side of one of those, in the maps that its edges are found in."""


USUAL_BINS = Bins(4, 3)


class Refiner(keras.Layer):
    """Moves each box's edges onto its object, and says how well the box fits."""

    PARTS_BY_TIER = ("moves", "peaks")

    def __init__(self, detail_width: int, tiers: int, bins: Bins) -> None:
        super().__init__()
        self.bins, self._tiers, self._side = bins, tiers, bins.coarse * bins.pooled
        self.parts = {
            "look": convolution(detail_width, _WIDTH, 3, padding="valid"),
            "pixels": convolution(3, _PIXEL_WIDTH, 4, strides=2, activation="relu"),
            "contours": convolution(_PIXEL_WIDTH, _WIDTH, 3, padding="valid"),
            "judge": convolution(_WIDTH * bins.coarse**2, _SUMMARY_WIDTH, 1, activation="relu"),
            "moves": outputs(_SUMMARY_WIDTH, 5 * tiers),
            "steer": outputs(_SUMMARY_WIDTH, 2 * _WIDTH),
            "trace": convolution(_WIDTH, _WIDTH, 3),
            "peaks": outputs(_WIDTH, 4 * tiers),
        }
        self.built = True

    def call(self, detail: Any, picture_sums: Any, corners: Any, training: bool = False) -> tuple[Any, Any]:
        def through(name: str, inputs: Any) -> Any:
            return self.parts[name](inputs, training=training)

        count, boxes, _ = ops.shape(corners)
        bins, around = self._side + 2, corners + _MARGIN * sides(corners) * ops.array(OUTWARDS)
        pixels = through("pixels", crop_means(picture_sums, PIXELS * around, 2 * bins))
        seen = ops.relu(through("look", align(detail, 2 * around, bins)) + through("contours", pixels))
        pooled = ops.average_pool(seen, self.bins.pooled, self.bins.pooled)
        summary = through("judge", ops.reshape(pooled, (count * boxes, 1, 1, self.parts["judge"].kernel.shape[2])))
        judged = ops.reshape(floats(through("moves", summary)), (count, boxes, self._tiers, 5))
        # The summary says which of the edges in sight are the object's own.
        gain, shift = ops.split(through("steer", summary), 2, axis=3)
        peaks = floats(through("peaks", ops.relu(through("trace", seen) * (1 + gain) + shift)))
        moves = ops.reshape(self._to_peaks(peaks), (count, boxes, self._tiers, 4)) + _MOVE * judged[..., 1:]
        return corners[:, :, None] + moves * sides(corners)[:, :, None], judged[..., 0]

    def _to_peaks(self, peaks: Any) -> Any:
        """From maps [N, S, S, 4 T] to each edge's way to its own [N, 4 T], in sides. Flat maps move nothing."""
        places = (np.arange(self._side, dtype="float32")[:, None] + 1.5) / (self._side + 2) * (
            1 + 2 * _MARGIN
        ) - _MARGIN
        prior = -0.5 * ((places - np.tile(np.array([0, 0, 1, 1], "float32"), self._tiers)) / _USUAL_MISS) ** 2
        # An object touches its box's edge at any point along it.
        is_upright = np.tile([True, False], 2 * self._tiers)
        profiles = ops.where(is_upright, ops.logsumexp(peaks, axis=1), ops.logsumexp(peaks, axis=2))
        return ops.sum((ops.softmax(2 * profiles + prior, axis=1) - special.softmax(prior, axis=0)) * places, axis=1)
