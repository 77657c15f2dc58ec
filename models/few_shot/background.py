"""What a model's ordinary photos look like, kept so that a taught word has something to be told from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.models.weights import read_arrays, write_arrays

BACKGROUND_FILE = "background.safetensors"
VECTORS_KEPT = 8_192
CLUSTERS = 384
DIRECTIONS = 192
ROUNDS = 8


class BackgroundSampler:
    """Gathers streamed unit vectors in bounded memory, and writes their `GaussianMixture`."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._kept: list[np.ndarray] = []
        self._seen = 0

    def add(self, vectors: np.ndarray) -> None:
        """[N, D]. Every vector is as likely to be kept as any other (reservoir sampling)."""
        for vector in vectors:
            self._seen += 1
            if len(self._kept) < VECTORS_KEPT:
                self._kept.append(np.array(vector, np.float32))
            elif (slot := self._random.integers(self._seen)) < VECTORS_KEPT:
                self._kept[slot] = np.array(vector, np.float32)

    def write(self, folder: Path) -> None:
        write_arrays(folder / BACKGROUND_FILE, vars(GaussianMixture.of(np.stack(self._kept))))


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Gaussians that share a covariance. One Gaussian would blur away the rare lookalikes that matter most."""

    centres: np.ndarray
    """[M, D]."""
    shares: np.ndarray
    """[M]."""
    spread: np.ndarray
    """[R, D]: the main directions of variation about a centre, each as long as its standard deviation."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GaussianMixture) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash(self.shares.tobytes())

    @classmethod
    def of(cls, vectors: np.ndarray) -> "GaussianMixture":
        """By spherical k-means, with eight vectors or more to the average cluster."""
        count = int(np.clip(len(vectors) // 8, 1, CLUSTERS))
        centres = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
        for _ in range(ROUNDS):
            _, nearest = np.unique(np.argmax(vectors @ l2_normalize(centres).T, axis=1), return_inverse=True)
            centres = np.stack([vectors[nearest == cluster].mean(axis=0) for cluster in range(nearest.max() + 1)])
        offsets = vectors - centres[nearest]
        variances, directions = np.linalg.eigh(offsets.T @ offsets / max(len(vectors) - len(centres), 1))
        spread = (directions * np.sqrt(np.maximum(variances, 0))).T[-DIRECTIONS:]
        return cls(centres, np.bincount(nearest) / len(vectors), spread)

    @classmethod
    def read(cls, folder: Path) -> "GaussianMixture":
        return cls(*read_arrays(folder / BACKGROUND_FILE, "centres", "shares", "spread"))

    def sample(self, count: int, seed: int) -> np.ndarray:
        """Made-up vectors [count, D]."""
        random = np.random.default_rng(seed)
        clusters = np.searchsorted(np.cumsum(self.shares) / self.shares.sum(), random.random(count))
        noise = random.standard_normal((count, len(self.spread)), np.float32) @ self.spread
        return self.centres[np.minimum(clusters, len(self.centres) - 1)] + noise


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Vectors [..., D] at length 1. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
