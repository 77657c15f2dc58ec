"""The tagger: from a photo's vectors to the chance that a caption of it names each concept, fitted in closed form.

Each concept gets three scores: the encoder's similarity to the whole photo, the same to its best window, and a
ridge regression on the labelled photos. A small logistic regression stacks them, which also calibrates them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import expit, logit

from deixis.models.weights import read_arrays, write_arrays

TAGGER_FILE = "tagger.safetensors"
_NAMES = ("texts", "kernel", "window_weight", "bias")


class Tagger(keras.Layer):
    """Linear in the whole photo's vector, and in the best likeness of any window to the concept's text.

    Args:
        texts: [C, D], the text tower's vector of each concept.
        kernel: [C, D].
        window_weight: [C].
        bias: [C].
    """

    def __init__(self, texts: Any, kernel: Any, window_weight: Any, bias: Any) -> None:
        super().__init__(name="tagger")
        self.texts, self.kernel, self.window_weight, self.bias = map(self._hold, (texts, kernel, window_weight, bias))
        self.built = True

    def call(self, features: Any) -> Any:
        """Features [B, windows * D], the whole photo's first, to log-odds [B, C]."""
        whole, best = window_similarities(features, self.texts)
        return ops.matmul(whole, ops.transpose(self.kernel)) + best * self.window_weight + self.bias

    def write(self, folder: Path) -> None:
        write_arrays(folder / TAGGER_FILE, {name: getattr(self, name).numpy() for name in _NAMES})

    @classmethod
    def read(cls, folder: Path) -> "Tagger":
        return cls(*read_arrays(folder / TAGGER_FILE, *_NAMES))

    def _hold(self, value: Any) -> keras.Variable:
        weight = self.add_weight(shape=value.shape, initializer="zeros", trainable=False)
        weight.assign(value)
        return weight


def window_similarities(features: Any, texts: Any) -> tuple[Any, Any]:
    """The whole photo's unit vector [B, D], and each text's greatest cosine with any window [B, C]."""
    width = texts.shape[1]
    windows = ops.normalize(ops.reshape(features, (-1, width)))  # A clip's mean is shorter than its frames'.
    count = features.shape[1] // width
    cosines = ops.reshape(ops.matmul(windows, ops.transpose(texts)), (-1, count, texts.shape[0]))
    return windows[::count], ops.max(cosines, axis=1)


PRIOR_WEIGHTS = np.array([0.5, 0.3, 0.3])
"""Of the three scores, standardised, before any photo is seen."""
PRIOR_PRECISION = 10.0
"""The precision of the prior that holds each concept's weights near those that suit all concepts."""
NEWTON_STEPS = 12
CONCEPTS_AT_ONCE = 32
"""Fitting takes some twenty numbers for each pair of photo and concept."""


@dataclass(frozen=True)
class Labelled:
    """P photos and C concepts."""

    vectors: np.ndarray
    """[P, D], of the whole photos."""
    best_windows: np.ndarray
    """[P, C]."""
    labels: np.ndarray
    """bool [P, C]."""
    is_captioned: np.ndarray
    """bool [P]. Any other photo is from a word's folder, and says nothing about other concepts."""

    def logits(self, kernel: np.ndarray, window_weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """[P, E], from a tagger's weights for the first E concepts."""
        return self.vectors @ kernel.T + self.best_windows[:, : len(bias)] * window_weight + bias


@dataclass(frozen=True)
class Fit:
    """The tagger's fitted weights, and its predictions for each training photo when that is left out."""

    kernel: np.ndarray
    window_weight: np.ndarray
    bias: np.ndarray
    left_out: np.ndarray
    """The training photos' log-odds [P, C], as good or bad as a new photo's would be."""


def fit_tagger(data: Labelled, texts: np.ndarray, ridge: float, earlier: np.ndarray) -> Fit:
    """`earlier` [P, E] has an earlier tagger's log-odds for the first E concepts, which the fit is then added to."""
    regression = _Ridge(data, ridge)
    count = len(texts)
    fit = Fit(np.empty(texts.shape), np.empty(count), np.empty(count), np.empty(data.labels.shape, np.float32))
    for start in range(0, count, CONCEPTS_AT_ONCE):
        some = slice(start, start + CONCEPTS_AT_ONCE)
        part = Labelled(data.vectors, data.best_windows[:, some], data.labels[:, some], data.is_captioned)
        fitted = _fit_some(part, texts[some], regression, earlier[:, some])
        fit.kernel[some], fit.window_weight[some], fit.bias[some] = fitted.kernel, fitted.window_weight, fitted.bias
        fit.left_out[:, some] = fitted.left_out
    return fit


class _Ridge:
    """Ridge regression on the photos' centred vectors, solved once for all concepts."""

    def __init__(self, data: Labelled, ridge: float) -> None:
        self._vectors, self._is_captioned = data.vectors, data.is_captioned
        self._on_captioned, _ = self._solve(data.vectors[data.is_captioned], ridge)
        self._on_all, self._leverage = self._solve(data.vectors, ridge)

    def fit(self, labels: np.ndarray, is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel [C, D], and each photo's score [P, C] under the fit that leaves it out."""
        # Filling an unknown label with its prediction leaves the fit as it would be without that photo.
        targets, captioned = labels.astype(np.float32), self._is_captioned
        predicted = self._vectors @ self._kernel(self._on_captioned, targets, captioned)
        predicted += targets[captioned].mean(axis=0) - predicted[captioned].mean(axis=0)
        targets = np.where(is_known, targets, predicted)
        kernel = self._kernel(self._on_all, targets, np.ones_like(captioned))
        scores, leverage = self._vectors @ kernel, self._leverage[:, None]
        own_part = leverage * (targets - targets.mean(axis=0))
        return kernel.T, (scores - scores.mean(axis=0) - own_part) / (1 - leverage)

    def _kernel(self, inverse: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return inverse @ (self._vectors.T @ np.where(rows[:, None], targets - targets[rows].mean(axis=0), 0))

    @staticmethod
    def _solve(vectors: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the penalised scatter [D, D], and each vector's leverage [P]."""
        centred = vectors - vectors.mean(axis=0)
        inverse = np.linalg.inv(centred.T @ centred + ridge * np.eye(centred.shape[1])).astype(np.float32)
        parts = np.array_split(centred, len(centred) // 4_096 + 1)
        return inverse, np.concatenate([np.einsum("pd,pd->p", part @ inverse, part) for part in parts])


def _fit_some(data: Labelled, texts: np.ndarray, regression: _Ridge, earlier: np.ndarray) -> Fit:
    is_known = data.labels | data.is_captioned[:, None]
    kernel, learnt = regression.fit(data.labels, is_known)
    scores = np.stack([learnt, data.vectors @ texts.T, data.best_windows], axis=-1).transpose(1, 0, 2)
    centre, scale = scores.mean(axis=1, keepdims=True), scores.std(axis=1, keepdims=True) + 1e-4
    inputs = np.concatenate([(scores - centre) / scale, np.ones_like(scores[..., :1])], axis=-1)

    offsets = np.pad(earlier.astype(np.float32), [(0, 0), (0, len(texts) - earlier.shape[1])]).T
    is_fresh = np.arange(len(texts)) >= earlier.shape[1]
    rates = (data.labels.sum(axis=0) + 0.5) / (is_known.sum(axis=0) + 1)
    prior = np.column_stack([np.tile(PRIOR_WEIGHTS, (len(texts), 1)), logit(rates) - 1]) * is_fresh[:, None]
    precision = np.column_stack([np.full((len(texts), 3), PRIOR_PRECISION), np.where(is_fresh, 0.1, 1.0)])
    weights = logistic_regressions(inputs, data.labels.T, is_known.T, offsets, prior, precision)

    raw = weights[:, :3] / scale[:, 0]
    bias = weights[:, 3] - np.sum(raw * centre[:, 0], axis=1) - raw[:, 0] * (kernel @ data.vectors.mean(axis=0))
    left_out = ((inputs @ weights[..., None])[..., 0] + offsets).T
    return Fit(raw[:, :1] * kernel + raw[:, 1:2] * texts, raw[:, 2], bias, left_out)


def shift_to_fit(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to add to all `logits` so that they expect as many true `labels` as there are."""
    ones = np.ones((1, labels.size, 1), np.float32)
    flat, zero = labels.reshape(1, -1), np.zeros((1, 1))
    return float(logistic_regressions(ones, flat, ones[..., 0], logits.reshape(1, -1), zero, zero + 1)[0, 0])


def logistic_regressions(
    inputs: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    prior: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """Solves C small regressions at once by Newton's method.

    Args:
        inputs: [C, P, K].
        labels: [C, P].
        counts: [C, P], how much each example counts.
        offsets: [C, P], added to the log-odds.
        prior: [C, K], the mean of a Gaussian prior on the weights.
        precision: [C, K], its inverse variance.

    Returns:
        The likeliest weights [C, K].
    """
    weights = prior.astype(np.float32)
    for _ in range(NEWTON_STEPS):
        chances = expit((inputs @ weights[..., None])[..., 0] + offsets)
        gradient = ((counts * (chances - labels))[:, None] @ inputs)[:, 0] + precision * (weights - prior)
        curvature = (inputs * (counts * chances * (1 - chances))[..., None]).transpose(0, 2, 1) @ inputs
        step = np.linalg.solve(curvature + precision[..., None] * np.eye(prior.shape[1]), gradient[..., None])[..., 0]
        # Far from the answer, a whole step can overshoot.
        weights -= step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    return weights
