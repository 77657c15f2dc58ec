"""From cached features to a saved detector, in up to three rounds.

1. The head learns from the training photos' boxes.
2. It labels the unlabelled photos, and learns from those too. It is then calibrated on `val`, and kept for scoring.
3. It learns from the photos that were only held out for that, so that no box is wasted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.progress import progress, say
from deixis.data.boxes import iou
from deixis.models.detectors.dense.choice import HELD_OUT_FILE
from deixis.models.detectors.dense.convolutions import weights_of
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.examples import Example
from deixis.models.detectors.dense.fitting import Fitter
from deixis.models.detectors.dense.memory import load_memory, save_memory
from deixis.models.detectors.dense.planning import Plan
from deixis.models.detectors.dense.pretraining import start_pretrained
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.tiers import tiers_of
from deixis.models.settings import TrainingSettings
from deixis.models.training.loop import History
from deixis.models.weights import copy_into_corner

_SURE, _POSSIBLE = 0.5, 0.1
"""A detection that stands in for a label, and one that is left out of the loss."""


@dataclass(frozen=True)
class Material:
    """An example for each view of the photos that have that part."""

    train: Sequence[Example]
    val: Sequence[Example] = ()
    unlabelled: Sequence[Example] = ()
    held_out: Sequence[Example] = ()
    """Of `val` and `test`, for the last round."""


def train_detector(
    classes: Sequence[str],
    material: Material,
    plan: Plan,
    settings: DenseSettings,
    *,
    folder: Path,
    checkpoints: Path,
    logs: Path,
    earlier: Path | None = None,
) -> tuple[DenseDetector, History]:
    """Saves the detector in `folder`. The history is that of the rounds before scoring.

    `earlier` is the weights' file of a detector to start from, whose classes are the first of `classes`.
    """
    keras.utils.set_random_seed(settings.seed)
    random = np.random.default_rng(settings.seed)
    settings = settings.model_copy(update={"grid": plan.grid})
    if earlier:
        fitter, material = _continued(earlier, classes, material, plan, settings, random)
    else:
        channels = material.train[0].load().shape[-1]
        fitter = Fitter(DenseDetector(classes, tiers_of(plan.photos, len(classes)), channels, settings), random)
        cells = fitter.fit_whitener(material.train)
        start_pretrained(fitter.detector.whitener, fitter.detector.head, cells, settings.depth)

    def learn(name: str, boxed: Sequence[Example], guessed: Sequence[Example], training: TrainingSettings) -> History:
        val = () if training is plan.last_round else material.val
        history = fitter.fit_head([*boxed, *guessed], val, plan.crop, training, checkpoints / name, logs / name)
        fitter.fit_regions(boxed)
        fitter.calibrate(val)
        return history

    history, guessed = learn("", material.train, (), plan.training), []
    if plan.self_training and (guessed := _model_labelled(fitter, material.unlabelled)):
        history += learn("self_training", material.train, guessed, plan.self_training)
    if plan.last_round and material.held_out:
        fitter.detector.save(folder, HELD_OUT_FILE)
        say(
            "  The detector is kept as it is, to be scored. The one to publish now learns from the held-out photos too."
        )
        # Twice, since it has seen the others all along.
        learn("last_round", [*material.train, *material.held_out, *material.held_out], guessed, plan.last_round)
    fitter.detector.save(folder)
    save_memory(material.train, folder, random)
    return fitter.detector, history


def _model_labelled(fitter: Fitter, unlabelled: Sequence[Example]) -> list[Example]:
    """Self-training, as in Sohn et al. 2020. A photo in which nothing is found is left out, not taken for empty."""
    labelled = []
    for example in progress("labelling photos without boxes", unlabelled, unit="photo"):
        boxes, class_probs, confidences = fitter.detect(example)
        ids = np.where(confidences > _SURE, class_probs.argmax(1), -1).astype(np.int32)
        if (ids >= 0).any():
            labelled.append(
                replace(example, boxes=boxes[confidences > _POSSIBLE], class_ids=ids[confidences > _POSSIBLE])
            )
    objects = sum(len(example.objects()) for example in labelled)
    say(f"  {objects:,} objects in {len(labelled):,} of the {len(unlabelled):,} unlabelled photos are model-labelled")
    return labelled


def _continued(
    weights: Path,
    classes: Sequence[str],
    material: Material,
    plan: Plan,
    settings: DenseSettings,
    random: np.random.Generator,
) -> tuple[Fitter, Material]:
    """A detector that starts as the earlier one, and material that keeps that one's classes alive."""
    old, channels = DenseDetector.load(weights.parent, weights.name), material.train[0].load().shape[-1]
    if old.classes != tuple(classes[: len(old.classes)]) or old.channels != channels:
        raise DeixisError(
            f"The detector in {weights.parent} can't be started from: it must have the same backbone, and its classes "
            f"({', '.join(old.classes)}) must come first, in that order."
        )
    tiers = tiers_of(plan.photos, len(classes), old.head.tiers)
    detector = DenseDetector(classes, tiers, channels, settings, old.head.refiner.bins)
    detector.whitener.set_weights(old.whitener.get_weights())
    sources = dict(zip(tiers, old.head.tiers, strict=False))
    detector.head.start_from(old.head, [sources.get(tier, 0) for tier in range(detector.head.tier_count)])
    copy_into_corner(*(weights_of({"classes": each.head.classes}) for each in (old, detector)))
    boxed = np.concatenate([each.class_ids for each in (*material.train, *material.held_out)])
    unboxed, teacher = np.setdiff1d(np.arange(len(old.classes)), boxed), Fitter(old, random)

    def completed(example: Example) -> Example:
        """Whoever boxed only the new classes did not mean that the old ones are background."""
        if not len(unboxed):
            return example
        boxes, class_probs, confidences = teacher.detect(example)
        ids = class_probs.argmax(1).astype(np.int32)
        is_rival = np.take(tiers, ids)[:, None] == np.take(tiers, example.class_ids)
        is_taken = (iou(boxes, example.boxes) > np.where(is_rival, 0.3, 0.7)).any(1)
        is_added = (confidences > _SURE) & np.isin(ids, unboxed) & ~is_taken
        boxes, ids = np.vstack([example.boxes, boxes[is_added]]), np.append(example.class_ids, ids[is_added])
        return replace(example, boxes=boxes, class_ids=ids)

    train, val, held_out = ([*map(completed, part)] for part in (material.train, material.val, material.held_out))
    train += load_memory(weights.parent, channels)
    return Fitter(detector, random), replace(material, train=train, val=val, held_out=held_out)
