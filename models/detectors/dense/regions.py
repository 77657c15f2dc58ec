"""The second stage: a linear classifier of the frozen features in a box, as in R-CNN (Girshick et al. 2014).

It has far fewer weights than the head, so it is the better judge of a class that has few examples.
"""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import optimize, special

from deixis.data.boxes import iou
from deixis.models.detectors.dense.calibration import RIGHT_IOU
from deixis.models.detectors.dense.geometry import pool, to_corners
from deixis.models.detectors.dense.views import PIXEL_CHANNELS

_SPREADS = (0.2, 0.5)
"""A box's middle, and the box with what is around it."""
_PENALTY = 0.01
_ITERATIONS = 60
_BACKGROUND_IOU = 0.3


class RegionClassifier(keras.Layer):
    """A softmax over the classes and the background."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__(trainable=False)
        self.kernel = self.add_weight((len(_SPREADS) * (channels - PIXEL_CHANNELS), classes + 1), "zeros")
        self.bias = self.add_weight((classes + 1,), "zeros")
        self.built = True

    def call(self, vectors: Any) -> tuple[Any, Any]:
        """From `region_vectors` to log probabilities [N, classes] given an object, and the logit [N] of an object."""
        logits = ops.matmul(vectors, self.kernel) + self.bias
        total = ops.logsumexp(logits[:, :-1], axis=1)
        return logits[:, :-1] - total[:, None], total - logits[:, -1]

    def fit(self, vectors: np.ndarray, targets: np.ndarray) -> None:
        """Logistic regression on float32 `vectors` [N, D], which it overwrites, and ids [N], -1 for background."""
        outputs = self.bias.shape[0]
        kernel, bias = fit_softmax(vectors, targets % outputs, outputs)
        self.kernel.assign(kernel)
        self.bias.assign(bias)


def fit_softmax(vectors: np.ndarray, targets: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel [D, outputs] and bias of a softmax regression on float32 `vectors` [N, D], which it overwrites."""
    mean = vectors.mean(0)
    vectors -= mean
    deviation = np.sqrt(np.einsum("nd,nd->d", vectors, vectors) / len(vectors))
    scale = 1 / np.maximum(deviation, 0.1 * deviation.mean() + 1e-6)
    vectors *= scale
    weights = np.bincount(targets)[targets] ** -0.5
    weights = (weights / weights.sum()).astype(np.float32)
    rows = np.arange(len(targets))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        both = flat.reshape(-1, outputs).astype(np.float32)
        kernel, bias = both[:-1], both[-1]
        log_probs = special.log_softmax(vectors @ kernel + bias, axis=1)
        errors = np.exp(np.maximum(log_probs, -30))
        errors[rows, targets] -= 1
        errors *= weights[:, None]
        gradient = np.vstack([(errors.T @ vectors).T + _PENALTY * kernel, errors.sum(0)])
        value = -weights @ log_probs[rows, targets] + _PENALTY / 2 * np.square(kernel).sum()
        return float(value), gradient.ravel().astype(float)

    start = np.zeros((vectors.shape[1] + 1) * outputs)
    fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    both = fitted.x.reshape(-1, outputs)
    kernel = both[:-1] * scale[:, None]
    return kernel, both[-1] - mean @ kernel


def region_vectors(features: Any, boxes: Any) -> Any:
    """int8 `features` [R, C, channels] and xywh `boxes` [N, 4] in cells to float32 [N, D]."""
    maps = ops.cast(features[..., :-PIXEL_CHANNELS], "float32")[None]
    return ops.concatenate([pool(maps, to_corners(boxes)[None], spread)[0] for spread in _SPREADS], axis=1)


def sample_regions(
    boxes: np.ndarray, class_ids: np.ndarray, proposals: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes [N, 4] to learn from, with their class ids [N], -1 for background, all in cells of a map of `shape`.

    They are the true `boxes` but for those whose id is -1, the best of the head's `proposals`, which come best first,
    and some boxes at random.
    """
    size = np.array(shape[1::-1])
    extents = size * 2 ** (random.uniform(-4.5, -0.5, (4, 1)) + random.uniform(-0.5, 0.5, (4, 2)))
    anywhere = np.hstack([random.uniform(0, size - extents), extents])
    others = np.vstack([proposals[: 2 * len(boxes) + 8], anywhere])
    overlaps = np.hstack([iou(others, boxes), np.zeros((len(others), 1))])
    best, ids = overlaps.max(1), np.append(class_ids, -1)[overlaps.argmax(1)]
    is_object, is_background = (best >= RIGHT_IOU) & (ids >= 0), best < _BACKGROUND_IOU
    chosen = np.vstack([boxes[class_ids >= 0], others[is_object], others[is_background]], dtype=np.float32)
    return chosen, np.concatenate([class_ids[class_ids >= 0], ids[is_object], np.full(is_background.sum(), -1)])
