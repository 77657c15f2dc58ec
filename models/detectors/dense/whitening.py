"""What is done to the cached features once, before the head sees them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.models.detectors.dense.geometry import cells_of, picture_of
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS

STEPS_A_DEVIATION = 8
"""Of the int8 outputs. Few, so that the strongest components are seldom clipped."""
STEM_SCALE = 0.5 / STEPS_A_DEVIATION
"""From the components to what the head's first layer reads."""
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
        projected = self.project(features[..., :-PIXEL_CHANNELS])
        pixels = cells_of(_evened(picture_of(features[None, ..., -PIXEL_CHANNELS:])))[0]
        return ops.cast(ops.clip(ops.round(ops.concatenate([projected, pixels], axis=2)), -127, 127), "int8")

    def project(self, cells: Any) -> Any:
        """The backbone's part of the features [..., D] to its components, not yet rounded."""
        return ops.matmul(ops.cast(cells, "float32"), self.kernel) + self.bias

    def named_weights(self) -> dict[str, keras.Variable]:
        return {"whitener.kernel": self.kernel, "whitener.bias": self.bias}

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


def _evened(picture: Any) -> Any:
    """Local contrast normalisation of [1, H, W, 3]. Brightness and contrast change slowly, so half the size will do."""
    half = ops.average_pool(picture, 2, 2)
    brightness = _blurred(half, PIXELS // 2 + 1)
    power = _blurred(ops.mean((half - brightness) ** 2, axis=3, keepdims=True), PIXELS + 1)
    gain = 3 * STEPS_A_DEVIATION / (ops.sqrt(power) + _FAINTEST_CONTRAST)
    _, height, width, _ = ops.shape(half)
    blocks = ops.reshape(picture, (height, 2, width, 6))
    evened = (blocks - ops.tile(brightness[0, :, None], (1, 1, 1, 2))) * gain[0, :, None]
    return ops.reshape(evened, ops.shape(picture))


def _blurred(picture: Any, side: int) -> Any:
    return ops.average_pool(ops.average_pool(picture, (side, 1), 1, "same"), (1, side), 1, "same")
