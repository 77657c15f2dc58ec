"""Fitting a `CropProbe`, and finding out with as few crops as possible whether it helps."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.data.dataset import Photo
from deixis.models.detectors.dense.calibration import fit_chance, fit_mixture, matched
from deixis.models.detectors.dense.crop_probe import (
    USUAL_PROBE_CONFIDENCE,
    USUAL_PROBE_MIXTURE,
    CropProbe,
    confidence_evidence,
    in_doubt,
)
from deixis.models.detectors.dense.memory import load_crop_vectors, save_crop_vectors
from deixis.models.detectors.dense.regions import fit_softmax
from deixis.models.detectors.dense.settings import MOST_HELD_OUT_CROPS, MOST_TRAIN_CROPS, TRIAL_CROPS
from deixis.models.detectors.detector import Detections
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.settings import ImageTextSettings

_MOST_VAL_PHOTOS = 100
_LEAST_CROPS = 3
"""Of a class. With fewer, the probe would vote against it everywhere, so it is left to the detector."""
_LEAST_GAIN = 0.03
"""The share of all boxes that crops must put right, to be worth their time in every answer."""
_LEAST_DEVIATIONS = 1.645
"""McNemar's test, one-sided at 5%."""


class Trial(NamedTuple):
    """A probe if it named `val`'s boxes better, and the reason in words."""

    probe: CropProbe | None
    """None where it is not worth its time."""
    reason: str
    """Why, for the log and the report."""
    is_inherited: bool = False
    """Whether it must be kept whatever `val` shows, for the sake of an earlier model's classes."""


class _Box(NamedTuple):
    photo: Photo
    box: np.ndarray
    class_id: int
    class_probs: Any = None
    """The detector's, for a held-out box."""


class ProbeTrainer:
    """Fits a probe for these classes, going on from an earlier model's crops if it has any."""

    def __init__(self, settings: ImageTextSettings, classes: Sequence[str], seed: int, earlier: Path | None) -> None:
        """`earlier` is the folder of a model whose classes are the first of `classes`. Its crops are learnt again."""
        self._encoder, self._random = CachedEncoder(settings), np.random.default_rng(seed)
        self._ids = {label: number for number, label in enumerate(classes)}
        self._identity = digest_of(settings.name, settings.origin.identity())[:16]
        nothing = np.zeros((0, self._encoder.towers.width), np.float32), np.zeros(0, int)
        self._earlier = (earlier and load_crop_vectors(earlier, self._identity)) or nothing
        self._learnt = nothing
        self._boxed: list[int] = []

    def trial(self, train: Sequence[Photo], val: Sequence[Photo], classify: Callable[[Photo], Any]) -> Trial:
        """`classify` gives the detector's class probabilities [N, C] of a photo's true boxes."""
        boxes = self._balanced(train)
        counts = Counter(box.class_id for box in boxes)
        self._boxed = list(counts)
        counts.update(self._earlier[1].tolist())
        known = sum(count >= _LEAST_CROPS for count in counts.values())
        if known < 2:
            return Trial(None, f"there are not two classes with {_LEAST_CROPS} training boxes to tell apart")

        everything, doubted = self._held_out(val, classify)
        wrong = _count_wrong(everything)
        before = f"{1 - wrong / max(len(everything), 1):.0%} of {len(everything)} boxes of val"
        held_out = doubted[:MOST_HELD_OUT_CROPS]
        stands_for = len(doubted) / max(len(held_out), 1) / max(len(everything), 1)  # One's share of all the boxes.
        whole = boxes[: max(MOST_TRAIN_CROPS, 2 * _LEAST_CROPS * len(counts))]
        # The earlier model's own `val` showed that crops help, and this one can't show otherwise for a class it lacks.
        if set(self._earlier[1].tolist()) - {box.class_id for box in everything}:
            reason = "the earlier model looked at crops, and val lacks some of its classes"
            return Trial(self._fit(whole, held_out)[0], reason, is_inherited=True)
        if not _is_clear(_count_wrong(held_out), 0, stands_for):
            return Trial(None, f"the detector names {before} rightly, which leaves crops too little to mend")

        sample = whole[: max(TRIAL_CROPS // 2, _LEAST_CROPS * len(counts))]
        some = held_out[: TRIAL_CROPS // 2]
        _, mended, spoilt = self._fit(sample, some)
        if mended <= spoilt:
            return Trial(None, f"in a trial on {len(some)} boxes of val, crops mended {mended} and spoilt {spoilt}")

        probe, mended, spoilt = self._fit(whole, held_out)
        after = 1 - wrong / len(everything) + (mended - spoilt) * stands_for
        reason = f"the detector names {before} rightly, and with crops {after:.0%}"
        if _is_clear(mended, spoilt, stands_for):
            return Trial(probe, reason)
        return Trial(None, f"{reason}, which is no clear gain")

    def calibrate(self, probe: CropProbe, photos: Sequence[Photo], detections: Sequence[Detections]) -> None:
        """Fits the confidences that `probe` gives to what the detector found without it in held-out `photos`."""
        evidence, are_right = [np.zeros((0, 3))], [np.zeros(0, bool)]
        for photo, found in zip(progress("crops of detections", photos, unit="photo"), detections, strict=True):
            boxes, before, confidences = map(np.array, (found.boxes, found.class_probs, found.confidences))
            rows, after = in_doubt(before, confidences).numpy(), before.copy()
            after[rows] = probe.mixed(before[rows], self._encoder.crops(photo, boxes[rows]))
            true, ids = self._boxes(photo), after.argmax(1)
            true_boxes, true_ids = np.array([box.box for box in true]), np.array([box.class_id for box in true])
            # Whoever boxed only the new classes did not mean that the old ones are background.
            rows = rows[np.isin(ids[rows], self._boxed)]
            evidence.append(confidence_evidence(confidences[rows], before[rows], after[rows]))
            are_right.append(matched(boxes, ids, true_boxes, true_ids)[rows])
        probe.confidence.assign(fit_chance(np.concatenate(evidence), np.concatenate(are_right), USUAL_PROBE_CONFIDENCE))

    def remember(self, folder: Path) -> None:
        """Adds the vectors that the probe learnt from to the detector's rehearsal crops, which are never published."""
        save_crop_vectors(folder, self._identity, *self._learnt)

    def _fit(self, train: Sequence[_Box], held_out: Sequence[_Box]) -> tuple[CropProbe, int, int]:
        """A probe, and how many of the `held_out` boxes it mends and spoils."""
        vectors = np.concatenate([self._vectors(train, "crops of train"), self._earlier[0]])
        ids = np.concatenate([[box.class_id for box in train], self._earlier[1]]).astype(int)
        # A class that both models have boxes of must not crowd out the others, however often training goes on.
        kept = _in_turn(ids, self._random)[: max(MOST_TRAIN_CROPS, len(train), len(self._earlier[1]))]
        self._learnt = vectors[kept], ids[kept]
        probe = CropProbe(vectors.shape[1], len(self._ids))
        is_known = np.bincount(ids[kept], minlength=len(self._ids)) >= _LEAST_CROPS
        kept = kept[is_known[ids[kept]]]
        kernel, bias = fit_softmax(vectors[kept], ids[kept], len(self._ids))
        probe.kernel.assign(kernel)
        probe.bias.assign(bias)
        probe.known.assign(is_known.astype(np.float32))

        vectors, ids = self._vectors(held_out, "crops of val"), np.array([box.class_id for box in held_out], int)
        class_probs = np.array([box.class_probs for box in held_out], np.float32).reshape(-1, len(self._ids))
        log_probs = probe.log_probs(class_probs, vectors).numpy()[is_known[ids]][:, is_known]
        probe.mixture.assign(fit_mixture(log_probs, (is_known.cumsum() - 1)[ids[is_known[ids]]], USUAL_PROBE_MIXTURE))
        was_right, is_right = class_probs.argmax(1) == ids, probe.mixed(class_probs, vectors).numpy().argmax(1) == ids
        return probe, int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum())

    def _balanced(self, photos: Sequence[Photo]) -> list[_Box]:
        boxes = [box for photo in photos for box in self._boxes(photo)]
        return [boxes[index] for index in _in_turn(np.array([box.class_id for box in boxes], int), self._random)]

    def _held_out(self, photos: Sequence[Photo], classify: Callable[[Photo], Any]) -> tuple[list[_Box], list[_Box]]:
        """The boxes of a sample of `photos`, and in random order those of them that an answer would crop."""
        everything, doubted = [], []
        for index in progress("naming val", self._random.permutation(len(photos))[:_MOST_VAL_PHOTOS], unit="photo"):
            photo = photos[index]
            class_probs = np.asarray(classify(photo))[[region.category in self._ids for region in photo.regions]]
            boxes = [box._replace(class_probs=row) for box, row in zip(self._boxes(photo), class_probs, strict=True)]
            everything += boxes
            doubted += [boxes[row] for row in in_doubt(class_probs).numpy()]
        return everything, [doubted[index] for index in self._random.permutation(len(doubted))]

    def _boxes(self, photo: Photo) -> list[_Box]:
        regions = (region for region in photo.regions if region.category in self._ids)
        return [_Box(photo, np.array(region.box, np.float32), self._ids[region.category]) for region in regions]

    def _vectors(self, boxes: Sequence[_Box], label: str) -> np.ndarray:
        by_photo = defaultdict(list)
        for row, box in enumerate(boxes):
            by_photo[box.photo.cache_key].append(row)
        vectors = np.zeros((len(boxes), self._encoder.towers.width), np.float32)
        for rows in progress(label, by_photo.values(), unit="photo"):
            vectors[rows] = self._encoder.crops(boxes[rows[0]].photo, np.array([boxes[row].box for row in rows]))
        return vectors


def _in_turn(class_ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A random order [N] that takes one of each class in turn, so that any first part of it is balanced."""
    turns = np.zeros(len(class_ids), int)
    for class_id in np.unique(class_ids):
        turns[class_ids == class_id] = random.permutation(np.count_nonzero(class_ids == class_id))
    return np.argsort(turns, kind="stable")


def _count_wrong(boxes: Sequence[_Box]) -> int:
    return sum(int(box.class_probs.argmax() != box.class_id) for box in boxes)


def _is_clear(mended: int, spoilt: int, stands_for: float) -> bool:
    gain = mended - spoilt
    return gain * stands_for >= _LEAST_GAIN and gain >= _LEAST_DEVIATIONS * math.sqrt(mended + spoilt)
