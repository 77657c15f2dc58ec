"""What is done to the cached features once, before the head sees them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.models.detectors.dense.geometry import cells_of, picture_of
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS

STEPS_A_DEVIATION = 8
"""Of the int8 outputs. Few, so that the strongest components are seldom clipped."""
_COMPONENTS = 384
_FAINTEST_CONTRAST = 4
"""In grey levels. Below it lies noise, which must not be amplified."""


class Whitener(keras.Layer):
    """Keeps the backbone's principal components, which makes steps cheap, and evens out the pixels' contrast."""

    def __init__(self, channels: int) -> None:
        super().__init__(trainable=False)
        self.components = min(_COMPONENTS, channels - PIXEL_CHANNELS)
        self.kernel = self.add_weight((channels - PIXEL_CHANNELS, self.components), "zeros")
        self.bias = self.add_weight((self.components,), "zeros")
        self.built = True

    def call(self, features: Any) -> Any:
        """int8 [R, C, channels] to int8 [R, C, components + PIXEL_CHANNELS]."""
        features = ops.cast(features, "float32")
        projected = ops.matmul(features[..., :-PIXEL_CHANNELS], self.kernel) + self.bias
        picture = picture_of(features[None, ..., -PIXEL_CHANNELS:])
        picture -= ops.average_pool(picture, PIXELS + 1, 1, "same")
        power = ops.average_pool(ops.mean(picture**2, axis=3, keepdims=True), 2 * PIXELS + 1, 1, "same")
        pixels = cells_of(picture * (3 * STEPS_A_DEVIATION / (ops.sqrt(power) + _FAINTEST_CONTRAST)))[0]
        return ops.cast(ops.clip(ops.round(ops.concatenate([projected, pixels], axis=2)), -127, 127), "int8")

    def fit(self, cells: np.ndarray) -> None:
        """`cells` [N, channels] are a sample of the features."""
        mean = cells[:, :-PIXEL_CHANNELS].mean(0, dtype=np.float32)
        centred = cells[:, :-PIXEL_CHANNELS] - mean
        variances, axes = np.linalg.eigh(centred.T @ centred / len(cells))
        variances, axes = np.maximum(variances[-self.components :], 0), axes[:, -self.components :]
        # Only in part, since the weak components help the head to tell its training photos apart.
        gains = (variances + 0.01 * variances.mean() + 1e-6) ** -0.15
        kernel = axes * gains * STEPS_A_DEVIATION / np.sqrt((variances * gains**2).mean() + 1e-6)
        self.kernel.assign(kernel)
        self.bias.assign(-mean @ kernel)
