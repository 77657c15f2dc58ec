"""From cached features to a saved detector: the head, then the region classifier, then calibration on `val`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.data.boxes import iou
from deixis.models.detectors.dense.calibration import fit_chance, fit_mixture, matched
from deixis.models.detectors.dense.detector import USUAL_CONFIDENCE, USUAL_HOLDING, USUAL_MIXTURE, DenseDetector
from deixis.models.detectors.dense.examples import Example, batches, crop, visible
from deixis.models.detectors.dense.losses import detection_loss
from deixis.models.detectors.dense.memory import load_memory, save_memory
from deixis.models.detectors.dense.regions import region_vectors, sample_regions
from deixis.models.detectors.dense.settings import DenseSettings, Plan
from deixis.models.detectors.dense.views import PIXEL_CHANNELS
from deixis.models.training.loop import History, Task, train
from deixis.models.weights import copy_into_corner

_POOL_BYTES = 700 * 2**20
"""Of whitened features, which is about 900 photos at a grid of 40. Of more, each epoch has a new sample."""
_WHITENED_VIEWS = 256
_MOST_VAL_PHOTOS = 200
_MOST_REGION_VIEWS = 1000
_PROPOSING_VIEWS = 80
_MOST_REGIONS = 10_000
_SURE = 0.5


def train_detector(
    classes: Sequence[str],
    examples: Sequence[Example],
    val: Sequence[Example],
    plan: Plan,
    settings: DenseSettings,
    *,
    folder: Path,
    checkpoints: Path,
    logs: Path,
    earlier: Path | None = None,
) -> tuple[DenseDetector, History]:
    """Trains on `examples`, one for each of the plan's views, calibrates on `val`'s plain views, and saves in `folder`.

    `val` may be empty. `earlier` is the folder of a detector to start from, whose classes are the first of `classes`.
    """
    keras.utils.set_random_seed(settings.seed)
    random = np.random.default_rng(settings.seed)
    val = _spread(val, _MOST_VAL_PHOTOS)
    settings = settings.model_copy(update={"grid": plan.grid})
    detector = DenseDetector(classes, examples[0].load().shape[-1], settings)
    if earlier is None:
        _fit_whitener(detector, examples, random)
    else:
        examples, val = _carry_over(earlier, detector, examples, val)

    propose = _traced(detector, detector.propose)
    history, _ = train(_task(detector, examples, val, plan, propose), plan.training, checkpoints, logs)
    _fit_regions(detector, examples, propose, random)
    if val:
        _calibrate(detector, val, propose, random)
    detector.save(folder)
    save_memory(examples, folder, random)
    return detector, history


def _fit_whitener(detector: DenseDetector, examples: Sequence[Example], random: np.random.Generator) -> None:
    """Mostly on the cells in and around objects, since what it drops should be of the background."""
    cells = []
    for example in _spread(examples, _WHITENED_VIEWS):
        loaded = _holding(example, example.load())
        parts = [crop(loaded, 6, index, random)[0] for index in random.permutation(example.objects())[:4]]
        cells += [random.choice(part.reshape(-1, detector.channels), 20) for part in [*parts, loaded.load()]]
    detector.whitener.fit(np.concatenate(cells))


def _carry_over(
    folder: Path, detector: DenseDetector, examples: Sequence[Example], val: Sequence[Example]
) -> tuple[list[Example], list[Example]]:
    """Starts `detector` from the one in `folder`, and returns examples and `val` that keep its classes alive."""
    old = DenseDetector.load(folder)
    if old.classes != detector.classes[: len(old.classes)] or old.channels != detector.channels:
        raise DeixisError(
            f"The detector in {folder} can't be started from: it must have the same backbone, and its classes "
            f"({', '.join(old.classes)}) must come first, in that order."
        )
    detector.whitener.set_weights(old.whitener.get_weights())
    copy_into_corner(old.head.named_weights(), detector.head.named_weights())
    unboxed = np.setdiff1d(np.arange(len(old.classes)), np.concatenate([each.class_ids for each in examples]))
    detect = _traced(old, lambda features: old.detect(features, (1, 1)))

    def completed(example: Example) -> Example:
        """Whoever boxed only the new classes did not mean that the old ones are background."""
        if not len(unboxed):
            return example
        boxes, class_probs, confidences = detect(example.load())
        ids = class_probs.argmax(1).astype(np.int32)
        is_added = (confidences > _SURE) & np.isin(ids, unboxed) & (iou(boxes, example.boxes).max(1, initial=0) < 0.3)
        boxes, ids = np.vstack([example.boxes, boxes[is_added]]), np.append(example.class_ids, ids[is_added])
        return replace(example, boxes=boxes, class_ids=ids)

    return [*map(completed, examples), *load_memory(folder)], [*map(completed, val)]


def _task(
    detector: DenseDetector, examples: Sequence[Example], val: Sequence[Example], plan: Plan, propose: Callable
) -> Task:
    size = plan.training.batch_size
    signature = {
        "features": tf.TensorSpec([size, plan.crop, plan.crop, detector.whitener.components + PIXEL_CHANNELS], tf.int8),
        "boxes": tf.TensorSpec([size, None, 4]),
        "class_ids": tf.TensorSpec([size, None], tf.int32),
    }

    whiten = _traced(detector, detector.whitener.call)
    pool: dict[int, Example] = {}

    def dataset(seed: int) -> tf.data.Dataset:
        before, used = pool.copy(), 0
        pool.clear()
        for index in np.random.default_rng(seed).permutation(len(examples)):
            example = examples[index]
            pool[index] = before.pop(index) if index in before else _holding(example, whiten(example.load()))
            if (used := used + pool[index].load().nbytes) > _POOL_BYTES:
                break
        crops = partial(batches, list(pool.values()), plan.crop, size, seed)
        return tf.data.Dataset.from_generator(crops, output_signature=signature)

    def validate() -> dict[str, float]:
        objects = found = 0
        for example in val:
            features = example.load()
            true = example.in_cells(features)
            boxes = propose(features)[0][: len(true)]
            objects, found = objects + len(true), found + matched(boxes, np.zeros(len(boxes)), true, np.zeros(1)).sum()
        return {"val_r_precision": float(found / max(objects, 1))}

    return Task(detector.head, partial(detection_loss, detector.head), dataset, validate, keeps_last=True)


def _fit_regions(
    detector: DenseDetector, examples: Sequence[Example], propose: Callable, random: np.random.Generator
) -> None:
    # The views of the rarest classes are the last to be left out.
    counts = np.bincount(np.concatenate([example.class_ids[example.objects()] for example in examples]))
    rarest = [counts[example.class_ids[example.objects()]].min(initial=counts.max()) for example in examples]
    chosen = np.argsort(rarest * random.exponential(size=len(examples)))[:_MOST_REGION_VIEWS]
    vectors_of = _traced(detector, region_vectors, tf.TensorSpec([None, 4]))
    vectors, targets = [], []
    for index in chosen:
        features = examples[index].load()
        # The head's boxes cost more than all the rest, and a sample of its mistakes is enough.
        proposals = propose(features)[0] if random.random() * len(chosen) < _PROPOSING_VIEWS else np.zeros((0, 4))
        boxes, ids = _regions(examples[index], features, proposals, random)
        often = np.append(counts, counts.max())[ids] ** 0.5
        kept = np.argsort(often * random.exponential(size=len(ids)))[: _MOST_REGIONS // len(chosen)]
        vectors.append(vectors_of(features, boxes[kept]).astype(np.float16))
        targets.append(ids[kept])
    detector.regions.fit(np.concatenate(vectors, dtype=np.float32), np.concatenate(targets))


def _calibrate(detector: DenseDetector, val: Sequence[Example], propose: Callable, random: np.random.Generator) -> None:
    examine = _traced(detector, detector.examine, tf.TensorSpec([None, 4]))
    proposed, examined, targets = [], [], []
    for example in val:
        features = example.load()
        boxes, evidence = propose(features)
        proposed.append((boxes, evidence, example.in_cells(features), example.class_ids))
        regions, ids = _regions(example, features, boxes, random)
        examined.append(examine(features, regions))
        targets.append(ids)
    log_probs, logits = map(np.concatenate, zip(*examined, strict=True))
    ids = np.concatenate(targets)
    detector.mixture.assign(fit_mixture(log_probs[ids >= 0], ids[ids >= 0], USUAL_MIXTURE))
    detector.holding.assign(fit_chance(logits, ids >= 0, USUAL_HOLDING))

    inputs, are_right = [], []
    for boxes, evidence, true_boxes, true_ids in proposed:
        log_probs = detector.class_log_probs(evidence).numpy()
        inputs.append(np.column_stack([evidence.logits, log_probs.max(1)]))
        are_right.append(matched(boxes, log_probs.argmax(1), true_boxes, true_ids))
    detector.confidence.assign(fit_chance(np.concatenate(inputs), np.concatenate(are_right), USUAL_CONFIDENCE))


def _regions(
    example: Example, features: np.ndarray, proposals: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    boxes, ids = visible(example.in_cells(features), example.class_ids, features.shape)
    is_there = boxes[:, 2:].prod(1) > 0
    return sample_regions(boxes[is_there], ids[is_there], proposals, features.shape, random)


def _traced(detector: DenseDetector, function: Callable, *others: tf.TensorSpec) -> Callable:
    """A function of features and of `others`, traced once for all shapes, that returns arrays."""
    traced = tf.function(function, [tf.TensorSpec([None, None, detector.channels], tf.int8), *others])

    def call(*arguments: np.ndarray) -> Any:
        return tf.nest.map_structure(np.asarray, traced(*arguments))

    return call


def _holding(example: Example, features: np.ndarray) -> Example:
    return replace(example, load=lambda: features)


def _spread(examples: Sequence[Example], most: int) -> list[Example]:
    return [examples[index] for index in np.linspace(0, len(examples) - 1, min(most, len(examples))).astype(int)]
