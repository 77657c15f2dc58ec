"""Choosing the photos whose labels would teach the most."""

from collections.abc import Sequence

import numpy as np

from deixis.models.few_shot.background import l2_normalize


def most_novel(pool: Sequence[np.ndarray], known: Sequence[np.ndarray], count: int) -> list[int]:
    """Places in `pool`, best first, of vectors that resemble many others there and none of the `known` ones.

    It is greedy facility location. Choosing by doubt would favour odd photos, which teach little about the rest.
    """
    vectors = np.array([*pool, *known])
    unit = l2_normalize(vectors - vectors.mean(0))
    likeness = unit @ unit[: len(pool)].T
    covered, chosen = likeness[len(pool) :].max(0, initial=-1), list[int]()
    for _ in range(min(count, len(pool))):
        gains = np.maximum(likeness[: len(pool)], covered).sum(1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
