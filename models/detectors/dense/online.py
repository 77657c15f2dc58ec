"""A detector that learns from each labelled photo in seconds, to propose boxes while a person labels the next.

The pretrained head only learns where objects are, so classes can come and go. A linear classifier names them. Each
photo is first met as a new one, which shows what the detector gets wrong and how far to trust it (Dawid 1984).
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from deixis.core.processor import multiplies_bfloat16
from deixis.data.boxes import iou
from deixis.models.detectors.dense.calibration import RIGHT_IOU, fit_chance, matched
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.encoder import last_block
from deixis.models.detectors.dense.examples import Example, batches
from deixis.models.detectors.dense.geometry import pool, to_corners
from deixis.models.detectors.dense.losses import detection_loss
from deixis.models.detectors.dense.pretraining import load_shipped
from deixis.models.detectors.dense.regions import sample_regions
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, cell_counts
from deixis.models.few_shot.background import l2_normalize
from deixis.models.training.precision import mixed_precision

_CROP, _BATCH = 16, 5
_LEARNING_RATE = 8e-4
_MOST_REGIONS = 3_000
_RIDGE, _SHARPNESS = 0.3, 8
_CALIBRATING_PHOTOS = 8
"""The latest, since the detector that met the earlier ones was a worse one."""
_USUAL_CONFIDENCE = (0.7, 0.6, 0.2, 1.0, -0.5)
"""For the logits of the refiner, the point and the classifier, and the class's log probability. A bias comes last."""
PROPOSED = 0.25
"""Lower than a trained detector's threshold, since deleting a box is quicker than drawing one."""
_SHAPE_WEIGHT = 0.2
"""Of a box's size and proportions, beside the unit vector of its features."""
_LEAST_LIKENESS, _MOST_BEHIND_BEST, _MOST_SHARED = 0.35, 0.3, 0.5
_SIZE_PENALTY, _COLOUR_PENALTY, _FIT_PENALTY = 0.3, 0.5, 0.6
"""A likeness is a cosine, less these for another size, another colour, and being a less likely object."""


class Proposals(NamedTuple):
    """Best first."""

    boxes: np.ndarray
    """xywh [N, 4] in shares of the photo."""
    labels: list[str]
    confidences: np.ndarray


@dataclass(frozen=True)
class _Lesson:
    example: Example
    """Its features are whitened, and all its objects are of one class."""
    labels: Sequence[str]
    regions: np.ndarray
    vectors: np.ndarray
    objects: np.ndarray
    """For each of the `regions`: the number of its object, or -1 for background."""
    evidence: np.ndarray
    are_right: np.ndarray
    """Both for what was proposed before the photo was learnt."""


class OnlineDetector:
    """Its methods take `features` from a `DenseEncoder`, and xywh boxes in shares of the photo."""

    def __init__(self, channels: int, settings: DenseSettings) -> None:
        """Its functions are traced now, so that the first lesson is as quick as any."""
        self._random = np.random.default_rng(settings.seed)
        self._detector = detector = DenseDetector(["object"], [0], channels, settings)
        self._is_whitener_fitted = load_shipped(detector.whitener, detector.head)
        self._optimizer = keras.optimizers.Adam(_LEARNING_RATE, global_clipnorm=10)
        self._optimizer.build(detector.head.trainable_variables)
        spec, boxes = tf.TensorSpec([None, None, channels], tf.int8), tf.TensorSpec([None, 4])
        self._propose, self._vectors = _traced(detector.propose, spec), _traced(_last_block_in, spec, boxes)
        batch = {
            "features": tf.TensorSpec([_BATCH, _CROP, _CROP, detector.whitener.components + PIXEL_CHANNELS], tf.int8),
            "boxes": tf.TensorSpec([_BATCH, None, 4]),
            "class_ids": tf.TensorSpec([_BATCH, None], tf.int32),
        }
        with mixed_precision(detector.head, multiplies_bfloat16()):
            self._step = _traced(self._descend, batch)
        self._lessons: dict[Hashable, _Lesson] = {}
        self._classes: list[str] = []
        self._classifier: _Ridge | None = None
        self._confidence = np.array(_USUAL_CONFIDENCE)

    def learn(self, key: Hashable, features: np.ndarray, boxes: np.ndarray, labels: Sequence[str]) -> None:
        """Takes a photo all of whose objects are boxed, in the place of any with this `key`. Then call `fit`."""
        if not self._is_whitener_fitted:
            self._detector.whitener.fit(features.reshape(-1, features.shape[2]))
            self._is_whitener_fitted = True
        cells = cell_counts(features)
        proposed, logits = self._candidates(features)
        regions, objects = sample_regions(boxes * cells, np.arange(len(boxes)), proposed, features.shape, self._random)
        evidence, are_right = np.zeros((0, 4)), np.zeros(0, bool)
        if self._classes and key not in self._lessons:
            ids, evidence = self._named(features, proposed, logits)
            are_right = matched(proposed, np.array(self._classes)[ids], boxes * cells, np.array(labels, str))
        whitened = np.asarray(self._detector.whitener(features))
        example = Example(lambda: whitened, np.float32(boxes).reshape(-1, 4), np.zeros(len(boxes), np.int32))
        vectors = self._vectors(features, np.float32(regions))
        self._lessons[key] = _Lesson(example, labels, regions, vectors, objects, evidence, are_right)

    def rename(self, key: Hashable, labels: Sequence[str]) -> None:
        """Gives a learnt photo's boxes other classes. Then call `fit`."""
        self._lessons[key] = replace(self._lessons[key], labels=labels)

    def forget(self, key: Hashable) -> None:
        """The head keeps what it has learnt, but the photo teaches no more. Then call `fit`."""
        del self._lessons[key]

    def train(self, steps: int) -> None:
        """The head goes on learning where objects are."""
        examples = [lesson.example for lesson in self._lessons.values()]
        if any(len(each.boxes) for each in examples):
            examples += examples[-1:] * (len(examples) // 4)  # The newest photo has the most to teach.
            for batch in islice(batches(examples, _CROP, _BATCH, int(self._random.integers(2**31))), steps):
                self._step(batch)

    def fit(self) -> None:
        """The classifier and the confidences are fitted anew, to the photos as they now are."""
        lessons = list(self._lessons.values())
        self._classes = sorted({label for lesson in lessons for label in lesson.labels})
        if not self._classes:
            return
        ids = [np.array([*map(self._classes.index, each.labels), len(self._classes)])[each.objects] for each in lessons]
        targets = np.concatenate(ids)
        # The rarest classes' regions are the last to be left out.
        kept = np.argsort(np.bincount(targets)[targets] * self._random.exponential(size=len(targets)))[:_MOST_REGIONS]
        regions = np.concatenate([each.regions for each in lessons])[kept]
        vectors = np.concatenate([each.vectors for each in lessons])[kept]
        self._classifier = _Ridge(regions, vectors, targets[kept], len(self._classes) + 1)
        latest = lessons[-_CALIBRATING_PHOTOS:]
        evidence, are_right = (
            np.concatenate([getattr(each, name) for each in latest]) for name in ("evidence", "are_right")
        )
        self._confidence = fit_chance(evidence, are_right, _USUAL_CONFIDENCE)

    def propose(self, features: np.ndarray, least: float = PROPOSED) -> Proposals:
        if not self._classes:
            return Proposals(np.zeros((0, 4)), [], np.zeros(0))
        boxes, logits = self._candidates(features)
        ids, evidence = self._named(features, boxes, logits)
        confidences = special.expit(evidence @ self._confidence[:-1] + self._confidence[-1])
        best = np.argsort(-confidences)[: np.sum(confidences >= least)]
        return Proposals(boxes[best] / cell_counts(features), [self._classes[i] for i in ids[best]], confidences[best])

    def similar(self, features: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """The boxes [N, 4] of a photo's objects that are like any of those `shown`, with each one's likeness."""
        (boxes, logits), shown = self._candidates(features), (shown * cell_counts(features)).astype(np.float32)
        own, given = (
            l2_normalize(self._vectors(features, each) - self.photo_vector(features)) for each in (boxes, shown)
        )
        sizes = _differences(*map(_log_sides, (boxes, shown)))
        colours = _differences(*(_colours_in(features, each) for each in (boxes, shown)))
        fits, overlaps = special.expit(logits[:, :1]), iou(boxes, shown)
        doubt = np.maximum((fits * (overlaps >= RIGHT_IOU)).max(0, initial=0) - fits, 0)
        likeness = (own @ given.T - _SIZE_PENALTY * sizes - _COLOUR_PENALTY * colours - _FIT_PENALTY * doubt).max(1)
        least, kept = _LEAST_LIKENESS, list[int]()
        for index in np.argsort(-likeness):
            if likeness[index] >= least and _is_apart(boxes[index], np.vstack([shown, boxes[kept]])):
                kept.append(index)
                least = max(least, likeness[index] - _MOST_BEHIND_BEST)
        return boxes[kept] / cell_counts(features), likeness[kept].tolist()

    @staticmethod
    def photo_vector(features: np.ndarray) -> np.ndarray:
        """One vector for a whole photo."""
        return last_block(features).mean((0, 1), dtype=np.float32)

    def _candidates(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Boxes [N, 4] in cells, with the logits [N, 2] of the refiner and of the point that proposed each."""
        boxes, evidence = self._propose(features)
        return boxes, evidence.logits[:, ::2]

    def _named(self, features: np.ndarray, boxes: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's class [N], and the evidence [N, 4] that it is right."""
        assert self._classifier is not None
        scores = self._classifier(boxes, self._vectors(features, boxes))
        total = special.logsumexp(scores[:, :-1], axis=1)
        evidence = np.column_stack([logits, total - scores[:, -1], scores[:, :-1].max(1) - total])
        return scores[:, :-1].argmax(1), evidence

    def _descend(self, batch: dict[str, Any]) -> Any:
        head = self._detector.head
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(detection_loss(head, batch, True))
        self._optimizer.apply(tape.gradient(loss, head.trainable_variables), head.trainable_variables)
        return loss


class _Ridge:
    """Least squares on unit vectors. From a few photos it names better than logistic regression does, and sooner."""

    def __init__(self, boxes: np.ndarray, vectors: np.ndarray, targets: np.ndarray, outputs: int) -> None:
        weights = np.bincount(targets)[targets] ** -0.5
        weights /= weights.mean()
        self._mean, self._usual_sides, wanted = vectors.mean(0), _log_sides(boxes).mean(0), np.eye(outputs)[targets]
        self._bias, inputs = np.average(wanted, 0, weights), self._inputs(boxes, vectors)
        gram = inputs.T * weights @ inputs + _RIDGE * np.eye(inputs.shape[1])
        self._kernel = np.linalg.solve(gram, inputs.T * weights @ (wanted - self._bias))

    def __call__(self, boxes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Logits [N, outputs]."""
        return _SHARPNESS * (self._inputs(boxes, vectors) @ self._kernel + self._bias)

    def _inputs(self, boxes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        width, height = _SHAPE_WEIGHT * (_log_sides(boxes) - self._usual_sides).T
        return np.column_stack([l2_normalize(vectors - self._mean), (width + height) / 2, 2 * (width - height)])


def _log_sides(boxes: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(boxes[:, 2:], 0.1))


def _is_apart(box: np.ndarray, others: np.ndarray) -> bool:
    """Whether it is no part of any of the `others`, nor any of them a part of it."""
    extents = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    smaller = np.minimum(box[2:].prod(), others[:, 2:].prod(1))
    return bool((np.maximum(extents, 0).prod(1) < _MOST_SHARED * smaller).all())


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mean absolute ones [M, N], of rows [M, D] and [N, D]."""
    return np.abs(first[:, None] - second).mean(2)


def _colours_in(features: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Mean RGB [N, 3], in shares of the whole range."""
    cells = features[..., -PIXEL_CHANNELS:].reshape(*features.shape[:2], -1, 3).mean(2, dtype=np.float32) / 255
    return np.asarray(pool(cells[None], to_corners(boxes)[None])[0])


def _last_block_in(features: Any, boxes: Any) -> Any:
    """[N, D] for xywh `boxes` in cells. Earlier blocks tell photos apart more than kinds of thing."""
    return pool(tf.cast(last_block(features), tf.float32)[None], to_corners(boxes)[None])[0]


def _traced(function: Any, *specs: Any) -> Any:
    """It returns arrays."""
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return lambda *given: tf.nest.map_structure(np.asarray, concrete(*tf.nest.map_structure(tf.constant, given)))
