"""Describing objects so that nobody could mistake them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.api.asking import ask_about
from deixis.core.storage import location
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box
from deixis.serving.runtime.queries import PhotoQueries, detected_boxes, naming, output, result_of


@dataclass(frozen=True)
class Description:
    """One box (xywh in pixels), its phrase, and the phrase's natural log-probability."""

    box: Box
    text: str = output("texts")
    log_prob: float = output("log_probs")
    clarity: float = output("clarity")
    """The chance that the model, as a listener, picks this box among the others."""


def describe(
    image: str | Path, boxes: Sequence[Sequence[float]] | None = None, *, model: str | Path | None = None
) -> list[Description]:
    """Describes each of `boxes` (x, y, width, height in pixels), or else each detected object.

    The boxes are each other's rivals. A lone box has the detected objects as its rivals.
    """
    path = location(image)
    queries, targets = ask_about(path, boxes, model)
    rivals: list[Box] = []
    with naming(path):
        if targets is None:
            targets = detected_boxes(queries.detect())
        elif len(targets) == 1 and queries.can_detect:
            detected = detected_boxes(queries.detect())
            overlaps = iou(np.array(targets), np.reshape(detected, (-1, 4)))[0]
            rivals = [box for box, overlap in zip(detected, overlaps, strict=True) if overlap < HIT_IOU]
        return descriptions_of(queries, targets, rivals) if targets else []


def descriptions_of(queries: PhotoQueries, targets: Sequence[Box], rivals: Sequence[Box]) -> list[Description]:
    outputs = queries.describe([*targets, *rivals], len(targets))
    return [result_of(Description, outputs, index, box=box) for index, box in enumerate(targets)]
