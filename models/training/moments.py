"""The mean and spread of streamed vectors, to standardise a model's inputs by."""

from typing import Any

import numpy as np

# Keeps a feature that hardly varies in training from swamping the others later.
LEAST_SHARE_OF_MEAN_DEVIATION = 0.1


class Moments:
    def __init__(self) -> None:
        self._count = 0
        self._sum: Any = 0.0
        self._squares: Any = 0.0

    def add(self, rows: np.ndarray) -> None:
        self._count += len(rows)
        self._sum += rows.sum(axis=0, dtype=float)
        self._squares += np.square(rows, dtype=float).sum(axis=0)

    def assign_to(self, mean: Any, scale: Any) -> None:
        """Sets two variables so that `(x - mean) * scale` is standardised."""
        centre = self._sum / self._count
        deviation = np.sqrt(np.maximum(self._squares / self._count - centre**2, 1e-12))
        mean.assign(centre)
        scale.assign(1 / np.maximum(deviation, LEAST_SHARE_OF_MEAN_DEVIATION * deviation.mean()))
