"""What release 2 stored of a detector, in today's form.

Its pictures had half as many pixels to a cell's side, and its head had one tier and a simpler refiner. Today's head can
compute the same, so an old detector gives its old boxes until it is trained further.
"""

from pathlib import Path
from typing import Any

import numpy as np

from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS
from deixis.models.weights import NamedWeights, array_names, read_arrays

OLD_PIXEL_CHANNELS = PIXEL_CHANNELS // 4


def upgraded_description(stored: dict[str, Any]) -> dict[str, Any]:
    channels = stored["channels"] - OLD_PIXEL_CHANNELS + PIXEL_CHANNELS
    return stored | {"channels": channels, "tiers": [0] * len(stored["classes"]), "bins": [7, 1]}


def load_old_weights(weights: NamedWeights, path: Path) -> None:
    """Into an untrained detector of the `upgraded_description`. What is new in it has no effect yet."""
    read_arrays(path)  # Says so if the file is damaged.
    old = dict(zip(names := array_names(path), read_arrays(path, *names), strict=True))
    widened = ("edges.kernel", "edges.bias", "outlines.kernel")
    new = {name: old[name] if name in old.keys() - widened else each.numpy() for name, each in weights.items()}
    # Six of the first convolution's outputs are the old picture: its positive part, and then its negative part.
    signs = np.hstack([np.eye(3), -np.eye(3)])
    new["grain.kernel"][..., :6] = 0
    new["grain.kernel"][1:3, 1:3, :, :6] = signs / 4
    used = old["edges.bias"].size
    new["edges.kernel"][..., :used] = 0
    new["edges.kernel"][:, :, :6, :used] = signs.T @ old["edges.kernel"]
    new["edges.bias"][:used] = old["edges.bias"]
    new["outlines.kernel"][:, :, :used], new["outlines.kernel"][:, :, used:] = old["outlines.kernel"], 0
    new["contours.kernel"][:] = 0
    for name, value in new.items():
        weights[name].assign(value)


def upgraded_features(features: np.ndarray) -> np.ndarray:
    """Of int8 [R, C, channels] whose photo is gone: each pixel becomes four."""
    pixels = features[..., -OLD_PIXEL_CHANNELS:].reshape(*features.shape[:2], PIXELS // 2, PIXELS // 2, 3)
    doubled = pixels.repeat(2, axis=2).repeat(2, axis=3).reshape(*features.shape[:2], PIXEL_CHANNELS)
    return np.concatenate([features[..., :-OLD_PIXEL_CHANNELS], doubled], axis=2)
