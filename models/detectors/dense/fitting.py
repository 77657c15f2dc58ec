"""Fitting each part of a detector to cached features: the whitener, the head, the region classifier and calibration."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from deixis.models.detectors.dense.calibration import fit_chance, fit_mixture, matched
from deixis.models.detectors.dense.detector import (
    DEFAULT_CLASS_WEIGHTS,
    DEFAULT_CONFIDENCE_WEIGHTS,
    DEFAULT_OBJECTNESS_WEIGHTS,
    DenseDetector,
    Found,
)
from deixis.models.detectors.dense.examples import Example, batches, crop_cells, visible
from deixis.models.detectors.dense.losses import detection_loss
from deixis.models.detectors.dense.regions import region_vectors, sample_regions
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, cell_counts
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import History, Task, train_task

_POOL_BYTES = 900 * 2**20
"""Of whitened features, which is about 700 photos at a grid of 40. Of more, each epoch has a new sample."""
_WHITENED_VIEWS = 256
_MOST_VAL_PHOTOS, _MOST_WATCHED_PHOTOS = 200, 16
"""For calibration, and for the learning curve."""
_MOST_REGION_VIEWS = 1000
_PROPOSING_VIEWS = 80
_MOST_REGIONS = 10_000


class Fitter:
    """Changes `detector` in place. It traces each of its functions once, for all shapes."""

    def __init__(self, detector: DenseDetector, random: np.random.Generator) -> None:
        self.detector, self._random = detector, random
        self._whiten, self._propose = self._traced(detector.whitener.call), self._traced(detector.propose)
        boxes = tf.TensorSpec([None, 4])
        self._examine, self._vectors = self._traced(detector.examine, boxes), self._traced(region_vectors, boxes)

    def detect(self, example: Example) -> Found:
        """With boxes in shares of the view."""
        features = example.load()
        found: Found = tf.nest.map_structure(np.asarray, self.detector.ranked(*self._propose(features)))
        return found._replace(boxes=found.boxes / cell_counts(features))

    def fit_whitener(self, examples: Sequence[Example]) -> np.ndarray:
        """Returns the cells that it was fitted on. Most are in and around objects, so what it drops is background."""
        random, cells = self._random, []
        for example in _spread(examples, _WHITENED_VIEWS):
            loaded = _holding(example, example.load())
            parts = [crop_cells(loaded, 6, index, random)[0] for index in random.permutation(example.objects())[:4]]
            cells += [random.choice(part.reshape(-1, self.detector.channels), 20) for part in [*parts, loaded.load()]]
        self.detector.whitener.fit(sample := np.concatenate(cells))
        return sample

    def fit_head(
        self,
        examples: Sequence[Example],
        val: Sequence[Example],
        side: int,
        settings: TrainingSettings,
        checkpoints: Path,
        logs: Path,
    ) -> History:
        """On crops of `side` cells square. `val` only draws the learning curve, and may be empty."""
        head, size = self.detector.head, settings.batch_size
        signature = {
            "features": tf.TensorSpec([size, side, side, self.detector.whitener.components + PIXEL_CHANNELS], tf.int8),
            "boxes": tf.TensorSpec([size, None, 4]),
            "class_ids": tf.TensorSpec([size, None], tf.int32),
        }
        pool: dict[int, Example] = {}

        def dataset(seed: int) -> tf.data.Dataset:
            before, used = pool.copy(), 0
            pool.clear()
            for index in np.random.default_rng(seed).permutation(len(examples)):
                example = examples[index]
                pool[index] = before.pop(index) if index in before else _holding(example, self._whiten(example.load()))
                if (used := used + pool[index].load().nbytes) > _POOL_BYTES:
                    break
            crops = partial(batches, list(pool.values()), side, size, seed)
            return tf.data.Dataset.from_generator(crops, output_signature=signature)

        def validate() -> dict[str, float]:
            objects = found = 0
            for example in _spread(val, _MOST_WATCHED_PHOTOS):
                true = example.in_cells(features := example.load())
                boxes = self._propose(features)[0][: len(true)]
                objects += len(true)
                found += matched(boxes, np.zeros(len(boxes)), true, np.zeros(1)).sum()
            return {"val_r_precision": float(found / max(objects, 1))} if val else {}

        task = Task(head, partial(detection_loss, head), dataset, validate, keeps_last=True, is_convolutional=True)
        return train_task(task, settings, checkpoints, logs)[0]

    def fit_regions(self, examples: Sequence[Example]) -> None:
        # The views of the rarest classes are the last to be left out.
        random = self._random
        counts = np.bincount(np.concatenate([example.class_ids[example.objects()] for example in examples]))
        rarest = [counts[example.class_ids[example.objects()]].min(initial=counts.max()) for example in examples]
        chosen = np.argsort(rarest * random.exponential(size=len(examples)))[:_MOST_REGION_VIEWS]
        vectors, targets = [], []
        for index in chosen:
            features = examples[index].load()
            # The head's boxes cost more than all the rest, and a sample of its mistakes is enough.
            is_asked = random.random() * len(chosen) < _PROPOSING_VIEWS
            proposals = self._propose(features)[0] if is_asked else np.zeros((0, 4))
            boxes, ids = self._regions(examples[index], features, proposals)
            often = np.append(counts, counts.max())[ids] ** 0.5
            kept = np.argsort(often * random.exponential(size=len(ids)))[: _MOST_REGIONS // len(chosen)]
            vectors.append(self._vectors(features, boxes[kept]).astype(np.float16))
            targets.append(ids[kept])
        self.detector.regions.fit(np.concatenate(vectors, dtype=np.float32), np.concatenate(targets))

    def calibrate(self, val: Sequence[Example]) -> None:
        """Without any `val`, the usual weights stay."""
        if not val:
            return
        detector, proposed, examined, targets = self.detector, [], [], []
        for example in _spread(val, _MOST_VAL_PHOTOS):
            features = example.load()
            boxes, evidence = self._propose(features)
            proposed.append((boxes, evidence, example.in_cells(features), example.class_ids))
            regions, ids = self._regions(example, features, boxes)
            examined.append(self._examine(features, regions))
            targets.append(ids)
        log_probs, logits = map(np.concatenate, zip(*examined, strict=True))
        ids = np.concatenate(targets)
        detector.mixture.assign(fit_mixture(log_probs[ids >= 0], ids[ids >= 0], DEFAULT_CLASS_WEIGHTS))
        detector.holding.assign(fit_chance(logits, ids >= 0, DEFAULT_OBJECTNESS_WEIGHTS))

        inputs, are_right = [], []
        for boxes, evidence, true_boxes, true_ids in proposed:
            log_probs = detector.class_log_probs(evidence).numpy()
            inputs.append(np.column_stack([evidence.logits, log_probs.max(1)]))
            are_right.append(matched(boxes, log_probs.argmax(1), true_boxes, true_ids))
        detector.confidence.assign(
            fit_chance(np.concatenate(inputs), np.concatenate(are_right), DEFAULT_CONFIDENCE_WEIGHTS)
        )

    def _regions(self, example: Example, features: np.ndarray, proposals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, ids = visible(example.in_cells(features), example.class_ids, features.shape)
        is_there = boxes[:, 2:].prod(1) > 0
        return sample_regions(boxes[is_there], ids[is_there], proposals, features.shape, self._random)

    def _traced(self, function: Callable, *others: tf.TensorSpec) -> Callable:
        """A function of features and of `others`, that returns arrays."""
        specs = [tf.TensorSpec([None, None, self.detector.channels], tf.int8), *others]
        traced = tf.function(function, specs, autograph=False)
        return lambda *arguments: tf.nest.map_structure(np.asarray, traced(*arguments))


def _holding(example: Example, features: np.ndarray) -> Example:
    return replace(example, load=lambda: features)


def _spread(examples: Sequence[Example], most: int) -> list[Example]:
    return [examples[index] for index in np.linspace(0, len(examples) - 1, min(most, len(examples))).astype(int)]
