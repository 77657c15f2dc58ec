"""What a model's ordinary photos look like, kept so that a taught word has something to be told from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.models.weights import array_names, read_arrays, write_arrays

BACKGROUND_FILE = "background.safetensors"
VECTORS_KEPT = 8_192
CLUSTERS = 384
DIRECTIONS = 192
ROUNDS = 8
FEWEST_PHOTOS = 5
"""In a cluster. The centre of a smaller one would give away a photo's own vector, and a model is published with it."""
_VECTORS_A_CLUSTER = 8


class BackgroundSampler:
    """Gathers streamed unit vectors in bounded memory, and writes their `GaussianMixture`."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._kept: list[tuple[np.ndarray, str]] = []
        self._seen = 0

    def add(self, vectors: np.ndarray, photo: str) -> None:
        """[N, D], all of one photo, which its digest names. Every vector is as likely to be kept as any other."""
        for vector in vectors:
            self._seen += 1
            if len(self._kept) < VECTORS_KEPT:
                self._kept.append((np.array(vector, np.float32), photo))
            elif (slot := self._random.integers(self._seen)) < VECTORS_KEPT:
                self._kept[slot] = np.array(vector, np.float32), photo

    def write(self, folder: Path) -> None:
        vectors, photos = zip(*self._kept, strict=True)
        GaussianMixture.of(np.stack(vectors), photos).write(folder)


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
    def of(cls, vectors: np.ndarray, photos: Sequence[object]) -> "GaussianMixture":
        """By spherical k-means. `photos` says which photo each of the `vectors` [N, D] is from."""
        count = int(np.clip(len(vectors) // _VECTORS_A_CLUSTER, 1, CLUSTERS))
        centres = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
        for _ in range(ROUNDS):
            _, nearest = np.unique(np.argmax(vectors @ l2_normalize(centres).T, axis=1), return_inverse=True)
            centres = _means(vectors, nearest)
        nearest = _merge_small_clusters(vectors, nearest, photos)
        centres = _means(vectors, nearest)
        offsets = vectors - centres[nearest]
        variances, directions = np.linalg.eigh(offsets.T @ offsets / max(len(vectors) - len(centres), 1))
        spread = (directions * np.sqrt(np.maximum(variances, 0))).T[-DIRECTIONS:]
        return cls(centres, np.bincount(nearest) / len(vectors), spread)

    def write(self, folder: Path) -> None:
        write_arrays(folder / BACKGROUND_FILE, vars(self) | {"fewest_photos": np.array([FEWEST_PHOTOS])})

    @classmethod
    def read(cls, folder: Path) -> "GaussianMixture":
        """The small clusters of a file without `fewest_photos` are merged, taking each vector for a photo."""
        centres, shares, spread = read_arrays(folder / BACKGROUND_FILE, "centres", "shares", "spread")
        if "fewest_photos" in array_names(folder / BACKGROUND_FILE):
            return cls(centres, shares, spread)
        # There were at least this many vectors, so no cluster is taken for larger than it was.
        total = max(1 / shares.min(), _VECTORS_A_CLUSTER * len(centres))
        clusters = np.repeat(np.arange(len(centres)), np.round(shares * total).astype(int))
        merged = _merge_small_clusters(centres[clusters], clusters, range(len(clusters)))
        if np.array_equal(merged, clusters):
            return cls(centres, shares, spread)
        return cls(_means(centres[clusters], merged), np.bincount(merged) / len(merged), spread)

    def sample(self, count: int, seed: int) -> np.ndarray:
        """Made-up vectors [count, D]."""
        random = np.random.default_rng(seed)
        clusters = np.searchsorted(np.cumsum(self.shares) / self.shares.sum(), random.random(count))
        return self.sample_from(np.minimum(clusters, len(self.centres) - 1), random)

    def sample_from(self, clusters: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A made-up vector from each of the `clusters` [N]: [N, D]."""
        noise = random.standard_normal((len(clusters), len(self.spread)), np.float32) @ self.spread
        return self.centres[clusters] + noise


def _means(vectors: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return np.stack([vectors[clusters == cluster].mean(axis=0) for cluster in range(clusters.max() + 1)])


def _merge_small_clusters(vectors: np.ndarray, clusters: np.ndarray, photos: Sequence[object]) -> np.ndarray:
    """Each vector's cluster [N], once each has `FEWEST_PHOTOS` or there is only one.

    Small clusters join each other where they can, so that rare looks are not lost in a common one.
    """
    clusters, sums = clusters.copy(), _means(vectors, clusters) * np.bincount(clusters)[:, None]
    members: dict[int, set[object]] = {cluster: set() for cluster in range(len(sums))}
    for cluster, photo in zip(clusters, photos, strict=True):
        members[cluster].add(photo)
    while len(members) > 1 and (small := [each for each in members if len(members[each]) < FEWEST_PHOTOS]):
        least = min(small, key=lambda each: len(members[each]))
        others = [each for each in (small if len(small) > 1 else members) if each != least]
        nearest = others[np.argmax(l2_normalize(sums[others]) @ sums[least])]
        members[nearest] |= members.pop(least)
        sums[nearest] += sums[least]
        clusters[clusters == least] = nearest
    return np.unique(clusters, return_inverse=True)[1]


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Vectors [..., D] at length 1. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
