"""A cross-validated ridge regression. It keeps only sums, so its memory does not grow with the data."""

import numpy as np
from scipy.linalg import solve


class CrossValidatedProbe:
    """`add` every example, `fit`, and then `predict` for a fold with what the other folds taught."""

    def __init__(self, folds: int, inputs: int, outputs: int, penalty: float) -> None:
        """`penalty` is in units of the examples' mean squared distance from their centre."""
        self._penalty = penalty
        self._grams = np.zeros((folds, inputs + 1, inputs + 1))
        self._products = np.zeros((folds, inputs + 1, outputs))
        self._weights: list[np.ndarray] = []

    def add(self, fold: int, inputs: np.ndarray, targets: np.ndarray) -> None:
        """[N, inputs] and [N, outputs]."""
        rows = _with_ones(inputs)
        self._grams[fold] += rows.T @ rows
        self._products[fold] += rows.T @ targets.astype(np.float32)

    def fit(self) -> None:
        gram, product = self._grams.sum(axis=0), self._products.sum(axis=0)
        means = gram[-1] / max(gram[-1, -1], 1)
        spread = np.trace(gram) / max(gram[-1, -1], 1) - means @ means
        ridge = np.diag([self._penalty * spread + 1e-3] * (len(gram) - 1) + [1e-3])  # The intercept is free.
        self._weights = [
            solve(gram - own + ridge, product - own_product, assume_a="pos", check_finite=False).astype(np.float32)
            for own, own_product in zip(self._grams, self._products, strict=True)
        ]

    def predict(self, fold: int, inputs: np.ndarray) -> np.ndarray:
        return _with_ones(inputs) @ self._weights[fold]


def _with_ones(inputs: np.ndarray) -> np.ndarray:
    return np.pad(inputs.astype(np.float32), [(0, 0), (0, 1)], constant_values=1)
