"""Phrases that mean any number of boxes, scored as generalized comprehension is (He et al. 2023)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deixis.data.dataset import HIT_IOU, Box, Id, Photo
from deixis.evaluation.metrics.estimates import as_percent, estimate
from deixis.evaluation.tables import Table


class SetQuestion(NamedTuple):
    """A phrase with all the boxes that it means."""

    text: str
    source: str
    subset: str
    targets: Sequence[Box]


class SetAnswer(NamedTuple):
    """The boxes that a model chose for a `SetQuestion`."""

    photo: Id
    question: SetQuestion
    chosen: Sequence[Box]


def set_questions(photo: Photo) -> list[SetQuestion]:
    """A text means every box that has it, and a caption means none."""
    meant: dict[tuple[str, str, str], dict[Id, Box]] = {(s.text, s.source, s.subset): {} for s in photo.captions}
    for region in photo.regions:
        for sentence in region.sentences:
            meant.setdefault((sentence.text, sentence.source, sentence.subset), {})[region.id] = region.box
    return [SetQuestion(*said, list(boxes.values())) for said, boxes in meant.items()]


def chosen_boxes(outputs: Mapping[str, Any], row: int, boxes: Sequence[Box]) -> list[Box]:
    """Those whose `fits` is a half or more. A model without that output chooses its best, unless it says "not here"."""
    if "fits" in outputs:
        return [box for box, fits in zip(boxes, outputs["fits"][row], strict=False) if fits >= 0.5]
    is_here = bool(boxes) and ("match" not in outputs or outputs["match"][row] >= 0.5)
    return [boxes[int(np.argmax(outputs["scores"][row, : len(boxes)]))]] if is_here else []


def f1_of(chosen: Sequence[Box], targets: Sequence[Box]) -> float:
    """Pairs are taken greedily by generalized IoU, as the authors' evaluator takes them. Two empty sets score 1."""
    if not (chosen and targets):
        return float(not (chosen or targets))
    overlaps, hits = _generalized_iou(np.array(chosen, float), np.array(targets, float)), 0
    while overlaps.max() >= HIT_IOU:
        row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
        overlaps[row], overlaps[:, column], hits = -1, -1, hits + 1
    return 2 * hits / (len(chosen) + len(targets))


def _generalized_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    starts = np.broadcast_arrays(first[:, None, :2], second[:, :2])
    stops = np.broadcast_arrays((first[:, :2] + first[:, 2:])[:, None], second[:, :2] + second[:, 2:])
    shared = np.maximum(np.minimum(*stops) - np.maximum(*starts), 0).prod(axis=-1)
    union = first[:, None, 2:].prod(axis=-1) + second[:, 2:].prod(axis=-1) - shared
    hull = (np.maximum(*stops) - np.minimum(*starts)).prod(axis=-1)
    return (shared / union - (hull - union) / hull).round(11)


def score_sets(answers: Iterable[SetAnswer]) -> dict[str, Any]:
    """By data set and by its subsets."""
    groups: dict[str, list[SetAnswer]] = defaultdict(list)
    for answer in answers:
        for name in {answer.question.source, f"{answer.question.source} {answer.question.subset}".strip()}:
            groups[name].append(answer)
    return {name: _score_group(group) for name, group in sorted(groups.items())}


def _score_group(answers: Sequence[SetAnswer]) -> dict[str, Any]:
    scored = [(each, f1_of(each.chosen, each.question.targets)) for each in answers]
    return {
        "precision_at_f1_1": estimate((each.photo, f1 == 1) for each, f1 in scored),
        "several_targets": estimate((each.photo, f1 == 1) for each, f1 in scored if len(each.question.targets) > 1),
        "mean_f1": estimate((each.photo, f1) for each, f1 in scored),
        "no_target_accuracy": estimate((each.photo, not each.chosen) for each in answers if not each.question.targets),
        "target_accuracy": estimate((each.photo, bool(each.chosen)) for each in answers if each.question.targets),
    }


def set_table(split: str, scores: dict[str, Any]) -> Table:
    header = ["data set", "Pr@(F1=1)", "of several", "mean F1", "N-acc", "T-acc"]
    rows = [[name, *map(as_percent, figures.values())] for name, figures in scores.items()]
    note = (
        "In %. The first is the share of phrases that get exactly their boxes, and the second that share for phrases "
        "of several. N-acc and T-acc: phrases for nothing that get no box, and phrases for something that get any."
    )
    return Table(f"Sets on {split}", header, rows, note)
