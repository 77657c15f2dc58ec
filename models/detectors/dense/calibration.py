"""Turning the networks' scores into chances, by what happened on `val`."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from deixis.data.boxes import iou

RIGHT_IOU = 0.5
_PRIOR_STRENGTH = 0.5
"""A Gaussian prior of deviation 1 around the usual weights, so that a few boxes can't move them far."""


def matched(
    boxes: np.ndarray, class_ids: np.ndarray, true_boxes: np.ndarray, true_ids: np.ndarray, least: float = RIGHT_IOU
) -> np.ndarray:
    """Which of the xywh `boxes` [M, 4], best first, are right [M]. As in COCO, a true box is found only once."""
    overlaps = iou(boxes, true_boxes) * (class_ids[:, None] == true_ids)
    is_right = np.zeros(len(boxes), bool)
    for index, row in enumerate(overlaps):
        if row.max(initial=0) >= least:
            is_right[index] = True
            overlaps[:, row.argmax()] = 0
    return is_right


def fit_chance(evidence: np.ndarray, is_right: np.ndarray, usual: Sequence[float]) -> np.ndarray:
    """Weights [K + 1] for `evidence` [N, K], and last a bias, whose sum is the logit of being right (Platt 1999)."""
    inputs = np.column_stack([evidence, np.ones(len(evidence))])
    signs = np.where(is_right, 1, -1)
    return _near(usual, lambda weights: -special.log_expit(signs * (inputs @ weights)).sum(), has_bias=True)


def fit_mixture(log_probs: np.ndarray, class_ids: np.ndarray, usual: Sequence[float]) -> np.ndarray:
    """Weights [K] for K classifiers' `log_probs` [N, classes, K], whose sum is the logit of the true class."""
    rows = np.arange(len(class_ids))
    return _near(usual, lambda weights: -special.log_softmax(log_probs @ weights, 1)[rows, class_ids].sum())


def _near(usual: Sequence[float], loss: Callable[[np.ndarray], float], has_bias: bool = False) -> np.ndarray:
    start = np.array(usual, float)
    # However odd a tiny `val` is, more evidence never means a lower chance.
    bounds: list[tuple[float | None, None]] = [(0.1 * weight, None) for weight in start]
    if has_bias:
        bounds[-1] = (None, None)
    fitted = optimize.minimize(lambda x: loss(x) + _PRIOR_STRENGTH * np.square(x - start).sum(), start, bounds=bounds)
    return fitted.x.astype(np.float32)
