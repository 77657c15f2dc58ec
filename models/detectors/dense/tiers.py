"""Which classes the head looks for apart.

A point proposes one box, so of two objects in one place, such as a person and their coat, it could learn only one.
Classes whose boxes often coincide are therefore put in different tiers, and each tier has its own box at every point.
"""

from collections.abc import Sequence

import numpy as np

from deixis.data.boxes import iou
from deixis.models.detectors.dense.views import BoxedPhoto

_MOST_TIERS = 3
_COINCIDING_IOU = 0.3
_LEAST_SHARE, _LEAST_PAIRS = 0.1, 2
"""Of the rarer class's boxes. Less is chance, such as one fish passing in front of another."""


def tiers_of(photos: Sequence[BoxedPhoto], classes: int, earlier: Sequence[int] = ()) -> list[int]:
    """Each class's tier, from 0. The first classes had the `earlier` tiers, and those that were apart stay so."""
    pairs, counts, areas = np.zeros((classes, classes)), np.zeros(classes), np.zeros(classes)
    for photo in photos:
        first, second = np.nonzero(iou(photo.boxes, photo.boxes) > _COINCIDING_IOU)
        np.add.at(pairs, (photo.class_ids[first], photo.class_ids[second]), 1)
        np.add.at(counts, photo.class_ids, 1)
        np.add.at(areas, photo.class_ids, photo.boxes[:, 2:].prod(1) / np.prod(photo.size))
    clashes = pairs * (pairs >= np.maximum(_LEAST_PAIRS, _LEAST_SHARE * np.minimum.outer(counts, counts)))
    clashes[: len(earlier), : len(earlier)] += np.not_equal.outer(earlier, earlier)
    # Greedy colouring, with the largest things first, so that what lies inside them shares a tier.
    tiers = np.full(classes, -1)
    for each in np.argsort(-areas / np.maximum(counts, 1), kind="stable"):
        tiers[each] = np.argmin([clashes[each, tiers == tier].sum() for tier in range(_MOST_TIERS)])
    return tiers.tolist()
