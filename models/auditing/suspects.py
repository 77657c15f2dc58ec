"""Boxes whose class is in doubt, and objects that seem to lack a box.

Three linear probes learn from the data's own labels: a box's class, how central a cell is to an object, and that
object's outline. Each photo is judged by probes that learnt from the other folds, so no label vouches for itself.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from deixis.core.progress import progress
from deixis.data.boxes import clip_box, iou
from deixis.data.dataset import Box, Photo, Region
from deixis.models.auditing.cells import Cells
from deixis.models.auditing.probe import CrossValidatedProbe

FOLDS = 10
FEWEST_PHOTOS = 5
_STEEPNESS = 8.0
"""Log-odds for each unit by which another class's score leads."""
_FAINTEST = 0.4
"""An object's peak below this share of a typical labelled one's is not listed."""
_OVERLAP, _INSIDE = 0.3, 0.7
"""From this IoU with a box, or this share of its area inside one, an object has a box already."""


class Suspect(NamedTuple):
    """A box with how doubtful its class is, or with no `region` an object that seems to lack a box."""

    photo: Photo
    region: Region | None
    """None for an object that seems to lack a box."""
    box: Box
    doubt: float | None
    """From 0 to 1. None where there is no class, or no other, to choose."""
    other_class: str


def find_suspects(photos: Sequence[Photo], features: Callable[[Photo], np.ndarray]) -> list[Suspect]:
    """Every box, and the objects without one. A photo's `features` are asked for twice, and not kept."""
    probes = _Probes(photos, Cells(photos[0], features(photos[0])).vectors.shape[1])
    for photo in progress("learning the classes", photos, unit="photo"):
        probes.learn(photo, Cells(photo, features(photo)))
    probes.fit()
    boxes: list[Suspect] = []
    objects: list[tuple[Suspect, float]] = []
    typical = []
    for photo in progress("judging the boxes", photos, unit="photo"):
        cells = Cells(photo, features(photo))
        boxes += probes.judge_boxes(photo, cells)
        central = probes.centredness(photo, cells)
        typical += central[cells.centredness([region.box for region in photo.regions]).argmax(axis=1)].tolist()
        objects += probes.unboxed_objects(photo, cells, central)
    usual = max(float(np.median(typical)), 1e-3) if typical else 1.0
    shares = ((each, height / usual) for each, height in objects)
    return boxes + [each._replace(doubt=share**2 / (share**2 + 0.5)) for each, share in shares if share >= _FAINTEST]


class _Probes:
    def __init__(self, photos: Sequence[Photo], width: int) -> None:
        # Copies of a photo share a fold, and photos with boxes are spread evenly.
        digests = dict.fromkeys(
            each.digest for each in sorted(photos, key=lambda each: (not each.regions, each.digest))
        )
        self._folds = {digest: number % FOLDS for number, digest in enumerate(digests)}
        self._classes = sorted({region.category for photo in photos for region in photo.regions} - {""})
        self._class = CrossValidatedProbe(FOLDS, width, len(self._classes), penalty=0.3)
        self._centre = CrossValidatedProbe(FOLDS, width, 1, penalty=1.0)
        self._outline = CrossValidatedProbe(FOLDS, width, 4, penalty=1.0)

    def learn(self, photo: Photo, cells: Cells) -> None:
        fold, named = self._folds[photo.digest], [region for region in photo.regions if region.category]
        targets = np.array([[each.category == name for name in self._classes] for each in named])
        self._class.add(
            fold, cells.pooled([each.box for each in named]), targets.reshape(len(named), len(self._classes))
        )
        central = cells.centredness([region.box for region in photo.regions])
        self._centre.add(fold, cells.vectors, central.max(axis=0, initial=0)[:, None])
        if photo.regions:
            # The same few for every box, or large ones would outweigh the rest.
            nearest = np.argsort(-central, axis=1)[:, :4]
            outlines = [cells.outlines(region.box, some) for region, some in zip(photo.regions, nearest, strict=True)]
            self._outline.add(fold, cells.vectors[nearest.ravel()], np.concatenate(outlines))

    def fit(self) -> None:
        for probe in (self._class, self._centre, self._outline):
            probe.fit()

    def judge_boxes(self, photo: Photo, cells: Cells) -> Iterator[Suspect]:
        scores = self._class.predict(self._folds[photo.digest], cells.pooled([each.box for each in photo.regions]))
        for region, row in zip(photo.regions, scores.tolist(), strict=True):
            others = dict(zip(self._classes, row, strict=True))
            own = others.pop(region.category, None)
            best = max(others, key=others.__getitem__, default="")
            doubt = float(expit(_STEEPNESS * (others[best] - own))) if best and own is not None else None
            yield Suspect(photo, region, region.box, doubt, best)

    def centredness(self, photo: Photo, cells: Cells) -> np.ndarray:
        return cells.smoothed(self._centre.predict(self._folds[photo.digest], cells.vectors)[:, 0])

    def unboxed_objects(self, photo: Photo, cells: Cells, central: np.ndarray) -> Iterator[tuple[Suspect, float]]:
        """Each with the height of its peak."""
        fold, taken = self._folds[photo.digest], [region.box for region in photo.regions]
        outlines = self._outline.predict(fold, cells.vectors)
        for cell, height in cells.peaks(central):
            if height < 0.1:  # The background has peaks too.
                break
            box = clip_box(cells.box_of(cell, outlines[cell]), photo.width, photo.height)
            if box and not _is_taken(box, taken):
                taken.append(box)
                scores = self._class.predict(fold, cells.pooled([box]))[0]
                name = self._classes[scores.argmax()] if self._classes else ""
                yield Suspect(photo, None, Box(*(round(number, 1) for number in box)), None, name), height


def _is_taken(box: Box, others: Sequence[Box]) -> bool:
    sizes = np.reshape(others, (-1, 4))[:, 2:].prod(axis=1) / (box.width * box.height)
    overlaps = iou(box, np.reshape(others, (-1, 4)))[0]
    return bool(np.any((overlaps >= _OVERLAP) | (overlaps * (1 + sizes) / (1 + overlaps) >= _INSIDE)))
